"""From the nodes of steps and actions to operations."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from mdp_cli.errors import Problems, did_you_mean
from mdp_cli.expressions.arithmetic import numeric
from mdp_cli.expressions.checking import DRAWS, Checker, declare_words, expect, kind_of, read_term
from mdp_cli.expressions.frames import Frame, Term
from mdp_cli.expressions.lists import MOST_ITEMS
from mdp_cli.expressions.scope import Scope, constant, variable
from mdp_cli.expressions.syntax import Locate, is_name, parse
from mdp_cli.formats.document import Keys, Node, Places, Route, close_match
from mdp_cli.formats.text import plain_number
from mdp_cli.rules import program as ops
from mdp_cli.rules.domains import TRUTHS, Domain, Points, Range, as_named
from mdp_cli.rules.draws import ARGUMENTS
from mdp_cli.rules.program import Action, Operation, Step

MOST_BINDINGS = 50
AMOUNT_KEYS = Keys("reward rewards", "cost costs")
_HINTS = {
    "to": "Write the change of state as 'next: {variable: value}'.",
    "p": "It belongs to an entry of 'outcomes'.",
    "rate": "It belongs to an entry of 'outcomes' or 'events'.",
    "then": "Only an action and the top level have a 'then'. Here, use 'outcomes'.",
    "choose": "Only an action can choose.",
    "if": "Write 'when'.",
}
STEP_KEYS = (
    Keys("when", "random", "let", "next", "outcomes", "name", "description", hints=_HINTS) + AMOUNT_KEYS
)
ACTION_KEYS = STEP_KEYS + Keys("choose", "then")
OUTCOME_KEYS = STEP_KEYS + Keys("p prob probability", "rate")
_ROLES = {"choose": "a choice", "random": "a draw", "let": "a let"}
_OUT_OF_SIGHT = {
    "choose": "A choice is seen by its own action and by that action's own 'then'.",
    "random": "A draw belongs to its own step. Use it there, or keep it in a state variable.",
    "let": "A let belongs to its own step. Repeat it here, or move it to the top-level 'let'.",
}


def place_of(node: Node) -> Locate:
    return lambda: node.location


class OnePlace(Places):
    """Every part of a value is at one place, which is looked up only for an error."""

    def __init__(self, locate: Locate) -> None:
        self._locate = locate

    def locate(self, route: Route) -> Any:
        return self._locate()


def in_place_of(node: Node, value: Any) -> Node:
    """Another value, every part of which is taken to be written where the node is."""
    return Node(value, OnePlace(place_of(node)), node.path)


def term_of(node: Node, scope: Scope, kind: str | None = None) -> Term:
    with node.locating():
        term = read_term(_without_percent(node.value), scope, place_of(node))
    return term if kind is None else expect(term, kind, place_of(node))


def _without_percent(source: Any) -> Any:
    if isinstance(source, list):
        return list(map(_without_percent, source))
    number = plain_number(source) if isinstance(source, str) and source.endswith("%") else None
    return source if number is None else number


def let_term(name: str, term: Term) -> Term:
    """What a use of the name reads. A constant needs no place in a frame."""
    return variable(name, term) if term.reads else replace(term, text=name)


def item_term(name: str, options: Term) -> Term:
    return variable(name, replace(options, rank=0, height=0))


def options_of(node: Node, scope: Scope) -> Term:
    if node.is_list and all(isinstance(item, str) and is_name(item) for item in node.value):
        unknown = [item for item in node.value if scope.is_free(item) and not scope.role(item)]
        if unknown and (taken := next((item for item in node.value if not scope.is_free(item)), None)):
            role = scope.role(taken) or "a number"
            message = f"this list mixes the word '{unknown[0]}' with '{taken}', which is {role}"
            raise node.error(
                message, f"Rename one use of '{taken}', or check the spelling of '{unknown[0]}'."
            )
    term = term_of(node, scope)
    if term.rank != 1:
        hint = "Write a range a..b, a list [a, b, c] or linspace(a, b, n)."
        raise node.error(f"the domain of '{node.key}' is {kind_of(term)}", hint)
    return term


def fixed_domain(options: Term, node: Node, scope: Scope, may_repeat: bool) -> Domain:
    listed = options(Frame(1))
    if listed.items is None:
        return Range(int(listed.start), int(listed.count))
    if listed.count > MOST_ITEMS:
        raise node.error(f"the domain of '{node.key}' has more than {MOST_ITEMS:,} values")
    points = listed.item(listed.spread(1)[1])
    if not np.isfinite(points).all():
        raise node.error(f"the domain of '{node.key}' holds an infinite number")
    words = scope.words if options.is_word else TRUTHS if points.dtype == bool else None
    points = numeric(points)
    if words is None and points.dtype.kind == "i" and len(points) and np.all(np.diff(points) == 1):
        return Range(int(points[0]), len(points))
    firsts = np.sort(np.unique(as_named(points), return_index=True)[1])
    domain = Points(points[firsts], words)
    if len(firsts) < len(points) and not may_repeat:
        [repeated] = domain.spell(np.delete(points, firsts)[:1])
        raise node.error(f"the domain of '{node.key}' has {repeated} twice", "Keep one.")
    return domain


@dataclass
class _Names:
    """The names of one step. Choices and draws are its bindings, listed each after those that it uses."""

    scope: Scope
    bindings: list[ops.Choose | ops.Draw] = field(default_factory=list)
    lets: dict[str, Term] = field(default_factory=dict)

    def level(self, term: Term) -> int:
        """How many bindings must come before the term."""
        return max((at + 1 for at, bound in enumerate(self.bindings) if bound.name in term.reads), default=0)

    def lets_at(self, level: int) -> dict[str, Term]:
        return {name: term for name, term in self.lets.items() if self.level(term) == level}

    def refuse_draws(self, term: Term, node: Node, what: str, hint: str) -> None:
        for bound in self.bindings:
            if isinstance(bound, ops.Draw) and bound.name in term.reads:
                raise node.error(f"{what} cannot depend on the draw '{bound.name}'", hint)


class StepReader:
    def __init__(self, scope: Scope, variables: Mapping[str, ops.Variable], continuous: bool) -> None:
        self._top, self._variables, self._continuous = scope, variables, continuous
        self.amount_keys: set[str] = set()
        self.read_names: set[str] = set()

    def payments(self, fields: Mapping[str, Node], scope: Scope) -> list[ops.Pay]:
        keys = [key for key in AMOUNT_KEYS.names if key in fields]
        self.amount_keys.update(keys)
        return [ops.Pay(self._term(fields[key], scope), key == "cost") for key in keys]

    def steps(self, node: Node, scope: Scope) -> tuple[Step, ...]:
        if self._continuous:
            raise node.error("'then' has no meaning in continuous time", "List outcomes, each with a rate.")
        return tuple(_each(lambda item: self.step(item.fields(STEP_KEYS), scope), node.listed()))

    def step(self, fields: Mapping[str, Node], scope: Scope) -> Step:
        names, condition = self._declare(fields, scope)
        return self._operations(fields, names, condition)

    def action(self, name: str, node: Node, events: tuple[ops.Outcome, ...]) -> Action:
        fields = {} if node.is_null else node.fields(ACTION_KEYS)
        if self._continuous and "next" in fields:
            hint = "Put it in one of the action's outcomes, with a rate."
            raise fields["next"].error("'next' on an action has no meaning in continuous time", hint)
        names, condition = self._declare(fields, self._top)
        if condition is not None:
            hint = "Put the condition on a step in the action's own 'then'."
            names.refuse_draws(condition, fields["when"], "whether an action is available", hint)
        operations = self._operations(fields, names, condition, events if self._continuous else None)
        count = max(
            (at + 1 for at, op in enumerate(operations) if type(op) in (ops.Choose, ops.When)), default=0
        )
        bound = {choice.name: choice for choice in names.bindings if isinstance(choice, ops.Choose)}
        choices = {key: bound[key] for key, _ in _entries(fields, "choose")}

        later = self._top.inner()
        for key, choice in choices.items():
            later.define(key, "a choice", partial(item_term, key, choice.options), choice.options.locate)
        self.read_names.clear()
        then = self.steps(fields["then"], later) if "then" in fields else ()
        carried = tuple(key for key in choices if key in self.read_names)
        return Action(name, operations[:count], choices, (operations[count:], *then), carried, place_of(node))

    def outcomes(self, node: Node, scope: Scope, has_rates: bool) -> tuple[ops.Outcome, ...]:
        return tuple(_each(lambda item: self._outcome(item, scope, has_rates), node.listed()))

    def move(self, node: Node, scope: Scope) -> ops.Move:
        def assignment(child: Node) -> tuple[str, Term]:
            if (name := str(child.key)) not in self._variables:
                raise child.error(f"'{name}' is not a state variable", did_you_mean(name, self._variables))
            return name, self._term(child, scope, kind_of(self._variables[name].term))

        return ops.Move(dict(_each(assignment, (child for _, child in node.items()))))

    def _term(self, node: Node, scope: Scope, kind: str | None = "a number") -> Term:
        term = term_of(node, scope, kind)
        self.read_names |= term.reads
        return term

    def _outcome(self, node: Node, scope: Scope, has_rates: bool) -> ops.Outcome:
        fields = node.fields(OUTCOME_KEYS)
        key, other = ("rate", "p") if has_rates else ("p", "rate")
        if other in fields:
            hint = "Rates need 'time: continuous', and belong to events and to an action's own outcomes."
            raise fields[other].error(f"this outcome takes '{key}', not '{fields[other].key}'", hint)
        if key not in fields:
            raise node.error(f"this outcome has no '{key}'", f"Add one, as in '{key}: 0.5'.")
        names, condition = self._declare(fields, scope)
        chance = self._term(fields[key], names.scope)
        names.refuse_draws(
            chance, fields[key], f"an outcome's '{key}'", "Draw it in the step around this one."
        )
        first = condition if condition is not None and not names.level(condition) else None
        rest = self._operations(fields, names, None if first else condition)
        number = node.key + 1 if isinstance(node.key, int) else 1
        label = f"'{fields['name'].text()}'" if "name" in fields else number
        title = f"{'event' if node.path[0] == 'events' else 'outcome'} {label}"
        return ops.Outcome(title, names.lets_at(0), first, chance, rest)

    def _declare(self, fields: Mapping[str, Node], outer: Scope) -> tuple[_Names, Term | None]:
        """Resolves choices, then `when`, then the rest, so that a skipped step draws as little as it can."""
        names = _Names(outer.inner())
        readers = {"choose": self._choice, "random": self._draw, "let": self._let}
        for key, read in readers.items():
            for name, node in _entries(fields, key):
                names.scope.define(name, _ROLES[key], partial(read, name, node, names), place_of(node))
                outer.elsewhere[name] = _OUT_OF_SIGHT[key]
        bound = [*_entries(fields, "choose"), *_entries(fields, "random")]
        if len(bound) > MOST_BINDINGS:
            raise bound[-1][1].error(f"a step may have at most {MOST_BINDINGS} choices and draws")
        for _, node in bound:
            if node.is_list or node.is_mapping:
                declare_words(list(node.value), names.scope, self._top)
        self._resolve(fields, "choose", names)
        condition = self._term(fields["when"], names.scope) if "when" in fields else None
        self._resolve(fields, "random", names)
        self._resolve(fields, "let", names)
        return names, condition

    def _resolve(self, fields: Mapping[str, Node], key: str, names: _Names) -> None:
        for name, node in _entries(fields, key):
            self.read_names |= names.scope.resolve(name, place_of(node)).reads

    def _let(self, name: str, node: Node, names: _Names) -> Term:
        names.lets[name] = term_of(node, names.scope)
        return let_term(name, names.lets[name])

    def _choice(self, name: str, node: Node, names: _Names) -> Term:
        options = options_of(node, names.scope)
        names.refuse_draws(options, node, "a choice", "To decide after a draw, keep it in a state variable.")
        domain = None if options.reads else fixed_domain(options, node, names.scope, may_repeat=True)
        names.bindings.append(ops.Choose(name, options, domain))
        return item_term(name, options)

    def _draw(self, name: str, node: Node, names: _Names) -> Term:
        draw = (
            _mapping_draw(name, node, names.scope)
            if node.is_mapping
            else _named_draw(name, node, names.scope)
        )
        names.bindings.append(draw)
        reads = frozenset().union(*(argument.reads for argument in draw.arguments))
        return variable(name, replace(constant(None, name, draw.locate, draw.is_word), reads=reads))

    def _operations(
        self,
        fields: Mapping[str, Node],
        names: _Names,
        condition: Term | None,
        events: tuple[ops.Outcome, ...] | None = None,
    ) -> Step:
        """Everything comes as early as it can, while the rows are still few."""
        problems, ending = Problems(), list[Operation]()
        payments = []
        with problems.catching():
            payments = self.payments(fields, names.scope)
        if observed := tuple(name for name, term in names.lets.items() if kind_of(term) == "a number"):
            ending.append(ops.Observe(observed))
        with problems.catching():
            ending += [self.move(fields["next"], names.scope)] if "next" in fields else []
        with problems.catching():
            ending += self._branch(fields, names.scope, events)
        problems.raise_any()

        condition_level = 0 if condition is None else names.level(condition)
        first_paid = max(condition_level, sum(isinstance(bound, ops.Choose) for bound in names.bindings))
        operations: list[Operation] = []
        for level in range(len(names.bindings) + 1):
            if lets := names.lets_at(level):
                operations.append(ops.Let(lets))
            if condition is not None and level == condition_level:
                operations.append(ops.When(condition))
            operations += [pay for pay in payments if max(names.level(pay.amount), first_paid) == level]
            operations += names.bindings[level : level + 1]
        return (*operations, *ending)

    def _branch(
        self, fields: Mapping[str, Node], scope: Scope, events: tuple[ops.Outcome, ...] | None
    ) -> list[ops.Branch]:
        """`events` is given for an action in continuous time, whose outcomes have rates."""
        if (node := fields.get("outcomes")) is None:
            return [] if events is None else [ops.Branch(events, True, lambda: None)]
        outcomes = self.outcomes(node, scope, has_rates=events is not None)
        if not outcomes and events is None:
            raise node.error("'outcomes' is empty", "List some, or leave the key out.")
        return [ops.Branch((*outcomes, *(events or ())), events is not None, place_of(node))]


def _entries(fields: Mapping[str, Node], key: str) -> list[tuple[str, Node]]:
    return fields[key].items() if key in fields else []


def _each(read: Callable[[Node], Any], nodes: Iterable[Node]) -> list[Any]:
    """Reads all of them, so that their faults are reported together."""
    problems, found = Problems(), []
    for node in nodes:
        with problems.catching():
            found.append(read(node))
    problems.raise_any()
    return found


def _mapping_draw(name: str, node: Node, scope: Scope) -> ops.Draw:
    if not node.value:
        raise node.error(f"the draw '{name}' has no values", "Write {value: probability, ...}.")
    for _, child in node.items():
        term_of(child, scope, "a number")
    values = term_of(node.holding(list(node.value)), scope)
    if values.rank != 1:
        raise node.error(f"the values of the draw '{name}' must be numbers or words")
    typed = list(node.value.values())
    chances = term_of(node.holding(typed), scope)
    return ops.Draw(
        name, "mapping", (values, chances), values.is_word, place_of(node), tuple(map(str, typed))
    )


def _named_draw(name: str, node: Node, scope: Scope) -> ops.Draw:
    locate = place_of(node)
    syntax = parse(node.value, locate)
    if syntax.form != "call" or syntax.detail not in DRAWS:
        laws = ", ".join(f"{law}({', '.join(ARGUMENTS[law])})" for law in DRAWS)
        hint = f"Draws are discrete: write {{value: probability, ...}} or one of {laws}."
        if syntax.form != "call" or not is_name(syntax.detail):
            raise node.error(
                f"'{name}' is not given a distribution", f"{hint} Arithmetic on a draw goes in 'let'."
            )
        near = close_match(syntax.detail, (law for law in DRAWS if law[0] == syntax.detail[0].lower()))
        raise node.error(f"unknown distribution '{syntax.detail}'", f"{near} {hint}" if near else hint)
    law, wanted = syntax.detail, ARGUMENTS[syntax.detail]
    if len(syntax.parts) != len(wanted):
        hint = f"Write {law}({', '.join(wanted)})." + " Put a list inside [ ]." * (law == "categorical")
        raise node.error(f"{law} takes {len(wanted)} argument{'s' * (len(wanted) > 1)}", hint)
    kind = "a list of numbers" if law == "categorical" else "a number"
    arguments = tuple(expect(Checker(scope, locate).check(part), kind, locate) for part in syntax.parts)
    typed = tuple(part.text for part in syntax.parts[0].parts) if syntax.parts[0].form == "list" else ()
    return ops.Draw(name, law, arguments, False, locate, typed)
