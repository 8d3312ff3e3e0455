"""Gather a run's episodes and scores by task."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Self

from ..db import text_column
from ..queries import RunSnapshot
from ..records import named_score
from .estimates import mean

TaskKey = tuple[str, str]
"""A task's environment, which is empty if unknown, and its id."""
Cell = tuple[TaskKey, str | None]
"""A task and a model."""
Scores = dict[tuple[str, str], dict[Cell, list[float]]]
"""Values, by the name and kind of their score."""
OUTCOME_FIELDS = ("task_id", "model", "task_hash", "env_id", "status", "reward")


@dataclass(slots=True)
class Outcome:
    """How some current episodes went, usually those of one task."""

    values: list[float] = field(default_factory=list[float])
    """The scores of the episodes that are `ok` and have a finite one."""
    episodes: int = 0
    errors: int = 0
    hashes: set[str] = field(default_factory=set[str])

    @property
    def mean(self) -> float | None:
        return mean(self.values) if self.values else None

    @property
    def unscored(self) -> int:
        """The episodes with no error, but no finite score either."""
        return self.episodes - self.errors - len(self.values)

    def add(self, other: Self) -> None:
        self.values += other.values
        self.episodes += other.episodes
        self.errors += other.errors
        self.hashes |= other.hashes


Tasks = Mapping[TaskKey, Outcome]


def differ(one: set[str], other: set[str]) -> bool:
    """Whether two sets of hashes are both known, and not the same."""
    return bool(one and other) and one != other


def pooled(outcomes: Iterable[Outcome]) -> Outcome:
    total = Outcome()
    for outcome in outcomes:
        total.add(outcome)
    return total


def read_outcomes(run: RunSnapshot) -> dict[Cell, Outcome]:
    """Return the outcome of each task and model, with rewards as its values."""
    return gather_outcomes(run.episode_counts(*OUTCOME_FIELDS))


def gather_outcomes(rows: Iterable[Any]) -> dict[Cell, Outcome]:
    """Sum up counts of episodes by `OUTCOME_FIELDS`."""
    cells: defaultdict[Cell, Outcome] = defaultdict(Outcome)
    for task_id, model, task_hash, env_id, status, reward, count in rows:
        outcome = cells[(env_id or "", task_id), model]
        outcome.episodes += count
        if status != "ok":
            outcome.errors += count
        elif reward is not None:
            outcome.values += [reward + 0.0] * count  # only one of the databases keeps the sign of a zero
        if task_hash:
            outcome.hashes.add(task_hash)
    return dict(cells)


def by_task(cells: Mapping[Cell, Outcome]) -> Tasks:
    """Pool each task's outcomes over its models, and sort the tasks."""
    tasks: defaultdict[TaskKey, Outcome] = defaultdict(Outcome)
    for (task, _), outcome in cells.items():
        tasks[task].add(outcome)
    return dict(sorted(tasks.items()))


def of_model(cells: Mapping[Cell, Outcome], model: str | None) -> Mapping[Cell, Outcome]:
    """Keep one model's outcomes, or with None all."""
    name = text_column(model)
    return cells if name is None else {cell: outcome for cell, outcome in cells.items() if cell[1] == name}


def with_score(cells: Mapping[Cell, Outcome], scores: Scores, name: str) -> dict[Cell, Outcome]:
    """Put a named score's values in place of the rewards."""
    values = scores.get((name, "reward")) or scores.get((name, "metric")) or {}
    return {cell: replace(outcome, values=values.get(cell, [])) for cell, outcome in cells.items()}


def gather_scores(rows: Iterable[Any]) -> Scores:
    """Return, for each name and kind of score, the `named_score` of each `ok` episode that has one."""
    scores: Scores = {}
    for (_, env_id, task_id, model), of_episode in groupby(rows, key=lambda row: row[:4]):
        found: dict[tuple[str, str], list[tuple[bool | None, float | None]]] = {}
        for _, _, _, _, score, kind, value, trainable in of_episode:
            found.setdefault((score, kind), []).append((trainable, value))
        for key, given in found.items():
            cells = scores.setdefault(key, {})
            if (value := named_score(given)) is not None:
                cells.setdefault(((env_id or "", task_id), model), []).append(value)
    return scores
