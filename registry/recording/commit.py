"""The statements that add episodes to a locked run, and that amend one. Only the write path calls them."""

from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from ...layout.values import same
from ..db import (
    BIG,
    INT,
    Lookup,
    Row,
    body_rows,
    episode_rows,
    event_rows,
    real_column,
    score_rows,
)
from ..errors import ConflictError
from ..queries import find_episode
from ..records import Amendment, Episode, Run, with_plain_markers
from .archiving import unarchive_last_chunk
from .rows import PART_TABLES, EncodedEpisode, EncodedEvent, Placement, encode_stored
from .run_row import LockedRun

_BYTES_AT_ONCE = 2**24

_episode = episode_rows.c
_ROLLOUT_DIGITS = 10


def _current(slot: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    # Hidden from the planner, which takes a run that its statistics have not seen to have one episode.
    run = sa.select(sa.cast(sa.bindparam("run"), INT)).scalar_subquery()
    return sa.and_(_episode.run == run, _episode.slot == sa.cast(slot, BIG), _episode.superseded_by.is_(None))


def _place_key(slot: int, rollout: int) -> str:
    return f"{rollout:0{_ROLLOUT_DIGITS}}{slot}"


def _holder(place_key: sa.ColumnElement[Any]) -> "sa.Select[Any]":
    """Select the current attempt at a rollout, in an order that makes Postgres take `one_current_episode`."""
    slot = sa.func.substr(place_key, _ROLLOUT_DIGITS + 1)
    rollout = sa.cast(sa.func.substr(place_key, 1, _ROLLOUT_DIGITS), INT)
    exact = sa.select(sa.case((_episode.rollout == rollout, _episode.id)))
    return exact.where(_current(slot), _episode.rollout >= rollout).order_by(_episode.rollout).limit(1)


_KNOWN_IDS_AND_LAST_ROLLOUTS = Lookup(
    lambda episode_id: sa.select(_episode.run).where(_episode.id == episode_id),
    lambda slot: sa.select(sa.func.max(_episode.rollout)).where(_current(slot)),
)
_HOLDERS = Lookup(_holder)


def insert_episodes(
    run: LockedRun, batch: list[EncodedEpisode], last_rollouts: dict[int, int] | None = None
) -> dict[str, Episode]:
    """Insert the batch. Return the stored form of the episodes that were there already, which are left as they are.

    A caller that knows the last rollout of each slot saves a query. An id that is taken then raises ConflictError.
    """
    stored: dict[str, Episode] = {}
    for part in _independent_parts(batch):
        if last_rollouts is not None:
            _insert(run, part, last_rollouts)
            continue
        ids, slots = [item.id for item in part], map(str, {item.slot for item in part})
        known, last = _KNOWN_IDS_AND_LAST_ROLLOUTS.find(run.connection, ids, slots, run=run.key)
        stored |= _repeated(run.connection, part, known)
        _insert(run, [item for item in part if item.id not in known], {int(slot): last[slot] for slot in last})
    run.save()
    return stored


def insert_events(run: LockedRun, events: list[EncodedEvent]) -> None:
    """Insert the events, each in the place of any event that an earlier try left at its position or after it."""
    for event in events:
        if event.may_replace:
            earlier = event_rows.delete().filter_by(run=run.key, episode_id=event.episode_id)
            run.connection.execute(earlier.where(event_rows.c.position >= event.position))
        event.may_replace = True
    run.database.insert(run.connection, event_rows, [(run.key, *event.row) for event in events])


def delete_events(run: LockedRun, episode_ids: list[str]) -> None:
    with run.database.deferring(run.connection):
        run.connection.execute(
            event_rows.delete().filter_by(run=run.key).where(event_rows.c.episode_id.in_(episode_ids))
        )


def _independent_parts(batch: list[EncodedEpisode]) -> Iterator[list[EncodedEpisode]]:
    """Cut the batch so that an attempt is in the database before the one that supersedes it is placed."""
    part: list[EncodedEpisode] = []
    numbered: set[tuple[int, int | None]] = set()
    for item in batch:
        rollout = item.rollout
        if rollout is not None and {(item.slot, rollout), (item.slot, None)} & numbered:
            yield part
            part, numbered = [], set()
        part.append(item)
        numbered.add((item.slot, rollout))
    yield part


def already_stored(connection: sa.Connection, batch: list[EncodedEpisode]) -> dict[str, Episode]:
    """Return the stored form of the episodes whose ids are known. Refuse one that differs from it."""
    known, _ = _KNOWN_IDS_AND_LAST_ROLLOUTS.find(connection, [item.id for item in batch], (), run=None)
    return _repeated(connection, batch, known)


def _repeated(connection: sa.Connection, batch: list[EncodedEpisode], known: Iterable[str]) -> dict[str, Episode]:
    stored = {episode_id: find_episode(connection, episode_id) for episode_id in known}
    for item in batch:
        earlier = stored.get(item.id)
        if earlier and not _is_repeat(item, earlier):
            raise ConflictError(
                f"A different episode is already recorded as {earlier.id}, and it is kept. Leave the id out."
            ).at("id")
    return stored


def _is_repeat(item: EncodedEpisode, earlier: Episode) -> bool:
    """Whether the two episodes agree in all but what recording makes up and a late score adds."""
    if item.named_rollout not in (None, earlier.rollout):
        return False
    episode = Episode.from_json(item.line)
    made_up = {"revision", "dir", "rollout", "supersedes", "finished_at", "group_id", "format_version"}
    amended = {"rewards", "weights", "metrics", "result", "reward"}
    ignored: Any = {**dict.fromkeys(made_up | amended, True), "traces": {"__all__": {"id", "format_version"}}}
    # A process that has restarted gives a secret another marker.
    is_alike = same(*(with_plain_markers(each.model_dump(exclude=ignored)) for each in (earlier, episode)))
    return is_alike and Amendment.of(episode).applied_to(earlier) == earlier


def _insert(run: LockedRun, batch: list[EncodedEpisode], last_rollouts: dict[int, int]) -> None:
    keys, episodes, bodies = list[Row](), list[Row](), list[Row]()
    for item, placement in zip(batch, _place(run, batch, last_rollouts), strict=True):
        item.place(placement)
        item.is_inserted, (rollout, earlier) = True, placement
        if earlier:
            run.totals.remove(superseded := find_episode(run.connection, earlier))
            run.totals.add_superseded(item.run, superseded)
            run.log_stale = True
            with run.database.deferring(run.connection):
                run.connection.execute(episode_rows.update().filter_by(id=earlier).values(superseded_by=item.id))
        run.totals.add(item.figures)
        run.log_bytes += len(item.line)
        run.last_episode += 1
        keys.append(key := (run.key, run.last_episode))
        episodes.append((*key, rollout, *item.row))
        bodies.append((*key, item.body))
    run.database.insert(run.connection, episode_rows, episodes)
    run.database.insert(run.connection, body_rows, bodies)
    # SQLite copies a statement's values several times, so a huge episode's rows go in pieces.
    pieces = 1 + sum([len(item.line) for item in batch]) // _BYTES_AT_ONCE
    for table, of_each in zip(PART_TABLES, zip(*[item.parts for item in batch], strict=True), strict=False):
        if any(of_each):
            rows = [key + row for key, its_rows in zip(keys, of_each, strict=True) for row in its_rows]
            for start in range(0, len(rows), size := max(len(rows) // pieces, 1)):
                run.database.insert(run.connection, table, rows[start : start + size])


def _place(run: LockedRun, batch: list[EncodedEpisode], last: dict[int, int]) -> list[Placement]:
    """Give each episode its rollout, the next free one if it names none, and the id of the attempt that it replaces."""
    numbered = [(item.slot, item.rollout) for item in batch if item.rollout is not None]
    maybe_taken = (_place_key(slot, rollout) for slot, rollout in numbered if rollout <= last.get(slot, -1))
    (holders,) = _HOLDERS.find(run.connection, maybe_taken, run=run.key)
    for slot, rollout in numbered:
        last[slot] = max(last.get(slot, -1), rollout)
    placements: list[Placement] = []
    for item in batch:
        if (rollout := item.rollout) is None:
            rollout = last[item.slot] = last.get(item.slot, -1) + 1
        placements.append((rollout, holders.get(_place_key(item.slot, rollout)) if holders else None))
    return placements


def amend_episode(run: LockedRun, record: Run, episode_id: str, amendment: Amendment) -> Episode:
    """Store the episode with the amendment as its next revision, unless that adds nothing. Then save `run`."""
    connection = run.connection
    before = find_episode(connection, episode_id)
    if (after := amendment.applied_to(before)) == before:
        return before
    after.revision = max(before.revision + 1, amendment.revision)
    encoded = encode_stored(record, after)
    changed = episode_rows.update().filter_by(id=episode_id)
    changed = changed.values(reward=real_column(after.reward), revision=after.revision)
    number, superseded_by = connection.execute(changed.returning(_episode.episode, _episode.superseded_by)).one()

    new_body = body_rows.update().filter_by(run=run.key, episode=number).values(body=encoded.body)
    # Another host may be archiving the run, and may have moved the body into a chunk.
    while not connection.execute(new_body).rowcount and unarchive_last_chunk(run):
        pass
    run.last_indexed = min(run.last_indexed, number - 1)
    connection.execute(score_rows.delete().filter_by(run=run.key, episode=number))
    scores = encoded.parts[PART_TABLES.index(score_rows)]
    run.database.insert(connection, score_rows, [(run.key, number, *part) for part in scores])
    if superseded_by is None:
        run.totals.remove(before)
        run.totals.add(encoded.figures)
    run.log_stale = True
    return after
