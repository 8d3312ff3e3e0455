"""Student's t and the binomial distribution, which the standard library lacks."""

import math
from functools import lru_cache


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function, by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 100_000):
        m = step // 2
        term = (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) * x / ((a + step - 1) * (a + step))
        upper = 1 + term / upper or 1e-300
        lower = 1 / (1 + term * lower or 1e-300)
        value *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    return 1 / value


def binomial_tails(heads: int, tosses: int) -> float:
    """Return the chance that a fair coin gives a count of heads at least as far from half, on either side."""
    fewer = min(heads, tosses - heads)
    if 2 * fewer + 1 >= tosses:
        return 1.0
    a, b = tosses - fewer, fewer + 1
    front = math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) - (a + b) * math.log(2))
    return min(1.0, 2 * front * _beta_fraction(a, b, 0.5) / a)


def t_tails(t: float, degrees_of_freedom: int) -> float:
    """Return the chance of a value at least as far from zero as `t`, on either side."""
    ratio = t * t / degrees_of_freedom
    if ratio == 0 or math.isinf(ratio):
        return float(ratio == 0)
    a, b, x, rest = degrees_of_freedom / 2, 0.5, 1 / (1 + ratio), ratio / (1 + ratio)
    front = math.exp(math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b) - a * math.log1p(ratio) + b * math.log(rest))
    # The fraction converges quickly only below the distribution's bulk, so the other side is taken by symmetry.
    if x < (a + 1) / (a + b + 2):
        return front * _beta_fraction(a, b, x) / a
    return 1 - front * _beta_fraction(b, a, rest) / b


@lru_cache(maxsize=1024)
def t_critical(tails: float, degrees_of_freedom: int) -> float:
    """Invert `t_tails`, by bisection."""
    low, high = 0.0, 1.0
    while t_tails(high, degrees_of_freedom) > tails:
        low, high = high, high * 2
    while high - low > 1e-14 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if t_tails(middle, degrees_of_freedom) > tails else (low, middle)
    return high
