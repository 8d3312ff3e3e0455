"""Print the transcript of an episode or a trace."""

import textwrap
from collections.abc import Sequence

from ...layout.numbers import significant
from ...registry import Episode, Failure, Label, Trace
from ...registry.records import NO_PARENT, REFERENCE, MessagePart
from . import output
from .labels import print_labels
from .tables import print_fields


def _scores(record: Episode | Trace) -> dict[str, str]:
    rewards = [
        f"{name} {output.number(score)}" + (f" × {significant(record.weights[name])}" if name in record.weights else "")
        for name, score in record.rewards.items()
    ]
    metrics = [f"{name} {significant(score)}" for name, score in record.metrics.items()]
    total = "not scored" if record.reward is None else output.number(record.reward)
    return {"reward": f"{total} ({', '.join(rewards)})" if rewards else total, "metrics": ", ".join(metrics)}


def _failure(failure: Failure | None) -> str | None:
    return failure and (f"{failure} (in {failure.stage})" if failure.stage else str(failure))


def _json(value: object) -> str | None:
    return None if value is None or value == {} else value if isinstance(value, str) else output.json_text(value)


def print_episode(episode: Episode, artifacts_place: str | None, labels: Sequence[Label] = ()) -> None:
    artifacts = [f"{item.name} ({item.bytes:,} bytes)" for item in episode.artifacts]
    output.heading(f"Episode {episode.id}")
    fields = {
        "run": episode.run and episode.run.id,
        "task": episode.task.id + f", rollout {episode.rollout}" * (episode.rollout is not None),
        "step": None if episode.step is None else str(episode.step),
        "expected": _json(episode.task.answer),
        "environment": episode.env and episode.env.id,
        "model": episode.model,
        "status": episode.status or "open",
        "error": _failure(episode.error),
        **_scores(episode),
        "result": _json(episode.result),
        "info": _json(episode.info),
        "supersedes": episode.supersedes,
        "artifacts": "\n".join([*artifacts, artifacts_place] if artifacts and artifacts_place else artifacts),
        "directory": episode.dir,
    }
    print_fields(fields)
    if labels:
        output.line()
        print_labels(labels)
    for trace in episode.traces:
        output.line()
        print_trace(trace, alone=False)


def print_trace(trace: Trace, *, alone: bool = True) -> None:
    """Print a trace. Unless it stands `alone`, leave out what its episode has shown already."""
    agent, usage = trace.agent, trace.usage
    place = {
        "run": trace.run and trace.run.id,
        "episode": trace.episode_id,
        "task": trace.task and trace.task.id,
        "expected": trace.task and _json(trace.task.answer),
        "environment": trace.env and trace.env.id,
    }
    tokens = zip((usage.input_tokens, usage.output_tokens), ("in", "out"), strict=True) if usage else ()
    ending = [trace.finish_reason, trace.stop_condition, "truncated" if trace.is_truncated else None]
    output.heading(f"Trace {trace.id}")
    fields = {
        **(place if alone else {}),
        "agent": ", ".join(filter(None, (agent.name, agent.model, None if agent.trainable else "not trainable"))),
        **_scores(trace),
        "tokens": ", ".join(f"{amount:,} {way}" for amount, way in tokens if amount is not None),
        "ended": ", ".join(filter(None, ending)),
        "error": _failure(trace.error),
        "info": _json(trace.info),
    }
    print_fields(fields)
    print_messages(trace)
    if trace.error and trace.error.traceback:
        output.line("\n" + textwrap.indent(output.printable(trace.error.traceback), "  "))


def print_messages(trace: Trace, start: int = 0) -> None:
    for position, message in enumerate(trace.messages[start:], start):
        label = message.role + (f" ({message.name})" if message.name else "")
        if position and message.parent not in (None, position - 1):
            label += " (a new conversation)" if message.parent == NO_PARENT else f" (a branch after [{message.parent}])"
        output.line()
        output.heading(f"  [{position}] {label}")
        output.line(textwrap.indent(output.printable(_body(message.parts()) or "(empty)"), "      "))


def _body(parts: Sequence[MessagePart]) -> str:
    return "\n".join(filter(None, map(_part, parts)))


def _part(part: MessagePart) -> str:
    match part.type:
        case "text":
            return part.text
        case "reasoning":
            return textwrap.indent(f"(reasoning) {part.text or '(encrypted)'}", "| ", lambda _: True)
        case "refusal":
            return f"(refusal) {part.text}".rstrip()
        case "image":
            url = part.source if isinstance(part.source, str) else ""
            stored = REFERENCE.fullmatch(url)
            place = stored["sha256"] if stored else url if url.startswith(("http://", "https://")) else None
            return f"<{' '.join(filter(None, ('image', place)))}>"
        case "tool_call":
            return f"-> {part.name}({part.arguments or ''})"
        case "tool_result":
            body = ("(error) " if part.is_error else "") + _body(part.parts)
            # The heading of a tool's own message says already that the message is a result.
            return body if part.raw is None else f"<- {body or '(empty)'}"
        case "other":
            return part.preview() if part.kind in ("", "json") else f"<{part.kind}> {part.preview()}"
