"""Copying rows of probabilities into a process: each is checked and rescaled, and equal ones are kept once."""

from typing import Any, NamedTuple

import numpy as np

from mdp_cli.engine.jit import kernel
from mdp_cli.engine.process import ROUNDOFF, as_index, spans, unsigned
from mdp_cli.engine.threads import in_parts
from mdp_cli.types import Floats, Index

_Rows = tuple[Index, Index, Any]
_SMALLEST_SHARED = 100_000  # entries; below this, sharing cannot repay the search
_SLOTS = 1 << 16


class Copied(NamedTuple):
    indptr: Index
    indices: Index
    data: Floats
    doubtful: Index  # rows with a negative number, an unknown state, or a sum that was not near 1
    untidy: bool  # a row holds a zero, or its states do not ascend


def stored_rows(matrix: Any) -> _Rows:
    return unsigned(matrix.indptr), unsigned(matrix.indices), np.ascontiguousarray(matrix.data, np.float64)


def first_equals(stored: _Rows) -> Index | None:
    """For each row, itself or an equal earlier one. None if too few are equal to be worth sharing."""
    indptr, indices, data = stored
    count = len(indptr) - 1
    if len(data) < _SMALLEST_SHARED or not _repeats_in_sample(stored):
        return None
    firsts = np.empty(count, np.int32)
    in_parts(_find_equals, count, len(data), (indptr, indices, data.view(np.uint64)), firsts)
    return firsts


def _repeats_in_sample(stored: _Rows) -> bool:
    """By the birthday effect, a sample of some √n rows shows whether most rows have several equals."""
    indptr, indices, data = stored
    count = len(indptr) - 1
    size = min(count, int(4 * count**0.5))
    sample = np.unique(np.random.default_rng(0).integers(count, size=size))
    first, last = np.minimum(indptr[sample], len(data) - 1), np.maximum(indptr[sample + 1], 1) - 1
    marks = data[first] + np.pi * data[last] + np.e * indices[first] + 2**0.5 * 1e-3 * indices[last]
    _, group, sizes = np.unique(marks, return_inverse=True, return_counts=True)
    repeated = np.average(sizes[group] > 1, weights=last - first.astype(float) + 1.001)
    return bool((repeated > 2 * len(sample) / count and sizes.max() < 0.4 * len(sample)) or repeated > 0.8)


def copy_rows(stored: _Rows, kept: Index | None, state_count: int, tolerance: float) -> Copied:
    """The rows `kept`, or all of them, each divided by its sum."""
    if kept is None:
        indptr, starts = stored[0].view(np.int32).copy(), stored[0][:-1]
    else:
        starts, indptr = stored[0].take(kept), np.zeros(len(kept) + 1, np.int32)
        np.cumsum(stored[0][1:].take(kept) - starts, out=indptr[1:])
    indices, data, doubtful = (
        np.empty(indptr[-1], np.int32),
        np.empty(indptr[-1]),
        np.empty(len(starts), bool),
    )
    copy = unsigned(indptr), unsigned(indices), data
    work = len(data) + len(starts)
    untidy = in_parts(_copy, len(starts), work, stored, starts, copy, state_count, tolerance, doubtful)
    return Copied(as_index(indptr), indices, data, np.flatnonzero(doubtful), any(untidy))


@kernel
def _copy(
    first: int,
    last: int,
    stored: _Rows,
    starts: Index,
    copy: _Rows,
    states: int,
    tolerance: float,
    doubtful: Any,
) -> bool:
    _, indices, data = stored
    indptr, new_indices, new_data = copy
    untidy = False
    for row in range(max(first, 0), last):
        source, start, end = starts[row], indptr[row], indptr[row + 1]
        total, least, previous, highest = 0.0, 1.0, -1, 0
        for entry in range(start, end):
            at = np.uint32(source + entry - start)
            state, probability = np.int64(indices[at]), data[at]
            new_indices[entry], new_data[entry] = state, probability
            total += probability
            least, highest = min(least, probability), max(highest, state)
            untidy |= state <= previous
            previous = state
        untidy |= least == 0
        doubtful[row] = least < 0 or highest >= states or not abs(total - 1) <= tolerance
        if abs(total - 1) > (end - start) * ROUNDOFF:
            for entry in range(start, end):
                new_data[entry] /= total
    return untidy


@_copy.by_arrays(1.5e-8)
def _copy_by_arrays(
    first: int,
    last: int,
    stored: _Rows,
    starts: Index,
    copy: _Rows,
    states: int,
    tolerance: float,
    doubtful: Any,
) -> bool:
    indptr, indices, data = copy
    lengths = np.diff(indptr.view(np.int32))
    row = np.repeat(np.arange(last), lengths)
    at = (starts.astype(np.int64) - indptr[:-1])[row] + np.arange(len(row))
    indices[:], data[:] = stored[1][at], stored[2][at]
    totals = np.bincount(row, data, last)
    doubtful[:] = ~(abs(totals - 1) <= tolerance)
    doubtful[row[(data < 0) | (indices >= states)]] = True
    untidy = not data.all() or np.any((indices[1:] <= indices[:-1]) & (row[1:] == row[:-1]))
    data /= np.where(abs(totals - 1) > lengths * ROUNDOFF, totals, 1)[row]
    return bool(untidy)


@kernel
def _find_equals(first: int, last: int, stored: _Rows, firsts: Index) -> None:
    """A few entries of a row pick its slot in a table of recent rows; only a full comparison shares it."""
    indptr, indices, bits = stored
    table = np.full(2 * _SLOTS, -1, np.int32)
    for row in range(max(first, 0), last):
        start, end = indptr[row], indptr[row + 1]
        firsts[row] = row
        if start == end:
            continue
        middle, final = np.uint32((start + end) // 2), np.uint32(end - 1)
        mark = bits[start] + (bits[middle] >> np.uint64(3)) + (bits[final] >> np.uint64(7))
        mark += np.uint64(indices[start]) * np.uint64(0x9E3779B1) + np.uint64(indices[final])
        slot = 2 * np.int64(mark * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(48))
        for place in range(slot, slot + 2):
            other = table[place]
            if other >= 0 and indptr[other + 1] - indptr[other] == end - start:
                different, there = np.uint64(0), indptr[other]
                for entry in range(start, end):
                    at = np.uint32(there + entry - start)
                    different |= (bits[entry] ^ bits[at]) | np.uint64(indices[entry] ^ indices[at])
                if not different:
                    firsts[row] = other
                    break
        else:
            table[slot + 1], table[slot] = table[slot], row


@_find_equals.by_arrays(2e-8)
def _find_equals_by_arrays(first: int, last: int, stored: _Rows, firsts: Index) -> None:
    indptr, indices, bits = stored
    lengths = np.diff(indptr.view(np.int32))
    running = np.append(np.uint64(0), np.cumsum((bits >> np.uint64(8)) * (2 * indices + np.uint64(1))))
    _, earliest, group = np.unique(
        running[indptr[1:]] - running[indptr[:-1]], return_index=True, return_inverse=True
    )
    firsts[:] = np.where(lengths[earliest[group]] == lengths, earliest[group], np.arange(last))
    there, _ = spans(indptr.view(np.int32), firsts)
    unequal = np.repeat(np.arange(last), lengths)[(bits != bits[there]) | (indices != indices[there])]
    firsts[unequal] = unequal
