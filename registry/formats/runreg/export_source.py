"""Each run of an exported file as a source. The file has episodes and no `run.json`, so they describe the run."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

from ....layout.names import run_id_in, slug
from ....layout.values import as_dict
from ...errors import InputError
from ...ingest import Destination, Ending, Item, Note, Problem, RunDescription, Search, Source
from ...records import Amendment, Artifact, Episode, Run, with_models
from ..foreign import MOST_WITH_DIRECTORIES
from .export_file import ExportedRun, ExportFile, Line, is_export, load

_FORMAT = "runreg-export"
_LONGEST_NAME = 255


def find_exports(path: Path, search: Search) -> Iterator[Source]:
    """Yield the runs of each exported file at or under `path`. A file that is given itself may have any name."""
    for file in search.files(path):
        is_named = file.name != "episode.json" if file == path else file.suffix.lower() in (".jsonl", ".ndjson")
        try:
            if not (is_named and is_export(file)):
                continue
            search.claimed.add(file)
            export = ExportFile(file)
        except (InputError, OSError) as error:
            search.remark(Problem(str(file), None, str(error)))
            continue
        for problem in export.problems:
            search.remark(problem)
        yield from (_Source(file, export, run) for run in export.runs.values())


class _Source(Source):
    def __init__(self, path: Path, export: ExportFile, run: ExportedRun) -> None:
        self.path, self._export, self._run, self._id = path, export, run, run.ref.id
        self._original: Run | None = None
        """The stored run, if it was recorded here or copied whole, and so knows more of itself than the file does."""

    @cached_property
    def _file(self) -> BinaryIO:
        return self.path.open("rb")

    def close(self) -> None:
        self._file.close()

    def describe(self) -> RunDescription:
        run, name = self._run, self._run.directory or ""
        is_ours = run_id_in(name) == self._id and name == slug(name) and "__" in name and len(name) <= _LONGEST_NAME
        try:
            started_at = datetime.strptime(self._id.rpartition("-")[0], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
        except ValueError as error:
            raise InputError(f"{self._id} is no run's id, since it does not begin with a time.") from error
        fields = {
            "id": self._id,
            "experiment": name.partition("__")[0] if is_ours else (run.env and run.env.id) or self.path.stem,
            "models": list(run.models),
            "env": run.env or {},
            "kind": run.ref.type,
            "layout": "tree" if name and run.episodes <= MOST_WITH_DIRECTORIES else "packed",
            "dir": name if is_ours else None,
            "started_at": started_at,
            "source": {"format": _FORMAT},
        }
        return RunDescription(fields, self._updates, is_same=lambda stored, _: stored.id == self._id)

    def _updates(self, stored: Run) -> dict[str, Any]:
        if as_dict(stored.source).get("format") != _FORMAT:
            self._original = stored
        elif self._run.models:
            return with_models(stored, list(self._run.models))
        return {}

    def read(self) -> Iterator[Item | Problem | Note]:
        for line in self._export.lines(self._id):
            scores = Amendment.of(load(self._file, line)) if line.revision > 1 else None
            yield Item(line.id, self.path, line.number, partial(self._load, line), line.outcome, scores=scores)

    def _load(self, line: Line, into: Destination) -> Episode:
        episode = load(self._file, line)
        if self._original is None:
            into.remark(
                Note(
                    f"{self.path} holds only the episodes that were exported. Their runs' config, tags, status, labels "
                    "and superseded attempts are not in it, nor the content of attachments and large images. "
                    "To have those too, delete the run here and import its directory."
                )
            )
        held, lacking = list[Artifact](), list[Artifact]()
        for artifact in episode.artifacts:
            artifact.path = None
            (held if into.has(artifact.sha256) else lacking).append(artifact)
        if lacking:
            episode.artifacts = held
            episode.source = as_dict(episode.source) | {"missing_artifacts": [each.to_dict() for each in lacking]}
            into.remark(
                Note(
                    f"{self.path}: episodes of the run {self._id} came without their attachments, which "
                    '`episode.source["missing_artifacts"]` lists.'
                )
            )
        if into.run.layout != "tree" or not (episode.dir or "").startswith(f"{into.run.dir}/"):
            episode.dir = None
        return episode

    def ending(self) -> Ending:
        if run := self._original:
            return Ending(run.status, run.error, run.finished_at)
        if self._export.problems:  # a line that cannot be read may be of any run in the file
            return Ending("running", "Some lines of the exported file could not be read.")
        return Ending(None, None, self._run.finished_at, self._export.count_current(self._id))
