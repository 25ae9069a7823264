"""`mdp example`"""

import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from mdp_cli import samples
from mdp_cli.cli.options import examples
from mdp_cli.cli.output import print_data, show
from mdp_cli.errors import InputError, did_you_mean
from mdp_cli.report.text import Screen


@click.command(
    epilog=examples("mdp example", "mdp example gridworld | mdp solve -", "mdp example inventory > shop.yaml")
)
@click.argument(
    "name",
    required=False,
    shell_complete=lambda ctx, param, typed: [name for name in samples.names() if name.startswith(typed)],
)
def command(name: str | None) -> None:
    """List the bundled samples, or print one."""
    if name is None:
        show(_listing(Screen.of(sys.stdout)))
    elif path := samples.find(name):
        print_data([path.read_text(encoding="utf-8")])
    else:
        raise InputError(f"there is no sample '{name}'", hint=did_you_mean(name, samples.names()))


def _listing(screen: Screen) -> Iterator[str]:
    named = {path.stem if path.suffix == ".yaml" else path.name: path for path in samples.paths()}
    margin = max(map(len, named)) + 2
    for name, path in named.items():
        first, *rest = textwrap.wrap(screen.safe(_first_sentence(path)), max(screen.width - margin, 30)) or [
            ""
        ]
        yield screen.style(name.ljust(margin), bold=True) + first
        yield from (" " * margin + line for line in rest)
    yield ""
    yield "Solve one with: mdp example NAME | mdp solve -"


def _first_sentence(path: Path) -> str:
    if path.suffix != ".yaml":
        return "Data that another sample reads."
    import yaml

    description = yaml.load(path.read_bytes(), yaml.CBaseLoader).get("description", "")
    return " ".join(description.split()).partition(". ")[0].removesuffix(".") + "."
