"""The OTLP files of one directory as runs. They are read together, since a trace may be spread over several."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from ....layout.names import run_token
from ....layout.scratch import Scratch, ScratchDatabase
from ....layout.values import as_dict
from ...errors import InputError
from ...ingest import Destination, Ending, Item, Note, Problem, RunDescription, Search, Source, remark_on
from ...records import Episode, Run, model_fields, with_models
from .episodes import RUN_NAME, SpanTree, run_fields, unread_note
from .files import is_otlp, requests_in
from .secrets import without_secrets
from .spans import Span, moment

ROOT_PATIENCE_SECONDS = 3600
_SUFFIXES = (
    "",
    ".json",
    ".jsonl",
    ".ndjson",
    ".log",
    ".txt",
    ".otlp",
    ".pb",
    ".binpb",
    ".proto",
    ".bin",
    ".gz",
    ".zst",
)
_ROTATED = re.compile(r"-\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d\.\d{3}(-\w+)?")  # how the Collector names a file that is full
_MOST_WITH_DIRECTORIES = 5000
_SCHEMA = """
    create table spans (trace, key, file, line, body, unique (trace, key));
    create table episodes (run, start, trace, size, file, line, primary key (run, start, trace))"""


def find(path: Path, search: Search) -> Iterator[Source]:
    """Yield a source for each group of traces in each file, where the rotated parts of a file count as that file."""
    found = (file for file in search.files(path) if file == path or file.suffix.lower() in _SUFFIXES)
    for _, candidates in groupby(found, lambda file: file.parent):
        files: list[Path] = []
        for file in candidates:
            try:
                files += [file] if file.is_file() and is_otlp(file) else []
            except OSError as error:
                search.remark(Problem(str(file), None, str(error.strerror)))
        search.claimed.update(files)
        yield from _Folder(files, search).sources() if files else ()


@dataclass
class _Run:
    number: int
    path: Path
    fields: dict[str, Any]
    first: tuple[int, str]
    """The start and the id of its first trace."""
    end: int = 0
    episodes: int = 0
    models: set[str] = field(default_factory=set[str])
    unread: Counter[str] = field(default_factory=Counter[str])


class _Folder:
    def __init__(self, files: list[Path], search: Search) -> None:
        self.files = files
        self.scratch = ScratchDatabase(_SCHEMA)
        self._remark = search.remark
        for number, file in enumerate(files):
            try:
                for line, read in requests_in(file):
                    try:
                        spans, faults = read()
                    except InputError as error:
                        search.remark(remark_on(file, error, line))
                        continue
                    for fault in faults:
                        search.remark(Problem(str(file), line, fault))
                    rows = [(span.trace_id, span.key, number, line, span.to_json()) for span in spans]
                    self.scratch.run_many("insert or ignore into spans values (?, ?, ?, ?, ?)", rows)
            except (InputError, OSError) as error:
                search.remark(remark_on(file, error))

    def spans_of(self, trace_id: str) -> list[Span]:
        return [
            Span.from_json(body) for (body,) in self.scratch.rows("select body from spans where trace = ?", trace_id)
        ]

    def sources(self) -> list[Source]:
        """Give each trace to the run of the file that has its root. A run that is named may span several files."""
        runs: dict[tuple[str, str], _Run] = {}
        unfinished = 0
        query = "select trace, key, file, line, body from spans order by trace"
        for trace_id, group in groupby(self.scratch.rows(query), lambda row: row[0]):
            rows = {key: (int(file), line, Span.from_json(body)) for _, key, file, line, body in group}
            tree, end = SpanTree(row[2] for row in rows.values()), max(row[2].end for row in rows.values())
            if not tree.has_spans or (not tree.root and time.time() - end / 1e9 < ROOT_PATIENCE_SECONDS):
                unfinished += 1
                continue
            file, line, head = rows[tree.head.key]
            path, fields, first = self.files[file], run_fields(head), (head.start, trace_id)
            place = ("" if RUN_NAME in fields["tags"] else _ROTATED.sub("", path.name), fields["source"]["group"])
            run = runs.setdefault(place, _Run(len(runs), path, fields, first))
            run.first, run.end, run.episodes = min(run.first, first), max(run.end, end), run.episodes + 1
            run.models.update(filter(None, [tree.model]))
            run.unread += tree.unread
            row = (run.number, f"{head.start:020}", trace_id, len(tree), file, line)
            self.scratch.run("insert into episodes values (?, ?, ?, ?, ?, ?)", *row)
        where = self.files[0] if len(self.files) == 1 else self.files[0].parent
        if unfinished:
            advice = "Import again once they have ended."
            self._remark(Note(f"{where}: skipped {unfinished:,} of its traces, which have no root span yet. {advice}"))
        elif not runs:
            self._remark(Note(f"{where} holds no spans."))
        paths = Counter(run.path for run in runs.values())
        for run in runs.values():
            if paths[run.path] > 1:  # the importer tells sources apart by their paths
                labels = " ".join([run.fields["experiment"], *run.fields["tags"].values()])
                run.path = Path(f"{run.path} ({run.number + 1}: {labels})")
        return [_RunSource(self, run) for run in sorted(runs.values(), key=lambda run: run.first)]


class _RunSource(Source):
    def __init__(self, folder: _Folder, run: _Run) -> None:
        self.path = run.path
        self._folder, self._run = folder, run
        self._stored: Scratch[Episode] | None = None

    def describe(self) -> RunDescription:
        run, models = self._run, sorted(self._run.models)
        started_at = moment(run.first[0]) or datetime.fromtimestamp(0, UTC)
        fields = run.fields | model_fields(models) | {"started_at": started_at}
        fields["id"] = run_token(started_at, run.first[1].encode())
        fields["layout"] = "packed" if run.episodes > _MOST_WITH_DIRECTORIES else "tree"

        def updates(stored: Run) -> dict[str, Any]:
            return with_models(stored, models) if models else {}

        return RunDescription(fields, updates)

    def read(self) -> Iterator[Item | Note]:
        query = "select trace, size, file, line from episodes where run = ? order by start, trace"
        for trace_id, size, file, line in self._folder.scratch.rows(query, self._run.number):
            yield Item(f"{trace_id}-{size}", self._folder.files[int(file)], line, partial(self._load, trace_id))
        if self._run.unread:
            yield Note(f"{self.path}: {unread_note(self._run.unread)}")

    def _load(self, trace_id: str, into: Destination) -> Episode | None:
        tree = SpanTree(without_secrets(span, into.secrets) for span in self._folder.spans_of(trace_id))
        if self._stored is None:
            self._stored = Scratch()
            for stored in into.episodes():
                source = as_dict(stored.source)
                brief: dict[str, Any] = {"traces": [], "source": {"version": source.get("version", 0)}}
                self._stored[str(source.get("trace_id"))] = stored.model_copy(update=brief)
        earlier = self._stored.get(trace_id)
        if earlier and int(earlier.id.rpartition("-")[2]) > len(tree):
            return None
        if earlier and earlier.model is None and tree.model:  # with a model it would be a further rollout
            raise InputError(
                f"The episode {earlier.id} was imported before any of its calls, and is kept. "
                "To have them, delete the run and import it again."
            )
        episode = tree.episode(into.put, earlier)
        episode.supersedes = earlier and earlier.id
        return episode

    def ending(self) -> Ending:
        return Ending(finished_at=moment(self._run.end))
