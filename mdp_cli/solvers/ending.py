"""The greatest expected sum until the end, where every state can end and never ending is infinitely bad."""

from dataclasses import dataclass, replace

import numpy as np

from mdp_cli.engine.bellman import choice_values
from mdp_cli.engine.bounds import least_gains, recentred
from mdp_cli.engine.process import ROUNDOFF, Process
from mdp_cli.engine.search import Search, Step
from mdp_cli.solvers.enclosure import Enclosure
from mdp_cli.solvers.run import DEFAULT_TOLERANCE, Run
from mdp_cli.solvers.solution import NO_GUESS, Guess, Solution, scale_of
from mdp_cli.types import Floats, Index


@dataclass(frozen=True, eq=False)
class Ending:
    process: Process
    may_loop: bool = True
    start: Floats | None = None  # its value is to be right relative to its own size
    wants_equals: bool = False

    def solve(self, run: Run, guess: Guess = NO_GUESS) -> Solution:
        search = Search(self.process, 1.0, guess.values, start=self.start)
        search.may_loop = self.may_loop
        if guess.policy is not None:
            search.policy = search.ending_policy(guess.policy)
        solution = self._converge(search, run, None)
        while not run.stopped and self._excess(run, solution) > 1 and np.isfinite(solution.values).all():
            # Rounding has stopped the search. What is left to find is small, and so is its rounding.
            finer = Search(recentred(self.process, 1.0, solution.values), 1.0, policy=solution.choices)
            finer.may_loop, finer.fixed_weights = self.may_loop, search.weights
            refined = self._converge(finer, run, solution.values)
            is_much_better = self._excess(run, refined) < self._excess(run, solution) / 4
            solution = min(solution, refined, key=lambda each: self._excess(run, each))
            if not is_much_better:
                break
        run.settle_bound(solution.bound)
        return solution

    def _excess(self, run: Run, solution: Solution) -> float:
        """How many times too wide the bound is."""
        tolerance = run.tolerance_at(scale_of(self.process, solution.values, solution.bound))
        excess = solution.bound / tolerance if tolerance else np.inf if solution.bound else 0.0
        if self.start is None:
            return excess
        return max(excess, solution.start_error(self.start) / DEFAULT_TOLERANCE)

    def _converge(self, search: Search, run: Run, base: Floats | None) -> Solution:
        """Searches and proves by turns, with an ever smaller residual. Values are counted from `base`."""
        share = 0.1 if run.is_textbook else 1e-4
        search.goal = share * run.tolerance_at(0.0)
        while True:
            shown = None
            if run.stopped and not search.begun:
                search.advance(search.initial)
            for shown in () if run.stopped else run.search_method(search):
                tolerance = run.tolerance_at(search.step.size if base is None else float(abs(base).max()))
                search.goal = share * (tolerance if self.start is None else min(tolerance, DEFAULT_TOLERANCE))
                run.record(
                    shown if base is None else shown._replace(values=base + shown.values), np.inf, tolerance
                )
                if run.stopped:
                    break
            is_last = bool(run.stopped) or not search.is_done or search.residual <= search.noise
            solution = self._prove(search, run, base, is_last, shown if run.stopped else None)
            excess = self._excess(run, solution)
            if excess <= 1 or is_last:
                return solution
            cut = min(max(0.3 / excess, 1e-4), 0.1) * search.residual / search.aim
            share, search.goal = share * cut, search.goal * cut

    def _prove(
        self, search: Search, run: Run, base: Floats | None, is_last: bool, shown: Step | None
    ) -> Solution:
        step = search.step
        proved = search.ending_policy(step.choices) if search.policy is None else search.improved_policy()
        if not step.size < np.inf:
            return Solution(np.zeros(len(proved)), proved, np.inf)
        enclosure = Enclosure(search, run.limits)
        values = shown.values if shown is not None and run.is_textbook else step.values

        def between(floor: Floats | None, ceiling: Floats | None, policy: Index) -> Solution:
            total = values if base is None else base + values
            if floor is None or ceiling is None:
                return Solution(total, policy, np.inf)
            errors = (np.maximum(ceiling, values) - np.minimum(floor, values)) * (1 + 4 * ROUNDOFF)
            if base is not None:
                errors += 2 * ROUNDOFF * abs(total)
            return Solution(total, policy, float(errors.max()), errors)

        first = self._first_of_ties(search, proved)
        ceiling = None
        for policy in (first, proved) if first is not proved else (proved,):
            floor = enclosure.floor(policy)
            if floor is None or (
                policy is not proved and self._excess(run, between(floor, values, policy)) > 0.5
            ):
                continue
            if is_last or self._excess(run, between(floor, values, policy)) <= 1:
                ceiling = enclosure.ceiling(policy)
                if is_last and shown is None and self._excess(run, between(floor, ceiling, policy)) > 1:
                    patient = enclosure.patient_ceiling()
                    ceiling = (
                        patient
                        if ceiling is None
                        else ceiling
                        if patient is None
                        else np.minimum(ceiling, patient)
                    )
                break
            return between(floor, values, policy)  # too wide as it is, so not worth a ceiling
        solution = between(floor, ceiling, policy)
        if self.wants_equals and floor is not None:
            return replace(solution, equals=least_gains(search.process, floor) >= 0)
        return solution

    def _first_of_ties(self, search: Search, proved: Index) -> Index:
        process, step = search.process, search.step
        if process.choice_count == process.state_count:
            return proved
        margin = 2 * (search.residual + search.noise) * (1.0 if search.weights is None else search.weights)
        q = choice_values(process, 1.0, step.before)
        first = process.first_of(q >= (step.values - margin).take(process.owners))
        if np.array_equal(first, proved):
            return proved
        search.policy = proved
        return search.ending_policy(first)
