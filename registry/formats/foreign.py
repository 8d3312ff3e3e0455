"""Read other tools' JSON, whose shape is not promised."""

import hashlib
import json
from collections.abc import Generator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...layout.values import MAX_BYTES, as_dict
from ..errors import InputError

Fields = dict[str, Any]
MOST_WITH_DIRECTORIES = 5000
"""A run with more episodes is imported in the packed layout."""


def digest(*parts: object) -> str:
    """Make an id. Frozen: imports recognise what is stored by it."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


@contextmanager
def converting(what: str, tool: str) -> Generator[None]:
    """Turn the errors that data of the wrong shape causes into an InputError."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
        fault = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{what} is not as {tool} writes it: {fault}.") from error


def opening(path: Path) -> str:
    """Return the start of a file, by which to recognise it. Empty for what is no readable file."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                data = file.read(8192)
            return data.decode(json.detect_encoding(data), "replace")
    return ""


def read_limited(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    return path.read_bytes()


def parse_object(data: bytes, what: str) -> Fields:
    try:
        value: object = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not JSON ({error}).") from error
    if not (fields := as_dict(value)):
        raise InputError(f"{what} holds no JSON object.")
    return fields


def read_object(path: Path) -> Fields:
    return parse_object(read_limited(path), path.name)


def json_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def chat_or_text(prompt: str) -> str | list[Fields]:
    """Return the messages that a prompt holds as JSON, or else the prompt."""
    if prompt.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            messages = [as_dict(each) for each in json.loads(prompt)]
            if messages and all(isinstance(each.get("role"), str) for each in messages):
                return messages
    return prompt


def as_messages(prompt: str | list[Fields]) -> list[Fields]:
    """Return a prompt as the opening of a trace. The model did not write the assistant's turns in it."""
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}] if prompt else []
    return [each | {"sampled": False} if each["role"] == "assistant" else each for each in prompt]


def as_number(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) else None


def as_time(value: object) -> datetime | None:
    """Parse an ISO time. One without a zone is read as UTC."""
    if not isinstance(value, str):
        return None
    moment = datetime.fromisoformat(value)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def endpoint(url: object) -> str | None:
    """Return a base URL without the parts that may hold credentials: its user, password and query."""
    with suppress(ValueError):
        if isinstance(url, str) and (parts := urlsplit(url if "//" in url else f"//{url}")).netloc:
            host = parts.netloc.rpartition("@")[2]
            return f"{parts.scheme or 'http'}://{host}{parts.path}"
    return None


def present(fields: Fields, *left_out: str) -> Fields:
    """Return the fields that hold something, but for those named."""
    return {name: value for name, value in fields.items() if name not in left_out and value not in (None, "", {}, [])}
