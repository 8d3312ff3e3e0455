"""Export a run as an output directory of verifiers 0.4.0."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....layout import atomic, codec
from ....layout.atomic import StrPath
from ...catalog import RunName
from ...errors import InputError, StorageError
from ...queries import Reader
from ...records import Run
from .settings import CONFIG, EXPORTED_RUN
from .survey import EXPORTED_FIELDS
from .v1_writer import episode_record


def export_verifiers(registry: Reader, run: RunName, directory: StrPath) -> int:
    """Write a run's current episodes as the results of verifiers, and return how many there are.

    Args:
        registry: An open registry.
        run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.
        directory: A new or empty directory.

    Raises:
        NotFoundError: No run matches.
        InputError: The directory exists and is not empty.
        StorageError: The files could not be written.

    Example:
        export_verifiers(registry, "latest", "outputs/sums")
    """
    record, directory = registry.get_run(run), Path(directory)
    written = 0

    def lines() -> Iterator[bytes]:
        nonlocal written
        for episode in registry.iter_episodes(record.id):
            yield codec.dumps(episode_record(registry.with_images(episode), record)) + b"\n"
            written += 1

    ours = {name: value for name, value in record.to_dict().items() if name in (*EXPORTED_FIELDS, "status", "error")}
    try:
        if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
            raise InputError(f"{directory} exists and is not an empty directory. Nothing was written. Name a new one.")
        atomic.make_directory(directory.absolute())
        # The long write first: if it fails, the directory is still empty and the export can be tried again.
        atomic.write(directory / "traces.jsonl", lines(), durable=True)
        atomic.make_directory((directory / CONFIG).parent)
        for name, fields in ((CONFIG, _config(record)), (EXPORTED_RUN, ours)):
            atomic.write(directory / name, codec.dumps(fields, indent=True) + b"\n", durable=True)
    except OSError as error:
        raise StorageError(f"Could not write the export to {directory}: {error}. The run is unchanged.") from error
    return written


def _config(run: Run) -> dict[str, Any]:
    paired, _, taskset = (run.env.id or "").rpartition("+")
    settings = {name: run.config.get(name) for name in ("sampling", "num_rollouts")} | {"model": run.model}
    given = {name: value for name, value in settings.items() if value is not None}
    return {"env": {"id": paired, "taskset": {"id": taskset}}, **given, "push": False}
