"""A policy in the model's own terms: runs along one variable, or a two-way table of two."""

from string import ascii_uppercase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdp_cli.model import Model
from mdp_cli.names import Columns
from mdp_cli.policy import Policy
from mdp_cli.report.numbers import format_numbers
from mdp_cli.report.text import Screen
from mdp_cli.report.view import MOST_ROWS, Decision, View, distinct_decisions, folded, span
from mdp_cli.types import Index

_MOST_RUNS = 12
_MOST_CELLS_PER_STATE = 4  # a two-way table emptier than this is no help


def run_lines(model: Model, rule: Policy, states: Index) -> list[str]:
    """Such as 'stock 0..6: order, up to 40', for a model with one variable. Empty if the runs are many."""
    [(name, points)] = model.states.columns(states).items()
    if points.dtype.kind not in "iuf" or np.any(points[1:] <= points[:-1]):
        return []
    codes, decisions = distinct_decisions(model, rule, states)
    stems, amounts = (
        np.array(column)[codes] for column in zip(*map(_stem_and_amount, decisions), strict=True)
    )
    adjacent = np.diff(states) == 1
    alike = adjacent & (stems[1:] == stems[:-1])
    levels = {"up to": points + amounts, "down to": points - amounts}
    links = {"": adjacent & (codes[1:] == codes[:-1])}
    links |= {words: alike & np.isclose(level[1:], level[:-1], 1e-12, 0) for words, level in levels.items()}

    lines: list[str] = []
    first = 0
    while first < len(states):
        if len(lines) >= min(_MOST_RUNS, len(states) // 2):
            return []
        lengths = {words: int(np.append(link[first:], False).argmin()) for words, link in links.items()}
        words = max(lengths, key=lambda words: lengths[words] if not words or lengths[words] > 1 else 0)
        last, decision = first + lengths[words], decisions[codes[first]]
        text = f"{stems[first]}, {words} {levels[words][first]:.12g}" if words else str(decision)
        lines.append(
            f"{name} {span(*points[[first, last]].tolist())}: {text if decision.actions else 'terminal'}"
        )
        first = last + 1
    return lines


def _stem_and_amount(decision: Decision) -> tuple[str, float]:
    """NaN unless the decision is an action with one number to choose."""
    if len(decision.actions) == 1 and len(decision.actions[0].quantities) == 1:
        [amount] = decision.actions[0].quantities.values()
        if not isinstance(amount, str):
            return decision.actions[0].stem, float(amount)
    return "", np.nan


def two_way_policy_lines(view: View, variables: Columns) -> list[str]:
    """Empty if it does not fit the screen."""
    codes, decisions = view.decisions(view.states)
    kinds = {(action.stem, *action.quantities) for decision in decisions for action in decision.actions}
    subject, labels = "Action", list(map(str, decisions))
    if len(kinds) == 1 and len(kind := kinds.pop()) == 2 and not view.result.rule.is_random:
        subject = f"{kind[0]}({kind[1]})"
        amounts = ([action.quantities[kind[1]] for action in decision.actions] for decision in decisions)
        labels = [folded(some).replace(" ", "") if some else "." for some in amounts]
    lines = _two_way(view.screen, subject, variables, codes, labels)
    if lines or len(decisions) > len(ascii_uppercase):
        return lines
    lines = _two_way(view.screen, "Action", variables, codes, list(ascii_uppercase))
    legend = ", ".join(f"{letter} = {text}" for letter, text in zip(ascii_uppercase, decisions, strict=False))
    return lines and [*lines, *view.screen.wrap(legend)]


def two_way_value_lines(view: View, variables: Columns) -> list[str]:
    """The values, or the biases where all gains are equal. Empty if they do not fit the screen."""
    bias = view.result.bias
    if len(view.states) > MOST_ROWS * view.screen.width or (bias is not None and view.common_gain is None):
        return []
    texts = view.values(view.states) if bias is None else format_numbers(bias, view.result.error_bound)
    labels, codes = np.unique(texts, return_inverse=True)
    return _two_way(view.screen, "Value" if bias is None else "Bias", variables, codes, labels.tolist())


def _two_way(screen: Screen, subject: str, variables: Columns, codes: Index, labels: list[str]) -> list[str]:
    (down, rows), (across, columns) = ((name, axis_of(values)) for name, values in variables.items())
    if len(rows[0]) * len(columns[0]) > _MOST_CELLS_PER_STATE * len(codes):
        return []
    table = np.full((len(rows[0]), len(columns[0])), -1)
    table[rows[1], columns[1]] = codes
    row_starts, column_starts = _run_starts(table, rows[0]), _run_starts(table.T, columns[0])
    if max(len(row_starts), len(column_starts)) > MOST_ROWS:
        return []
    cells = np.array([*labels, ""], object)[table[np.ix_(row_starts, column_starts)]]
    sides = [(down, _spans(rows[0], row_starts)), (across, _spans(columns[0], column_starts))]
    for (side, top), grid in ((sides, cells.T), (sides[::-1], cells)):
        padded = [screen.column(*side)]
        padded += [
            screen.column(title, list(column), right=True) for title, column in zip(top[1], grid, strict=True)
        ]
        for gap in ("  ", " "):
            if screen.fits(padded, gap):
                return [
                    *screen.wrap(f"{subject} by {side[0]} (down) and {top[0]} (across)"),
                    *screen.joined(padded, gap),
                ]
    return []


def axis_of(values: NDArray[Any]) -> tuple[list[Any], Index]:
    """The distinct points, numbers rising and words as they first come, and each state's place among them."""
    if values.dtype.kind in "iufb":
        points, places = np.unique(values, return_inverse=True)
        return points.tolist(), places
    order = {point: place for place, point in enumerate(dict.fromkeys(values.tolist()))}
    return list(order), np.array(list(map(order.__getitem__, values.tolist())))


def _run_starts(table: Index, points: list[Any]) -> list[int]:
    """The rows that differ from the one before. Words are never folded."""
    if any(isinstance(point, str | bool) for point in points):
        return list(range(len(points)))
    return [0, *(np.flatnonzero(np.any(table[1:] != table[:-1], axis=1)) + 1).tolist()]


def _spans(points: list[Any], starts: list[int]) -> list[str]:
    ends = [*starts[1:], len(points)]
    return [span(points[first], points[last - 1]) for first, last in zip(starts, ends, strict=True)]
