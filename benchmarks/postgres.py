"""A Postgres to measure against. Unlike that of the tests it syncs its commits, and its data can be kept."""

import os
import pwd
import subprocess
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.postgres import find_binaries, free_port

from . import BenchmarkError


@contextmanager
def postgres_server(home: Path) -> Generator[str]:
    """The URL in RUNS_TEST_POSTGRES_URL, or else that of a server with default settings whose data lies in `home`."""
    if url := os.environ.get("RUNS_TEST_POSTGRES_URL"):
        yield url
        return
    if not (binaries := find_binaries()):
        raise BenchmarkError("Postgres is not installed. Set RUNS_TEST_POSTGRES_URL, or give --database sqlite.")
    home.mkdir(exist_ok=True)
    user: dict[str, Any] = {}
    if os.geteuid() == 0:  # which Postgres refuses to be
        nobody = pwd.getpwnam("nobody")
        os.chown(home, nobody.pw_uid, nobody.pw_gid)
        user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def control(program: str, *arguments: str) -> None:
        command = [binaries / program, "-D", home / "data", *arguments]
        done = subprocess.run(command, cwd=home, capture_output=True, text=True, check=False, **user)
        if done.returncode:
            raise BenchmarkError(f"{program} failed in {home}:\n{done.stdout}{done.stderr}")

    if not (home / "data").exists():
        control("initdb", "-U", "bench", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
    port = free_port()
    control("pg_ctl", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k ''", "-w", "-t", "600", "start")
    try:
        yield f"postgresql://bench@127.0.0.1:{port}/postgres"
    finally:
        control("pg_ctl", "-m", "fast", "-w", "-t", "600", "stop")
