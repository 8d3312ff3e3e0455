"""The peak memory of the commands that handle a whole run, each in a real process."""

import csv
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from .. import require
from ..model import instant_model
from ..places import Place, place_at
from ..processes import RUNS, WITH_BENCHMARKS, Variables, run
from ..session import progress
from ..taskset import FAIL_VARIABLE, eval_arguments
from . import Finding, sources

EXPORTS = ("jsonl", "csv", "parquet", "sft", "verifiers")
IMPORTS = ("store", "verifiers", "verifiers-v0", "stagehand")
COMMANDS = ("eval", "resume", *(f"export-{name}" for name in EXPORTS), *(f"import-{name}" for name in IMPORTS))

_MOST_MB, _FLAT = 250, 1.25
_FAIL_EVERY = 10


def _peak_mb(place: Place, arguments: list[object], variables: Variables | None = None) -> float:
    command = [sys.executable, "-I", Path(__file__).with_name("peak.py"), RUNS, *arguments]
    return int(run(command, place.variables | WITH_BENCHMARKS | dict(variables or {}))) / 1e6


def _rows_in(path: Path, kind: str) -> int:
    if kind == "parquet":
        from pyarrow import parquet

        return parquet.read_metadata(path).num_rows
    with (path / "traces.jsonl" if kind == "verifiers" else path).open(newline="") as file:
        return sum(1 for _ in (csv.DictReader(file) if kind == "csv" else file))


def _require_ok(place: Place, count: int) -> None:
    with place.open() as registry:
        require("episodes", registry.sql("select count(*) as n from episodes where status = 'ok'"), [{"n": count}])


def _peaks(server: str | None, url: str, count: int, layout: str, wanted: Collection[str]) -> dict[str, float]:
    """One run goes through every command. For a resume, a tenth of its episodes fail at first."""
    peaks: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as name, place_at(Path(name) / "store", server) as place:
        scratch = Path(name)
        if set(wanted) - {"import-verifiers-v0", "import-stagehand"}:
            failing = {FAIL_VARIABLE: str(_FAIL_EVERY)} if "resume" in wanted else {}
            peaks["eval"] = _peak_mb(place, [*eval_arguments(url, count, "-c", 64, "--layout", layout)], failing)
            if failing:
                _require_ok(place, count - count // _FAIL_EVERY)
                peaks["resume"] = _peak_mb(place, ["resume", "latest"])
            _require_ok(place, count)
        for kind in EXPORTS:
            if f"export-{kind}" in wanted or f"import-{kind}" in wanted:
                peaks[f"export-{kind}"] = _peak_mb(place, ["export", "latest", "--format", kind, "-o", scratch / kind])
                require(f"rows of {kind}", _rows_in(scratch / kind, kind), count)
        for kind in (kind for kind in IMPORTS if f"import-{kind}" in wanted):
            if write := {"verifiers-v0": sources.write_verifiers_v0, "stagehand": sources.write_stagehand}.get(kind):
                write(scratch / kind, count)
            with place_at(scratch / f"from-{kind}", server) as copy:
                peaks[f"import-{kind}"] = _peak_mb(copy, ["import", scratch / kind])
                _require_ok(copy, count)
    return peaks


def measure_memory(
    database: str, server: str | None, sizes: list[int], layout: str, wanted: Collection[str]
) -> Iterator[Finding]:
    peaks: list[dict[str, float]] = []
    with instant_model() as url:
        for count in sizes:
            progress(f"memory on {database}: {count:,} episodes")
            peaks.append(_peaks(server, url, count, layout, wanted))
    for command in wanted:
        small, large = (peak[command] for peak in peaks)
        met = large < _MOST_MB and large <= _FLAT * small
        yield Finding(command, database, " MB", small, large, f"≤ {_FLAT}, and < {_MOST_MB} MB", met)
