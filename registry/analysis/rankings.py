"""Rank an experiment's models, over all of its benchmarks and on each."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, compress
from typing import Any

from ..queries import Reader, experiment_runs, narrowed
from ..queries.sequences import cells_at, marked, picked, rows_where
from ..queries.task_keys import TaskKeys
from .estimates import Interval, clustered_interval, mean, means_of
from .experiment import PooledModel, pool_by_model
from .joins import count_keys, holders, shared_rows
from .outcomes import Tasks
from .result import Result, counted, listed
from .scope import Corrections, Filters, narrowing_notes, read_corrections, split_filters
from .significance import FALSE_DISCOVERY_RATE, Difference, change, paired_difference, q_values
from .spending import known, total_cost


@dataclass(frozen=True)
class Entry(Result):
    """One model. From `mean` on, the figures cover the shared tasks only."""

    model: str | None
    run_ids: tuple[str, ...]
    scored_tasks: int
    """All the tasks that it has a score for, shared or not."""
    rank: int | None = None
    mean: float | None = None
    """The mean of the tasks' means."""
    interval: Interval | None = None
    versus_leader: Difference | None = None
    scored: int = 0
    episodes: int = 0
    errors: int = 0
    cost: float | None = None
    traces_without_cost: int = 0
    best_rank: int | None = None
    """One more than the number of models that are surely better."""
    worst_rank: int | None = None
    tied_with: tuple[str | None, ...] = ()
    """The models that cannot be told apart from this entry. A model that has several entries is given by `name`."""
    settings: dict[str, Any] = field(default_factory=dict[str, Any])
    """What sets it apart from the model's other entries."""
    label: str = ""
    """The tags or short settings that tell it from the model's other entries. Empty if it has none."""

    @property
    def name(self) -> str:
        return f"{self.model or '(unknown)'} {self.label}".rstrip()


@dataclass(frozen=True)
class Benchmark(Result):
    """The ranking in one environment, among the models that ran it."""

    env_id: str | None
    tasks: int
    models: tuple[Entry, ...]
    scoring: str | None = None
    """The scorers and the judge by which the models are ranked."""


@dataclass(frozen=True)
class Leaderboard(Result):
    """An experiment's models in the order of their rank, overall and in each environment."""

    experiment: str
    tasks: int
    """The shared tasks: those that every ranked model has a score for."""
    tasks_left_out: int
    models: tuple[Entry, ...]
    notes: tuple[str, ...]
    benchmarks: tuple[Benchmark, ...] = ()
    reviewed: bool = False
    corrections: Corrections = field(default_factory=Corrections)
    score: str | None = None
    """The named score by which the models are ranked, if they are not ranked by the reward."""


def leaderboard(
    registry: Reader,
    experiment: str,
    *,
    where: Filters = None,
    latest: bool = False,
    separate: bool | None = None,
    reviewed: bool = False,
    score: str | None = None,
) -> Leaderboard:
    """Rank an experiment's models on the tasks that they share. A model has an entry for each of its settings.

    Args:
        registry: An open registry.
        experiment: The experiment's name.
        where: A `RunFilter` on the runs, a condition on the episodes such as "status=ok", or a list of these.
        latest: Whether to take only a model's newest run in each environment, or with `separate=True` the newest run of
            each setting.
        separate: Whether each of a model's settings has its own entry. `False` pools the settings.
        reviewed: Whether to apply corrected grades and leave out excluded tasks.
        score: A named reward or metric to rank by in place of the reward. The highest mean comes first.

    Raises:
        NotFoundError: The experiment has no runs that match.
        InputError: The score or a condition is not valid.

    Example:
        for entry in leaderboard(registry, "sums").models:
            print(entry.rank, entry.name, entry.mean)
    """
    with registry.store.read() as connection:
        of_runs, conditions = split_filters(where)
        runs = narrowed(experiment_runs(connection, experiment, of_runs), conditions, reviewed=reviewed, score=score)
        pooling = pool_by_model(runs, of_runs.model, latest=latest, separate=separate)
        models, notes, scorings = pooling.models, pooling.notes, pooling.scorings
        used = {run.id: run for model in models for run in model.runs.values()}
        corrections = read_corrections(used.values())
        notes += [*narrowing_notes(runs, is_empty=not models), *corrections.notes(reviewed=reviewed)]
        if lost := read_corrections(run for run in runs if run.id not in used).rewards:
            notes.append(
                f"The runs that are left out have {counted(lost, 'corrected grade')}, which no rescore inherits."
            )
        if reviewed and corrections.rewards and score is not None:
            notes.append(f"A corrected grade changes the reward, and not the score {score!r}.")
        shared, entries = rank_models(models, with_costs=True)
        if len(envs := sorted({env for model in models for env in model.tasks.keys.envs})) == 1:
            benchmarks = (Benchmark(envs[0] or None, len(shared), entries, scorings.get(envs[0])),)
        else:
            benchmarks = tuple(
                Benchmark(env or None, len(own), ranked, scorings.get(env))
                for env in envs
                for own, ranked in [rank_models(models, env=env, with_costs=True)]
            )

    left_out = count_keys([model.tasks.keys for model in models]) - len(shared)
    unscored = sum(bool(entry.run_ids) and not entry.scored_tasks for entry in entries)
    if any(entry.scored_tasks for entry in entries) and not shared:
        notes.append("No task has a score from two models, so none is ranked. `runs compare` takes two runs.")
    elif shared and left_out:
        notes.append(f"Left out: {counted(left_out, 'task')} that not every model has a score for.")
    if len(ranked_on := shared.envs) > 1:
        notes.append(
            f"The mean spans {len(ranked_on)} environments. Tasks weigh the same, so a larger one weighs more."
        )
    if shared and (lacking := [env or "(unknown)" for env in envs if env not in ranked_on]):
        notes.append(f"The mean leaves out all of {listed(lacking)}, where the models share no scored task.")
    if shared and (apart := [entry.name for entry in entries if entry.scored_tasks and not entry.rank]):
        notes.append(f"Not ranked overall, for want of the tasks that the others share: {listed(apart)}.")
    if unscored:
        notes.append(f"Not ranked: {counted(unscored, 'model')} with no scored episode.")
    return Leaderboard(
        experiment, len(shared), left_out, entries, tuple(notes), benchmarks, reviewed, corrections, score
    )


def rank_models(
    models: Sequence[PooledModel], *, env: str | None = None, with_costs: bool = False
) -> tuple[TaskKeys, tuple[Entry, ...]]:
    """Return the shared tasks and the entries, best first. Given `env`, only its tasks count.

    Costs are read from the runs, whose snapshot must then be open.
    """
    entries: dict[int, Entry] = {}
    attempted: dict[int, Tasks] = {}
    for at, model in enumerate(models):
        present = {item.run.id for item in model.sources if env is None or env in item.tasks.keys.envs}
        if present or env is None:
            attempted[at] = model.tasks if env is None else model.tasks.in_env(env)
            scored = attempted[at].scores.filled
            run_ids = tuple(run_id for run_id in model.runs if run_id in present)
            entries[at] = Entry(model.model, run_ids, scored, settings=model.settings, label=model.label)
    outcomes = _contenders(attempted)
    shared = next((tasks.keys for tasks in outcomes.values()), TaskKeys((), ()))
    means = {at: means_of(tasks.scores) for at, tasks in outcomes.items()}
    overall = {at: mean(values) for at, values in means.items()}
    order = sorted(means, key=lambda at: -overall[at])
    gaps = {(a, b): paired_difference(zip(means[a], means[b], strict=True)) for a, b in combinations(order, 2)}
    corrected = q_values([1.0 if gap.p_value is None else gap.p_value for gap in gaps.values()])
    apart = {pair for pair, q in zip(gaps, corrected, strict=True) if q <= FALSE_DISCOVERY_RATE}
    names = {at: entry.name if entry.label else entry.model for at, entry in entries.items()}
    for at in order:
        tasks, spent = outcomes[at], _costs(models[at], outcomes[at]) if with_costs else ()
        priced = known(spent)
        entries[at] = replace(
            entries[at],
            rank=1 + sum(change(overall[at], other) > 0 for other in overall.values()),
            mean=overall[at],
            interval=clustered_interval(tasks.scores, equal_weights=True),
            versus_leader=gaps.get((order[0], at)),
            scored=len(tasks.scores.values),
            episodes=sum(tasks.episodes),
            errors=sum(tasks.errors),
            cost=total_cost(priced),
            traces_without_cost=len(spent) - len(priced),
            best_rank=1 + sum((other, at) in apart for other in order),
            worst_rank=len(order) - sum((at, other) in apart for other in order),
            tied_with=tuple(names[b] for b in order if b != at and not {(at, b), (b, at)} & apart),
        )
    return shared, tuple(entries[at] for at in (*order, *(at for at in entries if at not in means)))


def _contenders(models: Mapping[int, Tasks]) -> dict[int, Tasks]:
    """Keep the most models that scored a task in common, so that one with other tasks or no score unranks no other.

    Return the tasks that all those models scored.
    """
    if len(models) > 1 and (everyone := _scored_by_all(models)):
        return everyone
    groups = Counter(having for _, having in holders([tasks.scored().keys for tasks in models.values()]))
    best = max(sorted(groups), key=lambda group: (len(group), groups[group]), default=())
    return _scored_by_all(dict(picked(list(models.items()), best))) if len(best) > 1 or len(groups) == 1 else {}


def _scored_by_all(models: Mapping[int, Tasks]) -> dict[int, Tasks]:
    rows = dict(zip(models, shared_rows([tasks.keys for tasks in models.values()]), strict=True))
    sizes = [picked(tasks.scores.sizes, rows[at]) for at, tasks in models.items()]
    kept = rows_where(map(all, zip(*sizes, strict=True)))
    return {at: tasks.take(picked(rows[at], kept)) for at, tasks in models.items()} if kept else {}


def _costs(model: PooledModel, shared: Tasks) -> Sequence[float]:
    """Return the cost of each of a row's traces on these of its tasks, which is NaN if unknown."""
    costs = array("d")
    for run, tasks, positions, _, left_out in model.sources:
        if shared_tasks := shared.numbers if len(model.sources) == 1 else _numbers_among(tasks, shared.keys):
            is_shared, prices = marked(shared_tasks, len(run.tasks.keys)), run.prices()
            of_episodes = cells_at(is_shared, picked(run.tasks.of_episodes, positions))
            counts = marked(
                compress(picked(run.episodes.numbers, positions), of_episodes), run.episodes.numbers[-1] + 1
            )
            for number in left_out:
                counts[number] = False
            costs.extend(compress(prices.values, cells_at(counts, prices.numbers)))
    return costs


def _numbers_among(tasks: Tasks, keys: TaskKeys) -> Sequence[int]:
    """Return the numbers of the tasks that have one of these keys."""
    numbers = array("i")
    for env in tasks.keys.envs & keys.envs:
        own = tasks.in_env(env)
        numbers.extend(cells_at(own.numbers, shared_rows([own.keys, keys.take(keys.rows_of(env))])[0]))
    return numbers
