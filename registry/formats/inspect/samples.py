"""Turn a sample into an episode: a trace for the policy, and one for each grader or other agent that it called."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Any

from ....layout.values import as_dict, as_list
from ...records import NO_PARENT
from ..foreign import digest
from .billing import Billing
from .messages import Fields, message, resolved, said
from .replies import Exchange, Said, locate
from .scores import given_scores, numbers
from .usage import less, tokens, usage_of

INVALIDATED = "invalidated"
_POLICY = "agent"
_FINISH_REASONS = {"max_tokens": "length", "model_length": "length", "unknown": None}
_EXCEPTION = re.compile(r"""(\w++)\(('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")?\)""")
_KEPT = ("uuid", "description", "limit", "store", "sandbox", "files", "invalidation", "model_usage")


@dataclass(frozen=True)
class Context:
    """What a log's header says about all its samples."""

    model: str
    sampling: Fields
    zone: tzinfo
    """That of times which name none."""
    billing: Billing
    reward: str | None = None

    def time(self, text: str | None) -> datetime | None:
        moment = datetime.fromisoformat(text) if text else None
        return moment and (moment if moment.tzinfo else moment.replace(tzinfo=self.zone))


def events_of(sample: Fields) -> list[Fields]:
    return as_list(sample.get("events") or as_dict(sample.get("transcript")).get("events"))


def started(sample: Fields) -> str | None:
    return sample.get("started_at") or next((event.get("timestamp") for event in events_of(sample)), None)


def _model_events(events: Iterable[Fields], scorer: str | None = None) -> Iterator[tuple[Fields, str | None]]:
    """Yield each model call with the scorer that made it. Newer logs nest spans, and older ones have steps."""
    spans: dict[str, str | None] = {}
    for event in events:
        kind, within = event["event"], spans.get(event.get("span_id", "")) or scorer
        if kind == "span_begin":
            is_scorer = event.get("type") in ("scorer", "scorers")
            spans[event["id"]] = event["name"] if is_scorer else spans.get(event.get("parent_id", ""))
        elif kind == "step" and event.get("type") == "scorer":
            scorer = event["name"] if event["action"] == "begin" else None
        elif kind == "model":
            yield event, within or ("scorer" if event.get("origin") == "scorer" else None)
        elif kind in ("tool", "subtask"):
            yield from _model_events(as_list(event.get("events")), within)


def _call_error(event: Fields) -> str | None:
    return event.get("error") or ("The call did not finish." if event.get("pending") else None)


def _choice(event: Fields) -> Fields:
    """Return a model event's first choice, which is empty if the call failed."""
    choices = as_list(as_dict(event.get("output")).get("choices"))
    return as_dict(choices[0]) if choices and not _call_error(event) else {}


@dataclass
class _Trace:
    messages: list[Fields] = field(default_factory=list[Fields])
    calls: list[Fields] = field(default_factory=list[Fields])
    usage: Fields | None = None
    tools: list[Fields] | None = None
    _positions: dict[tuple[int, str], int] = field(default_factory=dict[tuple[int, str], int])

    def add(self, prompt: Iterable[tuple[str, Fields]], reply: Fields | None) -> int | None:
        """Add a call's conversation where it branches from the earlier ones, and return its reply's position."""
        parent = NO_PARENT
        for key, fields in prompt:
            known = self._positions.get((parent, key))
            parent = self._append(fields, parent) if known is None else known
        return self._append(reply | {"sampled": True}, parent) if reply else None

    def _append(self, fields: Fields, parent: int) -> int:
        self._positions[parent, said(fields)] = position = len(self.messages)
        self.messages.append(fields if parent == position - 1 else fields | {"parent": parent})
        return position

    @property
    def usages(self) -> list[Fields]:
        return [call["usage"] for call in self.calls if call["usage"]]


class _Traces:
    """A sample's traces, by agent and model."""

    def __init__(self, sample: Fields, context: Context) -> None:
        self._context = context
        self._attachments = as_dict(sample.get("attachments") or as_dict(sample.get("transcript")).get("content"))
        self._pool = as_list(as_dict(sample.get("events_data")).get("messages") or sample.get("message_pool"))
        self._converted: dict[int, tuple[str, Fields]] = {}
        given = as_list(sample.get("messages"))
        self.policy = _Trace(list(map(self.message, given)))
        self.all = {(_POLICY, context.model): self.policy}
        conversation = [Said(item.get("id"), fields) for item, fields in zip(given, self.policy.messages, strict=True)]
        for item, fields in zip(given, self.policy.messages, strict=True):
            if item["role"] == "assistant" and item.get("source") == "input":
                fields["sampled"] = False
        events = list(_model_events(events_of(sample)))
        exchanges = {
            number: Exchange(self._prompt_backwards(event), self._said(choice["message"]))
            for number, (event, scorer) in enumerate(events)
            if self._may_be_policy(event, scorer) and (choice := _choice(event))
        }
        positions = locate(conversation, exchanges)
        for number, (event, scorer) in enumerate(events):
            self._add_call(event, scorer, positions.get(number))
        self._add_other_usage({model: usage_of(used) for model, used in as_dict(sample.get("model_usage")).items()})

    def message(self, given: Fields) -> Fields:
        return message(resolved(given, self._attachments))

    def _keyed(self, given: Fields) -> tuple[str, Fields]:
        return said(fields := self.message(given)), fields

    def _prompt(self, event: Fields) -> Iterator[tuple[str, Fields]]:
        if not event.get("input_refs"):
            yield from map(self._keyed, as_list(event.get("input")))
        for start, end in as_list(event.get("input_refs")):
            for index in range(start, min(end, len(self._pool))):
                yield self._converted.get(index) or self._converted.setdefault(index, self._keyed(self._pool[index]))

    def _said(self, given: Fields) -> Said:
        return Said(given.get("id"), self.message(given))

    def _prompt_backwards(self, event: Fields) -> Iterator[Said]:
        if not event.get("input_refs"):
            yield from map(self._said, reversed(as_list(event.get("input"))))
        for start, end in reversed(as_list(event.get("input_refs"))):
            yield from map(self._said, reversed(self._pool[start:end]))

    def _may_be_policy(self, event: Fields, scorer: str | None) -> bool:
        return event["model"] == self._context.model and not scorer and event.get("role") != "grader"

    def _add_call(self, event: Fields, scorer: str | None, position: int | None) -> None:
        """`position` is that of the call's reply in the sample's own conversation, if the reply is there."""
        choice, role, trace = _choice(event), event.get("role"), self.policy
        if position is not None:
            trace.messages[position]["sampled"] = True
        elif choice or role or not self._may_be_policy(event, scorer):
            trace = self.all.setdefault((scorer or role or "subagent", event["model"]), _Trace())
            position = trace.add(self._prompt(event), self.message(choice["message"]) if choice else None)
        if position is not None and (logprobs := as_dict(choice.get("logprobs")).get("content")):
            trace.messages[position]["logprobs"] = [token["logprob"] for token in logprobs]
        if not trace.tools and event.get("tools"):
            definitions = resolved(event["tools"], self._attachments)
            trace.tools = [
                {key: tool.get(key) for key in ("name", "description", "parameters")} for tool in definitions
            ]
        reason = choice.get("stop_reason")
        trace.calls.append(
            {
                "message": position,
                "finish_reason": _FINISH_REASONS.get(reason or "unknown", reason),
                "usage": self._context.billing.usage(event),
                "started_at": self._context.time(event.get("timestamp")),
                "seconds": as_dict(event.get("output")).get("time"),
                "retries": event.get("retries"),
                "error": resolved(_call_error(event), self._attachments),
                "source": self._context.billing.source(event),
            }
        )

    def _add_other_usage(self, by_model: dict[str, Fields]) -> None:
        """Give each model's first trace the tokens that the sample counts beyond those of its logged calls."""
        if tokens(by_model.values()) <= sum(tokens(trace.usages) for trace in self.all.values()):
            return
        for model, whole in by_model.items():
            first, *others = [trace for (_, name), trace in self.all.items() if name == model] or [
                self.all.setdefault(("subagent", model), _Trace())
            ]
            rest = less(whole, [usage for trace in others for usage in trace.usages])
            if tokens([rest]) > tokens(first.usages):
                first.usage = rest | {"service_tier": self._context.billing.tier({"model": model})}


def _failure(error: Fields) -> Fields:
    """Take apart the `repr` of an exception."""
    kind, text = None, error.get("message") or ""
    if found := _EXCEPTION.fullmatch(text):
        with suppress(SyntaxError, ValueError):
            kind, text = found[1], ast.literal_eval(found[2] or "''")
    return {"type": kind, "message": text, "traceback": error.get("traceback") or None}


def _invalidation(provenance: Fields) -> Fields:
    """Make an error of a sample that was invalidated, so that its score stays out of the mean."""
    return {"type": INVALIDATED, "message": provenance.get("reason") or "The log gives no reason."}


def _score_notes(sample: Fields, graders: set[str]) -> Fields:
    """Return each scorer's value, answer and explanation. A grader's conversation is in its own trace."""
    notes: Fields = {}
    for scorer, score in given_scores(sample).items():
        if scorer in graders and "grading" in as_dict(score.get("metadata")):
            score = score | {"metadata": {key: item for key, item in score["metadata"].items() if key != "grading"}}
        notes[scorer] = {key: item for key, item in score.items() if item not in (None, [], {})}
    return notes


def _task(sample: Fields, traces: _Traces) -> Fields:
    prompt = sample["input"]
    choices = {"choices": sample["choices"]} if sample.get("choices") else {}
    return {
        "id": str(sample["id"]),
        "prompt": prompt if isinstance(prompt, str) else list(map(traces.message, prompt)),
        "answer": sample.get("target") or None,
        "data": (choices | as_dict(sample.get("metadata"))) or None,
    }


def episode_of(sample: Fields, context: Context, episode_id: str) -> Fields:
    found, events, metrics = _Traces(sample, context), events_of(sample), numbers(sample)
    times = {
        "started_at": context.time(started(sample)),
        "finished_at": context.time(sample.get("completed_at") or (events[-1].get("timestamp") if events else None)),
    }
    traces: list[Fields] = [
        {
            "id": digest(episode_id, number),
            "agent": {"name": name, "model": model, "trainable": False},
            "messages": trace.messages,
            "calls": trace.calls,
            "usage": trace.usage,
            "tools": trace.tools,
        }
        for number, ((name, model), trace) in enumerate(found.all.items())
    ]
    limit, notes = as_dict(sample.get("limit")), _score_notes(sample, {name for name, _ in found.all})
    traces[0] |= times | {
        "agent": {"sampling": context.sampling or None},
        "rewards": {context.reward: metrics.pop(context.reward)} if context.reward in metrics else {},
        "metrics": metrics,
        "info": {"scores": notes} if notes else {},
        "stop_condition": f"{limit['type']}_limit" if limit else None,
        "is_truncated": True if limit else None,
        "error": sample.get("error") and _failure(sample["error"]),
    }
    if not found.policy.calls and (choices := as_dict(sample.get("output")).get("choices")):
        traces[0]["finish_reason"] = _FINISH_REASONS.get(reason := choices[0].get("stop_reason"), reason)
    source: dict[str, Any] = {name: sample[name] for name in _KEPT if sample.get(name)}
    if retries := sample.get("error_retries"):
        source["error_retries"] = [retry.get("message") for retry in retries]
    return times | {
        "id": episode_id,
        "task": _task(sample, found),
        "rollout": sample["epoch"] - 1,
        "error": _invalidation(sample["invalidation"]) if sample.get("invalidation") else None,
        "source": source or None,
        "traces": traces,
    }
