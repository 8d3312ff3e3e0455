"""Read the values that verifiers' formats have in common."""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from ....layout import codec
from ....layout.values import as_dict, as_list
from ...records import Message, Secrets, Task, Usage, hashed_text, task_hash

OURS = "runreg"
"""The key under which an export says what verifiers' records cannot. verifiers ignores it."""
EMPTY = (None, "", list[Any](), dict[str, Any]())
_FIRST_CLOCK = 10**8  # verifiers writes 0.0 for a time that it never reached, and the bridge counts from 0.0


def digest(*parts: Any) -> str:
    """32 hex digits for plain values, whatever the order of their keys. Frozen: imported ids are made of it."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=bytes.hex).encode()).hexdigest()[:32]


def is_number(value: object) -> bool:
    return type(value) is float or (type(value) is int and value.bit_length() < 1000)


def text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def count(value: Any) -> int | None:
    if isinstance(value, str):
        value = float(value) if value.replace(".", "", 1).isdecimal() else None
    return int(value) if value is not None and is_number(value) and value >= 0 and float(value).is_integer() else None


def score(value: Any, name: str) -> float | None:
    if value is None:
        return None
    if is_number(value) or isinstance(value, bool | str):
        with suppress(ValueError):
            return float(value)
    raise ValueError(f"the score {name!r} is not a number")


def moment(seconds: Any) -> datetime | None:
    if is_number(seconds) and seconds > _FIRST_CLOCK:
        with suppress(ValueError, OverflowError, OSError):
            return datetime.fromtimestamp(seconds, UTC)
    return None


def duration(span: object) -> float | None:
    """Seconds of a `{start, end}` or `{duration}`, or None if it never ended."""
    fields = as_dict(span)
    start, end = fields.get("start", 0), fields.get("end")
    if "end" not in fields:
        return fields["duration"] if is_number(fields.get("duration")) else None
    return max(0.0, end - start) if end and is_number(start) and is_number(end) else None


def take_list(fields: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """Remove and return a list of objects, which may be absent."""
    given: object = fields.pop(name, None)
    items = as_list(given)
    if (given is not None and given is not items) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"`{name}` is not a list of objects")
    return items


def take_dict(fields: dict[str, Any], name: str) -> dict[str, Any]:
    """Remove and return an object. Anything else under that name stays, to be kept as it came."""
    return as_dict(fields.pop(name)) if isinstance(fields.get(name), dict) else {}


def take_metrics(fields: dict[str, Any]) -> dict[str, float | None]:
    given, metrics = take_dict(fields, "metrics"), dict[str, float | None]()
    for name, value in given.items():
        try:
            metrics[name] = score(value, name)
        except ValueError:
            fields.setdefault("metrics", {})[name] = value
    return metrics


def leftovers(fields: dict[str, Any], known: Collection[str] = ()) -> dict[str, Any] | None:
    """What has no field of ours. Known names are dropped when they hold nothing."""
    return {name: value for name, value in fields.items() if name not in known or value not in EMPTY} or None


def usage_of(given: object) -> Usage | None:
    """v1 counts cache reads apart from `prompt_tokens`, and v0 does not count them at all."""
    fields = as_dict(given)
    prompt, cached = count(fields.get("prompt_tokens")), count(fields.get("cached_input_tokens"))
    usage = Usage(
        input_tokens=None if prompt is None else prompt + (cached or 0),
        output_tokens=count(fields.get("completion_tokens")),
        cached_input_tokens=cached,
        reasoning_tokens=count(fields.get("reasoning_tokens")),
        cost=fields["cost"] if is_number(fields.get("cost")) else None,
    )
    return usage if usage.model_dump(exclude_none=True) else None


def take_usage(fields: dict[str, Any]) -> Usage | None:
    given = take_dict(fields, "usage")
    known = ("prompt_tokens", "completion_tokens", "total_tokens", "cached_input_tokens", "reasoning_tokens", "cost")
    if unknown := {name: value for name, value in given.items() if name not in known and value is not None}:
        fields["usage"] = unknown
    return usage_of(given)


def without_secrets(config: Any) -> Any:
    return config and codec.loads(_cleaned(codec.dumps(config)))


@lru_cache(maxsize=64)  # every trace of a run repeats its agent's config
def _cleaned(encoded: bytes) -> bytes:
    return codec.dumps(clean_settings(codec.loads(encoded), Secrets()))


def clean_settings(config: Any, secrets: Secrets) -> Any:
    """`Secrets.clean_config`, which here is as wary of a harness's variables as it is of headers."""

    def clean_variables(fields: dict[str, Any], holder: str) -> dict[str, Any]:
        result = dict(fields)
        for name, value in fields.items():
            if inner := as_dict(value):
                is_variables = name == "env" and holder in ("harness", "runtime")
                result[name] = secrets.clean_config(inner, "headers") if is_variables else clean_variables(inner, name)
        return result

    return secrets.clean_config(clean_variables(as_dict(config), "") or config)


def _tool_call(given: object) -> object:
    """v0 saves each tool call as a string of JSON."""
    if not isinstance(given, str):
        return given
    with suppress(ValueError, RecursionError):
        if fields := as_dict(json.loads(given)):
            return fields
    return {"arguments": given}


def _part(given: object) -> object:
    """A dataset pads each part with the keys of the others, which would change the task's hash."""
    return {name: value for name, value in as_dict(given).items() if value is not None} or given


def message_of(given: object, *, sampled: bool = False) -> Message:
    """A bare string, or the role `text`, is one side of a text completion."""
    fields = {"role": "text", "content": given} if isinstance(given, str) else as_dict(given)
    fields = {name: value for name, value in fields.items() if value is not None}
    if not text(fields.get("role")):
        raise ValueError("a message has no role")
    if fields["role"] == "text":
        fields["role"] = "assistant" if sampled else "user"
    if calls := fields.pop("tool_calls", None):
        fields["tool_calls"] = [_tool_call(call) for call in as_list(calls) or [calls]]
    if not isinstance(content := fields.get("content", ""), str):
        parts = [content] if as_dict(content) else as_list(content)
        fields["content"] = [_part(part) for part in parts] if parts or content == [] else json.dumps(content)
    fields["sampled"] = sampled if fields["role"] == "assistant" else None
    return Message.model_validate(fields)


def messages_of(given: object, *, sampled: bool = False) -> list[Message]:
    if given in EMPTY:
        return []
    return [message_of(item, sampled=sampled) for item in as_list(given) or [given]]


def tools_of(given: object) -> list[dict[str, Any]] | None:
    """Tool definitions, without the wrapper that OpenAI puts around them."""
    return [as_dict(as_dict(tool).get("function")) or tool for tool in as_list(given)] or None


def _bare_text(message: Message, role: str) -> str | None:
    return text(message.content) if message.role == role and not message.name and not message.extra else None


def new_task(prompt: object, system_prompt: str | None, **fields: Any) -> Task:
    """A task in the form that a native one has: a system prompt apart, and a lone question as text."""
    messages = messages_of(prompt)
    if messages and not system_prompt and (system_prompt := _bare_text(messages[0], "system")):
        del messages[0]
    question = _bare_text(messages[0], "user") if len(messages) == 1 else None
    task = Task(prompt=question or messages or None, system_prompt=system_prompt, **fields)
    task.hash = task_hash(messages, task.answer)
    if task.hash is None:  # the environment opens the conversation, so the rest has to tell its tasks apart
        texts = [hashed_text(message.content) for message in messages]
        task.hash = "d1-" + digest(system_prompt, texts, task.answer, task.data)[:20]
    return task
