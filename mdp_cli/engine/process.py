"""The sparse form that every model compiles to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mdp_cli.engine.jit import AHEAD, kernel, prefetch, u32
from mdp_cli.engine.threads import gather, in_parts
from mdp_cli.types import Floats, Index, Mask

MAX_ENTRIES = 2**31 - 1
ROUNDOFF = 2.0**-53  # the relative error of one operation on doubles

Arrays = tuple[Index, Floats, Index, Index, Index, Floats]


@dataclass(frozen=True, eq=False)
class Process:
    """States own runs of choices; each choice has a reward and points at a row of probabilities.

    Choices may share a row. A row stands for its exact normalisation and holds no zero; in a Model it
    names no state twice. An empty row ends the process. Every state has a choice. Index arrays are int32.

    A process computed from another carries its rounding: a true reward is at most `slack` below the
    stored one, and a true probability differs from the stored one by at most the share `blur`.
    """

    offsets: Index
    rewards: Floats
    rows: Index
    indptr: Index
    indices: Index
    data: Floats
    slack: Floats | None = None
    blur: float = 0.0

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
        return int(gather(self.row_lengths, self.rows).sum(dtype=np.int64))

    @cached_property
    def row_lengths(self) -> Index:
        return self.indptr[1:] - self.indptr[:-1]

    @cached_property
    def longest_row(self) -> int:
        return int(self.row_lengths.max(initial=0))

    @cached_property
    def can_end(self) -> bool:
        return not self.row_lengths.all()

    @cached_property
    def shares_rows(self) -> bool:
        """Whether that saves enough to repay a pass over the rows before one over the choices."""
        return self.choice_count > 1.25 * self.row_count and self.transition_count > self.size

    @property
    def size(self) -> int:
        """The steps in one backup."""
        return len(self.data) + self.choice_count

    @cached_property
    def arrays(self) -> Arrays:
        """What kernels take."""
        offsets, rows, indptr, indices = map(unsigned, (self.offsets, self.rows, self.indptr, self.indices))
        return offsets, self.rewards, rows, indptr, indices, self.data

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
        return np.asarray(gather(self.row_lengths == 0, self.rows))

    def with_rewards(self, rewards: Floats, slack: Floats | None = None) -> "Process":
        return replace(self, rewards=rewards, slack=slack)

    def negated(self) -> "Process":
        return self.with_rewards(
            -self.rewards if self.slack is None else self.slack - self.rewards, self.slack
        )

    def states_with(self, choices: Mask) -> Mask:
        """The states that own one of these choices."""
        found = np.zeros(self.state_count, bool)
        found[self.owners[choices]] = True
        return found

    def marked(self, choices: Index) -> Mask:
        """These choices as a mask; -1 is none."""
        mask = np.zeros(self.choice_count + 1, bool)
        mask[choices] = True
        return mask[:-1]

    def first_of(self, choices: Mask) -> Index:
        """Each state's first choice among these, or -1."""
        listed = np.flatnonzero(choices)[::-1]
        first = np.full(self.state_count, -1, np.int32)
        first[self.owners[listed]] = listed
        return first

    def may_enter(self, states: Mask) -> Mask:
        """The choices that can lead to one of these states."""
        return np.asarray(self.matrix @ states.astype(float) > 0).take(self.rows)


def unsigned(index: Index) -> Index:
    """Unsigned indices spare Numba its checks for negative ones."""
    return as_index(index).view(np.uint32)


def as_index(array: Any) -> Index:
    return np.ascontiguousarray(array, dtype=np.int32)


def offsets_of(counts: Index) -> Index:
    """Where each run starts, and where the last one ends."""
    offsets = np.zeros(len(counts) + 1, dtype=np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def run_offsets(owners: Index, count: int) -> Index:
    """The offsets that `owners` has once it is sorted."""
    offsets = offsets_if_sorted(owners, count)
    return offsets_of(np.bincount(owners, minlength=count)) if offsets is None else offsets


def offsets_if_sorted(owners: Index, count: int) -> Index | None:
    """Where the run of each number below `count` starts, or None unless `owners` ascends."""
    offsets = np.zeros(count + 1, np.int32)
    if not all(in_parts(_mark_runs, len(owners), len(owners), np.ascontiguousarray(owners), offsets)):
        return None
    offsets[owners[-1] + 1 if len(owners) else 0 :] = len(owners)
    return offsets


@kernel
def _mark_runs(first: int, last: int, owners: Index, offsets: Index) -> bool:
    previous = owners[max(first - 1, 0)] if last else 0
    for place in range(max(first, 0), last):
        prefetch(owners, place + AHEAD)
        if owners[place] < previous:
            return False
        while previous < owners[place]:
            previous += 1
            offsets[u32(previous)] = place
    return True


@_mark_runs.by_arrays(5e-9)
def _mark_runs_by_arrays(first: int, last: int, owners: Index, offsets: Index) -> bool:
    offsets[:] = np.searchsorted(owners, np.arange(len(offsets), dtype=owners.dtype))
    return not np.any(owners[1:] < owners[:-1])


def grouped(labels: Index, count: int) -> tuple[Index, Index]:
    """A stable sort in linear time: where the run of each label starts, and the positions in sorted order."""
    return transposed(np.arange(len(labels) + 1, dtype=np.int32), labels, count)


def transposed(indptr: Index, indices: Index, columns: int) -> tuple[Index, Index]:
    pattern = sparse.csr_array(
        (np.ones(len(indices), bool), indices, indptr), shape=(len(indptr) - 1, columns)
    )
    flipped = pattern.tocsc()
    return as_index(flipped.indptr), as_index(flipped.indices)


def spans(offsets: Index, runs: Index) -> tuple[Index, Index]:
    """The positions that the given runs cover, and the offsets of the runs among those."""
    counts = offsets[runs + 1] - offsets[runs]
    packed = offsets_of(counts)
    return np.repeat(offsets[runs] - packed[:-1], counts) + np.arange(packed[-1]), packed
