"""The markers that stand where a secret was taken out. No marker can be computed from a guess at its secret."""

import hmac
import os
import re
from typing import Any, cast

REDACTED = "[redacted]"
MARKER = re.compile(r"\[redacted(?:-[a-p]{12}|-\d+)?\]")
MARKER_START = b"[redacted"
SECRET_COUNT = "redactions"
"""The key of an episode's `info` that says how many different markers the episode has."""

# The key is never stored, so the markers of two processes differ even where their secrets are the same.
_KEY = os.urandom(32)
_DIGITS_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # a scorer must find no number in a marker


def marker_of(secret: str) -> str:
    """Return the marker that this process gives to a secret in a transcript, an attachment or an error."""
    digest = hmac.digest(_KEY, secret.encode("utf-8", "surrogatepass"), "sha256")
    return f"[redacted-{digest[:6].hex().translate(_DIGITS_AS_LETTERS)}]"


class NumberedMarkers:
    """Numbers the secrets of one config in order, so that equal configs are still equal without their secrets."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def of(self, secret: str) -> str:
        number = self._numbers.setdefault(secret, len(self._numbers) + 1)
        return REDACTED if number == 1 else f"[redacted-{number}]"


def holds_marker(value: Any) -> bool:
    """Whether a marker stands in this text, or anywhere in this plain value."""
    if isinstance(value, str):
        return MARKER.search(value) is not None
    if isinstance(value, dict):
        return any(holds_marker(key) or holds_marker(item) for key, item in cast(dict[str, Any], value).items())
    return isinstance(value, list) and any(map(holds_marker, cast(list[Any], value)))


def with_plain_markers(value: Any) -> Any:
    """Make all markers in a text or a plain value alike, to compare what different processes have cleaned."""
    if isinstance(value, str):
        return MARKER.sub(REDACTED, value)
    if isinstance(value, dict):
        return {with_plain_markers(key): with_plain_markers(item) for key, item in cast(dict[Any, Any], value).items()}
    return list(map(with_plain_markers, cast(list[Any], value))) if isinstance(value, list) else value
