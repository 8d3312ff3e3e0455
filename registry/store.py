"""A store is a root and the database that it is bound to. This is the one place that finds and checks both."""

import os
import socket
import threading
import uuid
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from .. import migrations
from ..layout import atomic
from ..layout.blobs import Blobs, MemoryBlobs
from ..layout.bucket import Bucket, BucketError, parse_location
from ..layout.bucket_blobs import BucketBlobs
from ..layout.locks import locked
from ..layout.root import Binding, Root
from . import owner
from .db import postgres_url
from .db.database import Database, Identity
from .db.sqlite import SqliteFile, SqliteMemory
from .db.tables import root_rows, run_rows
from .db.types import text_column
from .errors import ConflictError, DatabaseLostError, InputError, StorageError

DEFAULT_ROOT = ".trajectories"


def _absolute(path: atomic.StrPath) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def _database_at(address: str) -> Database:
    if postgres_url.SCHEME.match(address.strip()):
        try:
            from .db.postgres import Postgres
        except ImportError as error:
            raise InputError(
                f"Postgres needs the `postgres` extra ({error}). Run: pip install 'psycopg[binary]'"
            ) from error
        return Postgres(postgres_url.parse(address))
    path = address.removeprefix("sqlite:///")
    if "://" in path or "password=" in path or path in ("", ":memory:"):
        raise InputError("The database must be a postgresql:// URL, or the path of a SQLite file.")
    return SqliteFile(_absolute(path))


class Store:
    def __init__(self, root: Root | None, database: Database, artifacts: str | None = None) -> None:
        self.root = root
        """None when everything is kept in memory."""
        self.database = database
        self._artifacts = artifacts
        """The location that was asked for, as it was typed. Only a write acts on it."""
        self._memory_blobs = MemoryBlobs()
        self._other_buckets: dict[str, BucketBlobs] = {}
        self._is_current = False
        self._is_bound = False
        self._empty: Database | None = None
        self._preparing = threading.Lock()

    @classmethod
    def locate(
        cls, root: atomic.StrPath | None = None, db: atomic.StrPath | None = None, artifacts: str | None = None
    ) -> Self:
        """From the arguments, else the environment, else the defaults. Touches nothing."""
        variables = os.environ
        found = Root(
            _absolute(root or variables.get("RUNS_ROOT") or variables.get("EVAL_TRAJECTORY_ROOT") or DEFAULT_ROOT)
        )
        address = db or variables.get("RUNS_DATABASE_URL")
        database = _database_at(os.fspath(address)) if address else SqliteFile(found.database_file)
        return cls(found, database, artifacts or variables.get("RUNS_ARTIFACTS") or None)

    @classmethod
    def in_memory(cls) -> Self:
        return cls(None, SqliteMemory())

    def check(self) -> Identity | None:
        """Refuse a newer release's store, and a root that belongs to another database. None if there is no store."""
        binding = self.root.binding() if self.root else None
        identity = self.database.identity()
        if self.root:
            self._check_binding(self.root, binding, identity)
        return identity

    def _check_binding(self, root: Root, binding: Binding | None, identity: Identity | None) -> None:
        if binding is None:
            if self._is_own_file(root) or not root.database_file.exists():
                return
        elif identity and identity.registry_id == binding.registry_id:
            return
        its_own = (binding and binding.database) or str(root.database_file)
        if its_own == self.database.label:
            state = "is another registry now" if identity else "is missing or empty"
            raise DatabaseLostError(
                f"The database of {root.path}, {its_own}, {state}. Nothing was changed. Restore it from a backup, "
                "or make it again from the run files with `runs doctor --rebuild`."
            )
        advice = (
            "Set --db or RUNS_DATABASE_URL to it"
            if binding and binding.database
            else "Unset --db and RUNS_DATABASE_URL"
        )
        raise InputError(
            f"The root {root.path} belongs to the registry in {its_own}, not to {self.database.label}. "
            f"Nothing was changed. {advice}, or choose another --root."
        )

    def _is_own_file(self, root: Root) -> bool:
        return isinstance(self.database, SqliteFile) and self.database.path.resolve() == root.database_file.resolve()

    def exists(self) -> bool:
        return self._is_current or self.check() is not None

    def readable(self) -> Database:
        """The database to read. Where there is no store yet, an empty one in memory stands in for it."""
        if not self._is_current:
            identity = self.check()
            if identity is None:
                return self._empty_database()
            if identity.revision != migrations.HEAD:
                raise StorageError(
                    f"{self.database.label} has the older schema {identity.revision}, and reading never changes a "
                    "store. Run `runs db upgrade`."
                )
            self._is_current = True
        return self.database

    def _empty_database(self) -> Database:
        with self._preparing:
            if self._empty is None:
                self._empty = SqliteMemory()
                self._empty.migrate()
            return self._empty

    def read(self) -> AbstractContextManager[sa.Connection]:
        return self.readable().read()

    def upgrade(self) -> None:
        """Bring a store that exists to the current schema. Makes no root."""
        if not self._is_current and (identity := self.check()) and identity.revision != migrations.HEAD:
            self.database.migrate()

    def set_up(self) -> None:
        """Create the store, or upgrade it. Beside a database that exists, a root is made only to be given a bucket."""
        if self._artifacts or not self.exists():
            self.create()
        else:
            self.upgrade()

    def create(self, *, claim: bool = True) -> None:
        """Make sure that the database is current and that the root exists and is bound to it.

        With `claim`, the root's bucket gets this store's marker, which shows that it can be written to.
        """
        with self._preparing:
            if self._is_bound:
                return
            if self.root is None:
                self.database.migrate()
            else:
                self.check()  # before the lock, whose file would be a change to a store that we refuse
                try:
                    if location := self.new_location() or (claim and self._location()):
                        Bucket(location).check()
                    self._create_on_disk(self.root, claim=claim)
                except BucketError as error:
                    raise BucketError(f"{error} Nothing was recorded.") from None
                except OSError as error:
                    raise StorageError(f"Could not set up the store in {self.root.path}: {error}.") from error
            self._is_current = self._is_bound = True

    def _create_on_disk(self, root: Root, *, claim: bool) -> None:
        lock_file = root.lock_file("store")
        atomic.make_directory(lock_file.parent)
        with locked(lock_file):
            identity = self.check()
            if identity is None or identity.revision != migrations.HEAD:
                self.database.migrate()
                identity = self.check()
            assert identity is not None
            binding = root.binding()
            if binding is None:
                binding = self.binding(root, uuid.uuid4().hex, identity.registry_id)
                root.bind(binding)
            if location := self.new_location():
                binding = self._move_blobs(root, binding, location)
            elif claim and (blobs := root.bucket_blobs):
                blobs.claim(self.holder)
            place = {"host": socket.gethostname(), "path": text_column(str(root.path)), "artifacts": binding.artifacts}
            self.database.write(lambda connection: _note_root(connection, binding.root_id, place))

    def binding(self, root: Root, root_id: str, registry_id: str, artifacts: str | None = None) -> Binding:
        return Binding(root_id, registry_id, None if self._is_own_file(root) else self.database.label, artifacts)

    def _location(self) -> str | None:
        binding = self.root.binding() if self.root else None
        return binding and binding.artifacts

    def new_location(self) -> str | None:
        """The location that was asked for, if the root has none yet. Refuses a bad one, and a second one."""
        if self.root is None or self._artifacts is None:
            return None
        asked, location = parse_location(self._artifacts), self._location()
        if location is None:
            return asked
        if asked != location:
            raise InputError(
                f"The root {self.root.path} keeps its artifacts in {location}, not in {asked}. Nothing was "
                "changed. Unset --artifacts and RUNS_ARTIFACTS, or choose another --root."
            )
        return None

    def _move_blobs(self, root: Root, binding: Binding, location: str) -> Binding:
        """The bucket has every blob before anything names it as their place. `gc` frees those on disk."""
        running = sa.select(run_rows.c.id, run_rows.c.owner).filter_by(root_id=binding.root_id, status="running")
        with self.database.read() as connection:
            live = [row.id for row in connection.execute(running) if owner.is_alive(row.owner)]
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
        """Before a run of `root` is taken up again: fail now if its attachments could not be stored."""
        if root is None:
            return
        if root is self.root and (self._artifacts or root.bucket_blobs):
            self.create()
        elif blobs := root.bucket_blobs:
            blobs.claim(self.holder)

    @property
    def holder(self) -> str:
        """Tells this database from a copy of it, in a bucket's markers."""
        if isinstance(self.database, SqliteFile):
            return f"{self.database.path.resolve()} on {socket.gethostname()}"
        return self.database.label

    @property
    def root_id(self) -> str | None:
        binding = self.root.binding() if self.root else None
        return binding and binding.root_id

    def root_named(self, root_id: str | None) -> Root | None:
        """The root with that id, if this machine can reach it: ours, or another one of the same registry."""
        if root_id is None or root_id == self.root_id:
            return self.root
        with self.read() as connection:
            path = connection.scalar(sa.select(root_rows.c.path).where(root_rows.c.id == root_id))
        try:
            binding = Root(Path(path)).binding() if path else None
        except (InputError, StorageError):  # another user's directory, or something else by now
            return None
        return Root(Path(str(path))) if binding and binding.root_id == root_id else None

    def place_of(self, root_id: str | None) -> str:
        """Where a root was last written to, for messages."""
        with self.read() as connection:
            row = connection.execute(sa.select(root_rows).where(root_rows.c.id == root_id)).first()
        return f"{row.path} on {row.host}" if row else "an unknown root"

    def location_of(self, root_id: str | None) -> str | None:
        """The `s3://` location of a root's blobs, if it has one."""
        with self.read() as connection:
            return connection.scalar(sa.select(root_rows.c.artifacts).where(root_rows.c.id == root_id))

    def blobs_named(self, root_id: str | None) -> Blobs | None:
        """The blobs of the root with that id. None if they lie on a disk that this machine cannot reach."""
        if root_id is None or root_id == self.root_id:
            return self.blobs(self.root)
        if root_id not in self._other_buckets:
            root, location = self.root_named(root_id), self.location_of(root_id)
            if location is None or (near := root or self.root) is None:
                return root and root.blobs
            self._other_buckets[root_id] = BucketBlobs(location, root_id, near.disk_blobs)
        return self._other_buckets[root_id]

    def blobs(self, root: Root | None) -> Blobs:
        return root.blobs if root else self._memory_blobs

    def status(self) -> dict[str, Any]:
        identity = self.check()
        state = "missing" if identity is None else "current" if identity.revision == migrations.HEAD else "outdated"
        return {
            "root": self.root and str(self.root.path),
            "database": self.database.label,
            "artifacts": self._location(),
            "state": state,
            "revision": identity and identity.revision,
            "head": migrations.HEAD,
        }

    def close(self) -> None:
        self.database.close()


def _note_root(connection: sa.Connection, root_id: str, place: dict[str, str | None]) -> None:
    if not connection.execute(root_rows.update().where(root_rows.c.id == root_id).values(place)).rowcount:
        connection.execute(root_rows.insert().values(id=root_id, **place))
