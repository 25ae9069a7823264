"""Small models under every criterion, for the tests of explain, simulate, analyze and the plots."""

from pathlib import Path

import pytest

import mdp_cli

FOLDER = Path(__file__).with_name("analysis_models")
CASES = {
    "discounted": ("shop", {}),
    "grid": ("lake", {}),
    "finite": ("shop", {"horizon": 4}),
    "finite grid": ("lake", {"horizon": 6}),
    "total": ("lake", {"discount": 1}),
    "minimize": ("lake", {"objective": "minimize"}),
    "reach": ("lake", {"criterion": "reach", "target": "G"}),
    "reach in time": ("lake", {"criterion": "reach", "target": "G", "horizon": 7}),
    "average": ("shop", {"criterion": "average"}),
    "multichain": ("fork", {}),
    "continuous": ("repair", {}),
    "continuous total": ("repair", {"discount_rate": 0}),
    "continuous reach": ("repair", {"criterion": "reach", "target": "wear == 2"}),
    "continuous average": ("mm1k", {}),
}
every_case = pytest.mark.parametrize("case", CASES)
both_policies = pytest.mark.parametrize("policy", [None, "uniform"])


def path(name):
    return FOLDER / f"{name}.yaml"


def load(name, **options):
    return mdp_cli.load(path(name), **options)


def load_case(case):
    name, options = CASES[case]
    return load(name, **options)


def arguments(case):
    name, options = CASES[case]
    flags = [
        f"--{value}" if key == "objective" else f"--{key.replace('_', '-')}={value}"
        for key, value in options.items()
    ]
    return [path(name), *flags]
