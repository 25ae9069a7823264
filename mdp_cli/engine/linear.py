"""Linear solves: by `spsolve` where the factors stay small, else by preconditioned BiCGSTAB."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from mdp_cli.engine.multigrid import Multigrid, Smoother
from mdp_cli.engine.systems import Groups, System
from mdp_cli.types import Floats

_Operator = Callable[[Floats], Floats]

# Estimated operations of a factorisation.
SMALL_FACTORS = 3e8
_TINY_FACTORS = 3e6
_BEARABLE_FACTORS = 3e11
_OPERATIONS_PER_UNKNOWN = 2000  # SuperLU's bookkeeping

_SMOOTHER_STEPS_PER_DIGIT = 8
_MOST_STEPS = 60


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

    `direct` None lets it choose. False allows `spsolve` only as a last resort, and `never_direct` not even then.
    """

    def __init__(self, direct: bool | None = None, never_direct: bool = False) -> None:
        self.direct = direct
        self._may_resort = not never_direct
        self._groups: list[Groups] | None = None
        self._system: System | None = None
        self._inverse: _Operator | None = None

    @classmethod
    def like(cls, other: "Solver") -> "Solver":
        solver = cls(other.direct)
        solver._groups = None if other._groups is None else list(other._groups)
        return solver

    def solve(self, system: System, b: Floats, reduction: float, weights: Floats | None = None) -> Floats:
        """Shrinks the residual, measured against `weights`, by about `reduction`. Always finite."""
        if self.direct is None:
            self.direct = factors_within(system, _TINY_FACTORS)
        if self.direct:
            return _factorised(system, b)
        if system is not self._system:
            self._system, self._inverse = system, None
        if self._groups is None:
            self._inverse = self._inverse or Smoother(system)
            steps = int(_SMOOTHER_STEPS_PER_DIGIT * max(1, -np.log10(reduction)))
            x, left = _bicgstab(system.times, self._inverse, b, reduction, weights, steps, impatient=True)
            if left <= reduction:
                return x
            self._groups, self._inverse = [], None
        self._inverse = self._inverse or Multigrid(system, self._groups)
        x, left = _bicgstab(system.times, self._inverse, b, reduction, weights, _MOST_STEPS)
        if left > max(reduction, 0.1):
            self._groups, self._inverse = [], None
            self._may_resort = self._may_resort and factors_within(system, _BEARABLE_FACTORS)
            if self._may_resort:
                self.direct = True
                return _factorised(system, b)
        return x


def _factorised(system: System, b: Floats) -> Floats:
    from scipy.sparse.linalg import MatrixRankWarning, spsolve

    with warnings.catch_warnings(action="ignore", category=MatrixRankWarning):
        x = np.atleast_1d(spsolve(system.matrix(), b))
    return x if np.isfinite(x).all() else np.zeros(len(b))


def _bicgstab(
    times: _Operator,
    inverse: _Operator,
    b: Floats,
    reduction: float,
    weights: Floats | None,
    steps: int,
    impatient: bool = False,
) -> tuple[Floats, float]:
    """The best iterate and its share of the residual. SciPy's gives neither, and cannot stop half-way."""
    residual = b.copy() if weights is None else b / weights
    unit = float(abs(residual).max())
    best, least = np.zeros(len(b)), 1.0
    if not 0 < unit < np.inf:
        return best, 0.0
    residual /= unit
    x, direction, start = np.zeros(len(b)), residual.copy(), _norm(residual)
    # A shadow with few nonzeros would soon be at right angles to every residual.
    shadow = residual + np.copysign(0.01 * start / len(b) ** 0.5, residual.sum())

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
            left = np.sqrt(_advance(x, residual, length, move, effect)) / start
            if left <= reduction:
                return x * unit, left
            if left < least:
                best, least = x.copy(), left
            if not left < np.inf or (impatient and step >= 5 and least > 0.92 ** (step - 2)):
                break
            if step % 2:
                rho, previous = _dot(shadow, residual), rho
                direction -= length * turn
                direction *= (rho / previous) * (alpha / length)
                direction += residual
    return best * unit, least


def _advance(x: Floats, residual: Floats, length: float, move: Floats, effect: Floats) -> float:
    move *= length
    x += move
    residual -= np.multiply(effect, length, out=move)
    return _dot(residual, residual)


def _dot(a: Floats, b: Floats) -> Any:
    """Not BLAS, whose own threads would ignore --threads and change the rounding."""
    return np.einsum("i,i", a, b)


def _norm(a: Floats) -> float:
    return float(np.sqrt(_dot(a, a)))
