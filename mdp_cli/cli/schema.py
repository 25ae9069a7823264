"""`mdp schema`"""

import json

import click

from mdp_cli.cli.options import examples
from mdp_cli.cli.output import print_data


@click.command(epilog=examples("mdp schema > model.schema.json", "mdp schema policy > policy.schema.json"))
@click.argument("kind", type=click.Choice(["model", "policy"]), default="model")
def command(kind: str) -> None:
    """Print the JSON Schema of models or policies, for an editor."""
    from mdp_cli.formats.schemas.models import schema

    print_data([json.dumps(schema(kind), indent=2), "\n"])
