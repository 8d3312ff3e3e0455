"""Where a measured store lies: a root, and on Postgres a database of its own."""

import hashlib
import os
import shutil
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from runreg.registry import Registry, delete_runs

from . import require
from .measuring import bytes_under

DATABASES = {"sqlite": "SQLite", "postgres": "Postgres"}


def execute(url: str, statement: str) -> Any:
    """Run one statement on Postgres, and give its first value if it has one."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement.encode())
        return row[0] if cursor.description and (row := cursor.fetchone()) else None


@dataclass(frozen=True)
class Place:
    root: Path
    url: str | None

    @classmethod
    def inherited(cls) -> Self:
        """The place whose `variables` this process was given."""
        return cls(Path(os.environ["RUNS_ROOT"]), os.environ.get("RUNS_DATABASE_URL"))

    @property
    def variables(self) -> dict[str, str]:
        return {"RUNS_ROOT": str(self.root)} | ({"RUNS_DATABASE_URL": self.url} if self.url else {})

    def open(self) -> Registry:
        return Registry.open(self.root, self.url or self.root / ".runreg/registry.db")

    def create(self) -> None:
        """Make the empty store, which is neither timed nor counted."""
        with self.open() as registry:
            with registry.start_run("empty") as run:
                pass
            delete_runs(registry, run.id)

    def size(self) -> int:
        """Database and files, in bytes. Postgres's write-ahead log, which does not grow with a store, is left out."""
        in_postgres = execute(self.url, "select pg_database_size(current_database())") if self.url else 0
        return bytes_under(self.root) + in_postgres

    def settle(self) -> None:
        """Do now what autovacuum would do in the middle of a measurement."""
        if self.url:
            execute(self.url, "vacuum analyze")

    def require_episodes(self, count: int) -> None:
        """The store holds this many standard traces, whole."""
        counted = {"episodes where status = 'ok'": count, "traces": count, "scores": 3 * count, "messages": 3 * count}
        with self.open() as registry:
            for rows, wanted in counted.items():
                require(rows, registry.sql(f"select count(*) as n from {rows}")[0]["n"], wanted)
        lines = 0
        for path in self.root.glob("*/traces.jsonl"):
            with path.open("rb") as file:
                lines += sum(1 for _ in file)
        require("lines of traces.jsonl", lines, count)


@contextmanager
def place_at(root: Path, server: str | None, *, keep: bool = False) -> Generator[Place]:
    """On SQLite unless `server` is the URL of a Postgres. Removed afterwards, unless it is to be kept."""
    name, url = f"runreg_bench_{hashlib.sha256(bytes(root)).hexdigest()[:16]}", None
    if server:
        url = urlsplit(server)._replace(path=f"/{name}").geturl()
        if not execute(server, f"select 1 from pg_database where datname = '{name}'"):
            execute(server, f"create database {name}")
    try:
        yield Place(root, url)
    finally:
        if not keep:
            if root.exists():
                shutil.rmtree(root)
            if server:
                execute(server, f"drop database {name} with (force)")
