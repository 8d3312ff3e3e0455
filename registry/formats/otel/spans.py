"""A span, as far as runreg reads it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from ....layout import codec
from ...wires import Json

OURS = "runreg."
TASK, REWARD = "runreg.task", "runreg.reward"
_CONTENT = re.compile(
    r"(input|output)\.value|llm\.(input_messages|output_messages|prompts|choices|tools|request\.functions)\b"
    r"|gen_ai\.((input|output)\.messages|system_instructions|prompt(\.\d|$)|completion\b"
    r"|tool\.(definitions|call\.(arguments|result)))|traceloop\.entity\.(input|output)"
    r"|ai\.(prompt\b|response\.(text|object|reasoning|toolCalls)|toolCall\.(args|result))"
)
_LOGFIRE_CONTENT = {"input", "output", "raw_input", "response", "events", "tools", "request_data", "response_data"}
_EPOCH = datetime.fromtimestamp(0, UTC)
_DIGITS = re.compile(r"[0-9]{1,9}")
_MOST_LEVELS = 16


@dataclass
class Span:
    """A log record is held as a span with one event, and the id of the span in which it was written."""

    trace_id: str
    span_id: str
    key: str
    """Tells it from all else in its trace, and is the same when it is sent again."""
    parent_id: str | None = None
    name: str = ""
    start: int = 0
    end: int = 0
    """Both in nanoseconds since 1970. 0 is unknown."""
    error: str | None = None
    """The status message, which may be empty, if the status is an error."""
    attributes: Json = field(default_factory=dict[str, Any])
    dropped_attributes: int = 0
    events: list[Json] = field(default_factory=list[Json])
    """Each has a `name`, a `time` and `attributes`. A log record's has a `body` and an `order` too."""
    links: list[Json] = field(default_factory=list[Json])
    scope: str = ""
    resource: Json = field(default_factory=dict[str, Any])

    @property
    def is_log(self) -> bool:
        return self.key != self.span_id

    @property
    def may_be_root(self) -> bool:
        """Whether it has no parent, or speaks for an episode whose caller may be traced elsewhere."""
        return not self.is_log and (not self.parent_id or TASK in self.attributes or REWARD in self.attributes)

    @property
    def is_logfires(self) -> bool:
        """Whether one of Logfire's instrumentations made the span. A program's own spans have the scope `logfire`."""
        return self.scope.startswith("logfire.")

    def get(self, *names: str) -> Any:
        """Return the first of these attributes that is set."""
        return next((value for name in names if (value := self.attributes.get(name)) not in (None, "")), None)

    def text(self, *names: str) -> str | None:
        return None if (value := self.get(*names)) is None else str(value)

    def holds_content(self, name: str) -> bool:
        """Whether the attribute of this name holds a conversation's text."""
        return bool(_CONTENT.match(name)) or (name in _LOGFIRE_CONTENT and self.is_logfires)

    def to_json(self) -> bytes:
        return codec.dumps(vars(self))

    @classmethod
    def from_json(cls, data: bytes | str) -> Self:
        return cls(**codec.loads(data))


def moment(nanoseconds: int) -> datetime | None:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000) if nanoseconds else None


def parsed(value: Any) -> Any:
    """Read a structure that may have been sent as JSON text. Text that is not JSON is returned as it is."""
    if isinstance(value, str | bytes) and value.lstrip()[:1] in ("{", "[", b"{", b"["):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def unflattened(attributes: Json, prefix: str) -> list[Any]:
    """Gather the attributes `prefix.0.a`, `prefix.0.b.0`, `prefix.1.a` and so on into a list."""
    top: Json = {}
    for name, value in attributes.items():
        if name.startswith(f"{prefix}."):
            *path, last = name[len(prefix) + 1 :].split(".", _MOST_LEVELS)
            holder = top
            for step in path:
                if not isinstance(holder.get(step), dict):
                    holder[step] = {}
                holder = holder[step]
            holder.setdefault(last, value)
    return [_with_lists(top[name]) for name in sorted(filter(_DIGITS.fullmatch, top), key=int)]


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    fields: Json = {name: _with_lists(item) for name, item in value.items()}  # pyright: ignore[reportUnknownVariableType]
    is_list = fields and all(map(_DIGITS.fullmatch, fields))
    return [fields[name] for name in sorted(fields, key=int)] if is_list else fields
