"""List and read what a store holds of one run, part by part, so that another store can take what it lacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

import sqlalchemy as sa

from ...layout import codec
from ...layout.blobs import digest
from ..db import (
    Lookup,
    Snapshots,
    artifact_entry_rows,
    artifact_rows,
    episode_rows,
    exclusion_rows,
    label_rows,
    run_rows,
    scalar_entry_rows,
    text_column,
    version_rows,
)
from ..records import AliasEntry, Artifact, ArtifactEntry, LinkEntry, Run, SaveEntry, artifact_entry, live_saves
from ..records.amendment import AMENDED_FIELDS
from .episodes import episode_lines, run_key

Part = Literal["episodes", "scores", "scalars", "artifacts", "labels", "exclusions"]
"""`scores` are the late scores of episodes. `artifacts` are the run's versions, with their aliases and links."""
PARTS: tuple[Part, ...] = get_args(Part)
KEYS_AT_ONCE = 2000

_episode, _entry = episode_rows.c, artifact_entry_rows.c
_JOURNALS = {
    "scalars": scalar_entry_rows,
    "labels": label_rows,
    "exclusions": exclusion_rows,
    "artifacts": artifact_entry_rows,
}
_IS_AMENDED = _episode.revision > sa.literal_column("1")  # with a parameter, the partial index would not be used
_SCORE_FIELDS = ("id", *AMENDED_FIELDS)


class Key(NamedTuple):
    """Names one episode or one entry of a part."""

    position: int
    """Rises in the order of recording, in one store."""
    id: str
    subject: str = ""
    """For an episode, its rollout and its outcome. For late scores, their revision. For another run's save of an
    artifact version, that version."""


class Comparison(NamedTuple):
    """What a store has of some keys, each by its id."""

    positions: dict[str, int]
    """The keys that the store has."""
    holders: dict[str, str]
    """For an episode that the store lacks, the attempt that holds its rollout there."""
    others: list[str]
    """The ids that a different episode has there."""


def _rows(connection: sa.Connection, query: sa.Executable) -> Sequence[Any]:
    return connection.execute(query).all()


def _text(column: sa.ColumnElement[Any]) -> sa.ColumnElement[str]:
    return sa.cast(column, sa.Text())


def _subject(slot: int, rollout: int, status: str, finished_at: str | None) -> str:
    return f"{slot} {rollout} {status} {finished_at}"


_DESCRIBED = _episode["episode", "id", "slot", "rollout", "status", "finished_at"]


def marks(connection: sa.Connection, run: Run) -> dict[Part, int]:
    """Return a number for each part that changes when the part does. For episodes it is the number of attempts."""
    key = run_key(connection, run.id)
    found: dict[Part, Any] = {
        "episodes": connection.scalar(sa.select(run_rows.c.last_episode).filter_by(run=key)),
        "scores": connection.scalar(sa.select(sa.func.sum(_episode.revision)).where(_episode.run == key, _IS_AMENDED)),
    }
    for part in ("scalars", "labels"):
        found[part] = connection.scalar(sa.select(sa.func.max(_JOURNALS[part].c.position)).filter_by(run=key))
    for part in ("artifacts", "exclusions"):
        ids = " ".join(each.id for each in _listed(connection, run, part))
        found[part] = ids and int(digest(ids.encode())[:12], 16)
    return {part: int(found[part] or 0) for part in PARTS}


def keys_after(connection: sa.Connection, run: Run, part: Part, after: int) -> list[Key]:
    """Return the next keys of a part after a position."""
    key = run_key(connection, run.id)
    if part in ("artifacts", "exclusions"):
        return _listed(connection, run, part)[after : after + KEYS_AT_ONCE]
    if part in ("scalars", "labels"):
        row = _JOURNALS[part].c
        query = sa.select(row.position, row.id).where(row.run == key, row.position > after).order_by(row.position)
        return [Key(*found) for found in connection.execute(query.limit(KEYS_AT_ONCE))]
    page = sa.select(*_DESCRIBED).where(_episode.run == key, _episode.episode > after)
    page = page.order_by(_episode.episode).limit(KEYS_AT_ONCE)
    if part == "scores":
        amended = page.with_only_columns(_episode.episode, _episode.id, _text(_episode.revision))
        return [Key(*found) for found in connection.execute(amended.where(_IS_AMENDED))]
    return [Key(number, name, _subject(*rest)) for number, name, *rest in _rows(connection, page)]


def _listed(connection: sa.Connection, run: Run, part: Part) -> list[Key]:
    """List the entries that concern a run and lie in its root's journals. Their positions only number this list."""
    if part == "exclusions":
        row = exclusion_rows.c
        query = sa.select(row.id).order_by(row.created_at, row.id)
        if run.env.id is not None:
            query = query.where(row.env_id == text_column(run.env.id))
        else:
            of_run = sa.select(_episode.task_id).where(_episode.run == run_key(connection, run.id))
            query = query.where(row.task_id.in_(of_run))
        return [Key(position, name) for position, name in enumerate(connection.scalars(query), 1)]

    def subject(entry: ArtifactEntry) -> str:
        return f"{entry.name} {entry.sha256}" if isinstance(entry, SaveEntry) and entry.run_id != run.id else ""

    entries = _artifact_entries(connection, run)
    return [Key(position, entry.id, subject(entry)) for position, entry in enumerate(entries, 1)]


def _artifact_entries(connection: sa.Connection, run: Run) -> list[ArtifactEntry]:
    """Return the saves of the versions that a run is linked to, then their aliases, and then the links."""
    linked = sa.select(_entry.name, _entry.sha256).filter_by(run_id=run.id, action="link")
    if run.evaluates and run.evaluates.artifact:
        linked = linked.union(sa.select(sa.literal(run.evaluates.artifact), sa.literal(run.evaluates.sha256)))
    versions = linked.subquery()
    name, sha256 = versions.c
    bodies = sa.select(_entry.body).order_by(_entry.created_at, _entry.id)
    of_versions = bodies.where(_entry.action.in_(("save", "delete")))
    of_versions = of_versions.where(sa.tuple_(_entry.name, _entry.sha256).in_(sa.select(name, sha256)))
    history: defaultdict[tuple[str, str | None], list[ArtifactEntry]] = defaultdict(list)
    for entry in map(artifact_entry, connection.scalars(of_versions)):
        history[entry.name, entry.sha256].append(entry)
    saves = {version: found for version, entries in history.items() if (found := live_saves(entries))}
    aliases = bodies.where(_entry.action == "alias", _entry.name.in_(sa.select(name)))
    newest = {(entry.name, entry.alias): entry for entry in map(AliasEntry.from_json, connection.scalars(aliases))}
    return [
        *(save for found in saves.values() for save in found),
        *(alias for alias in newest.values() if alias.sha256 is None or (alias.name, alias.sha256) in saves),
        *map(LinkEntry.from_json, connection.scalars(bodies.filter_by(run_id=run.id, action="link"))),
    ]


def _position_in(table: sa.Table) -> Lookup:
    scope = [table.c.run == sa.bindparam("run")] if table is scalar_entry_rows else []
    return Lookup(lambda key: sa.select(table.c.position).where(table.c.id == key, *scope))


_POSITIONS = {part: _position_in(table) for part, table in _JOURNALS.items()}


def compare_keys(connection: sa.Connection, run_id: str, part: Part, keys: Sequence[Key]) -> Comparison:
    """Look up another store's keys. This store may lack the run."""
    key = connection.scalar(sa.select(run_rows.c.run).filter_by(id=text_column(run_id))) or 0
    ids = [text_column(each.id) for each in keys]
    if part in ("episodes", "scores"):
        return _compare_episodes(connection, key, keys, ids)
    (positions,) = _POSITIONS[part].find(connection, ids, run=key)
    for each in keys:
        # Another run's save matters only while the version is missing.
        if each.subject and each.id not in positions:
            name, _, sha256 = text_column(each.subject).partition(" ")
            live = sa.select(version_rows.c.version).filter_by(name=name, sha256=sha256, is_deleted=False)
            if connection.scalar(live):
                positions[each.id] = 0
    return Comparison(positions, {}, [])


def _compare_episodes(connection: sa.Connection, run: int, keys: Sequence[Key], ids: list[str]) -> Comparison:
    subjects = {each.id: each.subject for each in keys}
    positions, others = dict[str, int](), list[str]()
    stored = sa.select(_episode.run, *_DESCRIBED).where(_episode.id.in_(ids))
    for its_run, number, name, *rest in _rows(connection, stored):
        if its_run == run and subjects.pop(name, "") in ("", _subject(*rest)):
            positions[name] = number
        else:
            others.append(name)
    rollouts = {name: subject.split(" ", 2)[:2] for name, subject in subjects.items() if subject}
    held: dict[tuple[str, ...], str] = {}
    if run and rollouts:
        current = sa.select(*_episode["slot", "rollout", "id"]).filter_by(run=run, superseded_by=None)
        for slot, rollout, name in _rows(connection, current.where(_episode.slot.in_(_slots(rollouts)))):
            held[str(slot), str(rollout)] = name
    holders = {name: held[place] for name, rollout in rollouts.items() if (place := tuple(rollout)) in held}
    return Comparison(positions, holders, others)


def _slots(rollouts: dict[str, list[str]]) -> list[int]:
    texts = {slot for slot, *_ in rollouts.values() if slot.removeprefix("-").isdecimal() and len(slot) <= 20}
    return [slot for slot in map(int, texts) if -(2**63) <= slot < 2**63]


def part_lines(store: Snapshots, run_id: str, part: Part, ids: Sequence[str]) -> Iterator[bytes]:
    """Yield a line of JSON for each of these keys that the store has, in the order of the part."""
    ids = list(map(text_column, ids))
    if part in ("episodes", "scores"):
        for fields, line in _episodes(store, run_id, ids):
            scores = part == "scores" and {name: fields[name] for name in _SCORE_FIELDS if name in fields}
            yield codec.dumps(scores, newline=True) if scores else line
        return
    table = _JOURNALS[part]
    for start in range(0, len(ids), 100):
        query = sa.select(table.c.id, table.c.body).where(table.c.id.in_(page := ids[start : start + 100]))
        with store.read() as connection:
            if "run" in table.c:
                query = query.filter_by(run=run_key(connection, run_id))
            bodies = {row.id: row.body for row in connection.execute(query)}
        yield from (bodies[name].encode() + b"\n" for name in page if name in bodies)


def _episodes(store: Snapshots, run_id: str, ids: list[str]) -> Iterator[tuple[dict[str, Any], bytes]]:
    with store.read() as connection:
        key = run_key(connection, run_id)
        rows = connection.execute(sa.select(_episode.run, _episode.episode).where(_episode.id.in_(ids))).all()
    if numbers := sorted(number for run, number in rows if run == key):
        # A range is much quicker than a list, and what a store lacks is nearly always one range.
        where = [_episode.episode.between(numbers[0], numbers[-1])]
        if numbers[-1] - numbers[0] >= len(numbers):
            where.append(_episode.episode.in_(numbers))
        yield from episode_lines(store, run_id, superseded=None, where=where)


def attachments_of(connection: sa.Connection, episode_ids: Sequence[str]) -> dict[str, Artifact]:
    """Return the attachments of these episodes, one for each hash."""
    names = [name for name in Artifact.model_fields if name in artifact_rows.c]
    query = sa.select(*artifact_rows.c[tuple(names)]).join_from(episode_rows, artifact_rows)
    rows = connection.execute(query.where(_episode.id.in_(list(map(text_column, episode_ids)))))
    return {row.sha256: Artifact(**dict(zip(names, row, strict=True))) for row in rows}
