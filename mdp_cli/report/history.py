"""Tables over time: the iterations of a solver, and the stages at which a policy changes."""

from collections.abc import Iterator

import numpy as np

from mdp_cli.policy import Policy
from mdp_cli.report.listing import Field, decision_texts, padded, state_fields
from mdp_cli.report.numbers import format_bound, format_numbers
from mdp_cli.report.records import action_names
from mdp_cli.report.text import counted
from mdp_cli.report.variables import run_lines
from mdp_cli.report.view import FIRST_ROWS, MOST_ROWS, View, span
from mdp_cli.types import Index

_MOST_TRACED_STATES = 12
_MOST_PERIODS = 12
_MOST_STAGE_CELLS = 10**6  # showing the rules means computing every stage again


def trace_lines(view: View) -> Iterator[str]:
    """A row per iteration. Its numbers are the iterates themselves, as a hand calculation gives them."""
    model, screen, steps, states = view.model, view.screen, view.result.trace, view.result.traced_states
    assert steps is not None and states is not None
    total = len(steps)
    if total > MOST_ROWS and not view.everything:
        steps = [*steps[:FIRST_ROWS], *steps[-FIRST_ROWS:]]
    shown = states if view.everything else states[:_MOST_TRACED_STATES]
    fields = []
    if len({step.method for step in steps}) > 1:
        fields.append(Field("method", [step.method for step in steps]))
    fields.append(Field("change", [f"{step.change:.3g}" for step in steps]))
    fields.append(Field("bound", [format_bound(step.bound) for step in steps]))
    actions = [
        action_names(model, step.choices[: len(shown)], shown)
        if step.choices is not None and "policy" in step.method
        else [None] * len(shown)
        for step in steps
    ]
    for at, name in enumerate(model.states.take(shown)):
        fields.append(Field(name, format_numbers([step.values[at] for step in steps]), True))
        if any(row[at] for row in actions):
            fields.append(Field("", [row[at] or "" for row in actions]))
    numbers = Field("iteration", [str(step.number) for step in steps], True)
    yield from screen.panels(padded(screen, [numbers]), padded(screen, fields))
    if len(steps) < total:
        yield f"... the first and last {FIRST_ROWS} of {total:,} iterations. For all, use --all."
    if len(shown) < len(view.states):
        yield f"... the first {len(shown):,} of {len(view.states):,} states. Choose others with --state."


def stage_lines(view: View) -> Iterator[str]:
    changes, horizon, screen = view.result.changes, view.model.settings.horizon, view.screen
    assert changes is not None and horizon is not None
    starts = np.union1d([0], np.flatnonzero(changes))
    if len(starts) == 1:
        yield "The policy is the same at every stage."
        return
    yield from screen.wrap(
        f"That is the first decision, at stage 0. The policy changes at {counted(len(starts) - 1, 'stage')}."
    )
    yield ""
    periods = list(map(span, starts.tolist(), [*(starts[1:] - 1).tolist(), horizon - 1]))
    affordable = len(starts) <= _MOST_PERIODS and horizon * len(view.states) <= _MOST_STAGE_CELLS
    if (affordable or view.everything) and (lines := _rule_lines(view, starts, periods)):
        yield from lines
        return
    rows = np.arange(len(starts))
    rows = rows if len(rows) <= MOST_ROWS else np.r_[rows[:FIRST_ROWS], rows[-FIRST_ROWS:]]
    counts = [f"{count:,}" if count else "" for count in changes[starts[rows]].tolist()]
    yield from screen.table(
        {"stages": [periods[row] for row in rows], "states that change": counts}, ["states that change"]
    )
    if len(rows) < len(starts):
        yield f"... the first and last {FIRST_ROWS} of {len(starts):,} periods."
    yield "For each stage's actions, use --all, --state or -o FILE."


def _rule_lines(view: View, starts: Index, periods: list[str]) -> list[str]:
    """The rule of each period: as runs along one variable, or else for each state that changes."""
    model, screen, states = view.model, view.screen, view.states
    has_one_variable = len(model.states.columns(states[:0])) == 1
    if not (has_one_variable or view.everything or len(states) <= 100 * MOST_ROWS):
        return []
    rules = _rules_at(view, starts)
    if has_one_variable and all(runs := [run_lines(model, rule, states) for rule in rules]):
        titles = [
            period if not at else ""
            for period, some in zip(periods, runs, strict=True)
            for at in range(len(some))
        ]
        return list(screen.table({"stages": titles, "policy": [line for some in runs for line in some]}))
    texts = np.array([decision_texts(model, rule, states) for rule in rules], object)
    changing = np.flatnonzero(np.any(texts != texts[0], axis=0))
    if not len(changing):
        return ["None of the states shown changes its action."]
    if len(view.cut(changing)) < len(changing):
        return []
    titles = [f"{'stages' if '..' in period else 'stage'} {period}" for period in periods]
    fields = [Field(title, list(row)) for title, row in zip(titles, texts[:, changing], strict=True)]
    return list(screen.panels(padded(screen, state_fields(model, states[changing])), padded(screen, fields)))


def _rules_at(view: View, stages: Index) -> list[Policy]:
    """Rules that hold for the states in view."""
    result = view.result
    computed = result.stages(view.asked) if result.given is None else None
    if computed is None or computed.choices is None:
        return [result.rule_at(stage) for stage in stages.tolist()]
    rules = [Policy(result.rule.choices.copy()) for _ in stages]
    for rule, choices in zip(rules, computed.choices[stages], strict=True):
        rule.choices[view.states] = choices
    return rules
