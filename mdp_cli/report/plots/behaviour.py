"""The picture of where a policy spends its time."""


import numpy as np
from matplotlib.figure import Figure

from mdp_cli.analysis.behaviour import Behaviour
from mdp_cli.report.plots import canvas
from mdp_cli.report.plots.grids import GridPicture
from mdp_cli.report.plots.layouts import Layout, Panel
from mdp_cli.types import Index


def behaviour_figure(behaviour: Behaviour, states: Index | None) -> Figure:
    model = behaviour.result.model
    if behaviour.endings.sizes.any() or not behaviour.settling_steps:
        title, numbers, bound = "long-run share", behaviour.shares, behaviour.error_bound
    else:
        title = "expected time" if model.settings.continuous else "expected visits"
        numbers, bound = behaviour.visits, behaviour.visits_bound
    heading = model.name or "", f"{title} of each state"
    if model.grid is not None and states is None:
        picture = GridPicture(model, model.grid)
        figure = canvas.new_figure(*picture.size, *heading)
        picture.draw_numbers(figure.subplots(), numbers, title, max(bound, 1e-5 * numbers.max()))
        return figure
    layout = Layout(model, np.arange(len(numbers)) if states is None else states)
    panel = Panel(title, numbers[layout.states], bound=bound)
    figure = canvas.new_figure(*layout.size(1), *heading)
    if layout.is_bars:
        layout.draw_bars(figure.subplots(), panel)
    else:
        layout.draw(figure, [panel])
    return figure
