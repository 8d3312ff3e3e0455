"""Flatten episodes into the rows that CSV and Parquet share."""

import logging
from collections.abc import Iterable
from typing import Any, Literal

from ...catalog import cell_text
from ...db import count_column, real_column, text_column
from ...errors import StorageError
from ...queries import Reader, RunSnapshot
from ...records import (
    SCORE_KINDS,
    Episode,
    Run,
    Trace,
    Usage,
    answers_in,
    fields_of,
    question_in,
    question_text,
    value_text,
)

Kind = Literal["text", "integer", "real", "flag", "time"]

_MOST_FIELDS = 1000
log = logging.getLogger("runreg")

_COLUMNS: dict[str, Kind] = {
    **dict.fromkeys(("id", "run_id", "experiment", "env_id", "task_id", "task_hash", "model"), "text"),
    "rollout": "integer",
    **dict.fromkeys(("group_id", "status", "error"), "text"),
    "reward": "real",
    **dict.fromkeys(("started_at", "finished_at"), "time"),
    "seconds": "real",
    **dict.fromkeys(("traces", "turns", "input_tokens", "output_tokens"), "integer"),
    "cost": "real",
    "finish_reason": "text",
    "is_truncated": "flag",
    **dict.fromkeys(("prompt", "completion", "answer"), "text"),
}


def columns_of(registry: Reader, run_ids: Iterable[str], episodes: Iterable[dict[str, Any]]) -> dict[str, Kind]:
    """Return the fixed columns, one for each reward and each metric that the runs have, and the episodes' fields."""
    with registry.store.read() as connection:
        runs = (RunSnapshot.of(connection, run_id) for run_id in run_ids)
        scores = {f"{kind}.{name}" for run in runs for kind, name in run.score_names()}
    rewards_first = sorted(scores, key=lambda name: (name.startswith("metric"), name))
    return {**_COLUMNS, **dict.fromkeys(rewards_first, "real"), **_field_columns(episodes)}


def _kind_of(value: Any) -> Kind:
    if type(value) is int:
        return "integer" if abs(value) <= 2**53 else "text"
    return "real" if type(value) is float else "flag" if type(value) is bool else "text"


def _joined(one: Kind, other: Kind) -> Kind:
    return one if one == other else "real" if {one, other} == {"integer", "real"} else "text"


def _field_columns(episodes: Iterable[dict[str, Any]]) -> dict[str, Kind]:
    """Return `step` if any episode has one, and each field with the narrowest kind that holds all its values."""
    kinds: dict[str, Kind] = {}
    step: dict[str, Kind] = {}
    is_capped = False
    for episode in episodes:
        step = {"step": "integer"} if "step" in episode else step
        for name, value in _fields(episode["task"].get("data"), episode["info"]).items():
            if name in kinds or len(kinds) < _MOST_FIELDS:
                kinds[name] = _joined(kind := _kind_of(value), kinds.get(name, kind))
            else:
                is_capped = True
    if is_capped:
        log.warning("Only the first %s fields have a column. The JSONL format has them all.", f"{_MOST_FIELDS:,}")
    return step | dict(sorted(kinds.items()))


def _fields(data: dict[str, Any] | None, info: dict[str, Any]) -> dict[str, Any]:
    return {text_column(name): value for name, value in fields_of(data, info).items()}


def row_of(columns: dict[str, Kind], run: Run, episode: Episode) -> list[Any]:
    cells = _cells(run, episode) | _scores(episode)
    for name, value in _fields(episode.task.data, episode.info).items():
        kind = columns.get(name, "text")
        if _joined(kind, _kind_of(value)) != kind:
            raise StorageError(f"The run {run.id} got a new kind of {name} meanwhile. Nothing was written. Try again.")
        cells[name] = value_text(value) if kind == "text" else real_column(value) if kind == "real" else value
    return [text_column(cell) if isinstance(cell, str) else cell for cell in map(cells.get, columns)]


def _cells(run: Run, episode: Episode) -> dict[str, Any]:
    traces = episode.counted_traces()
    main = traces[0] if traces else Trace()
    usages = [trace.usage or Usage() for trace in episode.traces]
    answers = [text for message in answers_in(main) if (text := message.text)]
    question = question_in(episode.task, episode.traces)
    start, end = episode.started_at, episode.finished_at
    return {
        **{name: getattr(episode, name) for name in ("id", "model", "rollout", "group_id", "step", "status")},
        "run_id": run.id,
        "experiment": run.experiment,
        "env_id": episode.env and episode.env.id,
        "task_id": episode.task.id,
        "task_hash": episode.task.hash,
        "error": episode.error and str(episode.error),
        "reward": real_column(episode.reward),
        "started_at": start,
        "finished_at": end,
        "seconds": start and end and (end - start).total_seconds(),
        "traces": len(episode.traces),
        "turns": _total(trace.turns for trace in episode.traces),
        "input_tokens": count_column(_total(usage.input_tokens for usage in usages)),
        "output_tokens": count_column(_total(usage.output_tokens for usage in usages)),
        "cost": real_column(_total(usage.cost for usage in usages)),
        "finish_reason": main.finish_reason,
        "is_truncated": main.is_truncated,
        "prompt": question_text(question) if question else None,
        "completion": answers[-1] if answers else None,
        "answer": None if episode.task.answer is None else cell_text(episode.task.answer),
    }


def _total(values: Iterable[Any]) -> Any:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _scores(episode: Episode) -> dict[str, float | None]:
    return {
        text_column(f"{kind}.{name}"): real_column(score)
        for kind in SCORE_KINDS
        for name, score in episode.named_scores(kind).items()
    }
