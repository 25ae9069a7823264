"""Lines for a terminal or a text file. There is no markup, and escapes in names are spelled out."""

import os
import re
import shutil
import textwrap
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, TextIO

import click

GAP = "  "
_NARROWEST = 20
_ONE_COLUMN_EACH = re.compile("[ -~•←-↙─-▒]*")  # what tables are drawn with


@dataclass(frozen=True)
class Screen:
    width: int = 80
    colour: bool = False
    unicode: bool = True

    @classmethod
    def of(cls, stream: TextIO | None) -> "Screen":
        if stream is None:
            return cls()
        colour = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        locale = os.environ.get("LC_ALL") or os.environ.get("LANG")  # Python writes UTF-8 even under C
        unicode = "utf" in (stream.encoding or "").lower() and locale not in ("C", "POSIX")
        return cls(shutil.get_terminal_size().columns, colour, unicode)

    def safe(self, text: str) -> str:
        """The text with each character that this screen would obey, or cannot show, written as an escape."""
        return text if self._shows(text) else "".join(c if self._shows(c) else ascii(c)[1:-1] for c in text)

    def safe_lines(self, text: str) -> str:
        return "\n".join(map(self.safe, text.split("\n")))

    def style(self, text: str, **style: Any) -> str:
        return click.style(text, **style) if self.colour and text else text

    def symbol(self, fancy: str, plain: str) -> str:
        return fancy if self.unicode else plain

    def wrap(self, text: str) -> list[str]:
        return textwrap.wrap(
            self.safe(text), max(self.width, _NARROWEST), break_long_words=False, break_on_hyphens=False
        )

    def entries(self, texts: Mapping[str, str]) -> Iterator[str]:
        """Each text wrapped beside its title. An empty one is left out."""
        margin = max(map(len, texts)) + len(GAP)
        narrow = replace(self, width=self.width - margin)
        for title, text in texts.items():
            for at, line in enumerate(narrow.wrap(text)):
                yield self.style(("" if at else title).ljust(margin), bold=True) + line

    def table(self, columns: Mapping[str, Sequence[str]], numeric: Collection[str] = ()) -> Iterator[str]:
        """A heading and aligned rows. The `numeric` columns line up at the decimal point."""
        padded = [self.column(title, cells, title in numeric) for title, cells in columns.items()]
        return self.joined(padded)

    def column(
        self, title: str, cells: Sequence[str], numeric: bool = False, right: bool = False
    ) -> list[str]:
        """The title and the cells, made safe and of one width."""
        texts = [title, *(_at_the_point(cells) if numeric else cells)]
        whole = "".join(texts)
        if not self._shows(whole):
            texts = list(map(self.safe, texts))
        pad = str.rjust if numeric or right else str.ljust
        if whole.isascii():
            return list(map(pad, texts, repeat(max(map(len, texts)))))
        widths = list(map(width_of, texts))
        widest = max(widths)
        return [pad(text, len(text) + widest - width) for text, width in zip(texts, widths, strict=True)]

    def joined(self, columns: Sequence[Sequence[str]], gap: str = GAP) -> Iterator[str]:
        """The lines of a table, from what `column` gives."""
        lines = map(str.rstrip, map(gap.join, zip(*columns, strict=True)))
        yield self.style(next(lines), bold=True)
        yield from lines

    def panels(self, margin: Sequence[Sequence[str]], columns: Iterable[Sequence[str]]) -> Iterator[str]:
        """The same for a table that may be too wide: it is cut into panels, and each repeats `margin`."""
        panel = list(margin)
        for column in columns:
            if len(panel) > len(margin) and not self.fits([*panel, column]):
                yield from self.joined(panel)
                yield ""
                panel = list(margin)
            panel.append(column)
        yield from self.joined(panel)

    def listed(self, columns: Sequence[Sequence[str]], margin: int) -> Iterator[str]:
        """A table that fits: its last column is wrapped if that is enough, or else it is cut into panels."""
        indent = width_of(GAP.join([*(column[0] for column in columns[:-1]), ""]))
        if self.fits(columns) or self.width - indent < _NARROWEST:
            yield from self.panels(columns[:margin], columns[margin:])
            return
        narrow = replace(self, width=self.width - indent)
        *others, last = columns
        wrapped = [narrow.wrap(text) or [""] for text in last]
        blank = [" " * width_of(column[0]) for column in others]
        rows = (
            [*(blank if at else cells), piece]
            for *cells, pieces in zip(*others, wrapped, strict=True)
            for at, piece in enumerate(pieces)
        )
        yield from self.joined(list(zip(*rows, strict=True)))

    def fits(self, columns: Sequence[Sequence[str]], gap: str = GAP) -> bool:
        return width_of(gap.join(column[0] for column in columns)) <= self.width

    def _shows(self, text: str) -> bool:
        return text.isprintable() and (self.unicode or text.isascii())


def width_of(text: str) -> int:
    """How many columns of a terminal the text fills."""
    if text.isascii() or _ONE_COLUMN_EACH.fullmatch(text):
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def _at_the_point(numbers: Sequence[str]) -> Sequence[str]:
    if "." not in "".join(numbers):
        return numbers
    fractions = [len(text) - at if (at := text.find(".")) >= 0 else 0 for text in numbers]
    longest = max(fractions, default=0)
    return [text + " " * (longest - fraction) for text, fraction in zip(numbers, fractions, strict=True)]
