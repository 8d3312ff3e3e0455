"""Pair a trace's tool calls with their results."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .part_types import ToolCallPart, ToolResultPart
from .parts import TOOL_ROLES, parts_of


class ToolResult(NamedTuple):
    message: int
    part: int
    """The result's position among the message's parts."""
    value: ToolResultPart


@dataclass(slots=True)
class ToolUse:
    message: int
    part: int
    """The call's position among the message's parts."""
    call: ToolCallPart
    result: ToolResult | None = None


def _is_plain(message: dict[str, Any]) -> bool:
    """Tell, without reading its parts, that a `Message.to_dict()` holds nothing but text and `reasoning`."""
    has_more = "tool_calls" in message or "extra" in message or type(message.get("content")) is list
    return not has_more and message["role"] not in TOOL_ROLES


def tool_uses(messages: Sequence[dict[str, Any]], *, repeats: bool = False) -> list[ToolUse]:
    """Return the tool calls in these messages, which are `Message.to_dict()`s, in order.

    A result answers the latest call with its id; without an id, the first unanswered call of its name, or of any name.
    A call that is only shown again, in a history that was rewritten, is not counted twice, unless `repeats` is set.
    """
    uses: list[ToolUse] = []
    seen: set[tuple[str | None, ...]] = set()
    waiting: dict[tuple[str, str | None], deque[ToolUse]] = {}
    for position, message in enumerate(messages):
        if _is_plain(message):
            continue
        parts = parts_of(message)
        latest: dict[tuple[str, str | None], deque[ToolUse]] = {}
        for index, call in enumerate(parts):
            if call.type != "tool_call":
                continue
            use, key = ToolUse(position, index, call), (call.id, call.name, call.arguments)
            if key not in seen or repeats or message.get("sampled") is not False:
                seen.add(key)
                uses.append(use)
            for sign in (("id", call.id), ("name", call.name), ("any", None)):
                latest.setdefault(sign, deque()).append(use)
        waiting |= latest
        for index, result in enumerate(parts):
            if result.type != "tool_result":
                continue
            call_id, name = result.call_id, result.name
            queue = waiting.get(("id", call_id) if call_id else ("name", name) if name else ("any", None))
            while queue and queue[0].result:
                queue.popleft()
            if queue:
                queue[0].result = ToolResult(position, index, result)
    return uses
