"""Store labels and exclusions. Each is appended to a table and then to its mirror, and never changed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import sqlalchemy as sa

from ...layout import atomic
from ...layout.locks import locked
from ...layout.root import Root
from ...layout.rundir import RunDirectory
from ..db import (
    Database,
    Lookup,
    Row,
    episode_rows,
    exclusion_rows,
    label_rows,
    root_rows,
    row_of,
    run_rows,
    text_column,
)
from ..errors import InputError, MirrorError, StorageError
from ..queries import journal_lines
from ..records import Entry, Exclusion, Label, Run
from .contents import own_directory
from .run_row import LockedRun
from .versions import has_versions, labels_to_follow

_BATCH = 500
_E = TypeVar("_E", bound=Entry)


def read_entries(kind: type[_E], path: Path, on_damage: Callable[[int, InputError], None]) -> Iterator[_E]:
    """Yield the entries in a journal's file, if there is one. A last line that is cut short was never whole."""
    if path.is_file():
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield from [kind.from_json(line)] if line.strip() else []
                except InputError as error:
                    if line.endswith(b"\n"):
                        on_damage(number, error)


class Journal(ABC, Generic[_E]):
    """The entries of one file. Without a `path` they are only in the database."""

    kind: type[_E]
    _table: ClassVar[sa.Table]
    _known: ClassVar[Lookup]

    def __init__(self, database: Database, scope: sa.ColumnElement[bool], path: Path | None, lock: Path | None) -> None:
        self._database, self._scope, self.path, self._lock_file = database, scope, path, lock

    @abstractmethod
    def _lock(self, connection: sa.Connection) -> None:
        """Keep this journal's other writers out until the transaction ends."""

    @abstractmethod
    def _rivals(self, entry: _E) -> sa.ColumnElement[bool]:
        """Match the entries of which only the newest counts."""

    @abstractmethod
    def _subject(self, entry: _E) -> tuple[str | None, str]:
        """Return what an entry has in common with its rivals."""

    def _repeats(self, entry: _E, stored: _E) -> bool:
        made_up = {"id", "created_at", "format_version"}
        return entry.model_dump(exclude=made_up) == stored.model_dump(exclude=made_up)

    @abstractmethod
    def _row(self, connection: sa.Connection, entry: _E, **values: Any) -> Row | None:
        """Make an entry's row, or None if the database lacks what it is about."""

    def _insert_added(self, connection: sa.Connection, entries: Sequence[_E]) -> bytes:
        """Insert the entries that are made now, as opposed to those that are copied or restored."""
        return self._insert(connection, entries)

    def lines(self) -> Iterator[bytes]:
        return journal_lines(self._database, self._table, self._scope)

    def add(self, entries: Sequence[_E]) -> None:
        """Commit new entries, all or none, and mirror them. Each outranks those before it, whatever the clocks say.

        An entry that only repeats the one which counts was sent again. It becomes that entry, and adds nothing.
        """

        def insert(connection: sa.Connection) -> bytes:
            self._lock(connection)
            changed: set[tuple[str | None, str]] = set()
            for entry in self._unknown(connection, entries):
                latest = sa.select(self._table.c.body).where(self._rivals(entry))
                if body := connection.scalar(latest.order_by(self._table.c.created_at.desc()).limit(1)):
                    stored = self.kind.from_json(body)
                    if self._subject(entry) not in changed and self._repeats(entry, stored):
                        entry.id, entry.created_at = stored.id, stored.created_at
                        continue
                    entry.created_at = max(entry.created_at, stored.created_at + timedelta(microseconds=1))
                changed.add(self._subject(entry))
            return self._insert_added(connection, entries)

        with self.lock():
            self._require_nothing_unknown()
            self._mirror(self._database.write(insert))

    def copy(self, entries: Iterable[_E]) -> int:
        """Add those of another store's entries that this one lacks, as they are. Return how many."""
        with self.lock():
            self._require_nothing_unknown()
            count = self.restore(entries)
            self._mirror(b"")
        return count

    def restore(self, entries: Iterable[_E]) -> int:
        """Give the database the entries that it lacks, and leave the file alone. Return how many."""
        count, stream = 0, iter(entries)

        def insert(connection: sa.Connection) -> int:
            self._lock(connection)
            return self._insert(connection, batch).count(b"\n")

        while batch := list(islice(stream, _BATCH)):
            count += self._database.write(insert)
        return count

    def unknown(self) -> int:
        """Count the file's entries that the database lacks, as when that is an older copy."""
        count, stream = 0, read_entries(self.kind, self.path, lambda _line, _error: None) if self.path else iter(())
        while batch := list(islice(stream, _BATCH)):
            with self._database.read() as connection:
                count += len(self._unknown(connection, batch))
        return count

    def _unknown(self, connection: sa.Connection, entries: Sequence[_E]) -> list[_E]:
        (known,) = self._known.find(connection, [entry.id for entry in entries])
        return list({entry.id: entry for entry in entries if entry.id not in known}.values())

    def _size(self, connection: sa.Connection) -> int:
        return connection.scalar(sa.select(sa.func.max(self._table.c.position)).where(self._scope)) or 0

    def _insert(self, connection: sa.Connection, entries: Sequence[_E]) -> bytes:
        """Insert the entries that are new, and return their lines."""
        size, rows, lines = self._size(connection), list[Row](), list[bytes]()
        for entry in self._unknown(connection, entries):
            line = entry.to_json() + b"\n"
            if row := self._row(connection, entry, position=size + len(line), body=line[:-1].decode()):
                size += len(line)
                rows.append(row)
                lines.append(line)
        self._database.insert(connection, self._table, rows)
        return b"".join(lines)

    @contextmanager
    def lock(self) -> Generator[None]:
        try:
            with locked(self._lock_file) if self._lock_file else nullcontext():
                yield
        except OSError as error:
            raise StorageError(f"Could not write {self.path}: {error}. Nothing was changed.") from error

    def _missing_bytes(self) -> int:
        with self._database.read() as connection:
            return self._size(connection) - (self.path.stat().st_size if self.path and self.path.exists() else 0)

    def _require_nothing_unknown(self) -> None:
        if self.path and self._missing_bytes() and (count := self.unknown()):
            raise StorageError(
                f"{self.path} is ahead of the database by {count} entries, which may be an older copy. "
                "Nothing was changed. Run `runs doctor --rebuild` first."
            )

    def write_file(self) -> None:
        """Write the file anew from the database, if that has any entry. The caller keeps other writers out."""
        if self.path and (first := next(lines := self.lines(), None)):
            atomic.write(self.path, chain([first], lines), durable=True)

    def _mirror(self, lines: bytes) -> None:
        try:
            if not (self.path and (missing := self._missing_bytes())):
                return
            if missing == len(lines):
                atomic.append_lines(self.path, lines)
                atomic.sync(self.path)
            else:  # a writer died after its commit, or could not reach this root
                self.write_file()
        except OSError as error:
            raise MirrorError(
                f"Could not write {self.path}: {error}. The database has every entry. "
                "Once the cause is fixed, `runs doctor --repair` writes the file."
            ) from error


class Labels(Journal[Label]):
    """The labels on one run's episodes."""

    kind, _table = Label, label_rows
    _known = Lookup(lambda key: sa.select(label_rows.c.run).where(label_rows.c.id == key))

    def __init__(self, database: Database, root: Root | None, run: Run) -> None:
        self._run = run
        self._key = sa.select(run_rows.c.run).where(run_rows.c.id == run.id).scalar_subquery()
        path = RunDirectory(root, own_directory(run), run.id).labels_file if root and run.dir else None
        super().__init__(database, label_rows.c.run == self._key, path, root.lock_file(run.id) if root else None)

    def _lock(self, connection: sa.Connection) -> None:
        LockedRun(self._database, connection, self._run.id)

    def _insert_added(self, connection: sa.Connection, entries: Sequence[Label]) -> bytes:
        lines = self._insert(connection, entries)
        return lines + self._insert(connection, self._copies(connection, [entry.episode_id for entry in entries]))

    def _copies(self, connection: sa.Connection, episode_ids: Iterable[str]) -> list[Label]:
        versions = dict.fromkeys(episode_ids) if has_versions(self._run) else ()
        return [label for episode_id in versions for label in labels_to_follow(connection, self._run, episode_id)]

    def follow(self, episode_ids: Sequence[str]) -> None:
        """Copy the labels of these superseded versions to the fuller episodes that lack them."""
        with self._database.read() as connection:
            missing = self._unknown(connection, self._copies(connection, episode_ids))
        if missing:
            self.copy(missing)

    def _episode(self, entry: Label, *columns: str) -> "sa.Select[Any]":
        return sa.select(*episode_rows.c[columns]).filter_by(id=text_column(entry.episode_id), run=self._key)

    def _subject(self, entry: Label) -> tuple[str | None, str]:
        return entry.episode_id, entry.name

    def _repeats(self, entry: Label, stored: Label) -> bool:
        # Each answer of a scan was paid for, so one that equals the last is an answer of its own.
        return entry.info is None and super()._repeats(entry, stored)

    def _rivals(self, entry: Label) -> sa.ColumnElement[bool]:
        episode = self._episode(entry, "episode").scalar_subquery()
        return self._scope & (label_rows.c.episode == episode) & (label_rows.c.name == entry.name)

    def _row(self, connection: sa.Connection, entry: Label, **values: Any) -> Row | None:
        key = connection.execute(self._episode(entry, "run", "episode")).first()
        return (*key, *row_of(label_rows, entry, number=entry.number, **values)) if key else None


class Exclusions(Journal[Exclusion]):
    """The exclusions that were made through one root. They hold for the whole registry."""

    kind, _table = Exclusion, exclusion_rows
    _known = Lookup(lambda key: sa.select(exclusion_rows.c.position).where(exclusion_rows.c.id == key))

    def __init__(self, database: Database, root: Root | None, root_id: str | None) -> None:
        self._root_id = root_id or ""
        files = (root.exclusions_file, root.lock_file("exclusions")) if root else (None, None)
        super().__init__(database, exclusion_rows.c.root_id == self._root_id, *files)

    def _lock(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(root_rows.c.id).filter_by(id=self._root_id).with_for_update())

    def _subject(self, entry: Exclusion) -> tuple[str | None, str]:
        return entry.env_id, entry.task_id

    def _rivals(self, entry: Exclusion) -> sa.ColumnElement[bool]:
        row = exclusion_rows.c
        return (row.task_id == text_column(entry.task_id)) & (row.env_id == text_column(entry.env_id))

    def _row(self, connection: sa.Connection, entry: Exclusion, **values: Any) -> Row:
        return row_of(exclusion_rows, entry, root_id=self._root_id, **values)
