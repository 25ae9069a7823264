"""CSV and TSV files as spreadsheets save them: any delimiter, a title above the header, blank rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from mdp_cli.errors import InputError, Location
from mdp_cli.files import FileName, display_name, read_utf8
from mdp_cli.formats.cells import Cells, arrow_pays, excerpt, to_arrow
from mdp_cli.formats.numerals import Notation
from mdp_cli.types import Floats

MAX_TITLE_ROWS = 50
MAX_COLUMNS = 20_000
_DELIMITERS = "\t;,|"
_BYTES_PER_CELL = 8
_MOST_PADDING = 10  # cells left out of the average row
_END = "\ue000"  # a private character, put on a last line to reveal an open quote

HeaderTest = Callable[[list[str]], bool]


def fold(heading: str) -> str:
    """A heading reduced to what identifies it: 'Next State (id)' gives 'nextstate'."""
    return re.sub(
        r"\s[(\[][^()\[\]]*[)\]]$|[\W_]", "", re.sub(r"(?<=\w)['′’]$", "prime", heading.strip())
    ).casefold()


@dataclass(frozen=True, eq=False)
class Sheet:
    header: list[str] | None
    columns: list[Cells]
    locate: Callable[[int], Location]  # a row of data
    top: Location  # the header, or the first row

    def __len__(self) -> int:
        return len(self.columns[0])

    def filled_columns(self) -> list[Cells]:
        return [cells for cells in self.columns if cells[0] or any(cells.distinct()[1])]

    def column(self, *names: str) -> Cells | None:
        """The column under the first of these folded headings that the header has."""
        folded = [fold(heading) for heading in self.header or ()]
        for name in names:
            if folded.count(name) > 1:
                raise InputError(f"two columns are headed '{name}'", self.top, "Rename or remove one.")
            if name in folded:
                return self.columns[folded.index(name)]
        return None


def read_sheet(source: FileName, is_header: HeaderTest) -> Sheet:
    data, name = read_utf8(source), display_name(source)
    delimiter, first, header = _layout(data, name, is_header)
    skipped = first.line - 1 if header is None else first.last_line
    width = len(first.cells)
    if width > MAX_COLUMNS:
        raise InputError(f"there are more than {MAX_COLUMNS:,} columns, which is the limit", Location(name))

    def rows() -> Iterator[_Row]:
        return (row for row in _rows(data, delimiter, name) if row.line > skipped)

    lines = cache(lambda: [row.line for row in rows()])

    def locate(row: int) -> Location:
        return Location(name, lines()[row] if row < len(lines()) else first.line)

    columns = None
    if width > 1 and arrow_pays(len(data) // _BYTES_PER_CELL):
        columns = _arrow_columns(data, delimiter, skipped, width)
        if columns is None and (padded := _padded(data, delimiter, width)) is not None:
            columns = _arrow_columns(padded, delimiter, skipped, width)
    if columns is None:
        columns = _python_columns(list(rows()), width, name, complete=data.endswith((b"\n", b"\r")))
    notation = Notation(commas=True, usual_marks="." if delimiter != ";" else _semicolon_marks(data))
    headings = header or ["number"] * width
    cells = [Cells(column, locate, what, notation) for column, what in zip(columns, headings, strict=True)]
    return Sheet(header, cells, locate, Location(name, first.line))


def _semicolon_marks(data: bytes) -> str:
    """Where semicolons are usual, 1.500 is a number of thousands, unless another number shows otherwise."""
    return ".," if re.search(rb"\.(?:(?<=\b0\.)\d|\d\d?\b|\d{4})", data) else ","


def read_numbers(source: FileName) -> Floats:
    """A list (one row or one column) or a matrix. A header, and a first column of names, are left out."""
    sheet = read_sheet(source, lambda cells: False)
    columns = sheet.filled_columns()

    def is_name(text: str) -> bool:
        try:
            columns[0].notation.value(text)
        except ValueError:
            return not re.match(r"[-+]?[.,]?\d[\d.,]*$", text)
        return False

    top = [cells[0] for cells in columns]
    labelled = len(columns) > 1 and len(sheet) > 1 and not top[0]  # an empty corner, as pandas writes
    if labelled or all(map(is_name, top)):
        columns = [cells.take(np.arange(1, len(sheet))) for cells in columns]
    if labelled or (len(columns) > 1 and all(map(is_name, columns[0].texts()))):
        columns = columns[1:]
    if not len(columns[0]):
        raise InputError("there are no numbers under the header", sheet.top)
    matrix = np.column_stack([cells.numbers() for cells in columns])
    return matrix.ravel() if 1 in matrix.shape else matrix


@dataclass(slots=True)
class _Row:
    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def _is_filler(cells: Sequence[str]) -> bool:
    """Whether a row is blank, or a comment: a first cell that starts with #, and no other."""
    return not cells or (cells[0].lstrip()[:1] in "#" and not "".join(cells[1:]).strip())


def _rows(data: bytes, delimiter: str, name: str) -> Iterator[_Row]:
    """The rows that are neither blank nor comments."""

    def lines() -> Iterator[str]:
        yield from io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
        yield _END

    reader, line = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            if cells and cells[-1].endswith(_END):
                if cells != [_END]:
                    raise csv.Error("a quotation mark is never closed")
            elif not _is_filler(cells):
                yield _Row(line + 1, reader.line_num, cells)
            line = reader.line_num
    except csv.Error as error:
        hint = 'Check the quotation marks. Inside a quoted cell, write "" for one.'
        raise InputError(f"cannot read this row: {error}", Location(name, line + 1), hint) from None


def _layout(data: bytes, name: str, is_header: HeaderTest) -> tuple[str, _Row, list[str] | None]:
    """The delimiter, the header or else the first row of data, and the headings."""
    padded = re.search(rb"[,;]\t|\t[,;]", data[:4096])
    openings, fault = {}, None
    for delimiter in _DELIMITERS[1:] if padded else _DELIMITERS:
        try:
            openings[delimiter] = list(islice(_rows(data, delimiter, name), MAX_TITLE_ROWS + 1))
        except InputError as error:
            fault = error
            continue
        for row in openings[delimiter]:
            if row.filled > 1 and is_header([fold(cell) for cell in row.cells]):
                return delimiter, row, [cell.strip() for cell in row.cells]
    if fault is not None and not any(row.filled > 1 for rows in openings.values() for row in rows):
        raise fault
    if not all(openings.values()):
        raise InputError("the file is empty", Location(name))
    delimiter = next((mark for mark, rows in openings.items() if len(rows[-1].cells) > 1), ",")
    rows = openings.get(delimiter) or next(iter(openings.values()))
    return delimiter, next((row for row in rows if row.filled > 1), rows[0]), None


def _python_columns(rows: list[_Row], width: int, name: str, complete: bool) -> list[Any]:
    padding = 0
    for row in rows:
        if len(row.cells) == width:
            continue
        location, counts = Location(name, row.line), f"this row has {len(row.cells)} cells, not {width}"
        if surplus := "".join(row.cells[width:]).strip():
            hint = "Put quotation marks around a name or a number that holds the delimiter."
            raise InputError(f"{counts}: '{excerpt(surplus)}' is left over", location, hint)
        if row is rows[-1] and not complete and len(row.cells) < width:
            raise InputError(counts, location, "The file seems to be cut short. If not, end its last line.")
        if (padding := padding + width - len(row.cells)) > _MOST_PADDING * len(rows) + MAX_COLUMNS:
            raise InputError(counts, location, "Give every row as many cells as the first.")
        row.cells = (row.cells + [""] * width)[:width]
    return [[row.cells[column] for row in rows] for column in range(width)]


def _arrow_columns(data: bytes, delimiter: str, skipped: int, width: int) -> list[Any] | None:
    """The same columns from a regular file, several times faster. None for one that needs a closer look."""
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv as arrow_csv

    quoted = b'"' in data
    if quoted and _has_stray_quotes(data):
        return None
    names = list(map(str, range(width)))
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(skip_rows=skipped, column_names=names),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=quoted),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    second = table.column(1)  # blank in every row that may be a filler
    blank = pc.or_(pc.utf8_is_space(second), pc.invert(pc.binary_length(second).cast("bool")))
    if pc.any(blank).as_py():
        suspects = pc.indices_nonzero(blank)
        rows = zip(*(column.to_pylist() for column in table.take(suspects).columns), strict=True)
        fillers = suspects.to_numpy()[np.fromiter(map(_is_filler, rows), bool)]
        if len(fillers):
            table = table.take(to_arrow(np.delete(np.arange(len(table)), fillers)))
    return list(table.columns) if len(table) else None


def _padded(data: bytes, delimiter: str, width: int) -> bytes | None:
    """The file with blank cells added to its short lines, such as comments. None if that would not help."""
    array = np.frombuffer(data, np.uint8)
    is_end, is_delimiter = array == ord("\n"), array == ord(delimiter)
    if b'"' in data:
        is_bare = ~np.logical_xor.accumulate(array == ord('"'))
        is_end, is_delimiter = is_end & is_bare, is_delimiter & is_bare
    ends = np.flatnonzero(is_end)
    missing = (width - 1 - np.diff(np.flatnonzero(is_delimiter).searchsorted(ends), prepend=0)).clip(0)
    if not 0 < missing.sum() <= _MOST_PADDING * len(ends):
        return None
    ends -= array[np.maximum(ends - 1, 0)] == ord("\r")
    return np.insert(array, ends.repeat(missing), ord(delimiter)).tobytes()


def _has_stray_quotes(data: bytes) -> bool:
    """Whether a quotation mark is unpaired, or opens a cell after spaces: Arrow would take it for text."""
    array = np.frombuffer(data, np.uint8)
    is_quote = array == ord('"')
    is_spaced = b" " in data and np.any(is_quote[1:] & (array[:-1] == ord(" ")))
    return bool(np.count_nonzero(is_quote) % 2 or (is_spaced and re.search(rb'[,;|\t\r\n] +"', data)))
