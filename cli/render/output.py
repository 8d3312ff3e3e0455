"""Print text and JSON with control characters escaped, so that stored text can never act on the terminal."""

import io
import os
import re
import shutil
import sys
from collections.abc import Iterable
from typing import Any

from ...layout import codec
from ...layout.numbers import UNKNOWN as UNKNOWN
from ...layout.numbers import number as number
from ...layout.values import plain

# Control characters but for tab and line feed, the overrides of text direction, and lone surrogates.
_ACTIVE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ACTIVE_IN_JSON = re.compile("[\x7f-\x9f]")


def prepare_streams() -> None:
    """Write UTF-8 to pipes, with line ends as they are, and escape whatever a terminal cannot encode."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
            if not stream.isatty():
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def printable(text: str) -> str:
    """Replace control characters by backslash escapes."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def line(text: str = "") -> None:
    print(printable(text))


def heading(text: str) -> None:
    print(f"\x1b[1m{printable(text)}\x1b[0m" if sys.stdout.isatty() else printable(text))


def note(text: str) -> None:
    """Print progress, advice or a warning on standard error."""
    try:
        print(printable(text), file=sys.stderr, flush=True)
    except OSError:  # nobody is reading any more, which is no reason to stop an eval
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def json_text(value: Any, *, indent: bool = False) -> str:
    text = codec.dumps(plain(value), indent=indent).decode()
    return _ACTIVE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def json(value: Any) -> None:
    print(json_text(value, indent=True))


def json_rows(rows: Iterable[Any]) -> None:
    """Stream a JSON array, one row on each line."""
    opening = "["
    for row in rows:
        sys.stdout.write(f"{opening}\n  {json_text(row)}")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def terminal_width() -> int | None:
    """Return the width of standard output, or None for a pipe, where nothing is cut to fit."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def size(amount: float) -> str:
    """Write a number of bytes, such as `12.3 MB`."""
    for unit in ("B", "KB", "MB", "GB"):
        if amount < 999.95:
            return f"{amount:.{int(unit != 'B')}f} {unit}"
        amount /= 1000
    return f"{amount:,.1f} TB"
