"""Read one run for a comparison or a gate, in one score and for one model."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

from ..db import text_column
from ..errors import InputError, NotFoundError
from ..queries import Condition, Reader, RunSnapshot, Where, load_run, parse_conditions
from ..recording import Totals
from ..records import Run
from .estimates import mean
from .outcomes import TaskKey, Tasks, by_task, gather_scores, of_model, read_outcomes, with_score
from .result import Result


@dataclass(frozen=True)
class Side(Result):
    """One of the two runs."""

    run_id: str
    experiment: str
    models: tuple[str, ...]
    env_id: str | None
    status: str
    mean: float | None
    """The mean of the paired tasks' means."""
    rollouts: int
    """The scored rollouts behind `mean`."""
    tasks: int
    episodes: int
    errors: int
    cost: float | None
    """That of the chosen model's episodes that count, paired or not."""
    traces_without_cost: int
    run_mean: float | None
    """The mean of all its scored episodes, paired or not."""
    scored: int
    scored_tasks: int
    unfinished: str | None
    """How the run falls short, unless it completed with every episode that it planned."""


def check_score(score: str, runs: Mapping[str, RunSnapshot]) -> list[str]:
    """Return a note for each run that lacks the score. Raises InputError if all do."""
    names = {side: {name for _, name in run.score_names()} for side, run in runs.items()}
    lacking = [side for side, known in names.items() if text_column(score) not in known]
    if len(lacking) == len(runs):
        known = ", ".join(sorted({name for known in names.values() for name in known})) or "none"
        none_has, their = ("Neither run has a", "Their") if len(runs) > 1 else ("The run has no", "Its")
        raise InputError(f"{none_has} score named {score!r}. {their} scores: {known}.")
    return [f"{side} has no score named {score!r}." for side in lacking]


def _with_whole_plan(snapshot: RunSnapshot) -> Run:
    """Load a run. A rescore is given the plan of the run that it scored, since it finishes nothing that was left."""
    line = [run := snapshot.load()]
    with suppress(NotFoundError):  # the parent may have been deleted, or left in another store
        while parent := line[-1].rescores:
            if any(parent == item.id for item in line):
                break
            line.append(load_run(snapshot.connection, parent))
    return run.model_copy(update={"planned_episodes": max(item.planned_episodes or 0 for item in line) or None})


def read_side(snapshot: RunSnapshot, score: str | None, model: str | None) -> tuple[Run, Tasks]:
    run, cells = _with_whole_plan(snapshot), read_outcomes(snapshot)
    if score is not None:
        name = text_column(score)
        cells = with_score(cells, gather_scores(snapshot.scores(name)), name)
    if model is not None and model not in run.models:
        raise InputError(f"The run {run.id} has no model {model!r}. Its models: {', '.join(run.models) or 'none'}.")
    # A model's cost is the price of its current traces, whichever run paid for them.
    if (chosen := _of_model(snapshot, model)).where or chosen.excluded is not None or run.cost is not None:
        totals = Totals()
        for prompt, output, cost, reused_cost in chosen.usages():
            totals.add_usage(prompt, output, None if cost is None else cost + (reused_cost or 0), None)
        run = run.model_copy(update={name: totals.fields()[name] for name in ("cost", "traces_without_cost")})
    if model is None:
        return run, by_task(cells)
    return run.model_copy(update={"models": [model]}), by_task(of_model(cells, model))


def _of_model(snapshot: RunSnapshot, model: str | None) -> RunSnapshot:
    where = snapshot.where if model is None else (*snapshot.where, Condition("model", "=", text_column(model)))
    return replace(snapshot, where=where)


def task_rollouts(
    registry: Reader,
    run_id: str,
    task_id: str,
    *,
    score: str | None,
    model: str | None,
    where: Where,
    reviewed: bool,
    limit: int,
) -> list[dict[str, Any]]:
    """Return one task's episodes as a comparison with these options sees them: `reward` holds the chosen `score`."""
    conditions = (*parse_conditions(where), Condition("task_id", "=", text_column(task_id)))
    with registry.store.read() as connection:
        run = _of_model(replace(RunSnapshot.of(connection, run_id), where=conditions, reviewed=reviewed), model)
        rows = [row._asdict() for row in run.rollouts(limit)]
        if (name := text_column(score)) is None:
            return rows
        scores = {number: gather_scores(found) for number, found in groupby(run.scores(name), key=itemgetter(0))}
    kind = "reward" if any(found.get((name, "reward")) for found in scores.values()) else "metric"
    for row in rows:
        row["reward"] = next(
            (values[0] for values in scores.get(row["episode"], {}).get((name, kind), {}).values()), None
        )
    return rows


def side_of(run: Run, tasks: Tasks, paired: Collection[TaskKey] = ()) -> Side:
    values = [value for task in tasks.values() for value in task.values]
    return Side(
        run_id=run.id,
        experiment=run.experiment,
        models=tuple(run.models),
        env_id=run.env_id,
        status=run.status,
        mean=mean([mean(tasks[name].values) for name in paired]) if paired else None,
        rollouts=sum(len(tasks[name].values) for name in paired),
        tasks=len(tasks),
        episodes=sum(task.episodes for task in tasks.values()),
        errors=sum(task.errors for task in tasks.values()),
        cost=run.cost,
        traces_without_cost=run.traces_without_cost,
        run_mean=mean(values) if values else None,
        scored=len(values),
        scored_tasks=sum(bool(task.values) for task in tasks.values()),
        unfinished=_shortfall(run),
    )


def _shortfall(run: Run) -> str | None:
    if (run.planned_episodes or 0) > run.episodes:
        ended = "ended" if run.status == "completed" else run.status
        return f"{ended}, with {run.episodes:,} of {run.planned_episodes:,} planned episodes"
    return None if run.status == "completed" else run.status
