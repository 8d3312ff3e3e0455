"""MLflow's side: traces in SQLite, logged in the background in the largest batches that it allows."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import mlflow

from .. import require, standard
from ..measuring import Clock, bytes_under, median_seconds
from . import FETCHES

_QUEUE_ROOM = 2000
"""Spans that wait beyond 2,048 are dropped. Flushing more often than that would only add idle time."""


def _open(store: str) -> str:
    Path(store).mkdir(exist_ok=True)
    mlflow.set_tracking_uri(f"sqlite:///{store}/mlflow.db")
    return mlflow.set_experiment(standard.EXPERIMENT).experiment_id


def _column(store: str, query: str) -> list[Any]:
    with closing(sqlite3.connect(f"{store}/mlflow.db")) as connection:
        return [row[0] for row in connection.execute(query)]


def _log(sample: standard.Sample) -> None:
    tokens = {"input_tokens": standard.INPUT_TOKENS, "output_tokens": standard.OUTPUT_TOKENS}
    asked = [{"role": "system", "content": sample.system}, {"role": "user", "content": sample.question}]
    usage = {"mlflow.chat.tokenUsage": tokens | {"total_tokens": sum(tokens.values())}}
    with mlflow.start_span("turn", "CHAT_MODEL", usage) as span:
        mlflow.update_current_trace(tags={"task": sample.task})
        span.set_inputs({"messages": asked})
        span.set_outputs({"role": "assistant", "content": sample.answer})
        for name, score in sample.scores.items():  # inside the span, where they cost no transaction of their own
            mlflow.log_feedback(trace_id=span.trace_id, name=name, value=score)


def record(store: str, runs: int, count: int) -> dict[str, float]:
    _open(store)
    empty, total, clock = bytes_under(store), runs * count, Clock()
    prepared = [standard.samples(run, count) for run in range(runs)]
    with clock.running():
        for run, samples in enumerate(prepared):
            with mlflow.start_run():
                for logged, sample in enumerate(samples, run * count + 1):
                    _log(sample)
                    if logged % _QUEUE_ROOM == 0:
                        mlflow.flush_trace_async_logging()
        mlflow.flush_trace_async_logging()
    for rows, wanted in (("spans", total), ("assessments", 3 * total)):
        require(rows, _column(store, f"select count(*) from {rows}"), [wanted])
    _column(store, "pragma wal_checkpoint(truncate)")
    return clock.rates(total) | {"bytes": (bytes_under(store) - empty) / total}


def fetch(store: str, runs: int, count: int) -> dict[str, float]:
    _open(store)
    ids = _column(store, "select request_id from trace_info")
    require("traces", len(ids), runs * count)

    def read(trace_id: str) -> None:
        (span,) = mlflow.get_trace(trace_id).data.spans
        require("the answer's length", len(span.outputs["content"]), standard.ANSWER_SIZE)

    return {"seconds": median_seconds(read, random.Random(0).choices(ids, k=FETCHES))}


def start_runs(store: str, runs: int) -> str:
    """Runs to list, whose traces a listing would not read. Gives their experiment's id."""
    experiment = _open(store)
    for _ in range(runs):
        with mlflow.start_run(run_name=standard.MODEL):
            mlflow.log_metric("reward", 0.6)
    return experiment
