"""Choose an export's format and episodes, and stream them out."""

import codecs
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeVar, cast

from ....layout import codec
from ....layout.atomic import StrPath
from ...catalog import HasId, RunName, write_csv
from ...db import time_column
from ...errors import InputError
from ...queries import Reader, RunSnapshot, Where, episode_fields, narrowed
from ...records import Episode
from .destination import new_directory, new_file
from .parquet import write_parquet
from .sft import conversations
from .table import columns_of, row_of

FORMATS = ("jsonl", "csv", "parquet", "sft", "verifiers")
_ENDINGS = {".sft.jsonl": "sft", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".parquet": "parquet"}
_MOST_REASONS = 10
_Row = TypeVar("_Row")


@dataclass
class ExportReport:
    """What `export_runs` wrote, and what it had to leave out."""

    format: str
    runs: list[str]
    rows: int = 0
    """The episodes written, or for `sft` the conversations."""
    left_out: int = 0
    """Conversations that were wanted, but whose images could not be read."""
    reasons: list[str] = field(default_factory=list[str])
    """Why the first few were left out."""


def _counted(report: ExportReport, rows: Iterable[_Row]) -> Iterator[_Row]:
    for row in rows:
        report.rows += 1
        yield row


def _leave_out(report: ExportReport, reason: str) -> None:
    report.left_out += 1
    if len(report.reasons) < _MOST_REASONS:
        report.reasons.append(reason)


def export_runs(
    registry: Reader,
    runs: RunName | Iterable[RunName],
    output: StrPath | BinaryIO,
    *,
    format: str | None = None,
    min_reward: float | None = None,
    where: Where = None,
) -> ExportReport:
    """Stream the current episodes of some runs to a file.

    Args:
        registry: An open registry.
        runs: One run or several, each in any form that `Registry.get_run` takes.
        output: A path, which is replaced whole or not at all, or a file that is open for writing bytes.
        format: "jsonl", "csv", "parquet", "sft" or "verifiers". By default the path's extension decides, and an open
            file gets JSONL.
        min_reward: The least reward to export.
        where: A condition on the episodes, such as "status=ok", or a list of conditions that must all hold.

    Raises:
        NotFoundError: No run matches.
        InputError: No run is named, the format is unknown, or a condition is not valid.
        StorageError: The output could not be written.

    Example:
        report = export_runs(registry, registry.list_runs(experiment="sums"), "sums.csv")
    """
    format = _format_for(output, format)
    if min_reward is not None and math.isnan(min_reward):
        raise InputError("The minimum reward must be a number. Nothing was written.")
    is_one = isinstance(runs, str | os.PathLike | Mapping | HasId)
    found = {run.id: run for run in map(registry.get_run, cast(Iterable[RunName], [runs] if is_one else runs))}
    if not found:
        raise InputError("Name at least one run to export. Nothing was written.")
    report = ExportReport(format, list(found))
    with registry.store.read() as connection:
        chosen = narrowed([RunSnapshot.of(connection, run_id) for run_id in found], where)[0].where
    if format == "verifiers":
        if chosen:
            raise InputError("The verifiers format holds whole runs. Nothing was written. Leave --where out.")
        report.rows = _write_verifiers(registry, report.runs, output, min_reward)
        return report

    def is_wanted(reward: float | None) -> bool:
        return min_reward is None or (reward is not None and reward >= min_reward)

    def read(run_id: str) -> Iterator[dict[str, Any]]:
        return episode_fields(registry.store, run_id, where=[condition.sql() for condition in chosen])

    episodes = ((run, Episode.from_dict(fields)) for run in found.values() for fields in read(run.id))
    with new_file(output) if isinstance(output, str | os.PathLike) else nullcontext(output) as file:
        if format == "jsonl":
            stored = (fields for run_id in found for fields in read(run_id))
            wanted = (fields for fields in stored if is_wanted(fields["reward"]))
            _write_jsonl(file, _counted(report, wanted))
        elif format == "sft":
            for _, episode in episodes:
                _write_jsonl(
                    file, _counted(report, conversations(registry, episode, is_wanted, partial(_leave_out, report)))
                )
        else:
            columns = columns_of(registry, found, (fields for run_id in found for fields in read(run_id)))
            rows = (row_of(columns, run, episode) for run, episode in episodes if is_wanted(episode.reward))
            (write_parquet if format == "parquet" else _write_csv)(file, columns, _counted(report, rows))
        file.flush()
    return report


def _format_for(output: StrPath | BinaryIO, asked: str | None) -> str:
    choices = ", ".join(FORMATS)
    if asked is not None:
        if asked.lower() not in FORMATS:
            raise InputError(f"{asked!r} is not a format. Nothing was written. Choose from {choices}.")
        return asked.lower()
    if not isinstance(output, str | os.PathLike):
        return "jsonl"
    name = Path(output).name.lower()
    if inferred := next((format for ending, format in _ENDINGS.items() if name.endswith(ending)), None):
        return inferred
    raise InputError(f"The name {output} does not tell the format. Nothing was written. Give --format: {choices}.")


def _write_jsonl(file: BinaryIO, lines: Iterable[object]) -> None:
    file.writelines(codec.dumps(line) + b"\n" for line in lines)


def _write_csv(file: BinaryIO, columns: Iterable[str], rows: Iterable[list[object]]) -> None:
    cells = ([time_column(cell) if isinstance(cell, datetime) else cell for cell in row] for row in rows)
    write_csv(cast(TextIO, codecs.getwriter("utf-8")(file)), list(columns), cells)


def _write_verifiers(registry: Reader, runs: list[str], output: StrPath | BinaryIO, min_reward: float | None) -> int:
    from ..verifiers import export_verifiers

    if not isinstance(output, str | os.PathLike):
        raise InputError("The verifiers format is a directory of files. Nothing was written. Name a directory.")
    if min_reward is not None:
        raise InputError("The verifiers format holds whole runs. Nothing was written. Leave --min-reward out.")
    with new_directory(output) as directory:
        return sum(export_verifiers(registry, run, directory / run if len(runs) > 1 else directory) for run in runs)
