"""Linear solves: by `spsolve` where the factors stay small, else by preconditioned BiCGSTAB."""

from collections.abc import Iterator

import numpy as np

from mdp_cli.engine.factors import capped_factors, factors_within, is_narrow, solve_band, solve_directly
from mdp_cli.engine.krylov import Operator, bicgstab
from mdp_cli.engine.multigrid import Multigrid
from mdp_cli.engine.smoother import Smoother
from mdp_cli.engine.systems import System
from mdp_cli.types import Floats

_TINY_FACTORS = 3e6  # estimated operations
_SMOOTHER_STEPS_PER_DIGIT = 8
_MOST_STEPS = 40
_MOST_FILL, _THIN_FILL, _MOST_ENTRIES = 60, 10, 2 * 10**8
_THIN = 2  # entries in a row; a system with fewer is mostly paths, which factorise well and group badly


class Solver:
    """Solves a series of similar systems, and keeps to the cheapest way that has worked.

    `direct` None lets it choose. False allows factors only as a last resort, and `never_direct` not at all.
    """

    def __init__(self, direct: bool | None = None, never_direct: bool = False, lumping: float = 0.0) -> None:
        self.direct, self._lumping = direct, lumping
        self.may_use_band = not never_direct  # otherwise a direct solve is always `spsolve`
        self._too_little_fill = np.inf if never_direct else 0  # the most that factors have failed with
        self._fill = 0  # what they are allowed, once they have been resorted to
        self._has_tried_smoother = False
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
        if self._fill and self._inverse is None:
            self._resorts(system, self._fill)
        x, left = np.zeros(len(b)), 1.0
        if not self.direct:
            for inverse, steps, slowest in self._attempts(system, max(1, -np.log10(reduction))):
                rest = b if left == 1 else system.residual(b, x)
                more, share = bicgstab(system.times, inverse, rest, reduction / left, weights, steps, slowest)
                x, left = x + more, left * share
                if left <= (reduction if self._multigrid is None else max(reduction, 0.1)):
                    break
        if not self.direct:
            return x
        if self._fill and self._inverse:
            x = self._inverse(b)
        else:
            x = (solve_band if self.may_use_band and is_narrow(system) else solve_directly)(system, b)
        return x if np.isfinite(x).all() else np.zeros(len(b))

    def _attempts(self, system: System, digits: float) -> Iterator[tuple[Operator, int, float]]:
        """Preconditioners, cheapest first, each with the steps and the slowest rate that it is allowed."""
        if self._multigrid is None:
            self._inverse = self._inverse or Smoother(system, self._lumping)
            is_trusted, self._has_tried_smoother = self._has_tried_smoother and self._lumping > 0, True
            steps = int(_SMOOTHER_STEPS_PER_DIGIT * digits)
            # One that has worked along the values gets longer: an awkward policy only delays it.
            yield (self._inverse, 20 + 3 * steps, 0.99) if is_trusted else (self._inverse, steps, 0.92)
            self.direct = self.may_use_band and is_narrow(system)
            if self.direct:
                return
            if system.size < (1 + _THIN) * len(system) and self._resorts(system, _THIN_FILL):
                return
        elif self._inverse is not None:
            yield self._inverse, int(5 * (2 + digits)), 0.97
        for _ in range(2):  # each rebuilding brings its visits nearer to the truth
            self._inverse = self._multigrid = Multigrid(system, self._multigrid)
            yield self._inverse, _MOST_STEPS, 0.975
        if not self._resorts(system, min(_MOST_FILL, _MOST_ENTRIES // system.size)):
            self._inverse = self._multigrid = Multigrid(system)
            yield self._inverse, 5 * _MOST_STEPS, 0.995

    def _resorts(self, system: System, fill: int) -> bool:
        """Turns to factors, if they need no more than `fill` times the system's entries."""
        self._inverse = capped_factors(system, fill) if fill > self._too_little_fill else None
        self.direct = self._inverse is not None
        self._fill = fill if self.direct else 0
        if not self.direct:
            self._too_little_fill = max(self._too_little_fill, fill)
        return self.direct
