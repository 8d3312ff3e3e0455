"""Import any table of results. It lies here, and not among the registry's formats, since the data file readers do."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from ...layout.atomic import StrPath
from ...layout.names import distinct_models, run_token
from ...layout.scratch import Scratch
from ...layout.values import as_dict
from ...registry import Episode, Registry, Run
from ...registry.ingest import Destination, Format, ImportReport, Item, Problem, RunDescription, Search, Source, ingest
from ..datafile import Columns, Fault, is_data_file, read_results, stem_of

_UNDATED = datetime.fromtimestamp(0, UTC)
_MOST_WITH_DIRECTORIES = 5000

Fields = dict[str, Any]


def import_table(
    registry: Registry,
    *paths: StrPath,
    task_column: str | None = None,
    model_column: str | None = None,
    reward_column: str | None = None,
    prompt_column: str | None = None,
    reply_column: str | None = None,
    answer_column: str | None = None,
    model: str | None = None,
    experiment: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    columns: Sequence[str] | None = None,
    sheet: str | None = None,
) -> ImportReport:
    """Import tables that have one row for each episode, as one run for each file and model.

    A column that is not named is found by its usual names. Importing again adds only what is new.

    Args:
        registry: An open registry.
        *paths: Data files, or directories of them.
        task_column: The column of the task's id.
        model_column: The column of the model.
        reward_column: The column of the reward.
        prompt_column: The column of the prompt.
        reply_column: The column of the model's reply.
        answer_column: The column of the reference answer.
        model: The model of the rows that name none.
        experiment: The runs' experiment. By default, the file's name.
        encoding: The text's encoding. By default it is detected.
        delimiter: The delimiter of a CSV file. By default it is detected.
        columns: The columns of a table that has no header.
        sheet: The sheet of a workbook.

    Returns:
        The runs, and the problems with any rows that had to be left out.

    Raises:
        InputError: A path holds no table that can be imported.

    Example:
        Path("results.csv").write_text("question,points\\n2+2?,1\\n")
        import_table(registry, "results.csv", prompt_column="question", reward_column="points", model="gpt-5-mini")
    """
    flags = {"task": task_column, "model": model_column, "reward": reward_column}
    flags |= {"prompt": prompt_column, "reply": reply_column, "answer": answer_column}
    layout = Columns(encoding=encoding, delimiter=delimiter, names=columns, sheet=sheet)

    def find(top: Path, search: Search) -> Iterator[Source]:
        for path in _files(top, search):
            table = _Table(path, experiment or stem_of(path), search)
            for place, fields in read_results(path, flags, layout, table.skip):
                table.add(place, fields | {"model": next(iter(distinct_models([fields["model"], model])), None)})
            yield from (_Rows(table, name) for name in table.counts)

    return ingest(registry, paths, [Format("table", "a table", find)])


def _files(top: Path, search: Search) -> Iterator[Path]:
    if not top.is_dir():
        yield top
        return
    for directory, names in search.walk(top):
        yield from filter(is_data_file, (directory / name for name in sorted(names)))


def _digest(*parts: object) -> str:
    """Make an id. Frozen: imports recognise what is stored by it."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _line_of(place: str | None) -> int | None:
    return next((int(word) for word in (place or "").split() if word.isdecimal()), None)


class _Table:
    """A file's rows, read once and kept by model."""

    def __init__(self, path: Path, experiment: str, search: Search) -> None:
        self.path, self.experiment, self._search = path, experiment, search
        self.counts = Counter[str | None]()
        self._rows, self._repeats = Scratch[tuple[str, int | None, Fields]](), Scratch[int]()

    def skip(self, fault: Fault) -> None:
        self._search.remark(Problem(str(self.path), _line_of(fault.place), f"Left out: {fault}"))

    def add(self, place: str, fields: Fields) -> None:
        task, model, (trace,) = fields["task"], fields["model"], fields["traces"]
        # Rows without replies can be alike in two runs, which only their names then tell apart.
        has_reply = any(as_dict(message).get("role") == "assistant" for message in trace["messages"][-1:])
        content = _digest(None if has_reply else self.experiment, model, task["id"], trace)
        self._repeats[content] = repeat = (self._repeats.get(content) or 0) + 1
        self._rows[f"{_digest(model)}{self.counts[model]:012}"] = f"{content}{repeat}", _line_of(place), fields
        self.counts[model] += 1

    def rows(self, model: str | None) -> Iterator[tuple[str, int | None, Fields]]:
        """Yield a name for each of a model's rows, with its line and its episode."""
        return (row for _, row in self._rows.items(_digest(model)))


class _Rows(Source):
    """One model's rows, as a run."""

    def __init__(self, table: _Table, model: str | None) -> None:
        self.path, self._table, self._model = table.path, table, model
        self._count = table.counts[model]
        self._edition = 0
        """Sets apart runs that merely have some rows in common."""

    def describe(self) -> RunDescription:
        first, _, _ = next(self._table.rows(self._model))
        fields = {
            "id": run_token(_UNDATED, _digest(first, self._edition).encode()),
            "experiment": self._table.experiment,
            "models": [self._model],
            "layout": "packed" if self._count > _MOST_WITH_DIRECTORIES else "tree",
            "started_at": datetime.fromtimestamp(self.path.stat().st_mtime, UTC),
            "source": {"format": "table", "file": self.path.name},
        }
        return RunDescription(fields, is_same=self._is_same, rename=self._next_edition)

    def _is_same(self, run: Run, shared: int) -> bool:
        return shared in (run.episodes, self._count)

    def _next_edition(self) -> None:
        self._edition += 1

    def read(self) -> Iterator[Item]:
        for name, line, fields in self._table.rows(self._model):
            episode_id = _digest(name, self._edition)
            yield Item(episode_id, self.path, line, partial(_load, episode_id, fields))


def _load(episode_id: str, fields: Fields, _: Destination) -> Episode:
    episode = Episode.from_dict(fields | {"id": episode_id})
    episode.traces[0].id = _digest("trace of", episode_id)
    return episode
