"""`python -m mdp_cli` is `mdp`."""

from mdp_cli.cli import main

main(prog_name="mdp")
