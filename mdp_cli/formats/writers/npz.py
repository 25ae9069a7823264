"""Writing any model as .npz."""

import io
import json
from typing import Any

import numpy as np

from mdp_cli.formats.npz import BY_CELL, BY_VARIABLES, FORMAT, PER_STATE, VERSION, spelt_out
from mdp_cli.formats.writers.flat import choice_amounts, keeps_outcomes
from mdp_cli.formats.writers.notes import losses_note, stated_settings
from mdp_cli.formats.writers.printing import Written
from mdp_cli.model import Model
from mdp_cli.names import Columns, Names, NumberedNames, distinct
from mdp_cli.types import Index

_SAMPLE = 1000


def write_npz(model: Model, unstated: frozenset[str]) -> Written:
    process, settings, grid = model.process, model.settings, model.grid
    arrays: dict[str, Any] = {
        "offsets": process.offsets,
        "action_ids": model.action_ids,
        "amounts": choice_amounts(model),
        "rows": process.rows,
        "indptr": process.indptr,
        "indices": process.indices,
        "weights": process.data * model.rate if settings.continuous else process.data,
        "cells": None if grid is None else grid.cells,
        **{name: getattr(model, name) for name in PER_STATE},
        **{f"label_{number}": mask for number, mask in enumerate(model.labels.values())},
        **_outcome_arrays(model),
    }
    header = {
        "format": FORMAT,
        "version": VERSION,
        "name": model.name,
        "description": model.description,
        "settings": stated_settings(settings, unstated),
        "continuous": settings.continuous,
        "costs": settings.reward_sign < 0,
        "parameters": dict(model.parameters),
        "settings_read": model.settings_read,
        "labels": list(model.labels),
        "grid": None if grid is None else {"symbols": grid.symbols, "moves": dict(grid.moves)},
        "states": _store_names(model.states, "state", arrays, BY_CELL if grid else None),
        "actions": _store_names(model.actions, "action", arrays),
    }
    arrays["header"] = np.frombuffer(
        json.dumps(header, default=lambda array: array.tolist()).encode(), np.uint8
    )
    file = io.BytesIO()
    np.savez(file, **{name: array for name, array in arrays.items() if array is not None})
    return Written([file.getbuffer()], losses_note(model, {}))


def _outcome_arrays(model: Model) -> dict[str, Any]:
    """The outcomes as written, where they pay differently: a simulation needs them."""
    if not keeps_outcomes(model):
        return {}
    listed = model.outcomes(np.flatnonzero(~model.process.ending))
    if np.all(listed.reward == np.repeat(listed.reward[listed.offsets[:-1]], np.diff(listed.offsets))):
        return {}
    return {f"outcome_{part}": getattr(listed, part) for part in ("offsets", "next", "weight", "reward")}


def _store_names(
    names: Names, prefix: str, arrays: dict[str, Any], rule: str | None = None
) -> dict[str, Any]:
    """Adds the columns to `arrays`. The names are listed only if no rule gives them."""
    columns, words = names.columns(np.arange(len(names))), dict[str, list[Any] | None]()
    telling = [np.arange(0, len(names), len(names) // _SAMPLE + 1)]  # where a rule could first fail
    for number, (name, values) in enumerate(columns.items()):
        words[name] = None
        if values.dtype.kind not in "biuf":
            codes, words[name] = distinct(values.tolist())
            values = codes.astype(np.int32)
            telling.append(np.unique(values, return_index=True)[1])
        arrays[f"{prefix}_column_{number}"] = values
    listed: list[str] | str | None = rule
    if rule is None and not isinstance(names, NumberedNames):
        listed = BY_VARIABLES if _spell_names(columns, names, np.concatenate(telling)) else list(names)
    return {"count": len(names), "names": listed, "columns": words}


def _spell_names(columns: Columns, names: Names, at: Index) -> bool:
    if not columns or any(values.dtype.kind == "f" for values in columns.values()):
        return False
    return spelt_out(names.columns(at)) == names.take(at)
