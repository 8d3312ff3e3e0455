"""What is asked of a store, and how many runs each question must find."""

from dataclasses import dataclass
from typing import Any, Self

from runreg.registry import Registry

from .stores import COMMON_ENV, COMMON_TAG, EXPERIMENTS_AT_ONCE, Shape


@dataclass(frozen=True)
class Probe:
    shape: Shape
    base: str
    new: str
    """A later run of the same experiment."""
    episode: str
    trace: str
    phrase: str
    """From that episode's answer."""
    filters: dict[str, tuple[dict[str, str], int]]
    """By title: a filter as the viewer's address has it, and the number of runs that pass."""

    @classmethod
    def of(cls, registry: Registry, shape: Shape) -> Self:
        base, new = (
            registry.list_runs(tags={"number": str(shape.probed + later)})[0] for later in (0, EXPERIMENTS_AT_ONCE)
        )
        episode = registry.episodes(base["id"])[shape.run_size // 2]
        (trace,) = episode.traces
        phrase = trace.messages[-1].content[-60:].strip()
        return cls(shape, base["id"], new["id"], episode.id, trace.id, phrase, _filters(registry, shape))


def _filters(registry: Registry, shape: Shape) -> dict[str, tuple[dict[str, str], int]]:
    labels, every = shape.labels(shape.probed), [shape.labels(number) for number in range(shape.runs)]

    def by_label(name: str, value: str) -> tuple[dict[str, str], int]:
        return {name: value}, sum(run[name] == value for run in every)

    def by_tag(name: str, value: str) -> tuple[dict[str, str], int]:
        return {"tag": f"{name}={value}"}, sum(run["tags"][name] == value for run in every)

    recent: list[dict[str, Any]] = registry.list_runs(limit=shape.era_runs // 2)
    return {
        "experiment": by_label("experiment", labels["experiment"]),
        "model": by_label("model", labels["model"]),
        "a rare environment": by_label("env", labels["env"]),
        "a common environment": by_label("env", COMMON_ENV),
        "a rare tag": by_tag("pr", labels["tags"]["pr"]),
        "a common tag": by_tag(*COMMON_TAG),
        "a rare status": ({"status": "failed"}, 1),
        "a common status": ({"status": "completed"}, shape.runs - 1),
        "age": ({"since": recent[-1]["started_at"]}, len(recent)),
    }
