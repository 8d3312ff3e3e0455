"""Write an episode as the record that verifiers 0.4.0 loads.

That loader is strict, and has no place for some of what we hold. Whatever would not come back from the converter as it
is goes under the key `runreg`, which verifiers ignores.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from math import isfinite
from typing import Any

from ....layout.values import as_dict, as_list, same
from ...errors import InputError
from ...records import (
    ASSISTANT_ROLES,
    NO_PARENT,
    Call,
    Episode,
    Failure,
    Message,
    MessagePart,
    Record,
    Run,
    Task,
    Trace,
    Usage,
    is_reply,
    reasoning_in,
    weighted_sum,
)
from .convert import v1_episode, v1_task
from .v1 import EPISODE_FIELDS, EPISODE_REWARD, SANDBOX
from .v1_trace import TRACE_FIELDS, TRUNCATING_STOPS
from .values import OURS, count, is_number, text

FORMAT = "0.4.0"
_FINISH_REASONS = ("stop", "length", "tool_calls")
_TASK_FIELDS = (*SANDBOX, "idx", "id", "prompt", "system_prompt", "answer")


def episode_record(episode: Episode, run: Run) -> dict[str, Any]:
    """The episode is stamped, and its images are inline."""
    task = _task(episode.task)
    is_ok, own_error = episode.status == "ok", episode.error not in [trace.error for trace in episode.traces]
    traces = [_trace(trace, task) for trace in episode.traces]
    record = _without_none(
        id=episode.id,
        env={"id": (episode.env and episode.env.id) or ""},
        task=task,
        group=episode.group_id and {"id": episode.group_id},
        run={"type": "eval", "id": run.id, "name": run.experiment},  # `train` would need a training step
        ok=is_ok,
        errors=[_error(episode.error)] if episode.error and own_error else [],
        traces=traces,
    )
    _share_own_reward(episode, record)
    ours: dict[str, Any] = {"model": episode.model}
    record[OURS] = ours
    back = v1_episode(record)
    ours |= _lost(episode, back, (name for name in EPISODE_FIELDS if name != "env" or episode.env != run.env))
    ours["task"] = _lost(episode.task, back.task, Task.model_fields)
    for trace, returned, fields in zip(episode.traces, back.traces, traces, strict=False):
        if lost := _lost(trace, returned, sorted(TRACE_FIELDS)):
            fields[OURS] = lost
    return record


def _lost(given: Record, returned: Record, names: Iterable[str]) -> dict[str, Any]:
    before, after = given.to_dict(), returned.to_dict()
    return {name: before.get(name) for name in names if not same(before.get(name), after.get(name))}


def _share_own_reward(episode: Episode, record: dict[str, Any]) -> None:
    """verifiers scores traces alone. Adding the episode's own reward to each that counts gives the same mean."""
    if (own := weighted_sum(episode.rewards, episode.weights)) is None:
        return
    if not episode.traces:
        record["traces"].append(_trace(Trace(id=f"{episode.id}-score"), record["task"]) | {OURS: {"stand_in": True}})
    pairs = list(zip(episode.traces or [Trace()], record["traces"], strict=True))
    counted = [pair for pair in pairs if pair[0].agent.trainable] or pairs
    for _, fields in [pair for pair in counted if pair[0].reward is not None] or counted:
        fields["rewards"][EPISODE_REWARD] = {"score": _number(own), "weight": 1.0}


def _without_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _number(value: float | None) -> float | str | None:
    """JSON has no NaN, but the loader takes it as text."""
    return value if value is None or isfinite(value) else json.dumps(value)


def _seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0.0


def _error(failure: Failure) -> dict[str, Any]:
    return _without_none(
        type=failure.type or "Error",
        message=failure.message,
        status_code=failure.status_code,
        traceback=failure.traceback,
    )


def _task(task: Task) -> dict[str, Any]:
    source = task.source or {}
    custom = {
        name: value
        for name, value in (task.data or {}).items()
        if name not in _TASK_FIELDS and (name not in ("name", "description") or isinstance(value, str))
    }
    data = _without_none(
        idx=count(source.get("idx", source.get("example_id"))),
        id=task.id or None,
        prompt=[each for item in task.prompt for each in _messages(item)]
        if isinstance(task.prompt, list)
        else task.prompt,
        system_prompt=task.system_prompt,
        answer=task.answer,
    )
    return _without_none(
        type=text(source.get("type")) or "Task",
        data=data | custom,
        key=text(source.get("key")) or task.id or None,
        hash=text(source.get("hash")),
    )


def _own_task(source: dict[str, Any]) -> dict[str, Any] | None:
    """A judge's task. One that cannot be read stays in the trace's source alone."""
    if as_dict(source.get("task")).keys() & {"data", "idx"}:
        with suppress(InputError):
            return _task(v1_task(source["task"]))
    return None


def _block(part: MessagePart) -> dict[str, Any] | None:
    """Write a part of a message's content. verifiers knows only text and images."""
    if part.type == "image":
        return (
            {"type": "image_url", "image_url": {"url": part.url}} if part.url else {"type": "text", "text": "[image]"}
        )
    if part.type == "other":
        return {"type": "text", "text": part.to_text()}
    return {"type": "text", "text": part.text} if part.type == "text" or part.type == "refusal" else None


def _content(parts: Sequence[MessagePart], *, is_list: bool) -> str | list[dict[str, Any]]:
    blocks = list(filter(None, map(_block, parts)))
    if is_list or any("text" not in block for block in blocks):
        return blocks
    return "\n".join(block["text"] for block in blocks)


def _messages(message: Message) -> list[dict[str, Any]]:
    """Write a message as verifiers' messages, among which each tool result is a message of its own."""
    written: list[dict[str, Any]] = []
    for is_result, group in groupby(message.parts(), lambda part: part.type == "tool_result"):
        parts = list(group)
        if not is_result:
            written.append(_said(message, parts))
        for result in (part for part in parts if part.type == "tool_result"):
            content = _content(result.parts, is_list=result.raw is None and isinstance(message.content, list))
            written.append(
                _without_none(role="tool", tool_call_id=result.call_id or "", content=content, name=result.name)
            )
    return written or [_said(message, [])]


def _said(message: Message, parts: list[MessagePart]) -> dict[str, Any]:
    if message.role not in ASSISTANT_ROLES:
        content = _content(parts, is_list=isinstance(message.content, list))
        return {"role": "system" if message.role in ("system", "developer") else "user", "content": content}
    said = "\n".join(part.text for part in parts if (part.type == "text" or part.type == "refusal") and part.text)
    calls = [
        {"id": part.id or "", "name": part.name or "", "arguments": part.arguments or ""}
        for part in parts
        if part.type == "tool_call"
    ]
    return _without_none(
        role="assistant",
        content=said or (None if message.content is None else ""),
        reasoning_content=reasoning_in(parts),
        tool_calls=calls or None,
    )


def _split(trace: Trace) -> tuple[Trace, list[dict[str, Any]]]:
    """Return verifiers' messages, and a copy of the trace with one message in place of each.

    Of the messages that one message becomes, the last holds the tokens, and the calls and children point to the last.
    """
    written: list[dict[str, Any]] = []
    messages: list[Message] = []
    last: list[int] = []
    for message, parent in zip(trace.messages, trace.parents(), strict=True):
        own = _messages(message)
        for number, fields in enumerate(own):
            follows = None if number else NO_PARENT if parent is None else last[parent]
            kept = message if number == len(own) - 1 else Message(role=fields["role"], sampled=message.sampled)
            messages.append(kept.model_copy(update={"role": fields["role"], "parent": follows}))
        written += own
        last.append(len(messages) - 1)
    calls = [
        call if call.message is None else call.model_copy(update={"message": last[call.message]})
        for call in trace.calls
    ]
    return trace.model_copy(update={"messages": messages, "calls": calls}), written


def _nodes(trace: Trace, written: list[dict[str, Any]]) -> list[dict[str, Any]]:
    kept, nodes = as_list(as_dict(trace.source).get("nodes")), list[dict[str, Any]]()
    for position, (message, parent) in enumerate(zip(trace.messages, trace.parents(), strict=True)):
        theirs = as_dict(kept[position]) if position < len(kept) else {}
        has_logprobs = message.logprobs and None not in message.logprobs
        node = _without_none(
            parent=parent,
            message=written[position],
            sampled=is_reply(message),
            timestamp=theirs.get("timestamp", _seconds(trace.started_at)),
            token_ids=theirs.get("token_ids"),
            mask=theirs.get("mask"),
            logprobs=[_number(value) for value in message.logprobs or ()] if has_logprobs else None,
        )
        nodes.append(node)
    if not any("token_ids" in node for node in nodes):
        _add_tokens(trace, nodes)
    return nodes


def _add_tokens(trace: Trace, nodes: list[dict[str, Any]]) -> None:
    """Each reply's node takes all the tokens that its call added to the branch, if it only added."""
    parents = trace.parents()
    for position, call in enumerate(trace.calls):
        if call.message is None or (prompt := trace.prompt_token_ids(position)) is None:
            continue
        earlier, above = list[int](), parents[call.message]
        while above is not None:
            earlier[:0] = nodes[above].get("token_ids", ())
            above = parents[above]
        if prompt[: len(earlier)] == earlier:
            new, reply = prompt[len(earlier) :], trace.messages[call.message].token_ids or []
            nodes[call.message] |= {"token_ids": new + reply, "mask": [False] * len(new) + [True] * len(reply)}


def _usage(usage: Usage | None) -> dict[str, Any] | None:
    if usage is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    cached = usage.cached_input_tokens and min(usage.cached_input_tokens, usage.input_tokens)
    return _without_none(
        prompt_tokens=usage.input_tokens - (cached or 0),
        completion_tokens=usage.output_tokens,
        cached_input_tokens=cached,
        reasoning_tokens=usage.reasoning_tokens,
        cost=_number(usage.cost),
    )


def _calls(trace: Trace) -> list[dict[str, Any]]:
    """verifiers knows usage and finish reasons only by call, so the last one carries those of the whole trace."""
    calls = [call.model_copy() for call in trace.calls]
    if not calls and (trace.usage or trace.finish_reason):
        replies = [position for position, message in enumerate(trace.messages) if message.role == "assistant"]
        calls.append(Call(model=trace.agent.model, message=max(replies, default=None)))
    if last := next((call for call in reversed(calls) if call.error is None), None):
        last.finish_reason = last.finish_reason or trace.finish_reason
        if not any(call.usage for call in calls):
            last.usage = trace.usage
    return [
        _without_none(
            node=call.message,
            model=call.model,
            finish_reason=call.finish_reason if call.finish_reason in _FINISH_REASONS else None,
            usage=_usage(call.usage),
            time={
                "start": _seconds(call.started_at),
                "end": 0.0 if call.seconds is None else _number(_seconds(call.started_at) + call.seconds),
            },
            error=call.error and _error(call.error),
        )
        for call in calls
    ]


def _tools(trace: Trace) -> list[dict[str, Any]]:
    tools = (as_dict(tool.get("function")) or tool for tool in trace.tools or ())
    return [
        _without_none(**tool | {"name": text(tool.get("name")) or "", "description": text(tool.get("description"))})
        for tool in tools
    ]


def _timing(trace: Trace) -> dict[str, Any]:
    theirs = as_dict(as_dict(trace.source).get("timing"))
    if is_number(theirs.get("start")):
        return {"agent" if name == "generation" else name: span for name, span in theirs.items()}
    start = _seconds(trace.started_at)
    return {"start": start, "agent": {"start": start, "end": _seconds(trace.finished_at) if start else 0.0}}


def _stop_condition(trace: Trace, calls: list[dict[str, Any]]) -> str | None:
    """verifiers works truncation out from this and from the last reply."""
    last = next((call.get("finish_reason") for call in reversed(calls) if "error" not in call), None)
    is_unsaid = trace.is_truncated and last != "length" and trace.stop_condition not in TRUNCATING_STOPS
    return "max_output_tokens" if is_unsaid else trace.stop_condition


def _trace(trace: Trace, task: dict[str, Any]) -> dict[str, Any]:
    trace, written = _split(trace)
    source, agent, calls = trace.source or {}, trace.agent, _calls(trace)
    rewards = {
        name: None if score is None else {"score": _number(score), "weight": _number(trace.weights.get(name, 1.0))}
        for name, score in trace.rewards.items()
    }
    return _without_none(
        version=1,
        id=trace.id,
        verifiers={"version": text(as_dict(source.get("verifiers")).get("version")) or FORMAT},
        task=_own_task(source) or task,
        agent={
            "config": _without_none(model=agent.model, sampling=agent.sampling),
            "name": agent.name,
            "trainable": agent.trainable,
        },
        tools=_tools(trace),
        nodes=_nodes(trace, written),
        calls=calls,
        rewards=rewards,
        metrics={name: _number(value) for name, value in trace.metrics.items()},
        info=trace.info,
        is_completed=True,
        ok=trace.error is None,
        stop_condition=_stop_condition(trace, calls),
        errors=[_error(trace.error)] if trace.error else [],
        timing=_timing(trace),
    )
