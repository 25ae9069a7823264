"""`python -m benchmarks [SUITE[=ARGUMENT,...] ...]` prints Markdown tables. With no names it runs every suite."""

import sys
from importlib import import_module

SUITES = "discounted criteria checkers width machine rules documents files commands analysis".split()

for word in sys.argv[1:] or SUITES:
    name, _, arguments = word.partition("=")
    if name not in SUITES:
        sys.exit(f"Unknown suite '{name}'. Known: {', '.join(SUITES)}")
    import_module(f"benchmarks.{name}").run(*filter(None, arguments.split(",")))
