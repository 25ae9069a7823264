"""Parsing. Python's own parser will not do: it reserves `lambda` and `yield`, and has no `..`."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from mdp_cli.errors import InputError, Location

MOST_CHARACTERS = 20_000
MOST_NESTING = 100

Locate = Callable[[], Location | None]

_KEYWORDS = ("and", "or", "not", "if", "else", "in")
_NAME = r"[^\W\d]\w*"
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:{_DIGITS}(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|\.(?:inf|Inf|INF)\b)
    |(?P<sign>\.\.|\*\*|//|[<>=!]=|not\s+in\b|(?:{"|".join(_KEYWORDS)})\b)
    |(?P<name>{_NAME})|(?P<word>'[^']*'|"[^"]*")|\S""",
    re.VERBOSE,
)
_RANGE, _IF, _OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _SIGN, _POWER = range(10)
_CHAINS = {
    "or": _OR,
    "and": _AND,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!=", "in", "not in"), _COMPARE),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "//", "%"), _PRODUCT),
}
_CHAIN_FORMS = {_OR: "logic", _AND: "logic", _COMPARE: "compare", _SUM: "arithmetic", _PRODUCT: "arithmetic"}
_MENDS = {
    "^": "Write ** for a power.",
    "=": "Write == to compare.",
    "&": "Write 'and'.",
    "|": "Write 'or'.",
    "!": "Write 'not', or != to compare.",
    "?": "Write 'x if condition else y'.",
    ",": "Write decimals with a point, and a list inside [ ].",
    "−": "Write the minus sign as -.",
    "×": "Write * to multiply.",
    "≤": "Write <=.",
    "≥": "Write >=.",
}


class Syntax(NamedTuple):
    """`detail` is a leaf's value, a function's name, or the signs between the parts of a chain."""

    form: str
    text: str
    parts: tuple["Syntax", ...] = ()
    detail: Any = None

    def names(self) -> Iterator[str]:
        if self.form == "name":
            yield self.text
        for part in self.parts:
            yield from part.names()


def is_name(text: str) -> bool:
    return re.fullmatch(_NAME, text) is not None and text not in _KEYWORDS


def quoted(text: str) -> str:
    text = " ".join(text.split())
    return f"'{text}'" if len(text) <= 70 else f"'{text[:67]}...'"


def parse(source: Any, locate: Locate) -> Syntax:
    """From text, a number, or a nested list of those."""
    if isinstance(source, list | tuple):
        parts = tuple(parse(item, locate) for item in source)
        return Syntax("list", f"[{', '.join(part.text for part in parts[:30])}]", parts)
    if source is None or isinstance(source, dict) or not str(source).strip():
        found = "a mapping" if isinstance(source, dict) else "nothing"
        raise InputError(f"expected a number or an expression, but found {found}", locate())
    if len(text := str(source)) > MOST_CHARACTERS:
        raise InputError(f"an expression may have at most {MOST_CHARACTERS:,} characters", locate())
    try:
        return _parse_text(text)
    except InputError as error:
        error.problems = [problem._replace(location=locate()) for problem in error.problems]
        raise


@lru_cache(maxsize=1024)  # a sweep reads the same file again and again
def _parse_text(text: str) -> Syntax:
    parser = _Parser(text)
    syntax = parser.expression(_RANGE)
    parser.expect("")
    return syntax


class _Token(NamedTuple):
    kind: str  # number, name, word, the sign itself, or nothing at the end
    start: int
    end: int


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [_Token(self._kind(match), *match.span()) for match in _TOKEN.finditer(text)]
        self.tokens.append(_Token("", len(text), len(text)))
        self.at = self.depth = 0

    @staticmethod
    def _kind(match: re.Match[str]) -> str:
        return " ".join(match[0].split()) if match.lastgroup in ("sign", None) else str(match.lastgroup)

    @property
    def next(self) -> str:
        return self.tokens[self.at].kind

    def accept(self, *kinds: str) -> str | None:
        if (kind := self.next) not in kinds:
            return None
        self.at += 1
        return kind

    def expect(self, kind: str) -> None:
        if self.accept(kind) is None:
            raise self.unexpected(f"'{kind}'" if kind else "an operator")

    def unexpected(self, wanted: str) -> InputError:
        kind, start, end = self.tokens[self.at]
        found = quoted(self.text[start:end]) if kind else "the end"
        hint = _MENDS.get(kind)
        if wanted == "an operator" and kind in ("name", "number", "("):
            hint = "Write * to multiply."
        message = f"cannot read {quoted(self.text)}: expected {wanted}, but found {found}"
        return InputError(message, hint=hint)

    def node(self, form: str, first: int, parts: list[Syntax], detail: Any = None) -> Syntax:
        text = self.text[self.tokens[first].start : self.tokens[self.at - 1].end]
        return Syntax(form, text, tuple(parts), detail)

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MOST_NESTING:
            message = f"an expression may be nested at most {MOST_NESTING} deep"
            raise InputError(message, hint="Put long runs of cases in a list, and index it.")

    def expression(self, loosest: int) -> Syntax:
        first, depth = self.at, self.depth
        self.descend()
        left = self.operand(loosest)
        if self.accept("**"):
            left = self.node("arithmetic", first, [left, self.expression(_SIGN)], ["**"])
        while (level := _CHAINS.get(self.next, -1)) >= loosest:
            parts, signs = [left], []
            while _CHAINS.get(self.next) == level:
                signs.append(self.next)
                self.at += 1
                parts.append(self.container() if signs[-1].endswith("in") else self.expression(level + 1))
            left = self.node(_CHAIN_FORMS[level], first, parts, signs)
        if loosest <= _IF and self.accept("if"):
            condition = self.expression(_OR)
            self.expect("else")
            left = self.node("if", first, [condition, left, self.expression(_IF)])
        if loosest == _RANGE and self.accept(".."):
            left = self.node("call", first, [left, self.expression(_IF)], "..")
        self.depth = depth
        return left

    def container(self) -> Syntax:
        """What follows `in`, where a range needs no brackets."""
        first = self.at
        if self.accept("{"):
            return self.node("list", first, self.items("}"))
        left = self.expression(_SUM)
        return self.node("call", first, [left, self.expression(_SUM)], "..") if self.accept("..") else left

    def operand(self, loosest: int) -> Syntax:
        first = self.at
        if loosest <= _NOT and self.accept("not"):
            return self.node("call", first, [self.expression(_NOT)], "not")
        if sign := self.accept("-", "+"):
            return self.node("call", first, [self.expression(_SIGN)], sign)
        left = self.atom()
        while self.accept("["):
            if self.next == "]":
                raise self.unexpected("an index")
            for position in self.items("]"):
                self.descend()
                left = self.node("index", first, [left, position])
        return left

    def atom(self) -> Syntax:
        first = self.at
        text = self.text[self.tokens[first].start : self.tokens[first].end]
        match self.accept("number", "word", "name", "(", "["):
            case "number":
                return Syntax("number", text, detail=_number(text))
            case "word":
                return Syntax("word", text, detail=text[1:-1])
            case "name":
                return (
                    self.node("call", first, self.items(")"), text)
                    if self.accept("(")
                    else Syntax("name", text)
                )
            case "(":
                parts = self.items(")")
                grouped = len(parts) == 1 and self.tokens[self.at - 2].kind != ","
                return parts[0] if grouped else self.node("list", first, parts)
            case "[":
                return self.node("list", first, self.items("]"))
        raise self.unexpected("a number or a name")

    def items(self, closing: str) -> list[Syntax]:
        parts = []
        while self.next != closing:
            parts.append(self.expression(_RANGE))
            if not self.accept(","):
                break
        self.expect(closing)
        return parts


def _number(text: str) -> int | float:
    if text.replace("_", "").isdigit() and len(text) < 30 and int(text) < 2**63:
        return int(text)
    return float("inf" if text.lower() == ".inf" else text)
