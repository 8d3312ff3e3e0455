"""Read one run's directory without its database, in whatever state a crash or a copy has left it."""

import heapq
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ....layout import codec
from ....layout.compression import SUFFIX, zstd
from ....layout.names import LATE_SCORES_FILE
from ....layout.rundir import LINE_START
from ....layout.scratch import ScratchDatabase
from ....layout.values import as_dict
from ...errors import InputError
from ...ingest import OutsideError, Problem, file_within
from ...recording import LateScores
from ...records import Episode, Run

_CURRENT, _SUPERSEDED = "traces.jsonl", "superseded.jsonl"
LOGS = (_CURRENT, _CURRENT + SUFFIX, _SUPERSEDED, _SUPERSEDED + SUFFIX)
_UNLISTED = "episode.json"


class TornLine(Problem):
    """The end of a log that was being written when it was read, or when its writer died."""


class Entry(NamedTuple):
    """Where the newest revision of one attempt lies."""

    id: str
    listed_in: str
    position: int
    supersedes: str | None
    revision: int
    file: bytes
    offset: int
    line: int | None


def read_run(directory: Path) -> Run:
    """Read `run.json`. While its status is `running`, its totals are out of date."""
    if (path := file_within(directory, "run.json")) is None:
        raise InputError(f"{directory} has no run.json.")
    try:
        return Run.from_json(path.read_bytes())
    except InputError as error:
        raise InputError(f"{directory / 'run.json'} is damaged. {error}") from error


class RunFiles:
    """An index of a run's episodes, made on first use. The logs may be appended to or replaced meanwhile."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._logs: dict[str, BinaryIO] = {}
        self._unreadable: list[tuple[str | None, Problem]] = []
        self._positions = count(1)
        self._late_scores = LateScores()

    def close(self) -> None:
        for log in self._logs.values():
            log.close()

    @cached_property
    def _index(self) -> ScratchDatabase:
        index = ScratchDatabase(
            f"""create table entries ({", ".join(Entry._fields)}, primary key (id));
            create index in_sequence on entries (listed_in, position, id);
            create table given (id primary key);"""
        )
        # A live writer adds a directory before its line, replaces superseded.jsonl before traces.jsonl, and removes
        # the late scores after both. In this order, whatever the writer does meanwhile leaves no gap in what is read.
        self._read_late_scores()
        for task in _subdirectories(self._directory):
            for name in (f"{task}/{leaf}/{_UNLISTED}" for leaf in _subdirectories(self._directory / task)):
                if file := self._open(name):
                    with file:
                        data = file.read()
                    if data and not self._add(index, data, name, 0, None):
                        self._give_up(data, Problem(str(self._directory / name), None, "This is not an episode."))
        self._logs = {name: log for name in LOGS if (log := self._open(name))}  # kept open, so that offsets hold
        for name in reversed(LOGS):
            if name in self._logs and name.endswith(SUFFIX):
                self._expand(name)
            self._read_log(index, name)
        return index

    def _read_late_scores(self) -> None:
        if file := self._open(LATE_SCORES_FILE):
            with file:
                self._late_scores = LateScores(file)
        for number, line in self._late_scores.unreadable:
            # The next writer ends a line that a killed writer left torn.
            kind, fault = (Problem, "damaged") if line.endswith(b"}\n") else (TornLine, "cut short")
            reason = f"This late score is {fault}, and was left out."
            self._give_up(b"", kind(str(self._directory / LATE_SCORES_FILE), number, reason))

    def _expand(self, name: str) -> None:
        """Put a temporary file, in which lines can be sought, in the place of a compressed log."""
        with self._logs[name] as source, zstd.open(source) as log:
            plain = self._logs[name] = tempfile.TemporaryFile()  # noqa: SIM115
            try:
                while piece := log.read1(2**16):
                    plain.write(piece)
            except (zstd.ZstdError, EOFError) as error:
                reason = f"This file is damaged ({error}). The episodes after that were left out."
                self._give_up(b"", Problem(str(self._directory / name), None, reason))
        plain.seek(0)

    def _open(self, name: str) -> BinaryIO | None:
        try:
            return path.open("rb") if (path := file_within(self._directory, name)) else None
        except (OutsideError, OSError) as error:
            self._give_up(b"", Problem(str(self._directory / name), None, str(error)))
            return None

    def _give_up(self, data: bytes, problem: Problem) -> None:
        found = LINE_START.match(data)
        self._unreadable.append((found and found[1].decode(), problem))

    def _read_log(self, index: ScratchDatabase, name: str) -> None:
        offset = 0
        for number, line in enumerate(self._logs.get(name, ()), 1):
            is_whole = line.endswith(b"\n")
            if line.strip() and not self._add(index, line, name, offset, number):
                kind, fault = (Problem, "not an episode") if is_whole else (TornLine, "cut short")
                reason = f"This line is {fault}, and was left out."
                self._give_up(line, kind(str(self._directory / name), number, reason))
            if not is_whole:  # what follows would be the rest of this line
                break
            offset += len(line)

    def _add(self, index: ScratchDatabase, data: bytes, file: str, offset: int, line: int | None) -> bool:
        try:
            fields = as_dict(codec.loads(data))
        except ValueError:
            return False
        episode_id, revision, supersedes = fields.get("id"), fields.get("revision", 1), fields.get("supersedes")
        if not (_is_id(episode_id) and _is_id(supersedes or "-") and type(revision) is int and 0 < revision < 2**31):
            return False
        # Those that no log lists go by id, so by time.
        listed_in, position = (file.removesuffix(SUFFIX), next(self._positions)) if line else (_UNLISTED, 0)
        index.run(
            """insert into entries values (?, ?, ?, ?, ?, ?, ?, ?) on conflict (id) do update
            set revision = excluded.revision, file = excluded.file, offset = excluded.offset, line = excluded.line
            where excluded.revision >= revision""",
            *(episode_id, listed_in, position, supersedes or None, revision, os.fsencode(file), offset, line),
        )
        if line:  # the first line that names it gives it its place
            placing = "update entries set listed_in = ?, position = ? where id = ? and position = 0"
            index.run(placing, listed_in, position, episode_id)
        return True

    def _select(self, condition: str, *values: object) -> Iterator[Entry]:
        query = f"select * from entries where {condition} order by position, id"
        for entry in map(Entry._make, self._index.rows(query, *values)):
            yield entry._replace(revision=max(entry.revision, self._late_scores.revision(entry.id)))

    def entry(self, episode_id: str | None) -> Entry | None:
        return next(self._select("id = ?", episode_id), None)

    def problems(self) -> list[Problem]:
        """Return what could not be read, unless another file has the same episode."""
        self.entry(None)  # makes the index
        return [problem for episode_id, problem in self._unreadable if not self.entry(episode_id)]

    def in_order(self) -> Iterator[Entry]:
        """Yield every attempt once, in an order of recording that gives the same `supersedes` and the same logs.

        That is each log in its own order, interleaved by id, and no attempt before the one that it supersedes.
        """
        self._index.run("delete from given")
        lists = [self._select("listed_in = ?", name) for name in (_SUPERSEDED, _CURRENT, _UNLISTED)]
        earlier_attempts, reached = self._select("listed_in = ?", _SUPERSEDED), 0
        for entry in heapq.merge(*lists, key=lambda entry: entry.id):
            for due in self._attempts_up_to(entry):
                while due.listed_in == _SUPERSEDED and reached < due.position:
                    attempt = next(earlier_attempts)
                    reached = attempt.position
                    yield from filter(self._is_first_time, self._attempts_up_to(attempt))
                if self._is_first_time(due):
                    yield due

    def _attempts_up_to(self, entry: Entry) -> list[Entry]:
        chain = {entry.id: entry}
        while entry.supersedes and entry.supersedes not in chain:
            if (earlier := next(self._select("id = ? and id not in given", entry.supersedes), None)) is None:
                break
            entry = chain[earlier.id] = earlier
        return list(reversed(chain.values()))

    def _is_first_time(self, entry: Entry) -> bool:
        self._index.run("insert or ignore into given values (?)", entry.id)
        return bool(self._index.run("select changes()"))

    def path_of(self, entry: Entry) -> Path:
        return self._directory / os.fsdecode(entry.file)

    def load(self, entry: Entry) -> Episode:
        if log := self._logs.get(os.fsdecode(entry.file)):
            log.seek(entry.offset)
            data = log.readline()
        else:
            path = file_within(self._directory, os.fsdecode(entry.file))
            data = path.read_bytes() if path else b""
        return self._late_scores.applied_to(Episode.from_json(data))


def read_episodes(directory: Path, on_problem: Callable[[Problem], None]) -> Iterator[Episode]:
    """Yield every attempt once, at its newest revision. What cannot be read goes to `on_problem`."""
    with closing(RunFiles(directory)) as files:
        for problem in files.problems():
            on_problem(problem)
        for entry in files.in_order():
            try:
                yield files.load(entry)
            except (InputError, OSError) as error:
                on_problem(Problem(str(files.path_of(entry)), entry.line, str(error)))


def _is_id(value: object) -> bool:
    return isinstance(value, str) and value.isascii() and bool(value)


def _subdirectories(directory: Path) -> Iterator[str]:
    if directory.is_dir():
        with os.scandir(directory) as entries:
            yield from (entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
