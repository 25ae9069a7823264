"""Any model as a plain list of outcomes in discrete time, and the means to print millions of them."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mdp_cli.engine.process import offsets_of, spans
from mdp_cli.errors import InputError
from mdp_cli.formats.cells import arrow_pays, to_arrow
from mdp_cli.formats.endings import unused_name
from mdp_cli.model import Model, reward_divisor
from mdp_cli.outcomes import ListedSource, Outcomes
from mdp_cli.progress import Working, tell
from mdp_cli.settings import Settings
from mdp_cli.types import Floats, Index, Mask

MAX_LISTED = 50_000_000  # transitions in a text file
_BATCH = 2**17


class Written(NamedTuple):
    chunks: Iterable[Any]  # of bytes
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Flat:
    """A terminal state has one choice here: NO_ACTION, which loops back and pays nothing."""

    settings: Settings
    state_rewards: Floats
    owners: Index  # by choice
    action_ids: Index
    offsets: Index
    choice: Index  # by outcome
    following: Index
    probability: Floats
    amount: Floats
    notes: list[str]


def choice_amounts(model: Model) -> Floats:
    """What each choice pays besides R(s), in reported units."""
    amounts = model.process.rewards * (model.settings.sign * reward_divisor(model.settings, model.rate))
    if model.state_rewards is not None:
        amounts -= model.state_rewards[model.process.owners]
    return np.where(model.process.ending, 0, amounts)


def keeps_outcomes(model: Model) -> bool:
    """Whether outcomes are written with their own rewards. Those of rules are too many until merged."""
    is_listed = isinstance(model.source, ListedSource) or (model.grid and model.source) is not None
    return is_listed and not model.settings.continuous


def flatten(model: Model) -> Flat:
    process, settings, notes = model.process, model.settings, []
    if process.transition_count > MAX_LISTED:
        message = f"{process.transition_count:,} transitions are too many to write as text"
        raise InputError(message, hint=f"The limit is {MAX_LISTED:,}. Write .npz, which keeps rows shared.")
    live, owners = np.flatnonzero(~process.ending), process.owners
    state_rewards = np.zeros(len(model.states)) if model.state_rewards is None else model.state_rewards
    if settings.continuous:
        settings = replace(settings, continuous=False, discount=model.step_discount, discount_rate=None)
        state_rewards, amounts = state_rewards * model.terminal, settings.sign * process.rewards
        notes.append(f"Continuous time is written as steps at rate {model.rate:.12g}, with the same values.")
    else:
        amounts = choice_amounts(model)
    if keeps_outcomes(model):
        listed = model.outcomes(live)
    else:
        at, offsets = spans(process.indptr, process.rows[live])
        listed = Outcomes(
            offsets, process.indices[at], process.data[at], np.repeat(amounts[live], np.diff(offsets))
        )

    counts = np.ones(len(owners), np.int64)
    counts[live] = np.diff(listed.offsets)
    ends = np.flatnonzero(process.ending)
    places = listed.offsets[ends - np.arange(len(ends))]
    return Flat(
        settings=settings,
        state_rewards=state_rewards,
        owners=owners,
        action_ids=model.actions_of(np.arange(len(owners)), owners),
        offsets=offsets_of(counts),
        choice=np.repeat(np.arange(len(owners), dtype=np.int32), counts),
        following=np.insert(listed.next, places, owners[ends]),
        probability=np.insert(listed.weight, places, 1),
        amount=np.insert(listed.reward, places, 0),
        notes=notes,
    )


def stated_settings(settings: Settings, unstated: frozenset[str]) -> dict[str, Any]:
    """The keys of a model file that give these settings. A criterion that follows from them is left out."""
    criterion, stated = settings.criterion, dict[str, Any]()
    implied = criterion in ("discounted", "finite") or (criterion == "total" and not settings.has_target)
    if "criterion" in unstated:
        pass
    elif not implied:
        stated["criterion"] = criterion
    elif settings.continuous:
        stated["discount_rate"] = float(settings.discount_rate or 0)
    elif criterion != "finite" or settings.discount != 1:
        stated["discount"] = settings.discount
    if settings.horizon is not None:
        stated["horizon"] = settings.horizon
    if "objective" not in unstated:
        stated["objective"] = settings.objective
    return stated


def label_for(model: Model, states: Mask, spell: Callable[[str], str]) -> str:
    """A name for this set of states that `--target` would find: the model's own, if it has one."""
    for name, mask in model.labels.items():
        if spell(name) == name != "init" and model.states.find(name) is None and np.array_equal(mask, states):
            return name
    return unused_name(
        "target", [*map(spell, model.labels), *(model.states if "target" in model.states else ())]
    )


def options_note(stated: dict[str, Any]) -> list[str]:
    """The options that restore these settings, for a format that holds none."""
    words = [
        f"--{value}" if key == "objective" else f"--{key} {shlex.quote(str(value))}"
        for key, value in stated.items()
    ]
    return [f"This format holds no settings. For the same values, give: {' '.join(words)}"] if words else []


def losses_note(model: Model, lost: dict[str, Any]) -> list[str]:
    """Names those parts of the model, under true keys of `lost`, that the format cannot hold."""
    notes = []
    if parts := [part for part, present in lost.items() if present]:
        listed = " or ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
        notes.append(f"This format cannot hold {listed}. An .npz file can.")
    if model.final is not None and model.final.any() and "the final amounts" in parts:
        notes.append("Without the final amounts, the values will differ.")
    if model.source is not None and not keeps_outcomes(model):
        notes.append(
            "Each action is written with its mean reward, and without the expressions behind it. "
            "For --set, for conditions, and for the spread of simulated returns, use the original."
        )
    return notes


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
