"""Turn episodes into conversations to fine-tune on, in OpenAI's chat form."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from ...errors import NotFoundError, StorageError
from ...queries import Reader
from ...records import Episode, Message, Trace, inline_images, is_reply, openai_conversation, weighted_sum


def _reward(episode: Episode, trace: Trace) -> float | None:
    """Add the episode's own reward to the trace's, since a harness's verdict stands on the episode."""
    own = weighted_sum(episode.rewards, episode.weights)
    return own if trace.reward is None else trace.reward + (own or 0.0)


def conversations(
    registry: Reader,
    episode: Episode,
    is_wanted: Callable[[float | None], bool],
    on_left_out: Callable[[str], None],
) -> Iterator[dict[str, Any]]:
    """Yield one for each branch of each trainable trace that has no error, and whose reward is wanted."""
    if episode.status != "ok":
        return

    @cache
    def image(sha256: str) -> bytes:
        name = next((artifact.name for artifact in episode.artifacts if artifact.sha256 == sha256), None)
        if name is None:
            raise NotFoundError(f"The episode has no image {sha256}.")
        return registry.read_artifact(episode.id, name)

    for trace in episode.traces:
        if not trace.agent.trainable or trace.error or not is_wanted(_reward(episode, trace)):
            continue
        tools = {"tools": [_tool(tool) for tool in trace.tools]} if trace.tools else {}
        for branch in filter(None, map(_up_to_last_answer, trace.branches())):
            try:
                yield {"messages": _messages(inline_images(branch, image)), **tools}
            except (NotFoundError, StorageError) as error:
                on_left_out(f"A conversation of the trace {trace.id} lacks an image. {error}")


def _up_to_last_answer(branch: list[Message]) -> list[Message]:
    """Drop the messages after the model's last answer, from which nothing is learnt."""
    return branch[: max((position + 1 for position, message in enumerate(branch) if is_reply(message)), default=0)]


def _messages(branch: list[Message]) -> list[dict[str, Any]]:
    """Write a branch in OpenAI's form. A few-shot example has the weight 0, so that no model is trained on it."""
    converted = openai_conversation([message.to_dict() for message in branch])
    rows = [
        row | {"weight": 0} if row["role"] == "assistant" and not is_reply(message) else row
        for message, own in zip(branch, converted, strict=True)
        for row in own
    ]
    while rows and rows[-1]["role"] == "tool":  # the last answer ended on the result of a tool that the provider ran
        rows.pop()
    return rows


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    """Wrap a bare function as OpenAI does. verifiers, among others, leaves the wrapper out."""
    if "function" in tool or tool.get("type", "function") != "function":
        return tool
    described = {key: value for key, value in tool.items() if key != "type" and value is not None}
    return {"type": "function", "function": described}
