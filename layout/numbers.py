"""Write numbers, shares and costs for people to read, the same way in the terminal, the viewer and messages.

A value that is not 0 or 1 is never written as 0 or 1, since those mean that nothing or everything passed.
"""

import math
from decimal import Decimal

UNKNOWN = "-"
_MOST_DIGITS = 11
"""A value that agrees with 1 in this many digits differs from it only by the rounding of a sum."""
_SMALLEST_POSITIONAL = 1e-6


def _reads_as_one(text: str, value: float) -> bool:
    return abs(float(text)) == 1 != abs(value)


def _positional(text: str) -> str:
    return f"{Decimal(text):f}"


def significant(value: float | None, digits: int = 6) -> str:
    """Write a number with up to `digits` significant digits and no trailing zeros, such as `0.5` or `1200`."""
    if value is None:
        return UNKNOWN
    while _reads_as_one(text := f"{value + 0.0:.{digits}g}", value) and digits < _MOST_DIGITS:
        digits += 1
    return _positional(text) if _SMALLEST_POSITIONAL <= abs(value) < 1e9 else text


def number(value: float | None, places: int = 3) -> str:
    """Write a number with `places` decimals, or with more where it would pass for a whole number: `0.9996`."""
    if value is None:
        return UNKNOWN
    if value == 0:
        return f"{0:.{places}f}"
    if not 10**-places <= abs(value) < 1e9:
        return significant(value, max(places, 1))
    whole = round(value)
    most = _MOST_DIGITS if abs(whole) == 1 else places + 3
    places = next((more for more in range(places, most + 1) if round(value, more) != whole), places)
    return f"{value:.{places}f}"


def dollars(cost: float | None) -> str:
    """Write a cost in US dollars, such as `$12.30`, `$0.0123` or `$0.00008`."""
    if cost is None:
        return UNKNOWN
    if not math.isfinite(cost) or abs(cost) >= 1e9:
        return f"${significant(cost, 3)}"
    if 0 < abs(cost) < 0.001:
        return f"${_positional(f'{cost:.2g}')}"
    return f"${cost:.2f}" if abs(cost) >= 1.01 else f"${number(cost, 2 if abs(cost) >= 1 else 4)}"


def percent(share: float | None) -> str:
    """Write a share of 1 as a percentage. A rare event does not read as none, nor a rare exception as all."""
    if share is None:
        return UNKNOWN
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"
