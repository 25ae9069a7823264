"""Reading the explicit files of PRISM, and Storm's dialect of them, which has no counts."""

import re
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mdp_cli.errors import InputError, Location
from mdp_cli.files import FileName
from mdp_cli.formats.cells import excerpt
from mdp_cli.formats.checkers.prism_files import Parts, Section, find_parts
from mdp_cli.formats.checkers.shared import (
    CUT_SHORT,
    OBSERVED_NOTE,
    ValuedNames,
    checker_draft,
    checker_settings,
    choose_reward,
    label_masks,
    name_choices,
)
from mdp_cli.formats.checkers.spans import Spans
from mdp_cli.formats.draft import Draft
from mdp_cli.formats.listing import group_outcomes
from mdp_cli.names import NumberedNames
from mdp_cli.outcomes import pair_keys
from mdp_cli.settings import Options
from mdp_cli.types import Floats, Index, Mask

MAX_UNLISTED_STATES = 1_000_000  # beyond those that the lines of a file could name
_TYPES = {2: "DTMC", 3: "MDP", 4: "POMDP"}  # by the number of counts


@dataclass(frozen=True, eq=False)
class _Transitions:
    """An entry per line."""

    type: str
    counted: bool  # PRISM's dialect
    count: int
    lines: Spans
    pairs: Index  # the state and its choice, as one key
    following: Index
    probability: Floats
    names: Spans
    starts: Index


def read(source: FileName, options: Options) -> Draft:
    settings, parts = checker_settings(source, options), find_parts(source)
    table = _read_transitions(parts.sections["transitions"])
    count, notes = table.count, [OBSERVED_NOTE] if table.type == "POMDP" else []
    labels = _read_labels(parts.sections["labels"], count) if "labels" in parts.sections else {}
    if not labels.get("init", np.zeros(0)).any():
        labels["init"] = np.isin(np.arange(count), table.starts if len(table.starts) else 0)
    stuck = _deadlocks(table, labels, notes)

    state = np.append(table.pairs >> 32, stuck)
    keys, first, choice = np.unique(
        np.append(table.pairs, stuck << 32), return_index=True, return_inverse=True
    )
    listed, named = first < len(table.lines), np.zeros(len(keys), np.int32)
    named[listed], names = table.names.cells().take(first[listed]).distinct()
    if not listed.all():
        names = list(dict.fromkeys([*names, ""]))
        named[~listed] = names.index("")
    action_ids, actions = name_choices(keys >> 32, named, names)

    amount = np.zeros(len(state))
    for section in chain(*parts.structures.values()):  # one that is cut short may have lost its name
        _reward_lines(section, table)
    rewards = _chosen_structure(parts, options, source, notes)
    for section in rewards:
        if section.kind == "state rewards":
            amount += _state_rewards(section, table)[state]
        else:
            amount[: len(table.lines)] += _transition_rewards(section, table)
    order = np.argsort(choice, kind="stable")
    following, probability = (
        np.append(table.following, stuck),
        np.append(table.probability, np.ones(len(stuck))),
    )
    outcomes = state[order], action_ids[choice[order]], following[order], probability[order], amount[order]
    return checker_draft(
        source,
        options,
        dict.fromkeys(section.lines.text for section in (*parts.sections.values(), *rewards)),
        settings=settings,
        states=_read_states(parts.sections.get("states"), count),
        actions=actions,
        labels=labels,
        locate_choice=lambda at: (
            table.lines.locate(first[at]) if listed[at] else Location(table.lines.text.name)
        ),
        notes=notes,
        **group_outcomes(count, *outcomes),
    )


def _read_transitions(section: Section) -> _Transitions:
    if not len(section.lines):
        raise InputError("the file is empty", Location(section.lines.text.name))
    top, lines = section.lines[:1], section.lines[1:]
    counts = _counts(top)
    titled = re.search(r"Transitions *\((\w+)\)", section.comments)
    kind = (titled[1] if titled else _TYPES.get(len(counts), top.string(0))).upper()
    if kind not in _TYPES.values() or (counts and kind != _TYPES.get(len(counts))):
        hint = "A .tra file of an MDP or a DTMC starts with its counts, or with the word mdp or dtmc."
        raise InputError(f"'{excerpt(kind)}' is not a supported kind of model", top.locate(0), hint)
    if len(lines) and re.match(r"[\d ]+ [\d.eE/-]+:\d", lines.string(0)):
        raise InputError(
            "the 'rows' form is not supported", lines.locate(0), "Export it without that option."
        )
    initial = lines.startswith("-")
    starts, lines = lines[initial], lines[~initial]
    if counts and counts[1 if kind == "DTMC" else 2] not in (len(lines), len(lines) + len(starts)):
        message = f"the counts say '{top.string(0)}', but {len(lines)} transitions follow"
        raise InputError(message, top.locate(0), CUT_SHORT)
    most = 2 * len(lines) + MAX_UNLISTED_STATES
    top.require(
        np.array([not counts or counts[0] <= most]),
        "the counts '{}' declare far more states than the file lists",
    )

    pairs, following, numbers, names = _entries(lines, kind, counts[0] if counts else most)
    hint = "A transition system with no probabilities is not an MDP."
    lines.require(numbers.filled, "'{}' has no probability", hint)
    if kind == "POMDP" and counts:
        names = names.cut(" ")[1]
    if kind == "DTMC":
        names = Spans(names.text, names.starts, names.starts)  # one choice, whatever its lines are called
    count = counts[0] if counts else int(max(following.max(initial=-1), pairs.max(initial=-1) >> 32)) + 1
    for _ in range(2):
        starts = starts.skip(starts.startswith("-"))
    return _Transitions(
        kind,
        bool(counts),
        count,
        lines,
        pairs,
        following,
        numbers.cells("probability").numbers(),
        names,
        starts.cut(" ")[0].cells("initial state").indices(count),
    )


def _counts(top: Spans) -> list[int]:
    words = top.string(0).split() if len(top) else []
    return list(map(int, words)) if all(word.isdecimal() and len(word) < 20 for word in words) else []


def _entries(lines: Spans, kind: str, count: int) -> tuple[Index, Index, Spans, Spans]:
    """From lines of 'state [choice] next number ...': the pairs, next states, numbers and the rest."""
    word, rest = lines.cut(" ")
    pairs = word.cells("state").indices(count).astype(np.int64) << 32
    if kind != "DTMC":
        word, rest = rest.cut(" ")
        pairs += word.cells("choice").indices(2**31 - 1)
    word, rest = rest.cut(" ")
    return pairs, word.cells("next state").indices(count), *rest.cut(" ")


def _deadlocks(table: _Transitions, labels: dict[str, Mask], notes: list[str]) -> Index:
    """The states with no lines, which get a self-loop."""
    stuck = np.ones(table.count, bool)
    stuck[table.pairs >> 32] = False
    if not stuck.any():
        return np.flatnonzero(stuck)
    if not table.counted:  # nothing else would show that the last lines are lost
        last = int(table.pairs.max()) >> 32
        unlabelled = ~np.any([mask[last + 1 :] for mask in labels.values()], axis=0)
        if unlabelled.any():
            message = (
                f"the transitions stop at state {last}, but state {last + 1 + unlabelled.argmax()} has none"
            )
            hint = "The file seems to be cut short. If not, give that state a self-loop."
            raise InputError(message, table.lines.locate(-1), hint)
    labels["deadlock"] = labels.get("deadlock", stuck) | stuck
    notes.append(f"States with no transitions are deadlocks, and loop for ever: {stuck.sum():,} of them.")
    return np.flatnonzero(stuck)


def _read_labels(section: Section, count: int) -> dict[str, Mask]:
    lines, location = section.lines, Location(section.lines.text.name)
    if storm := re.search(rb"#DECLARATION([^#]*)#END", lines.text.data):
        declared = {name: name for name in storm[1].decode().split()}
        states, carried = lines[lines.starts >= storm.end()].cut(" ")
    else:
        declared = dict(re.findall(r'(\d{1,9}) *= *"([^"]*)"', lines.string(0) if len(lines) else ""))
        if not declared:
            raise InputError('expected the names of the labels, such as 0="init" 1="deadlock"', location)
        states, carried = lines[1:].cut(":")
    cells = carried.cells()
    codes, texts = cells.distinct()
    known = np.array([set(text.split()) <= declared.keys() for text in texts], bool)
    cells.require(known[codes], "'{}' holds a label that is not declared")
    names = [[declared[word] for word in text.split()] for text in texts]
    members = states.cells("state").indices(count)
    return label_masks(count, members, codes, [*names, list(declared.values())], location)


def _read_states(section: Section | None, count: int) -> NumberedNames:
    if section is None:
        return NumberedNames(count)
    numbers, values = section.lines[1:].cut(":")
    if not np.array_equal(numbers.cells("state").numbers(), np.arange(count)):
        message = f"expected the variables' names, then states 0 to {count - 1} in order"
        raise InputError(message, Location(section.lines.text.name), CUT_SHORT)
    variables = [name.strip() for name in section.lines.string(0).strip("()").split(",")] if count else []
    inside = values.enclosed("(", ")")[0]
    return ValuedNames(count, variables, lambda at: [text.split(",") for text in inside[at].strings()])


def _chosen_structure(parts: Parts, options: Options, source: FileName, notes: list[str]) -> list[Section]:
    names = list(parts.structures)
    chosen = choose_reward(names, options, source)
    name = parts.named_structure if chosen is None else names[chosen]
    if name is None and len(names) != 1 and (options.criterion or "").lower() != "reach":
        several = f"The first reward structure is used. --reward chooses among {', '.join(names)}."
        notes.append(several if names else "No file of rewards was found beside the model.")
    return parts.structures[name or names[0]] if names else []


def _reward_lines(section: Section, table: _Transitions) -> Spans:
    if not table.counted:
        return section.lines
    top, lines = section.lines[:1], section.lines[1:]
    if (counts := _counts(top))[:1] != [table.count] or len(lines) != counts[min(len(counts) - 1, 2)]:
        location = top.locate(0) if len(top) else Location(lines.text.name)
        message = f"the counts at the top do not match {table.count} states and {len(lines)} rewards"
        raise InputError(message, location, CUT_SHORT)
    return lines


def _state_rewards(section: Section, table: _Transitions) -> Floats:
    states, amounts = _reward_lines(section, table).cut(" ")
    rewards = np.zeros(table.count)
    rewards[states.cells("state").indices(table.count)] = amounts.cells("reward").numbers()
    return rewards


def _transition_rewards(section: Section, table: _Transitions) -> Floats:
    """The reward of each line of the transitions."""
    lines = _reward_lines(section, table)
    pairs, following, amounts, _ = _entries(lines, table.type, table.count)
    choices = np.unique(np.append(table.pairs, pairs), return_inverse=True)[1]
    keys = pair_keys(choices, np.append(table.following, following))
    known, wanted = np.split(np.unique(keys, return_inverse=True)[1], [len(table.pairs)])
    lines.require(np.isin(wanted, known, kind="table"), "the model has no transition for '{}'")
    rewards = np.zeros(len(keys))
    rewards[wanted] = amounts.cells("reward").numbers()
    return rewards[known]
