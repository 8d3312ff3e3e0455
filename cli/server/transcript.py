"""Lay a trace out for reading: its branches, and each tool's result under its call."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ...layout import codec
from ...layout.values import as_dict, plain
from ...registry import Call, Episode, InputError, Message, Trace
from ...registry.queries import Artifacts, Reader, find_episode_fields, find_open_episode
from ...registry.records import (
    ASSISTANT_ROLES,
    REFERENCE,
    MessagePart,
    ToolResultPart,
    parts_of,
    tool_uses,
    unread_extra,
    without_error_flags,
)
from .blocks import Block, Parts, citations, without

LONG_EPISODE = 60
OPENING = 20
"""Of an episode with more than `LONG_EPISODE` messages, the page first shows so many of each trace."""

_Place = tuple[int, int]
"""The position of a message in its branch, and of a part in that message."""


@dataclass
class Turn:
    """A message, or one tool's result within it."""

    position: int
    role: str
    name: str | None = None
    blocks: list[Block] = field(default_factory=list[Block])
    rest: dict[str, Any] = field(default_factory=dict[str, Any])
    has_anchor: bool = False
    """Whether links to the message lead here, since it may be shown in several pieces."""
    calls: list[Call] = field(default_factory=list[Call])
    is_given: bool = False
    is_error: bool = False
    is_truncated: bool = False


@dataclass(frozen=True)
class Invocation:
    id: str | None
    name: str | None
    arguments: Any
    """An object where they parse as one, else the text as it came."""
    result: Turn | None


@dataclass(frozen=True)
class Branch:
    after: int | None
    """The position of the message that this branch continues. None if it starts a conversation."""
    turns: list[Turn]


class Transcripts:
    """An episode's traces, laid out for the templates. `elsewhere` and `bucket` are those of its `Artifacts`."""

    def __init__(self, episode: Episode, artifacts: Artifacts, left_out: Sequence[int] = ()) -> None:
        self.episode = episode
        self.left_out = left_out or [0] * len(episode.traces)
        self.is_whole = not any(left_out)
        self.elsewhere = artifacts.elsewhere if episode.artifacts else None
        self.bucket = artifacts.bucket if episode.artifacts else None
        parts = Parts(episode.artifacts, self.elsewhere)
        self.traces = [(trace, _branches(trace, parts, is_whole=self.is_whole)) for trace in episode.traces]
        # Where the first agent was never asked, only the task says what it would have been.
        self.has_started = any(trace.messages for trace in episode.traces[:1])
        self.prompt = _branches(Trace(messages=_task_messages(episode)), parts, is_whole=True)
        self.other_images = parts.unshown_images()

    @classmethod
    def load(cls, reader: Reader, episode_id: str, *, whole: bool) -> Self:
        """Read an episode. Unless it is open or must be `whole`, a long one is cut, and `left_out` says by how much."""
        with reader.store.read() as connection:
            still_open = find_open_episode(connection, episode_id)
            fields = {} if still_open else find_episode_fields(connection, episode_id)
        if still_open:
            return cls(still_open.episode, Artifacts(reader.store, reader.get_run(still_open.run_id)))
        left_out = [] if whole else _cut(fields)
        artifacts = Artifacts(reader.store, reader.get_run(fields["run"]["id"]))
        return cls(Episode.from_dict(fields), artifacts, left_out)


def _task_messages(episode: Episode) -> list[Message]:
    """Return the task's own messages, or none if the first trace opens with all that they hold."""
    messages, system = episode.task.messages(), episode.task.system_prompt
    if system and messages[0].text != system:
        messages.insert(0, Message(role="system", content=system))
    opening = episode.traces[0].messages[: len(messages) + 1] if episode.traces else []
    unsaid = {"parent": None, "sampled": None, "token_ids": None, "logprobs": None}
    said = [
        form
        for item in opening
        for form in (item.model_copy(update=unsaid), Message(role=item.role, content=item.text))
    ]
    return [] if all(message in said for message in messages) else messages


def _cut(episode: dict[str, Any]) -> list[int]:
    traces = episode["traces"]
    sizes = [len(trace["messages"]) for trace in traces]
    if sum(sizes) <= LONG_EPISODE or max(sizes) <= OPENING:
        return []
    for trace in traces:
        del trace["messages"][OPENING:]
        trace["calls"] = [call for call in trace["calls"] if call.get("message", 0) < OPENING]
    kept = codec.dumps([episode["task"], *(trace["messages"] for trace in traces)]).decode()
    shown = {found["sha256"] for found in REFERENCE.finditer(kept)}
    episode["artifacts"] = [item for item in episode["artifacts"] if item["sha256"] in shown]
    return [max(size - OPENING, 0) for size in sizes]


def _branches(trace: Trace, parts: Parts, *, is_whole: bool) -> list[Branch]:
    """Split a trace into branches. Each message appears once, depth first, so that a branch reads unbroken."""
    parents = trace.parents()
    children: defaultdict[int | None, list[int]] = defaultdict(list)
    for position, parent in enumerate(parents):
        children[parent].append(position)
    runs: list[list[int]] = []
    waiting = children[None][::-1]
    while waiting:
        position = waiting.pop()
        if not runs or parents[position] != runs[-1][-1]:
            runs.append([])
        runs[-1].append(position)
        waiting += children[position][::-1]
    layout = _Layout(trace, parts, is_whole=is_whole)
    return [Branch(parents[positions[0]], list(layout.turns(positions))) for positions in runs]


class _Layout:
    def __init__(self, trace: Trace, parts: Parts, *, is_whole: bool) -> None:
        self._messages = trace.messages
        self._parts = parts
        self._tools: dict[str | None, str | None] = {}
        self._calls: defaultdict[int | None, list[Call]] = defaultdict(list)
        for call in trace.calls:
            self._calls[call.message].append(call)
        self._truncated = {call.message for call in trace.calls if call.finish_reason == "length"}
        if trace.is_truncated and is_whole and not self._truncated:
            replies = [at for at, message in enumerate(trace.messages) if message.role in ASSISTANT_ROLES]
            self._truncated = set(replies[-1:])

    def turns(self, positions: list[int]) -> Iterator[Turn]:
        """Yield the turns of one branch. A result whose call is in another branch stands by itself."""
        messages = [self._messages[position].to_dict() for position in positions]
        parts = list(map(parts_of, messages))
        result_places: dict[_Place, _Place] = {}  # by the place of the call
        names: dict[_Place, str | None] = {}  # of the tools, by the place of the result
        for use in tool_uses(messages, repeats=True):
            if use.call.id:
                self._tools[use.call.id] = use.call.name
            if use.result:
                result_places[use.message, use.part] = use.result[:2]
                names[use.result[:2]] = use.call.name
        results = {
            (at, index): self._result(positions[at], part, names.get((at, index)) or self._tools.get(part.call_id))
            for at, own in enumerate(parts)
            for index, part in enumerate(own)
            if part.type == "tool_result"
        }
        for at, position in enumerate(positions):
            message = self._messages[position]
            turn, own_results, unpaired = Turn(position, message.role, message.name), list[Turn](), list[Turn]()
            for index, part in enumerate(parts[at]):
                if part.type != "tool_result":
                    place = result_places.get((at, index))
                    turn.blocks += self._blocks(part, results[place] if place else None)
                    continue
                own_results.append(result := results[at, index])
                if (at, index) not in names:
                    result.rest |= {"call id": part.call_id} if part.call_id else {}
                    unpaired.append(result)
            turn.blocks += citations(message.extra)
            is_shown = bool(turn.blocks) or not own_results
            self._describe(turn if is_shown else own_results[0], messages[at])
            yield from unpaired
            yield from [turn] if is_shown else []

    def _result(self, position: int, result: ToolResultPart, called: str | None) -> Turn:
        blocks = [block for part in result.parts for block in self._parts.of_part(part)]
        rest = as_dict(without(result.raw, result.content, result.call_id, result.name))
        return Turn(
            position, "tool", result.name or called, blocks, without_error_flags(rest), is_error=result.is_error
        )

    def _blocks(self, part: MessagePart, result: Turn | None) -> list[Block]:
        if part.type != "tool_call":
            return list(self._parts.of_part(part))
        arguments = _arguments(part.arguments)
        rest = without(part.raw, part.id, part.name, part.arguments, arguments)
        return [Block("call", Invocation(part.id, part.name, arguments, result), rest=rest)]

    def _describe(self, turn: Turn, stored: dict[str, Any]) -> None:
        """Give one of a message's turns what belongs to the message as a whole."""
        message = self._messages[turn.position]
        turn.has_anchor, turn.calls = True, self._calls[turn.position]
        turn.is_given = message.role in ASSISTANT_ROLES and message.sampled is False
        turn.is_truncated = turn.position in self._truncated
        turn.rest |= unread_extra(stored)
        if message.name not in (None, turn.name):
            turn.rest["name"] = message.name
        if message.tool_call_id and message.tool_call_id not in self._tools:
            turn.rest["call id"] = message.tool_call_id


def _arguments(text: str | None) -> Any:
    try:
        parsed = plain(json.loads(text or "{}"))
    except (ValueError, RecursionError, InputError):
        return text
    return parsed if parsed == {} or as_dict(parsed) else text
