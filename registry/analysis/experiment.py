"""Pool the rollouts of an experiment's runs by model and settings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from types import MappingProxyType
from typing import Any, NamedTuple

from ...layout import codec
from ...layout.values import plain
from ..db import text_column
from ..queries import ExperimentRun
from ..queries.sequences import Rows
from ..queries.task_keys import TaskKey
from .common_scoring import choose_scoring
from .copies import Copies, Offer, note_on_copies
from .joins import holders, side_by_side
from .outcomes import Tasks, differ, is_mixed, joined_content, pooled
from .parts import Part, Scored, note_on_unfinished, read_parts
from .result import counted, listed
from .row_names import row_names
from .settings import changes, policy_settings, settings_of

_HARMLESS = (
    # Which tasks run, and how a file is read. A task whose content differs gets a note of its own.
    *("num_tasks", "num_rollouts", "shuffle", "seed", "env.id", "env.api", "env.split", "env.args.subsets"),
    *("task", "where", "failed_in"),
    *("prompt_column", "answer_column", "id_column", "columns", "encoding", "delimiter", "sheet", "answer_index"),
    # Bookkeeping, and the way to the model.
    *("model", "experiment", "tags", "layout", "rich", "save", "prices", "max_cost", "max_total_tokens"),
    *("max_concurrent", "max_retries", "rpm", "tpm", "timeout", "stream", "api_key_var"),
    *("executor", "ray_address", "python", "install", "reuse"),
    # The scoring, which is chosen apart from the settings.
    *("judge_prompt", "sandbox"),
    *("scorer", "subset_scorers", "judge_model", "extract", "answers", "metric", "agents.judge", "versions.extractor"),
    *(f"env.args.{name}" for name in ("scorer", "subset_scorers", "judge_model", "extract", "answers", "reference")),
)
"""Runs that differ only in these settings are more tries of the same thing."""
_PROVENANCE = ("git_commit", "versions", "env.version", "taskset", "environment", "base_url", "headers")
"""These differ between most reruns, so they get a note and no row."""
_UNRECORDED_DEFAULTS = {"api": "chat"}
_POLICY = ("of", "system_prompt", "sampling", "agents", "args")


class Source(NamedTuple):
    """Some of one run's tasks, in a row."""

    run: ExperimentRun
    tasks: Tasks
    """Under the row's keys."""
    positions: Rows
    """Those in `run.episodes` of the tasks' episodes."""
    moved: Mapping[TaskKey, TaskKey] = MappingProxyType({})
    """The row's key for each task that has another key in the run."""
    left_out: frozenset[int] = frozenset()
    """The numbers of the episodes that `tasks` does not count, because another of the row's runs has their replies."""


@dataclass
class PooledModel:
    """A row: one model's runs, or those of its runs that have the same settings."""

    model: str | None
    settings: dict[str, Any]
    """What sets it apart from the model's other rows, if there are any."""
    label: str = ""
    """A short name for `settings`."""
    runs: dict[str, ExperimentRun] = field(default_factory=dict[str, ExperimentRun])
    """The runs that count, by id, newest first."""
    tasks: Tasks = field(default_factory=lambda: Tasks.of(()))
    sources: list[Source] = field(default_factory=list[Source])
    parts: list[Part] = field(default_factory=list[Part])

    def take(self, sources: Iterable[Source]) -> None:
        """Give the row its runs, newest first, each with its tasks in this row."""
        self.sources = list(sources)
        self.runs = {source.run.id: source.run for source in self.sources}
        self.tasks = pooled([source.tasks for source in self.sources])


@dataclass(frozen=True)
class Pooling:
    models: list[PooledModel]
    scorings: dict[str, str]
    """The scoring that counts in each environment."""
    notes: list[str]


def pool_by_model(
    oldest_first: Sequence[ExperimentRun], only_model: str | None = None, *, latest: bool, separate: bool | None
) -> Pooling:
    """Return each row's rollouts over its runs, on one scoring in each environment.

    `separate` gives a model a row for each of its settings. `latest` takes a row's newest run in each environment, and
    unless `separate` is asked for, a model is then one row.
    """
    separate = not latest if separate is None else separate
    parts, notes = read_parts(oldest_first, text_column(only_model))
    differing = _differing_settings(parts) if separate or not latest else {}
    rows: dict[tuple[str | None, bytes], PooledModel] = {}
    for part in parts:
        keys = [key for key in differing.get(part.model, ()) if separate and not _is_among(key, _PROVENANCE)]
        apart = {key: part.settings.get(key) for key in keys}
        row = rows.setdefault((part.model, codec.dumps(plain(_as_floats(apart)))), PooledModel(part.model, apart))
        if not (latest and any(other.env == part.env for other in row.parts)):
            row.parts.append(part)
    models = sorted(rows.values(), key=lambda row: row.model or "")

    envs = sorted({part.env for part in parts})
    chosen: dict[Part, Scored] = {}
    scorings: dict[str, str] = {}
    for env in envs:
        within = [own for row in models if (own := [part for part in row.parts if part.env == env])]
        choice = choose_scoring(within, env if len(envs) > 1 else None)
        chosen, scorings[env], notes = chosen | dict(choice.chosen), choice.label, [*notes, *choice.notes]

    homes = _homes(chosen)
    for row in models:
        row.take(_each_sample_once([_source(part, chosen[part], homes) for part in row.parts if part in chosen]))
    notes += note_on_copies(sum(len(source.left_out) for row in models for source in row.sources))
    _name_rows(models)
    if homes:
        notes.append(f"Matched by id alone: {counted(len(homes), 'task')} recorded without an environment.")
    return Pooling(
        models, scorings, [*_notes_on_pooling(models, chosen), *notes, *_notes(models), *note_on_unfinished(chosen)]
    )


def _source(part: Part, scored: Scored, homes: Mapping[TaskKey, TaskKey]) -> Source:
    if not homes and scored.tasks.keys.envs == frozenset([part.env]):
        return Source(scored.run, scored.tasks, scored.positions)
    moved = {key: homes.get((part.env, key[1]), (part.env, key[1])) for key in scored.tasks.keys}
    return Source(scored.run, scored.tasks.renamed(moved.__getitem__), scored.positions, moved)


def _each_sample_once(sources: Sequence[Source]) -> Iterator[Source]:
    counting = Copies().count_once([Offer(source.run, source.tasks, source.positions) for source in sources])
    for source, (tasks, left_out) in zip(sources, counting, strict=True):
        yield source._replace(tasks=tasks, left_out=left_out)


def _as_floats(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Make a temperature of 0 and one of 0.0 the same setting."""
    return {
        key: float(value) if type(value) is int and abs(value) < 2**53 else value for key, value in settings.items()
    }


def _is_among(key: str, names: Iterable[str]) -> bool:
    return any(key == name or key.startswith(f"{name}.") for name in names)


def _differing_settings(parts: Sequence[Part]) -> dict[str | None, list[str]]:
    """Return the settings in which each model's runs of one environment differ. Fills in those parts' settings."""
    groups: defaultdict[tuple[str | None, str], list[Part]] = defaultdict(list)
    for part in parts:
        groups[part.model, part.env].append(part)
    repeated = {model for (model, _), group in groups.items() if len(group) > 1}
    differing: defaultdict[str | None, set[str]] = defaultdict(set)
    for (model, _), group in groups.items():
        if model in repeated:
            _read_settings(group)
            differing[model] |= _keys_that_differ(group)
    return {model: _in_order(keys) for model, keys in differing.items()}


def _read_settings(group: Sequence[Part]) -> None:
    scored = [part.first.tasks.scored().keys for part in group]
    first_ids: dict[tuple[int, ...], str] = {}  # the first task that just these parts scored
    for task_id, having in holders([keys.task_ids for keys in scored]):
        first_ids.setdefault(having, task_id)
    for at, (part, keys) in enumerate(zip(group, scored, strict=True)):
        recorded: dict[str, Any] = {}
        if keys:
            # Each task may have a system prompt of its own, so only that of a task that other runs have is compared.
            _, task_id = min((-len(having), task_id) for having, task_id in first_ids.items() if at in having)
            recorded = policy_settings(part.first.run, (keys.env_ids[0], task_id), part.model)
            if len(group) > 1 and max(map(len, first_ids)) == 1:
                recorded.pop("system_prompt", None)
        known = {key: value for key, value in recorded.items() if value is not None}
        part.settings = _UNRECORDED_DEFAULTS | settings_of(part.first.record) | known


def _keys_that_differ(parts: Sequence[Part]) -> set[str]:
    compared = [part.settings for part in parts if part.first.tasks.scores.filled]
    keys = {item.key for other in compared[1:] for item in changes(_as_floats(compared[0]), _as_floats(other))}
    return {key for key in keys if not _is_among(key, _HARMLESS)}


def _in_order(keys: Iterable[str]) -> list[str]:
    """Sort settings, with those first that change what a model answers."""
    return sorted(keys, key=lambda key: (not _is_among(key, _POLICY), key))


def _name_rows(models: Sequence[PooledModel]) -> None:
    for _, group in groupby(models, key=lambda row: row.model):
        rows = list(group)
        tags = [
            dict(set[tuple[str, str | None]].intersection(*(set(part.first.record.tags.items()) for part in row.parts)))
            for row in rows
        ]
        for row, name in zip(rows, row_names(tags, [row.settings for row in rows]), strict=True):
            row.label = name


def _homes(chosen: Mapping[Part, Scored]) -> Mapping[TaskKey, TaskKey]:
    """Match each task that has no environment with the only other one of its id, unless their content differs."""
    if all(part.env for part in chosen) or not any(part.env for part in chosen):
        return {}
    by_id: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for part, scored in chosen.items():
        for task_id, content in zip(scored.tasks.keys.task_ids, scored.tasks.contents, strict=True):
            by_id[task_id][part.env].add(content)
    return {
        ("", task_id): (max(envs), task_id)
        for task_id, envs in by_id.items()
        if len(envs) == 2 and "" in envs and not differ(*map(joined_content, envs.values()))
    }


def _notes_on_pooling(models: Sequence[PooledModel], chosen: Mapping[Part, Scored]) -> Iterator[str]:
    groups: defaultdict[tuple[int, str], list[Part]] = defaultdict(list)
    for at, row in enumerate(models):
        for part in filter(chosen.__contains__, row.parts):
            groups[at, part.env].append(part)
    if together := {chosen[part].run.id for group in groups.values() if len(group) > 1 for part in group}:
        keys = _in_order({key for group in groups.values() for key in _keys_that_differ(group)})
        how = f"by model, though they differ in {listed(keys)}" if keys else "by model and settings"
        yield f"{counted(len(together), 'run')} are pooled {how}. --latest takes only each model's newest."
    if apart := _in_order({key for row in models for key in row.settings}):
        yield f"A model's runs are kept apart where they differ in {listed(apart)}. --no-separate pools them."


def _notes(models: Sequence[PooledModel]) -> Iterator[str]:
    contents = side_by_side([model.tasks.keys for model in models], [model.tasks.contents for model in models])
    doubtful = (own for _, own in contents if own.count(own[0]) < len(own) or is_mixed(own[0]))
    if changed := sum(is_mixed(joined_content(own)) for own in doubtful):
        tasks = counted(changed, "task")
        yield f"The prompt or answer differs between runs in {tasks}. --tag or --since narrows them."
