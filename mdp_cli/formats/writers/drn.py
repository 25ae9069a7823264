"""Writing any model in Storm's DRN format."""

import re
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from mdp_cli.formats.checkers.drn import REWARDS_COMMENT, UNNAMED
from mdp_cli.formats.writers.flat import Flat, flatten
from mdp_cli.formats.writers.notes import label_for, losses_note, options_note, stated_settings
from mdp_cli.formats.writers.printing import Written, encode, lines, numbers, texts
from mdp_cli.model import NO_ACTION, Model
from mdp_cli.names import NumberedNames
from mdp_cli.types import Mask

_HEADER = """\
{comment}@type: MDP
@value_type: double
@parameters

@reward_models
{structure}
@nr_states
{states}
@nr_choices
{choices}
@model
"""


def write_drn(model: Model, unstated: frozenset[str]) -> Written:
    flat, paying = flatten(model), _paying(model)
    if paying.any():
        flat = _with_sink(flat, paying)
    count, stated = len(flat.state_rewards), stated_settings(flat.settings, unstated)
    start = np.arange(len(paying)) == 0 if model.start is None else model.start > 0
    labels = {_word(name, " "): mask for name, mask in model.labels.items()} | {"init": start}
    labels = {name: np.pad(mask, (0, count - len(mask))) for name, mask in labels.items()}
    if model.target is not None:
        moved = paying.any() and flat.settings.criterion == "total"  # a target's own reward must count
        target = np.append(model.target & ~paying, True) if moved else model.target
        stated["target"] = label_for(model, target, lambda name: _word(name, " ").lstrip("0123456789"))
        labels[stated["target"]] = np.pad(target, (0, count - len(target)))

    state_lines = texts([f"state {state} [0]" for state in range(count)])
    for name, mask in labels.items():
        state_lines[mask] += f" {name}" if re.fullmatch(r"\w+", name) else f' "{name}"'
    state_lines += _comments(model, count)
    names = [_word(name, "_") for name in model.actions]
    actions = texts([f"\taction {name} [" for name in (*names, UNNAMED)])  # the last is NO_ACTION
    first = flat.amount[flat.offsets[:-1]]  # averaging the differences from it keeps a constant exact
    amounts = first + np.add.reduceat(
        flat.probability * (flat.amount - first[flat.choice]), flat.offsets[:-1]
    )
    loops = (flat.action_ids == NO_ACTION) & ~np.append(paying, False)[flat.owners]
    amounts += np.where(loops, 0, flat.state_rewards[flat.owners])
    opens_state = np.diff(flat.owners, prepend=-1) > 0
    targets = texts([f"\t\t{state} : " for state in range(count)])

    def pieces(part: slice) -> list[Any]:
        at = np.flatnonzero(flat.offsets[flat.choice[part]] == np.arange(part.start, part.stop))
        choice, heads = flat.choice[part][at], np.full(part.stop - part.start, "", object)
        state = np.where(opens_state[choice], state_lines[flat.owners[choice]], "")
        heads[at] = state + actions[flat.action_ids[choice]] + numbers(amounts[choice]) + "]\n"
        return [heads, targets[flat.following[part]], numbers(flat.probability[part]), "\n"]

    header = _HEADER.format(
        comment="" if flat.settings.costs else f"{REWARDS_COMMENT}\n",
        structure=_word(model.options.reward or ("cost" if flat.settings.costs else "reward"), "_"),
        states=count,
        choices=len(flat.owners),
    )
    lost = {
        "the states' names (they are numbered in order)": not isinstance(model.states, NumberedNames),
        "blanks in the actions' names": names != list(model.actions),
        "unequal chances of starting": model.start is not None and np.ptp(model.start[start]) > 1e-12,
        "the final amounts": model.final is not None and model.final.any(),
        "the grid's layout": model.grid,
        "each outcome's own reward (their mean is written)": np.any(flat.amount != first[flat.choice]),
    }
    notes = [f"Terminal states pay their reward on the way to an added state, {count - 1}."] * int(
        paying.any()
    )
    notes += ["The model has no start, so state 0 is labelled init."] * (model.start is None)
    return Written(
        chain([encode(header)], lines(len(flat.choice), pieces)),
        flat.notes + notes + losses_note(model, lost) + options_note(stated),
    )


def _word(name: str, blank: str) -> str:
    """A name as DRN can spell it. Only labels may hold a blank, and they cannot hold a quotation mark."""
    return re.sub(r"[\s\0]", blank, name.replace('"', "'") if blank == " " else name) or "_"


def _paying(model: Model) -> Mask:
    """The terminal states whose own reward counts."""
    if model.state_rewards is None:
        return np.zeros(len(model.states), bool)
    counted = (
        model.target if model.target is not None and model.settings.criterion == "total" else model.terminal
    )
    return np.asarray(counted & (model.state_rewards != 0))


def _with_sink(flat: Flat, paying: Mask) -> Flat:
    """DRN has no terminal states. One that pays does so once, on its way to a last state that only loops."""
    sink, source = len(paying), flat.owners[flat.choice]
    diverted, amount = paying[source], flat.amount
    if flat.settings.criterion == "finite":  # arriving with the last decision must pay too
        arriving = paying[flat.following] & ~diverted
        amount = amount + arriving * flat.settings.discount * flat.state_rewards[flat.following]
        diverted |= arriving
    return replace(
        flat,
        state_rewards=np.append(flat.state_rewards, 0),
        owners=np.append(flat.owners, sink),
        action_ids=np.append(flat.action_ids, NO_ACTION),
        offsets=np.append(flat.offsets, len(amount) + 1),
        choice=np.append(flat.choice, len(flat.owners)),
        following=np.append(np.where(diverted, sink, flat.following), sink),
        probability=np.append(flat.probability, 1),
        amount=np.append(amount, 0),
    )


def _comments(model: Model, count: int) -> Any:
    """The end of each state's line, and the line under it that shows its variables, or else its name."""
    columns = model.states.columns(np.arange(len(model.states)))
    if not columns and isinstance(model.states, NumberedNames):
        return "\n"
    terms = [
        [f"{name}={value}" for value in values.tolist()]
        if values.dtype != object
        else [_word(f"{name}={value}", " ") for value in values.tolist()]
        for name, values in (columns or {"name": texts(list(model.states))}).items()
    ]
    rows = [*map("\t& ".join, zip(*terms, strict=True)), ""]
    return texts([f"\n//[{row}]\n" for row in rows[:count]])
