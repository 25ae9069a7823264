"""Which combinations of values are states: those that pass `where`, or those that the start can reach."""

import numpy as np

from mdp_cli.errors import InputError
from mdp_cli.expressions.frames import Frame
from mdp_cli.progress import Working, tell
from mdp_cli.rules.building import chunks
from mdp_cli.rules.choosing import choices_of
from mdp_cli.rules.periods import Arrive, follow
from mdp_cli.rules.program import Condition, Program, Step
from mdp_cli.rules.sizing import Sizer
from mdp_cli.rules.states import STATE, States
from mdp_cli.rules.walking import Walk
from mdp_cli.types import Index

MOST_FILTERED = 2 * 10**9  # combinations that `where` may be tried on
_LARGE = 1 << 18  # a product from which it pays to look at a sample first
_LARGEST_TABLE = 1 << 28
_SAMPLE = 4096


def find_states(program: Program, is_ended: Condition, sizer: Sizer) -> States:
    every = States(program)
    if program.reachable:
        return States(program, _Explorer(every, is_ended, sizer).explore())
    if every.product > _LARGE:
        _check_size(every, is_ended, sizer)
    if (where := program.where) is None:
        return every
    if every.product > MOST_FILTERED:
        message = f"the model is too large: 'where' can sift at most {MOST_FILTERED:,} combinations"
        raise InputError(message, where.locate(), "Narrow the domains, or use 'reachable: true'.")
    codes = np.concatenate([frame[STATE][where.holds(frame)] for frame in every.frames("Listing the states")])
    if not len(codes):
        raise InputError(
            "no combination of values passes 'where', so the model has no states", where.locate()
        )
    return States(program, codes)


def _check_size(every: States, is_ended: Condition, sizer: Sizer) -> None:
    sample = every.coded_frame(sizer.sample_codes(every))
    kept = sample if every.program.where is None else sample.where(every.program.where.holds(sample))
    live = kept.where(~is_ended(kept))
    each = min(every.product, 10**300) / sample.size
    sizer.forecast(live.derive(np.arange(min(live.size, _SAMPLE))), each * live.size, each * kept.size)


def follow_start(walk: Walk, step: Step, arrive: Arrive) -> object:
    """The links from one row to the states that the process may start in."""
    frame = Frame(1, lets=walk.program.lets, tell=lambda frame, row: "the start")
    return follow(walk, [step], frame, arrive)[0]


class _Explorer:
    def __init__(self, every: States, is_ended: Condition, sizer: Sizer) -> None:
        self._every, self._is_ended, self._sizer = every, is_ended, sizer
        self._program, self._walk = every.program, Walk(every.program)
        self._table = np.zeros(every.product, bool) if every.product <= _LARGEST_TABLE else None
        self._seen: set[int] = set()
        self._fresh: list[Index] = []

    def explore(self) -> Index:
        if not isinstance(start := self._program.start, tuple):
            hint = "Write it as an assignment, or as a step with 'random' and 'next'."
            message = "with 'reachable', the start cannot be a condition"
            raise InputError(message, self._program.locate("start")(), hint)
        follow_start(self._walk, start, self._arrive)
        found: list[Index] = []
        count, checked, width = 0, 0, 1.0
        while self._fresh:
            frontier, self._fresh = np.concatenate(self._fresh), []
            found.append(frontier)
            count += len(frontier)
            tell(Working("Finding the reachable states", count))
            if count > 4 * checked:
                checked, width = count, self._state_work(np.concatenate(found))
            for chunk in chunks(len(frontier), width, self._walk):
                self._expand(self._live(frontier[chunk]))
        return np.sort(np.concatenate(found))

    def _live(self, codes: Index) -> Frame:
        frame = self._every.coded_frame(codes)
        return frame.where(~self._is_ended(frame))

    def _state_work(self, codes: Index) -> float:
        """Raises if the states found so far are already too many."""
        live = self._live(self._sizer.sample(codes))
        forecast = self._sizer.forecast(live, len(codes) * live.size / _SAMPLE, len(codes))
        return forecast.state_work * forecast.then_work

    def _expand(self, frame: Frame) -> None:
        for action in self._program.actions.values():
            for chosen in choices_of(action, frame, self._program):
                follow(self._walk, (*action.steps, *self._program.then), chosen, self._arrive, action.carried)

    def _arrive(self, end: Frame) -> Index:
        codes = self._every.arrival_codes(end)
        if self._table is not None:
            fresh = np.unique(codes[~self._table[codes]])
            self._table[fresh] = True
        else:
            fresh = np.array(list(set(codes.tolist()) - self._seen), codes.dtype)
            self._seen.update(fresh.tolist())
        if len(fresh):
            self._fresh.append(fresh)
            if (where := self._program.where) and not (
                holds := where.holds(self._every.coded_frame(fresh))
            ).all():
                raise self._every.excluded(end, codes, int(np.argmax(codes == fresh[np.argmin(holds)])))
        return np.zeros(end.size, np.int32)
