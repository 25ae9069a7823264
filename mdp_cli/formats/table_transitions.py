"""A table's transitions, nested or in rows or in a CSV file, as one entry per outcome."""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from mdp_cli.engine.process import offsets_of
from mdp_cli.errors import MOST_PROBLEMS, Location, Problems
from mdp_cli.formats.distributions import printed_rounding
from mdp_cli.formats.document import DECIMAL_COMMA, Keys, Node
from mdp_cli.formats.header import COST, PLAIN, REWARD, Header
from mdp_cli.formats.header_parameters import named_file
from mdp_cli.formats.table_columns import Coded, Columns, distinct, read_rows
from mdp_cli.formats.text import as_printed, plain_number
from mdp_cli.outcomes import pair_keys
from mdp_cli.types import Floats, Index, Mask

NEXT_KEYS, FROM_KEYS = Keys("to next next_state"), Keys("from state")
_NUMBER_KEYS = Keys("p prob probability", "rate", "reward rewards", "cost costs")
OUTCOME_KEYS = Keys("to next next_state state") + _NUMBER_KEYS
EVENT_KEYS = FROM_KEYS + NEXT_KEYS + _NUMBER_KEYS
ROW_KEYS = FROM_KEYS + Keys("action") + NEXT_KEYS + _NUMBER_KEYS
# The spellings that tell one outcome from a distribution, as a set that is quick to test against.
_MARKERS = frozenset(
    case(word).replace("_", gap)
    for word in (*OUTCOME_KEYS.spellings, "next_State")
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
    entries = _entries(columns, _required(columns, "from"), _required(columns, "action"), header)
    if PLAIN in entries.amounts and not header.continuous and not entries.weight.all():
        _check_decimal_commas(columns, entries)
    return entries


def _check_decimal_commas(columns: Columns, entries: Entries) -> None:
    """[a, go, b, 0,5] reads as the probability 0 and the reward 5."""
    choice = np.unique(pair_keys(entries.state.codes, entries.action.codes), return_inverse=True)[1]
    is_empty = np.bincount(choice, entries.weight != 0)[choice] == 0
    for entry in np.flatnonzero(is_empty & (entries.amounts[PLAIN] > 0))[:1].tolist():
        subject = f"state '{entries.state.name(entry)}', action '{entries.action.name(entry)}'"
        message = f"{subject}: the probabilities sum to 0, not 1"
        columns.problems.add(message, entries.locate(entry), DECIMAL_COMMA)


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
    """state -> action -> outcomes, which are either {next state: weight} or a list of mappings."""

    def __init__(self, node: Node, header: Header, declared: Container[str], problems: Problems) -> None:
        self._node, self._header, self._declared, self._problems = node, header, declared, problems
        self._states: list[str] = list(node.value)
        by_state = [
            actions if type(actions) is dict else self._no_actions(state)
            for state, actions in node.value.items()
        ]
        self._owners = np.repeat(np.arange(len(by_state)), _lengths(by_state))  # of each choice
        self._actions: list[str] = list(chain.from_iterable(by_state))
        self._choices: list[Any] = [
            outcomes
            if type(outcomes) is dict and outcomes and _MARKERS.isdisjoint(outcomes)
            else self._tidied(outcomes, choice)
            for choice, outcomes in enumerate(chain.from_iterable(map(dict.values, by_state)))
        ]
        self._offsets = offsets_of(_lengths(self._choices))

    def entries(self) -> Entries:
        columns = Columns(int(self._offsets[-1]), OUTCOME_KEYS, self._outcome_node, self._problems)
        items, forms = list(chain.from_iterable(self._choices)), set(map(type, self._choices))
        if forms == {list}:
            columns.add_mappings(items)
        elif list in forms:
            weights = (each.values() if type(each) is dict else [None] * len(each) for each in self._choices)
            self._add_weighted(columns, [None if type(item) is dict else item for item in items], weights)
            columns.add_mappings([item if type(item) is dict else {} for item in items])
        else:
            self._add_weighted(columns, items, map(dict.values, self._choices))
        sizes, (codes, actions) = np.diff(self._offsets), distinct(self._actions)
        state, action = Coded(self._owners.repeat(sizes), self._states), Coded(codes.repeat(sizes), actions)
        entries = _entries(columns, state, action, self._header)
        entries.locate_choice = lambda entry: self._choice_node(self._choice_of(entry)).location
        return entries

    def _add_weighted(self, columns: Columns, following: list[Any], weights: Iterable[Iterable[Any]]) -> None:
        typed = list(chain.from_iterable(weights))
        if not all(typed):
            for entry, (name, weight) in enumerate(zip(following, typed, strict=True)):
                if name is not None and weight is None:
                    hint = "Write 'state: probability', with a space after the colon and a point in decimals."
                    self._problems.add(f"'{name}' has no probability", columns.node(entry).location, hint)
        columns.add("to", following)
        columns.add(_weight_key(self._header), typed)

    def _no_actions(self, state: str) -> dict[str, Any]:
        if self._node.value[state] and not self._node.child(state).is_null:
            with self._problems.catching():
                raise self._node.child(state).expected("actions, each as 'name: outcomes'")
        return {}

    def _tidied(self, outcomes: Any, choice: int) -> Any:
        """Outcomes written in any other way, in one of the two forms."""
        if outcomes and type(outcomes) is dict:
            return outcomes if self._are_states(outcomes) else [outcomes]
        if outcomes and type(outcomes) is list and set(map(type, outcomes)) == {dict}:
            return outcomes
        if isinstance(outcomes, str | bool):
            return [{"to": outcomes}]
        state, node = self._states[self._owners[choice]], self._choice_node(choice)
        if outcomes or not self._header.continuous:
            hint = "Write a next state, {state: probability, ...}, or a list of {to: state, p: probability}."
            hint += " A name that starts with [ goes in quotes." if outcomes else ""
            fault = "has outcomes that are not mappings" if outcomes else "has no outcome"
            self._problems.add(f"state '{state}', action '{node.key}' {fault}", node.location, hint)
        return {state: "0"}

    def _are_states(self, outcomes: dict[str, Any]) -> bool:
        """Whether a mapping with keys such as `to` and `p` is a distribution over states with such names."""
        for key in _MARKERS & outcomes.keys():
            if not self._is_state(key):
                return False
            if OUTCOME_KEYS.find(key) == "to" and self._is_state(value := outcomes[key]):
                return plain_number(value) is not None and all(map(self._is_state, outcomes))
        return True

    def _is_state(self, name: Any) -> bool:
        return isinstance(name, str) and (name in self._node.value or name in self._declared)

    def _choice_of(self, entry: int) -> int:
        return int(self._offsets.searchsorted(entry, side="right")) - 1

    def _choice_node(self, choice: int) -> Node:
        return self._node.child(self._states[self._owners[choice]]).child(self._actions[choice])

    def _outcome_node(self, entry: int) -> Node:
        choice = self._choice_of(entry)
        node, position = self._choice_node(choice), entry - int(self._offsets[choice])
        if node.value is not self._choices[choice]:
            return node
        return node.child(position if node.is_list else list(node.value)[position])


def _lengths(collections: list[Any]) -> Index:
    return np.fromiter(map(len, collections), np.int64, len(collections))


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
