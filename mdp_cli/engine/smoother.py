"""An incomplete factorisation of a System, as an approximate inverse."""

import numpy as np

from mdp_cli.engine.jit import kernel, u32
from mdp_cli.engine.systems import Entries, System
from mdp_cli.types import Floats, Index

_LONG_ROW = 16
_NO_GUESS = np.empty(0)


class Smoother:
    """(D - L) D⁻¹ (D - U) for a diagonal D. Exact on a triangle or a path.

    `lumping` is the share of the dropped fill that counts as staying put. At 0 the product has the
    system's diagonal; at 1 it has its row sums, and so carries a smooth error any distance in one go.
    """

    def __init__(self, system: System, lumping: float = 0.0) -> None:
        self._system = system
        self._middles, self._inverse = np.empty(len(system), np.uint32), np.empty(len(system))
        _factor(system.entries, system.leak, 1.0 - lumping, self._middles, self._inverse, work=system.size)

    def __call__(self, b: Floats) -> Floats:
        return self._substituted(b, _NO_GUESS)

    def improve(self, b: Floats, x: Floats) -> None:
        self._substituted(b, x)

    def _substituted(self, b: Floats, guess: Floats) -> Floats:
        system, move = self._system, np.empty(len(b))
        _substitute(
            system.entries, system.leak, self._middles, self._inverse, b, guess, move, work=system.size
        )
        return move


@kernel
def _factor(entries: Entries, leak: Floats, lost: float, middles: Index, inverse: Floats) -> None:
    indptr, indices, weights = entries
    kept = np.empty(len(leak))  # the pivot less the row's upper weights, so that a path needs no subtraction
    for row in range(len(leak)):
        rest, upper, middle = leak[row], 0.0, indptr[row]
        for entry in range(indptr[row], indptr[row + 1]):
            other = indices[entry]
            if other >= row:
                upper += weights[entry]
                continue
            middle, fill = u32(entry + 1), 0.0
            if indptr[other + 1] - middles[other] <= _LONG_ROW:
                for back in range(middles[other], indptr[other + 1]):
                    fill += weights[back] if indices[back] != row else 0.0
            else:
                fill = 1 / inverse[other] - kept[other]
            rest += weights[entry] * (kept[other] + lost * fill) * inverse[other]
        middles[row], kept[row], inverse[row] = middle, rest, 1 / (rest + upper)


@kernel
def _substitute(
    entries: Entries, leak: Floats, middles: Index, inverse: Floats, b: Floats, guess: Floats, move: Floats
) -> None:
    """Given a guess, solves for its residual and adds the move to it."""
    indptr, indices, weights = entries
    for row in range(len(b)):
        total = b[row]
        if len(guess):
            here = guess[row]
            total -= leak[row] * here
            for entry in range(indptr[row], indptr[row + 1]):
                total -= weights[entry] * (here - guess[indices[entry]])
        for entry in range(indptr[row], middles[row]):
            total += weights[entry] * move[indices[entry]]
        move[row] = total * inverse[row]
    for done in range(len(b)):
        row = u32(len(b) - 1 - done)
        total, end = move[row] / inverse[row], indptr[row + 1]
        for back in range(end - middles[row]):  # nearest last, since its value is the last to be ready
            entry = u32(end - 1 - back)
            total += weights[entry] * move[indices[entry]]
        move[row] = total * inverse[row]
        if len(guess):
            guess[row] += move[row]
