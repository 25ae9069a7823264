"""A smaller process with the same values: known states become ends, and each free loop becomes one state."""

from dataclasses import replace

import numpy as np

from mdp_cli.engine.graph import EndComponents, Graph
from mdp_cli.engine.improving import improvement_from_policy
from mdp_cli.engine.indexing import as_index, grouped
from mdp_cli.engine.process import Process
from mdp_cli.engine.search import Search, Step
from mdp_cli.solvers.ending import Ending
from mdp_cli.solvers.run import Limits, Run
from mdp_cli.solvers.solution import NO_GUESS, Guess, Solution
from mdp_cli.types import Floats, Index, Mask

_ADDED = -1  # the origin of a choice that ends at a known value, or stands for staying in a loop


class Quotient:
    """`known` holds the values that are settled, NaN elsewhere, and `fixed` the choices that earn them.

    `usable` choices of the other states never lead to an infinite value. Within each of the `loops` moves
    are free. `stays` is what it is worth to stay for ever from a state, by the choices in `staying`.
    """

    def __init__(
        self,
        graph: Graph,
        known: Floats,
        fixed: Index,
        usable: Mask,
        loops: EndComponents | None = None,
        stays: Floats | None = None,
        staying: Mask | None = None,
        process: Process | None = None,
    ) -> None:
        self._graph, self._known, self._fixed = graph, known, fixed
        self._whole = whole = graph.process if process is None else process
        self._loops = loops if loops is not None and loops.count else None
        self._stays, self._staying = stays, staying
        self._open = np.isnan(known)
        kept = usable & whole.by_choice(self._open)
        if self._loops is not None:
            kept &= ~self._loops.inside
        self._origins = np.flatnonzero(kept)
        self._is_whole = self._loops is None and len(self._origins) == whole.choice_count
        self._labels: Index = np.arange(whole.state_count, dtype=np.int32)
        self.process = whole if self._is_whole or not self._open.any() else self._reduce()

    def _reduce(self) -> Process:
        whole, origins = self._whole, self._origins
        leaders = self._labels if self._loops is None else self._loops.leaders()
        leading = self._open & (leaders == self._labels)
        count = int(np.count_nonzero(leading))
        self._labels = labels = as_index(np.cumsum(leading) - 1).take(leaders)

        used = np.zeros(whole.row_count, bool)
        used[whole.rows.take(origins)] = True
        matrix = whole.matrix[np.flatnonzero(used)]
        entered = np.zeros(whole.state_count, bool)
        entered[matrix.indices] = True
        entered &= ~self._open
        ends, end_of = np.unique(self._known[entered], return_inverse=True)
        labels[entered] = count + end_of

        stays = np.full(count, -np.inf)
        if self._stays is not None:
            members = np.flatnonzero(self._open & (self._stays > -np.inf))
            np.maximum.at(stays, labels[members], self._stays[members])
        stayers = np.flatnonzero(stays > -np.inf)
        added = len(stayers) + len(ends)
        owners = np.concatenate(
            [labels.take(whole.owners.take(origins)), stayers, count + np.arange(len(ends))]
        )
        offsets, order = grouped(as_index(owners), count + len(ends))

        def arranged(of_kept: np.ndarray, of_added: np.ndarray | float) -> np.ndarray:
            joined = np.concatenate([of_kept, np.broadcast_to(of_added, added)], dtype=of_kept.dtype)
            return joined.take(order)

        self._origins = arranged(origins, _ADDED)
        return Process(
            offsets,
            arranged(whole.rewards.take(origins), np.append(stays[stayers], ends)),
            as_index(arranged((np.cumsum(used) - 1).take(whole.rows.take(origins)), matrix.shape[0])),
            as_index(np.append(matrix.indptr, matrix.nnz)),
            labels.take(matrix.indices),
            matrix.data,
            None if whole.slack is None else arranged(whole.slack.take(origins), 0.0),
            whole.blur,
        )

    def solve(self, run: Run, guess: Guess, may_loop: bool, start: Floats | None = None) -> Solution:
        """Solves the smaller process, and answers for the whole one."""
        if not self._open.any():
            run.record(Step("graph analysis", self._known, self._fixed), 0.0, 0.0)
            return Solution(self._known.copy(), self._fixed, 0.0, np.zeros(len(self._known)))
        if self._is_whole:
            return Ending(self.process, may_loop, start).solve(run, guess)
        count = self.process.state_count
        if start is not None:
            start = np.bincount(self._labels[self._open], start[self._open], count).astype(float)
            start = start if start.any() else None
        ending = Ending(self.process, may_loop, start, wants_equals=self._loops is not None)
        if run.method in ("vi", "gs") and self._whole is self._graph.process:
            guess = self._sweep_whole(run, guess)
        with run.seen_through(self._lift_step):
            solution = ending.solve(run, self._lower(guess))
        errors = np.full(count, solution.bound) if solution.errors is None else solution.errors
        return replace(
            solution,
            values=self._lift(solution.values, self._known),
            choices=self._lift_choices(solution.choices, solution.equals),
            errors=self._lift(errors, 0.0),
            equals=None,
        )

    def search(self, limits: Limits, guess: Guess, goal: float) -> tuple[Index, Floats]:
        """Improves a policy that ends until the residual is `goal`, with no proof."""
        if not self._open.any():
            return self._fixed, self._known
        search = Search(self.process, 1.0, *(guess if self._is_whole else self._lower(guess)))
        search.goal = goal
        for _ in improvement_from_policy(search):
            if limits.are_reached():
                break
        policy, values = search.outer_policy(search.improved_policy()), search.outer(search.step.values)
        return self._lift_choices(policy, None), self._lift(values, self._known)

    def _sweep_whole(self, run: Run, guess: Guess) -> Guess:
        """Sweeps as a textbook would, for as long as that gets anywhere."""
        search, finite = Search(self._whole, 1.0, guess.values), ~np.isinf(self._known)
        least, least_at = np.inf, run.iterations
        for shown in (steps := run.steps(search)):
            tolerance = run.tolerance_at(search.step.size)
            run.record(shown, np.inf, tolerance)
            change = float(abs(search.step.values - search.step.before)[finite].max())
            if change < 0.999 * least:
                least, least_at = change, run.iterations
            if change <= tolerance or run.iterations > least_at + 100:
                steps.close()
        return Guess(search.step.before if run.method == "gs" else search.step.values)

    def _lower(self, guess: Guess) -> Guess:
        process, values, policy = self.process, None, None
        if guess.values is not None:
            values = process.rewards.take(process.offsets[:-1])  # right for the known ends
            values[self._labels[self._open]] = guess.values[self._open]
        if guess.policy is not None:
            chosen = self._whole.marked(guess.policy).take(self._origins) & (self._origins != _ADDED)
            policy = process.first_of(chosen)
            policy = np.where(policy >= 0, policy, process.offsets[1:] - 1)
        return Guess(values, policy)

    def _lift(self, amounts: Floats, elsewhere: Floats | float) -> Floats:
        return np.where(self._open, amounts.take(self._labels, mode="clip"), elsewhere)

    def _lift_step(self, step: Step) -> Step:
        return Step(step.method, self._lift(step.values, self._known), self._lift_choices(step.choices, None))

    def _lift_choices(self, choices: Index, equals: Mask | None) -> Index:
        """In a loop, each state takes its first good choice if that really leaves, or heads for one."""
        whole, process = self._whole, self.process
        if self._loops is None:
            return np.where(
                self._open, self._origins.take(choices).take(self._labels, mode="clip"), self._fixed
            )
        equals = process.marked(choices) if equals is None else equals | process.marked(choices)
        good = whole.marked(self._origins[equals])
        goal, inside = ~self._open, self._loops.inside
        if self._stays is not None and self._staying is not None:
            stay = equals & (self._origins == _ADDED)
            worth = np.full(process.state_count, np.nan)
            worth[process.owners[stay]] = process.rewards[stay]
            stayers = self._stays == self._lift(worth, np.nan)
            inside = np.where(whole.by_choice(stayers), self._staying, inside)
            goal |= stayers
        good |= inside
        preferred = np.where(self._open, whole.first_of(good), self._fixed)
        return self._graph.leading_to(goal | whole.ending.take(preferred), preferred, good)


def solve_chain(chain: Process, known: Floats, run: Run, guess: Guess = NO_GUESS) -> Solution:
    """The values of a chain that is sure to reach the states whose values are `known`."""
    quotient = Quotient(Graph(chain), known, chain.offsets[:-1], np.ones(chain.choice_count, bool))
    return quotient.solve(run, guess, may_loop=False)
