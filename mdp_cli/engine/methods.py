"""The methods. Each yields its iterations until the search is done or it can get no further."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from mdp_cli.engine.chains import sweep, under_policy
from mdp_cli.engine.gauss_seidel import settle, textbook_sweep
from mdp_cli.engine.linear import SMALL_FACTORS, Solver, factors_within
from mdp_cli.engine.process import Process
from mdp_cli.engine.search import SMALLEST_RELATIVE, Search, Step
from mdp_cli.engine.systems import System
from mdp_cli.types import Index

Steps = Iterator[Step]

_MOST_SWEEPS = 100  # between two backups of modified policy iteration
_SWEEPS_WORTH_WAITING = 350  # about the cost of finishing by policy iteration
_MOST_SETBACKS = 8


def value_iteration(search: Search) -> Steps:
    stall = _Stall(search)
    while not search.begun or stall.allows_more():
        search.advance(search.step.values if search.begun else search.initial)
        yield Step("value iteration", search.step.values, search.step.choices)


def gauss_seidel(search: Search) -> Steps:
    stall = _Stall(search)
    if not search.begun:
        search.advance(search.initial)
    while True:
        values = search.step.before.copy()
        choices = textbook_sweep(search.process, search.discount, values)
        search.advance(values)
        yield Step("Gauss-Seidel", values, choices)
        if not stall.allows_more():
            return


def modified_policy_iteration(search: Search, patience: float = np.inf) -> Steps:
    """Gives up once finishing looks to need more than `patience` sweeps."""
    if not search.begun:
        search.advance(search.initial)
        yield Step("value iteration", search.step.values, search.step.choices)
    stall, policy = _Stall(search), None
    while stall.allows_more():
        step = search.step
        is_stable = policy is not None and np.array_equal(policy, step.choices)
        if not is_stable:
            policy = step.choices
            chain = under_policy(search.process, policy)
        # Sweeps are cheap beside a backup when there are many choices, and so worth taking further.
        share = 0.0 if is_stable else min(0.1, 0.3 * chain.size / search.process.size)
        goal = max(share * search.residual, 0.5 * search.aim)
        values, spare, spans = step.values.copy(), np.empty(len(step.values)), [np.inf]
        while spans[-1] > goal and len(spans) <= _MOST_SWEEPS:
            low, high = sweep(chain, search.discount, values, spare)
            values, spare = spare, values
            spans.append(high - low if search.is_level_free else max(high, 0) - min(low, 0))
            if is_slow := len(spans) > 10 and _sweeps_needed(spans, search.aim) > patience:
                break
        search.advance(values)
        yield Step("modified policy iteration", search.step.values, search.step.choices)
        patience -= 0.2 * len(spans) + 4
        if is_slow or patience < 0:
            return


def _sweeps_needed(spans: list[float], goal: float) -> float:
    if spans[-1] <= goal:
        return 0.0
    shrunk = spans[-1] / spans[-5]
    return float(4 * np.log(goal / spans[-1]) / np.log(shrunk)) if shrunk < 1 and goal > 0 else np.inf


def policy_iteration(search: Search) -> Steps:
    """From each state's first choice, or from the search's own policy or values."""
    if not search.begun:
        search.advance(search.initial)
        if search.policy is None:
            first = search.process.offsets[:-1] if search.initial is None else search.step.choices
            search.policy = search.ending_policy(first)
        search.solver.direct = factors_within(_system(search, search.policy), SMALL_FACTORS)
        _evaluate(search, search.policy, exactly=True)
        yield Step("policy iteration", search.step.before, search.policy)
    for step in _improve(search, exactly=True):
        yield step._replace(method="policy iteration")


def _improve(search: Search, exactly: bool) -> Steps:
    """Policy iteration, with each evaluation only as exact as the residual calls for unless `exactly`."""
    least, setbacks, since_least, total = np.inf, 0, 0, -np.inf
    system = None
    for iteration in count():
        if search.is_done or setbacks > _MOST_SETBACKS:
            return
        if not exactly and iteration >= 12 and _is_cheap_to_settle(search):
            _settle(search, afresh=False)  # carries an improvement further than one step
        previous, policy = search.policy, search.improved_policy()
        switched = previous is None or not np.array_equal(previous, policy)
        if switched or system is None:
            system = _system(search, policy)
        search.policy = policy
        moved = _evaluate(search, policy, exactly, system, 0.1 * 0.5 ** max(since_least - 2, 0))
        name = "direct evaluation" if search.solver.direct else "iterative evaluation"
        yield Step("policy iteration" if switched and iteration else name, search.step.before, policy)

        earlier_total, total = total, float(search.step.before.sum())
        is_rising = search.discount < 1 or total > earlier_total
        if search.residual < 0.99 * least:
            least, setbacks, since_least = search.residual, 0, 0
        else:
            since_least += 1
            setbacks += not (moved and switched and is_rising and search.residual > 1e3 * search.noise)


def _system(search: Search, policy: Index) -> System:
    return System.of_policy(search.process, search.discount, policy, search.order.states, search.order.rank)


def _evaluate(
    search: Search, policy: Index, exactly: bool, system: System | None = None, reduction: float = 0.1
) -> bool:
    """Corrects the values towards those of `policy`. Returns whether they moved."""
    states, rank, _ = search.order
    values = search.step.before
    residual = search.policy_backup(policy) - values
    if is_levelled := search.is_level_free and not exactly:
        residual -= residual.mean()
    enough = 0.2 * search.aim / search.residual if search.residual else 1.0
    reduction = min(0.3, max(enough, 1e-13 if exactly else reduction))
    weights = None if search.weights is None else search.weights.take(states)
    correction = search.solver.solve(
        system or _system(search, policy), residual.take(states), reduction, weights
    )
    if residual.any() and not correction.any():
        _settle(search, afresh=False)
        return False
    values = values + correction.take(rank)
    if is_levelled:
        values -= values.mean()  # smaller values have less rounding
    search.advance(values)
    return True


def _is_cheap_to_settle(search: Search) -> bool:
    """A sweep in place cannot share the work on a shared row."""
    process = search.process
    return not process.shares_rows or process.transition_count < 4 * process.size


def _settle(search: Search, afresh: bool) -> None:
    values, goal = search.step.values.copy(), 0.1 * search.aim
    if search.weights is not None and search.start is not None:
        floor = SMALLEST_RELATIVE
    else:
        floor = 1e100  # larger than any value, so that changes count in absolute terms
        goal *= (1.0 if search.weights is None else search.weights.min()) / floor
    settle(search.process, search.discount, search.order, values, goal, floor, afresh)
    search.advance(values)


def linear_programming(search: Search) -> Steps:
    """The solver's own tolerance proves nothing, so its policy is then evaluated, and improved if need be."""
    from mdp_cli.engine.programme import least_ceiling

    if not search.begun:
        search.advance(least_ceiling(search.process, search.discount))
        yield Step("linear programming", search.step.before, search.step.choices)
    yield from _improve(search, exactly=True)


def automatic(search: Search) -> Steps:
    """Starts cheap, and changes method when the residual shrinks too slowly."""
    process = search.process
    is_small = is_small_enough_to_factorise(process)
    if not search.begun:
        search.advance(search.initial)
        yield Step("value iteration", search.step.values, search.step.choices)
    if search.phase == 0 and search.discount < 1:
        yield from modified_policy_iteration(search, _SWEEPS_WORTH_WAITING / (6 if is_small else 1))
    if search.phase == 0 and not search.is_done:
        search.phase = 1
        if _is_cheap_to_settle(search):
            search.sort_states()
            _settle(search, afresh=search.initial is None)
            yield Step("Gauss-Seidel", search.step.values, search.step.choices)
    if is_small and (search.wants_digits or not search.is_done):
        yield from direct_evaluation(search)
    else:
        yield from _improve(search, exactly=False)


def improvement(search: Search) -> Steps:
    """Policy iteration from the search's policy, which changes only for the better."""
    assert search.policy is not None
    search.advance(search.initial)
    search.sort_states()
    search.solver.direct = is_small_enough_to_factorise(search.process) or None
    _evaluate(search, search.policy, exactly=True)
    return _improve(search, exactly=True)


def is_small_enough_to_factorise(process: Process) -> bool:
    states = process.state_count
    return states <= 200 or (states <= 1000 and len(process.data) <= 4 * process.row_count)


def direct_evaluation(search: Search) -> Steps:
    return _evaluation(search, Solver(direct=True))


def iterative_evaluation(search: Search) -> Steps:
    return _evaluation(search, Solver(direct=False, never_direct=True))


def automatic_evaluation(search: Search) -> Steps:
    if not search.begun and factors_within(_system(search, search.process.offsets[:-1]), SMALL_FACTORS):
        return direct_evaluation(search)
    return automatic(search)


def _evaluation(search: Search, solver: Solver) -> Steps:
    """Evaluates the greedy policy even if the values would do. A direct solver goes on down to rounding."""
    if not search.begun:
        search.advance(search.initial)
    search.solver, search.is_exact = solver, bool(solver.direct)
    search.policy = search.improved_policy()
    _evaluate(search, search.policy, exactly=True)
    yield Step(
        "direct evaluation" if solver.direct else "iterative evaluation", search.step.before, search.policy
    )
    yield from _improve(search, exactly=True)


class _Stall:
    """Rounding can hold a sweep in a cycle a little above the noise."""

    def __init__(self, search: Search) -> None:
        self._search, self._least, self._iteration, self._least_at = search, np.inf, 0, 0

    def allows_more(self) -> bool:
        search = self._search
        self._iteration += 1
        if search.residual < self._least:
            self._least, self._least_at = search.residual, self._iteration
        is_stuck = self._iteration > 2 * self._least_at + 100 and search.residual < 1e7 * search.noise
        return not (search.is_done or is_stuck)


Method = Callable[[Search], Steps]
SOLVING: dict[str, Method] = {
    "auto": automatic,
    "vi": value_iteration,
    "gs": gauss_seidel,
    "mpi": modified_policy_iteration,
    "pi": policy_iteration,
    "lp": linear_programming,
}
EVALUATING: dict[str, Method] = {
    "auto": automatic_evaluation,
    "direct": direct_evaluation,
    "iterative": iterative_evaluation,
    "vi": value_iteration,
    "gs": gauss_seidel,
}
