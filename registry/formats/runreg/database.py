"""Another root's own SQLite database. An import reads it only for records that a crash kept out of the files."""

import shutil
import sqlite3
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

from .... import migrations
from ....layout.root import Root
from ...db import Database, SqliteFile, SqliteMemory, file_uri


class _Untouched(SqliteFile):
    """Reads a database without folding its write-ahead log into it, or leaving new files beside it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._recovered: tempfile.TemporaryDirectory[str] | None = None

    def _open_file(self) -> sqlite3.Connection:
        logs = [log for suffix in ("-wal", "-journal") if (log := Path(f"{self.path}{suffix}")).exists()]
        if not logs:
            uri = f"{file_uri(self.path)}?immutable=1"
        elif Path(f"{self.path}-shm").exists():
            uri = f"{file_uri(self.path)}?mode=ro&readonly_shm=1"
        else:  # recovering these logs takes a write
            if self._recovered is None:
                self._recovered = tempfile.TemporaryDirectory(prefix="runreg-")
                for file in (self.path, *logs):
                    shutil.copyfile(file, Path(self._recovered.name, file.name))
            uri = file_uri(Path(self._recovered.name, self.path.name))
        return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    def close(self) -> None:
        super().close()
        if self._recovered:
            self._recovered.cleanup()
            self._recovered = None


class SourceDatabase:
    """The database of a root that is being imported. Reads raise StorageError if it is damaged or too new.

    A database of an earlier format is read in a temporary copy. The root's runs share this object, so that they share
    that copy: each user calls `share` and then `close`.
    """

    def __init__(self, root: Root) -> None:
        self._file = _Untouched(root.database_file)
        self._readable: Database | None = None
        self._users = 0

    def share(self) -> Self:
        self._users += 1
        return self

    def read(self) -> AbstractContextManager[Any]:
        if self._readable is None:
            if (identity := self._file.identity()) is None:
                (empty := SqliteMemory()).migrate()
                self._readable = empty
            else:
                if identity.revision != migrations.HEAD:
                    self._file.read_from_copy(Database.migrate)  # an import reads records, and no derived rows
                self._readable = self._file
        return self._readable.read()

    def close(self) -> None:
        self._users -= 1
        if self._users <= 0:
            self._readable = None
            self._file.close()
