"""The statements of a Cassandra file, which is a stream of tokens."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from mdp_cli.errors import InputError, Location, did_you_mean
from mdp_cli.files import FileName, display_name, read_text
from mdp_cli.formats.cells import Cells, excerpt
from mdp_cli.types import Floats

EVERY = slice(None)
Which = int | slice


class Tokens:
    def __init__(self, source: FileName) -> None:
        self.name = display_name(source)
        self._text = re.sub(r"#[^\r\n]*", "", read_text(source)).replace(":", " : ")
        self.words = self._text.split()

    @cached_property
    def _line_ends(self) -> list[int]:
        return list(accumulate(len(line.split()) for line in self._text.split("\n")))

    def locate(self, position: int) -> Location:
        return Location(self.name, bisect_right(self._line_ends, min(position, len(self.words) - 1)) + 1)

    def statements(self) -> Iterator["Statement"]:
        """A statement starts with a word that has a colon after it and none before it."""
        words, starts = self.words, []
        for at in (at for at, word in enumerate(words) if word == ":" and at > 0):
            if at > 1 and words[at - 2] == "start" and words[at - 1] in ("include", "exclude"):
                starts.append((at - 2, at))
            elif at == 1 or words[at - 2] != ":":
                starts.append((at - 1, at))
        if not starts or starts[0][0] != 0:
            hint = (
                "Such a file starts with lines like 'discount: 0.95'. For another format, use --input-format."
            )
            raise InputError("this is not a model in Cassandra's format", self.locate(0), hint)
        for (start, colon), (end, _) in zip(starts, [*starts[1:], (len(words), 0)], strict=True):
            yield Statement(self, " ".join(words[start:colon]), colon + 1, words[colon + 1 : end])


@dataclass(slots=True)
class Statement:
    tokens: Tokens
    key: str
    position: int  # of its first word among the tokens
    words: list[str]  # those after the key's colon that are not yet used

    @property
    def location(self) -> Location:
        return self.tokens.locate(self.position - 1)

    def fault(self, message: str, hint: str | None = None) -> InputError:
        return InputError(message, self.location, hint)

    def take_fields(self, *axes: "Axis") -> list[Which]:
        """Uses up the words that colons separate, one for each of the first few axes."""
        words, count = self.words, 1
        while len(words) > 2 * count and words[2 * count - 1] == ":":
            count += 1
        if not words or count > len(axes):
            raise self.fault(f"{self.key} takes from 1 to {len(axes)} fields, with no colon before the value")
        self.words, self.position = words[2 * count - 1 :], self.position + 2 * count - 1
        return [axis.find(word, self) for axis, word in zip(axes[:count], words[::2], strict=False)]

    def numbers(self, *shape: int) -> Floats:
        if len(self.words) != (count := int(np.prod(shape))):
            hint = "The file may be cut short." if len(self.words) < count else None
            raise self.fault(f"{self.key} needs {count} number(s) here, not {len(self.words)}", hint)
        return Cells(self.words, lambda at: self.tokens.locate(self.position + at)).numbers().reshape(shape)

    def number(self) -> float:
        try:
            (word,) = self.words
            return float(word)
        except ValueError:
            return float(self.numbers())


@dataclass(frozen=True)
class Axis:
    """The states, the actions or the observations."""

    what: str
    count: int
    positions: dict[str, int]  # empty if they were only counted

    @classmethod
    def declared(cls, statement: Statement) -> "Axis":
        what, words = statement.key.removesuffix("s"), statement.words
        if len(words) == 1 and words[0].isdecimal() and len(words[0]) < 30:
            axis = cls(what, int(words[0]), {})
        else:
            axis = cls(what, len(words), {name: position for position, name in enumerate(words)})
        if len(axis.positions) not in (0, axis.count):
            repeated = next(name for position, name in enumerate(words) if axis.positions[name] != position)
            raise statement.fault(f"the {what} '{excerpt(repeated)}' is declared twice")
        if axis.count == 0:
            raise statement.fault(f"there are no {what}s", "Give their number, or their names.")
        return axis

    def find(self, word: str, statement: Statement) -> Which:
        if word == "*":
            return EVERY
        if word in self.positions:
            return self.positions[word]
        if word.isdecimal() and len(word) < 30 and int(word) < self.count:
            return int(word)
        hint = did_you_mean(word, self.positions) or f"They are numbered from 0 to {self.count - 1}."
        raise statement.fault(f"unknown {self.what} '{excerpt(word)}'", hint)
