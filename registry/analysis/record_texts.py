"""List the texts of a stored episode that a search looks at: all but ids, times, images and the names of kinds.

The search index holds these. A release that looks at more of them must drop the index when it upgrades a store.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from ...layout import codec
from ...layout.values import as_dict, as_list
from ..db import bodies, text_column
from ..records import MessagePart, parts_of
from ..records.part_types import is_opaque
from ..records.parts import ARGUMENT_KEYS, GENERIC_TYPES, ID_KEYS

Texts = Iterator[tuple[str, str]]
"""Each text, after the name of the field that holds it."""

_STAMPED = ("id", "run", "env", "started_at", "finished_at")
_OF_EPISODE = (*_STAMPED, "task", "traces", "artifacts", "model", "group_id", "status", "supersedes", "dir")
_OF_TRACE = (*_STAMPED, "episode_id", "task", "agent", "messages", "calls", "finish_reason")
_FIELD_NAMES = {"text": "content", "tool_call": "tool_calls"}


def _strings(value: object, *, keys: bool = False, under: str = "") -> Iterator[str]:
    """Yield the strings in a value. The keys of a tool's arguments count too, since the model wrote them."""
    if isinstance(value, str):
        if not (is_opaque(value, under) or (under == "type" and value in GENERIC_TYPES and not keys)):
            yield value
        if under == "arguments" and "\\" in value:  # what the model meant by its escapes is found too
            with suppress(ValueError, RecursionError):
                yield from _strings(json.loads(value, strict=False), keys=True)
    for item in as_list(value):
        yield from _strings(item, keys=keys)
    for key, item in as_dict(value).items():
        yield from [key] if keys else []
        yield from _strings(item, keys=keys or key in ARGUMENT_KEYS, under=key)


def _fields(record: Any, left_out: Collection[str], prefix: str = "") -> Texts:
    for name, value in as_dict(record).items():
        if name not in left_out:
            yield from ((prefix + name, text) for text in _strings(value, keys=name in ARGUMENT_KEYS, under=name))


def column_texts(content: str | None, reasoning: str | None, tool_calls: str | None) -> Texts:
    """Yield the texts of a row of `message_rows`."""
    yield "content", content or ""
    yield "reasoning", reasoning or ""
    for call in codec.loads(tool_calls) if tool_calls else ():
        name, arguments = call.get("name") or "", call.get("arguments") or ""
        yield "tool_calls", f"{name}({arguments})"
        yield from (("tool_calls", text) for text in _strings(arguments, under="arguments"))


def _part_texts(part: MessagePart) -> Iterator[str]:
    """Yield every string of a part as it is stored, so that a key which no part reads is searched too."""
    if part.raw is not None:
        yield from (
            (text for _, text in _fields(part.raw, ("type", *ID_KEYS))) if as_dict(part.raw) else _strings(part.raw)
        )
    elif part.type == "tool_result":
        yield from (text for inner in part.parts for text in _part_texts(inner))
    elif part.type == "text" or part.type == "reasoning" or part.type == "refusal":
        yield part.text


def _field_name(part: MessagePart) -> str:
    if part.type == "tool_result" and part.raw is None:
        return "content"
    return part.kind or "content" if part.type == "other" else _FIELD_NAMES.get(part.type, part.type)


def message_texts(message: dict[str, Any]) -> Texts:
    """Yield the texts of a message, each named after its part."""
    for part in parts_of(message):
        yield from ((_field_name(part), text) for text in _part_texts(part))
    yield from _fields(message, ("role", "content", "tool_calls", "tool_call_id", "extra"))
    yield from _fields(message.get("extra"), ())


def trace_texts(trace: dict[str, Any], model: str | None) -> Texts:
    """Yield what a trace holds beside its messages. Its episode's `model` is left out: a filter chooses by that."""
    yield from _fields(trace, _OF_TRACE)
    for name, part in (("agent", trace["agent"]), *(("calls", call) for call in trace["calls"])):
        usual = {"model": model, "name": "agent"}
        left_out = ["started_at", "finish_reason", *(key for key in usual if part.get(key) == usual[key])]
        yield from _fields(part, left_out, f"{name}.")


def episode_texts(episode: dict[str, Any]) -> Texts:
    """Yield what an episode holds beside its traces."""
    task = episode["task"]
    for message in as_list(task.get("prompt")):
        yield from (("task.prompt", text) for _, text in message_texts(message))
    yield from _fields(task, ("id", "hash", *["prompt"] * isinstance(task.get("prompt"), list)), "task.")
    yield from _fields(episode, _OF_EPISODE)
    yield from (("artifacts", item["name"]) for item in episode["artifacts"] if item["sha256"] not in item["name"])


def searched_texts(episode: dict[str, Any]) -> set[str]:
    """Return all of a whole episode's texts, case-folded."""
    episode, messages = bodies.take_apart(episode)
    parts = [column_texts(*row[-3:]) for row in messages]
    for trace in episode["traces"]:
        parts += [*map(message_texts, trace["messages"]), trace_texts(trace, episode.get("model"))]
    return {text_column(text).casefold() for texts in (*parts, episode_texts(episode)) for _, text in texts}
