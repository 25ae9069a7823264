"""The sparse form that every model compiles to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mdp_cli.types import Floats, Index, Mask

MAX_ENTRIES = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Process:
    """States own runs of choices; each choice has a reward and points at a row of probabilities.

    Choices may share a row. A row stands for its exact normalisation, holds no zero and names no
    state twice. An empty row ends the process. Every state has a choice. Index arrays are int32.
    """

    offsets: Index
    rewards: Floats
    rows: Index
    indptr: Index
    indices: Index
    data: Floats

    @classmethod
    def of(cls, offsets: Index, rewards: Floats, rows: Index, matrix: Any) -> "Process":
        return cls(
            as_index(offsets),
            np.ascontiguousarray(rewards, dtype=np.float64),
            as_index(rows),
            as_index(matrix.indptr),
            as_index(matrix.indices),
            np.ascontiguousarray(matrix.data, dtype=np.float64),
        )

    @property
    def state_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def choice_count(self) -> int:
        return len(self.rows)

    @property
    def row_count(self) -> int:
        return len(self.indptr) - 1

    @cached_property
    def transition_count(self) -> int:
        """Entries as if no row were shared."""
        return int(np.diff(self.indptr)[self.rows].sum(dtype=np.int64))

    @cached_property
    def matrix(self) -> Any:
        """The distinct rows as a SciPy matrix over the same memory."""
        shape = (self.row_count, self.state_count)
        return sparse.csr_array((self.data, self.indices, self.indptr), shape=shape)

    @cached_property
    def owners(self) -> Index:
        """The state of each choice."""
        return np.repeat(np.arange(self.state_count, dtype=np.int32), np.diff(self.offsets))

    @cached_property
    def ending(self) -> Mask:
        """The choices that end the process."""
        return np.asarray((self.indptr[1:] == self.indptr[:-1])[self.rows])

    def with_rewards(self, rewards: Floats) -> "Process":
        return replace(self, rewards=rewards)


def as_index(array: Any) -> Index:
    return np.ascontiguousarray(array, dtype=np.int32)


def offsets_of(counts: Index) -> Index:
    """Where each run starts, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, dtype=np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def spans(offsets: Index, runs: Index) -> tuple[Index, Index]:
    """The positions that the given runs cover, and the offsets of the runs among those."""
    counts = offsets[runs + 1] - offsets[runs]
    packed = offsets_of(counts)
    return np.repeat(offsets[runs] - packed[:-1], counts) + np.arange(packed[-1]), packed
