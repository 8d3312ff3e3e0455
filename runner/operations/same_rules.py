"""Keep a resume from mixing two releases' ways of making prompts or of reading replies."""

import asyncio
from typing import NoReturn

from ...layout.errors import InputError
from ...layout.scratch import Scratch
from ...registry import Registry
from ...registry.records import EXTRACTOR, Run, Secrets, Task, with_plain_markers
from ..config.model import EvalConfig
from ..config.targets import data_path
from ..native import NativeEngine, Scored
from ..native.engine import TASK_RULES
from ..scheduling.engine import Engine, short_digest
from ..scheduling.plan import planned_tasks


def require_known_rules(run: Run) -> None:
    """Refuse a data file's run that records no task rules. Its file was read in a way that runreg does not have."""
    # Format 2 records no task rules for a run on Ray. `require_same_rules` checks such a run's episodes.
    is_on_ray = run.config.get("executor") == "ray" and run.config.keys() & {"scorer", "subset_scorers"}
    if data_path(run.config.get("taskset")) and "task_rules" not in (run.resolved or {}) and not is_on_ray:
        _refuse(run, "read data files by other rules")


async def require_same_rules(
    registry: Registry, run: Run, engine: Engine, config: EvalConfig, secrets: Secrets
) -> None:
    """Refuse a run of other rules, unless today's rules give each of its episodes the same prompt and scores."""
    if not isinstance(engine, NativeEngine):
        return
    rules = (run.resolved or {}).get("task_rules")
    if rules == TASK_RULES and run.versions.get(EXTRACTOR) == engine.versions.get(EXTRACTOR):
        return
    if not isinstance(engine.taskset, Scored):
        if rules is None and any([config.system_prompt, *(agent.system_prompt for agent in config.agents.values())]):
            _refuse(run, "let a task's own system prompt stand in place of --system-prompt")
        return
    sent = Scratch[str]()
    async for task in planned_tasks(engine, config):
        sent[task.id] = _prompt_digest(Task.from_dict(secrets.clean_record(task.to_dict())))
    await asyncio.to_thread(_compare_episodes, registry, run, engine.taskset, sent)


def _compare_episodes(registry: Registry, run: Run, taskset: Scored, sent: Scratch[str]) -> None:
    for episode in registry.iter_episodes(run.id):
        if episode.status != "ok":
            continue
        if sent.get(episode.task.id) not in (None, _prompt_digest(episode.task)):
            _refuse(run, f"sent another prompt for the task {episode.task.id!r}")
        if not all(taskset.scores_alike(episode.task, trace) for trace in episode.traces):
            _refuse(run, f"gave the reply to the task {episode.task.id!r} another score")


def _prompt_digest(task: Task) -> str:
    return short_digest([[message.role, with_plain_markers(message.text)] for message in task.messages()])


def _refuse(run: Run, difference: str) -> NoReturn:
    raise InputError(
        f"The run {run.id} was not resumed, since the release that began it {difference}, and one run must not mix "
        f"the two. Nothing was changed. Start a new run with `runs eval @ {run.dir}/config.toml` in the store's root, "
        f"or finish this one with that release. `runs rescore {run.id}` scores the stored replies by today's rules."
    )
