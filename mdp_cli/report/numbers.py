"""Numbers as people read them, with no digit that the error bound does not support."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import numpy as np
from numpy.typing import ArrayLike

SIGNIFICANT = 6
UNKNOWN = "?"


def format_numbers(values: ArrayLike, bound: float = 0.0, significant: int = SIGNIFICANT) -> list[str]:
    """Each text is within one unit of its last supported digit of the truth. Trailing zeros are left off.

    Where the bound supports no digit, the text is the range that holds the truth, or '?' if there is none.
    """
    numbers = np.asarray(values, dtype=np.float64)
    if not math.isfinite(bound):
        return [UNKNOWN if math.isfinite(number) else str(number) for number in numbers.tolist()]
    supported = math.floor(-math.log10(bound) - math.log10(2)) if bound > 0 else 400
    ordinary = np.isfinite(numbers) & (numbers != 0)
    magnitude = np.floor(np.log10(np.abs(numbers), where=ordinary, out=np.zeros(len(numbers))))
    wanted = np.maximum(significant - 1 - magnitude, np.where(magnitude < 12, 0, -np.inf))
    decimals = np.minimum(wanted, supported)
    scale = 10.0 ** np.clip(decimals, 0, 300)
    rounded = np.rint(numbers * scale) / scale + 0.0  # adding 0 turns -0 into 0
    texts = ("%.15g\n" * len(numbers) % tuple(rounded.tolist())).split()
    for at in np.flatnonzero(np.isfinite(numbers) & ((decimals < 0) | (decimals > 300))).tolist():
        digits = int(magnitude[at] + decimals[at])
        texts[at] = _scientific(numbers[at], digits) if digits >= 0 else _range(numbers[at], bound)
    return texts


def format_number(value: float, bound: float = 0.0) -> str:
    return format_numbers([value], bound)[0]


def format_bound(bound: float) -> str:
    """Two digits, rounded up."""
    return f"{float(Context(2, ROUND_CEILING).create_decimal(repr(float(bound)))):.2g}"


def _scientific(value: float, decimals: int) -> str:
    return np.format_float_scientific(value, decimals, trim="-")


def _range(value: float, bound: float) -> str:
    unit = Decimal(10) ** math.floor(math.log10(bound))
    low = (Decimal(value - bound) / unit).to_integral_value(ROUND_FLOOR) * unit
    high = (Decimal(value + bound) / unit).to_integral_value(ROUND_CEILING) * unit
    return f"{float(low):g}..{float(high):g}"
