"""What `mdp check` reports."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mdp_cli.analysis.structure import Structure
from mdp_cli.model import Model
from mdp_cli.report.records import model_record, state_columns
from mdp_cli.report.summary import describe_criterion
from mdp_cli.report.text import Screen, counted
from mdp_cli.report.writers import Batch, ByName, batches, plain
from mdp_cli.types import Mask

_MOST_NAMED = 6


def _sizes(model: Model) -> dict[str, int]:
    terminal = int(model.terminal.sum())
    return {
        "states": len(model.states),
        "terminal_states": terminal,
        "actions": len(model.actions),
        "state_action_pairs": model.process.choice_count - terminal,
        "transitions": model.process.transition_count,
    }


def structure_record(found: Structure, file: Path | None = None) -> dict[str, Any]:
    model = found.model
    looping = np.flatnonzero(found.loops >= 0)
    return {
        **model_record(model, file),
        **_sizes(model),
        "labels": {label: int(states.sum()) for label, states in model.labels.items()},
        "unreachable": model.states.take(np.flatnonzero(found.unreachable)),
        "dead_ends": model.states.take(np.flatnonzero(found.dead_ends)),
        "at_risk": model.states.take(np.flatnonzero(found.at_risk)),
        "loop_count": found.loop_count,
        "loops": ByName(model.states, looping, found.loops[looping]),
    }


def structure_rows(found: Structure) -> Iterator[Batch]:
    model = found.model
    for states in batches(np.arange(len(model.states))):
        yield state_columns(model, states) | {
            "terminal": model.terminal[states],
            "unreachable": found.unreachable[states],
            "dead_end": found.dead_ends[states],
            "at_risk": found.at_risk[states],
            "loop": [None if loop < 0 else loop for loop in found.loops[states].tolist()],
        }


def structure_lines(found: Structure, screen: Screen, everything: bool) -> Iterator[str]:
    model = found.model
    yield from screen.wrap(f"{model.name or 'The model'} is valid.")
    yield ""
    yield from screen.entries(_facts(model) | _findings(found, None if everything else _MOST_NAMED))


def _facts(model: Model) -> dict[str, str]:
    sizes, process = _sizes(model), model.process
    stored, ends = len(process.data), sizes["terminal_states"]
    parameters = {
        name: "[...]" if np.iterable(value) else f"{plain(value)}" for name, value in model.parameters.items()
    }
    return {
        "Objective": describe_criterion(model),
        "States": f"{sizes['states']:,}, of which {f'{ends:,}' if ends else 'none'} terminal",
        "Variables": ", ".join(model.states.columns(np.arange(0))),
        "Actions": f"{sizes['actions']:,}, in {counted(sizes['state_action_pairs'], 'state-action pair')}",
        "Transitions": f"{sizes['transitions']:,}"
        + (f", stored as {stored:,}" if 2 * stored < sizes["transitions"] else ""),
        "Parameters": ", ".join(f"{name}={value.removesuffix('.0')}" for name, value in parameters.items()),
        "Labels": ", ".join(f"{label} ({int(states.sum()):,})" for label, states in model.labels.items()),
    }


def _findings(found: Structure, most: int | None) -> dict[str, str]:
    model = found.model

    def named(states: Mask, meaning: str) -> str:
        indices = np.flatnonzero(states)
        names = model.states.take(indices[:most]) + ["..."] * (len(indices) > len(indices[:most]))
        return f"{counted(len(indices), 'state')} {meaning}: {'; '.join(names)}" if names else "none"

    findings = {}
    if model.start is not None:
        findings["Unreachable"] = named(found.unreachable, "that no policy reaches from the start")
    if model.terminal.any():
        goal = "a terminal state" if model.target is None else "the target"
        findings["Dead ends"] = named(found.dead_ends, f"that cannot reach {goal}")
        if found.at_risk.any():
            findings["At risk"] = named(found.at_risk, f"from which no policy is sure to reach {goal}")
    where = f"in {counted(found.loop_count, 'set')} where a policy can stay for ever"
    findings["Loops"] = named(found.loops >= 0, where)
    return findings
