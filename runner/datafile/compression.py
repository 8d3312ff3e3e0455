"""Open a file that may be compressed, with a limit on its decompressed size."""

import gzip
import stat
import zlib
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, cast

from .rows import Fault

MOST_DECOMPRESSED = 2**30


def check_size(decompressed: int) -> None:
    if decompressed > MOST_DECOMPRESSED:
        raise Fault(
            f"it unpacks to more than {MOST_DECOMPRESSED / 2**30:g} GiB, the limit for a compressed file. "
            "Split it, or save it as plain JSONL or CSV, which have no limit."
        )


def _is_gzip(path: Path) -> bool:
    """Go by the content, since a browser may decompress a download and keep its name."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def check_file(path: Path) -> None:
    """Refuse what is no regular file, and a gzip that is damaged or too large, before any row of it is used."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise Fault("it is not a regular file. Save the data to a file and name that.")
    if _is_gzip(path):
        try:
            with gzip.open(path) as file:
                check_size(file.seek(MOST_DECOMPRESSED + 1))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise Fault(f"the gzip data is damaged or cut short ({error}). Download it again.") from error


def open_bytes(path: Path) -> BinaryIO:
    """Stream the file's content, decompressed."""
    return cast(BinaryIO, gzip.open(path)) if _is_gzip(path) else path.open("rb")


def open_seekable(path: Path) -> BinaryIO:
    """Check and open a file that is not read from front to back. In a gzip each step back would start over."""
    check_file(path)
    if not _is_gzip(path):
        return path.open("rb")
    with gzip.open(path) as file:
        return BytesIO(file.read())


def library(module: str, extra: str) -> Any:
    """Import the library of an extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise Fault(f"reading it needs the `{extra}` extra ({error}). Run: pip install 'runreg[{extra}]'") from error
