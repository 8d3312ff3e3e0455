"""Score stored traces again, as a new run, without calling the policy."""

import asyncio
import logging
import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import aclosing, nullcontext
from itertools import groupby
from pathlib import Path
from typing import Any, Unpack

from ...layout.atomic import StrPath
from ...layout.errors import InputError
from ...layout.values import as_dict, as_list
from ...registry import LiveRun, Registry
from ...registry.catalog import RunName
from ...registry.queries import ANSWER_FOUND
from ...registry.recording import require_unowned
from ...registry.records import Episode, Run, Secrets, Task, rescore_fields, scoring_of
from ..config.declarations import Rule
from ..config.file import merged
from ..config.keywords import RescoreKeywords
from ..config.model import PATH_SETTINGS, EvalConfig, configs_from, expanded, resolved, settings_with
from ..config.suite import Suite
from ..config.targets import data_path, suite_path
from ..config.vendors import vendor_of
from ..datafile import row_prompt_hash
from ..inputs import StoredCodeError, StoredFiles, keep_inputs
from ..native import Given, Rescorer, Scored, SuiteRescorer, find_taskset, import_name
from ..scheduling.engine import Engine
from ..scheduling.plan import planned_tasks
from ..scheduling.progress import Observer, Progress
from ..scheduling.schedule import Schedule, Work
from ..scorers import subset_of
from ..taskset import Taskset
from ..verifiers import VerifiersRescorer, rescoring_config
from .blocking import run_to_end

_SCORING = ("scorer", "subset_scorers", "judge_model", "judge_prompt", "extract", "answers", "metric")
_OTHER_REWARDS = {"taskset", *_SCORING}
_NO_TASKSET = "scorer"
"""Stands for the taskset where a scorer alone is applied."""
_TasksByPrompt = dict[str | None, list[Task]]

log = logging.getLogger("runreg")


def rescore(
    run: RunName,
    *,
    registry: Registry | None = None,
    root: StrPath | None = None,
    db: StrPath | None = None,
    **settings: Unpack[RescoreKeywords],
) -> Run:
    """Score a run's stored traces again, as a new run, without calling the model that was evaluated.

    Args:
        run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.
        registry: The open registry that has the run. By default a registry is opened for the call.
        root: The store's directory. By default, the directory that the `runs` command would use.
        db: The URL of the database, or the path of a SQLite file. By default, the root's own database.
        **settings: Another `taskset` or a `scorer`, with their settings. By default the current rewards of the run's
            own taskset are applied.

    Returns:
        The new run, whose `rescores` is the id of the given run.

    Raises:
        NotFoundError: No run matches.
        ConflictError: The run is still running.
        InputError: The run has no episodes or no rewards to apply, or a setting would have no effect.

    Example:
        (run,) = evaluate("reverse-text", model="baseline/careful", num_tasks=2)
        assert rescore(run, scorer="exact").rescores == run.id
    """
    with nullcontext(registry) if registry else Registry.open(root, db) as opened:
        return run_to_end(rescore_run(opened, run, settings))


def _without(settings: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in names}


def _native_config(parent: Run, changes: Mapping[str, Any]) -> tuple[EvalConfig, bool]:
    """The rescore's config, and whether a scorer alone is applied, with the stored answers and no taskset."""
    if "python" in changes:
        raise InputError("--python has no effect unless a verifiers environment's own rewards apply. Nothing was run.")
    own = parent.config if "num_rollouts" in parent.config and "layout" in parent.config else {}
    taskset = changes.get("taskset", own.get("taskset"))
    data = data_path(taskset) if isinstance(taskset, str) else None
    is_data = data is not None
    own = _without(own, [*settings_with(Rule.POLICY), "tags"])  # a rescore takes only the tags that it is given
    if vendor_of(changes.get("api", own.get("api"))) != vendor_of(own.get("api")):
        own = _without(own, ["base_url", "api_key_var", "headers"])  # they were for the other vendor's API
    if "taskset" in changes:
        own = _without(own, ["id"] if is_data else ["id", *settings_with(Rule.DATA_FILE)])
    elif not own:  # only a rescore gives scorers to a run that was not started by `runs eval`
        own = {name: parent.config[name] for name in _SCORING if name in parent.config and parent.rescores}
    settings = merged(own, changes) | {"model": parent.model or "unknown", "kind": "eval"}
    has_judge_metric = "judge" in (as_list(settings.get("metric")) or [settings.get("metric")])
    has_judge = has_judge_metric or "judge" in as_dict(settings.get("subset_scorers")).values()
    is_scorer_open = (
        not changes.keys() & {"scorer", "subset_scorers"} and not has_judge and (is_data or "taskset" not in changes)
    )
    if changes.get("subset_scorers"):
        settings = _without(settings, ["scorer"])
    if (changes.get("judge_model") or changes.get("judge_prompt")) and is_scorer_open:
        settings["scorer"] = "judge"
    if settings.get("scorer"):
        settings = _without(settings, ["subset_scorers"])
    has_scorers = bool(settings.get("scorer") or settings.get("subset_scorers"))
    if (
        not is_data
        and not has_scorers
        and (idle := [name for name in ("extract", "answers", "metric") if changes.get(name)])
    ):
        raise InputError(f"--{idle[0]} goes with a --scorer, and this run has none. Nothing was run.")

    if is_data or has_scorers:
        scorers = [settings.get("scorer"), *as_dict(settings.get("subset_scorers")).values()]
        if "judge" not in scorers and not has_judge_metric:  # no model is called, so no key or endpoint is needed
            settings = _without(settings, [*settings_with(Rule.CONNECTION), "judge_model", "agents"])
            settings["judge_prompt"] = changes.get("judge_prompt")
        if not (data and (data.exists() or "taskset" in changes)):
            if is_data:
                log.warning(
                    "%s is gone, so the answers that the run stored are used. --taskset names its new place.", taskset
                )
            kept = {"model", *_SCORING, *settings_with(Rule.RESCORE), *settings_with(Rule.CONNECTION)}
            kept -= {"args", "python"}
            bare = {name: settings[name] for name in settings if name in kept} | (
                {} if has_scorers else {"scorer": "final"}
            )
            return resolved(configs_from(bare | {"taskset": _NO_TASKSET, "agents": changes.get("agents", {})})[0]), True
    if not taskset:
        raise InputError(
            f"The rewards of the run {parent.id} are not a runreg taskset's, so they cannot be applied again. "
            "Nothing was run. Give a --scorer, or a taskset whose rewards to apply."
        )
    return resolved(configs_from(settings)[0]), False


async def _open_native(
    parent: Run, changes: Mapping[str, Any], given: Given | None, secrets: Secrets
) -> tuple[Rescorer, EvalConfig]:
    config, is_bare = _native_config(parent, changes)
    filled = expanded(config, secrets)
    if is_bare:
        taskset = Scored(filled)
        has_scorer = bool(scoring_of(parent).scorers)
        args = _without(parent.env.args, (*_SCORING, "reference") if has_scorer else ()) | taskset.env_args()
        found = taskset, parent.env.model_copy(update={"args": args})
    elif (found := find_taskset(filled, given)) is None:
        raise InputError(
            f"{config.taskset} is not a runreg taskset, so its rewards cannot be applied. Give a --scorer."
        )
    engine = await Rescorer.open(*found, filled, secrets)
    engine.replaced_metrics = (ANSWER_FOUND, *as_list(parent.config.get("metric")))
    return engine, config


async def _open_suite(
    registry: Registry, parent: Run, path: Path, changes: Mapping[str, Any], secrets: Secrets
) -> tuple[SuiteRescorer, EvalConfig]:
    """Without flags, a subset gets the scorer that the suite names now, or else the scorer that it had."""
    suite, own = Suite.read(path), _without(parent.config, [*settings_with(Rule.POLICY), "tags", "scorer"])
    query = "select distinct task_id from episodes where run_id = :run"
    rows = await asyncio.to_thread(registry.sql, query, {"run": parent.id})
    if gone := {row["task_id"].partition("/")[0] for row in rows} - suite.subsets.keys():
        raise InputError(f"The suite {path} has no subset {min(gone)!r}, which the run has. Nothing was run.")
    judge_flags = [name for name in ("judge_model", "judge_prompt") if changes.get(name)]

    def keeps(name: str, scorer: str) -> bool:
        is_asked_for = changes.get("subset_scorers") or (judge_flags and scorer == "judge")
        return name in suite.subsets and bool(is_asked_for or "scorer" not in suite.subsets[name])

    own["subset_scorers"] = dict(each for each in as_dict(own.get("subset_scorers")).items() if keeps(*each))
    if changes.get("scorer") and changes.get("subset_scorers"):  # `--scorer` is then for the other subsets
        own["subset_scorers"] = dict.fromkeys(filter(suite.is_data, suite.subsets), changes["scorer"])
        changes = _without(changes, ["scorer"])
    config = resolved(configs_from(merged(own, changes) | {"kind": "eval"})[0])
    for flag in judge_flags:
        if not any(suite.config_of(name, config).is_given(flag) for name in suite.subsets):
            raise InputError(f"--{flag.replace('_', '-')} has no effect, since no subset has a judge. Nothing was run.")
    return await SuiteRescorer.open(path, expanded(config, secrets), secrets), config


async def _current_tasks(engine: Rescorer | SuiteRescorer, first: Task) -> _TasksByPrompt:
    """The taskset's tasks as they are now, so that a corrected answer counts. `first` is a stored task."""
    taskset, found = engine.taskset if isinstance(engine, Rescorer) else None, defaultdict[str | None, list[Task]](list)
    if taskset is None or (
        type(taskset).tasks is not Taskset.tasks and not (taskset.endless and engine.config.num_tasks is None)
    ):
        # Whether a task was chosen or drawn may depend on data that has been corrected since.
        is_sample = engine.config.chooses_tasks or engine.config.shuffle or taskset is None
        unchosen = {"task": None, "where": None, "num_tasks": None, "shuffle": False} if is_sample else {}
        async for task in planned_tasks(engine, engine.config.model_copy(update=unchosen)):
            found[row_prompt_hash(task)].append(task)
    elif isinstance(taskset, Scored):
        taskset.require_answer(first)
    return found


def _updated_task(stored: Task, current: _TasksByPrompt) -> Task | None:
    """The stored task with its present answer and data, or None if it is gone. It keeps its id, so the runs pair."""
    alike = current.get(row_prompt_hash(stored), []) if stored.prompt else []
    now = next((task for task in alike if task.id == stored.id), alike[0] if len(alike) == 1 else None)
    return now and stored.model_copy(update=now.model_dump(include={"answer", "data", "hash"}))


def _run_fields(parent: Run, config: EvalConfig, changes: Mapping[str, Any], engine: Engine) -> dict[str, Any]:
    changed = {name: value for name, value in config.to_dict().items() if name in (*_SCORING, *changes)}
    prompts = {name: value for name, value in (parent.resolved or {}).items() if name == "prompts"}
    is_native = isinstance(engine, Rescorer | SuiteRescorer)
    return {
        **parent.model_dump(include={"models", "provider", "environment", "kind"}),
        **engine.provenance(),
        "experiment": changes.get("experiment") or parent.experiment,
        "tags": config.tags,
        "config": _without(parent.config, ["tags", *(_SCORING if is_native else ())]) | changed,
        "resolved": ((engine.resolved_settings() if is_native else {}) | prompts) or None,
        "layout": "tree" if parent.layout == "tree" else "packed",
        **rescore_fields(parent.id),
    }


def _scorer_of_each_subset(registry: Registry, parent: Run, changes: Mapping[str, Any]) -> dict[str, str]:
    """A subset that `--subset-scorers` does not name gets `--scorer`, or else keeps the scorer that it had."""
    subsets = sorted({subset_of(episode.task) for episode in registry.iter_episodes(parent.id)})
    named, before = as_dict(changes["subset_scorers"]), scoring_of(parent)
    if unknown := named.keys() - subsets:
        known = ", ".join(filter(None, subsets)) or "none"
        raise InputError(f"The run {parent.id} has no subset {min(unknown)!r}. It has: {known}. Nothing was run.")
    scorers: dict[str, str] = {}
    for subset in subsets:
        if not (scorer := named.get(subset) or changes.get("scorer") or before.scorer_of(subset)):
            raise InputError(
                f"The subset {subset!r} has no scorer. Nothing was run. Give --scorer for the other subsets."
            )
        scorers[subset] = scorer
    return scorers


async def rescore_run(
    registry: Registry, name: RunName, changes: Mapping[str, Any], observer: Observer | None = None
) -> Run:
    """`rescore` for an open registry."""
    parent = await asyncio.to_thread(registry.get_run, name)
    await asyncio.to_thread(require_unowned, registry.store, parent.id)
    changes, secrets = dict(changes), Secrets()
    if refused := changes.keys() - settings_with(Rule.RESCORE):
        raise InputError(f"A rescore does not run the policy, so {', '.join(sorted(refused))} would have no effect.")
    given = changes["taskset"] if isinstance(changes.get("taskset"), Taskset | type) else None
    if "taskset" in changes:
        changes["taskset"] = import_name(given) if given else os.fspath(changes["taskset"])
    with StoredFiles(registry, parent.id, may_run_code=bool(changes.pop("run_stored_code", False))) as stored:
        try:  # a rescore sends no prompt, and so needs neither the template nor the examples
            named = {name: (parent.config | changes).get(name) for name in ("taskset", "id")}
            located = await asyncio.to_thread(stored.locate, named, has_taskset=bool(given))
        except StoredCodeError:
            if "taskset" in changes or not (parent.config | changes).get("scorer"):
                raise
            located = {}  # a scorer is applied to the stored answers
        if "taskset" in changes:
            changes |= located
        else:
            parent = parent.model_copy(update={"config": parent.config | located})
        return await _rescore(registry, parent, changes, given, observer, secrets, stored)


async def _rescore(
    registry: Registry,
    parent: Run,
    changes: dict[str, Any],
    given: Given | None,
    observer: Observer | None,
    secrets: Secrets,
    stored: StoredFiles,
) -> Run:
    query = "select id, task_id, model from episodes where run_id = :run order by task_id, model, rollout"
    keys = await asyncio.to_thread(registry.sql, query, {"run": parent.id})
    if not keys:
        raise InputError(f"The run {parent.id} has no episodes to score.")

    suite = suite_path(changes.get("taskset") or (parent.config.get("taskset") if "layout" in parent.config else None))
    if suite and not suite.exists() and changes.get("scorer"):
        suite = None  # the stored answers are scored
    if changes.get("subset_scorers") and not suite:
        changes["subset_scorers"] = await asyncio.to_thread(_scorer_of_each_subset, registry, parent, changes)
        changes.pop("scorer", None)
    if suite:
        engine, config = await _open_suite(registry, parent, suite, changes, secrets)
    elif not changes.keys() & _OTHER_REWARDS and (config := rescoring_config(parent, changes)):
        engine = await VerifiersRescorer.open(expanded(config, secrets), secrets)
    else:
        engine, config = await _open_native(parent, changes, given, secrets)

    def start(config: EvalConfig) -> Schedule:
        fields = _run_fields(parent, config, changes, engine)
        fields |= {"planned_episodes": len(keys), "config": fields["config"] | stored.originals}
        live = registry.open_runs.start(fields, secrets=secrets)
        if config.taskset != _NO_TASKSET:
            scoring = config.model_copy(update=dict.fromkeys(PATH_SETTINGS))
            keep_inputs(registry, live.writer.run, scoring, secrets, stored)
        progress = Progress(registry.get_run(live.id), len(keys))
        return Schedule(registry, live, engine, config, progress, observer, is_replay=True)

    async def work(live: LiveRun, current: _TasksByPrompt) -> Work:
        unmatched = 0
        for _, rows in groupby(keys, lambda row: (row["task_id"], row["model"])):
            groups = defaultdict[object, list[Episode]](list)  # a group never spans training steps or environments
            for episode in await asyncio.to_thread(_load, registry, live, [row["id"] for row in rows]):
                groups[episode.step, episode.env and episode.env.id].append(episode)
            is_gone = False
            for episodes in groups.values():
                task = _updated_task(episodes[0].task, current) or episodes[0].task
                is_gone |= bool(current) and task is episodes[0].task
                engine.queue[id(task)] = episodes
                yield task, [episode.rollout or 0 for episode in episodes]
            unmatched += is_gone
        if unmatched:
            log.warning("%d of the run's prompts are not in the taskset now, and keep their stored answers.", unmatched)

    async with aclosing(engine):
        if isinstance(engine, Rescorer | SuiteRescorer):
            config = config.model_copy(update=engine.settle(parent))
            first = await asyncio.to_thread(registry.get_episode, keys[0]["id"])
            current = await _current_tasks(engine, first.task)
        else:  # its tasks stay as they are stored, since a rollout may have changed its own answer
            await engine.prepare(registry, parent)
            current = {}
        schedule = await asyncio.to_thread(start, config)
        return await schedule.complete(work(schedule.run, current))


def _load(registry: Registry, into: LiveRun, ids: list[str]) -> list[Episode]:
    """Read stored episodes, and copy their attachments to where the new run keeps its own."""
    episodes = [registry.get_episode(episode_id) for episode_id in ids]
    for episode in episodes:
        for artifact in episode.artifacts:
            if not into.writer.blobs.has(artifact.sha256):
                into.writer.blobs.put(registry.read_artifact(episode.id, artifact.name))
            artifact.path = None
    return episodes
