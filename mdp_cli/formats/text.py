"""Numbers as people type them, short of expressions."""

import re
from contextlib import suppress

from mdp_cli.errors import InputError


def plain_number(text: str) -> float | None:
    """The value of 0.5, 50%, 0,5, 1/2 or -.inf. None for anything else."""
    with suppress(ValueError):
        return float(text)
    text = text.strip().replace("−", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?\s*%?", text):
        hint = f"Write {text.replace(',', '')}, or use a decimal point."
        raise InputError(f"the comma in '{text}' could mark thousands or decimals", hint=hint)
    if re.fullmatch(r"[-+]?\d+,\d+\s*%?", text):
        text = text.replace(",", ".")
    with suppress(ValueError, ZeroDivisionError, OverflowError):
        if fraction := re.fullmatch(r"([-+]?\d+)\s*/\s*(\d+)", text):
            return int(fraction[1]) / int(fraction[2])
        if text.endswith("%"):
            return float(text[:-1].rstrip() + "e-2")
        return float(re.sub(r"(?i)\.(inf|nan)$", r"\1", text))
    return None


def as_printed(text: object, value: float) -> str:
    """The decimals that a probability was typed with, or else the fewest that give its value."""
    return text if isinstance(text, str) and re.fullmatch(r"\d*\.\d+", text) else repr(float(value))
