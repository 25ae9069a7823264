"""The compiler from rules to a Draft.

reading → program → exploring (which states) → sizing (will it fit) → building (choices and rows).
Building runs steps over arrays of rows (walking), and merges equal states between them (periods).
"""

from mdp_cli.rules.compiling import compile_rules

__all__ = ["compile_rules"]
