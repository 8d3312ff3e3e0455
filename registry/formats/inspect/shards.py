"""A sharded eval: its workers write `NAME.shards/K/*.eval`, and a merge copies their samples into `NAME.eval`."""

from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from ....layout.values import as_dict, as_list
from ...errors import InputError
from .logs import Log
from .messages import Fields

Ledger = dict[str, Fields]
"""What a merge read from each shard, by the name of the shard's directory."""


def merged_path(file: Path) -> Path | None:
    """Return the path that a shard's merged log would have, or None if the file is no shard."""
    directory = file.parent.parent
    return directory.with_suffix(".eval") if directory.suffix == ".shards" else None


def ledger_of(header: Fields) -> Ledger:
    entries = as_list(as_dict(header["eval"].get("shards")).get("ledger"))
    return {str(entry.get("shard")): entry for entry in map(as_dict, entries)}


def read_ledger(merged: Path) -> Ledger:
    """Return an empty ledger if the merged log is missing or cannot be read."""
    with suppress(InputError, OSError):
        if merged.is_file():
            with closing(Log(merged)) as log:
                log.index()
                return ledger_of(log.header)
    return {}


def is_merged(shard: Path, ledger: Ledger) -> bool:
    """Whether the merge read this log to its end, or read a retry of it. A log's name begins with its time."""
    entry = ledger.get(shard.parent.name, {})
    read = str(entry.get("log", ""))
    return shard.name < read or (shard.name == read and entry.get("status") != "started")


def task_ids(ledger: Ledger) -> Iterator[str]:
    """Yield each shard's `task_id`, which a ledger has only as the end of the log's name."""
    for entry in ledger.values():
        yield Path(str(entry.get("log"))).stem.removesuffix("-recovered").rpartition("_")[2]
