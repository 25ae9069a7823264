"""`python -m benchmarks.rules_peer FAMILY METHOD K [FILE]`: the script that rules are measured against.

It builds a family's arrays with NumPy and solves them with QuantEcon. FILE receives the values.
"""

import sys

import numpy as np
from quantecon.markov import DiscreteDP

from benchmarks.families import FAMILIES


def solve(family, method, sweeps, file=None):
    pairs = FAMILIES[family]()
    actions = np.arange(len(pairs.states)) - np.searchsorted(pairs.states, pairs.states)
    model = DiscreteDP(pairs.rewards, pairs.transitions, pairs.discount, pairs.states, actions)
    values = model.solve(method, epsilon=2e-6, k=int(sweeps), max_iter=10**8).v
    print(values[:20])
    if file:
        np.save(file, values)


if __name__ == "__main__":
    solve(*sys.argv[1:])
