"""Find a store, and create it before the first write."""

import os
import socket
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Self

import sqlalchemy as sa

from ...layout import atomic
from ...layout.bucket import Bucket, BucketError, parse_location
from ...layout.bucket_blobs import BucketBlobs
from ...layout.locks import locked
from ...layout.root import Binding, Root, absolute
from ..db import (
    Database,
    SqliteFile,
    SqliteMemory,
    postgres_url,
    require_sqlite,
    root_rows,
    run_rows,
    text_column,
)
from ..errors import ConflictError, InputError, StorageError
from .owner import is_alive
from .readonly import ReadOnlyStore
from .rewrites import Rewrites

DEFAULT_ROOT = ".trajectories"


def _database_at(address: str) -> Database:
    if postgres_url.SCHEME.match(address.strip()):
        try:
            from ..db.postgres import Postgres
        except ImportError as error:
            raise InputError(
                f"Postgres needs the `postgres` extra ({error}). Run: pip install 'psycopg[binary]'"
            ) from error
        return Postgres(postgres_url.parse(address))
    path = address.removeprefix("sqlite:///")
    if "://" in path or "password=" in path or path in ("", ":memory:"):
        raise InputError("The database must be a postgresql:// URL, or the path of a SQLite file.")
    return SqliteFile(absolute(path))


class Store(ReadOnlyStore):
    """A store that may be written to. Only recording, importing and maintenance get this side."""

    def __init__(self, root: Root | None, database: Database, artifacts: str | None = None) -> None:
        super().__init__(root, database)
        self.database = database
        self._artifacts = artifacts  # as it was typed: only a write acts on it
        self._is_bound = False
        self.rewrites = Rewrites()

    @classmethod
    def locate(
        cls, root: atomic.StrPath | None = None, db: atomic.StrPath | None = None, artifacts: str | None = None
    ) -> Self:
        """Find the store by the arguments, else the environment, else the defaults. Touches nothing."""
        get = os.environ.get
        found = Root(absolute(root or get("RUNS_ROOT") or get("EVAL_TRAJECTORY_ROOT") or DEFAULT_ROOT))
        address = db or get("RUNS_DATABASE_URL")
        database = _database_at(os.fspath(address)) if address else SqliteFile(found.database_file)
        return cls(found, database, artifacts or get("RUNS_ARTIFACTS") or None)

    @classmethod
    def in_memory(cls) -> Self:
        require_sqlite()
        return cls(None, SqliteMemory())

    def set_up(self) -> None:
        """Create the store, or upgrade it. Beside a database that exists, a root is made only to be given a bucket."""
        exists = self.check(upgrade_shared=True)
        if isinstance(self.database, SqliteFile) and self.database.has_copy:
            raise StorageError(
                f"{self.label} is read-only, so it cannot be upgraded. Nothing was changed. Other commands read it in "
                "a temporary copy."
            )
        if self._artifacts or not exists:
            self.create()

    def create(self, *, claim: bool = True) -> None:
        """Make sure that the database is current and that the root exists and is bound to it.

        With `claim`, the root's bucket gets this store's marker, which shows that it can be written to.
        """
        with self._lock:
            if self._is_bound:
                return
            if self.root is None:
                self.database.migrate()
            else:
                self.check()  # before the lock, whose file would be a change to a store that we refuse
                try:
                    if location := self.new_location() or (claim and self.location):
                        Bucket(location).check()
                    self._create_on_disk(self.root, claim=claim)
                except BucketError as error:
                    raise BucketError(f"{error} Nothing was recorded.") from None
                except OSError as error:
                    raise StorageError(f"Could not set up the store in {self.root.path}: {error}.") from error
            self._is_checked = self._is_bound = True

    def _create_on_disk(self, root: Root, *, claim: bool) -> None:
        atomic.make_directory(root.lock_file("store").parent)
        with locked(root.lock_file("store")):
            if not self.check():
                self.database.migrate()
            binding = root.binding() or self.bind(root, uuid.uuid4().hex)
            if location := self.new_location():
                binding = self._move_blobs(root, binding, location)
            elif claim and (blobs := root.bucket_blobs):
                blobs.claim(self.holder)
            place = {"host": socket.gethostname(), "path": text_column(str(root.path)), "artifacts": binding.artifacts}

            def note_root(connection: sa.Connection) -> None:
                if not connection.execute(root_rows.update().filter_by(id=binding.root_id).values(place)).rowcount:
                    connection.execute(root_rows.insert().values(id=binding.root_id, **place))

            self.database.write(note_root)

    def bind(self, root: Root, root_id: str, artifacts: str | None = None) -> Binding:
        """Write the `store.json` that ties `root` to this database."""
        identity = self.database.identity()
        assert identity is not None
        named = None if self._is_default_database(root) else self.label
        binding = Binding(root_id, identity.registry_id, named, artifacts)
        root.bind(binding)
        return binding

    def new_location(self) -> str | None:
        """Return the bucket that was asked for, if the root has none yet. Refuse a bad one, and a second one."""
        if self.root is None or self._artifacts is None:
            return None
        asked, location = parse_location(self._artifacts), self.location
        if location not in (None, asked):
            raise InputError(
                f"The root {self.root.path} keeps its artifacts in {location}, not in {asked}. Nothing was "
                "changed. Unset --artifacts and RUNS_ARTIFACTS, or choose another --root."
            )
        return None if location else asked

    def _move_blobs(self, root: Root, binding: Binding, location: str) -> Binding:
        """Copy every blob to the bucket, and only then name it as their place. `gc` frees those on disk."""
        running = sa.select(run_rows.c.id, run_rows.c.owner).filter_by(root_id=binding.root_id, status="running")
        with self.database.read() as connection:
            live = [row.id for row in connection.execute(running) if is_alive(row.owner)]
        if live:
            raise ConflictError(
                f"The run {live[0]} still writes its artifacts to {root.path}, so they cannot go to {location} yet. "
                "Nothing was changed. Wait for it, or stop it."
            )
        blobs = BucketBlobs(location, binding.root_id, root.disk_blobs)
        blobs.claim(self.holder)
        blobs.copy_from_disk()
        root.bind(moved := replace(binding, artifacts=location))
        return moved

    def prepare_blobs(self, root: Root | None) -> None:
        """Fail now if the attachments of a run of `root` that is reopened could not be stored."""
        if root and root is self.root and (self._artifacts or root.bucket_blobs):
            self.create()
        elif root and (blobs := root.bucket_blobs):
            blobs.claim(self.holder)

    @property
    def holder(self) -> str:
        """The name by which a bucket's markers tell this database from a copy of it."""
        is_file = isinstance(self.database, SqliteFile)
        return f"{Path(self.label).resolve()} on {socket.gethostname()}" if is_file else self.label

    def close(self) -> None:
        try:
            self.rewrites.flush()
        finally:
            super().close()
