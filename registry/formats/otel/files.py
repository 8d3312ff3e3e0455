"""Recognise files of OTLP, and read their requests one at a time.

The Collector's file exporter writes a line of JSON for each request. As protobuf, or compressed, each request follows
its size instead. A file may also be one request, and may have been compressed as a whole.
"""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ....layout.compression import zstd
from ....layout.values import MAX_BYTES
from ...errors import InputError
from ...ingest import HalfWrittenError
from .otlp import Decoded, decode, read_document

Reader = Callable[[], Decoded]
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_UNKNOWN_FIELD = r'\s*"[^"]*"\s*:\s*(?>"(?:[^"\\]|\\.)*+"|[\w.+-]+|\{[^{}]*\}|\[[^\[\]]*\])\s*,'
_FIRST_KNOWN_FIELD = (
    r'\s*"resource(Spans|Logs|Metrics)"\s*:'
    r'|\s*"batches"\s*:\s*\[\s*\{\s*"(resource|scopeSpans|instrumentationLibrarySpans)"'  # Tempo's
)
_JSON = re.compile(rf'\s*(\[\s*)?\{{(\s*"trace"\s*:\s*\{{)?({_UNKNOWN_FIELD})*?({_FIRST_KNOWN_FIELD})')
_IN_ANY_LINE = re.compile(r'\n\{\s*"resource(Spans|Logs)"\s*:')  # the first may be damaged
_UNDECODED = re.compile("[\udc80-\udcff]")
_OPENING_BYTES = 2**16
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError)
_TOO_LARGE = f"A request is larger than the limit of {MAX_BYTES // 2**20} MiB."


@contextmanager
def _opened(path: Path) -> Generator[Any]:
    with path.open("rb") as file:
        magic = file.peek(4)
        unpack: Any = gzip.open if magic.startswith(_GZIP) else zstd.open if magic.startswith(_ZSTD) else nullcontext
        with unpack(file) as content:
            yield content


def _form(path: Path) -> str | None:
    """Return `framed`, `protobuf`, the encoding of JSON text, or None for another kind of file."""
    with suppress(*_DAMAGE), _opened(path) as file:
        opening = file.read(_OPENING_BYTES)
        encoding = json.detect_encoding(opening)
        if _JSON.match(text := opening.decode(encoding, "replace")) or _IN_ANY_LINE.search(text):
            return encoding
        is_framed = 0 < int.from_bytes(opening[:4]) < 10 * 2**24  # protobuf itself starts with the byte 10
        body = opening[4:] if is_framed else opening
        if is_framed and body.startswith(_ZSTD):
            size = int.from_bytes(opening[:4])
            body = zstd.ZstdDecompressor().decompress((body + file.read(2**18))[:size], _OPENING_BYTES)
        # Every SDK names its service in the resource, with which a request begins.
        if (body.startswith(b"\n") and b"\n\x0cservice.name\x12" in body) or _JSON.match(body.decode("latin-1")):
            return "framed" if is_framed else "protobuf"
    return None


def is_otlp(path: Path) -> bool:
    return _form(path) is not None


def requests_in(path: Path) -> Iterator[tuple[int | None, Reader]]:
    """Yield each request's line, if it has one, and a function that reads it. Both this and those raise InputError."""
    form = _form(path)
    try:
        with _opened(path) as file:
            if form == "framed":
                yield from ((None, partial(_binary, frame)) for frame in _frames(file))
            elif form == "protobuf":
                yield None, partial(_binary, _bounded(file.read(MAX_BYTES + 1)))
            else:
                yield from _documents(io.TextIOWrapper(file, form, "surrogateescape"))
    except (*_DAMAGE, UnicodeError) as error:
        raise InputError(f"The file is damaged or cut short ({error}). What comes before that was read.") from error


def _bounded(data: Any) -> Any:
    if len(data) > MAX_BYTES:
        raise InputError(_TOO_LARGE)
    return data


def _frames(file: Any) -> Iterator[bytes]:
    while prefix := file.read(4):
        if (size := int.from_bytes(prefix)) > MAX_BYTES:
            raise InputError(_TOO_LARGE)
        if len(prefix) < 4 or len(frame := file.read(size)) < size:
            raise HalfWrittenError("its last request is cut short")
        yield frame


def _binary(data: bytes) -> Decoded:
    if data.startswith(_ZSTD):
        try:
            data = _bounded(zstd.ZstdDecompressor().decompress(data, MAX_BYTES + 1))
        except zstd.ZstdError as error:
            raise InputError(f"A request is damaged ({error}).") from error
    if data.startswith(b"{"):
        return decode(data)
    # Protobuf does not say what it holds, but logs never pass for spans with valid ids.
    with suppress(InputError):
        if (traces := decode(data, "traces")).spans:
            return traces
    return decode(data, "logs")


def _documents(text: io.TextIOWrapper) -> Iterator[tuple[int, Reader]]:
    for number, line in enumerate(iter(lambda: _bounded(text.readline(MAX_BYTES + 1)), ""), 1):
        if (line := line.removeprefix(codecs.BOM_UTF8.decode())).strip() in ("{", "[") or line.lstrip()[:1] == "[":
            yield from _indented(_bounded(line + text.read(MAX_BYTES + 1)), number)
        elif line.strip():
            yield number, partial(_line, line)


def _decoded(text: str) -> str:
    if _UNDECODED.search(text):
        raise InputError("its text is not UTF-8")
    return text


def _line(line: str) -> Decoded:
    try:
        document = json.loads(_decoded(line))
    except (ValueError, RecursionError) as error:
        if not line.endswith("\n"):
            raise HalfWrittenError("its last line is cut short") from error
        raise InputError(f"The line is not JSON: {error}.") from error
    return read_document(document)


def _indented(text: str, line: int) -> Iterator[tuple[int, Reader]]:
    """Read documents that span lines, one after another or in a list."""
    decoder, gap, position, text = json.JSONDecoder(), re.compile(r"[\s,\[\]]*"), 0, _decoded(text)
    while (found := gap.match(text, position)) and found.end() < len(text):
        try:
            document, end = decoder.raw_decode(text, found.end())
        except (ValueError, RecursionError) as error:
            raise InputError(f"The file is not JSON from line {line} on: {error}.") from error
        yield line + found[0].count("\n"), partial(read_document, document)
        line, position = line + text.count("\n", position, end), end
