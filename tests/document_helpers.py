"""Reading a model from text, and seeing what it holds. Files are written to the working folder."""

from pathlib import Path

import numpy as np
import pytest

from mdp_cli import InputError, load

in_a_folder = pytest.mark.usefixtures("mdp")


def saved(text, name):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def read(text, name="m.yaml", **options):
    return load(saved(text, name), **options)


def listing(model):
    """{state: {action: (amount with R(s), {next: probability})}}, or R(s) alone for a terminal state."""
    process, found = model.process, {}
    matrix = process.matrix.toarray()
    for state, name in enumerate(model.states):
        choices = np.arange(*process.offsets[state : state + 2])
        amounts = [round(float(model.settings.sign * r), 12) for r in process.rewards[choices]]
        if model.terminal[state]:
            found[name] = amounts[0]
            continue
        rows = [
            {model.states[at]: round(float(row[at]), 12) for at in np.flatnonzero(row)}
            for row in matrix[process.rows[choices]]
        ]
        actions = model.actions.take(model.actions_of(choices))
        found[name] = dict(zip(actions, zip(amounts, rows, strict=True), strict=True))
    return found


def by_state(model, numbers):
    return {name: number for name, number in zip(model.states, numbers.tolist(), strict=True) if number}


def problems_of(job, *arguments, **options):
    with pytest.raises(InputError) as refusal:
        job(*arguments, **options)
    return refusal.value.problems


def assert_says(problem, place, *words):
    """`place` is 'file:line', and the message and its hint hold the words."""
    assert str(problem.location) == place, str(problem)
    assert [word for word in words if word not in str(problem)] == [], str(problem)


def assert_refused(text, line, *words, name="m.yaml", **options):
    place = name if line is None else f"{name}:{line}"
    assert_says(problems_of(read, text, name, **options)[0], place, *words)
