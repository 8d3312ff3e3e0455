"""Choose an export's format and episodes, and stream them out."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, TypeVar, cast

from ....layout import codec
from ....layout.atomic import StrPath
from ...catalog import HasId, RunName, original_run
from ...errors import InputError
from ...queries import Reader, Where
from ...recording import ReadWriter
from ...records import Run, require_artifact_name
from .choice import Choice, Conditions
from .destination import new_directory, new_file
from .dpo import pairs
from .episodes import episodes
from .report import ExportReport
from .saving import require_worth_saving, save_export, saved_name
from .sft import conversations
from .table import write_table

FORMATS = ("jsonl", "csv", "parquet", "sft", "dpo", "verifiers")
_FOR_TRAINING = ("sft", "dpo")
_ENDINGS = {
    ".sft.jsonl": "sft",
    ".dpo.jsonl": "dpo",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".parquet": "parquet",
}
_Row = TypeVar("_Row")


def _counted(report: ExportReport, rows: Iterable[_Row]) -> Iterator[_Row]:
    for row in rows:
        report.rows += 1
        yield row


def export_runs(
    registry: ReadWriter,
    runs: RunName | Iterable[RunName],
    output: StrPath | BinaryIO | None = None,
    *,
    format: str | None = None,
    min_reward: float | None = None,
    where: Where = None,
    unique: bool = False,
    best_per_task: int | None = None,
    reviewed: bool | None = None,
    save_as: str | None = None,
) -> ExportReport:
    """Stream the current episodes of some runs to a file.

    Args:
        registry: An open registry.
        runs: One run or several, each in any form that `Registry.get_run` takes.
        output: A path, which is replaced whole or not at all, or a file that is open for writing bytes. With
            `save_as` it may be left out.
        format: "jsonl", "csv", "parquet", "sft", "dpo" or "verifiers". By default the path's extension decides, and an
            open file gets JSONL.
        min_reward: The least reward to export. For "dpo", the least reward of a pair's chosen rollout.
        where: A condition on the episodes, such as "status=ok", or a list of conditions that must all hold.
        unique: Whether to write a conversation only once.
        best_per_task: How many of each task's rollouts to keep, by reward. For "dpo", how many pairs, by default 1.
        reviewed: Whether corrected grades count, and excluded tasks are left out. By default, for "sft" and "dpo".
        save_as: The name of an artifact. The export becomes a version of it, which the report's `ref` names.

    Raises:
        NotFoundError: No run matches.
        InputError: No run is named, the format is unknown, a condition is not valid, or an export that is to be saved
            is empty.
        StorageError: The output could not be written.

    Example:
        report = export_runs(registry, registry.list_runs(experiment="sums"), "sums.csv")
    """
    if save_as is not None:
        require_artifact_name(save_as)
    elif output is None:
        raise InputError("Give a path to write to with -o, or a name with --save-as. Nothing was written.")
    format = _format_for(output, format)
    reviewed = format in _FOR_TRAINING if reviewed is None else reviewed
    conditions = Conditions(
        [where] if isinstance(where, str) else list(where or ()), min_reward, unique, best_per_task, reviewed
    )
    is_one = isinstance(runs, str | os.PathLike | Mapping | HasId)
    found = {run.id: run for run in map(registry.get_run, cast(Iterable[RunName], [runs] if is_one else runs))}
    if not found:
        raise InputError("Name at least one run to export. Nothing was written.")
    if format in _FOR_TRAINING:
        _require_distinct_rollouts(registry, found)
    choice = Choice(registry, list(found), conditions)
    report = ExportReport(
        format, list(found), reviewed=reviewed, corrected=choice.corrected, excluded_tasks=choice.excluded_tasks
    )

    def write(target: StrPath | BinaryIO) -> None:
        if format == "verifiers":
            report.rows = _write_verifiers(registry, report.runs, cast(StrPath, target))
            return
        with _opened(target) as file:
            _write_file(registry, found, choice, conditions, report, file)

    if format == "verifiers":
        _require_whole_runs(conditions, output)
    if save_as is not None:
        with TemporaryDirectory(prefix="runreg-export-") as directory:
            write(draft := Path(directory, saved_name(format)))
            require_worth_saving(report)
            if output is not None:
                _copy(draft, output)
            report.ref = save_export(registry.store, save_as, draft, conditions, report)
    elif output is not None:
        write(output)
    return report


def _require_distinct_rollouts(registry: Reader, run_ids: Iterable[str]) -> None:
    """Refuse a run beside its rescore. Each rollout would count twice, and pass `min_reward` by either grade."""
    first_with: dict[str, str] = {}
    with registry.store.read() as connection:
        for run_id in run_ids:
            if (other := first_with.setdefault(original_run(connection, run_id), run_id)) != run_id:
                raise InputError(
                    f"The runs {other} and {run_id} hold the same rollouts, since a rescore copies those of its run. "
                    "Nothing was written. Name only the runs whose scores should count."
                )


def _opened(output: StrPath | BinaryIO) -> AbstractContextManager[BinaryIO]:
    return new_file(output) if isinstance(output, str | os.PathLike) else nullcontext(output)


def _copy(draft: Path, output: StrPath | BinaryIO) -> None:
    if draft.is_dir():
        with new_directory(cast(StrPath, output)) as directory:
            shutil.copytree(draft, directory, dirs_exist_ok=True)
        return
    with draft.open("rb") as source, _opened(output) as file:
        shutil.copyfileobj(source, file)
        file.flush()


def _write_file(
    registry: Reader, runs: dict[str, Run], choice: Choice, conditions: Conditions, report: ExportReport, file: BinaryIO
) -> None:
    if report.format in _FOR_TRAINING:
        lines = (conversations if report.format == "sft" else pairs)(registry, choice, conditions, report)
        _write_jsonl(file, _counted(report, lines))
    elif report.format == "jsonl":
        _write_jsonl(file, _counted(report, episodes(choice, conditions, report)))
    else:
        # SQL chooses the rows, unless that takes the episodes' records or their corrected grades.
        needs_records = conditions.unique or conditions.best_per_task or (conditions.reviewed and choice.corrected)
        ids = (fields["id"] for fields in episodes(choice, conditions, report)) if needs_records else None
        report.rows = write_table(
            registry, file, report.format, list(runs), choice.sql, min_reward=conditions.min_reward, episode_ids=ids
        )
    file.flush()


def _format_for(output: StrPath | BinaryIO | None, asked: str | None) -> str:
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


def _require_whole_runs(conditions: Conditions, output: StrPath | BinaryIO | None) -> None:
    """Refuse what the verifiers format cannot do."""
    flags = {
        "--where": conditions.where,
        "--min-reward": conditions.min_reward is not None,
        "--unique": conditions.unique,
        "--best-per-task": conditions.best_per_task,
        "--reviewed": conditions.reviewed,
    }
    if flag := next((flag for flag, is_given in flags.items() if is_given), None):
        raise InputError(f"The verifiers format holds whole runs. Nothing was written. Leave {flag} out.")
    if not isinstance(output, str | os.PathLike | None):
        raise InputError("The verifiers format is a directory of files. Nothing was written. Name a directory.")


def _write_verifiers(registry: Reader, runs: list[str], output: StrPath) -> int:
    from ..verifiers import export_verifiers

    with new_directory(output) as directory:
        return sum(export_verifiers(registry, run, directory / run if len(runs) > 1 else directory) for run in runs)
