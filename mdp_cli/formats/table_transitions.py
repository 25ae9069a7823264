"""A table's transitions, nested or in rows or in a CSV file, as one entry per outcome."""

from bisect import bisect_right
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np

from mdp_cli.errors import MOST_PROBLEMS, Location, Problems
from mdp_cli.formats.distributions import printed_rounding
from mdp_cli.formats.document import Keys, Node
from mdp_cli.formats.header import COST, PLAIN, REWARD, Header
from mdp_cli.formats.header_parameters import named_file
from mdp_cli.formats.table_columns import Coded, Columns, distinct, read_rows
from mdp_cli.formats.text import as_printed, plain_number
from mdp_cli.outcomes import pair_keys
from mdp_cli.types import Floats, Index, Mask

NEXT_KEYS, FROM_KEYS = Keys("to next next_state"), Keys("from state")
OUTCOME_KEYS = NEXT_KEYS + Keys("p prob probability", "rate", "reward rewards", "cost costs")
EVENT_KEYS = FROM_KEYS + OUTCOME_KEYS
ROW_KEYS = FROM_KEYS + Keys("action") + OUTCOME_KEYS
_MARKERS = frozenset(
    case(word).replace("_", gap)
    for word in (*NEXT_KEYS.spellings, "next_State")
    for case in (str, str.upper, str.title, str.capitalize)
    for gap in ("_", "-", " ", "")
)


@dataclass(kw_only=True)
class Entries:
    state: Coded  # its texts include states that are listed with no transitions
    action: Coded
    following: Coded
    weight: Floats  # a probability or a rate
    amounts: dict[str, Floats]  # by kind
    locate: Callable[[int], Location]
    rounding: Callable[[int], float]  # how far the choice of this entry may miss 1, by its digits as typed
    locate_choice: Callable[[int], Location]
    # What a CSV file says of states, in the order of `following.texts`.
    terminal: Mask | None = None
    state_amounts: dict[str, Floats] = field(default_factory=dict)
    labels: dict[str, Mask] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_transitions(node: Node, header: Header, declared: Container[str], problems: Problems) -> Entries:
    """`declared` holds the names of states that other keys declare."""
    if node.is_scalar:
        return _from_file(node, header)
    if node.is_mapping:
        return _Nested(node, header, declared, problems).entries()
    layout = ("from", "action", "to", _weight_key(header), PLAIN)
    columns = read_rows(node, ROW_KEYS, [layout[:4], layout], problems)
    return _entries(columns, _required(columns, "from"), _required(columns, "action"), header)


def read_events(node: Node, header: Header, problems: Problems) -> Entries:
    """Entries with no action. One with no state happens in every state."""
    if not header.continuous:
        raise node.error("'events' need continuous time", "Add 'time: continuous'.")
    if not node.is_list:
        raise node.expected("a list such as [{from: up, to: down, rate: 0.1}]")
    layout = ("from", "to", "rate", PLAIN)
    columns = read_rows(node, EVENT_KEYS, [layout[:3], layout], problems)
    return _entries(columns, columns.names("from"), columns.names("action"), header)


def _weight_key(header: Header) -> str:
    return "rate" if header.continuous else "p"


def _report(columns: Columns, wrong: Mask, message: str, hint: str | None = None) -> None:
    for entry in np.flatnonzero(wrong)[:MOST_PROBLEMS].tolist():
        columns.problems.add(message, columns.node(entry).location, hint)


def _required(columns: Columns, name: str) -> Coded:
    coded = columns.names(name)
    if (missing := coded.codes < 0).any():
        if not columns.problems.found:  # a misspelt key has been reported already
            _report(columns, missing, f"'{name}' is missing here")
        columns.problems.raise_any()
    return coded


def _entries(columns: Columns, state: Coded, action: Coded, header: Header) -> Entries:
    following = _required(columns, "to")
    numbers = {key: columns.numbers(key, header.constants) for key in ("p", "rate", REWARD, COST, PLAIN)}
    p, rate = (np.full(columns.length, np.nan) if n is None else n for n in (numbers["p"], numbers["rate"]))
    if header.continuous:
        _report(columns, np.isnan(rate), "in continuous time an outcome needs a 'rate', and has no 'p'")
        _report(columns, ~np.isnan(rate) & ~np.isnan(p), "in continuous time an outcome has no 'p'")
    else:
        _report(
            columns, ~np.isnan(rate), "a 'rate' needs continuous time", "Add 'time: continuous', or use 'p'."
        )
    weight = np.where(np.isnan(rate), 0, rate) if header.continuous else np.where(np.isnan(p), 1, p)
    typed = columns.values.get("p")

    @cache
    def choices() -> tuple[Index, Index, Index]:
        keys = pair_keys(state.codes, action.codes)
        order = np.argsort(keys, kind="stable")
        return keys, order, keys[order]

    def rounding(entry: int) -> float:
        keys, order, ordered = choices()
        first, last = ordered.searchsorted([keys[entry], keys[entry] + 1]).tolist()
        siblings = [at for at in order[first:last].tolist() if weight[at]]
        return printed_rounding(as_printed(typed and typed[at], weight[at]) for at in siblings)

    def locate(entry: int) -> Location:
        return columns.node(entry).location

    return Entries(
        state=state,
        action=action,
        following=following,
        weight=weight,
        amounts=stated_amounts(numbers),
        locate=locate,
        locate_choice=locate,
        rounding=rounding,
    )


def stated_amounts(numbers: dict[str, Floats | None]) -> dict[str, Floats]:
    """The kinds of amount that occur, with 0 for the rows that state none."""
    found = ((kind, numbers.get(kind)) for kind in (REWARD, COST, PLAIN))
    return {kind: np.where(np.isnan(each), 0, each) for kind, each in found if each is not None}


class _Nested:
    """state -> action -> outcomes. An outcome is either a mapping, or a next state and its weight."""

    def __init__(self, node: Node, header: Header, declared: Container[str], problems: Problems) -> None:
        self._node, self._header, self._declared, self._problems = node, header, declared, problems
        self._states: list[str] = list(node.value)
        self._actions: list[str] = []  # of each choice
        self._state_ends: list[int] = []  # among the choices
        self._choice_ends: list[int] = []  # among the entries
        self._mappings: list[dict[str, Any]] = []
        self._following: list[Any] = []
        self._weights: list[Any] = []

    def entries(self) -> Entries:
        for state, actions in self._node.value.items():
            if type(actions) is dict:
                self._actions += actions
                self._add_choices(state, actions)
            elif actions and not self._node.child(state).is_null:
                with self._problems.catching():
                    raise self._node.child(state).expected("actions, each as 'name: outcomes'")
            self._state_ends.append(len(self._actions))

        columns = Columns(len(self._following), OUTCOME_KEYS, self._outcome_node, self._problems)
        if any(self._following) or not any(self._mappings):
            columns.add("to", self._following)
            columns.add(_weight_key(self._header), self._weights)
        if any(self._mappings):
            columns.add_mappings(self._mappings)
        sizes = np.diff(self._choice_ends, prepend=0).astype(int)
        owners = np.repeat(np.arange(len(self._states)), np.diff(self._state_ends, prepend=0).astype(int))
        codes, actions = distinct(self._actions)
        state, action = Coded(owners.repeat(sizes), self._states), Coded(codes.repeat(sizes), actions)
        entries = _entries(columns, state, action, self._header)
        entries.locate_choice = lambda entry: self._choice_node(entry)[0].location
        return entries

    def _add_choices(self, state: str, actions: dict[str, Any]) -> None:
        following, weights, mappings = self._following, self._weights, self._mappings
        for action, outcomes in actions.items():
            kind = type(outcomes)
            if kind is dict and outcomes and (_MARKERS.isdisjoint(outcomes) or self._are_states(outcomes)):
                following += outcomes
                weights += outcomes.values()
                mappings += repeat({}, len(outcomes))
                if None in outcomes.values():
                    self._missing_weight(self._node.child(state).child(action))
            elif outcomes and (kind is dict or (kind is list and set(map(type, outcomes)) == {dict})):
                listed = [outcomes] if kind is dict else outcomes
                mappings += listed
                following += repeat(None, len(listed))
                weights += repeat(None, len(listed))
            else:
                target, weight = self._lone_outcome(self._node.child(state).child(action), state)
                following.append(target)
                weights.append(weight)
                mappings.append({})
            self._choice_ends.append(len(following))

    def _are_states(self, outcomes: dict[str, Any]) -> bool:
        """Whether a mapping with the key `to` or `next` is a distribution over states with such names."""

        def is_state(name: Any) -> bool:
            return isinstance(name, str) and (name in self._node.value or name in self._declared)

        return all(map(is_state, outcomes)) and not any(
            is_state(outcomes[key]) and plain_number(outcomes[key]) is None
            for key in _MARKERS & outcomes.keys()
        )

    def _lone_outcome(self, node: Node, state: str) -> tuple[str, str | None]:
        if node.is_scalar:
            return node.text(), None
        if node.value or not self._header.continuous:
            hint = "Write a next state, {state: probability, ...}, or a list of {to: state, p: probability}."
            fault = "has outcomes that are not mappings" if node.value else "has no outcome"
            self._problems.add(f"state '{state}', action '{node.key}' {fault}", node.location, hint)
        return state, "0"

    def _missing_weight(self, node: Node) -> None:
        name, child = next((name, child) for name, child in node.items() if child.value is None)
        hint = "Write 'state: probability', with a space after the colon and a point in the decimals."
        self._problems.add(f"'{name}' has no probability", child.location, hint)

    def _choice_node(self, entry: int) -> tuple[Node, int]:
        """Also the entry's position among its outcomes."""
        choice = bisect_right(self._choice_ends, entry)
        state = self._states[bisect_right(self._state_ends, choice)]
        first = self._choice_ends[choice - 1] if choice else 0
        return self._node.child(state).child(self._actions[choice]), entry - first

    def _outcome_node(self, entry: int) -> Node:
        node, position = self._choice_node(entry)
        if self._following[entry] is None:
            return node.child(position) if node.is_list else node
        return node.child(self._following[entry]) if node.is_mapping and node.value else node


def _from_file(node: Node, header: Header) -> Entries:
    from mdp_cli.formats import csv_tables

    table = csv_tables.read_transitions(named_file(node, header.folder), header.constants.evaluate_number)
    listed = table.states[: int(table.state.max(initial=-1)) + 1]
    return Entries(
        state=Coded(table.state, listed),
        action=Coded(table.action, table.actions),
        following=Coded(table.following, table.states),
        weight=table.probability,
        amounts=stated_amounts({REWARD: table.reward, COST: table.cost}),
        locate=table.locate,
        locate_choice=table.locate,
        rounding=lambda entry: table.rounding(int(table.state[entry]), int(table.action[entry])),
        terminal=table.terminal,
        state_amounts=stated_amounts({REWARD: table.state_reward, COST: table.state_cost}),
        labels=table.labels,
        notes=table.notes,
    )
