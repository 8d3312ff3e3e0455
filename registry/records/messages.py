"""Chat messages. They accept OpenAI's shapes, as dicts or as SDK objects, and keep keys that they do not know."""

from typing import Any, Self

from pydantic import BaseModel, model_validator

from ...layout import codec
from ...layout.values import as_dict, plain
from .base import Nested, Record, Values
from .openai_form import openai_messages, openai_request_message
from .part_types import MessagePart
from .parts import message_text, parts_of

NO_PARENT = -1
_OPENAI_ROLES = ("system", "developer", "user", "assistant")


def _given_fields(given: Any) -> Any:
    is_foreign = isinstance(given, BaseModel) and not isinstance(given, Record)
    return given.model_dump(exclude_none=True) if is_foreign else given


def _fields_of(message: Any) -> dict[str, Any]:
    return as_dict(message.__dict__ if isinstance(message, Message) else _given_fields(message))


def _with_extra(fields: dict[str, Any], known: frozenset[str]) -> dict[str, Any]:
    unknown = {key: value for key, value in fields.items() if key not in known and value is not None}
    result = {key: value for key, value in fields.items() if key in known}
    if unknown:
        result["extra"] = as_dict(fields.get("extra")) | unknown
    return result


class ToolCall(Nested):
    """A model's request to run a tool."""

    id: str | None = None
    name: str | None = None
    arguments: str | None = None
    """JSON text as the model wrote it, which may be malformed."""
    extra: Values | None = None

    @model_validator(mode="before")
    @classmethod
    def _flatten(cls, given: Any) -> Any:
        given = _given_fields(given)
        if not (fields := dict(as_dict(given))):
            return given
        if isinstance(fields.get("function"), dict):
            fields |= fields.pop("function")
        if fields.get("type") == "function":
            del fields["type"]
        if not isinstance(fields.get("arguments"), str | None):
            fields["arguments"] = codec.dumps(plain(fields["arguments"])).decode()
        return _with_extra(fields, _TOOL_CALL_FIELDS)


class Message(Nested):
    """One chat message, in any provider's form. Keys that are not fields are kept in `extra`."""

    role: str
    content: str | list[Any] | None = None
    """Text, or a list of parts such as `{"type": "text", "text": ...}`."""
    reasoning: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    parent: int | None = None
    """The position of the message that this one follows. None is the one before it; -1 starts a new root."""
    sampled: bool | None = None
    """Whether the model wrote it in this trace, as opposed to being shown it."""
    token_ids: list[int] | None = None
    logprobs: list[float | None] | None = None
    extra: Values | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_fields(cls, given: Any) -> Any:
        """Copy content that is not text, and move the keys that we do not know into `extra`."""
        fields: dict[str, Any] = given if type(given) is dict else _fields_of(given)  # pyright: ignore[reportUnknownArgumentType, reportUnknownVariableType]
        if not fields:
            return given  # pyright: ignore[reportUnknownVariableType]
        if type(fields.get("content", "")) is not str:
            fields = fields | {"content": plain(fields["content"])}
        if _MESSAGE_FIELDS.issuperset(fields):
            return fields
        fields = dict(fields)
        reasoning = fields.get("reasoning_content")
        if isinstance(reasoning, str) and fields.get("reasoning") in (None, reasoning):
            fields["reasoning"] = fields.pop("reasoning_content")
        return _with_extra(fields, _MESSAGE_FIELDS)

    @classmethod
    def user(cls, text: str) -> Self:
        """Make a message from the user.

        Args:
            text: What the user says.

        Example:
            question = Message.user("2+2?")
        """
        return cls(role="user", content=text)

    def parts(self) -> list[MessagePart]:
        """Return what the message holds as typed parts, whichever provider's form it was recorded in.

        Each part has a `type`: `text`, `reasoning`, `image`, `tool_call`, `tool_result`, `refusal` or `other`.

        Example:
            names = [part.name for part in message.parts() if part.type == "tool_call"]
        """
        return parts_of(self.to_dict())

    @property
    def text(self) -> str:
        """The text that was said, with a line break between parts. It holds no reasoning and no tool calls."""
        return self.content if isinstance(self.content, str) else message_text(self.to_dict())

    def to_openai(self) -> dict[str, Any]:
        """Return the message as a Chat Completions request takes it, without its reasoning.

        A message that holds several tool results, or a result beside text, has no such form, and keeps its content.
        `to_openai_messages` splits such a message.

        Example:
            assert Message.user("2+2?").to_openai() == {"role": "user", "content": "2+2?"}
        """
        is_bare = not (self.tool_calls or self.extra) and self.name is None and self.tool_call_id is None
        if is_bare and isinstance(self.content, str) and self.role in _OPENAI_ROLES:  # as most messages are
            return {"role": self.role, "content": self.content}
        return openai_request_message(self.to_dict())

    def to_openai_messages(self) -> list[dict[str, Any]]:
        """Return the message as `to_openai` does, but as a list in which each tool result is a message of its own.

        Example:
            history = [sent for each in [Message.user("2+2?")] for sent in each.to_openai_messages()]
        """
        fields = self.to_dict()
        return openai_messages(fields, parts_of(fields, attachments=False), for_request=True)


_TOOL_CALL_FIELDS = frozenset(ToolCall.model_fields)
_MESSAGE_FIELDS = frozenset(Message.model_fields)
