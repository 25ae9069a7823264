"""A result as people read it."""

from collections.abc import Iterator

from mdp_cli.report.summary import summary_lines
from mdp_cli.report.text import Screen
from mdp_cli.result import Result
from mdp_cli.types import Index


def result_lines(result: Result, screen: Screen, states: Index | None, everything: bool) -> Iterator[str]:
    yield from summary_lines(result, screen)
