"""`runs eval` as a function."""

import asyncio
import os
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, aclosing
from typing import Any, NamedTuple, TypeVar, Unpack

from ...layout.atomic import StrPath
from ...layout.errors import InputError
from ...registry import Registry
from ...registry.records import Run, Secrets
from ..client import provider_of
from ..cluster import on_executor
from ..config.keywords import EvalKeywords
from ..config.model import EvalConfig, configs_from, resolved
from ..engines import open_engine
from ..native import Given, import_name
from ..scheduling.engine import Engine
from ..scheduling.plan import Survey, planned_tasks, survey
from ..scheduling.progress import Observer, Progress
from ..scheduling.resolved_settings import resolved_settings
from ..scheduling.schedule import Schedule, Work
from ..taskset import Taskset
from .preview import preview

Source = StrPath | Given | EvalConfig | None
_T = TypeVar("_T")


def evaluate(
    taskset: Source = None,
    *,
    registry: Registry | None = None,
    root: StrPath | None = None,
    db: StrPath | None = None,
    artifacts: str | None = None,
    **settings: Unpack[EvalKeywords],
) -> list[Run]:
    """Run an eval, as `runs eval` does. It also works in a notebook.

    Args:
        taskset: A data file or a directory of them, a Python file or module, the name of a bundled or verifiers
            taskset, a `Taskset` or its class, or a whole `EvalConfig`.
        registry: An open registry to record into. By default a registry is opened for the call.
        root: The store's directory. By default, the directory that the `runs` command would use.
        db: The URL of the database, or the path of a SQLite file. By default, the root's own database.
        artifacts: An `s3://` location for the root's blobs, which the store remembers from its next write on.
        **settings: The fields of `EvalConfig`, which are the flags of `runs eval`. `model` may be a list.

    Returns:
        One run for each model, or no runs for a `dry_run`. A run that its endpoint made fail comes back as `failed`.

    Raises:
        InputError: A setting or the taskset is not valid. Settings are checked before any model call.
        StorageError: The database or the disk failed.

    Example:
        (run,) = evaluate("reverse-text", model="baseline/careful", num_tasks=2)
        print(run.mean_reward)
    """
    return run_to_end(evaluate_async(taskset, registry=registry, root=root, db=db, artifacts=artifacts, **settings))


async def evaluate_async(
    taskset: Source = None,
    *,
    registry: Registry | None = None,
    root: StrPath | None = None,
    db: StrPath | None = None,
    artifacts: str | None = None,
    **settings: Unpack[EvalKeywords],
) -> list[Run]:
    """Run an eval from async code. Cancelling keeps every finished episode, and marks the run `interrupted`.

    Args:
        taskset: What to run, in any form that `evaluate` takes.
        registry: An open registry to record into. By default a registry is opened for the call.
        root: The store's directory. By default, the directory that the `runs` command would use.
        db: The URL of the database, or the path of a SQLite file. By default, the root's own database.
        artifacts: An `s3://` location for the root's blobs, which the store remembers from its next write on.
        **settings: The fields of `EvalConfig`, which are the flags of `runs eval`. `model` may be a list.

    Returns:
        One run for each model, as from `evaluate`.

    Raises:
        InputError: A setting or the taskset is not valid. Settings are checked before any model call.
        StorageError: The database or the disk failed.

    Example:
        (run,) = await evaluate_async("reverse-text", model="baseline/careful", num_tasks=2)
    """
    given, named = None, dict[str, Any](settings)
    if isinstance(taskset, EvalConfig):
        named = taskset.model_dump() | named
    elif isinstance(taskset, Taskset | type):
        given, named["taskset"] = taskset, import_name(taskset)
    elif taskset is not None:
        named["taskset"] = os.fspath(taskset)
    configs = configs_from(named)
    if configs[0].dry_run:
        print("\n\n".join([(await preview(config, given)).text() for config in configs]))
        return []
    if registry is not None:
        return await run_evals(registry, configs, taskset=given)
    with await asyncio.to_thread(Registry.open, root, db, save=configs[0].save, artifacts=artifacts) as own:
        return await run_evals(own, configs, taskset=given)


def run_to_end(work: Coroutine[Any, Any, _T]) -> _T:
    """Like `asyncio.run`, but it also works in a notebook, whose thread already runs a loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(work)
    with ThreadPoolExecutor(1) as pool:
        loop = asyncio.new_event_loop()
        task = loop.create_task(work)
        finished = pool.submit(loop.run_until_complete, task)
        finished.add_done_callback(lambda _: loop.close())
        try:
            return finished.result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise


class _Checked(NamedTuple):
    """An eval that has passed every check that needs no model call."""

    config: EvalConfig
    secrets: Secrets
    engine: Engine
    survey: Survey | None
    work: Work


async def run_evals(
    registry: Registry, configs: list[EvalConfig], observer: Observer | None = None, taskset: Given | None = None
) -> list[Run]:
    """Run the configs in turn. All are checked before the first model call."""
    runs: list[Run] = []
    async with AsyncExitStack() as stack:
        for checked in [await _check(resolved(config), taskset, stack) for config in configs]:
            async with on_executor(checked.engine, checked.config, checked.secrets, taskset) as engine:
                schedule = await asyncio.to_thread(_start, registry, checked, engine, observer)
                runs.append(await schedule.complete(checked.work))
            if engine.halt and engine.halt.affects_every_model:
                break
    return runs


async def _check(config: EvalConfig, taskset: Given | None, stack: AsyncExitStack) -> _Checked:
    secrets = Secrets()
    engine = await stack.enter_async_context(aclosing(await open_engine(config, secrets, taskset)))
    config = config.model_copy(update=engine.settle())
    surveyed = await survey(engine, config) if await engine.can_survey() else None
    tasks = await stack.enter_async_context(aclosing(planned_tasks(engine, config)))
    if (first := await anext(tasks, None)) is None:
        raise InputError(f"{engine.env.id} has no tasks. Nothing was run.")
    config = config.model_copy(update={"experiment": config.experiment or engine.env.id})

    async def work() -> Work:
        yield first, range(config.num_rollouts)
        async for task in tasks:
            yield task, range(config.num_rollouts)

    return _Checked(config, secrets, engine, surveyed, work())


def _start(registry: Registry, checked: _Checked, engine: Engine, observer: Observer | None) -> Schedule:
    """Create the run. `engine` runs the rollouts, and on Ray it is not the one that reads the tasks."""
    config, secrets, reading, surveyed, _ = checked
    planned = surveyed and surveyed.count * config.num_rollouts
    labels = config.model_dump(include={"experiment", "model", "kind", "layout", "tags", "environment"})
    fields = {
        "provider": config.provider or provider_of(config.model, secrets.expand(config.base_url), config.api),
        "config": config.to_dict(),
        "resolved": resolved_settings(config, reading, secrets),
        "planned_episodes": planned,
        "tasks_digest": surveyed and surveyed.digest,
    }
    live = registry.open_runs.start(labels | fields | engine.provenance(), secrets=secrets)
    at_most = config.num_tasks and config.num_tasks * config.num_rollouts
    return Schedule(registry, live, engine, config, Progress(registry.get_run(live.id), planned or at_most), observer)
