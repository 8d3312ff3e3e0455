"""An episode as a scanning model reads it: a line of JSON for each message, so that no text can leave its place."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...layout.values import as_dict
from ...registry.records import Episode, Message, MessagePart, Trace, reasoning_in, value_text
from ..native.conversation import ASKED_FOR_SCORING

_LEAST_KEPT = 200


class Transcript(NamedTuple):
    text: str
    places: list[dict[str, int]]
    """The positions of each message's trace and of itself. The first is that of the message numbered 1."""
    is_cut: bool
    has_media: bool


def transcript_of(episode: Episode, most_characters: int) -> Transcript:
    """Write out what the agents saw and did. Scores and graders' traces are left out, so that they cannot lead."""
    traces = [
        (at, trace) for at, trace in enumerate(episode.traces) if not as_dict(trace.source).get(ASKED_FOR_SCORING)
    ]
    places = [{"trace": at, "message": position} for at, trace in traces for position in range(len(trace.messages))]
    about = {
        "expected_answer_unseen_by_the_agent": episode.task.answer,
        "ended_with_error": episode.error and str(episode.error),
    }
    media: list[MessagePart] = []
    rows: list[dict[str, Any]] = [{name: value_text(value) for name, value in about.items() if value is not None}]
    for _, trace in traces:
        first = len(rows)
        rows += [_row(first, at, trace, message, media) for at, message in enumerate(trace.messages)]
    whole = _lines(rows, None)
    fitted = whole if _size(whole) <= most_characters else _fitted(rows, most_characters)
    return Transcript("\n".join(fitted), places, fitted is not whole, bool(media))


def _row(first: int, position: int, trace: Trace, message: Message, media: list[MessagePart]) -> dict[str, Any]:
    parts = message.parts()
    results = [part for part in parts if part.type == "tool_result"]
    calls = [part for part in parts if part.type == "tool_call"]
    # A message that is nothing but one result is written as a tool's message, whichever form it came in.
    lone_result = results[0] if len(results) == len(parts) == 1 else None
    said = lone_result.parts if lone_result else parts
    row = {
        "number": first + position,
        "agent": trace.agent.name,
        "role": message.role,
        "follows": None
        if message.parent in (None, position - 1)
        else "nothing"
        if message.parent < 0
        else first + message.parent,
        "answers_call": lone_result.call_id if lone_result else message.tool_call_id,
        "is_error": lone_result and lone_result.is_error,
        "reasoning": reasoning_in(parts),
        "content": _content(said, media),
        "refusal": "\n".join(part.text or "(no reason given)" for part in parts if part.type == "refusal"),
        "tool_calls": "\n".join(f"{call.id}: {call.name}({call.arguments or ''})" for call in calls),
        "tool_results": "\n".join(
            f"{result.call_id or result.name}{' failed' if result.is_error else ''}: {_content(result.parts, media)}"
            for result in results
            if not lone_result
        ),
    }
    return {name: value for name, value in row.items() if value}


def _content(parts: Iterable[MessagePart], media: list[MessagePart]) -> str:
    """Write the text of these parts, and add to `media` those that the scanning model cannot be shown."""
    texts: list[str] = []
    for part in parts:
        if part.type == "text":
            texts.append(part.text)
        elif part.type == "image":
            media.append(part)
            texts.append(value_text({"type": "image", "not_shown": True}))
        elif part.type == "other":
            if part.is_media:
                media.append(part)
            texts.append(part.preview() if part.kind in ("", "json") else f"{part.kind}: {part.preview()}")
    return "\n".join(filter(None, texts))


def _shortened(value: Any, most: int | None) -> Any:
    if most is None or not isinstance(value, str) or len(value) <= most + 50:
        return value
    return f"{value[: most // 2]} [{len(value) - most // 2 * 2} characters cut] {value[-(most // 2) :]}"


def _lines(rows: list[dict[str, Any]], most: int | None) -> list[str]:
    texts = (
        json.dumps({name: _shortened(value, most) for name, value in row.items()}, ensure_ascii=False)
        for row in rows
        if row
    )
    return [text.encode(errors="replace").decode() for text in texts]


def _size(lines: list[str]) -> int:
    return sum(map(len, lines)) + len(lines)


def _fitted(rows: list[dict[str, Any]], room: int) -> list[str]:
    """Cut the middle out of the longest texts, and if that is not enough, out of the conversation."""
    most = room
    while _size(lines := _lines(rows, most)) > room and most > _LEAST_KEPT:
        most = max(most * 2 // 3, _LEAST_KEPT)
    if _size(lines) <= room:
        return lines
    kept, used = 0, 100
    while (used := used + len(lines[kept]) + len(lines[-kept - 1]) + 2) <= room:
        kept += 1
    return [*lines[:kept], json.dumps({"messages_cut": len(lines) - 2 * kept}), *lines[len(lines) - kept :]]
