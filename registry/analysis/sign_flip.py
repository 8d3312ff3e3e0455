"""The exact paired test. If two runs are equally good, each task's change is as likely to have had the other sign."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from .distributions import binomial_tails

_MOST_ROUNDED = 50
"""With up to this many changed tasks the test is always made, on rounded sizes if they have no common step."""
_WORK = 2**25
"""Counting the sums of m sizes of up to s steps takes about s * m**3 operations on bits."""
_TOLERANCE = 1e-9


def sign_flip_p_value(changes: Sequence[float]) -> float | None:
    """Return the share of all choices of signs whose sum is at least as far from 0. None if too many to count."""
    moved = [change for change in changes if change]
    if not moved:
        return 1.0
    largest, most_steps = max(map(abs, moved)), _WORK // len(moved) ** 3
    sizes = {abs(change) / largest for change in moved}
    if not most_steps:
        is_one_size = min(sizes) > 1 - _TOLERANCE
        return binomial_tails(sum(change > 0 for change in moved), len(moved)) if is_one_size else None
    steps = _common_steps(sizes, most_steps)
    if steps is None and len(moved) > _MOST_ROUNDED:
        return None
    # Rounding takes no notice of the signs, so the test keeps its level.
    whole = [round(change / largest * (steps or most_steps)) for change in moved]
    rises, falls = sum(size for size in whole if size > 0), -sum(size for size in whole if size < 0)
    return min(1.0, 2 * _share_up_to(tuple(sorted(map(abs, whole))), min(rises, falls)))


def _common_steps(sizes: set[float], most: int) -> int | None:
    """Return the fewest steps into which 1 can be cut so that every size is a whole number of steps."""
    steps = 1
    for size in sizes:
        fraction = Fraction(size).limit_denominator(most)
        steps = math.lcm(steps, fraction.denominator)
        if steps > most or abs(fraction - size) > _TOLERANCE:
            return None
    return steps


@lru_cache(maxsize=4096)
def _share_up_to(sizes: tuple[int, ...], limit: int) -> float:
    """Return the share of the subsets of `sizes` whose sum is at most `limit`."""
    # One integer holds the count for every sum, `width` bits each, so that a shift and an addition update them all.
    width = len(sizes) + 1
    counts, kept = 1, (1 << width * (limit + 1)) - 1
    for size in sizes:
        if size <= limit:
            counts = (counts + (counts << width * size)) & kept
    # As in casting out nines, this remainder is the sum of the counts.
    return counts % ((1 << width) - 1) / 2 ** len(sizes)
