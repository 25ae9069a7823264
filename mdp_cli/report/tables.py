"""A result as people read it: which sections it has, and in what order."""

from collections.abc import Iterable, Iterator

import numpy as np

from mdp_cli.report import grids, history, listing, variables
from mdp_cli.report.summary import summary_lines
from mdp_cli.report.text import Screen
from mdp_cli.report.view import View
from mdp_cli.result import Result
from mdp_cli.types import Index


def result_lines(
    result: Result, screen: Screen, states: Index | None = None, everything: bool = False
) -> Iterator[str]:
    yield from summary_lines(result, screen)
    for section in filter(None, _sections(View(result, screen, states, everything))):
        yield ""
        yield from section


def _sections(view: View) -> Iterator[Iterable[str]]:
    result = view.result
    if result.trace:
        yield history.trace_lines(view)
    if view.asked is not None:
        yield listing.listing_lines(view)
    elif view.model.grid is not None:
        yield from _grid_sections(view)
    else:
        yield from _variable_sections(view)
    if result.changes is not None and len(result.changes) > 1:
        yield history.stage_lines(view)
    if result.shows_q:
        yield listing.action_value_lines(view)
    if result.loss is not None:
        yield listing.comparison_lines(view)
    if not np.isfinite(result.error_bound):
        yield view.screen.wrap("No bound is proved, so no digit is shown. --json has the estimates.")


def _grid_sections(view: View) -> Iterator[Iterable[str]]:
    grid, rule = view.model.grid, view.result.rule
    assert grid is not None
    if drawing := grids.grid_lines(view, grid):
        yield drawing
        if rule.offsets is not None and rule.weights is not None:
            counts = np.diff(rule.offsets)
            if not np.allclose(rule.weights * np.repeat(counts, counts), 1):  # arrows cannot show uneven odds
                yield listing.listing_lines(view)
    else:
        yield grids.arrow_map_lines(view, grid)
        yield listing.listing_lines(view)


def _variable_sections(view: View) -> Iterator[Iterable[str]]:
    model, result = view.model, view.result
    count = len(model.states.columns(view.states[:0]))
    if count == 1:
        yield list(map(view.screen.safe, variables.run_lines(model, result.rule, view.states)))
    elif count == 2 and not view.everything:
        columns = model.states.columns(view.states)
        policy = variables.two_way_policy_lines(view, columns)
        yield policy
        if policy and result.bias is None and (values := variables.two_way_value_lines(view, columns)):
            yield values
            return
    yield listing.listing_lines(view)
