"""The matrix I - γP, held so that its diagonal is never found by subtraction."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mdp_cli.engine.jit import kernel
from mdp_cli.engine.process import Process, grouped, spans, unsigned
from mdp_cli.engine.threads import in_parts
from mdp_cli.types import Floats, Index

Entries = tuple[Index, Index, Floats]


@dataclass(frozen=True, eq=False)
class System:
    """Row i of the product with x is leak[i]·x[i] + Σ weight·(x[i] - x[j]). Its j ascend and are never i."""

    entries: Entries  # indptr, indices, weights
    leak: Floats

    @classmethod
    def of_policy(cls, process: Process, discount: float, choices: Index) -> "System":
        rows = process.rows.take(choices)
        lengths = process.row_lengths.take(rows)
        runs, scales = np.arange(len(rows) + 1, dtype=np.uint32), np.array([float(discount)])
        entries = _merged(process.arrays[3:], runs, unsigned(rows), runs, scales, int(lengths.sum()))
        return cls(entries, np.where(lengths > 0, 1 - discount, 1.0))

    def __len__(self) -> int:
        return len(self.leak)

    @property
    def size(self) -> int:
        return len(self.leak) + len(self.entries[2])

    @cached_property
    def weights(self) -> Any:
        indptr, indices, weights = self.entries
        return sparse.csr_array((weights, indices.view(np.int32), indptr.view(np.int32)), (len(self),) * 2)

    @cached_property
    def diagonal(self) -> Floats:
        return np.asarray(self.leak + self.weights @ np.ones(len(self)))

    def matrix(self) -> Any:
        places = np.arange(len(self) + 1, dtype=np.int32)
        return sparse.csr_array((self.diagonal, places[:-1], places), self.weights.shape) - self.weights

    def times(self, x: Floats) -> Floats:
        product = np.empty(len(x))
        in_parts(_product, len(x), self.size, self.entries, self.leak, x, product)
        return product

    def residual(self, b: Floats, x: Floats) -> Floats:
        product = self.times(x)
        return np.subtract(b, product, out=product)

    def lumped(self, groups: "Groups", shares: Floats | None = None) -> "System":
        """The system for unknowns that are equal within each group. Its equations add up in these shares."""
        shares = np.ones(len(self)) if shares is None else shares
        most = len(self.entries[2])
        entries = _merged(self.entries, groups.offsets, groups.members, groups.labels, shares, most)
        return System(entries, groups.sums(self.leak, shares))


@dataclass(frozen=True, eq=False)
class Groups:
    labels: Index
    offsets: Index
    members: Index

    @classmethod
    def of(cls, labels: Index) -> "Groups":
        offsets, members = grouped(labels, int(labels.max()) + 1)
        return cls(unsigned(labels), unsigned(offsets), unsigned(members))

    def sums(self, amounts: Floats, shares: Floats) -> Floats:
        sums = np.zeros(len(self.offsets) - 1)
        _add_up(self.labels, amounts, shares, sums)
        return sums


def _merged(stored: Entries, runs: Index, rows: Index, labels: Index, scales: Floats, most: int) -> Entries:
    indptr, indices, weights = np.zeros(len(runs), np.uint32), np.empty(most, np.uint32), np.empty(most)
    _merge(stored, runs, rows, labels, scales, (indptr, indices, weights), work=most + len(rows))
    return indptr, indices[: indptr[-1]], weights[: indptr[-1]]


@kernel
def _merge(stored: Entries, runs: Index, rows: Index, labels: Index, scales: Floats, merged: Entries) -> None:
    """New row i adds up the scaled rows listed in run i, with columns relabelled and column i left out."""
    indptr, indices, data = stored
    new_indptr, new_indices, weights = merged
    sums = np.zeros(len(runs))
    used = np.uint32(0)
    for new in range(len(runs) - 1):
        start = used
        for member in range(runs[new], runs[new + 1]):
            row = rows[member]
            scale = scales[row] if len(scales) > 1 else scales[0]
            for entry in range(indptr[row], indptr[row + 1]):
                column, weight = labels[indices[entry]], scale * data[entry]
                if column == new or weight == 0:
                    continue
                if sums[column] == 0:
                    new_indices[used] = column
                    used = np.uint32(used + 1)
                sums[column] += weight
        stride = 1 if used - start < 32 else (used - start) // 3  # Shell's sort: most rows are very short
        while stride:
            for entry in range(start + stride, used):
                column, place = new_indices[entry], entry
                while place >= start + stride and new_indices[place - stride] > column:
                    new_indices[place] = new_indices[place - stride]
                    place -= stride
                new_indices[place] = column
            stride = 1 if stride == 2 else stride // 3
        for entry in range(start, used):
            weights[entry], sums[new_indices[entry]] = sums[new_indices[entry]], 0.0
        new_indptr[new + 1] = used


@_merge.by_arrays(5e-8)
def _merge_by_arrays(
    stored: Entries, runs: Index, rows: Index, labels: Index, scales: Floats, merged: Entries
) -> None:
    indptr, indices, data = stored
    entries, packed = spans(indptr.view(np.int32), rows)
    count = len(runs) - 1
    new, columns = np.repeat(np.arange(count), np.diff(packed[runs])), labels[indices[entries]]
    weights = data[entries] * (scales[rows].repeat(np.diff(packed)) if len(scales) > 1 else scales[0])
    kept = (new != columns) & (weights != 0)
    keys, place = np.unique((new * count + columns)[kept], return_inverse=True)
    merged[0][:] = np.searchsorted(keys, np.arange(count + 1) * count)
    merged[1][: len(keys)], merged[2][: len(keys)] = keys % count, np.bincount(place, weights[kept])


@kernel
def _add_up(labels: Index, amounts: Floats, shares: Floats, sums: Floats) -> None:
    for row in range(len(labels)):
        sums[labels[row]] += shares[row] * amounts[row]


@kernel
def _product(first: int, last: int, entries: Entries, leak: Floats, x: Floats, product: Floats) -> None:
    indptr, indices, weights = entries
    for row in range(max(first, 0), last):
        here, total = x[row], 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            total += weights[entry] * (here - x[indices[entry]])
        product[row] = leak[row] * here + total


@_product.by_arrays(1e-8)
def _product_by_arrays(
    first: int, last: int, entries: Entries, leak: Floats, x: Floats, product: Floats
) -> None:
    indptr, indices, weights = entries
    rows = np.repeat(np.arange(last), np.diff(indptr))
    product[:] = leak * x + np.bincount(rows, weights * (x[rows] - x[indices]), last)
