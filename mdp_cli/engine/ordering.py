"""The order in which value travels fastest, and a process renumbered to follow it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mdp_cli.engine.chains import sub_process
from mdp_cli.engine.components import strong_components
from mdp_cli.engine.graph import Graph
from mdp_cli.engine.process import Process, as_index, grouped, offsets_of, spans
from mdp_cli.engine.threads import gather
from mdp_cli.types import Floats, Index, Mask

_SMALL_BLOCK = 32
_LARGE_BLOCK = 1000
_FEW_LOOPS = 0.2


def flow_order(graph: Graph, seeds: Callable[[], Mask]) -> tuple[Index, Index, bool]:
    """The states, where each block starts, and whether the blocks are tangled like a grid.

    Blocks are strong components, successors first. One with few loops goes against the flow, so that a
    sweep takes value once round each loop. A tangled one goes by distance from the seeds.
    """
    blocks, listed, loop_heads = strong_components(graph.process)
    sizes = np.bincount(blocks)
    if len(sizes) == len(blocks):
        return listed, np.arange(len(blocks) + 1, dtype=np.int32), False
    is_tangled = sizes.max() > _SMALL_BLOCK and loop_heads > _FEW_LOOPS * sizes[sizes > 1].sum()
    if is_tangled:
        approach = graph.approach(seeds())
        listed = np.append(approach.order, np.flatnonzero(~approach.reached))
    edges, places = grouped(blocks.take(listed), len(sizes))
    return as_index(listed.take(places)), edges, bool(is_tangled)


def order_by_value(edges: Index, values: Floats) -> Index | None:
    """Each large block in the order in which its values depart from those at its head."""
    large = np.flatnonzero(np.diff(edges) > _LARGE_BLOCK)
    states = np.arange(len(values), dtype=np.int32)
    for start, end in zip(edges[large], edges[large + 1], strict=True):
        theirs, half = values[start:end], (end - start) // 2
        falls = theirs[:half].mean() >= theirs[half:].mean()
        states[start:end] = start + np.argsort(-theirs if falls else theirs, kind="stable")
    return states if len(large) else None


@dataclass(frozen=True, eq=False)
class Renumbering:
    """New state i is old state states[i]. Each keeps its choices, in their order."""

    states: Index
    rank: Index  # the inverse of `states`
    old_offsets: Index
    new_offsets: Index

    @classmethod
    def of(cls, states: Index, offsets: Index) -> "Renumbering":
        rank = np.empty(len(states), np.int32)
        rank[states] = np.arange(len(states), dtype=np.int32)
        return cls(states, rank, offsets, as_index(offsets_of(np.diff(offsets).take(states))))

    def then(self, states: Index) -> "Renumbering":
        return self.of(self.states.take(states), self.old_offsets)

    def inverse(self) -> "Renumbering":
        return Renumbering(self.rank, self.states, self.new_offsets, self.old_offsets)

    def process(self, process: Process) -> Process:
        some = sub_process(process, self.origins(), self.new_offsets)
        return replace(some, indices=gather(self.rank, some.indices))

    def origins(self) -> Index:
        """The old number of each new choice."""
        return spans(self.old_offsets, self.states)[0]

    def choices(self, choices: Index) -> Index:
        """From one old choice per old state to the same in new numbers."""
        return self.new_offsets[:-1] + (choices - self.old_offsets[:-1]).take(self.states)
