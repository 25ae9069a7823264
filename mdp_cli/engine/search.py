"""The state of a search for optimal values. Methods advance it; `bounds` judges it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdp_cli.engine.bellman import Backup, backup, choice_values
from mdp_cli.engine.bounds import backup_rounding, row_rounding
from mdp_cli.engine.gauss_seidel import Order
from mdp_cli.engine.graph import Graph
from mdp_cli.engine.linear import Solver
from mdp_cli.engine.process import Process
from mdp_cli.types import Floats, Index

SMALLEST_RELATIVE = 1e-280  # below this, underflow rules out relative accuracy


class Step(NamedTuple):
    """An iteration as its method would show it."""

    method: str
    values: Floats
    choices: Index


class Search:
    """Without a discount, every state must be able to end, and never ending must be infinitely bad.

    `start`, a probability per state, asks for errors that are small beside each value or the start's.
    """

    step: Backup
    residual: float

    def __init__(
        self,
        process: Process,
        discount: float,
        values: Floats | None = None,
        policy: Index | None = None,
        start: Floats | None = None,
    ) -> None:
        self.process, self.discount, self.start = process, discount, start
        self.initial, self.policy = values, policy
        self.goal = 0.0  # the residual at which methods stop
        self.is_exact = False  # go on past the goal, since that costs little
        self.wants_digits = True  # end with a direct evaluation if the process is small
        self.may_loop = discount == 1
        self.fixed_weights: Floats | None = None
        self.weights: Floats | None = None
        self.solver = Solver()
        self.phase = 0  # how far `auto` has gone
        self.begun = self.is_sorted = False

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.process)

    @cached_property
    def order(self) -> Order:
        return Order.natural(self.process.state_count)

    def sort_states(self) -> None:
        """Orders the states by distance from where value comes from: an end, or else the best state."""
        if self.is_sorted:
            return
        process, values, self.is_sorted = self.process, self.step.values, True
        self.solver = Solver(self.solver.direct)  # what it has learnt is in the old order
        seeds = process.states_with(process.ending) if process.can_end else values == values.max()
        self.order = Order.towards(self.graph, seeds)

    def advance(self, values: Floats | None) -> None:
        self.step = step = backup(self.process, self.discount, values)
        self.begun = True
        if self.start is not None:
            sizes = np.maximum(abs(step.before), abs(step.values))
            self.weights = np.maximum(sizes, max(np.einsum("i,i", self.start, sizes), SMALLEST_RELATIVE))
        else:
            self.weights = self.fixed_weights
        if self.weights is not None:
            with np.errstate(all="ignore"):
                self.residual = float(np.max(abs(step.values - step.before) / self.weights))
        elif self.is_level_free:
            self.residual = step.high - step.low
        else:
            self.residual = max(step.high, 0) - min(step.low, 0) if step.size < np.inf else np.nan

    @property
    def is_level_free(self) -> bool:
        """Adding a constant to every value changes nothing that the proof looks at."""
        return self.discount < 1 and not self.process.can_end

    @property
    def noise(self) -> float:
        """The residual that rounding alone can cause."""
        if self.start is not None:
            return row_rounding(self.process)
        if self.fixed_weights is not None:
            return row_rounding(self.process) * float(np.max(abs(self.step.values) / self.fixed_weights))
        return backup_rounding(self.process, self.step.size)

    @property
    def aim(self) -> float:
        return self.noise if self.is_exact else max(self.goal, self.noise)

    @property
    def is_done(self) -> bool:
        return not self.residual > self.aim

    def improved_policy(self) -> Index:
        """Greedy, but a choice stays unless another is clearly better: ties could cycle, or loop for ever."""
        step, policy = self.step, self.policy
        if policy is None:
            return self.ending_policy(step.choices)
        if self.process.choice_count == len(policy):
            return policy
        margin = max(0.4 * self.noise, 0.1 * self.aim if self.discount == 1 else 0.0)
        gain = step.values - self.policy_backup(policy)
        better = gain > (margin if self.weights is None else margin * self.weights)
        return self.ending_policy(np.where(better, step.choices, policy)) if better.any() else policy

    def policy_backup(self, policy: Index) -> Floats:
        step, values = self.step, self.step.values.copy()
        if len(other := np.flatnonzero(policy != step.choices)):
            values[other] = choice_values(self.process, self.discount, step.before, policy[other])
        return values

    def ending_policy(self, choices: Index) -> Index:
        """These choices, but for states that they would keep from ever ending."""
        if not self.may_loop:
            return choices
        process = self.process
        ends = self.graph.approach(process.ending[choices], process.marked(choices)).reached
        if ends.all():
            return choices
        if self.policy is not None:
            return np.where(ends, choices, self.policy)
        exits = process.first_of(process.ending)
        choices = np.where(ends | (exits < 0), choices, exits)
        return self.graph.leading_to(process.ending[choices], choices)
