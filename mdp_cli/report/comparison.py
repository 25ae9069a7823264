"""The table that --compare adds."""

import textwrap
from collections.abc import Iterator

import numpy as np

from mdp_cli.policy import Policy
from mdp_cli.report.listing import Field, cut_notice, decision_texts, listed, loss_field, state_fields
from mdp_cli.report.text import counted
from mdp_cli.report.view import LONGEST_MIX, View


def comparison_lines(view: View) -> Iterator[str]:
    """The states whose action is not optimal, the greatest loss first."""
    result, model, screen = view.result, view.model, view.screen
    assert result.loss is not None and result.improvements is not None and result.optimum is not None
    wrong = view.states[result.improvements[view.states] >= 0]
    ends = view.states[[result.loss[view.states].argmin(), result.loss[view.states].argmax()]]
    least, loss = loss_field(view, ends).cells
    most = f" The greatest loss is {loss}, at {model.states[ends[1]]}."
    if loss == least:
        most = "" if loss == "0" else f" The loss is {loss}{' everywhere' if view.asked is None else ''}."
    if not len(wrong):
        subject = "first action" if model.settings.horizon else "action"
        if not result.optimum.converged:
            yield from screen.wrap(f"The bound is too loose to find a better {subject}.")
            return
        scope = "" if view.asked is None else " shown"
        yield from screen.wrap(f"The policy's {subject} is optimal in every state{scope}.{most}")
        return
    yield from screen.wrap(f"{counted(len(wrong), 'state')} should change.{most}")
    shown = view.cut(wrong[np.argsort(-result.loss[wrong], kind="stable")])
    takes = decision_texts(model, result.rule, shown)
    if result.rule.is_random:
        takes = [textwrap.shorten(text, LONGEST_MIX, placeholder=" ...") for text in takes]
    fields = [
        *state_fields(model, shown),
        Field("takes", takes),
        Field("for", view.values(shown), True),
        Field("should take", decision_texts(model, Policy(result.improvements), shown)),
        Field("for", View(result.optimum, screen).values(shown), True),
        loss_field(view, shown),
    ]
    yield from listed(view, fields)
    if len(shown) < len(wrong):
        yield from cut_notice(view, len(shown), counted(len(wrong), "state"))
