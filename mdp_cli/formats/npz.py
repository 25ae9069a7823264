"""Reading the project's own binary format: a compiled model whole, as NumPy arrays and a JSON header."""

import io
import json
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from mdp_cli.engine.indexing import runs_of
from mdp_cli.errors import InputError, Location
from mdp_cli.files import FileName, display_name, origin_of, read_bytes, unpacked_limit, unpacks_too_far
from mdp_cli.formats.draft import Draft
from mdp_cli.formats.grids.maps import CellNames
from mdp_cli.model import GridLayout
from mdp_cli.names import Columns, ListedNames, Names, NumberedNames
from mdp_cli.outcomes import ListedSource, Outcomes, pair_keys
from mdp_cli.settings import Declared, Options, resolve_settings
from mdp_cli.types import Index

FORMAT, VERSION = "mdp-cli model", 1
BY_VARIABLES, BY_CELL = "variables", "cells"  # rules that stand for a list of names
PER_STATE = {"terminal": bool, "target": bool, "state_rewards": float, "start": float, "final": float}
_FEW_NAMES = 10
_SETTINGS = {"discount": float, "discount_rate": float, "horizon": int, "criterion": str, "objective": str}


def _require(holds: Any, part: str) -> None:
    if not holds:
        raise ValueError(f"'{part}' is not valid")


def _typed(value: Any, kind: type, part: str) -> Any:
    _require(value is None or type(value) is kind, part)
    return value


@dataclass(frozen=True)
class _Arrays:
    stored: Mapping[str, Any]

    def get(self, name: str, kind: type, length: int | None = None) -> Any:
        array = self.stored[name]
        _require(array.dtype.kind == np.dtype(kind).kind and array.ndim == 1, name)
        _require(length in (None, len(array)), name)
        return array.astype(float, copy=False) if kind is float else array

    def indices(self, name: str, count: int, length: int | None = None, least: int = 0) -> Any:
        array = self.get(name, int, length)
        _require(array.min(initial=least) >= least and array.max(initial=-1) < count, name)
        return array

    def offsets(self, name: str, total: int, runs: int | None = None, shortest: int = 0) -> Any:
        array = self.indices(name, total + 1, None if runs is None else runs + 1)
        _require(array[0] == 0 and array[-1] == total and np.all(np.diff(array) >= shortest), name)
        return array


def read(source: FileName, options: Options) -> Draft:
    data, location = read_bytes(source), Location(display_name(source))
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > unpacked_limit(len(data)):
                raise unpacks_too_far(location)
        with np.load(io.BytesIO(data), allow_pickle=False) as stored:
            header = json.loads(stored["header"].tobytes()) if "header" in stored else {}
            if header.get("format") != FORMAT:
                hint = "Save a spreadsheet as CSV. For arrays, use from_arrays or from_pairs in Python."
                raise InputError("this archive was not written by mdp convert", location, hint)
            if header["version"] > VERSION:
                message = f"it has format version {header['version']}, and this mdp reads up to {VERSION}"
                raise InputError(message, location, "Upgrade mdp.")
            return _draft(header, _Arrays(stored), source, options)
    except InputError:
        raise
    except Exception as error:  # zipfile, NumPy and a header of the wrong shape raise a dozen kinds
        message = f"the file is cut short or damaged ({error})"
        raise InputError(message, location, "Convert the model again.") from None


def _draft(header: dict[str, Any], arrays: _Arrays, source: FileName, options: Options) -> Draft:
    location = Location(display_name(source))
    amounts, weights = arrays.get("amounts", float), arrays.get("weights", float)
    offsets, indptr = (
        arrays.offsets("offsets", len(amounts), shortest=1),
        arrays.offsets("indptr", len(weights)),
    )
    count = len(offsets) - 1
    _require(header["states"]["count"] == count, "states")
    grid = None if header["grid"] is None else _grid(header["grid"], arrays.stored["cells"], count)
    by_cell = grid is not None and header["states"]["names"] == BY_CELL
    states = CellNames(grid.cells) if grid and by_cell else _names(header["states"], "state", arrays)
    actions = _names(header["actions"], "action", arrays)
    each = {name: arrays.get(name, kind, count) for name, kind in PER_STATE.items() if name in arrays.stored}
    _require(
        "start" not in each or (each["start"].min() >= 0 and abs(each["start"].sum() - 1) < 1e-6), "start"
    )
    owners = runs_of(offsets)
    live, action_ids = ~each["terminal"][owners], None
    if "action_ids" in arrays.stored:
        action_ids = arrays.indices("action_ids", len(actions), len(owners), least=-1)
        keys = np.sort(pair_keys(owners, action_ids))
        _require(np.all(action_ids[live] >= 0) and np.all(keys[1:] > keys[:-1]), "action_ids")
    taken = (np.arange(len(owners)) - offsets[owners] if action_ids is None else action_ids)[live]
    _require(taken.max(initial=-1) < len(actions), "actions")
    _require(grid is None or list(grid.moves) == list(islice(actions, len(grid.moves) + 1)), "moves")

    stated = {key: _typed(header["settings"].get(key), kind, key) for key, kind in _SETTINGS.items()}
    for key in header["settings_read"]:
        if getattr(options, key) not in (None, stated[key]):
            option = f"--{key.replace('_', '-')}"
            message = f"{option} cannot apply: this model's numbers were computed from its {key}"
            raise InputError(message, location, f"Convert the original model again, with that {option}.")
    declared = Declared(
        **stated,
        continuous=bool(header["continuous"]),
        has_target="target" in each,
        has_final="final" in each,
        has_rewards=not header["costs"],
        has_costs=bool(header["costs"]),
        locate=lambda key: location,
    )
    settings = resolve_settings(declared, options)
    retargeted = "target" in each and (options.target is not None or not settings.has_target)
    entries = weights, arrays.indices("indices", count, len(weights)), indptr
    labels = enumerate(_typed(name, str, "labels") or "" for name in header["labels"])
    return Draft(
        states=states,
        actions=actions,
        settings=settings,
        options=options,
        name=_typed(header["name"], str, "name"),
        description=_typed(header["description"], str, "description"),
        origin=origin_of(source),
        parameters=dict(header["parameters"]),
        settings_read=tuple(header["settings_read"]),
        labels={name: arrays.get(f"label_{number}", bool, count) for number, name in labels},
        grid=grid,
        source=_source(arrays, owners[live], taken, count),
        locate=lambda state, action: location,
        notes=("The stored target's states still end the process: their transitions were not kept.",)
        * retargeted,
        owners=owners,
        action_ids=action_ids,
        amounts=amounts,
        matrix=sparse.csr_array(entries, shape=(len(indptr) - 1, count)),
        rows=arrays.indices("rows", len(indptr) - 1, len(owners)),
        **each,
    )


class _StoredNames(Names):
    """With no list, the names are those that the variables spell out."""

    def __init__(self, count: int, listed: list[str] | None, columns: Columns) -> None:
        self._count, self._columns = count, columns
        self._listed = None if listed is None else ListedNames(listed)

    def __len__(self) -> int:
        return self._count

    def take(self, indices: Index) -> list[str]:
        return spelt_out(self.columns(indices)) if self._listed is None else self._listed.take(indices)

    def find_all(self, names: Sequence[str]) -> Index:
        if self._listed is None:
            if len(names) <= _FEW_NAMES:
                return np.array(list(map(self._search, names)), np.int64)
            self._listed = ListedNames(list(self))
        return self._listed.find_all(names)

    def columns(self, indices: Index) -> Columns:
        return {name: values[indices] for name, values in self._columns.items()}

    def _search(self, name: str) -> int:
        """Spells only the names whose whole numbers match."""
        terms = dict(term.partition("=")[::2] for term in name.split(","))
        matches = np.full(self._count, terms.keys() >= self._columns.keys())
        for variable, values in self._columns.items():
            if values.dtype.kind == "i" and re.fullmatch(r"-?\d{1,18}", terms.get(variable, "")):
                matches &= values == int(terms[variable])
        found = np.flatnonzero(matches)
        return int(dict(zip(self.take(found), found, strict=True)).get(name, -1))


def spelt_out(columns: Columns) -> list[str]:
    """Names such as a=1,b=2."""
    terms = [[f"{name}={value}" for value in values.tolist()] for name, values in columns.items()]
    return list(map(",".join, zip(*terms, strict=True)))


def _names(stored: dict[str, Any], prefix: str, arrays: _Arrays) -> Names:
    count, names, columns = stored["count"], stored["names"], {}
    _require(type(count) is int and 0 <= count < 2**31, f"{prefix}s")
    for number, (name, words) in enumerate(stored["columns"].items()):
        part = f"{prefix}_column_{number}"
        if words is None:
            columns[name] = arrays.stored[part]
            _require(columns[name].shape == (count,) and columns[name].dtype.kind in "biuf", part)
        else:
            _require(not any(isinstance(word, list | dict) for word in words), part)
            columns[name] = np.array(words, object)[arrays.indices(part, len(words), count)]
    if names is None:
        return NumberedNames(count, columns)
    if names == BY_VARIABLES and columns:
        return _StoredNames(count, None, columns)
    _require(type(names) is list and len(set(names)) == len(names) == count, f"{prefix}s")
    _require(set(map(type, names)) <= {str}, f"{prefix}s")
    return _StoredNames(count, names, columns)


def _grid(stored: dict[str, Any], cells: Any, count: int) -> GridLayout:
    symbols = [list(map(str, row)) for row in stored["symbols"]]
    _require(cells.dtype.kind == "i" and cells.ndim == 2 and np.shape(symbols) == cells.shape, "cells")
    _require(np.array_equal(np.sort(cells[cells != -1]), np.arange(count)), "cells")
    moves = {name: (int(down), int(right)) for name, (down, right) in stored["moves"].items()}
    return GridLayout(cells, symbols, moves)


def _source(arrays: _Arrays, states: Index, actions: Index, count: int) -> ListedSource | None:
    if "outcome_offsets" not in arrays.stored:
        return None
    following = arrays.indices("outcome_next", count)
    offsets = arrays.offsets("outcome_offsets", len(following), len(states), shortest=1)
    weight, reward = (arrays.get(f"outcome_{part}", float, len(following)) for part in ("weight", "reward"))
    _require(
        np.all(weight > 0) and np.all(abs(np.add.reduceat(weight, offsets[:-1]) - 1) < 1e-6), "outcome_weight"
    )
    _require(np.isfinite(reward).all(), "outcome_reward")
    return ListedSource(states, actions, Outcomes(offsets, following, weight, reward))
