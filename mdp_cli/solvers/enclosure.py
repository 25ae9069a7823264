"""Encloses the values of a process that ends, where a small residual proves nothing.

Values are pushed outwards in proportion to the expected steps to the end, which leaves every step some
room to spare. That is only a proposal: `raise_to_ceiling` checks it, and mends what little is amiss.
"""

from itertools import islice

import numpy as np

from mdp_cli.engine.bellman import choice_values
from mdp_cli.engine.bounds import raise_to_ceiling
from mdp_cli.engine.chains import under_policy
from mdp_cli.engine.linear import Solver
from mdp_cli.engine.methods import automatic
from mdp_cli.engine.process import Process
from mdp_cli.engine.search import Search
from mdp_cli.solvers.run import Limits
from mdp_cli.types import Floats, Index

_STEPS_RESIDUAL = 0.25
_MOST_ITERATIONS = 40
_FEW_SWEEPS = 8
_PATIENT_STEPS = 2 * 10**9  # the work spent on raising alone, once nothing else is left


class Enclosure:
    """Floors under a policy's values and ceilings over all values, near those that the search has now."""

    def __init__(self, search: Search, limits: Limits) -> None:
        search.sort_states()
        self._search, self._limits, self.values = search, limits, search.step.before
        self._weights = np.ones(len(self.values)) if search.weights is None else search.weights
        self._steps = np.zeros(len(self.values))

    def floor(self, policy: Index) -> Floats | None:
        """The policy must end."""
        chain = under_policy(self._search.process, policy)
        flipped = chain.negated()
        if not self._search.order.is_acyclic:
            self._steps = self._most_steps(chain.with_rewards(self._weights), None)
        gains = choice_values(flipped, 1.0, -self.values) + self.values
        raised = self._raised(flipped, self._push(gains) * self._steps - self.values, _FEW_SWEEPS)
        return None if raised is None else -raised

    def ceiling(self, policy: Index) -> Floats | None:
        """Call it after `floor`, whose expected steps it builds on."""
        process, values = self._search.process, self.values
        push = self._push(self._search.step.values - values)
        raised = self._raised(process, values + push * self._steps, _FEW_SWEEPS)
        if raised is not None or process.choice_count == len(values) or not push > 0:
            return raised
        # Some choices that nearly tie take longer than the policy's.
        gaps = choice_values(process, 1.0, values) - values[process.owners]
        with np.errstate(over="ignore"):
            rewards = np.maximum(np.minimum(gaps, 0) / push, -1e100) + self._weights[process.owners]
        steps = self._most_steps(process.with_rewards(rewards), policy)
        return self._raised(process, values + push * steps, _FEW_SWEEPS)

    def patient_ceiling(self) -> Floats | None:
        """For level stretches, where one can stay so long that any room per step adds up to too much."""
        process = self._search.process
        sweeps = min(_PATIENT_STEPS // process.transition_count, 100 * process.state_count)
        return self._raised(process, self.values.copy(), max(sweeps, 100))

    def _push(self, gains: Floats) -> float:
        return (max(float(np.max(gains / self._weights)), 0) + self._search.noise) / (0.9 - _STEPS_RESIDUAL)

    def _raised(self, process: Process, ceiling: Floats, sweeps: int) -> Floats | None:
        for _ in range(0, sweeps, _FEW_SWEEPS):
            if raise_to_ceiling(process, ceiling, self._search.order.states, _FEW_SWEEPS):
                return ceiling
            if self._limits.are_reached() or not np.isfinite(ceiling).all():
                break
        return None

    def _most_steps(self, process: Process, policy: Index | None) -> Floats:
        """The weighted steps that the rewards of `process` count, roughly."""
        outer = self._search
        search = Search(process, 1.0, self._steps if self._steps.any() else None, policy)
        search.order, search.is_sorted, search.solver = outer.order, True, Solver.like(outer.solver)
        search.fixed_weights, search.goal = outer.weights, _STEPS_RESIDUAL
        search.may_loop, search.wants_digits = outer.may_loop and policy is not None, False
        for _ in islice(automatic(search), _MOST_ITERATIONS):
            if self._limits.are_reached():
                break
        return search.step.before
