"""What a writer returns, and the means to print millions of lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdp_cli.formats.cells import arrow_pays, to_arrow
from mdp_cli.progress import Working, tell
from mdp_cli.types import Floats

_BATCH = 2**17


class Written(NamedTuple):
    chunks: Iterable[Any]  # of bytes
    notes: list[str]


def texts(items: Sequence[str]) -> Any:
    """An array from which a text can be taken for each outcome."""
    return np.array(items, object)


def numbers(values: Floats) -> Any:
    """The shortest text that reads back as each number."""
    if not arrow_pays(len(values)):
        return texts([repr(value).removesuffix(".0") for value in (values + 0.0).tolist()])
    encoded = to_arrow(values + 0.0).dictionary_encode()
    return texts(encoded.dictionary.cast("string").to_pylist())[encoded.indices.to_numpy()]


def lines(count: int, pieces: Callable[[slice], Sequence[Any]]) -> Iterator[bytes]:
    """Joins `count` lines, a batch at a time. A piece is a text for all lines, or an array with one each."""
    for first in range(0, count, _BATCH):
        tell(Working("Writing transitions", first, count))
        batch = pieces(slice(first, min(first + _BATCH, count)))
        table = np.empty((min(_BATCH, count - first), len(batch)), object)
        for column, piece in enumerate(batch):
            table[:, column] = piece
        yield encode("".join(table.ravel().tolist()))


def encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
