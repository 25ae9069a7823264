"""More discounted models, each unlike the seven families in one way. `scale` multiplies the transitions."""

import numpy as np
from scipy import sparse

from benchmarks import families
from benchmarks.families import Pairs, from_outcomes


def shuffled(scale):
    """Queues whose states are numbered at random."""
    pairs = families.queue(round(200 * scale**0.5))
    order = np.random.default_rng(1).permutation(pairs.transitions.shape[1])
    rows = (2 * order[:, None] + np.arange(2)).ravel()
    matrix = pairs.transitions[rows][:, order].sorted_indices()
    return Pairs(matrix, pairs.rewards[rows], pairs.states, pairs.discount)


def dense(scale):
    """Every state can follow every other."""
    rng, n = np.random.default_rng(2), round(800 * scale**0.5)
    matrix = sparse.csr_matrix(rng.dirichlet(np.full(n, 0.3), 4 * n))
    return Pairs(matrix, rng.normal(size=4 * n), np.repeat(np.arange(n), 4), 0.995)


def cycle(scale):
    """One long ring, walked in steps of one or two."""
    rng, n = np.random.default_rng(3), round(200_000 * scale)
    here = np.arange(n)
    return from_outcomes([[((here + 1) % n, 1.0)], [((here + 2) % n, 1.0)]], rng.random((n, 2)), 0.9999)


def islands(scale):
    """Many components of ten states, with nothing between them."""
    rng, n = np.random.default_rng(4), 10 * round(10_000 * scale)
    home = np.arange(n) // 10 * 10
    outcomes = [[(home + rng.integers(10, size=n), p) for p in (0.6, 0.3, 0.1)] for _ in range(3)]
    return from_outcomes(outcomes, rng.random((n, 3)), 0.999)


def patient(scale):
    """Random successors at a discount of 0.99999."""
    return families.garnet(round(30_000 * scale), 4, 3, 0.99999, seed=5)


def hubs(scale):
    """A ring in which five states have thousands of actions."""
    rng, n = np.random.default_rng(6), round(50_000 * scale)
    counts = np.ones(n, int)
    counts[:: n // 5] = n // 10
    states = np.repeat(np.arange(n), counts)
    ahead = np.where(counts[states] > 1, rng.integers(n, size=len(states)), (states + 1) % n)
    columns = np.column_stack([ahead, (states - 1) % n]).ravel()
    rows = np.repeat(np.arange(len(states)), 2)
    matrix = sparse.csr_matrix((np.tile([0.8, 0.2], len(states)), (rows, columns)), (len(states), n))
    return Pairs(matrix, rng.random(len(states)), states, 0.999)


def walk(scale):
    """A walk on a line, with a choice of drift."""
    n = round(100_000 * scale)
    here = np.arange(n)
    up, down = np.minimum(here + 1, n - 1), np.maximum(here - 1, 0)
    rewards = np.sin(here[:, None] / 150) - [0.1, 0, 0.1]
    return from_outcomes([[(up, p), (down, 1 - p)] for p in (0.45, 0.5, 0.55)], rewards, 0.9995)


def ladder(scale):
    """No loops but for a last state: each move goes up to a thousand rungs down."""
    rng, n = np.random.default_rng(8), round(200_000 * scale)
    outcomes = [[(np.maximum(np.arange(n) - rng.integers(1, 1000, n), 0), 0.5) for _ in "ab"] for _ in "abc"]
    return from_outcomes(outcomes, rng.random((n, 3)), 0.999)


SHAPES = {
    "garnet": lambda scale: families.garnet(round(100_000 * scale), seed=9),
    "maze": lambda scale: families.maze(round(500 * scale**0.5), seed=9),
    "inventory": lambda scale: families.inventory(round(2000 * scale), min(100, round(2000 * scale))),
    "queue": lambda scale: families.queue(round(300 * scale**0.5)),
    "cube": lambda scale: families.cube(round(60 * scale ** (1 / 3))),
    "forest": lambda scale: families.forest(round(1_000_000 * scale)),
    "savings": lambda scale: families.savings(round(1000 * scale**0.5)),
} | {shape.__name__: shape for shape in (shuffled, dense, cycle, islands, patient, hubs, walk, ladder)}
