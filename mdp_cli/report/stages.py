"""With a horizon: the stages at which the policy changes, and what it does between them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mdp_cli.policy import Policy
from mdp_cli.report import grids
from mdp_cli.report.listing import Field, decision_texts, padded, state_fields
from mdp_cli.report.text import counted
from mdp_cli.report.variables import run_lines
from mdp_cli.report.view import FIRST_ROWS, MOST_ROWS, View, first_and_last, span
from mdp_cli.result import Stages
from mdp_cli.types import Index

_MOST_PERIODS = 20
_MOST_STAGE_CELLS = 10**6  # showing the rules means computing every stage again


def stage_lines(view: View) -> Iterator[str]:
    result, screen, horizon = view.result, view.screen, view.model.settings.horizon
    assert horizon
    is_cheap = view.everything or horizon * len(view.states) <= _MOST_STAGE_CELLS
    is_narrowed = view.asked is not None and (is_cheap or result.given is not None)
    stages = result.stages(view.asked) if is_narrowed and result.given is None else None
    changes = _changes(view, stages)
    starts = np.union1d([0], np.flatnonzero(changes))
    intro = f"That is stage 0, the first of {horizon:,} decisions."
    scope = "For these states the policy" if is_narrowed else "The policy"
    if len(starts) == 1:
        yield from screen.wrap(f"{intro} {scope} is the same at every stage.")
        return
    yield from screen.wrap(f"{intro} {scope} changes at {counted(len(starts) - 1, 'stage')}.")
    yield ""
    periods = list(map(span, starts.tolist(), [*(starts[1:] - 1).tolist(), horizon - 1]))
    is_short = view.everything or (is_cheap and len(starts) <= _MOST_PERIODS)
    if is_short and (lines := _rule_lines(view, _rules_at(view, stages, starts), periods)):
        yield from lines
        return
    rows = first_and_last(len(starts), MOST_ROWS, FIRST_ROWS, last=FIRST_ROWS)
    counts = [f"{count:,}" if count else "" for count in changes[starts[rows]].tolist()]
    table = {"stages": [periods[row] for row in rows], "states that change": counts}
    yield from screen.table(table, ["states that change"])
    if len(rows) < len(starts):
        yield f"... the first and last {FIRST_ROWS} of {len(starts):,} periods."
    yield "For each stage's actions, use --all, --state or -o FILE."


def _changes(view: View, stages: Stages | None) -> Index:
    """By stage, how many states act otherwise than at the stage before."""
    result = view.result
    if isinstance(result.given, list):
        rules = (rule.matrix(view.model.process.choice_count)[view.states] for rule in result.given)
        return np.array([0, *(np.count_nonzero(np.diff((a != b).indptr)) for a, b in pairwise(rules))])
    if stages is not None and stages.choices is not None:
        return np.append(0, np.count_nonzero(stages.choices[1:] != stages.choices[:-1], axis=1))
    return np.zeros(1, int) if result.changes is None else result.changes


def _rules_at(view: View, stages: Stages | None, numbers: Index) -> list[Policy]:
    """Rules that hold for the states in view."""
    if view.result.given is not None:
        return [view.result.rule_at(stage) for stage in numbers.tolist()]
    stages = stages or view.result.stages(view.asked)
    assert stages is not None and stages.choices is not None
    rules = [Policy(view.result.rule.choices.copy()) for _ in numbers]
    for rule, choices in zip(rules, stages.choices[numbers], strict=True):
        rule.choices[view.states] = choices
    return rules


def _rule_lines(view: View, rules: list[Policy], periods: list[str]) -> list[str]:
    """The rule of each period: as a map, as runs along one variable, or for each state that changes."""
    model, screen, states, grid = view.model, view.screen, view.states, view.model.grid
    titles = [f"{'stages' if '..' in period else 'stage'} {period}" for period in periods]
    if grid is not None and view.asked is None:
        marks = (grids.rule_marks(view, grid, rule) for rule in rules)
        if maps := grids.map_lines(view, grid, dict(zip(titles, marks, strict=True)), " "):
            return maps
    has_one_variable = len(model.states.columns(states[:0])) == 1
    if has_one_variable and all(runs := [run_lines(model, rule, states) for rule in rules]):
        policies = ["; ".join(some) for some in runs]
        return list(screen.listed([screen.column("stages", periods), screen.column("policy", policies)], 1))
    texts = np.array([decision_texts(model, rule, states) for rule in rules], object)
    changing = np.flatnonzero(np.any(texts != texts[0], axis=0))
    if len(view.cut(changing)) < len(changing):
        return []
    if len(changing) < len(periods):  # the longer side goes down the page
        names = model.states.take(states[changing])
        margin, fields = [Field("stages", periods)], map(Field, names, texts[:, changing].T.tolist())
    else:
        margin, fields = (
            state_fields(model, states[changing]),
            map(Field, titles, texts[:, changing].tolist()),
        )
    return list(screen.panels(padded(screen, margin), padded(screen, list(fields))))
