"""One solution for each value of a parameter, and where the policy changes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdp_cli.analysis.course import StateText, select, start_of, valued
from mdp_cli.analysis.matching import positions_in
from mdp_cli.errors import InputError
from mdp_cli.formats.loading import load_model
from mdp_cli.model import NO_ACTION, Model
from mdp_cli.names import Names
from mdp_cli.progress import Working, tell
from mdp_cli.result import Result
from mdp_cli.settings import Options
from mdp_cli.types import Floats, Index

if TYPE_CHECKING:
    from mdp_cli.formats.policies import PolicyFile

SETTINGS = ("discount", "discount_rate", "horizon")
MAX_POINTS = 100_000
MAX_WATCHED = 10_000


class Changes(NamedTuple):
    """The states that act otherwise than at point `since`. Actions are numbered as at their own point."""

    since: int
    states: Index
    before: Index
    after: Index


@dataclass(frozen=True, eq=False)
class Point:
    settings: dict[str, float]
    start_value: float | None
    values: dict[str, float]  # of the states asked for
    actions: dict[str, str | None]  # of the same states, or of the start if that is one state
    error_bound: float
    converged: bool
    iterations: int
    state_names: Names
    action_names: Names
    changes: Changes | None  # None at the first point, and for a random policy

    @property
    def value(self) -> float:
        """The value of the first state asked for, or else of the start."""
        value = next(iter(self.values.values()), self.start_value)
        return math.nan if value is None else value


@dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """What `sweep` returns. With two varied names, the second changes fastest among the points."""

    varied: dict[str, list[float]]
    model: Model  # that of the first point
    evaluates: bool
    points: list[Point] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Sweep of {' and '.join(self.varied)}, {len(self.points):,} points>"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.varied.values()))

    @property
    def values(self) -> Floats:
        """Each point's value, with an axis per varied name; NaN where there is none."""
        values = np.full(math.prod(self.shape), np.nan)
        values[: len(self.points)] = [point.value for point in self.points]
        return values.reshape(self.shape)

    @property
    def watched(self) -> list[str]:
        """The states asked for that exist at some point."""
        return list(dict.fromkeys(state for point in self.points for state in point.values))

    @property
    def best(self) -> Point | None:
        known = [point for point in self.points if not math.isnan(point.value)]
        return max(known, key=lambda point: self.model.settings.sign * point.value, default=None)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        from mdp_cli.report.sweep import sweep_record
        from mdp_cli.report.writers import plain

        return dict(plain(sweep_record(self)))


class SweepInterrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep. `sweep` holds the points that were done."""

    def __init__(self, sweep: Sweep) -> None:
        super().__init__()
        self.sweep = sweep


def sweep(
    model: Model | str | Path,
    vary: Mapping[str, Iterable[float]],
    policy: Any = None,
    *,
    state: StateText | Iterable[StateText] | None = None,
    **solver: Any,
) -> Sweep:
    """Solves the model for each value of one or two parameters, `discount`, `discount_rate` or `horizon`.

    A model that came from a file is read again, with the same options, where a value needs it. With `policy`
    (a file, or anything that `evaluate` takes) it is evaluated instead. Other keywords go to the solver.
    """
    if isinstance(policy, str | Path):
        from mdp_cli.formats.policies import read_policy_file

        cases = Cases(model, policy_file=read_policy_file(policy))
    else:
        cases = Cases(model, policy=policy)
    return run_sweep(cases, vary, state, solver)


@dataclass
class Cases:
    """Makes the model and the policy of each point, and builds the model again only where it differs."""

    source: Model | str | Path
    options: Options = field(default_factory=Options)
    policy: Any = None
    policy_file: "PolicyFile | None" = None
    policy_parameters: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._model = self.source if isinstance(self.source, Model) else None
        if self._model is not None:
            self.options = self._model.options
        self._built_with = self.options

    def at(self, settings: Mapping[str, Any]) -> tuple[Model, Any]:
        own = self.policy_file.parameter_names if self.policy_file else ()
        parameters = {name: value for name, value in settings.items() if name not in (*SETTINGS, *own)}
        given = {name: value for name, value in settings.items() if name in SETTINGS}
        model = self._built(
            replace(self.options, parameters={**self.options.parameters, **parameters}, **given)
        )
        if self.policy_file is None:
            return model, self.policy
        of_policy = {name: value for name, value in settings.items() if name in own}
        return model, self.policy_file.bind(model, {**self.policy_parameters, **of_policy})

    def _built(self, options: Options) -> Model:
        model, discount = self._model, options.discount
        if model is not None and options == self._built_with:
            return model
        only_discount = options == replace(self._built_with, discount=discount)
        if model is not None and discount is not None and only_discount and _suits(model, discount):
            return model.with_discount(discount)
        source = self.source.origin if isinstance(self.source, Model) else self.source
        if source is None:
            hint = "Vary its discount between 0 and 1, or build each model and solve it with initial=."
            raise InputError("this model has no file from which to build it again", hint=hint)
        self._model, self._built_with = load_model(source, options), options
        return self._model


def _suits(model: Model, discount: float) -> bool:
    """Whether the model's arrays and criterion hold under this discount."""
    if model.reads_discount or model.settings.continuous:
        return False
    if model.settings.criterion == "finite":
        return 0 <= discount <= 1
    return model.settings.criterion == "discounted" and 0 <= discount < 1


def run_sweep(
    cases: Cases, vary: Mapping[str, Iterable[float]], state: Any, solver: Mapping[str, Any]
) -> Sweep:
    varied = _checked(vary)
    grid = [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    done = None
    row_length = len(list(varied.values())[-1])
    solved: dict[int, Result] = {}  # the last point, and the first of its row
    try:
        for number, settings in enumerate(grid):
            tell(Working("Sweeping", number, len(grid)))
            since = number - (1 if number % row_length else row_length)
            model, policy = _with_place(cases, settings, number)
            done = done or Sweep(varied, model, evaluates=policy is not None)
            point, result = _solve_point(model, policy, settings, since, solved.get(since), state, solver)
            solved = {at: kept for at, kept in solved.items() if at == number - number % row_length}
            solved[number] = result
            done.points.append(point)
            unstarted = start_of(model, None)[0].argmax() if state is None and model.start is None else None
            notes = [*model.notes, *result.notes]
            if unstarted is not None:
                notes.append(f"The model has no start, so '{model.states[unstarted]}' is shown. Use --state.")
            done.notes.extend(note for note in notes if note not in done.notes)
    except KeyboardInterrupt:
        if done is None or not done.points:
            raise
        raise SweepInterrupted(done) from None
    assert done is not None
    if state is not None and not done.watched:
        select(model, state)  # raises: at no point did it name a state
    return done


def _checked(vary: Mapping[str, Iterable[float]]) -> dict[str, list[float]]:
    varied = {
        name: [value.item() if isinstance(value, np.generic) else value for value in values]
        for name, values in vary.items()
    }
    if not 1 <= len(varied) <= 2:
        raise InputError(f"a sweep varies one name or two, not {len(varied)}")
    for name, values in varied.items():
        if not values or not all(isinstance(value, int | float) for value in values):
            raise InputError(f"the values of '{name}' must be one or more numbers")
    if (count := math.prod(map(len, varied.values()))) > MAX_POINTS:
        raise InputError(f"the sweep has {count:,} points, and the limit is {MAX_POINTS:,}")
    return varied


def _with_place(cases: Cases, settings: dict[str, float], number: int) -> tuple[Model, Any]:
    try:
        return cases.at(settings)
    except InputError as error:
        if number:
            place = ", ".join(f"{name}={value:.12g}" for name, value in settings.items())
            error.problems = [p._replace(message=f"with {place}: {p.message}") for p in error.problems]
        raise


def _solve_point(
    model: Model,
    policy: Any,
    settings: dict[str, float],
    since: int,
    neighbour: Result | None,
    state: Any,
    solver: Mapping[str, Any],
) -> tuple[Point, Result]:
    watched = _watched(model, state)
    changes = None
    if neighbour is None:
        result = valued(model, policy, **solver)
    else:
        earlier = positions_in(neighbour.model.states, model.states)
        result = valued(model, policy, initial=_initial(neighbour, model, earlier), **solver)
        if not (result.rule.is_random or neighbour.rule.is_random):
            changes = _changes(neighbour, result, earlier, since)
    acting = watched
    if state is None and model.start is not None and np.count_nonzero(model.start) == 1:
        acting = np.flatnonzero(model.start)
    if result.rule.is_random:
        acting = acting[:0]
    actions = model.actions_of(result.rule.choices[acting], acting).tolist()
    point = Point(
        settings=settings,
        start_value=result.start_value,
        values=dict(zip(model.states.take(watched), result.values[watched].tolist(), strict=True)),
        actions={
            name: None if action == NO_ACTION else model.actions[action]
            for name, action in zip(model.states.take(acting), actions, strict=True)
        },
        error_bound=result.error_bound,
        converged=result.converged,
        iterations=result.iterations,
        state_names=model.states,
        action_names=model.actions,
        changes=changes,
    )
    return point, result


def _watched(model: Model, state: Any) -> Index:
    """The states asked for, less any that this point's model lacks."""
    if state is None:
        return np.flatnonzero(start_of(model, None)[0]) if model.start is None else np.empty(0, np.int64)
    found: list[int] = []
    for text in [state] if isinstance(state, str | int | np.integer) else state:
        try:
            found += select(model, text)[: MAX_WATCHED + 1].tolist()
        except InputError:
            if not model.parameters:  # so every point has the same states
                raise
    if len(found) > MAX_WATCHED:
        raise InputError(f"a sweep follows at most {MAX_WATCHED:,} states", hint="Narrow --state.")
    return np.array(found, np.int64)


def _initial(neighbour: Result, model: Model, earlier: Index) -> Any:
    """Where to start from. A state that is new takes the value of the last one before it that is not."""
    if model.settings.horizon is not None or model.settings.criterion != neighbour.model.settings.criterion:
        return None
    if neighbour.model.process is model.process:
        return neighbour
    values = neighbour.values if neighbour.bias is None else neighbour.bias
    known = np.maximum.accumulate(np.where(earlier >= 0, np.arange(len(earlier)), 0))
    return values[np.maximum(earlier[known], 0)]


def _changes(neighbour: Result, result: Result, earlier: Index, since: int) -> Changes:
    before, after = neighbour.policy[earlier], result.policy
    old, new = neighbour.model.actions, result.model.actions
    expected = before
    if old is not new:
        taken = np.flatnonzero(np.bincount(before + 1)[1:])
        renumbered = np.full(len(old) + 1, NO_ACTION)
        renumbered[taken] = new.find_all(old.take(taken))
        expected = renumbered[before]
    states = np.flatnonzero(
        (expected != after) & (earlier >= 0) & (before != NO_ACTION) & (after != NO_ACTION)
    )
    return Changes(since, states, before[states], after[states])
