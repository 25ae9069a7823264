"""The lines that head a result: size, criterion, method and bound."""

import numpy as np

from mdp_cli.model import Model
from mdp_cli.report.numbers import format_bound
from mdp_cli.report.text import Screen, counted
from mdp_cli.report.view import View
from mdp_cli.result import Result


def describe_size(model: Model) -> str:
    return f"{counted(len(model.states), 'state')}, {counted(len(model.actions), 'action')}"


def describe_criterion(model: Model) -> str:
    settings = model.settings
    amount = "cost" if settings.costs else "reward"
    parts = [
        {
            "discounted": f"discounted {amount}",
            "finite": amount,
            "total": f"total {amount}{' to the target' if settings.has_target else ''}",
            "reach": "probability of reaching the target",
            "average": f"average {amount} per {'unit of time' if settings.continuous else 'step'}",
        }[settings.criterion]
    ]
    if settings.horizon is not None:
        parts.append(f"horizon {settings.horizon:,}")
    if settings.discount_rate:
        parts.append(f"discount rate {settings.discount_rate:.15g}")
    elif settings.discount != 1:
        parts.append(f"discount {settings.discount:.15g}")
    return f"{settings.objective} {', '.join(parts)}"


def summary_parts(result: Result) -> list[str]:
    model = result.model
    criterion = describe_criterion(model)
    if result.given is not None:
        criterion = criterion.replace(model.settings.objective, "the policy's", 1)
    return [
        f"{' '.join(model.name.split())}: {describe_size(model)}" if model.name else describe_size(model),
        criterion,
        result.method,
        counted(result.iterations, "iteration"),
        f"error bound {format_bound(result.error_bound)}{'' if result.converged else ', NOT CONVERGED'}",
    ]


def heading_lines(result: Result, screen: Screen) -> list[str]:
    size, criterion, *run = summary_parts(result)
    return flowed([size, criterion], screen) + flowed(run, screen)


def summary_lines(view: View) -> list[str]:
    result, screen, start = view.result, view.screen, view.model.start
    lines = heading_lines(result, screen)
    if view.common_gain is not None:
        lines.append(f"Gain in every state: {screen.style(view.common_gain, bold=True)}")
    elif start is not None and result.start_value is not None:
        possible = np.flatnonzero(start)
        [value] = view.amounts(np.array([result.start_value]), start[possible] @ view.errors(possible))
        lines.append(f"Value at the start: {screen.style(value, bold=True)}")
    return lines


def flowed(parts: list[str], screen: Screen) -> list[str]:
    """The parts on as few lines as hold them, breaking between parts where that is possible."""
    lines = [parts[0]]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) + 2 <= screen.width:
            lines[-1] += f"; {part}"
        else:
            lines.append(part)
    return [piece for line in lines for piece in screen.wrap(line)]
