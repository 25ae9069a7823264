"""Linear solves: by `spsolve` where the factors stay small, else by preconditioned BiCGSTAB."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from mdp_cli.engine.jit import kernel
from mdp_cli.engine.multigrid import Multigrid
from mdp_cli.engine.smoother import Smoother
from mdp_cli.engine.systems import System
from mdp_cli.types import Floats

_Operator = Callable[[Floats], Floats]

# Estimated operations of a factorisation.
SMALL_FACTORS = 3e8
_TINY_FACTORS = 3e6
_BEARABLE_FACTORS = 3e11
_OPERATIONS_PER_UNKNOWN = 2000  # SuperLU's bookkeeping

_SMOOTHER_STEPS_PER_DIGIT = 8
_MULTIGRID_STEPS_PER_DIGIT = 5
_MOST_STEPS = 40


def factors_within(system: System, operations: float) -> bool:
    """Whether factorising costs no more than this, judged by the envelope after a bandwidth-reducing order."""
    count = len(system)
    operations -= _OPERATIONS_PER_UNKNOWN * count
    if count**3 / 3 <= operations or operations <= system.size:
        return operations > 0
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    links = (system.weights + system.weights.T).tocsr()
    degrees = np.diff(links.indptr)
    hubs = degrees > max(16, 10 * count**0.5)  # they are eliminated last, and would spoil the order
    if hubs.any():
        links = links[~hubs][:, ~hubs]
    if not links.nnz:
        return bool(count * float(hubs.sum()) ** 2 <= operations)
    rank = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    linked = np.flatnonzero(np.diff(links.indptr))
    widths = np.maximum(rank[linked] - np.minimum.reduceat(rank[links.indices], links.indptr[linked]), 0)
    return bool(np.sum((widths + float(hubs.sum())) ** 2) + float(hubs.sum()) ** 3 / 3 <= operations)


class Solver:
    """Solves a series of similar systems, and keeps to the cheapest way that has worked.

    `direct` None lets it choose. False allows factors only as a last resort, and `never_direct` not at all.
    """

    def __init__(self, direct: bool | None = None, never_direct: bool = False, lumping: float = 0.0) -> None:
        self.direct, self._lumping = direct, lumping
        self._may_resort = not never_direct
        self._has_resorted = False
        self._multigrid: Multigrid | None = None
        self._system: System | None = None
        self._inverse: _Operator | None = None

    def solve(
        self,
        system: System,
        b: Floats,
        reduction: float,
        weights: Floats | None = None,
        is_near: bool = False,
    ) -> Floats:
        """Shrinks the residual, measured against `weights`, by about `reduction`. Always finite.

        `is_near` says that the system differs from the last in so few rows that its preconditioner will do.
        """
        if self.direct is None:
            self.direct = factors_within(system, _TINY_FACTORS)
        is_stale = system is not self._system and is_near and self._multigrid is not None and not self.direct
        if system is not self._system and not is_stale:
            self._inverse = None
        self._system = system
        if self.direct:
            self._inverse = self._inverse or _exact_inverse(system, self._has_resorted)
            x = self._inverse(b)
            return x if np.isfinite(x).all() else np.zeros(len(b))

        digits = max(1, -np.log10(reduction))
        if self._multigrid is None:
            self._inverse = self._inverse or Smoother(system, self._lumping)
            steps, rate = int(_SMOOTHER_STEPS_PER_DIGIT * digits), 0.92
        else:
            if self._inverse is None:
                self._inverse = self._multigrid = Multigrid(system, self._multigrid)
            steps, rate = int(10 + _MULTIGRID_STEPS_PER_DIGIT * digits), 0.97
        x, left = _bicgstab(system.times, self._inverse, b, reduction, weights, steps, rate)
        for similar in (self._multigrid, None) if self._multigrid else (None, "itself"):
            if left <= (reduction if self._multigrid is None else max(reduction, 0.1)):
                return x
            self._inverse = self._multigrid = Multigrid(system, similar and self._multigrid)
            more, share = _bicgstab(
                system.times,
                self._inverse,
                system.residual(b, x),
                reduction / left,
                weights,
                _MOST_STEPS,
                0.98,
            )
            x, left = x + more, left * share
        if left <= max(reduction, 0.3):
            return x
        self._may_resort = self._may_resort and factors_within(system, _BEARABLE_FACTORS)
        if not self._may_resort:
            return x
        self.direct, self._has_resorted, self._inverse = True, True, None
        return self.solve(system, b, reduction)


def _exact_inverse(system: System, is_large: bool) -> _Operator:
    from scipy.sparse.linalg import MatrixRankWarning, splu, spsolve

    matrix = system.matrix()

    def solve_afresh(b: Floats) -> Floats:
        with warnings.catch_warnings(action="ignore", category=MatrixRankWarning):
            return np.atleast_1d(spsolve(matrix, b))

    if not is_large:
        return solve_afresh
    try:  # the matrix is diagonally dominant, so pivoting would only add fill
        factors = splu(matrix.T, diag_pivot_thresh=0.0, panel_size=1, relax=1, options={"Equil": False})
    except RuntimeError:
        return np.zeros_like
    return lambda b: factors.solve(b, "T")


def _bicgstab(
    times: _Operator,
    inverse: _Operator,
    b: Floats,
    reduction: float,
    weights: Floats | None,
    steps: int,
    slowest: float,
) -> tuple[Floats, float]:
    """The best iterate and its share of the residual. SciPy's gives neither, and cannot stop half-way.

    Gives up if the residual shrinks by less than the factor `slowest` for each use of `inverse`.
    """
    residual = b.copy() if weights is None else b / weights
    unit = max(float(residual.max()), -float(residual.min()))
    best, least = np.zeros(len(b)), 1.0
    if not 0 < unit < np.inf:
        return best, 0.0
    residual /= unit
    x, spare, direction, start = best, np.empty(len(b)), residual.copy(), _norm(residual)
    shadow = residual.copy()
    if start**2 < 1e-3 * len(b):  # one with few nonzeros would soon be at right angles to every residual
        shadow += np.copysign(0.01 * start / len(b) ** 0.5, residual.sum())

    def image(vector: Floats) -> tuple[Floats, Floats]:
        move = inverse(vector if weights is None else vector * weights)
        return move, times(move) if weights is None else times(move) / weights

    with np.errstate(all="ignore"):
        rho = _dot(shadow, residual)
        for step in range(2 * steps):
            if step % 2 == 0:
                move, turn = image(direction)
                length = alpha = rho / _dot(shadow, turn)
                effect = turn
            else:
                move, effect = image(residual)
                length = _dot(effect, residual) / _dot(effect, effect)
            moved = spare if x is best else x
            _advance(x, moved, residual, length, move, effect)
            x, left = moved, _norm(residual) / start
            if left < least:
                best, least, spare = x, left, best
            if least <= reduction or not left < np.inf or least > slowest ** (step - 0.3 / (1 - slowest)):
                break
            if step % 2:
                rho, previous = _dot(shadow, residual), rho
                _redirect(direction, residual, turn, length, (rho / previous) * (alpha / length))
    return best * unit, least


@kernel
def _advance(x: Floats, moved: Floats, residual: Floats, length: float, move: Floats, effect: Floats) -> None:
    for row in range(len(x)):
        moved[row] = x[row] + length * move[row]
        residual[row] -= length * effect[row]


@kernel
def _redirect(direction: Floats, residual: Floats, turn: Floats, length: float, share: float) -> None:
    for row in range(len(direction)):
        direction[row] = residual[row] + share * (direction[row] - length * turn[row])


def _dot(a: Floats, b: Floats) -> Any:
    """Not BLAS, whose own threads would ignore --threads and change the rounding."""
    return np.einsum("i,i", a, b)


def _norm(a: Floats) -> float:
    return float(np.sqrt(_dot(a, a)))
