"""Timing and tables, shared by the suites."""

import math
import subprocess
import sys
import time
from pathlib import Path

MDP = str(Path(sys.executable).with_name("mdp"))


def best_time(job, repeats=3, budget=5.0):
    """The shortest of a few runs, and the last answer. Repeats stop once `budget` seconds are spent."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        started = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - started)
    return min(times), answer


def process_time(command, repeats=3, budget=5.0, **options):
    """The same for a whole process, and its standard output."""
    return best_time(
        lambda: subprocess.run(command, check=True, capture_output=True, **options).stdout, repeats, budget
    )


def seconds(value):
    return f"{value:.3g}" if math.isfinite(value) else "over the cap"


def ratio(theirs, ours):
    return f"{theirs / ours:.1f}x"


def heading(title, *columns):
    """Starts a Markdown table. Rows print as they are measured."""
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
