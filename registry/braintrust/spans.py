"""Turn an episode into Braintrust rows: a root span, a child for each trace, and below that one for each model call."""

import hashlib
import math
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from datetime import datetime
from itertools import chain
from typing import Any

from ...layout import codec
from ..records import (
    REFERENCE,
    Call,
    Episode,
    Failure,
    MessagePart,
    Run,
    Scores,
    Secrets,
    TextPart,
    Trace,
    Usage,
    answers_in,
    openai_messages,
    parts_of,
    question_in,
    reasoning_in,
)
from .client import RUN_KEY
from .encoding import MAX_EXACT_INTEGER

Row = dict[str, Any]

TOTAL = "reward"
# Each call repeats the conversation so far, so without a bound a long trace would upload its length squared.
PROMPT_BYTES = 256 * 2**10
_OWN_METRICS = frozenset(
    {"start", "end", "tokens", "prompt_tokens", "completion_tokens", "prompt_cached_tokens"}
    | {"completion_reasoning_tokens", "estimated_cost"}
)


def row_ids(episode: Episode) -> Iterator[str]:
    """Yield the ids of the episode's rows. They are unique, since no episode's id holds a slash."""
    yield episode.id
    for number, trace in enumerate(episode.traces):
        yield f"{episode.id}/{number}"
        yield from (f"{episode.id}/{number}/{position}" for position in range(len(trace.calls)))


def episode_rows(run: Run, episode: Episode, secrets: Secrets) -> Iterator[Row]:
    """Yield the episode's rows. The same episode always gives the same rows and ids, so a push can be repeated."""
    # `clean_config` remembers what it takes out, and one episode's finds must not pile up for the next.
    secrets = deepcopy(secrets)
    shared = {
        "root_span_id": _hash(episode.id, 32),
        "created": (episode.started_at or episode.finished_at or run.started_at).isoformat(),
    }
    for row_id, row in zip(row_ids(episode), _bodies(run, episode, secrets), strict=True):
        parent = row_id.rpartition("/")[0]
        place = {"id": row_id, "span_id": _hash(row_id, 16), "span_parents": [_hash(parent, 16)] if parent else None}
        yield _known(place | shared | row | {"metadata": _known(row["metadata"])})


def _hash(row_id: str, digits: int) -> str:
    return hashlib.sha256(row_id.encode()).hexdigest()[-digits:]


def _known(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _bodies(run: Run, episode: Episode, secrets: Secrets) -> Iterator[Row]:
    counted = [trace for trace in episode.traces if trace.agent.trainable] or episode.traces
    yield _root(run, episode, counted, secrets)
    for trace in episode.traces:
        messages = [_chat(message.to_dict()) for message in trace.messages]
        yield _trace(trace, messages, any(trace is other for other in counted), secrets)
        parents, sizes = trace.parents(), [len(codec.dumps(message)) for message in messages]
        for call in trace.calls:
            yield _call(trace, call, messages, parents, sizes, secrets)


def _root(run: Run, episode: Episode, counted: list[Trace], secrets: Secrets) -> Row:
    task = episode.task
    replies = (message for trace in counted for message in reversed(answers_in(trace)))
    reply = next(replies, None)
    row = {
        "span_attributes": {"name": task.id, "type": "eval"},
        # Braintrust pairs the rows of two experiments by equal input, so nothing of the run may enter it.
        "input": _known({"task": task.id, "prompt": _prompt(episode)}),
        "output": reply and (reply.text or _one_or_all(_chat(reply.to_dict()))),
        "expected": task.answer,
        "error": _error(episode.error, secrets) or ("unknown error" if episode.status == "error" else None),
        "metrics": _times(episode.started_at, episode.finished_at),
        "metadata": {
            RUN_KEY: run.id,
            "episode_id": episode.id,
            "revision": episode.revision,
            "task_id": task.id,
            "task_hash": task.hash,
            "rollout": episode.rollout,
            "step": episode.step,
            "group_id": episode.group_id,
            "model": episode.model,
            "env_id": episode.env and episode.env.id,
            "status": episode.status,
            "dir": episode.dir,
            "weights": episode.weights or None,
            "artifacts": [artifact.name for artifact in episode.artifacts] or None,
            **secrets.clean_config({"task_data": task.data, "result": episode.result, "info": episode.info or None}),
        },
    }
    return _with_scores(row, _named_rewards(episode, counted) | {TOTAL: episode.reward}, episode.metrics)


def _named_rewards(episode: Episode, counted: list[Trace]) -> Scores:
    """Return the named score of each reward that is part of the episode's total. Other rewards stay on their traces."""
    named = episode.named_scores("reward")
    of_traces = {name: score for trace in counted for name, score in trace.rewards.items() if score is not None}
    # With no finite value to take the mean of, the metadata still shows the NaN or the infinity.
    parts: Scores = {name: score if named[name] is None else named[name] for name, score in of_traces.items()}
    parts.pop(TOTAL, None)
    for name, score in episode.rewards.items():
        parts[f"episode/{name}" if name in (TOTAL, *of_traces) else name] = score
    return parts


def _prompt(episode: Episode) -> Any:
    prompt = episode.task.prompt
    if isinstance(prompt, str):
        return prompt
    asked = [row for message in question_in(episode.task, episode.traces) for row in _chat(message)]
    return asked[0].get("content") if len(asked) == 1 else asked or None


def _trace(trace: Trace, messages: list[list[Row]], is_counted: bool, secrets: Secrets) -> Row:
    shown = len(trace.prompt())
    # Braintrust adds up the tokens of all spans, so they stand on the calls or on the trace, never on both.
    tokens = {} if any(call.usage for call in trace.calls) else _tokens(trace.usage)
    row = {
        "span_attributes": {"name": trace.agent.name, "type": "task"},
        "input": list(chain(*messages[:shown])),
        "output": list(chain(*messages[shown:])),
        "error": _error(trace.error, secrets),
        "metrics": _times(trace.started_at, trace.finished_at) | tokens,
        "metadata": {
            "trace_id": trace.id,
            "model": trace.agent.model,
            "trainable": trace.agent.trainable,
            "sampling": trace.agent.sampling,
            "tools": trace.tools,
            "usage": trace.usage and trace.usage.to_dict(),
            "weights": trace.weights or None,
            "finish_reason": trace.finish_reason,
            "stop_condition": trace.stop_condition,
            "is_truncated": trace.is_truncated,
            "parents": trace.parents() if any(message.parent is not None for message in trace.messages) else None,
            "info": secrets.clean_config(trace.info) or None,
        },
    }
    # It also averages the scores of one name over all spans, so what would move the root's gets another name.
    rewards = {
        name if is_counted and name != TOTAL else f"{trace.agent.name}/{name}": score
        for name, score in trace.rewards.items()
    }
    return _with_scores(row, rewards, trace.metrics)


def _call(
    trace: Trace, call: Call, messages: list[list[Row]], parents: list[int | None], sizes: list[int], secrets: Secrets
) -> Row:
    prompt: list[Row] = []
    position, room = None if call.message is None else parents[call.message], PROMPT_BYTES
    while position is not None and (not prompt or sizes[position] <= room):
        prompt += reversed(messages[position])
        position, room = parents[position], room - sizes[position]
    metrics = _times(call.started_at, None) | _tokens(call.usage)
    if call.started_at and call.seconds is not None and math.isfinite(call.seconds):
        metrics["end"] = metrics["start"] + call.seconds
    model = call.model or trace.agent.model
    return {
        "span_attributes": {"name": model or "model call", "type": "llm"},
        "input": prompt[::-1] or None,
        "output": None if call.message is None else _one_or_all(messages[call.message]),
        "error": _error(call.error, secrets),
        "metrics": metrics,
        "metadata": {
            "model": model,
            "finish_reason": call.finish_reason,
            "seconds": call.seconds,
            "retries": call.retries or None,
            "earlier_messages_left_out": position is not None or None,
        },
    }


def _chat(message: dict[str, Any]) -> list[Row]:
    """Write a `Message.to_dict()` in OpenAI's form, which Braintrust shows as a chat, with its reasoning."""
    parts = parts_of(message)
    first, *others = openai_messages(message, list(map(_without_stored_images, parts)))
    return [first | _known({"reasoning": reasoning_in(parts)}), *others]


def _one_or_all(rows: list[Row]) -> Row | list[Row]:
    return rows[0] if len(rows) == 1 else rows


def _without_stored_images(part: MessagePart) -> MessagePart:
    """Replace a stored image with a note, since its reference would show as a broken image."""
    if part.type == "tool_result":
        return replace(part, parts=tuple(map(_without_stored_images, part.parts)))
    if part.type == "image" and isinstance(part.source, str) and (image := REFERENCE.fullmatch(part.source)):
        return TextPart(f"[{image['media_type']} {image['sha256']}, not uploaded]")
    return part


def _error(failure: Failure | None, secrets: Secrets) -> str | None:
    return failure and secrets.clean_message(str(failure))


def _times(start: datetime | None, end: datetime | None) -> dict[str, float]:
    return _known({"start": start and start.timestamp(), "end": start and end and end.timestamp()})


def _tokens(usage: Usage | None) -> dict[str, float]:
    if usage is None:
        return {}
    sent, received = usage.input_tokens, usage.output_tokens
    figures = {
        "prompt_tokens": sent,
        "completion_tokens": received,
        "tokens": None if sent is None or received is None else sent + received,
        "prompt_cached_tokens": usage.cached_input_tokens,
        "prompt_cache_creation_tokens": usage.cache_write_tokens,
        "completion_reasoning_tokens": usage.reasoning_tokens,
        "estimated_cost": usage.cost,
    }
    return {name: figure for name, figure in _known(figures).items() if abs(figure) <= MAX_EXACT_INTEGER}


def is_score(value: float | None) -> bool:
    return value is None or 0 <= value <= 1


def _with_scores(row: Row, rewards: Scores, metrics: Scores) -> Row:
    """Add each figure where Braintrust accepts it: 0 to 1 as a score, else finite as a metric, else as metadata."""
    scores = {name: score for name, score in rewards.items() if is_score(score) and score is not None}
    numbers = [("reward", name, score) for name, score in rewards.items() if not is_score(score)]
    numbers += (("metric", name, value) for name, value in metrics.items())
    used = set(_OWN_METRICS)
    for kind, given, value in numbers:
        name = f"{kind}/{given}" if given in used else given
        used.add(name)
        if value is not None:
            (row["metrics"] if math.isfinite(value) else row["metadata"].setdefault("not_finite", {}))[name] = value
    return row | {"scores": scores or None}
