"""Pack the files that travel to the workers. Each keeps its absolute path, below `FILES`."""

import os
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ...layout.values import as_dict, as_list
from ...registry.records import Secrets
from ..verifiers.worker.link import Refusal
from .job import Job

FILES = "runreg-files"
PICKLE = "runreg-taskset"
MAX_BYTES = 100 * 2**20
_IGNORE_FILE = ".rayignore"
_LEFT_OUT = (
    *(".*", "*.env", "*.pem", "*.key", "id_rsa", "id_ecdsa", "id_ed25519"),
    *("__pycache__", "node_modules", "site-packages", "*-wal", "*-shm"),
)
# What a virtual environment, a conda environment, a store and a run's directory hold.
_SIGNS = (
    ("pyvenv.cfg",),
    ("conda-meta",),
    (".runreg",),
    ("run.json", "traces.jsonl"),
    ("run.json", "traces.jsonl.zst"),
)


def pack(job: Job, pickle: Path, archive: Path, warn: Callable[[str], None]) -> None:
    secrets = Secrets(job.variables[name] or "" for name in job.variables if name == job.config["api_key_var"])
    secrets.clean_config(job.config)
    is_ignored = _ignoring(Path(job.code or "."))
    named = _named_files([job.config[name] for name in ("args", "extra_env_kwargs", "env")], is_ignored)
    files = sorted({*named, *(_beside_the_code(Path(job.code), is_ignored) if job.code else ())})
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        packed.mkdir(FILES)
        if pickle.exists():
            packed.write(pickle, PICKLE)
        for file in files:
            try:
                content = file.read_bytes()
            except OSError as error:
                warn(f"{file} is not sent to the workers: {error.strerror}.")
                continue
            if secrets.appear_in(content):
                warn(f"{file} holds a key, so it is not sent to the workers.")
            elif not (content.startswith(b"SQLite format 3\0") and b"episode_rows" in content):  # a registry
                entry = zipfile.ZipInfo.from_file(file, f"{FILES}{file}", strict_timestamps=False)
                packed.writestr(entry, content, zipfile.ZIP_DEFLATED, 1)


def _ignoring(top: Path) -> Callable[[Path], bool]:
    """Return a test of whether the `.rayignore` in `top` lists a path, or a directory that holds the path."""
    top = Path(os.path.abspath(top))
    ignore = top / _IGNORE_FILE
    lines = ignore.read_text(encoding="utf-8-sig", errors="replace").splitlines() if ignore.is_file() else ()
    patterns = [line.strip().strip("/") for line in lines]

    def is_ignored(path: Path) -> bool:
        if not path.is_relative_to(top):
            return False
        inside = path.relative_to(top)
        names = [name for each in (inside, *inside.parents[:-1]) for name in (each.name, str(each))]
        return any(fnmatch(name, pattern) for name in names for pattern in patterns)

    return is_ignored


def _is_left_out(path: Path) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in _LEFT_OUT)


def _named_files(setting: Any, is_ignored: Callable[[Path], bool]) -> Iterator[Path]:
    """The files that a setting names by a relative path."""
    if isinstance(setting, str) and not os.path.isabs(setting) and os.path.isfile(setting):
        file = Path(os.path.abspath(setting))
        if not _is_left_out(file) and not is_ignored(file):
            if file.stat().st_size > MAX_BYTES:
                raise Refusal(f"{setting} has more than {MAX_BYTES // 2**20} MiB. Give a path that the workers share.")
            yield file
    for item in (*as_list(setting), *as_dict(setting).values()):
        yield from _named_files(item, is_ignored)


def _beside_the_code(top: Path, is_ignored: Callable[[Path], bool]) -> Iterator[Path]:
    def travels(path: Path) -> bool:
        return not _is_left_out(path) and not is_ignored(path)

    def is_entered(path: Path) -> bool:
        is_loop = path.is_symlink() and any(above.resolve().is_relative_to(path.resolve()) for above in path.parents)
        is_marked = any(all(os.path.exists(path / name) for name in sign) for sign in _SIGNS)
        return travels(path) and not is_loop and not is_marked

    sizes = Counter[str]()
    for directory, directories, names in os.walk(top, followlinks=True):
        directories[:] = [name for name in directories if is_entered(Path(directory, name))]
        for file in (Path(directory, name) for name in names):
            if travels(file) and os.path.isfile(file):
                sizes[file.relative_to(top).parts[0]] += file.stat().st_size
                if sizes.total() > MAX_BYTES:
                    raise Refusal(
                        f"The files in {top} come to more than {MAX_BYTES // 2**20} MiB, with much of it in "
                        f"{sizes.most_common(1)[0][0]}. List what the workers do not need in {top / _IGNORE_FILE}, "
                        "or give the taskset a directory of its own."
                    )
                yield file
