"""Go on with a run under its own id, doing only the rollouts that are missing or that failed."""

import asyncio
import logging
import os
from collections.abc import Mapping
from contextlib import aclosing, nullcontext, suppress
from typing import Any, Unpack

from ...layout.atomic import StrPath
from ...layout.errors import InputError
from ...registry import Registry
from ...registry.catalog import RunName
from ...registry.queries import RecordedTasks, spent_by_run
from ...registry.recording import require_unowned
from ...registry.records import EXTRACTOR, Run, Secrets, Task
from ..cluster import on_executor
from ..config.file import merged, read_config_file
from ..config.keywords import ResumeKeywords
from ..config.model import PATH_SETTINGS, EvalConfig, configs_from, resolved
from ..engines import open_engine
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
from .evaluation import run_to_end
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
            has moved, or if it was an object with no file.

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
    return list(range(config.num_rollouts)) if engine.scores_groups and missing else missing


def _progress_so_far(registry: Registry, run: Run, planned: int, done: int) -> Progress:
    """The progress to start from. What will be redone is not done, but what was spent on it stays spent."""
    tokens, cost = spent_by_run(registry, run.id)
    scored = min(run.scored, done)
    reward_sum = (run.mean_reward or 0) * scored
    return Progress(run, planned, done=done, scored=scored, reward_sum=reward_sum, tokens=tokens, cost=cost or 0.0)


def _config_to_resume(registry: Registry, run: Run, changes: Mapping[str, Any]) -> EvalConfig:
    if run.source is not None or not ({"taskset", "id"} & run.config.keys()):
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
    configs = configs_from(merged(scorers | settings, changes))
    if len(configs) > 1:
        raise InputError("A run has one model, and a resume cannot change it. Nothing was changed.")
    config = resolved(configs[0]) if changes.keys() & {"base_url", "taskset", *PATH_SETTINGS} else configs[0]
    require_same_config(run, config)
    return config


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more


async def _check_tasks(run: Run, engine: Engine, config: EvalConfig, recorded: RecordedTasks) -> tuple[int, int]:
    """Refuse tasks that differ from the run's. Returns how many episodes are planned, and how many are to do."""
    found, to_do, edited = Survey(), 0, list[str]()
    async for task in planned_tasks(engine, config):
        found.add(task)
        to_do += len(_to_do(task, recorded, engine, config))
        if (before := recorded.match(task.id)) and task.hash and before.task_hash != task.hash:
            edited.append(task.id)

    planned = found.count * config.num_rollouts
    faults = [f"the prompt or answer of {_some(edited)} has changed"] if edited else []
    if gone := recorded.unmatched():
        faults.append(f"{_some(gone)} {'is' if len(gone) == 1 else 'are'} no longer among them")
    if run.planned_episodes is not None and run.planned_episodes != planned:
        faults.append(f"there are {found.count} now, and there were {run.planned_episodes // config.num_rollouts}")
    if not faults and run.tasks_digest not in (None, found.digest):
        faults.append("a task that has not run yet has changed, or a task's system prompt or data")
    if faults:
        raise InputError(
            f"The run {run.id} was not resumed, since the tasks of {engine.env.id} are not what they were: "
            f"{'; '.join(faults)}. Nothing was changed. Put them back, or start a new run."
        )
    return planned, to_do


async def resume_run(
    registry: Registry, name: RunName, changes: Mapping[str, Any], observer: Observer | None = None
) -> Run:
    """`resume` for an open registry. Every check is made before the run is reopened."""
    run = await asyncio.to_thread(registry.get_run, name)
    changes = dict(changes)
    given = changes.pop("taskset") if isinstance(changes.get("taskset"), Taskset | type) else None
    if isinstance(changes.get("taskset"), os.PathLike):
        changes["taskset"] = os.fspath(changes["taskset"])
    await asyncio.to_thread(require_unowned, registry.store, run.id)
    config, secrets = _config_to_resume(registry, run, changes), Secrets()

    async with aclosing(await open_engine(config, secrets, given)) as engine:
        engine.settle(run)
        if engine.env.id != run.env.id:
            raise InputError(f"The run {run.id} is of {run.env.id}, not of {engine.env.id}. Nothing was changed.")
        settings = resolved_settings(config, engine, secrets)
        require_same_settings(run, settings)
        recorded = await asyncio.to_thread(RecordedTasks, registry, run.id, config.num_rollouts)
        planned, to_do = await _check_tasks(run, engine, config, recorded)
        await require_same_rules(registry, run, engine, config, secrets)
        extractor = {name: version for name, version in engine.versions.items() if name == EXTRACTOR}
        if to_do and engine.env.version != run.env.version:
            log.warning(
                "%s has changed since the run began (version %s, then %s), though its tasks have not. "
                "Each episode names the version that ran it.",
                *(run.env.id, run.env.version, engine.env.version),
            )

        def reopen(engine: Engine) -> tuple[Schedule, Work]:
            stored = secrets.clean_config(config.to_dict())
            fields: dict[str, Any] = {
                "config": stored,
                "planned_episodes": planned,
                "versions": run.versions | extractor,
            }
            fields["resolved"] = run.resolved and run.resolved | settings
            live = registry.open_runs.take_over(registry.get_run(run.id), secrets, fields)
            progress = _progress_so_far(registry, registry.get_run(run.id), planned, planned - to_do)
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
            return await schedule.complete(remaining, finished_at)
