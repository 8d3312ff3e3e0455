"""Index a file that `runs export` wrote as JSONL: an episode on each line, of one run or of several."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ....layout import codec
from ....layout.names import RUN_ID
from ....layout.scratch import Scratch
from ....layout.values import as_dict
from ...errors import InputError, StorageError
from ...ingest import Problem
from ...records import Env, Episode, RunRef
from ..foreign import opening
from ..verifiers.lines import lines_of, require_utf8

_MOST_SNIFFED = 10


def is_export(path: Path) -> bool:
    """Whether one of a file's first lines is an episode of ours."""
    text = opening(path)
    if text.startswith('{"format_version":') and '"run":{"id":' in text:  # in any encoding, and though cut short
        return True
    if '"format_version"' in text:  # a tool such as jq may have respaced or sorted the lines
        with path.open("rb") as file:
            for _, _, data in islice(lines_of(file), _MOST_SNIFFED):
                with suppress(ValueError):
                    if as_dict(codec.loads(data.removeprefix(BOM_UTF8))).keys() >= {"format_version", "run", "traces"}:
                        return True
    return False


def parse(data: bytes) -> tuple[Episode, RunRef]:
    """Return a line's episode and its run, or raise InputError."""
    try:
        episode = Episode.from_json(data.removeprefix(BOM_UTF8))
    except StorageError as error:  # a newer format, which must not stop the other sources
        raise InputError(str(error)) from error
    if not (episode.id and episode.run and RUN_ID.fullmatch(episode.run.id)):
        raise InputError("The episode lacks its id or its run's, which every exported episode has.")
    return episode, episode.run


class Line(NamedTuple):
    id: str
    revision: int
    number: int
    offset: int
    outcome: tuple[bool, float | None] | None
    """As `Item` has it."""


@dataclass
class ExportedRun:
    """What a file's episodes show of their run."""

    ref: RunRef
    env: Env | None
    """None if the episodes are of several environments."""
    directory: str | None
    models: dict[str, None] = field(default_factory=dict[str, None])
    finished_at: datetime | None = None
    episodes: int = 0


class ExportFile:
    def __init__(self, path: Path) -> None:
        self.runs: dict[str, ExportedRun] = {}
        self.problems: list[Problem] = []
        self._lines, self._keys, self._superseded = Scratch[Line](), Scratch[str](), Scratch[bool]()
        with path.open("rb") as file:
            require_utf8(file)
            for number, offset, data in lines_of(file):
                try:
                    self._add(*parse(data), number, offset)
                except InputError as error:
                    self.problems.append(Problem(str(path), number, f"{error} The line was left out."))

    def _add(self, episode: Episode, ref: RunRef, number: int, offset: int) -> None:
        if (run := self.runs.get(ref.id)) is None:
            directory = episode.dir.partition("/")[0] if episode.dir else None
            run = self.runs[ref.id] = ExportedRun(ref, episode.env, directory)
        if run.env and episode.env and run.env.id != episode.env.id:
            run.env = None
        if episode.model:
            run.models[episode.model] = None
        run.finished_at = max(filter(None, (run.finished_at, episode.finished_at)), default=None)
        if episode.supersedes:
            self._superseded[episode.supersedes] = True
        # Exports that were joined into one file may repeat an episode. Its newest revision takes its first place.
        if (key := self._keys.get(episode.id)) is None:
            key = self._keys[episode.id] = f"{ref.id} {number:020}"
            run.episodes += 1
        if (earlier := self._lines.get(key)) is None or earlier.revision < episode.revision:
            self._lines[key] = Line(episode.id, episode.revision, number, offset, _outcome(episode))

    def lines(self, run_id: str) -> Iterator[Line]:
        return (line for _, line in self._lines.items(run_id))

    def count_current(self, run_id: str) -> int:
        """Count a run's episodes that no other line supersedes."""
        return sum(not self._superseded.get(line.id) for line in self.lines(run_id))


def load(file: BinaryIO, line: Line) -> Episode:
    file.seek(line.offset)
    episode, _ = parse(file.readline())
    if episode.id != line.id:
        raise InputError("The file changed while it was being read. Import it again.")
    return episode


def _outcome(episode: Episode) -> tuple[bool, float | None] | None:
    rewards = [trace.reward for trace in episode.traces if trace.reward is not None]
    if episode.status is None or not isfinite(sum(rewards)):
        return None
    return episode.status == "ok", sum(rewards) if rewards else None
