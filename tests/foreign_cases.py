"""Helpers for the tests of other people's formats."""

import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from mdp_cli import InputError, load
from mdp_cli.formats import cells


@pytest.fixture(params=["python", "arrow"])
def either_path(request, tmp_path, monkeypatch):
    """Runs a test in an empty folder, on the code for short files and on that for long ones."""
    import pyarrow  # noqa: F401

    monkeypatch.setattr(cells, "ARROW_FROM", 50 if request.param == "arrow" else 10**12)
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def read(name, content, **options):
    return load(write(name, content), **options)


def refusal(name, content, **options):
    with pytest.raises(InputError) as caught:
        read(name, content, **options)
    return str(caught.value)


def table(model):
    """{state: {action: (mean amount, {next state: probability})}}. A terminal state gives its own amount."""
    process, found = model.process, {}
    amounts = [round(model.settings.sign * reward, 10) for reward in process.rewards.tolist()]
    for choice, state in enumerate(process.owners.tolist()):
        if model.terminal[state]:
            found[model.states[state]] = amounts[choice]
            continue
        row = slice(*process.indptr[process.rows[choice] :][:2])
        chances = zip(model.states.take(process.indices[row]), process.data[row].tolist(), strict=True)
        action = model.actions[model.actions_of(np.array([choice]))[0]]
        entry = amounts[choice], {name: round(chance, 10) for name, chance in chances}
        found.setdefault(model.states[state], {})[action] = entry
    return found


def members(model):
    return {name: np.flatnonzero(mask).tolist() for name, mask in model.labels.items()}


def notes(model):
    return " ".join(model.notes)


@contextmanager
def within_memory(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
    finally:
        tracemalloc.stop()
