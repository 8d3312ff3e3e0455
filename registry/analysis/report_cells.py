"""Sort an experiment's rollouts into a report's cells, so that no rollout counts twice in a cell."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..queries import Condition, ExperimentRun, FieldValue, field_value
from ..queries.sequences import Rows
from ..records import EXTRACTING, Scoring
from .common_scoring import choose_scoring
from .copies import Copies, Offer
from .experiment import PooledModel
from .outcomes import Tasks, by_model_and_env, tasks_of
from .outcomes import values_of as scores_of
from .parts import Part, Scored
from .slices import SliceKey, sliced_positions

Key = tuple[SliceKey, ...]
"""The values of some fields."""
_ENV = ("env", "env_id")


class _Slices(NamedTuple):
    """A run's episodes, by the values of some fields and then by their model and environment."""

    scores: Sequence[float]
    positions: Mapping[Key, Mapping[tuple[str | None, str], Rows]]


def key_of(values: Iterable[FieldValue]) -> Key:
    return tuple((isinstance(value, bool), value) for value in values)


def values_of(key: Key) -> tuple[FieldValue, ...]:
    return tuple(value for _, value in key)


@dataclass(eq=False)
class Share(Scored):
    """The rollouts that one run gives to one cell. The keys of `tasks` are those by which runs' tasks are matched."""

    conditions: tuple[Condition, ...]
    """Those that the episodes at `positions` meet, apart from their environment."""


@dataclass
class Pool:
    """One cell's rollouts."""

    offered: list[tuple[PooledModel, Part]] = field(default_factory=list[tuple[PooledModel, Part]])
    """Each part that has rollouts in the cell, with its entry on the leaderboard. The part's versions are `Share`s."""
    counting: list[tuple[PooledModel, Part, Share]] = field(default_factory=list[tuple[PooledModel, Part, Share]])
    scorer_differs: bool = False
    copies: int = 0
    """The episodes that are left out, because another of the cell's runs has their replies."""


def gather(entries: Sequence[PooledModel], fields: Sequence[str]) -> dict[tuple[int, Key], list[Part]]:
    """Cut each leaderboard entry's parts by the fields. The keys are the entry's position and the fields' values."""
    read: dict[str, _Slices] = {}
    cut: defaultdict[tuple[int, Key], list[Part]] = defaultdict(list)
    for at, entry in enumerate(entries):
        for part in entry.parts:
            versions: defaultdict[Key, list[Scored]] = defaultdict(list)
            for scored in part.versions:
                if scored.run.id not in read:
                    read[scored.run.id] = _slices(scored.run, fields)
                for key, share in _shares(entry, part, scored, fields, read[scored.run.id]).items():
                    versions[key].append(share)
            for key, shares in versions.items():
                cut[at, key].append(replace(part, versions=shares))
    return cut


def _slices(run: ExperimentRun, fields: Sequence[str]) -> _Slices:
    """The environment is left to `_shares`, since a task may count under another than its own."""
    sliced = sliced_positions(run, *(name for name in fields if name not in _ENV))
    return _Slices(scores_of(run), {key: by_model_and_env(run, own) for key, own in sliced.items()})


def _shares(entry: PooledModel, part: Part, scored: Scored, fields: Sequence[str], slices: _Slices) -> dict[Key, Share]:
    shares: dict[Key, Share] = {}
    moved = {task: home for source in entry.sources if source.run is scored.run for task, home in source.moved.items()}
    (recorded_env,) = scored.tasks.keys.envs
    for stored, found in slices.positions.items():
        if not (positions := found.get((part.model, recorded_env))):
            continue
        own = dict(zip((name for name in fields if name not in _ENV), values_of(stored), strict=True))
        conditions = tuple(Condition.of_slice(*item) for item in (*own.items(), ("model", part.model)))
        # A rescore has only the tags that it was given, yet its rollouts belong where those of its run do.
        for name, value in part.first.record.tags.items():
            if own.get(tag := f"tag.{name}", "") is None:
                own[tag] = field_value(tag, "true" if value is None else value)
        is_whole = len(positions) == len(scored.positions)
        tasks = scored.tasks if is_whole else tasks_of(scored.run, slices.scores, positions)
        if moved or recorded_env != part.env:
            tasks = tasks.renamed(lambda task: moved.get(task, (part.env, task[1])))
        by_env = {env: tasks.in_env(env) for env in tasks.keys.envs} if len(own) < len(fields) else {"": tasks}
        for env, in_cell in by_env.items():
            key = key_of(env or None if name in _ENV else own[name] for name in fields)
            scoring = _scoring_of_tasks(scored.scoring, in_cell)
            shares[key] = Share(scored.run, scored.record, scoring, in_cell, positions, conditions)
    return shares


def _scoring_of_tasks(scoring: Scoring, tasks: Tasks) -> Scoring:
    """Leave out the scorers of other subsets, which say nothing about these tasks."""
    if not scoring.is_by_subset and not scoring.subset_settings:
        return scoring
    subsets = {task_id.partition("/")[0] for task_id in tasks.keys.task_ids}
    scoring = replace(scoring, subset_settings=tuple(each for each in scoring.subset_settings if each[0] in subsets))
    used = set(map(scoring.scorer_of, subsets)) if scoring.is_by_subset else ()
    if len(used) != 1 or not (scorer := next(iter(used))):
        return scoring
    judge, extractor = scoring.judge if scorer == "judge" else None, scoring.extractor if scorer in EXTRACTING else None
    return replace(scoring, scorers=(("", scorer),), judge=judge, extractor=extractor)


def settle_scoring(column: Sequence[Pool], copies: Copies) -> str:
    """Choose the runs that count in a column's cells, as a leaderboard does, and return the column's scoring.

    A cell that has no run with that scoring keeps its own, where a leaderboard would leave its runs out.
    """
    labels: set[str] = set()
    for env in sorted({part.env for pool in column for _, part in pool.offered}):
        offers = [(pool, parts) for pool in column if (parts := [part for _, part in pool.offered if part.env == env])]
        common = choose_scoring([parts for _, parts in offers], None)
        labels.add(common.label)
        for pool, parts in offers:
            chosen = common.chosen
            if not any(part in chosen for part in parts):
                chosen = choose_scoring([parts], None).chosen
                pool.scorer_differs |= any(each.tasks.scores.filled for each in chosen.values())
            for entry, part in pool.offered:
                if isinstance(share := chosen.get(part), Share):
                    pool.counting.append((entry, part, share))
    for pool in column:
        _count_each_sample_once(pool, copies)
    return "; ".join(sorted(labels))


def _count_each_sample_once(pool: Pool, copies: Copies) -> None:
    """Do so for each cell by itself, since a run and its copy may be in different cells, and then both count."""
    shares = sorted(pool.counting, key=lambda item: item[1].first.record.started_at, reverse=True)
    offers = [Offer(share.run, share.tasks, share.positions) for _, _, share in shares]
    for (_, _, share), (tasks, left_out) in zip(shares, copies.count_once(offers), strict=True):
        if left_out:
            share.tasks, pool.copies = tasks, pool.copies + len(left_out)
