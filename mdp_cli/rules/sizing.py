"""Foretelling the size of a model from a sample, so that one too large is refused before it is built."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mdp_cli.engine.process import MAX_ENTRIES
from mdp_cli.errors import InputError
from mdp_cli.expressions.frames import Frame
from mdp_cli.expressions.lists import take
from mdp_cli.expressions.syntax import Locate
from mdp_cli.outcomes import TooManyOutcomes
from mdp_cli.rules import program as ops
from mdp_cli.rules.choosing import choices_of, options_in, with_options
from mdp_cli.rules.draws import tables
from mdp_cli.rules.memory import memory_limit
from mdp_cli.rules.merging import Register, distinct
from mdp_cli.rules.periods import follow, joined
from mdp_cli.rules.program import Action, Program, Step
from mdp_cli.rules.states import States
from mdp_cli.rules.walking import BoundedWalk, Walk
from mdp_cli.types import Index

MOST_COMBINATIONS = 10**11  # about an hour of work
_SAMPLE = 4096
_DRAWN_SAMPLE = 256
_TRIED_IN_FULL = 6
_MOST_TRIED_ENTRIES = 3_000_000
_MOST_TRIED_WORK = 20_000_000
# The bytes that building and solving take at their peak.
_STATE_BYTES, _CHOICE_BYTES, _ENTRY_BYTES = 80, 56, 24
_STANDS_FOR = "#stands for"  # how many rows of the whole a sampled row stands for


@dataclass
class Forecast:
    """Counts of entries are upper bounds, unless those would not fit."""

    states: float
    choices: float = 0
    own_entries: float = 0  # of the actions' steps
    shared_entries: float = 0  # of the top-level `then`
    mixed_entries: float = 0  # of choices that are not sure where `then` starts
    work: float = 0  # combinations of choices and draws to go through
    state_work: float = 1
    then_work: float = 1

    @property
    def entries(self) -> float:
        return self.own_entries + self.shared_entries + self.mixed_entries

    @property
    def bytes(self) -> float:
        return _STATE_BYTES * self.states + _CHOICE_BYTES * self.choices + _ENTRY_BYTES * self.entries


class _Probe(Walk):
    """Keeps a sample of the rows after each draw, and notes how many values each had."""

    def __init__(self, program: Program, sizer: "Sizer") -> None:
        super().__init__(program)
        self._sizer = sizer

    def draw(self, draw: ops.Draw, frame: Frame) -> Iterator[Frame]:
        some = self._sizer.thinned(frame, _DRAWN_SAMPLE)
        table = next(tables(draw, some, self.tail))
        drawn = self.drawn(draw, table.frame, *self.spread(draw, table))
        self._sizer.note(f"the draw '{draw.name}'", drawn.size / table.frame.size, draw.locate)
        scaled = drawn.derive(values={_STANDS_FOR: drawn[_STANDS_FOR] * (some.size / table.frame.size)})
        yield self._sizer.thinned(scaled, _SAMPLE)


class Sizer:
    def __init__(self, program: Program) -> None:
        self._program, self._limit = program, memory_limit()
        self._rng = np.random.default_rng(0)
        self._factors: dict[str, tuple[float, Locate]] = {}
        for name, variable in program.variables.items():
            if not program.reachable:
                self.note(f"the variable '{name}'", variable.domain.count, variable.term.locate)

    def note(self, factor: str, count: float, locate: Locate) -> None:
        if count > self._factors.get(factor, (0,))[0]:
            self._factors[factor] = count, locate

    def thinned(self, frame: Frame, most: int) -> Frame:
        """At most so many of the rows, in random order."""
        rows = self._rng.choice(frame.size, min(most, frame.size), replace=False)
        return frame.derive(
            rows, {_STANDS_FOR: take(frame[_STANDS_FOR], rows) * (frame.size / max(len(rows), 1))}
        )

    def sample_codes(self, states: States) -> Index:
        """Codes drawn evenly from the full product."""
        codes = np.zeros(16 * _SAMPLE, states.code_type)
        for domain in states.domains.values():
            codes = codes * domain.count + self._rng.integers(domain.count, size=len(codes)).astype(
                codes.dtype
            )
        return codes

    def sample(self, numbers: Index) -> Index:
        return numbers[self._rng.integers(len(numbers), size=_SAMPLE)] if len(numbers) else numbers

    def forecast(self, sample: Frame, live: float, states: float) -> Forecast:
        """Raises if the model is too large. `sample` is drawn from the `live` states, which are not terminal."""
        sample = sample.derive(values={_STANDS_FOR: np.float64(live / max(sample.size, 1))})
        forecast = self._forecast(sample, live, states, in_full=False)
        if not self._fits(forecast) and forecast.entries and forecast.work <= MOST_COMBINATIONS:
            forecast = self._forecast(sample, live, states, in_full=True)
        self.check(forecast)
        return forecast

    def shared_entries(self, midpoints: Frame, forecast: Forecast) -> float:
        """The same for the rows of the top-level `then`, now that their number is known."""
        if midpoints.size * forecast.then_work * _ENTRY_BYTES < self._limit / 16:
            return forecast.shared_entries + forecast.mixed_entries
        sample = self.thinned(midpoints.derive(values={_STANDS_FOR: np.float64(1)}), _SAMPLE)
        sample = sample.derive(lets=self._program.lets)
        _, length, work = self._row(self._program.then, sample, (), forecast.states, in_full=True)
        forecast.shared_entries, forecast.work = midpoints.size * length, midpoints.size * work
        self.check(forecast)
        return forecast.shared_entries + forecast.mixed_entries

    def check_growth(self, length: int) -> None:
        """A last guard, for a model whose bulk the sample has missed."""
        if length > MAX_ENTRIES or length * _ENTRY_BYTES > self._limit:
            raise self._refusal(f"over {_count(length)} transitions", length * _ENTRY_BYTES)

    def check(self, forecast: Forecast) -> None:
        counts = {"states": forecast.states, "choices": forecast.choices, "transitions": forecast.entries}
        size = "about " + ", ".join(f"{_count(count)} {noun}" for noun, count in counts.items() if count)
        if forecast.work > MOST_COMBINATIONS:
            hint = "Draws cost their product in one step, but only their sum in a step each, under 'then'."
            size = f"about {_count(forecast.work)} combinations of {_count(forecast.states)} states, their choices and draws"
            raise self._refusal(f"{size}, and the limit is {_count(MOST_COMBINATIONS)}", None, hint)
        if not self._fits(forecast):
            raise self._refusal(size, forecast.bytes)

    def _fits(self, forecast: Forecast) -> bool:
        return forecast.bytes <= self._limit and forecast.choices + forecast.entries <= MAX_ENTRIES

    def _refusal(self, size: str, needed: float | None, hint: str = "") -> InputError:
        message = f"the model is too large: it has {size}"
        if needed is not None and needed > self._limit:
            message += (
                f", which need about {_gibibytes(needed)} of memory, and there is {_gibibytes(self._limit)}"
            )
        elif needed is not None:
            message += f", and the limit is {MAX_ENTRIES:,} transitions"
        if not self._factors:
            return InputError(message, self._program.locate("state")(), hint or None)
        factor, (count, locate) = max(self._factors.items(), key=lambda item: item[1][0])
        if factor.startswith("the variable"):
            hint = "Use coarser units, or keep fewer states with 'where' or 'reachable: true'."
        elif factor.startswith("the choice") or not hint:
            hint = "Use coarser units, and put draws that follow every action in the top-level 'then'."
        return InputError(
            message, locate(), f"The largest factor is {factor}, with {_count(count)} values. {hint}"
        )

    def _forecast(self, sample: Frame, live: float, states: float, in_full: bool) -> Forecast:
        program, forecast = self._program, Forecast(states)
        ends, mixed = [], 0.0
        for action in program.actions.values():
            for chosen in self._choices(action, sample, forecast):
                count = _total(chosen)
                end, length, work = self._row(action.steps, chosen, action.carried, states, in_full)
                forecast.choices += count
                forecast.work += count * work
                forecast.own_entries += count * length if length > 1 or not program.then else 0
                mixed += count * length if length > 1 else 0
                ends.append(end)
        forecast.state_work = forecast.work / max(live, 1)
        midpoints = joined(ends, [*program.variables, _STANDS_FOR], program)
        if program.then and midpoints.size:
            count = min(self._kinds(midpoints), forecast.choices + mixed, states)
            _, length, work = self._row(program.then, self.thinned(midpoints, _SAMPLE), (), states, in_full)
            forecast.shared_entries, forecast.then_work = count * length, max(work, length)
            forecast.work += count * work
            if mixed:
                forecast.mixed_entries = self._mixed_entries(sample, mixed * length, forecast, in_full)
        return forecast

    def _mixed_entries(self, sample: Frame, most: float, forecast: Forecast, in_full: bool) -> float:
        if not in_full:
            return min(most, forecast.choices * forecast.states)
        entries = 0.0
        for action in self._program.actions.values():
            for chosen in self._choices(action, sample, Forecast(0)):
                if self._row(action.steps, chosen, action.carried, forecast.states, False)[1] > 1:
                    steps = (*action.steps, *self._program.then)
                    entries += (
                        _total(chosen) * self._row(steps, chosen, action.carried, forecast.states, True)[1]
                    )
        return entries

    def _choices(self, action: Action, sample: Frame, forecast: Forecast) -> Iterator[Frame]:
        def one_option(choice: ops.Choose, frame: Frame, told: Frame) -> Iterator[Frame]:
            options = options_in(choice, told)
            counts = np.broadcast_to(options.count, frame.size)
            self.note(f"the choice '{choice.name}'", float(counts.mean()), choice.options.locate)
            rows = np.flatnonzero(counts)
            items = options.item(take(options.start, rows) + self._rng.integers(counts[rows]))
            chosen = with_options(choice, frame, rows, items)
            chosen = chosen.derive(values={_STANDS_FOR: chosen[_STANDS_FOR] * counts[rows]})
            forecast.work += _total(chosen)
            yield chosen.where(np.isfinite(items))

        return choices_of(action, sample, self._program, one_option)

    def _row(
        self, steps: Sequence[Step], frame: Frame, carried: Sequence[str], states: float, in_full: bool
    ) -> tuple[Frame, float, float]:
        """A sample of the ends, the mean length of a row, and the combinations that a row goes through."""
        probe, end, length, work = _Probe(self._program, self), frame, 1.0, 0.0
        for step in steps:
            if before := _total(end):
                ends = list(probe.run(step, probe.begin(end)))
                end = joined(ends, [*self._program.variables, *carried, _STANDS_FOR], self._program)
                ways = _total(end) / before
                length, work = min(length * ways, states), work + ways
                end = self.thinned(end, _SAMPLE).derive(lets=self._program.lets)
        if in_full and length > 1 and work < _MOST_TRIED_WORK:
            length = min(length, self._tried_length(steps, frame, carried, work))
        return end, round(length, 6), work

    def _tried_length(
        self, steps: Sequence[Step], frame: Frame, carried: Sequence[str], work: float
    ) -> float:
        """Builds a few rows, to see how far equal states merge."""
        count = int(min(max(_MOST_TRIED_WORK / work / 4, 1), _TRIED_IN_FULL, frame.size))
        lengths = []
        for row in self._rng.choice(frame.size, count, replace=False):
            register = Register(list(self._program.variables), self._program.domains)
            walk = BoundedWalk(self._program, _MOST_TRIED_ENTRIES)
            try:
                follow(walk, steps, frame.derive(np.array([row])), register.arrive, carried)
            except TooManyOutcomes:
                return math.inf
            register.settle()
            lengths.append(register.count)
        return float(np.mean(lengths))

    def _kinds(self, sample: Frame) -> float:
        """Chao's estimate of the number of distinct states in the whole, from those met once and twice."""
        _, kinds = distinct([sample[name] for name in self._program.variables], sample.size)
        counts = np.bincount(kinds)
        once, twice = int(np.sum(counts == 1)), int(np.sum(counts == 2))
        return math.inf if once == sample.size else len(counts) + once * (once - 1) / (2 * twice + 2)


def _total(frame: Frame) -> float:
    return float(frame.column(_STANDS_FOR).sum())


def _count(number: float) -> str:
    if number >= 1e15:
        return f"10^{round(math.log10(number))}"
    for size, word in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if number >= size:
            return f"{number / size:.3g} {word}"
    return f"{round(number):,}"


def _gibibytes(count: float) -> str:
    return f"{count / 2**30:.2g} GiB" if count < 10 * 2**30 else f"{_count(count / 2**30)} GiB"
