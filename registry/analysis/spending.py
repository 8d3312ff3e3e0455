"""Add up the rewards, tokens and costs of some of a run's episodes, as the run's own totals do for all of them."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, filterfalse
from typing import Any

from ..db import count_column
from ..db.sums import exact, rounded
from ..queries.columns import UNKNOWN, TraceColumns
from ..records import Run, has_cut_off_rollouts


def known(values: Iterable[float]) -> Sequence[float]:
    return array("d", filterfalse(math.isnan, values))


def total_cost(costs: Sequence[float]) -> float | None:
    try:
        return math.fsum(costs) if costs else None
    except OverflowError:
        return None


def _exact_mean(values: Sequence[float], count: int) -> float | None:
    return rounded(sum(exact(value) * times for value, times in Counter(values).items()), count)


def reward_totals(is_ok: Sequence[int], rewards: Sequence[float]) -> dict[str, Any]:
    scored = known(compress(rewards, is_ok))
    return {
        "episodes": len(is_ok),
        "errors": is_ok.count(0),
        "scored": len(scored),
        "mean_reward": _exact_mean(scored, len(scored)),
        "mean_reward_all": _exact_mean(known(rewards), len(is_ok)),
    }


def usage_totals(traces: TraceColumns) -> dict[str, Any]:
    tokens = {"input_tokens": traces.input_tokens, "output_tokens": traces.output_tokens}
    reported = {name: [count for count in column if count != UNKNOWN] for name, column in tokens.items()}
    usages = compress(zip(*tokens.values(), strict=True), traces.is_paid_for)
    costs = known(traces.costs)
    reused = known(reused for cost, reused in zip(traces.costs, traces.reused_costs, strict=True) if cost == cost)
    return {
        **{name: count_column(sum(counts)) if counts else None for name, counts in reported.items()},
        "cost": total_cost(costs),
        "reused_cost": total_cost(reused),
        "traces_without_usage": sum(UNKNOWN in usage for usage in usages),
        "traces_without_cost": sum(traces.is_paid_for) - len(costs),
    }


def spending_notes(run: Run) -> list[str]:
    """Say so if the run may have paid for more than its tokens and its cost."""
    if run.input_tokens is None or not has_cut_off_rollouts(run):
        return []
    return [
        "The run was stopped while rollouts were under way. The provider may have billed calls of those rollouts that "
        "are not in the tokens or the cost."
    ]
