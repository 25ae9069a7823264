"""From a CSV, DRN or .npz file to a validated model, and the time to write each format."""

import csv
import tempfile
from collections import deque
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

import mdp_cli as mdp
from benchmarks.harness import best_time, heading, ratio, row, seconds
from mdp_cli.names import ListedNames

SIZES = (200_000, 2_000_000)
KINDS = ("short numbers", "17 digits", "named states")
ACTIONS, SUCCESSORS = 4, 5
OPTIONS = {"discount": 0.9, "objective": "maximize"}


def random_model(transitions, kind):
    """Random successors. Numbers are short, as people type them, unless they have all 17 digits."""
    rng = np.random.default_rng(transitions)
    pairs = transitions // SUCCESSORS
    states = pairs // ACTIONS
    steps = rng.integers(1, states // SUCCESSORS, (pairs, SUCCESSORS))
    successors = (rng.integers(states, size=(pairs, 1)) + steps.cumsum(axis=1)) % states
    if kind != "17 digits":
        weights = rng.permuted(np.tile([0.5, 0.25, 0.125, 0.0625, 0.0625], (pairs, 1)), axis=1)
        rewards = rng.integers(10, size=pairs)
    else:
        weights, rewards = rng.dirichlet(np.ones(SUCCESSORS), pairs), rng.random(pairs)
    offsets = np.arange(0, transitions + 1, SUCCESSORS)
    matrix = sparse.csr_array((weights.ravel(), successors.ravel(), offsets), shape=(pairs, states))
    model = mdp.from_pairs(matrix, rewards, np.arange(pairs) // ACTIONS, **OPTIONS)
    names = ListedNames([f"shelf={state // 100},stock={state % 100}" for state in range(states)])
    return replace(model, states=names) if kind == "named states" else model


def check_same(model, loaded):
    def backup(process):
        return process.rewards + (process.matrix @ np.sin(np.arange(process.state_count)))[process.rows]

    np.testing.assert_allclose(backup(loaded.process), backup(model.process), rtol=0, atol=1e-13)


def bare_csv_pass(path):
    with open(path, newline="") as file:
        deque(csv.reader(file), maxlen=0)


def storm_load(path):
    import stormpy

    return stormpy.build_model_from_drn(str(path))


def check_storm_agrees(model, path):
    import stormpy

    formula = stormpy.parse_properties("Rmax=? [C<=5]")[0]
    result = stormpy.model_checking(storm_load(path), formula, only_initial_states=False)
    theirs = [result.get_value(state) for state in range(len(model.states))]
    ours = np.zeros(len(model.states))
    for _ in range(5):
        process = model.process
        ours = np.maximum.reduceat(
            process.rewards + (process.matrix @ ours)[process.rows], process.offsets[:-1]
        )
    np.testing.assert_allclose(theirs, ours, rtol=1e-9)


def time_reading(model, path, peer):
    ours, loaded = best_time(lambda: mdp.load(path, **OPTIONS), repeats=5)
    check_same(model, loaded)
    if peer is None:
        return seconds(ours), "", "", ""
    theirs = best_time(lambda: peer[1](path))[0]
    return seconds(ours), peer[0], seconds(theirs), ratio(theirs, ours)


def run():
    peers = {"csv": ("a bare pass of csv.reader", bare_csv_pass), "drn": ("stormpy", storm_load), "npz": None}
    writes = []
    heading(
        "File to validated model", "format", "transitions", "content", "mdp (s)", "peer", "peer (s)", "ratio"
    )
    with tempfile.TemporaryDirectory() as folder:
        for transitions in SIZES:
            for kind in KINDS:
                model, times = random_model(transitions, kind), []
                for name in ("yaml", "json", *peers):
                    path = Path(folder, f"model.{name}")
                    times.append(best_time(partial(mdp.save, model, path), repeats=2, budget=1)[0])
                    if name in peers:
                        row(name, f"{transitions:,}", kind, *time_reading(model, path, peers[name]))
                if transitions == SIZES[0]:
                    check_storm_agrees(model, Path(folder, "model.drn"))
                writes.append((f"{transitions:,}", kind, *map(seconds, times)))
    heading("Writing a model (s)", "transitions", "content", "yaml", "json", *peers)
    for cells in writes:
        row(*cells)
