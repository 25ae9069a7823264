"""How long a Markov chain spends in each state, with a proved bound on the error.

Everything here reads only the moves between different states. A state's chance of leaving is the sum of
those, never one minus its chance of staying, so rare moves keep their digits.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mdp_cli.engine.linear import solve_system
from mdp_cli.engine.process import ROUNDOFF
from mdp_cli.types import Floats, Index

_AIM = 1e-9
_REFINEMENTS = 4
_MOST_ELIMINATED = 1000
_ANCHOR_SWEEPS = 30
_ANCHOR_TRIES = 4
_WIDE = np.longdouble


class Visits(NamedTuple):
    """Expected steps in each state of a set, until the chain leaves the set."""

    counts: Floats
    errors: Floats  # their sum bounds the summed error of the counts, in each connected part of the set
    leak: float  # bounds the summed error of the probabilities of the ways out


def moves_between(matrix: Any) -> Any:
    """A transition matrix without its diagonal."""
    moves = sparse.csr_array(matrix - sparse.diags_array(matrix.diagonal()))
    moves.eliminate_zeros()
    return moves


def visits(moves: Any, inside: Index, arriving: Floats) -> Visits:
    """`arriving` enters the states `inside`, from each of which the chain is sure to leave them."""
    if not len(inside):
        return Visits(arriving, arriving, 0.0)
    rows = moves[inside]
    within = rows[:, inside]
    with np.errstate(all="ignore"):  # a failed solve shows in the bound
        found = _solved(within, rows.astype(_WIDE) @ np.ones(rows.shape[1], _WIDE), arriving)
        if len(inside) <= _MOST_ELIMINATED and not _relative_error(found) <= _AIM:
            outside = np.ones(rows.shape[1])
            outside[inside] = 0
            return min(found, _eliminated(within.toarray(), rows @ outside, arriving), key=_relative_error)
    return found


def stationary(moves: Any, classes: Index, weights: Floats) -> tuple[Floats, float]:
    """The long-run shares of closed classes that hold these total weights, and a bound on their summed error.

    The shares in a class are in proportion to the visits between two stays in any one state, its anchor.
    A rare anchor makes that system ill-conditioned, so the busiest state known is used.
    """
    leaving = moves @ np.ones(len(classes))
    busy = _rough_shares(moves, leaving)
    best, anchors = (weights[classes] / np.bincount(classes)[classes], 2.0), np.empty(0, np.int64)
    for _ in range(_ANCHOR_TRIES):
        previous, anchors = anchors, _busiest(busy, classes, len(weights))
        if best[1] <= _AIM or np.array_equal(previous, anchors):
            break
        counts = np.zeros(len(classes))
        counts[anchors] = 1
        others = np.flatnonzero(counts == 0)
        found = visits(moves, others, (counts @ moves)[others])
        counts[others] = found.counts
        with np.errstate(all="ignore"):
            totals = np.bincount(classes, counts)
            errors = np.bincount(classes[others], found.errors, len(weights))
            bound = float(weights @ (2 * errors / totals)) + len(classes) * ROUNDOFF
            if bound < best[1]:
                best = counts * (weights / totals)[classes], bound
        busy = np.nan_to_num(counts, nan=np.inf)
    return best


def _rough_shares(moves: Any, leaving: Floats) -> Floats:
    shares, entering = np.ones(len(leaving)), moves.T
    pace = 0.9 / (leaving.max() or 1)
    for _ in range(_ANCHOR_SWEEPS):
        shares += pace * (entering @ shares - leaving * shares)
    return shares


def _busiest(amounts: Floats, classes: Index, count: int) -> Index:
    most = np.full(count, -np.inf)
    np.maximum.at(most, classes, amounts)
    states = np.flatnonzero(amounts == most[classes])[::-1]
    first = np.empty(count, np.int64)
    first[classes[states]] = states
    return first


def _relative_error(found: Visits) -> float:
    return float(np.nan_to_num(found.errors.sum() / found.counts.sum(), nan=np.inf, posinf=np.inf))


def _solved(within: Any, leaving: Any, arriving: Floats) -> Visits:
    """Solves xA = b. What a residual adds to the counts is itself times the expected stay from its state."""
    system = sparse.csr_array(sparse.diags_array(leaving.astype(float)) - within)
    transposed, wide = sparse.csr_array(system.T), within.astype(_WIDE)
    longest = np.diff(system.indptr).max() + np.diff(transposed.indptr) + 4
    rounding = longest * np.finfo(_WIDE).eps

    stay = abs(solve_system(system, np.ones(len(arriving)), rtol=0.3 / np.sqrt(len(arriving))))
    # If A·stay ≥ least > 0 in every state, then stay / least is no less than the true expected stay.
    least = float(np.min((1 - 2 * rounding) * leaving * stay - wide @ stay.astype(_WIDE)))
    stay = stay / least if least > 0 else np.full(len(stay), np.inf)

    counts, residual = np.zeros(len(arriving), _WIDE), arriving
    accuracy = 1e-11
    for _ in range(_REFINEMENTS):
        counts = abs(counts + solve_system(transposed, residual, rtol=accuracy))
        inflow, outflow = arriving + wide.T @ counts, leaving * counts
        residual = (inflow - outflow).astype(float)
        doubt = abs(residual) + (rounding * (inflow + outflow)).astype(float)
        errors = doubt * stay + ROUNDOFF * counts.astype(float)
        found = Visits(counts.astype(float), errors, float(doubt.sum()))
        if not _AIM < _relative_error(found) < np.inf:
            break
        accuracy = max(0.01 * _AIM / _relative_error(found), 1e-11)
    return found


def _eliminated(within: Floats, exits: Floats, arriving: Floats) -> Visits:
    """Removes one state at a time, as Grassmann, Taksar and Heyman do.

    Nothing is subtracted, so each count has a small relative error however ill-conditioned the system is.
    """
    count = len(exits)
    counts, leaving = arriving.copy(), np.empty(count)
    for last in reversed(range(count)):
        leaving[last] = exits[last] + within[last, :last].sum()
        onward, sources = within[last, :last] / leaving[last], np.flatnonzero(within[:last, last])
        within[sources, :last] += np.outer(within[sources, last], onward)
        exits[sources] += within[sources, last] * (exits[last] / leaving[last])
        counts[:last] += counts[last] * onward
    for state in range(count):
        counts[state] = (counts[state] + counts[:state] @ within[:state, state]) / leaving[state]
    share = 2 * (count + 3) ** 3 * ROUNDOFF
    return Visits(counts, share * counts, share * float(arriving.sum()))
