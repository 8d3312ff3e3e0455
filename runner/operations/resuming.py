"""Go on with a run under its own id, doing only the rollouts that are missing or that failed."""

import asyncio
import logging
import os
from collections.abc import Mapping
from contextlib import aclosing, nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple, Unpack

from ...layout.atomic import StrPath
from ...layout.errors import InputError
from ...registry import Registry
from ...registry.catalog import RunName
from ...registry.queries import RecordedTasks, spent_by_rest_of_grid, spent_by_run
from ...registry.recording import NOT_STARTED, require_unowned
from ...registry.records import CUT_OFF, EXTRACTOR, Run, Secrets, Task, has_cut_off_rollouts
from ..cluster import on_executor
from ..config.file import merged, read_config_file
from ..config.keywords import ResumeKeywords
from ..config.model import PATH_SETTINGS, EvalConfig, configs_from, resolved
from ..engines import open_engine
from ..inputs import StoredFiles, keep_inputs
from ..native import Given
from ..scheduling.cells import Cell
from ..scheduling.engine import Engine
from ..scheduling.plan import Survey, planned_tasks
from ..scheduling.progress import Observer, Progress
from ..scheduling.resolved_settings import (
    require_same_config,
    require_same_settings,
    resolved_settings,
)
from ..scheduling.schedule import Schedule, Work
from ..taskset import Taskset
from .blocking import run_to_end
from .same_rules import require_known_rules, require_same_rules

_MOST_NAMED = 5

log = logging.getLogger("runreg")


def resume(
    run: RunName,
    *,
    registry: Registry | None = None,
    root: StrPath | None = None,
    db: StrPath | None = None,
    **settings: Unpack[ResumeKeywords],
) -> Run:
    """Finish an eval under its own id, by running only the rollouts that are missing or that failed.

    Args:
        run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.
        registry: The open registry that has the run. By default a registry is opened for the call.
        root: The store's directory. By default, the directory that the `runs` command would use.
        db: The URL of the database, or the path of a SQLite file. By default, the root's own database.
        **settings: Changes to how the model is reached, where rollouts run, or the budget. Give `taskset` if its file
            has moved, or if it was an object with no file. A higher `num_tasks` or `num_rollouts` extends the run.

    Returns:
        The run as it ended.

    Raises:
        NotFoundError: No run matches.
        ConflictError: The run is still running.
        InputError: The run is no eval, or its tasks or a setting that affects results have changed.

    Example:
        (run,) = evaluate("reverse-text", model="baseline/careful", num_tasks=2)
        resume(run, max_concurrent=4)
    """
    with nullcontext(registry) if registry else Registry.open(root, db) as opened:
        return run_to_end(resume_run(opened, run, settings))


def _to_do(task: Task, recorded: RecordedTasks, engine: Engine, config: EvalConfig) -> list[int]:
    """The task's rollouts to run. A group that is scored together runs again whole."""
    missing = recorded.missing_rollouts(task.id)
    return list(range(config.num_rollouts)) if engine.scores_together(task) and missing else missing


def _progress_so_far(registry: Registry, run: Run, config: EvalConfig, planned: int, done: int) -> Progress:
    """The progress to start from. What will be redone is not done, but what was spent on it stays spent."""
    tokens, cost = spent_by_run(registry, run.id)
    scored = min(run.scored, done)
    reward_sum = (run.mean_reward or 0) * scored
    progress = Progress(run, planned, done=done, scored=scored, reward_sum=reward_sum, tokens=tokens, cost=cost or 0.0)
    if (cell := Cell.of(run)) and (config.max_cost or config.max_total_tokens):
        progress.spent_by_other_cells = spent_by_rest_of_grid(registry, run.id, run.experiment, cell.grid_id)
    return progress


def is_resumable(run: Run) -> bool:
    return run.source is None and not run.config.keys().isdisjoint(("taskset", "id"))


def split_changes(changes: Mapping[str, Any]) -> tuple[dict[str, Any], Given | None]:
    """Separate the settings that a resume was given from a taskset that was given as an object or a class."""
    changes = dict(changes)
    given = changes.pop("taskset") if isinstance(changes.get("taskset"), Taskset | type) else None
    if isinstance(changes.get("taskset"), os.PathLike):
        changes["taskset"] = os.fspath(changes["taskset"])
    return changes, given


def config_to_resume(registry: Registry, run: Run, changes: Mapping[str, Any]) -> EvalConfig:
    if not is_resumable(run):
        how = "is a rescore: run `runs rescore` again" if run.rescores else "was not started by `runs eval`"
        advice = " A harness resumes its own run with `registry.resume_run()`." if run.source is None else ""
        raise InputError(f"The run {run.id} cannot be resumed, since it {how}. Nothing was changed.{advice}")
    require_known_rules(run)
    settings = run.config
    if root := registry.store.root_named(run.root_id):
        with suppress(InputError):  # an edit of config.toml counts like a flag; a damaged one is just written again
            edited = read_config_file(root.inside(str(run.dir)) / "config.toml")
            settings = edited if {"model", "num_rollouts", "layout"} <= edited.keys() else settings
    scorers = {name: value for name, value in run.config.items() if name in ("scorer", "subset_scorers")}
    configs = configs_from(merged(scorers | settings | {"run_stored_code": False}, changes))
    if len(configs) > 1:
        raise InputError("A run has one model, and a resume cannot change it. Nothing was changed.")
    config = resolved(configs[0]) if changes.keys() & {"base_url", "taskset", *PATH_SETTINGS} else configs[0]
    episodes_of_all_tasks = None if "num_tasks" in run.config else run.planned_episodes
    if episodes_of_all_tasks and (config.num_tasks or 0) * run.config.get("num_rollouts", 1) >= episodes_of_all_tasks:
        config.num_tasks = None  # the run has every task already
    require_same_config(run, config)
    return config


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more


class _Remaining(NamedTuple):
    planned: Survey
    to_do: int
    """The number of episodes."""
    grows_groups: bool
    """Whether a group that was scored together gets more rollouts, and so has to be scored again."""


async def _check_tasks(run: Run, engine: Engine, config: EvalConfig, recorded: RecordedTasks) -> _Remaining:
    """Refuse tasks that differ from the run's. The tasks that extend a run come after those that it had."""
    planned, found, to_do, edited, grows_groups = Survey(), Survey(), 0, list[str](), False
    tasks_before, rollouts_before = run.config.get("num_tasks"), run.config.get("num_rollouts", 1)
    async for task in planned_tasks(engine, config):
        planned.add(task)
        if tasks_before is None or found.count < tasks_before:
            found = replace(planned)
        to_do += len(_to_do(task, recorded, engine, config))
        if before := recorded.match(task.id):
            edited += [task.id] if task.hash and before.task_hash != task.hash else []
            grows_groups |= engine.scores_together(task) and before.rollouts < config.num_rollouts

    faults = [f"the prompt or answer of {_some(edited)} has changed"] if edited else []
    if gone := recorded.unmatched():
        faults.append(f"{_some(gone)} {'is' if len(gone) == 1 else 'are'} no longer among them")
    if run.planned_episodes is not None and run.planned_episodes != found.count * rollouts_before:
        faults.append(f"there are {found.count} now, and there were {run.planned_episodes // rollouts_before}")
    if not faults and run.tasks_digest not in (None, found.digest):
        faults.append("a task that has not run yet has changed, or a task's system prompt or data")
    if faults:
        raise InputError(
            f"The run {run.id} was not resumed, since the tasks of {engine.env.id} are not what they were: "
            f"{'; '.join(faults)}. Nothing was changed. Put them back, or start a new run."
        )
    if grows_groups and config.executor == "ray":
        raise InputError(
            f"The run {run.id} scores each task's rollouts together, and --executor ray cannot reuse the replies that "
            "it has. Nothing was changed. Extend it with --executor local."
        )
    return _Remaining(planned, to_do, grows_groups)


async def resume_run(
    registry: Registry, name: RunName, changes: Mapping[str, Any], observer: Observer | None = None
) -> Run:
    """`resume` for an open registry. Every check is made before the run is reopened."""
    run = await asyncio.to_thread(registry.get_run, name)
    changes, given = split_changes(changes)
    await asyncio.to_thread(require_unowned, registry.store, run.id)
    schedule = await continue_run(registry, run, config_to_resume(registry, run, changes), given, observer)
    return schedule.progress.run


async def continue_run(
    registry: Registry, run: Run, config: EvalConfig, given: Given | None, observer: Observer | None
) -> Schedule:
    """Do what a run lacks under this config. Returns the schedule, which has ended."""
    with StoredFiles(registry, run.id, may_run_code=config.run_stored_code) as stored:
        located = await asyncio.to_thread(stored.locate, vars(config), has_taskset=bool(given))
        return await _continue(registry, run, config.model_copy(update=located), given, observer, stored)


async def _continue(
    registry: Registry,
    run: Run,
    config: EvalConfig,
    given: Given | None,
    observer: Observer | None,
    stored: StoredFiles,
) -> Schedule:
    secrets = Secrets()
    async with aclosing(await open_engine(config, secrets, given)) as engine:
        chosen = engine.settle(run)
        if config.subset_scorers:  # an extension may reach subsets whose scorers had not been chosen
            config = config.model_copy(update={"subset_scorers": chosen.get("subset_scorers", config.subset_scorers)})
        if engine.env.id != run.env.id:
            raise InputError(f"The run {run.id} is of {run.env.id}, not of {engine.env.id}. Nothing was changed.")
        settings = resolved_settings(config, engine, secrets)
        require_same_settings(run, settings)
        recorded = await asyncio.to_thread(RecordedTasks, registry, run.id, config.num_rollouts)
        tasks, to_do, grows_groups = await _check_tasks(run, engine, config, recorded)
        planned = tasks.count * config.num_rollouts
        if config.reuse or grows_groups:
            engine.reuse_replies(registry, None if config.reuse else run.id)
        await require_same_rules(registry, run, engine, config, secrets)
        extractor = {name: version for name, version in engine.versions.items() if name == EXTRACTOR}
        if to_do and engine.env.version != run.env.version:
            log.warning(
                "%s has changed since the run began (version %s, then %s), though its tasks have not. "
                "Each episode names the version that ran it.",
                *(run.env.id, run.env.version, engine.env.version),
            )

        def reopen(engine: Engine) -> tuple[Schedule, Work]:
            fields: dict[str, Any] = {
                "config": secrets.clean_config(config.to_dict() | stored.originals),
                "planned_episodes": planned,
                "versions": run.versions | extractor,
            }
            if run.tasks_digest:
                fields["tasks_digest"] = tasks.digest
            if run.error == NOT_STARTED:
                fields |= {"started_at": datetime.now(UTC), "versions": run.versions | engine.versions}
            cut_off = {CUT_OFF: True} if to_do and has_cut_off_rollouts(run) else {}  # the status `crashed` ends here
            fields["resolved"] = run.resolved and run.resolved | settings | cut_off
            live = registry.open_runs.take_over(registry.get_run(run.id), secrets, fields)
            keep_inputs(registry, run, config, secrets, stored)
            progress = _progress_so_far(registry, registry.get_run(run.id), config, planned, planned - to_do)
            # Read again, now that no other process can add to it.
            recorded = RecordedTasks(registry, run.id, config.num_rollouts)
            return Schedule(registry, live, engine, config, progress, observer), work(recorded)

        async def work(recorded: RecordedTasks) -> Work:
            async with aclosing(planned_tasks(engine, config)) as tasks:
                async for task in tasks:
                    if rollouts := _to_do(task, recorded, engine, config):
                        yield task, rollouts

        # A run that was whole already keeps the time at which it finished.
        finished_at = run.finished_at if run.status == "completed" and not to_do else None
        async with on_executor(engine, config, secrets, given) if to_do else nullcontext(engine) as placed:
            schedule, remaining = await asyncio.to_thread(reopen, placed)
            await schedule.complete(remaining, finished_at)
            return schedule
