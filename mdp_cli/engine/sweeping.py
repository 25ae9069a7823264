"""The methods that only sweep. Each yields its iterations until the search is done or rounding stalls it."""

import numpy as np

from mdp_cli.engine.chains import restricted, sweep, under_policy
from mdp_cli.engine.gauss_seidel import sweep_both_ways, textbook_sweep
from mdp_cli.engine.process import Process
from mdp_cli.engine.search import FEW, Search, Step, Steps
from mdp_cli.types import Floats

_MOST_SWEEPS = 100  # between two backups of modified policy iteration


def value_iteration(search: Search) -> Steps:
    stall = Stall()
    while not search.begun or not (search.is_done or stall.is_stuck(search.residual, search.noise)):
        search.advance(search.step.values if search.begun else search.initial)
        yield search.shown("value iteration")


def gauss_seidel(search: Search) -> Steps:
    stall = Stall()
    search.begin()
    while True:
        values = search.step.before.copy()
        choices = textbook_sweep(search.process, search.discount, values)
        search.advance(values)
        yield Step("Gauss-Seidel", values, choices)
        if search.is_done or stall.is_stuck(search.residual, search.noise):
            return


def modified_policy_iteration(search: Search, patience: float = np.inf) -> Steps:
    """Gives up once finishing looks to need more than `patience` sweeps."""
    if search.begin():
        yield search.shown("value iteration")
    process, stall = search.process, Stall()
    policy, creeping = np.full(process.state_count, -1, np.int32), 0
    while not (search.is_done or stall.is_stuck(search.residual, search.noise)):
        if creeping == 2 and patience < np.inf and search.is_cheap_to_settle:
            # An improvement has been moving one state at a time: carry it as far as it goes.
            values, creeping = search.step.values.copy(), creeping + 1
            sweep_both_ways(process, search.discount, values, search.toll())
            search.advance(values)
        step, residual = search.step, search.residual
        if switched := np.count_nonzero(policy != step.choices):
            policy = step.choices
            is_compact = process.size < 8 * process.state_count  # then a copy of the rows would not pay
            chain = (restricted if is_compact else under_policy)(process, policy)
        # Sweeps are cheap beside a backup when there are many choices, and so worth taking further.
        share = min(0.1, 0.3 * chain.size / process.size) if switched else 0.0
        values, sweeps, is_slow = _swept(search, chain, max(share * residual, 0.5 * search.aim), patience)
        search.advance(values)
        yield search.shown("modified policy iteration")
        creeping += 0 < switched < FEW * len(policy) and search.residual > residual / 2
        patience -= 0.2 * sweeps + 4
        if is_slow or patience < 0:
            return


def _swept(search: Search, chain: Process, goal: float, patience: float) -> tuple[Floats, int, bool]:
    """The values after sweeps down to this residual, their number, and whether finishing would be slow."""
    values, spare = search.step.values, np.empty(chain.state_count)
    spans, mark = [np.inf] * 8, (values, values)
    for sweeps in range(1, _MOST_SWEEPS + 1):
        spans.append(search.span(*sweep(chain, search.discount, values, spare)))
        values, spare = spare, values if sweeps > 1 else np.empty(len(values))
        if not spans[-1] > goal:
            break
        rate = spans[-1] / spans[-5]
        if sweeps >= 10 and _sweeps_needed(rate, search.aim / spans[-1]) > patience:
            return values, sweeps, True
        if sweeps % 4 == 0 and 0.1 < rate < 0.9 * search.discount**4 and spans[-1] * rate**4 > goal:
            change = values - mark[0]
            rest = change - rate * mark[1]
            if search.span(rest.min(), rest.max()) < 0.1 * (1 - rate) * spans[-1]:
                values += change * (rate / (1 - rate))  # what is left shrinks at one rate: sum its series
            mark = values.copy(), change
    return values, sweeps, False


def _sweeps_needed(shrunk_in_four: float, reduction: float) -> float:
    if not (shrunk_in_four < 1 and reduction > 0):
        return np.inf
    return float(4 * np.log(reduction) / np.log(shrunk_in_four))


class Stall:
    """Rounding can hold a sweep in a cycle a little above the noise."""

    def __init__(self) -> None:
        self._least, self._iteration, self._least_at = np.inf, 0, 0

    def is_stuck(self, residual: float, noise: float) -> bool:
        self._iteration += 1
        if residual < self._least:
            self._least, self._least_at = residual, self._iteration
        return self._iteration > 2 * self._least_at + 100 and residual < 1e7 * noise
