"""Open a data file as lines of text. chardet finds its encoding."""

import io
import logging
from collections.abc import Generator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from .compression import check_file, open_bytes
from .rows import Fault

_SAVE_AS_CSV = "Open it in a spreadsheet program and save it as CSV UTF-8."
_BINARIES = {
    b"PK\x03\x04": "it is a spreadsheet workbook or a ZIP archive, not text. Name it .xlsx, or save it as CSV UTF-8.",
    b"\xd0\xcf\x11\xe0": f"it is an Excel workbook (.xls), not text. {_SAVE_AS_CSV}",
    b"\x1f\x8b": "it is compressed with gzip twice. Unpack it first.",
    b"\x28\xb5\x2f\xfd": "it is compressed with zstd. Unpack it first.",
    b"PAR1\x15": "it is a Parquet file, not text. Name it .parquet.",
    b"SQLite format 3\x00": "it is a SQLite database, not text. Export the table as CSV.",
    b"%PDF-": "it is a PDF document, not text. Export the table as CSV.",
}
# With more to choose from, chardet takes short Western text for Cyrillic or Central European.
_WITH_BYTE_ORDER_MARK = ("utf-8-sig", "utf-16", "utf-32")
_ENCODINGS = ("ascii", "utf-8", "cp1252", "utf-16-le", "utf-16-be", *_WITH_BYTE_ORDER_MARK)
_BLOCK_BYTES = 4096
_SAMPLE_BLOCKS = 16
_NAME_ENCODING = "Save it as UTF-8, or name its encoding with --encoding (such as cp1252, cp1251, gbk or shift_jis)."

log = logging.getLogger("runreg")


def read_lines(path: Path, given_encoding: str | None) -> Generator[str]:
    """Stream the file's lines. CRLF and CR become LF, and nothing else ends a line."""
    check_file(path)
    sample = _sample(path)
    for signature, reason in _BINARIES.items():
        if sample.startswith(signature):
            raise Fault(reason)
    encoding = _encoding(sample, given_encoding)
    if encoding == "cp1252" and not given_encoding:  # nearly any bytes decode as it, so it may be a wrong guess
        _warn_of_guess(path)
    try:
        with open_bytes(path) as data, io.TextIOWrapper(data, encoding) as file:
            # Files that were joined end to end have byte order marks in the middle. DOS ends a file with Ctrl-Z.
            yield from (line.lstrip("\ufeff") for line in file if line != "\x1a")
    except LookupError as error:
        raise Fault(f"--encoding {encoding!r} is not a known text encoding. Try utf-8 or cp1252.") from error
    except UnicodeError as error:
        raise Fault(f"the text is not valid {encoding}. {_NAME_ENCODING}", _first_bad_line(path, encoding)) from error


def _sample(path: Path) -> bytes:
    """Read the file's start and its first blocks that are not ASCII, since its only accent may be in the last row."""
    with open_bytes(path) as file:
        blocks = iter(lambda: file.read(_BLOCK_BYTES), b"")
        return next(blocks, b"") + b"".join(islice((block for block in blocks if not block.isascii()), _SAMPLE_BLOCKS))


def _encoding(sample: bytes, given: str | None) -> str:
    import chardet  # imported here, since a run of a Python taskset would pay for it at start-up

    detected = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    # A byte order mark overrides the flag, and "utf-16" leaves the byte order open.
    if given and detected not in _WITH_BYTE_ORDER_MARK and not str(detected).startswith(given.lower()):
        return given
    if detected is None:
        raise Fault("it holds so many control characters that it looks binary. If it is text, give --encoding utf-8.")
    return detected


@lru_cache(maxsize=1024)  # a file is read several times
def _warn_of_guess(path: Path) -> None:
    log.warning(
        "%s is not UTF-8, and is read as Windows-1252. If that is wrong, its text is garbled. %s", path, _NAME_ENCODING
    )


def _first_bad_line(path: Path, encoding: str) -> str | None:
    with open_bytes(path) as data, io.TextIOWrapper(data, encoding, errors="replace") as file:
        try:
            return next((f"line {number}" for number, line in enumerate(file, 1) if "\ufffd" in line), None)
        except UnicodeError:  # a missing byte order mark, which no error handler covers
            return "line 1"
