"""Cohen's kappa: how far two raters agree beyond what their habits would give by chance."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from .distributions import t_critical
from .estimates import ALPHA, clustered_interval


class Rating(NamedTuple):
    task: Hashable
    a: Hashable
    b: Hashable


class Kappa(NamedTuple):
    kappa: float | None = None
    """None if both raters always give one and the same value."""
    ci_low: float | None = None
    ci_high: float | None = None


def cohens_kappa(ratings: Sequence[Rating]) -> Kappa:
    """Return kappa with a 95% interval, in which the task is the unit of evidence.

    The usual interval, by the delta method, is too narrow when disagreements are few: with none it is a point. So each
    end is the further of that one's and of the Wilson interval of the agreement, taken to kappa's scale.
    """
    size, of_a, of_b = len(ratings), Counter(item.a for item in ratings), Counter(item.b for item in ratings)
    if (by_chance := sum(of_a[value] * of_b[value] for value in of_a)) == size**2:
        return Kappa()
    chance = by_chance / size**2
    kappa = (size * sum(item.a == item.b for item in ratings) - by_chance) / (size**2 - by_chance)
    agreed: defaultdict[Hashable, list[float]] = defaultdict(list)
    influence: defaultdict[Hashable, float] = defaultdict(float)
    for task, a, b in ratings:
        agreed[task].append(float(a == b))
        pull = (a == b) - (1 - kappa) * (of_b[a] + of_a[b]) / size
        influence[task] += pull - (kappa - chance * (1 - kappa))
    if (agreement := clustered_interval(agreed.values())) is None:
        return Kappa(kappa)
    tasks = len(influence)
    error = math.hypot(*influence.values()) * math.sqrt(tasks / (tasks - 1)) / size / (1 - chance)
    half_width = t_critical(ALPHA, tasks - 1) * error
    low, high = ((share - chance) / (1 - chance) for share in (agreement.low, agreement.high))
    return Kappa(kappa, max(min(kappa - half_width, low), -1.0), min(max(kappa + half_width, high), 1.0))
