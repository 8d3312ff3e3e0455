"""The spans of one OpenTelemetry trace, and the episode that they make."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from ....layout import codec
from ....layout.compression import zstd
from ....layout.values import as_dict
from ...records import LONE_REWARD, Agent, Artifact, Episode, Failure, Task, Trace
from ...wires import Json, Request
from . import genai, openinference
from .exchange import Exchange, failure_of
from .openinference import KIND
from .spans import CONTENT, REWARD, TASK, Span, moment
from .traces import TOOL_CALL_ID, ModelCall, TraceBuilder

FORMAT = "otel"
ARCHIVE = "spans.jsonl.zst"
"""The artifact with every span as it came, from which the episode is made again when another arrives."""

_OPERATION = (KIND, "gen_ai.operation.name", "llm.request.type", "traceloop.span.kind")
_MODEL = {"llm", "chat", "text_completion", "generate_content", "completion", "responses"}
_TOOL = {"tool", "execute_tool"}
_NOT_GENERATION = {"embedding", "embeddings", "reranker", "rerank", "retriever", "retrieval"}


def _operation(span: Span) -> str:
    """Say what a span does. Early conventions had no attribute for it."""
    names_model = span.get("gen_ai.request.model", "llm.model_name")
    return (
        span.text(*_OPERATION) or ("tool" if span.get("gen_ai.tool.name") else "llm" if names_model else "")
    ).lower()


def _exchange(span: Span) -> Exchange:
    exchange = genai.read_exchange(span)
    exchange.fill_from(openinference.read_exchange(span))
    return exchange


class SpanTree:
    """One trace, as far as it has come. Its spans and log records may be given in any order, and twice."""

    def __init__(self, given: Iterable[Span]) -> None:
        self._given = [span for _, span in sorted({span.key: span for span in given}.items())]
        self.trace_id = self._given[0].trace_id
        logged = defaultdict[str, list[Json]](list)
        for record in self._given:
            logged[record.span_id] += record.events if record.is_log else ()
        self._spans: dict[str, Span] = {}
        for span in sorted(self._given, key=lambda span: (span.start, span.end)):
            if not span.is_log:
                events = span.events + sorted(logged[span.span_id], key=lambda event: (event["time"], event["order"]))
                self._spans[span.span_id] = replace(span, events=events)
        tops = [span for span in self._spans.values() if span.may_be_root and span.parent_id not in self._spans]
        self.root = min(tops, key=lambda span: bool(span.parent_id), default=None)

    def __len__(self) -> int:
        return len(self._given)

    @property
    def has_spans(self) -> bool:
        """False if only log records have come."""
        return bool(self._spans)

    @property
    def episode_id(self) -> str:
        return f"{self.trace_id}-{len(self)}"

    @property
    def head(self) -> Span:
        """The root, or else the first span."""
        return self.root or next(iter(self._spans.values()))

    def _ancestors(self, span: Span) -> Iterator[Span]:
        seen = {span.span_id}
        while (parent := self._spans.get(span.parent_id or "")) and parent.span_id not in seen:
            seen.add(parent.span_id)
            yield (span := parent)

    @cached_property
    def calls(self) -> dict[str, ModelCall]:
        """The model calls, by span id. Only the innermost span counts: those around it repeat or add up its tokens."""
        found: dict[str, ModelCall] = {}
        for span in self._spans.values():
            if (operation := _operation(span)) not in _NOT_GENERATION | _TOOL:
                exchange = _exchange(span)
                if operation in _MODEL or exchange.usage:  # such as an agent that runs elsewhere
                    found[span.span_id] = ModelCall(span, exchange)
        outer = {above.span_id for call in found.values() for above in self._covering(call.span)}
        calls = {span_id: call for span_id, call in found.items() if span_id not in outer}
        inside = defaultdict[str, list[ModelCall]](list)
        for call in calls.values():
            for above in self._covering(call.span):
                if _operation(above) in _MODEL:
                    inside[above.span_id].append(call)
        for span_id, tries in inside.items():  # a framework's span may have the messages, and the SDK's the tokens
            if len(answered := [call for call in tries if not failure_of(call.span)]) <= 1:
                (answered or tries)[-1].exchange.fill_from(found[span_id].exchange)
        return calls

    def _covering(self, span: Span) -> Iterator[Span]:
        """Yield the ancestors whose tokens may include a call's. A model's do not include those of a tool's calls."""
        is_in_tool = False
        for above in self._ancestors(span):
            is_in_tool = is_in_tool or _operation(above) in _TOOL
            if not (is_in_tool and _operation(above) in _MODEL):
                yield above

    @cached_property
    def model(self) -> str | None:
        """The model that answered most, and of those the first. A judge's does not count."""
        calls = [call for call in self.calls.values() if call.model and self._agent(call.span)[1]]
        models = Counter(call.model for call in [call for call in calls if not failure_of(call.span)] or calls)
        return label(self.head, "runreg.model") or next((model for model, _ in models.most_common(1)), None)

    def _agent(self, span: Span) -> tuple[str, bool]:
        """Return the name of the agent that a span belongs to, and whether that acts, as opposed to judging."""
        for holder in (span, *self._ancestors(span)):
            name, operation = holder.text("gen_ai.agent.name", "agent.name"), _operation(holder)
            if operation in ("evaluator", "guardrail"):
                return name or holder.name or operation, False
            if name or (operation == "agent" and holder.name):
                return name or holder.name, True
        return "agent", True

    def _traces(self, model: str | None) -> list[Trace]:
        """Make a trace for each agent and model, with those of the episode's own model first."""
        builders: dict[tuple[str, str | None], TraceBuilder] = {}
        latest: dict[str, TraceBuilder] = {}
        firsts = {self._agent(call.span)[0]: call for call in reversed(self.calls.values())}

        def builder_for(span: Span, call: ModelCall | None) -> TraceBuilder:
            (name, acts), used = self._agent(span), call.model if call else None
            if (name, used) not in builders:
                agent = Agent(name=name, model=used, trainable=acts and (model is None or used in (None, model)))
                builders[name, used] = TraceBuilder(agent, call.exchange.request if call else Request())
            latest[name] = builders[name, used]
            return latest[name]

        for span in self._spans.values():
            if call := self.calls.get(span.span_id):
                builder_for(span, call).add_call(call)
            elif _operation(span) in _TOOL and not self._repeats_parent(span):
                name, call_id = self._agent(span)[0], span.text(*TOOL_CALL_ID)
                asker = next((each for each in builders.values() if call_id and each.awaits(call_id)), None)
                (asker or latest.get(name) or builder_for(span, firsts.get(name))).add_tool(span)
        return sorted((each.finish() for each in builders.values()), key=lambda trace: not trace.agent.trainable)

    def _repeats_parent(self, span: Span) -> bool:
        """Whether a tool span lies right inside another, as when two libraries trace one tool."""
        return _operation(next(self._ancestors(span), span)) in _TOOL and span.parent_id in self._spans

    def episode(self, put: Callable[[bytes], str], earlier: Episode | None = None) -> Episode:
        """Make the episode. `put` stores a blob. It takes the place of `earlier`, which was made of fewer spans."""
        head, model = self.head, earlier.model if earlier else self.model
        traces = self._traces(model or self.model)
        for number, trace in enumerate(traces):
            trace.id = f"{self.episode_id}.{number}"
        rewards, error = self._outcome()
        has_prompt = any(message.role == "user" for trace in traces[:1] for message in trace.prompt())
        dropped = sum(span.dropped_attributes for span in self._spans.values())
        archive = zstd.compress(b"\n".join(span.to_json() for span in self._given))
        episode = Episode(
            id=self.episode_id,
            task=Task(id=label(head, TASK) or ("" if has_prompt else self.trace_id)),
            model=model,
            error=error,
            started_at=moment(head.start),
            finished_at=moment(head.end if self.root else max(span.end for span in self._spans.values())),
            rewards=rewards,
            artifacts=[Artifact(name=ARCHIVE, sha256=put(archive), bytes=len(archive), media_type="application/zstd")],
            info={"dropped_attributes": dropped} if dropped else {},
            source=self._source(as_dict(earlier and earlier.source).get("version", 0) + 1),
            traces=traces,
        )
        if earlier:  # only an episode in the same place supersedes it
            episode.task.id, episode.rollout = earlier.task.id, earlier.rollout
            episode.rewards = earlier.rewards | rewards
            episode.weights, episode.metrics, episode.result = earlier.weights, earlier.metrics, earlier.result
        return episode

    def _outcome(self) -> tuple[dict[str, float | None], Failure | None]:
        if self.root is None:
            return {}, Failure(type="crashed", message="The trace's root span never arrived.")
        if (reward := self.root.get(REWARD)) is None:
            return {}, failure_of(self.root)
        try:
            return {LONE_REWARD: float(reward)}, failure_of(self.root)
        except (TypeError, ValueError, OverflowError):
            fault = Failure(type="InputError", message=f"{REWARD} is not a number: {reward!r:.80}", stage="scoring")
            return {}, failure_of(self.root) or fault

    def _source(self, version: int) -> Json:
        """Keep every span, but not the text of the model spans, which the messages have."""
        spans: list[Json] = []
        for span in self._spans.values():
            fields = vars(span) | {"resource": span.resource != self.head.resource and span.resource}
            if _operation(span) in _MODEL:
                attributes = {name: value for name, value in span.attributes.items() if not CONTENT.match(name)}
                events = [event for event in span.events if not event["name"].startswith(("gen_ai.", "llm.content."))]
                fields |= {"attributes": attributes, "events": events}
            spans.append({name: value for name, value in fields.items() if value and name not in ("trace_id", "key")})
        names = {"format": FORMAT, "trace_id": self.trace_id, "version": version}
        return names | {"resource": self.head.resource, "spans": spans}


def label(head: Span, *names: str) -> str | None:
    """Return the first of these attributes that a trace's root, or else its resource, has."""
    values = (holder.get(name) for name in names for holder in (head.attributes, head.resource))
    return next((str(value) for value in values if value is not None and str(value).strip()), None)


def run_fields(head: Span) -> dict[str, Any]:
    """Describe the run of a trace. Traces with the same `source.group` may share one."""
    experiment = label(head, "runreg.experiment", "service.name") or "default"
    tags = {name: value for name in ("runreg.run", "service.version") if (value := label(head, name))}
    group = hashlib.sha256(codec.dumps([experiment, tags])).hexdigest()[:32]
    return {"experiment": experiment, "tags": tags, "source": {"format": FORMAT, "group": group}}


def archived_spans(episode: Episode, get: Callable[[str], bytes]) -> list[Span]:
    """Return the spans that an episode was made of. `get` reads a blob."""
    archives = (get(artifact.sha256) for artifact in episode.artifacts if artifact.name == ARCHIVE)
    return [Span.from_json(line) for archive in archives for line in zstd.decompress(archive).split(b"\n")]
