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
from .conventions import MODEL, NOT_GENERATION, TOOL, agent_name, operation, read_exchange, read_tool_use
from .exchange import ModelCall, failure_of
from .repeats import distinct_calls, repeated_tools
from .secrets import without_command_line
from .spans import REWARD, TASK, Span, moment
from .traces import TraceBuilder

FORMAT = "otel"
ARCHIVE = "spans.jsonl.zst"
"""The artifact with every span as it came, from which the episode is made again when another arrives."""

RUN_NAME = "runreg.run"
_LAUNCH = (
    *("service.instance.id", "process.pid", "process.creation.time", "host.name", "host.id", "container.id"),
    *("k8s.pod.uid", "k8s.pod.name", "k8s.job.uid", "faas.instance", "cicd.pipeline.run.id"),
)
"""The attributes of a resource that tell one launch of a program from another."""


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
            if (kind := operation(span)) not in NOT_GENERATION | TOOL:
                exchange = read_exchange(span)
                if kind in MODEL or exchange.usage:  # such as an agent that runs elsewhere
                    found[span.span_id] = ModelCall(span, exchange)
        outer = {above.span_id for call in found.values() for above in self._covering(call.span)}
        calls = {span_id: call for span_id, call in found.items() if span_id not in outer}
        inside = defaultdict[str, list[ModelCall]](list)
        for call in calls.values():
            for above in self._covering(call.span):
                if operation(above) in MODEL:
                    inside[above.span_id].append(call)
        for span_id, tries in inside.items():  # a framework's span may have the messages, and the SDK's the tokens
            if len(answered := [call for call in tries if not failure_of(call.span)]) <= 1:
                (answered or tries)[-1].exchange.fill_from(found[span_id].exchange)
        return distinct_calls(calls, lambda span: len(list(self._ancestors(span))))

    @property
    def unread(self) -> Counter[str]:
        """How many calls of each instrumentation have content that gave no messages."""
        return Counter(call.span.scope for call in self.calls.values() if call.exchange.is_unread)

    def _covering(self, span: Span) -> Iterator[Span]:
        """Yield the ancestors whose tokens may include a call's. A model's do not include those of a tool's calls."""
        is_in_tool = False
        for above in self._ancestors(span):
            is_in_tool = is_in_tool or operation(above) in TOOL
            if not (is_in_tool and operation(above) in MODEL):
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
            name, kind = agent_name(holder), operation(holder)
            if kind in ("evaluator", "guardrail"):
                return name or holder.name or kind, False
            if name or (kind == "agent" and holder.name):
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

        tools = [span for span in self._spans.values() if operation(span) in TOOL and not self._repeats_parent(span)]
        tool_ids = {span.span_id for span in tools} - repeated_tools(tools)
        for span in self._spans.values():
            if call := self.calls.get(span.span_id):
                builder_for(span, call).add_call(call)
            elif span.span_id in tool_ids:
                name, use = self._agent(span)[0], read_tool_use(span)
                asker = next((each for each in builders.values() if use.call_id and each.awaits(use.call_id)), None)
                (asker or latest.get(name) or builder_for(span, firsts.get(name))).add_tool(span, use)
        return sorted((each.finish() for each in builders.values()), key=lambda trace: not trace.agent.trainable)

    def _repeats_parent(self, span: Span) -> bool:
        """Whether a tool span lies right inside another, as when two libraries trace one tool."""
        return operation(next(self._ancestors(span), span)) in TOOL and span.parent_id in self._spans

    def episode(self, put: Callable[[bytes], str], earlier: Episode | None = None) -> Episode:
        """Make the episode. `put` stores a blob. It takes the place of `earlier`, which was made of fewer spans."""
        head, model = self.head, earlier.model if earlier else self.model
        traces = self._traces(model or self.model)
        for number, trace in enumerate(traces):
            trace.id = f"{self.episode_id}.{number}"
        rewards, error = self._outcome()
        has_prompt = any(message.role == "user" for trace in traces[:1] for message in trace.prompt())
        dropped = sum(span.dropped_attributes for span in self._spans.values())
        counts = {"dropped_attributes": dropped, "unread_calls": self.unread.total()}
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
            info={name: count for name, count in counts.items() if count},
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
            if operation(span) in MODEL:
                attributes = {name: value for name, value in span.attributes.items() if not span.holds_content(name)}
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
    tags = {name: value for name in (RUN_NAME, "service.version") if (value := label(head, name))}
    launch = [] if RUN_NAME in tags else [(name, str(head.resource[name])) for name in _LAUNCH if name in head.resource]
    group = hashlib.sha256(codec.dumps([experiment, tags, *map(list, launch)])).hexdigest()[:32]
    return {"experiment": experiment, "tags": tags, "source": {"format": FORMAT, "group": group}}


def unread_note(unread: Counter[str]) -> str:
    """Describe the calls that `SpanTree.unread` counted."""
    scopes = ", ".join(f"{scope or 'unnamed':.80}" for scope in sorted(unread))
    return (
        f"could not read the messages of {unread.total():,} of its model spans (instrumentation: {scopes}). "
        f"Their tokens count, and each episode's {ARCHIVE} has the spans whole."
    )


def archived_spans(episode: Episode, get: Callable[[str], bytes]) -> list[Span]:
    """Return the spans that an episode was made of. `get` reads a blob."""
    archives = (get(artifact.sha256) for artifact in episode.artifacts if artifact.name == ARCHIVE)
    lines = (line for archive in archives for line in zstd.decompress(archive).split(b"\n"))
    return [without_command_line(Span.from_json(line)) for line in lines]  # an archive of release 2 may have one
