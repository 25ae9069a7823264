"""A result as a table in a notebook."""

from html import escape

from mdp_cli.report.listing import result_fields
from mdp_cli.report.summary import summary_lines
from mdp_cli.report.text import Screen
from mdp_cli.report.view import View
from mdp_cli.result import Result

_SCREEN = Screen(width=1000)


def result_html(result: Result) -> str:
    view = View(result, _SCREEN)
    shown = view.cut(view.states)
    fields = result_fields(view, shown)
    heading = "".join(f"<th>{_text(field.title)}</th>" for field in fields)
    rows = zip(*(field.cells for field in fields), strict=True)
    body = "".join("<tr>" + "".join(f"<td>{_text(cell)}</td>" for cell in row) + "</tr>" for row in rows)
    summary = "<br>".join(map(_text, summary_lines(view)))
    cut = (
        f"<p>The first {len(shown)} of {len(view.states):,} states.</p>"
        if len(shown) < len(view.states)
        else ""
    )
    table = f"<table><thead><tr>{heading}</tr></thead><tbody>{body}</tbody></table>"
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{summary}</p>{table}{cut}</div>'  # $x$ is no formula
    )


def _text(text: str) -> str:
    return escape(_SCREEN.safe(text))
