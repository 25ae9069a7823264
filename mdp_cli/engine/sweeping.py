"""The methods that only sweep. Each yields its iterations until the search is done or rounding stalls it."""

from itertools import islice

import numpy as np

from mdp_cli.engine.bellman import close_choices, has_many_choices
from mdp_cli.engine.chains import restricted, sub_process, sweep, under_policy
from mdp_cli.engine.gauss_seidel import textbook_sweep
from mdp_cli.engine.process import Process, spans
from mdp_cli.engine.search import FEW, Search, Step, Steps
from mdp_cli.types import Floats, Index

_MOST_SWEEPS = 100  # between two backups of modified policy iteration
_WORTH_A_SHORTLIST = 10**6  # steps in a backup
_LIKELY_GAIN = 0.4  # how far a choice may yet move against the best, as a share of the residual
_SHORT = 0.25  # the most of the choices that a shortlist holds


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
    policy: Index = np.full(process.state_count, -1, np.int32)
    is_adaptive = patience < np.inf
    most_sweeps, creeping, residuals = _MOST_SWEEPS, 0, [search.residual]
    lists_left = 3 if is_adaptive else 0
    while not (search.is_done or stall.is_stuck(search.residual, search.noise)):
        if lists_left and (short := _shortlist(search)) is not None:
            lists_left -= 1
            is_settled = _settle_shortlist(search, short, patience)
            yield search.shown("modified policy iteration")
            if is_settled:
                continue
            return
        if creeping >= 2 and is_adaptive and search.is_cheap_to_settle:
            # An improvement has been moving one state at a time: carry it as far as it goes.
            search.sweep_twice()
            creeping = 0 if search.residual < residuals[-1] / 3 else -2 * len(residuals)
        if switched := np.count_nonzero(policy != search.step.choices):
            policy = search.step.choices
            is_compact = process.size < 8 * process.state_count or process.choice_count < 2.5 * len(
                policy
            )  # then a copy of the rows would not pay
            chain = (restricted if is_compact or most_sweeps < 3 else under_policy)(process, policy)
        # Sweeps are cheap beside a backup when there are many choices, and so worth taking further.
        share = min(0.1, 0.3 * chain.size / process.size) if switched else 0.0
        goal = max(share * search.residual, 0.5 * search.aim)
        values, is_slow = _swept(search, chain, goal, most_sweeps if switched else _MOST_SWEEPS, patience)
        search.advance(values)
        yield search.shown("modified policy iteration")

        residuals.append(search.residual)
        is_held_back = switched and residuals[-1] > 0.7 * residuals[-2]  # by the policy, so sweeps are wasted
        most_sweeps = max(most_sweeps // 4, 1) if is_held_back else min(4 * most_sweeps, _MOST_SWEEPS)
        creeping += bool(is_held_back and switched < FEW * len(policy))
        if len(residuals) > 12 and not search.is_done:
            is_slow |= _sweeps_needed(residuals[-1] / residuals[-5], search.aim / residuals[-1]) > patience
        if is_slow:
            return


def _shortlist(search: Search) -> Process | None:
    """The process of the choices that may yet turn out best, if those are few."""
    process, step, sample = search.process, search.step, search.sample[:50]
    if process.size < _WORTH_A_SHORTLIST or not has_many_choices(process) or not len(step.means):
        return None
    margin = _LIKELY_GAIN * search.residual
    some, offsets = spans(process.offsets, sample)
    q = process.rewards[some] + search.discount * step.means[process.rows[some]]
    if np.mean(q >= np.repeat(step.values[sample] - margin, np.diff(offsets))) > _SHORT:
        return None
    return sub_process(process, *close_choices(process, search.discount, step, margin))


def _settle_shortlist(search: Search, short: Process, patience: float) -> bool:
    """Goes on among those choices alone, and then backs up over all. Returns whether that went well."""
    inner = Search(short, search.discount, search.step.values)
    inner.goal = 0.9 * search.aim
    for _ in islice(modified_policy_iteration(inner, patience), 20):
        pass
    search.advance(inner.step.before)
    return inner.is_done


def _swept(search: Search, chain: Process, goal: float, most: int, patience: float) -> tuple[Floats, bool]:
    """The values after sweeps down to this residual, and whether finishing would be slow."""
    values, spare = search.step.values, np.empty(chain.state_count)
    widths, mark = [np.inf] * 8, (values, values)
    for sweeps in range(1, most + 1):
        widths.append(search.span(*sweep(chain, search.discount, values, spare)))
        values, spare = spare, values if sweeps > 1 else np.empty(len(values))
        if not widths[-1] > goal:
            break
        rate = widths[-1] / widths[-5]
        if sweeps >= 10 and _sweeps_needed(rate, search.aim / widths[-1]) > patience:
            return values, True
        if sweeps % 4 == 0 and 0.1 < rate < 0.9 * search.discount**4 and widths[-1] * rate**4 > goal:
            change = values - mark[0]
            rest = change - rate * mark[1]
            if search.span(rest.min(), rest.max()) < 0.1 * (1 - rate) * widths[-1]:
                values += change * (rate / (1 - rate))  # what is left shrinks at one rate: sum its series
            mark = values.copy(), change
    return values, False


def _sweeps_needed(shrunk_in_four: float, reduction: float) -> float:
    if not (0 < shrunk_in_four < 1 and 0 < reduction < np.inf):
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
