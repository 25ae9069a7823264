"""The choices of a table in continuous time."""

from dataclasses import replace

import numpy as np

from mdp_cli.engine.process import offsets_of, spans
from mdp_cli.errors import Problems
from mdp_cli.formats.listing import ListedChoices, group_outcomes
from mdp_cli.formats.table_names import Numbering, numbered
from mdp_cli.formats.table_rewards import Amounts
from mdp_cli.formats.table_transitions import Entries
from mdp_cli.outcomes import ListedSource, pair_keys
from mdp_cli.types import Floats, Index


def choices_with_rates(
    table: Numbering, amounts: Amounts, events: Entries | None, problems: Problems
) -> ListedChoices:
    entry = np.arange(len(table.state))
    following, rate, amount = table.following, table.entries.weight, amounts.of_outcome
    if events:
        host, event = _spread(table, numbered(events.state, table.states, "state", events.locate, problems))
        leads = numbered(events.following, table.states, "state", events.locate, problems)
        problems.raise_any()
        entry, following = np.append(entry, host), np.append(following, leads[event])
        rate = np.append(rate, events.weight[event])
        amount = np.append(amount, amounts.signed(events.amounts, len(leads))[event])
    pairs = table.state[entry], table.action[entry]
    choices = group_outcomes(len(table.states), *pairs, following, rate, amount, "actions" in table.fields)

    owners, action_ids, rates = choices["owners"], choices["action_ids"], choices["matrix"]
    first = table.choices.first[table.choices.keys.searchsorted(pair_keys(owners, action_ids))]
    running: Floats = amounts.of_action[first]
    choices["amounts"] = running + choices["amounts"] * rates.sum(axis=1)
    listed = replace(choices["source"].outcomes(owners, action_ids), weight=rates.data, running=running)
    choices["source"] = ListedSource(owners, action_ids, listed)
    return choices


def _spread(table: Numbering, state: Index) -> tuple[Index, Index]:
    """Pairs each event with an entry of each choice of its state, or of every state if it names none."""
    first, count = table.choices.first, len(table.states)
    offsets = offsets_of(np.bincount(table.state[first], minlength=count))
    at, ends = spans(np.append(offsets, 2 * len(first)), np.where(state < 0, count, state))
    return np.tile(first, 2)[at], np.repeat(np.arange(len(state)), np.diff(ends))
