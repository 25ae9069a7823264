"""Models written as rules, as whole processes: `mdp solve` beside a script of NumPy and QuantEcon.

`rules=large` builds and solves ten million states instead.
"""

import json
import math
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import mdp_cli
from benchmarks.harness import MDP, best_time, heading, process_time, ratio, row, seconds
from mdp_cli import samples

MODELS = Path(__file__).with_name("rules_models")
FAMILIES = ("inventory", "queue", "cube", "forest", "savings")
SETTINGS = {"mpi k=100": ("mpi", "100"), "mpi k=20": ("mpi", "20"), "pi": ("pi", "0")}
AGREEMENT = 2.5e-6  # each side is within 1e-6 of the truth


def peer_time(family, file):
    """The fastest setting and its time. A setting is given up once it has lost."""
    best = math.inf, "none"
    for name, setting in SETTINGS.items():
        command = [sys.executable, "-m", "benchmarks.rules_peer", family, *setting]
        options = {"cwd": MODELS.parents[1], "timeout": min(best[0], 120)}
        try:
            best = min(best, (process_time(command, repeats=2, **options)[0], name))
        except subprocess.TimeoutExpired:
            continue
    command = [sys.executable, "-m", "benchmarks.rules_peer", family, *SETTINGS[best[1]], file]
    subprocess.run(command, check=True, capture_output=True, cwd=MODELS.parents[1])
    return best


def families(names):
    columns = (
        "family",
        "states",
        "of which building (s)",
        "mdp solve (s)",
        "script (s)",
        "its setting",
        "ratio",
    )
    heading("Rules against NumPy and QuantEcon, whole process", *columns)
    for family in names:
        path = MODELS / f"{family}.yaml"
        values = mdp_cli.solve(mdp_cli.load(path)).values
        building, _ = best_time(lambda path=path: mdp_cli.load(path))
        ours, _ = process_time([MDP, "solve", path])
        with tempfile.TemporaryDirectory() as folder:
            theirs, setting = peer_time(family, file := Path(folder, "values.npy"))
            gap = abs(values - np.load(file)).max()
        assert gap <= AGREEMENT, f"{family}: the values differ by {gap}"
        row(family, f"{len(values):,}", *map(seconds, (building, ours, theirs)), setting, ratio(theirs, ours))


def car_rental():
    times = {"gridworld.yaml": math.inf, "car_rental.yaml": math.inf}
    for _ in range(7):  # in turns, so that a busy moment hits both alike
        for name in times:
            elapsed, output = process_time([MDP, "solve", name], repeats=1, cwd=samples.FOLDER)
            assert (b"0.729" if name == "gridworld.yaml" else b"421.4") in output
            times[name] = min(times[name], elapsed)
    heading("Jack's car rental, whole process", "gridworld (s)", "car rental (s)", "ratio")
    row(*map(seconds, times.values()), f"{times['car_rental.yaml'] / times['gridworld.yaml']:.2f}x")


def run_large():
    """The peak is that of the largest child so far, so run this in a process of its own."""
    path = MODELS / "large.yaml"
    elapsed, output = process_time(
        [MDP, "solve", path, "--json", "--state", "a=3162,b=3162"], repeats=1, timeout=600
    )
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
    result = json.loads(output)
    building, model = best_time(lambda: mdp_cli.load(path), repeats=1)
    # Far from the empty edges, the value does not depend on the size but for the cost of holding more.
    [value], small = result["values"].values(), mdp_cli.solve(mdp_cli.load(path, parameters={"top": 400}))
    expected = small.values[-1] - 0.001 * 2 * (3162 - 400) / (1 - 0.9)
    assert result["converged"] and abs(value - expected) <= AGREEMENT, (value, expected)
    columns = "states", "transitions", "of which building (s)", "mdp solve (s)", "peak memory (GiB)"
    heading("Ten million states from rules", *columns)
    sizes = len(model.states), model.process.transition_count
    row(*(f"{size:,}" for size in sizes), seconds(building), seconds(elapsed), f"{peak:.2f}")


def run(*names):
    if names == ("large",):
        return run_large()
    families(names or FAMILIES)
    car_rental()
