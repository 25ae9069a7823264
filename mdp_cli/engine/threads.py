"""Running a kernel over ranges of states or rows at once. No result depends on the number of threads."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mdp_cli.engine.jit import Kernel, is_loaded, kernel
from mdp_cli.types import Index

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Returned = TypeVar("Returned")

_STEPS_PER_THREAD = 125_000  # less would not pay for waking it
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_threads = ContextVar("threads", default=_CORES)


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    token = _threads.set(min(count or _threads.get(), _CORES))
    try:
        yield
    finally:
        _threads.reset(token)


def in_parts(loop: Kernel[Returned], count: int, work: int, *arguments: Any) -> list[Returned]:
    """Calls `loop(first, last, *arguments)` on ranges that cover `count` items."""
    if not loop.compiles_for(work):
        return [loop(0, count, *arguments, work=0)]
    parts = min(_threads.get(), work // _STEPS_PER_THREAD, count)
    if parts <= 1:
        return [loop(0, count, *arguments)]
    edges = [count * part // parts for part in range(parts + 1)]
    pool = _pool(os.getpid())
    others = [pool.submit(loop, edges[part], edges[part + 1], *arguments) for part in range(1, parts)]
    return [loop(0, edges[1], *arguments), *(other.result() for other in others)]


def gather(table: Any, index: Index) -> Any:
    """`table[index]` for indices that are known to be in range, at several times NumPy's speed."""
    if len(index) < 10_000 or index.itemsize != 4 or not is_loaded():
        return table.take(index)
    gathered = np.empty(len(index), table.dtype)
    bits = f"u{table.itemsize}"  # one compiled kernel serves every type of a size
    in_parts(_gather, len(index), len(index), table.view(bits), index.view(np.uint32), gathered.view(bits))
    return gathered


@kernel
def _gather(first: int, last: int, table: Index, index: Index, gathered: Index) -> None:
    for place in range(max(first, 0), last):
        gathered[place] = table[index[place]]


@cache
def _pool(process_id: int) -> "ThreadPoolExecutor":
    """One per process, since threads do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_CORES)
