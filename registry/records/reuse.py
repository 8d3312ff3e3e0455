"""A rescore copies traces that another run paid for. Their price is their `reused_cost`, and their `cost` is 0."""

from .base import Fields, in_stored_order
from .usage import Usage

ASKED_FOR_SCORING = "asked_for_scoring"
"""The key of `Trace.source` that marks a judge's trace. A rescore asks its judges again, and so pays for them."""
SCORES_KEPT = "scores_kept"
"""The key of `Episode.source` that marks a rescore's episode which keeps its earlier scores, and so asks no judge."""


def is_copied(episode_source: Fields | None, trace_source: Fields | None) -> bool:
    """Tell whether a trace was copied from another run, given its episode's `source` and its own."""
    if not episode_source or "rescored_episode_id" not in episode_source:
        return False
    return SCORES_KEPT in episode_source or ASKED_FOR_SCORING not in (trace_source or ())


def pays_for_each_attempt(run_source: Fields | None) -> bool:
    """Tell whether a run's superseded episodes add to its cost, given the run's `source`.

    In a run that was read from another tool, an episode is also superseded by a fuller record of the same calls.
    """
    return run_source is None


def with_reused_costs(episode: Fields) -> Fields:
    """Return an episode in which each known cost of a copied trace is a `reused_cost`. `episode` is not changed.

    Rows are derived through this function too, since a stored rescore may hold the cost that its parent paid.
    """
    if not is_copied(source := episode.get("source"), None):
        return episode
    traces = [
        _reused(trace) | {"calls": list(map(_reused, trace["calls"]))}
        if is_copied(source, trace.get("source"))
        else trace
        for trace in episode["traces"]
    ]
    return episode | {"traces": traces}


def _reused(holder: Fields) -> Fields:
    usage: Fields = holder.get("usage") or {}
    if "cost" not in usage or "reused_cost" in usage:
        return holder
    return holder | {"usage": in_stored_order(Usage, usage | {"cost": 0.0, "reused_cost": usage["cost"]})}
