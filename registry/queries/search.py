"""Scan the episodes of many runs for a text. The databases fold case differently, so the caller does the matching."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import sqlalchemy as sa

from ..catalog import NEWEST_FIRST, RunFilter
from ..db import body_rows, episode_rows, message_rows, run_rows, text_column, trace_rows
from ..db.grams import Ranges, candidates
from ..db.texts import of_batch, scan
from ..store import ReadOnlyStore
from .fields import Condition, check_fields

BATCH_EPISODES = 1000
_WORTH_INDEXING = 200_000

Place = tuple[int, int, int]
"""The numbers of a run, an episode and a trace."""

_MAY_BE_ESCAPED = re.compile(r'["\\/\x00-\x1f\x85\u2028\u2029\ufffd]')  # so a body may spell these otherwise
_NESTED_ESCAPE = r"\\u"  # of JSON within a string, such as a tool's arguments

_Match = TypeVar("_Match", covariant=True)
_message, _run = message_rows.c, run_rows.c
log = logging.getLogger("runreg")


_EPISODES = of_batch(episode_rows, "id", "task_id", "rollout", "model", "status", "reward", "superseded_by")
_TRACES = of_batch(trace_rows, "trace", "id", "agent", "model", "reward")


class Matcher(Protocol[_Match]):
    """Gathers the matches in one batch of episodes."""

    def add_message(self, row: Any) -> None:
        """Take `(run, episode, trace, position, role, content, reasoning, tool_calls)`."""

    def add_body(self, run: int, episode: int, body: dict[str, Any]) -> None:
        """Called after all of the messages."""

    def matches(self) -> Mapping[Place, _Match]: ...


@dataclass
class _Scanner:
    """Hands a matcher the messages and the bodies that may hold a text."""

    matcher: Matcher[Any]
    message_filter: sa.ColumnElement[bool]
    body_filter: sa.ColumnElement[bool]
    piece: str
    """The longest part of the text that JSON spells as it is."""

    def wants_json(self, json: str, *, has_messages: bool) -> bool:
        return self.piece in json.casefold() or _NESTED_ESCAPE in json or (has_messages and _may_call_tools(json))

    def add_message(self, row: Any) -> None:
        self.matcher.add_message(row)

    def add_body(self, run: int, episode: int, body: dict[str, Any]) -> None:
        self.matcher.add_body(run, episode, body)


def _may_call_tools(json: str) -> bool:
    """A search reads a call as `name(arguments)`, which no JSON spells. Providers also put calls in these places."""
    return '"tool_calls"' in json or '"content":[' in json or '"extra":{' in json


def find_traces(
    store: ReadOnlyStore,
    needle: str,
    where: RunFilter,
    run_id: str | None,
    conditions: Sequence[Condition],
    new_matcher: Callable[[], Matcher[_Match]],
) -> Iterator[tuple[Any, Any, Any, _Match]]:
    """Yield the rows `(run, episode, trace)` and the match, for each current trace that has one. Newest runs first.

    A matcher gets the messages and the bodies that may hold the case-folded `needle`. `trace` is None for a match in
    an episode without traces.
    """
    chosen = sa.select(_run.run, _run.last_episode, _run.id, _run.experiment).order_by(*NEWEST_FIRST)
    chosen = chosen if run_id is None else chosen.where(_run.id == run_id)
    piece = max(_MAY_BE_ESCAPED.split(needle), key=len)
    with store.read() as connection:
        chosen, dialect = chosen.where(*where.conditions(connection)), connection.dialect.name
        keys = chosen.with_only_columns(_run.run).order_by(None)
        check_fields(connection, keys, (condition.field for condition in conditions))
        ranges = candidates(connection, needle, None if run_id is None else keys)
        runs = connection.execute(chosen.where(*_among(ranges))).all()
    if ranges is None and len(needle) > 3 and sum(run.last_episode for run in runs) >= _WORTH_INDEXING:
        log.info("This store has no search index, so all of it may be read. `runs index` makes one.")
    in_text = (_may_hold(text, needle, dialect) for text in (_message.content, _message.reasoning))
    in_message = sa.or_(*in_text, _message.tool_calls.is_not(None))
    has_escapes = body_rows.c.body.contains(_NESTED_ESCAPE, autoescape=True)
    in_body = _may_hold(body_rows.c.body, piece, dialect) | has_escapes
    passing = _EPISODES.where(*(condition.sql() for condition in conditions))
    model = text_column(where.model)  # of a mixed run, only that model's episodes are wanted

    def search(batch: list[Any], first: int, last: int) -> Iterator[tuple[Any, Any, Any, _Match]]:
        wanted = {"runs": [run.run for run in batch], "first": first, "last": last}
        matcher = new_matcher()
        # A snapshot for each batch, so that a slow consumer holds nothing open.
        with store.read() as connection:
            scan(connection, [run.run for run in batch], first, last, _Scanner(matcher, in_message, in_body, piece))
            if not (matches := matcher.matches()):
                return
            # Joined here: on tables that it has not analysed yet, Postgres would pair every row with every other.
            episodes = {row[:2]: row for row in connection.execute(passing, wanted)}
            traces = {row[:3]: row for row in connection.execute(_TRACES, wanted)}
        place = {run.run: index for index, run in enumerate(batch)}
        for key in sorted(matches, key=lambda key: (place[key[0]], key)):
            episode = episodes.get(key[:2])
            if episode and episode.superseded_by is None and (model is None or episode.model in (None, model)):
                yield batch[place[key[0]]], episode, traces.get(key), matches[key]

    return (found for batch in _batches(runs, ranges) for found in search(*batch))


def _among(ranges: Ranges | None) -> list[sa.ColumnElement[bool]]:
    # Written into the statement, since there may be more of them than a driver takes parameters.
    return (
        [] if ranges is None else [_run.run.in_(sa.bindparam(None, list(ranges), sa.Integer(), literal_execute=True))]
    )


def _may_hold(column: sa.ColumnElement[Any], needle: str, dialect: str) -> sa.ColumnElement[bool]:
    """Rule out ASCII text that lacks the needle. On ASCII alone, the databases and Python agree."""
    if dialect == "postgresql":
        beyond_ascii, lower = column.regexp_match(r"[^\x01-\x7f]"), sa.func.lower(column.collate("C"))
        found = sa.func.strpos(lower, needle)
    else:
        beyond_ascii = sa.func.length(column) < sa.func.length(sa.cast(column, sa.LargeBinary))
        found = sa.func.instr(sa.func.lower(column), needle)
    return (found > 0) | beyond_ascii if needle.isascii() else beyond_ascii


def _batches(runs: Sequence[Any], ranges: Ranges | None) -> Iterator[tuple[list[Any], int, int]]:
    """Yield `(runs, first episode, last episode)`: several small runs together, or a block of one."""
    together: list[Any] = []
    size = 0
    for run in (run for run in runs if run.last_episode):
        whole = [(1, run.last_episode)]
        blocks = whole if ranges is None else ranges[run.run]
        is_small = blocks == whole and run.last_episode <= BATCH_EPISODES
        if together and not (is_small and size + run.last_episode <= BATCH_EPISODES):
            yield together, 1, BATCH_EPISODES
            together, size = [], 0
        if is_small:
            together.append(run)
            size += run.last_episode
            continue
        for first, last in blocks:
            for start in range(first, last + 1, BATCH_EPISODES):
                yield [run], start, min(start + BATCH_EPISODES - 1, last)
    if together:
        yield together, 1, BATCH_EPISODES


def searchable_runs(
    store: ReadOnlyStore, needle: str, where: RunFilter, start: str | None, limit: int
) -> Sequence[str]:
    """Return the ids of runs that may hold `needle`, newest first, from the run `start` on."""
    query = sa.select(_run.id).where(_run.episodes != 0).order_by(*NEWEST_FIRST).limit(limit)
    if start is not None:
        began = sa.select(_run.started_at).where(_run.id == start).correlate(None).scalar_subquery()
        query = query.where(_run.started_at <= began, (_run.started_at < began) | (_run.id <= start))
    with store.read() as connection:
        return connection.scalars(
            query.where(*where.conditions(connection), *_among(candidates(connection, needle)))
        ).all()
