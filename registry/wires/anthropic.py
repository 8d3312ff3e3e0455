"""Anthropic's Messages API."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Any

from ...layout.values import as_dict, as_list
from ..records import ToolCall
from .errors import bad_response, error_text, raise_if_error
from .wire import (
    Json,
    Reply,
    Turn,
    Wire,
    calls_in,
    dicts,
    image_of,
    joined,
    parsed_object,
    parts_of,
    reply_of,
    sendable,
    set_within,
    text_or_none,
    with_token_limit,
    without_nulls,
)

DEFAULT_MAX_TOKENS = 8192
_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "refusal"), "stop"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    "tool_use": "tool_calls",
}
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")
_SYSTEM = ("system", "developer")


class AnthropicWire(Wire):
    path = "/v1/messages"

    def parameters(self, sampling: Json) -> Json:
        settings = with_token_limit(sampling, "max_tokens")
        if effort := settings.pop("reasoning_effort", None):
            if "budget_tokens" not in as_dict(settings.get("thinking")):
                set_within(settings, "thinking", "type", "disabled" if effort == "none" else "adaptive")
            if effort != "none":
                set_within(settings, "output_config", "effort", "low" if effort == "minimal" else effort)
        if type(budget := as_dict(settings.get("thinking")).get("budget_tokens")) is int:
            settings["thinking"] = {"type": "enabled"} | settings["thinking"]
        # The API insists on a limit, and on one above the budget for thinking.
        settings.setdefault("max_tokens", DEFAULT_MAX_TOKENS + (budget if type(budget) is int else 0))
        if stop := settings.pop("stop", None):
            settings["stop_sequences"] = as_list(stop) or [stop]
        if schema := as_dict(as_dict(settings.get("response_format")).get("json_schema")).get("schema"):
            del settings["response_format"]
            set_within(settings, "output_config", "format", {"type": "json_schema", "schema": schema})
        if isinstance(choice := settings.get("tool_choice"), str):
            settings["tool_choice"] = {"type": "any" if choice == "required" else choice}
        elif function := as_dict(as_dict(choice).get("function")):
            settings["tool_choice"] = {"type": "tool", "name": function.get("name")}
        if settings.pop("parallel_tool_calls", None) is False and choice != "none":
            set_within(settings, "tool_choice", "type", "auto")
            set_within(settings, "tool_choice", "disable_parallel_tool_use", True)
        return settings

    def prompt(self, turns: Sequence[Turn], tools: Sequence[Json]) -> Json:
        leading = list(takewhile(lambda turn: turn.message.get("role") in _SYSTEM, turns))
        # The API refuses an empty message, and wants the results of one turn's tools in one message.
        said = [(_role(turn), blocks) for turn in turns[len(leading) :] if (blocks := _blocks(turn))]
        messages = [
            {"role": role, "content": _shortest([block for _, blocks in group for block in blocks])}
            for role, group in groupby(said, lambda pair: pair[0])
        ]
        optional = {
            "system": _shortest([block for turn in leading for block in _blocks(turn)]),
            "tools": list(map(_tool, tools)),
        }
        return {name: value for name, value in optional.items() if value} | {"messages": messages}

    def continued(self, prompt: Json, reply: Reply) -> Json | None:
        if reply.finish_reason not in ("pause_turn", "compaction"):
            return None
        *earlier, last = messages = prompt["messages"]
        blocks = list(map(without_nulls, dicts(reply.body.get("content"))))
        if last["role"] == "assistant":
            messages, blocks = earlier, parts_of(last["content"]) + blocks
        container = as_dict(reply.body.get("container")).get("id")  # where the paused code runs
        changes = {"messages": [*messages, {"role": "assistant", "content": blocks}], "container": container}
        return prompt | without_nulls(changes)

    def whole_turn(self, replies: Sequence[Reply]) -> Reply:
        blocks = [block for reply in replies for block in dicts(reply.body.get("content"))]
        return self.read(replies[-1].body | {"content": blocks})

    def stream(self) -> "MessageStream":
        return MessageStream()

    def read(self, body: Any) -> Reply:
        raise_if_error(response := as_dict(body))
        blocks, given = dicts(response.get("content")), text_or_none(response.get("stop_reason"))
        if not blocks and not given:
            raise bad_response(f"The response has no content: {error_text(body)[:300]}")
        if given in ("server_timeout", "schema_enforcement_failed"):
            raise bad_response(f"The server did not finish the reply (stop_reason {given!r}).")
        texts, thoughts, calls = (
            [block for block in blocks if block.get("type") == kind] for kind in ("text", "thinking", "tool_use")
        )
        refusal = text_or_none(as_dict(response.get("stop_details")).get("explanation")) or True
        return reply_of(
            response,
            given and _FINISH_REASONS.get(given, given),
            content=joined(block.get("text") for block in texts),
            reasoning=joined((block.get("thinking") for block in thoughts), "\n\n"),
            tool_calls=[_tool_call(call, number) for number, call in enumerate(calls)],
            extra=given == "refusal" and {"refusal": refusal},
        )


class MessageStream:
    def __init__(self) -> None:
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[str, Json] = {}
        self._pieces = defaultdict[tuple[str, str], list[Any]](list)
        """By the block's index and the delta's field."""

    def add(self, event: Json) -> None:
        raise_if_error(event)
        index, delta = str(event.get("index")), as_dict(event.get("delta"))
        match event.get("type"):
            case "message_start":
                self._message = dict(as_dict(event.get("message")))
                self._usage = dict(as_dict(self._message.get("usage")))
            case "content_block_start":
                self._blocks[index] = as_dict(event.get("content_block"))
            case "content_block_delta":
                for name in delta.keys() - {"type"}:
                    self._pieces[index, name].append(delta[name])
            case "message_delta":
                self._message |= without_nulls(delta)
                self._usage |= without_nulls(as_dict(event.get("usage")))  # totals so far, not increments
            case _:
                pass

    def whole(self) -> Json:
        if not self._message.get("stop_reason"):
            raise bad_response("The stream ended before the reply did.")
        return self.so_far()

    def so_far(self) -> Json:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, name), pieces in self._pieces.items():
            block = blocks.setdefault(index, {"type": "text"})
            if name == "citation":
                block["citations"] = pieces
            elif name != "partial_json":
                block[name] = joined([block.get(name), *pieces])
            elif text := joined(pieces):
                block["input"] = text if (parsed := parsed_object(text)) is None else parsed
        return self._message | {"content": list(blocks.values()), "usage": self._usage}


def _tool_call(block: Json, number: int) -> ToolCall:
    fields = {"id": str(block.get("id") or f"call_{number}"), "name": text_or_none(block.get("name"))}
    return ToolCall.model_validate(fields | {"arguments": block.get("input") or {}})


def _tool(tool: Json) -> Json:
    if not (function := without_nulls(as_dict(tool.get("function")))):
        return tool
    schema = {"type": "object"} | as_dict(function.pop("parameters", None))
    return function | {"input_schema": schema}


def _role(turn: Turn) -> Any:
    role = turn.message.get("role")
    return "user" if role == "tool" else "system" if role in _SYSTEM else role


def _shortest(blocks: list[Json]) -> Any:
    return blocks[0]["text"] if len(blocks) == 1 and blocks[0].keys() == {"type", "text"} else blocks


def _blocks(turn: Turn) -> list[Json]:
    message, reply, is_error = turn
    if reply and not reply.has_unfinished_calls:  # thinking is signed, so it goes back unchanged and in its place
        blocks = [without_nulls(block) for block in dicts(reply.body.get("content"))]
        ids = (call.id for call in reply.message.tool_calls or ())
        for block in blocks:
            if block.get("type") == "tool_use":
                block |= {"id": next(ids), "input": as_dict(block.get("input"))}
        if not reply.message.tool_calls and not reply.message.text.strip():
            return []  # thinking alone, which may have been cut off before its signature
    else:
        blocks = list(map(_block, parts_of(message.get("content"))))
        for call in calls_in(message):
            function = sendable(call.get("function"))
            given = {"id": call.get("id"), "name": function["name"], "input": parsed_object(function["arguments"])}
            blocks.append({"type": "tool_use"} | given)
    blocks = [block for block in blocks if block.get("type") != "text" or str(block.get("text") or "").strip()]
    if message.get("role") != "tool":
        return blocks
    result = {"type": "tool_result", "tool_use_id": message.get("tool_call_id"), "content": _shortest(blocks) or ""}
    return [result | {"is_error": True} if is_error else result]


def _block(part: Json) -> Json:
    if part.get("type") == "image_url":
        return {"type": "image", "source": _source(str(image_of(part).get("url")))}
    if part.get("type") == "file" and (data := as_dict(part.get("file")).get("file_data")):
        return {"type": "document", "source": _source(str(data))}
    return part


def _source(url: str) -> Json:
    if found := _DATA_URL.match(url):
        return {"type": "base64", "media_type": found[1], "data": url[found.end() :]}
    return {"type": "url", "url": url}
