"""Sweeps that update values in place, and the order in which value travels fastest."""

from typing import NamedTuple

import numpy as np

from mdp_cli.engine.graph import Graph, strong_components
from mdp_cli.engine.jit import inlined, kernel
from mdp_cli.engine.process import Arrays, Process, grouped, offsets_of, unsigned
from mdp_cli.types import Floats, Index, Mask

_SMALL_BLOCK = 32


class Order(NamedTuple):
    states: Index
    rank: Index  # each state's place in `states`
    edges: Index  # where each block starts; no transition leads to a later block

    @property
    def is_acyclic(self) -> bool:
        """Whether no loop has more than one state."""
        return len(self.edges) > len(self.states)

    @classmethod
    def natural(cls, count: int) -> "Order":
        states = np.arange(count, dtype=np.int32)
        return cls(states, states, np.array([0, count], np.int32))

    @classmethod
    def towards(cls, graph: Graph, seeds: Mask) -> "Order":
        """Strong components, successors first; within each, by distance from the seeds."""
        blocks = strong_components(graph.process)
        sizes = np.bincount(blocks)
        states = np.empty(len(blocks), np.int32)
        if sizes.max() <= _SMALL_BLOCK:
            listed = np.arange(len(blocks), dtype=np.int32)
        else:
            approach = graph.approach(seeds)
            listed = np.append(approach.order, np.flatnonzero(~approach.reached))
        states[:] = listed[grouped(blocks[listed], len(sizes))[1]]
        rank = np.empty(len(states), np.int32)
        rank[states] = np.arange(len(states), dtype=np.int32)
        return cls(states, rank, offsets_of(sizes))


def textbook_sweep(process: Process, discount: float, values: Floats) -> Index:
    """One sweep in state order. Returns the choices made."""
    choices = np.empty(len(values), np.int32)
    _textbook(process.arrays, float(discount), values, choices, work=process.transition_count + len(values))
    return choices


def settle(
    process: Process, discount: float, order: Order, values: Floats, goal: float, floor: float, afresh: bool
) -> None:
    """Sweeps each block in turn, while that pays, until changes are below goal·max(|value|, floor).

    With `afresh` the old values are ignored: the first sweep takes a move to a later state as staying put.
    """
    places = unsigned(order.states), unsigned(order.rank), unsigned(order.edges)
    arguments = float(discount), values, float(goal), float(floor), afresh
    _settle(process.arrays, places, *arguments, work=4 * process.transition_count)


@kernel
def _textbook(arrays: Arrays, discount: float, values: Floats, choices: Index) -> None:
    offsets, rewards, rows, indptr, indices, data = arrays
    for state in range(len(values)):
        top, choices[state] = -np.inf, offsets[state]
        for choice in range(offsets[state], offsets[state + 1]):
            mean = 0.0
            for entry in range(indptr[rows[choice]], indptr[rows[choice] + 1]):
                mean += data[entry] * values[indices[entry]]
            if rewards[choice] + discount * mean > top:
                top, choices[state] = rewards[choice] + discount * mean, choice
        values[state] = top


@inlined
def _solved_value(
    arrays: Arrays, discount: float, values: Floats, state: int, rank: Index, ahead: bool
) -> float:
    """The best value of a state, with its own loop solved out. Later states count only with `ahead`."""
    offsets, rewards, rows, indptr, indices, data = arrays
    top = -np.inf
    for choice in range(offsets[state], offsets[state + 1]):
        row, total, leaving = rows[choice], 0.0, 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            other = indices[entry]
            if other != state and (ahead or rank[other] < rank[state]):
                total += data[entry] * values[other]
                leaving += data[entry]
        divisor = 1.0 if indptr[row] == indptr[row + 1] else (1 - discount) + discount * leaving
        if divisor > 0:
            top = max(top, (rewards[choice] + discount * total) / divisor)
    return top if top > -np.inf else values[state]


@kernel
def _settle(
    arrays: Arrays,
    places: tuple[Index, Index, Index],
    discount: float,
    values: Floats,
    goal: float,
    floor: float,
    afresh: bool,
) -> None:
    order, rank, edges = places
    for block in range(len(edges) - 1):
        size, previous = edges[block + 1] - edges[block], np.inf
        for sweep in range(200):
            change, ahead = 0.0, sweep > 0 or not afresh
            for place in range(edges[block], edges[block + 1]):
                state = order[place]
                value = _solved_value(arrays, discount, values, state, rank, ahead)
                change = max(change, abs(value - values[state]) / max(abs(value), floor))
                values[state] = value
            slow = change > (0.97 if size <= _SMALL_BLOCK else 0.7) * previous
            if size == 1 or (ahead and (change <= goal or slow)):
                break
            previous = change if ahead else np.inf
