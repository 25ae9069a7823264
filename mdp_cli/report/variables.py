"""A policy in the model's own terms: runs along one variable."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdp_cli.model import Model
from mdp_cli.policy import Policy
from mdp_cli.report.view import Decision, distinct_decisions, span
from mdp_cli.types import Index

_MOST_RUNS = 12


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


def axis_of(values: NDArray[Any]) -> tuple[list[Any], Index]:
    """The distinct points, numbers rising and words as they first come, and each state's place among them."""
    if values.dtype.kind in "iufb":
        points, places = np.unique(values, return_inverse=True)
        return points.tolist(), places
    order = {point: place for place, point in enumerate(dict.fromkeys(values.tolist()))}
    return list(order), np.array(list(map(order.__getitem__, values.tolist())))
