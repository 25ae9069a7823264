"""Linear solves: by `spsolve` where the factors stay small, else by preconditioned BiCGSTAB."""

import warnings
from collections.abc import Iterator

import numpy as np

from mdp_cli.engine.krylov import Operator, bicgstab
from mdp_cli.engine.multigrid import Multigrid
from mdp_cli.engine.smoother import Smoother
from mdp_cli.engine.systems import System
from mdp_cli.types import Floats

# Estimated operations of a factorisation.
SMALL_FACTORS = 3e8
_TINY_FACTORS = 3e6
_BEARABLE_FACTORS = 3e11
_OPERATIONS_PER_UNKNOWN = 2000  # SuperLU's bookkeeping

_SMOOTHER_STEPS_PER_DIGIT = 8
_MOST_STEPS = 40
_THIN = 2  # entries in a row; a system with fewer is mostly paths, which factorise well and group badly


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
        self._inverse: Operator | None = None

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
        if system is not self._system and not (is_near and self._inverse is self._multigrid):
            self._inverse = None
        self._system = system
        x, left = np.zeros(len(b)), 1.0
        if not self.direct:
            for inverse, steps, slowest in self._attempts(system, max(1, -np.log10(reduction))):
                rest = b if left == 1 else system.residual(b, x)
                more, share = bicgstab(system.times, inverse, rest, reduction / left, weights, steps, slowest)
                x, left = x + more, left * share
                if left <= (reduction if self._multigrid is None else max(reduction, 0.1)):
                    return x
            if not self._resorts(system):
                return x
        self._inverse = self._inverse or _exact_inverse(system, self._has_resorted)
        x = self._inverse(b)
        return x if np.isfinite(x).all() else np.zeros(len(b))

    def _attempts(self, system: System, digits: float) -> Iterator[tuple[Operator, int, float]]:
        """Preconditioners, cheapest first, each with the steps and the slowest rate that it is allowed."""
        if self._multigrid is None:
            self._inverse = self._inverse or Smoother(system, self._lumping)
            yield self._inverse, int(_SMOOTHER_STEPS_PER_DIGIT * digits), 0.92
            if system.size < (1 + _THIN) * len(system) and self._resorts(system):
                return
        elif self._inverse is not None:
            yield self._inverse, int(5 * (2 + digits)), 0.97
        for _ in range(2):  # each rebuilding brings its visits nearer to the truth
            self._inverse = self._multigrid = Multigrid(system, self._multigrid)
            yield self._inverse, _MOST_STEPS, 0.975
        if not self._resorts(system):
            self._inverse = self._multigrid = Multigrid(system)
            yield self._inverse, 5 * _MOST_STEPS, 0.995

    def _resorts(self, system: System) -> bool:
        """Turns to factors for good, if they are bearable."""
        if not self.direct and self._may_resort:
            self._may_resort = factors_within(system, _BEARABLE_FACTORS)
            if self._may_resort:
                self.direct, self._has_resorted, self._inverse = True, True, None
        return bool(self.direct)


def _exact_inverse(system: System, is_large: bool) -> Operator:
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
