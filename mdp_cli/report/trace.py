"""The iterations of a solver. The numbers are the iterates themselves, as a hand calculation gives them."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from mdp_cli.model import GridLayout
from mdp_cli.policy import Policy
from mdp_cli.report import grids
from mdp_cli.report.numbers import format_bound, format_numbers
from mdp_cli.report.records import action_names
from mdp_cli.report.text import GAP
from mdp_cli.report.view import FIRST_ROWS, MOST_ROWS, View, first_and_last, span
from mdp_cli.result import Iteration
from mdp_cli.types import Index

_MOST_STATES = 12  # with more, a table shows those that fit across the screen
_MOST_MAPS, _FIRST_MAPS = 12, 10
_MAP_DIGITS = 4
_MOST_PHASES = 6


def trace_lines(view: View) -> Iterator[str]:
    steps, states, grid = view.result.trace, view.result.traced_states, view.model.grid
    assert steps and states is not None
    rows = first_and_last(len(steps), MOST_ROWS, FIRST_ROWS, view.everything)
    margin, columns = _table(view, steps, rows, states if view.everything else states[:_MOST_STATES])
    if grid is not None and len(states) == len(view.model.states) and not view.screen.fits(margin + columns):
        mapped = first_and_last(len(steps), _MOST_MAPS, _FIRST_MAPS, view.everything, last=1)
        if maps := _maps(view, grid, [steps[row] for row in mapped]):
            yield from maps
            yield from _remarks(view, steps, len(mapped), len(states))
            return
    if len(states) > len(columns):
        while len(columns) > 1 and not view.screen.fits(margin + columns):
            columns.pop()
    yield from view.screen.panels(margin[:1], margin[1:] + columns)
    yield from _remarks(view, steps, len(rows), len(columns))


def _table(
    view: View, steps: list[Iteration], rows: list[int], states: Index
) -> tuple[list[list[str]], list[list[str]]]:
    """The columns that tell the progress, and one for each state."""
    screen, shown = view.screen, [steps[row] for row in rows]
    margin = [
        screen.column("iteration", [str(step.number) for step in shown], right=True),
        screen.column("change", [f"{step.change:.3g}" for step in shown]),
    ]
    if any(np.isfinite(step.bound) for step in steps[:-1]):  # with no discount the proof comes at the end
        margin.append(screen.column("bound", [format_bound(step.bound) for step in shown]))
    values = np.array([step.values[: len(states)] for step in shown])
    names = view.model.states.take(states)
    columns = [
        screen.column(name, format_numbers(column), numeric=True)
        for name, column in zip(names, values.T, strict=True)
    ]
    if _shows_actions(steps):
        actions = [action_names(view.model, _choices(step)[: len(states)], states) for step in shown]
        for at, taken in enumerate(zip(*actions, strict=True)):
            if any(taken):
                beside = screen.column("", taken)
                columns[at] = [f"{value} {action}" for value, action in zip(columns[at], beside, strict=True)]
    for gap in np.flatnonzero(np.diff(rows) > 1).tolist():
        for column in margin + columns:
            column.insert(gap + 2, ("..." if column is margin[0] else "").rjust(len(column[1])))
    return margin, columns


def _maps(view: View, grid: GridLayout, steps: list[Iteration]) -> list[str]:
    maps = {}
    for step in steps:
        cells = format_numbers(step.values, significant=_MAP_DIGITS)
        if _shows_actions(steps):
            marks = grids.rule_marks(view, grid, Policy(_choices(step)))
            cells = [f"{cell} {mark}" for cell, mark in zip(cells, marks, strict=True)]
        maps[f"Iteration {step.number:,}, change {step.change:.3g}"] = cells
    return grids.map_lines(view, grid, maps, GAP)


def _shows_actions(steps: list[Iteration]) -> bool:
    return steps[0].choices is not None and steps[0].method == "policy iteration"


def _choices(step: Iteration) -> Index:
    assert step.choices is not None
    return step.choices


def _is_extrapolated(view: View, last: Iteration) -> bool:
    result = view.result
    if view.model.settings.criterion != "discounted" or not result.converged:
        return False
    return not np.allclose(last.values, result.values[result.traced_states], 1e-5, 2 * result.error_bound)


def _remarks(view: View, steps: list[Iteration], step_count: int, state_count: int) -> Iterator[str]:
    remarks = []
    if step_count < len(steps):
        remarks.append(f"{step_count} of {len(steps):,} iterations are shown. For all, use --all.")
    if state_count < len(view.states):
        remarks.append(f"{state_count:,} of {len(view.states):,} states are shown. Choose with --state.")
    phases = [list(phase) for _, phase in groupby(steps, lambda step: step.method)]
    if len(phases) > 1:
        named = [f"{span(some[0].number, some[-1].number)} {some[0].method}" for some in phases]
        listed = ", ".join(named[:_MOST_PHASES] + ["..."] * (len(named) > _MOST_PHASES))
        remarks.append(f"Phases: {listed}. For the numbers of a textbook, use --method vi.")
    elif _is_extrapolated(view, steps[-1]):
        remarks.append(
            "The changes have become so alike that the sum of those to come is known. It is added below."
        )
    for remark in remarks:
        yield from view.screen.wrap(remark)
