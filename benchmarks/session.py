"""What the commands share: their common options, their servers, and how they report."""

import argparse
import json
import os
import platform
import re
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

from . import PROJECT, BenchmarkError
from .places import DATABASES, execute
from .postgres import postgres_server
from .processes import scratch_directory

_STARTED = time.monotonic()


def progress(message: str) -> None:
    print(f"[{time.monotonic() - _STARTED:5.0f} s] {message}", file=sys.stderr, flush=True)


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return number


def new_parser(name: str, about: str | None, parts: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"python -m benchmarks.{name}", description=about, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--only", nargs="+", choices=parts, default=list(parts), metavar="NAME", help="the parts to run")
    add("--database", nargs="+", choices=DATABASES, default=list(DATABASES), help="runreg's databases")
    add("--repeats", type=positive, default=5, help="a figure is the median of this many")
    add("--tmp", type=Path, help="where temporary stores go; it must be a real disk")
    add("--json", type=Path, default=PROJECT / f"build/bench-{name}.json", help="where the results are written")
    return parser


def number(value: float) -> str:
    """To three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def verdict(met: bool | None) -> str:
    return {True: "yes", False: "**no**", None: ""}[met]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def _hardware() -> str:
    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    processor = found[1] if (found := re.search(r"model name\s*: (.+)", described)) else platform.machine()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()} {platform.release()}"


def _our_version() -> str:
    if not (PROJECT / ".git").exists():
        return version("runreg")
    commit = subprocess.check_output(["git", "--no-optional-locks", "rev-parse", "--short", "HEAD"], cwd=PROJECT)
    changes = subprocess.check_output(["git", "--no-optional-locks", "status", "--porcelain"], cwd=PROJECT)
    return f"{version('runreg')} ({commit.decode().strip()}{', changed' if changes else ''})"


class Session:
    def __init__(self, options: argparse.Namespace, stack: ExitStack) -> None:
        self.options = options
        self.stack = stack
        """Closed when the command ends."""
        self.scratch = stack.enter_context(scratch_directory(options.tmp))
        self.versions = {
            "runreg": _our_version(),
            "Python": platform.python_version(),
            "SQLite": sqlite3.sqlite_version,
        }
        self._load_before = os.getloadavg()[0]

    def servers(self, home: Path) -> dict[str, str | None]:
        """For each database that was asked for, what `place_at` takes."""
        servers: dict[str, str | None] = dict.fromkeys(self.options.database)
        if "postgres" in servers:
            url = servers["postgres"] = self.stack.enter_context(postgres_server(home / "postgres"))
            release = execute(url, "show server_version").split()[0]
            self.versions["Postgres"] = f"{release} (fsync {execute(url, 'show fsync')})"
        return servers

    def save(self, results: dict[str, Any]) -> None:
        load = {"before": self._load_before, "after": os.getloadavg()[0]}
        about = {"options": vars(self.options), "versions": self.versions, "hardware": _hardware(), "load": load}
        self.options.json.parent.mkdir(parents=True, exist_ok=True)
        self.options.json.write_text(json.dumps(about | results, indent=2, default=str) + "\n")

    def print_footer(self) -> None:
        print(", ".join(f"{name} {release}" for name, release in self.versions.items()) + ".")
        print(f"{_hardware()}. Load before the run: {self._load_before:.1f}.")
        progress(f"Every repeat is in {self.options.json}")


def run_session(parser: argparse.ArgumentParser, work: Callable[[Session], None]) -> None:
    """A missed target is a result, not a failure: the exit code is 1 only if a figure could not be taken."""
    options = parser.parse_args()
    if options.tmp and not options.tmp.is_dir():
        parser.error(f"--tmp: {options.tmp} is not a directory")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that Postgres is stopped
    try:
        with ExitStack() as stack:
            session = Session(options, stack)
            work(session)
            session.print_footer()
    except BenchmarkError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
