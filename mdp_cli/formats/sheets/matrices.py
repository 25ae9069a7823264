"""A CSV file that holds a list or a matrix of numbers."""

import re

import numpy as np

from mdp_cli.errors import InputError
from mdp_cli.files import FileName
from mdp_cli.formats.sheets.sheet import read_sheet
from mdp_cli.types import Floats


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
