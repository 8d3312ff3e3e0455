"""Turn a list of model calls, each with its whole prompt, into messages that are stored once."""

from typing import Any

from ....layout.values import as_dict, as_list
from ...records import Call, Message, MessageTree, TokenContext
from .values import digest, leftovers, messages_of, take_dict, take_usage, text

_SAID_ELSEWHERE = ("role", "content", "reasoning_content", "tool_calls", "thinking_blocks", "is_truncated")
_OFTEN_EMPTY = ("tokens", "extras", "reward", "advantage", "response", "message", "usage")


def _fingerprint(message: Message) -> object:
    """What stays the same when a message is sent again. Its reasoning may not be."""
    content = message.content or ""
    calls = tuple((call.id, call.name, call.arguments) for call in message.tool_calls or ())
    return message.role, content if isinstance(content, str) else digest(content), calls, message.tool_call_id


class Conversation(MessageTree):
    """A tree of messages. It branches where an environment rewrote the history between two calls."""

    def __init__(self) -> None:
        super().__init__(_fingerprint)
        self.calls: list[Call] = []
        self._context = TokenContext()

    def add_ending(self, completion: list[Message]) -> None:
        """Add what the environment said after the last reply, which no call's prompt holds."""
        last = next((call.message for call in reversed(self.calls) if call.message is not None), None)
        if last is None:
            return
        fingerprints = [_fingerprint(message) for message in reversed(completion)]
        if (reply := _fingerprint(self.messages[last])) in fingerprints:
            self.extend(completion[len(completion) - fingerprints.index(reply) :], last)

    def add_step(self, step: dict[str, Any], model: str | None) -> None:
        """Add one `{prompt, completion, response, tokens}` of a trajectory."""
        response = take_dict(step, "response")
        answer = take_dict(response, "message")
        reason = text(answer.pop("finish_reason", None)) or text(response.pop("finish_reason", None))
        choice = as_dict(next(iter(as_list(response.get("choices"))), None))  # up to 0.1.8, OpenAI's own response
        copies = [take_dict(holder, "tokens") for holder in (step, answer, response)]
        tokens = copies[2] | copies[1] | copies[0]

        asked = self.extend(messages_of(step.pop("prompt", None)))
        replies = messages_of(step.pop("completion", None) or (answer and {"role": "assistant"} | answer), sampled=True)
        call = Call(model=model, finish_reason=reason or text(choice.get("finish_reason")), usage=take_usage(response))
        if call.usage and not call.usage.reasoning_tokens:  # v0 writes 0 where the server did not say
            call.usage.reasoning_tokens = None
        if replies:
            call.message = self.extend(replies, asked, reuse=False)
            self._add_tokens(call, replies[-1], tokens)

        served = text(response.pop("model", None))
        call.model = model or served
        if served != call.model and served:
            step["served_model"] = served
        response["message"] = {name: value for name, value in answer.items() if name not in _SAID_ELSEWHERE}
        response["message"] = leftovers(response["message"], _OFTEN_EMPTY)
        call.source = leftovers(step | {"response": leftovers(response, _OFTEN_EMPTY), "tokens": tokens}, _OFTEN_EMPTY)
        self.calls.append(call)

    def _add_tokens(self, call: Call, reply: Message, tokens: dict[str, Any]) -> None:
        reply.token_ids = as_list(tokens.pop("completion_ids", None)) or None
        reply.logprobs = as_list(tokens.pop("completion_logprobs", None)) or None
        if prompt := as_list(tokens.pop("prompt_ids", None)):
            self._context.add(call, prompt, reply.token_ids or [])
        # The usual masks say nothing, and the prompt's would grow with the square of the turns.
        if not any(as_list(tokens.get("prompt_mask"))):
            tokens.pop("prompt_mask", None)
        if all(as_list(tokens.get("completion_mask"))):
            tokens.pop("completion_mask", None)
        for name in [name for name, value in tokens.items() if value is None]:
            del tokens[name]
