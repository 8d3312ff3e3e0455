"""Summarize one run: intervals, pass rates, scores, errors and latency."""

import math
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import repeat
from operator import ge
from typing import Any

from ..catalog import TOTALS, RunName, resolve_run
from ..db import text_column
from ..queries import ANSWER_FOUND, Reader, RunSnapshot, Where, count_reused_calls, narrowed, scored_runs
from ..queries.field_columns import TOOLS
from ..queries.sequences import cells_at, split
from ..queries.task_keys import TaskKey
from ..records import Run
from .estimates import Interval, check_threshold, clustered_interval, mean_of_means, pass_all_k, pass_at_k
from .named_scores import ScoreSummary, summarize_scores
from .outcomes import Tasks, every_position, tasks_of, values_of
from .replies import Replies
from .result import Result, counted
from .scope import Corrections, narrowing_notes, read_corrections
from .slices import Slice, macro_mean, read_slices
from .source_check import SourceFigure, source_figures
from .spending import reward_totals, spending_notes, usage_totals
from .subsets import SubsetSummary, by_subset, subset_notes

_USUAL_K = (1, 2, 3, 4, 5, 8, 10, 16, 32, 64, 100, 128, 256, 512, 1024)
_BINS = 10
_COMMONEST = 5

_Models = Mapping[str | None, Tasks]


@dataclass(frozen=True)
class PassRate(Result):
    k: int
    pass_at_k: float
    """The chance that any of k rollouts of a task passes."""
    pass_all_k: float
    """pass^k: the chance that all k do."""
    tasks: int


@dataclass(frozen=True)
class ModelSummary(Result):
    model: str | None
    mean: float | None
    scored: int
    episodes: int
    errors: int
    interval: Interval | None


@dataclass(frozen=True)
class ErrorCount(Result):
    error: str | None
    episodes: int
    episode_id: str
    """One episode that has the error."""


@dataclass(frozen=True)
class Latency(Result):
    """In seconds, over `count` timed episodes or calls."""

    count: int
    p50: float
    p90: float
    p95: float
    p99: float
    max: float


@dataclass(frozen=True)
class Bin(Result):
    """Rewards from `low` up to `high`, which only the last bin includes. The two are equal for a single value."""

    low: float
    high: float
    episodes: int


@dataclass(frozen=True)
class Summary(Result):
    """A run's statistics. The fields from `episodes` to `traces_without_cost` are as in the `runs` view."""

    run_id: str
    episodes: int
    errors: int
    scored: int
    mean_reward: float | None
    mean_reward_all: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    reused_cost: float | None
    reused_calls: int
    traces_without_usage: int
    traces_without_cost: int
    tasks: int
    scored_tasks: int
    interval: Interval | None
    """The interval of `mean_reward`."""
    task_mean: float | None
    """The mean with every task weighing the same, however many scored rollouts it has."""
    pass_threshold: float
    pass_rates: tuple[PassRate, ...]
    scores: tuple[ScoreSummary, ...]
    by_model: tuple[ModelSummary, ...]
    """Empty unless the episodes have several models."""
    subsets: tuple[SubsetSummary, ...]
    """Empty unless the run is of a suite."""
    error_rate: float | None
    common_errors: tuple[ErrorCount, ...]
    truncated: int
    truncation_known: int
    """The traces that say whether they were truncated."""
    truncation_rate: float | None
    no_answer: int | None
    """The episodes in whose reply the scorer found no answer. None if the scorer does not look for one."""
    episode_seconds: Latency | None
    call_seconds: Latency | None
    histogram: tuple[Bin, ...]
    notes: tuple[str, ...]
    """What a reader should know before trusting the figures."""
    filtered_replies: int = 0
    refused_replies: int = 0
    empty_replies: int = 0
    """Those with no text and no tool call, that were neither filtered nor refused."""
    where: tuple[str, ...] = ()
    reviewed: bool = False
    corrections: Corrections = field(default_factory=Corrections)
    by: str | None = None
    slices: tuple[Slice, ...] = ()
    macro_mean: float | None = None
    """The mean of the slices' means, or without `by` that of the subsets'."""
    reported: tuple[SourceFigure, ...] = ()
    """What an imported run's own tool reported, beside our figures."""
    score: str | None = None
    """The `KIND.NAME` of the score that stands in for the reward in every figure, if any does."""


def summarize(
    registry: Reader,
    run: RunName,
    *,
    pass_threshold: float = 0.5,
    by: str | None = None,
    where: Where = None,
    reviewed: bool = False,
    score: str | None = None,
    with_scalars: bool = True,
) -> Summary:
    """Compute the statistics of a run's current episodes.

    Args:
        registry: An open registry.
        run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.
        pass_threshold: The least reward that counts as a pass.
        by: A field by which to slice the episodes, such as "task", or "step:20" for bins of 20 steps.
        where: A condition on the episodes, such as "status=ok", or a list of conditions that must all hold.
        reviewed: Whether to apply corrected grades and leave out excluded tasks.
        score: A named reward or metric to take in place of the reward.
        with_scalars: Whether slices by step also get the run's scalars.

    Raises:
        NotFoundError: No run matches.
        InputError: The threshold, the score, the field or a condition is not valid.

    Example:
        summary = summarize(registry, "latest", where="status=ok")
        print(summary.mean_reward, summary.interval)
    """
    check_threshold(pass_threshold)
    run_id = resolve_run(registry.store, run)
    with registry.store.read() as connection:
        by = text_column(by)
        (snapshot,) = narrowed([RunSnapshot.of(connection, run_id)], where, by, reviewed=reviewed, score=score)
        record, scores = snapshot.load(), tuple(summarize_scores(snapshot))
        slices = () if by is None else read_slices(snapshot, by, with_scalars=with_scalars)
        corrections = read_corrections([snapshot])
        totals, (tasks, models) = _totals(snapshot, record), _read_tasks(snapshot)
        on_scope = tuple(narrowing_notes([snapshot], by, is_empty=not (tasks or slices)))
        failures = snapshot.common_errors(_COMMONEST) if totals["errors"] else ()
        common_errors = tuple(ErrorCount(*row) for row in failures)
        truncated, known = snapshot.truncation()
        episode_seconds, call_seconds = _latency(snapshot.episodes.seconds), _latency(snapshot.call_seconds())
        replies, found = Replies(*snapshot.faulty_replies()), snapshot.scores.get(f"metric.{ANSWER_FOUND}")
        reused_calls = count_reused_calls(connection, run_id, *snapshot.conditions())
        reported = () if snapshot.is_narrowed else source_figures(snapshot, record)
        score = snapshot.score_field

    interval = clustered_interval(tasks.scores)
    subsets = by_subset(record, tasks)
    return Summary(
        run_id=run_id,
        **totals,
        reused_calls=reused_calls,
        tasks=len(tasks),
        scored_tasks=tasks.scores.filled,
        interval=interval,
        task_mean=mean_of_means(tasks.scores),
        pass_threshold=pass_threshold,
        pass_rates=_pass_rates(models, tasks.scores.filled, pass_threshold),
        scores=scores,
        by_model=_by_model(models),
        subsets=subsets,
        error_rate=totals["errors"] / totals["episodes"] if totals["episodes"] else None,
        common_errors=common_errors,
        truncated=truncated,
        truncation_known=known,
        truncation_rate=truncated / known if known else None,
        no_answer=found.values.count(0) if found and not all(map(math.isnan, found.values)) else None,
        episode_seconds=episode_seconds,
        call_seconds=call_seconds,
        histogram=_histogram(Counter(tasks.scores.values)),
        notes=(
            *on_scope,
            *corrections.notes(reviewed=reviewed),
            *([f"An episode counts under each {by} that it has."] if by in TOOLS else ()),
            *["Named scores are as they were recorded."] * bool(reviewed and corrections.rewards and scores),
            *_notes(models, tasks, interval, score or "reward"),
            *(() if snapshot.where else (*subset_notes(record, subsets), *spending_notes(record))),
        ),
        reported=reported,
        score=score,
        **replies._asdict(),
        where=tuple(map(str, snapshot.where)),
        reviewed=reviewed,
        corrections=corrections,
        by=by,
        slices=slices,
        macro_mean=macro_mean(item.mean for item in (slices if by else subsets)),
    )


def _read_tasks(run: RunSnapshot) -> tuple[Tasks, _Models]:
    """Return the run's tasks, and those of each model."""
    values, every = values_of(run), every_position(run)
    tasks = tasks_of(run, values, every)
    if len(run.models) == 1:
        return tasks, dict.fromkeys(run.models, tasks)
    positions: defaultdict[str | None, array[int]] = defaultdict(partial(array, "i"))
    for position, model in enumerate(cells_at(run.episodes.models, run.episodes.variants)):
        positions[model].append(position)
    return tasks, {model: tasks_of(run, values, own) for model, own in positions.items()}


def _totals(run: RunSnapshot, record: Run) -> dict[str, Any]:
    """Return the `TOTALS` that the run keeps, or add them up again if they cover other episodes or values."""
    totals = record.model_dump(include=set(TOTALS))
    if run.is_narrowed:
        totals |= usage_totals(run.traces())
    if run.is_narrowed or run.score is not None:
        totals |= reward_totals(run.episodes.is_ok, values_of(run))
    return totals


def intervals(registry: Reader, run_ids: Iterable[str]) -> dict[str, Interval | None]:
    """Return the interval of each run's `mean_reward`, by whole id. Far quicker than `summarize`."""
    found: dict[str, Interval | None] = dict.fromkeys(run_ids)
    with registry.store.read() as connection:
        for run in scored_runs(connection, list(found)):
            tasks: defaultdict[TaskKey, list[float]] = defaultdict(list)
            for env_id, task_id, reward, count in run.reward_counts():
                tasks[env_id or "", task_id] += [reward] * count
            found[run.id] = clustered_interval(tasks.values())
    return found


def _pass_rates(models: _Models, tasks: int, threshold: float) -> tuple[PassRate, ...]:
    # Rollouts of different models are not tries of one policy, so each model's count apart.
    records: Counter[tuple[int, int]] = Counter()
    for own in models.values():
        sizes = list(filter(None, own.scores.sizes))
        passes = map(sum, split(map(ge, own.scores.values, repeat(threshold)), sizes))
        records.update(zip(sizes, passes, strict=True))
    if not records:
        return ()
    fewest, scored = min(records)[0], records.total()
    return tuple(
        PassRate(
            k,
            math.fsum(pass_at_k(*record, k) * count for record, count in records.items()) / scored,
            math.fsum(pass_all_k(*record, k) * count for record, count in records.items()) / scored,
            tasks,
        )
        for k in (*(k for k in _USUAL_K if k < fewest), fewest)
    )


def _by_model(models: _Models) -> tuple[ModelSummary, ...]:
    if len(models) < 2:
        return ()
    return tuple(_model(model, models[model]) for model in sorted(models, key=lambda model: model or ""))


def _model(model: str | None, tasks: Tasks) -> ModelSummary:
    counts = len(tasks.scores.values), sum(tasks.episodes), sum(tasks.errors)
    return ModelSummary(model, tasks.mean, *counts, clustered_interval(tasks.scores))


def _latency(seconds: Iterable[float]) -> Latency | None:
    """Interpolate the percentiles."""
    if not (rising := sorted(seconds)):
        return None
    places = [share * (len(rising) - 1) for share in (0.5, 0.9, 0.95, 0.99, 1)]
    return Latency(len(rising), *(rising[int(p)] + (rising[math.ceil(p)] - rising[int(p)]) * (p % 1) for p in places))


def _histogram(rewards: Counter[float]) -> tuple[Bin, ...]:
    if len(rewards) <= _BINS:
        return tuple(Bin(value, value, rewards[value]) for value in sorted(rewards))
    low, high = min(rewards), max(rewards)
    if low >= 0 and high <= 1 and high - low > 0.5:
        low, high = 0.0, 1.0
    edges = sorted({low, high, *(low * (1 - step / _BINS) + high * (step / _BINS) for step in range(1, _BINS))})
    counts = [0] * (len(edges) - 1)
    for value, count in rewards.items():
        counts[min(bisect_right(edges, value), len(counts)) - 1] += count
    return tuple(map(Bin, edges, edges[1:], counts))


def _notes(models: _Models, tasks: Tasks, interval: Interval | None, what: str) -> Iterable[str]:
    scored = tasks.scores.filled
    if scored == 1:
        yield "There is no interval: one task cannot show how much tasks differ."
    elif scored and not interval:
        yield "There is no interval: the tasks' means have no spread that can be measured."
    if unscored := sum(tasks.episodes) - sum(tasks.errors) - len(tasks.scores.values):
        yield f"The statistics leave out {counted(unscored, 'episode')} with no error but no finite {what}."
    if scored and scored < len(tasks):
        yield f"The statistics leave out {counted(len(tasks) - scored, 'task')} with no scored rollout."
    sizes = Counter(size for own in models.values() for size in own.scores.sizes if size)
    if len(sizes) > 1:
        fewest = min(sizes)
        yield (
            f"Tasks have {fewest} to {max(sizes)} scored rollouts, so pass@k and pass^k stop at k = {fewest} "
            f"({counted(sizes[fewest], 'task')} with only that many)."
        )
    if len(models) > 1:
        yield "The run mixes models. Its overall figures pool them."
    if len(envs := tasks.keys.envs) > 1:
        yield f"The run mixes {len(envs)} environments. Its overall figures pool them, and --by env gives each."
