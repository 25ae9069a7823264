"""Draws the pictures in docs/pictures from the samples. `make pictures` runs it."""

from pathlib import Path

import mdp_cli as mdp
from mdp_cli import samples

FOLDER = Path(__file__).with_name("pictures")


def sample(name, **options):
    return mdp.load(samples.FOLDER / f"{name}.yaml", **options)


def subjects():
    return {
        "gridworld": mdp.solve(sample("gridworld")),
        "episode": mdp.simulate(sample("russell_norvig"), seed=4),
        "inventory": mdp.solve(sample("inventory")),
        "year": mdp.simulate(sample("inventory", horizon=52, discount=1), episodes=10_000),
        "capacity": mdp.sweep(sample("inventory"), {"capacity": range(8, 25)}),
        "car_rental": mdp.solve(sample("car_rental")),
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, subject in subjects().items():
        mdp.plot(subject, FOLDER / f"{name}.png")
