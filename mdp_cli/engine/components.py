"""Strongly connected components, by Tarjan's search without recursion."""

from typing import NamedTuple

import numpy as np

from mdp_cli.engine.jit import i64, kernel, u32
from mdp_cli.engine.process import Arrays, Process, unsigned
from mdp_cli.types import Index, Mask

_CLOSED = 2**32 - 1  # the rank of a node once it has its component
_NO_MASK = np.empty(0, bool)


class Components(NamedTuple):
    blocks: Index  # by state, numbered so that no transition leads to a higher one; -1 if no root reaches it
    finished: Index  # the states reached, each after its successors but for those that close a loop
    loop_heads: int  # how many states close a loop; without them there would be none


def strong_components(
    process: Process, allowed: Mask | None = None, roots: Index | None = None
) -> Components:
    count = process.state_count
    roots = np.arange(count, dtype=np.int32) if roots is None else roots
    nodes = count + (process.row_count if process.shares_rows else 0)
    blocks, finished, is_head = np.full(nodes, -1, np.int32), np.empty(count, np.int32), np.zeros(nodes, bool)
    rank, on_path, stacks = np.zeros(nodes, np.uint32), np.zeros(nodes, bool), np.empty((5, nodes), np.uint32)
    marks = blocks, finished, is_head, rank, on_path
    allowed = _NO_MASK if allowed is None else allowed
    reached = _tarjan(process.arrays, allowed, unsigned(roots), marks, tuple(stacks), work=2 * process.size)
    return Components(blocks[:count], finished[:reached], int(np.count_nonzero(is_head)))


@kernel
def _tarjan(
    arrays: Arrays,
    allowed: Mask,
    roots: Index,
    marks: tuple[Index, Index, Mask, Index, Mask],
    stacks: tuple[Index, Index, Index, Index, Index],
) -> int:
    """Shared rows are nodes of their own, numbered after the states, so that each is read once."""
    offsets, _, rows, indptr, indices, _ = arrays
    blocks, finished, is_head, rank, on_path = marks
    path, choice_at, entry_at, lowest, open_nodes = stacks
    count = len(offsets) - 1
    has_row_nodes = len(rank) > count
    visited = found = opened = done = 0
    for root in roots:
        depth, child = -1, -1 if rank[root] else i64(root)
        while child >= 0 or depth >= 0:
            if child >= 0:
                depth, visited = depth + 1, visited + 1
                path[depth], open_nodes[opened], on_path[child] = child, child, True
                rank[child] = lowest[depth] = visited
                choice_at[depth], entry_at[depth] = offsets[child] if child < count else 0, 0
                opened += 1
            node, child, low = i64(path[depth]), -1, lowest[depth]
            is_state = node < count
            for choice in range(choice_at[depth], offsets[node + 1] if is_state else 1):
                if is_state and len(allowed) and not allowed[choice]:
                    continue
                row = i64(rows[choice]) if is_state else node - count
                via_row = is_state and has_row_nodes
                start = indptr[row]
                for step in range(entry_at[depth], 1 if via_row else indptr[row + 1] - start):
                    other = u32(row + count if via_row else indices[start + step])
                    if not rank[other]:
                        child, choice_at[depth], entry_at[depth] = i64(other), choice, step + 1
                        break
                    low = min(low, rank[other])
                    if on_path[other] and other != (node if is_state else path[depth - 1]):
                        is_head[other] = True
                if child >= 0:
                    break
                entry_at[depth] = 0
            lowest[depth] = low
            if child >= 0:
                continue
            on_path[node] = False
            if is_state:
                finished[done] = node
                done += 1
            if low == rank[node]:
                has_state = False
                while rank[node] != _CLOSED:
                    opened -= 1
                    blocks[open_nodes[opened]], rank[open_nodes[opened]] = found, _CLOSED
                    has_state |= open_nodes[opened] < count
                found += 1 if has_state else 0
            else:
                lowest[depth - 1] = min(lowest[depth - 1], low)
            depth -= 1
    return done
