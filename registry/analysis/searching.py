"""Find traces by their text, in any case."""

import time
from bisect import bisect_right, insort
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from typing import Any

from ..catalog import RunFilter, RunName, resolve_run
from ..db import text_column
from ..errors import InputError
from ..queries import Place, Reader, RunSnapshot, find_traces, parse_conditions, searchable_runs
from .record_texts import Texts, column_texts, episode_texts, message_texts, trace_texts
from .result import Result
from .scope import Filters, split_filters

_CONTEXT = 60
_SNIPPETS = 3
_RUNS_AT_ONCE = 50


@dataclass(frozen=True)
class Snippet(Result):
    """A match in its surroundings. An ellipsis stands where text was cut."""

    position: int | None
    """The message's. None for a match outside the messages, whose `role` is `trace` or `episode`."""
    role: str
    field: str
    """Such as `content`, `reasoning`, `tool_calls`, `tool_result`, `refusal` or `task.prompt`."""
    before: str
    match: str
    after: str

    @property
    def text(self) -> str:
        return self.before + self.match + self.after


@dataclass(frozen=True)
class Hit(Result):
    """A trace that holds the text that was searched for."""

    trace_id: str | None
    """None, as `agent` is, for an episode that has no trace."""
    episode_id: str
    run_id: str
    experiment: str
    task_id: str
    rollout: int
    agent: str | None
    model: str | None
    status: str
    """The episode's status."""
    reward: float | None
    """The trace's reward."""
    matches: int
    """How many of the trace's messages hold the text. A match outside them counts 1."""
    snippet: str
    """The first of `snippets`, as one string."""
    snippets: tuple[Snippet, ...]
    """One for each of the first few such messages."""


def search(
    registry: Reader,
    text: str,
    *,
    run: RunName | None = None,
    where: Filters = None,
    limit: int | None = None,
    offset: int = 0,
    messages_only: bool = False,
) -> list[Hit]:
    """Find the traces of current episodes that hold a text: newest run first, then in commit order.

    Args:
        registry: An open registry.
        text: The text to find, in upper or lower case.
        run: The one run to search, in any form that `Registry.get_run` takes. By default, every run.
        where: A `RunFilter` on the runs, a condition on the episodes such as "status=ok", or a list of these.
        limit: The most hits to return.
        offset: How many hits to skip.
        messages_only: Whether to ignore a match outside the messages, such as in an error or in `info`.

    Raises:
        NotFoundError: No run matches `run`.
        InputError: The text is empty, the limit or the offset is negative, or a condition is not valid.

    Example:
        for hit in search(registry, "i cannot", limit=20):
            print(hit.episode_id, hit.snippet)
    """
    return list(
        iter_search(registry, text, run=run, where=where, limit=limit, offset=offset, messages_only=messages_only)
    )


def iter_search(
    registry: Reader,
    text: str,
    *,
    run: RunName | None = None,
    where: Filters = None,
    limit: int | None = None,
    offset: int = 0,
    messages_only: bool = False,
) -> Iterator[Hit]:
    """Like `search`, in constant memory. It reads no further than it is asked to."""
    if not text:
        raise InputError("The text to search for is empty.")
    if offset < 0 or (limit or 0) < 0:
        raise InputError("The limit and the offset cannot be negative.")
    needle, run_id = text_column(text).casefold(), None if run is None else resolve_run(registry.store, run)
    of_runs, conditions = split_filters(where)
    matcher = partial(_Matcher, needle, messages_only=messages_only)
    found = find_traces(registry.store, needle, of_runs, run_id, parse_conditions(conditions), matcher)
    return islice(islice((_hit(*item) for item in found), min(offset, 2**62), None), limit and min(limit, 2**62))


def _hit(run: Any, episode: Any, trace: Any, found: "_Found") -> Hit:
    trace_id, agent, model, reward = (
        (trace.id, trace.agent, trace.model, trace.reward) if trace else (None, None, episode.model, episode.reward)
    )
    place = (trace_id, episode.id, run.id, run.experiment, episode.task_id, episode.rollout)
    snippets = tuple(found.snippets)
    return Hit(*place, agent, model, episode.status, reward, len(found.positions), snippets[0].text, snippets)


@dataclass
class _Found:
    """The messages of one trace that hold the text, and the snippets of the first few."""

    positions: set[int | None]
    snippets: list[Snippet]


class _Matcher:
    """Finds a text in messages. The rest of a trace, and then of its episode, counts where no message has it."""

    def __init__(self, needle: str, *, messages_only: bool) -> None:
        self._needle = needle
        self._messages_only = messages_only
        self._found: dict[Place, _Found] = {}

    def add_message(self, row: Any) -> None:
        run, episode, trace, position, role, *columns = row
        self._look((run, episode, trace), position, role, column_texts(*columns))

    def add_body(self, run: int, episode: int, body: dict[str, Any]) -> None:
        for number, trace in enumerate(body["traces"]):
            place = run, episode, number
            for position, message in enumerate(trace["messages"]):
                self._look(place, position, text_column(str(message["role"])), message_texts(message))
            if not (self._messages_only or place in self._found):
                self._look(place, None, "trace", trace_texts(trace, body.get("model")))
        if not (self._messages_only or any((run, episode, at) in self._found for at in range(len(body["traces"])))):
            self._look((run, episode, 0), None, "episode", episode_texts(body))

    def matches(self) -> dict[Place, _Found]:
        return self._found

    def _look(self, place: Place, position: int | None, role: str, texts: Texts) -> None:
        if place in self._found and position in self._found[place].positions:
            return
        if match := _first_match(texts, self._needle):
            found = self._found.setdefault(place, _Found(set(), []))
            found.positions.add(position)
            insort(found.snippets, Snippet(position, role, *match), key=lambda snippet: snippet.position or 0)
            del found.snippets[_SNIPPETS:]


def _first_match(texts: Texts, needle: str) -> tuple[str, str, str, str] | None:
    """Return the field that holds the text, and the match between what stands before and after it."""
    for field, given in texts:
        text = text_column(given)
        folded = text.casefold()
        if (start := folded.find(needle)) < 0:
            continue
        end = start + len(needle)
        if len(folded) != len(text):  # some characters fold to several, as ß does to ss
            ends = list(accumulate(len(character.casefold()) for character in text[:end]))
            start, end = bisect_right(ends, start), bisect_right(ends, end - 1) + 1
        before = ("…" if start > _CONTEXT else "") + text[max(start - _CONTEXT, 0) : start]
        after = text[end : end + _CONTEXT] + ("…" if len(text) > end + _CONTEXT else "")
        return text_column(field), before, text[start:end], after
    return None


def matching(registry: Reader, run_id: str, text: str) -> list[int]:
    """Return the numbers of the run's episodes that hold `text` anywhere, their task id included."""
    found, needle = {hit.episode_id for hit in iter_search(registry, text, run=run_id)}, text.casefold()
    with registry.store.read() as connection:
        return [
            row.episode
            for row in RunSnapshot.of(connection, run_id).headings()
            if row.id in found or needle in row.task_id.casefold() or needle in (row.error or "").casefold()
        ]


def _run_ids(registry: Reader, text: str, where: RunFilter, start: str | None) -> Iterator[str]:
    while True:
        ids = searchable_runs(registry.store, text_column(text).casefold(), where, start, _RUNS_AT_ONCE + 1)
        yield from ids[:_RUNS_AT_ONCE]
        if len(ids) <= _RUNS_AT_ONCE:
            return
        start = ids[-1]


def page_of_hits(
    registry: Reader,
    text: str,
    where: RunFilter,
    *,
    run: str | None = None,
    start: str | None = None,
    skip: int = 0,
    limit: int,
    seconds: float,
    messages_only: bool = False,
) -> tuple[list[Hit], tuple[str, int] | None]:
    """Search run by run until the page is full or time is up. Return the hits, and the next `start` and `skip`."""
    deadline, hits = time.monotonic() + seconds, list[Hit]()
    start = start and resolve_run(registry.store, start)
    for count, run_id in enumerate([run] if run else _run_ids(registry, text, where, start)):
        if count and time.monotonic() > deadline:
            return hits, (run_id, 0)
        room = limit - len(hits)
        hits += search(
            registry, text, run=run_id, where=where, limit=room + 1, offset=skip, messages_only=messages_only
        )
        if len(hits) > limit:
            return hits[:limit], (hits[-1].run_id, skip + room)
        skip = 0
    return hits, None
