"""`auto` on other shapes and sizes, beside the fastest peer and our own fastest fixed method.

A rival is stopped once it has taken three times as long as `auto`, which shows as "over 3x".
Where `auto` takes over half a second, a rival gets only as long again: "over 1x".
"""

import math
from functools import partial

from benchmarks import peers
from benchmarks.discounted import checker, solve
from benchmarks.harness import best_time, heading, row
from benchmarks.shapes import SHAPES

SCALES = 0.01, 0.1, 1, 10
_MOST_AS_LISTS = 3 * 10**6  # transitions; mdpsolver's lists would take minutes to build beyond this


def fixed_methods(pairs):
    def prepare(method):
        return partial(
            solve, pairs, method=method
        ), lambda result: result.values + (0 if result.converged else math.inf)

    return {method: partial(prepare, method) for method in ("mpi", "pi", "vi", "gs")}


def lead(ours):
    return 3 if ours < 0.5 else 1


def against(ours, rival):
    return f"{rival.seconds / ours:.1f}x" if rival.seconds < lead(ours) * ours else f"over {lead(ours)}x"


def measure(pairs):
    ours, result = best_time(partial(solve, pairs), repeats=6, budget=2)
    if pairs.transitions.nnz < 10**6:  # so that a fixed method does not pay for loading its kernels
        for method in "pi", "gs":
            solve(pairs, method=method, max_iterations=2)
    is_right, cap = checker(pairs, result), lead(ours) * ours + 0.05
    rivals = peers.quantecon(pairs) | (
        peers.mdpsolver(pairs) if pairs.transitions.nnz < _MOST_AS_LISTS else {}
    )
    peer, fixed = (peers.fastest(each, is_right, cap) for each in (rivals, fixed_methods(pairs)))
    return f"{1000 * ours:,.1f} / {against(ours, peer)} / {against(ours, fixed)}"


def run(*words):
    """Words are names of shapes, or scales."""
    names = [word for word in words if word in SHAPES] or SHAPES
    scales = [float(word) for word in words if word not in SHAPES] or SCALES
    title = "Width: auto in ms / the fastest peer's time as a multiple / our fastest fixed method's"
    heading(title, "shape", *(f"size x{scale:g}" for scale in scales))
    for name in names:
        solve(SHAPES[name](0.1))
        row(name, *(measure(SHAPES[name](scale)) for scale in scales))
