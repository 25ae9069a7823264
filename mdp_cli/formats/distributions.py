"""Checking rows of probabilities, and turning rows of rates into them."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from mdp_cli.errors import Problems
from mdp_cli.types import Index

if TYPE_CHECKING:
    from mdp_cli.formats.draft import Draft

_MOST_ROUNDING = 0.02


def printed_rounding(numbers: Iterable[str]) -> float:
    """How far a sum may be off because its terms were printed with three or more decimals."""
    places = [-int(Decimal(number).as_tuple().exponent) for number in numbers]
    return min(sum(0.5 * 10.0**-count for count in places if count >= 3) * (1 + 1e-9), _MOST_ROUNDING)


def clean_rows(
    draft: "Draft", owners: Index, rows: Index | None, action: Callable[[int], int], problems: Problems
) -> tuple[Index, Any, float, list[str]]:
    """The row of each choice, the rows in use, the uniformisation rate and any notes."""
    rows = np.arange(len(owners)) if rows is None else rows
    matrix, rate, notes = sparse.csr_array(draft.matrix), 1.0, []
    if draft.settings.continuous:
        matrix, rate = _uniformised(matrix[rows], owners)
        rows = np.arange(len(owners))
    used, first, rows = np.unique(rows, return_index=True, return_inverse=True)
    matrix = matrix[used].astype(float)
    sums = matrix.sum(axis=1)
    negative = matrix.minimum(0).sum(axis=1) < 0
    for row in np.flatnonzero(~(abs(sums - 1) <= draft.sum_tolerance) | negative):
        pair = int(owners[first[row]]), action(int(first[row]))
        typed = map(repr, matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]].tolist())
        text = f"{draft.describe(*pair)}: the probabilities sum to {sums[row]:.10g}"
        if negative[row] or not np.isfinite(sums[row]):
            problems.add(f"{draft.describe(*pair)}: a probability is not from 0 to 1", draft.locate(*pair))
        elif abs(sums[row] - 1) <= (draft.rounding(used[row]) if draft.rounding else printed_rounding(typed)):
            notes.append(text + ", and were rescaled.")
        else:
            problems.add(text + ", not 1", draft.locate(*pair))
    problems.raise_any()
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
    return rows, matrix, rate, notes[:5]


def _uniformised(rates: Any, owners: Index) -> tuple[Any, float]:
    totals = rates.sum(axis=1)
    rate = float(totals.max(initial=0)) or 1.0
    stay = sparse.csr_array((rate - totals, owners, np.arange(len(owners) + 1)), shape=rates.shape)
    return (rates + stay) / rate, rate
