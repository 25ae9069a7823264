"""The backup against the memory's bandwidth, the second thread, peak memory, and the first compilation."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import mdp_cli as mdp
from benchmarks import criteria
from benchmarks.families import FAMILIES
from benchmarks.harness import best_time, heading, row, seconds
from mdp_cli.engine.bellman import backup
from mdp_cli.engine.threads import using_threads

FIRST_RUN = """import mdp_cli as mdp, sys, time
from benchmarks import criteria, families
def model(name):
    if name in criteria.CASES:
        return criteria.CASES[name]()[1]
    pairs = families.FAMILIES[name]()
    return lambda: criteria.build(pairs, discount=pairs.discount)
def once(builders):
    started = time.perf_counter()
    for build in builders:
        mdp.solve(build())
    return time.perf_counter() - started
builders = [model(name) for name in sys.argv[1:]]
print(once(builders) - once(builders))"""


def discounted_model(pairs):
    return criteria.build(pairs, discount=pairs.discount)


def own_bytes(model):
    return sum(array.nbytes for array in model.process.arrays)


def read_bandwidth(threads):
    """Bytes a second through NumPy's vectorised maximum, on far more than any cache holds."""
    parts = np.split(np.ones(2**26, np.int64), threads)
    with ThreadPoolExecutor(threads) as pool:
        return 2**29 / best_time(lambda: list(pool.map(np.max, parts)), repeats=9)[0]


def bandwidth():
    heading("The backup on garnet", "threads", "time (ms)", "GB/s", "memory (GB/s)", "share", "gain")
    pairs = FAMILIES["garnet"]()
    model = discounted_model(pairs)
    values, times = mdp.solve(model).values, []
    for threads in 1, 2:
        with using_threads(threads):
            times.append(best_time(lambda: backup(model.process, pairs.discount, values), repeats=15)[0])
        ours, most = own_bytes(model) / times[-1], read_bandwidth(threads)
        rates = f"{ours / 1e9:.1f}", f"{most / 1e9:.1f}", f"{ours / most:.0%}"
        row(threads, f"{1000 * times[-1]:.1f}", *rates, f"{times[0] / times[-1]:.2f}x")


def memory():
    heading("Peak memory of a solve, the model included", "model", "its arrays (MB)", "peak (MB)", "ratio")
    builders = {name: partial(discounted_model, family()) for name, family in FAMILIES.items()}
    for name, build in (builders | dict(case()[:2] for case in criteria.CASES.values())).items():
        mdp.solve(build())
        model = build()
        tracemalloc.start()  # sees NumPy's arrays, but not SuperLU's factors
        mdp.solve(model)
        own, peak = own_bytes(model), own_bytes(model) + tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(name, f"{own / 1e6:.1f}", f"{peak / 1e6:.1f}", f"{peak / own:.1f}x")


def compilation():
    heading("Compiling, on the first run only", "models", "time (s)")
    for names in ["garnet"], ["total"], [*FAMILIES, "total", "average", "finite"]:
        with tempfile.TemporaryDirectory() as empty:
            command, env = [sys.executable, "-c", FIRST_RUN, *names], os.environ | {"NUMBA_CACHE_DIR": empty}
            row(", ".join(names), seconds(float(subprocess.check_output(command, env=env))))


def run(*names):
    for part in bandwidth, memory, compilation:
        if not names or part.__name__ in names:
            part()
