"""Find the episodes in which a reply may have been filtered, refused or empty, without reading the others."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import sqlalchemy as sa

from ...layout import codec
from ..db import call_rows, episode_rows, trace_rows
from ..db.texts import EPISODES, Blanks, blank_replies, read_bodies
from .snapshot import RunSnapshot

FILTER_REASONS = (
    *("content_filter", "guardrail_intervened", "sensitive"),
    *("safety", "recitation", "prohibited_content", "blocklist", "spii"),  # Gemini's own
)
"""How the finish reason of a filtered reply starts, in lower case."""

_USUAL_REASONS = ("stop", "length", "tool_calls", "end_turn", "tool_use")
_AT_ONCE = 100
_episode = episode_rows.c


def _has_odd_reason(table: sa.Table, run: int) -> "sa.Select[*tuple[Any, ...]]":
    reason = table.c.finish_reason
    is_odd = sa.or_(*(sa.func.lower(reason).startswith(start) for start in (*FILTER_REASONS, "refusal")))
    return sa.select(table.c.episode).where(table.c.run == run, reason.not_in(_USUAL_REASONS), is_odd)


def suspect_episodes(run: RunSnapshot) -> Iterator[tuple[dict[str, Any], Blanks]]:
    """Yield the body of each such episode, with its blank replies."""
    connection, suspects = run.connection, blank_replies(run.connection, run.key)
    odd = sa.union(_has_odd_reason(call_rows, run.key), _has_odd_reason(trace_rows, run.key))
    numbers = iter(sorted({*suspects, *connection.scalars(odd)}))
    while some := list(islice(numbers, _AT_ONCE)):
        query = EPISODES.where(_episode.run == run.key, _episode.episode.in_(some), *run.conditions())
        rows = connection.execute(query.order_by(_episode.episode)).all()
        for number, body in read_bodies(connection, rows):
            yield codec.loads(body), suspects.get(number, [])
