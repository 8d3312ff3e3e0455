"""OpenAI's Responses API. Nothing is stored at the provider, so each request carries the whole conversation."""

from collections.abc import Sequence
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
    logprobs_of,
    parts_of,
    reply_of,
    sendable,
    set_within,
    text_of,
    text_or_none,
    with_token_limit,
    without_nulls,
)

_ENCRYPTED = "reasoning.encrypted_content"
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")


class ResponsesWire(Wire):
    path = "/responses"
    defaults = {"store": False, "include": [_ENCRYPTED]}
    for_training = {"include": [_ENCRYPTED, "message.output_text.logprobs"]}

    def parameters(self, sampling: Json) -> Json:
        settings = with_token_limit(sampling, "max_output_tokens")
        if effort := settings.pop("reasoning_effort", None):
            set_within(settings, "reasoning", "effort", effort)
        if verbosity := settings.pop("verbosity", None):
            set_within(settings, "text", "verbosity", verbosity)
        if "response_format" in settings:
            set_within(settings, "text", "format", _flat(settings.pop("response_format"), "json_schema"))
        if "tool_choice" in settings:
            settings["tool_choice"] = _flat(settings["tool_choice"], "function")
        wanted = self.for_training if settings.pop("logprobs", None) else self.defaults if "include" in settings else {}
        if wanted:
            settings["include"] = list(dict.fromkeys([*as_list(settings.get("include")), *wanted["include"]]))
        return settings

    def prompt(self, turns: Sequence[Turn], tools: Sequence[Json]) -> Json:
        items = [item for turn in turns for item in (_sent_back(turn.reply) or _items(turn.message))]
        # Unlike Chat Completions, this API would make a schema strict unasked, and optional arguments required.
        functions = [{"strict": False, "parameters": None} | _flat(tool, "function") for tool in tools]
        return {"input": items, "tools": functions} if tools else {"input": items}

    def stream(self) -> "ResponseStream":
        return ResponseStream()

    def read(self, body: Any) -> Reply:
        raise_if_error(response := as_dict(body))
        status, items = response.get("status") or "completed", dicts(response.get("output"))
        if status not in ("completed", "incomplete"):
            raise bad_response(f"The server gave up on the reply (status {status!r}).")
        if not items and not response.get("status"):
            raise bad_response(f"The response has no output: {error_text(body)[:300]}")
        messages, thoughts, calls = (
            [item for item in items if item.get("type") == kind] for kind in ("message", "reasoning", "function_call")
        )
        reason = "stop"
        if status == "incomplete" or any(item.get("status") == "incomplete" for item in items):
            is_filtered = as_dict(response.get("incomplete_details")).get("reason") == "content_filter"
            reason = "content_filter" if is_filtered else "length"
        parts = [part for message in messages for part in dicts(message.get("content"))]
        refusals = [part.get("refusal") for part in parts if part.get("type") == "refusal"]
        # Commentary is what the model says as it works. It is the text only of a turn that just goes on to a tool.
        asides = [message for message in messages if message.get("phase") == "commentary"]
        answers = [message for message in messages if message.get("phase") != "commentary"]
        if calls and not answers:
            answers, asides = asides, answers
        commentary = joined((text_of(message.get("content")) for message in asides), "\n")
        extra = ({"refusal": joined(refusals) or True} if refusals else {}) | (
            {"commentary": commentary} if commentary else {}
        )
        reasoning = (part for item in thoughts for part in dicts(item.get("content")) or dicts(item.get("summary")))
        return reply_of(
            response,
            reason,
            content=joined((text_of(message.get("content")) for message in answers), "\n"),
            reasoning=joined((part.get("text") for part in reasoning), "\n\n"),
            tool_calls=[_tool_call(call, number) for number, call in enumerate(calls)],
            logprobs=logprobs_of([entry for part in parts for entry in dicts(part.get("logprobs"))]),
            extra=extra,
        )


class ResponseStream:
    """The last event holds the whole response, though some servers leave out the items that they have sent."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json | None = None
        self._text: list[Any] = []
        """The pieces of a message that is not done yet."""

    def add(self, event: Json) -> None:
        raise_if_error(event)
        if event.get("type") == "response.output_item.done":
            self._items.append(as_dict(event.get("item")))
            self._text.clear()
        elif event.get("type") == "response.output_text.delta":
            self._text.append(event.get("delta"))
        elif (kind := event.get("type")) in _ENDINGS:
            status = "completed" if kind == "response.done" else kind.removeprefix("response.")
            self._response = {"status": status} | without_nulls(as_dict(event.get("response")))

    def whole(self) -> Json:
        if self._response is None:
            raise bad_response("The stream ended before the reply did.")
        sent = {str(item["id"]): without_nulls(item) for item in self._items if item.get("id")}
        output = [
            sent.get(str(item.get("id")), {}) | without_nulls(item) for item in dicts(self._response.get("output"))
        ]
        return self._response | {"output": output or self._items}

    def so_far(self) -> Json:
        return {"output": self._items + ([{"type": "message", "content": joined(self._text)}] if self._text else [])}


def _flat(setting: Any, key: str) -> Any:
    """This API has at the top what Chat Completions nests under `key`."""
    inner = as_dict(as_dict(setting).get(key))
    return {"type": key} | without_nulls(inner) if inner else setting


def _tool_call(item: Json, number: int) -> ToolCall:
    call_id, arguments = item.get("call_id") or item.get("id") or f"call_{number}", item.get("arguments")
    return ToolCall(
        id=str(call_id), name=text_or_none(item.get("name")), arguments="" if arguments is None else arguments
    )


def _sent_back(reply: Reply | None) -> list[Json]:
    """The reply's own items, in their order. Empty if the message has to be sent without them."""
    if reply is None or reply.has_unfinished_calls:
        return []
    items = [without_nulls(item) for item in dicts(reply.body.get("output"))]
    thoughts = [item for item in items if item.get("type") == "reasoning"]
    # The server refuses reasoning that it can neither look up nor read, and reasoning that nothing follows.
    is_readable = reply.body.get("store") or all(
        item.get("encrypted_content") or item.get("content") for item in thoughts
    )
    if not is_readable or not items or items[-1].get("type") == "reasoning":
        return []
    ids = (call.id for call in reply.message.tool_calls or ())
    return [
        item | sendable(item) | {"call_id": next(ids)} if item.get("type") == "function_call" else item
        for item in items
    ]


def _items(message: Json) -> list[Json]:
    role, content = message.get("role"), message.get("content")
    if role == "assistant":
        said = [{"role": role, "content": text}] if (text := text_of(content)) or not calls_in(message) else []
        calls = [{"call_id": call.get("id")} | sendable(call.get("function")) for call in calls_in(message)]
        return [*said, *({"type": "function_call"} | call for call in calls)]
    content = content if isinstance(content, str) else list(map(_part, parts_of(content)))
    if role == "tool":
        return [{"type": "function_call_output", "call_id": message.get("tool_call_id"), "output": content}]
    return [{"role": role, "content": content}]


def _part(part: Json) -> Json:
    match part.get("type"):
        case "text":
            return {"type": "input_text", "text": part.get("text")}
        case "image_url":
            image = image_of(part)
            return {"type": "input_image", "image_url": image.get("url"), "detail": image.get("detail") or "auto"}
        case "file":
            return {"type": "input_file"} | as_dict(part.get("file"))
        case _:
            return part
