"""Any model as a plain list of outcomes in discrete time."""

from dataclasses import dataclass, replace

import numpy as np

from mdp_cli.engine.indexing import offsets_of, spans
from mdp_cli.errors import InputError
from mdp_cli.model import Model, reward_divisor
from mdp_cli.outcomes import ListedSource, Outcomes
from mdp_cli.settings import Settings
from mdp_cli.types import Floats, Index

MAX_LISTED = 50_000_000  # transitions in a text file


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
