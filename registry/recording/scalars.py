"""The journal of a run's scalars, and the rows from which its curves are read."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import sqlalchemy as sa

from ...layout.names import SCALARS_FILE
from ...layout.root import Root
from ...layout.values import same
from ..db import Database, Lookup, Row, point_rows, scalar_entry_rows, series_rows, time_column_of_text
from ..errors import ConflictError
from ..queries import in_journal
from ..records import Logged, Run, Secrets
from .journal import RunJournal
from .run_row import HeldRun

BATCH_POINTS = 10_000
_BATCH_SECONDS = 1.0

_entry, _series = scalar_entry_rows.c, series_rows.c
_SERIES = Lookup(lambda name: sa.select(_series.series).where(_series.run == sa.bindparam("run"), _series.name == name))
_BODIES = Lookup(lambda key: sa.select(_entry.body).where(_entry.run == sa.bindparam("run"), _entry.id == key))


def _names(entries: Sequence[Logged]) -> dict[str, float]:
    """Return the names that the entries have, in order, as the keys of a dict."""
    names: dict[str, float] = {}
    for entry in entries:
        names.update(entry.values)
    return names


class Scalars(RunJournal[Logged]):
    """Of two values for a name and a step, the one that was committed later counts."""

    _table, file_name = scalar_entry_rows, SCALARS_FILE
    _known = Lookup(
        lambda key: sa.select(_entry.run).where(in_journal(scalar_entry_rows, sa.bindparam("of")), _entry.id == key)
    )

    def parse(self, line: bytes) -> Logged:
        return Logged.from_json(line)

    def _batch(self, stream: Iterator[Logged]) -> list[Logged]:
        batch, points = list[Logged](), 0
        while points < BATCH_POINTS and (entry := next(stream, None)):
            batch.append(entry)
            points += len(entry.values) + 1
        return batch

    def _row(self, connection: sa.Connection, entry: Logged, position: int, body: str) -> Row:
        return self._key, position, entry.id, time_column_of_text(entry.logged_at), body

    def _derive(self, connection: sa.Connection, entries: Sequence[Logged], rows: Sequence[Row]) -> None:
        key, series = self._key, self._series(connection, _names(entries))
        points = [
            (key, entry.step, series[name], row[1], value if value == value else None)
            for entry, row in zip(entries, rows, strict=True)
            for name, value in entry.values.items()
        ]
        self._database.insert(connection, point_rows, points)

    def _series(self, connection: sa.Connection, names: Iterable[str]) -> dict[str, int]:
        """Return the number of each name, and give a new name the next number."""
        (numbers,) = _SERIES.find(connection, names, run=self._key)
        if new := [name for name in names if name not in numbers]:
            last = connection.scalar(sa.select(sa.func.max(_series.series)).filter_by(run=self._key)) or 0
            numbers |= {name: number for number, name in enumerate(new, last + 1)}
            self._database.insert(connection, series_rows, [(self._key, numbers[name], name) for name in new])
        return numbers


class ScalarLogger(Scalars):
    """Logs into a run that is open. Threads may share it."""

    def __init__(
        self, database: Database, root: Root | None, run: Run, secrets: Secrets, check: Callable[[HeldRun], None]
    ) -> None:
        """`check` refuses a run that this process may no longer write to."""
        super().__init__(database, root, run)
        self._secrets, self._check = secrets, check
        self._clean_names: set[str] = set()
        self._committed_series: dict[str, int] = {}
        self._new_names: set[str] = set()

    def _hold(self, row: HeldRun) -> None:
        self._check(row)
        super()._hold(row)

    def _series(self, connection: sa.Connection, names: Iterable[str]) -> dict[str, int]:
        if all(map(self._committed_series.__contains__, names)):
            return self._committed_series
        self._new_names.update(names)
        return super()._series(connection, names)

    def log(self, entries: Sequence[Logged], *, may_be_known: bool = False) -> None:
        """Commit entries, all or none. Without `may_be_known`, their ids were made just now and are not looked up."""

        def insert(connection: sa.Connection) -> bytes:
            nonlocal may_be_known
            is_new, may_be_known = not may_be_known, True  # a transaction is repeated if its commit's answer is lost
            return self._insert_new(connection, entries if is_new else self._without_repeats(connection, entries))

        if entries := [self._without_secrets(entry) for entry in entries if entry.values]:
            self._commit(insert, sync=False)
            if self._new_names:
                self._learn_series()

    def _without_repeats(self, connection: sa.Connection, entries: Sequence[Logged]) -> list[Logged]:
        """Leave out the entries that were logged before under their ids. Refuse other scalars under a known id."""
        (bodies,) = _BODIES.find(connection, [entry.id for entry in entries], run=self._key)
        known, new = {key: Logged.from_json(body) for key, body in bodies.items()}, list[Logged]()
        for entry in entries:
            if (earlier := known.setdefault(entry.id, entry)) is entry:
                new.append(entry)
            elif earlier.step != entry.step or not same(earlier.values, entry.values):
                raise ConflictError(
                    f"The scalars of step {entry.step} have the `key` of other scalars, of step {earlier.step}. "
                    "Nothing was changed. Give each entry of a run its own key."
                ).at("key")
        return new

    def _learn_series(self) -> None:
        """Remember numbers only once they are committed: a transaction that fails takes its new numbers with it."""
        names, self._new_names = self._new_names, set()
        with self._database.read() as connection:
            self._committed_series = self._committed_series | _SERIES.find(connection, names, run=self._key)[0]

    def _without_secrets(self, entry: Logged) -> Logged:
        if not self._clean_names.issuperset(entry.values):
            entry.values = self._secrets.clean_record(entry.values)
            self._clean_names.update(entry.values)
        return entry

    def log_stream(self, entries: Iterable[Logged]) -> None:
        """Commit a stream in batches. If the stream raises, what it gave before that is committed first."""
        batch, points, due = list[Logged](), 0, time.monotonic() + _BATCH_SECONDS
        try:
            for entry in entries:
                batch.append(entry)
                if (points := points + len(entry.values)) >= BATCH_POINTS or time.monotonic() > due:
                    full, batch, points = batch, [], 0
                    self.log(full)
                    due = time.monotonic() + _BATCH_SECONDS
        finally:
            self.log(batch)
