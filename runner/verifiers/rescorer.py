"""An engine that has a verifiers environment score episodes that are already stored."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ...layout.errors import InputError
from ...registry import Registry
from ...registry.records import Episode, Failure, Run, Secrets, Task, task_hash
from ..config.file import merged
from ..config.model import EvalConfig, configs_from
from ..native import REWARDS_BEFORE_ERROR, KeptScores, as_new_episode, may_read_marker
from ..scheduling.plan import planned_tasks
from . import v0_stored, v1_stored
from .engine import VerifiersEngine
from .worker.link import Json

_SETTINGS = ("args", "extra_env_kwargs", "env", "num_tasks", "max_turns", "python", "max_concurrent", "timeout")
_MAY_CHANGE = {"python", "args", "max_concurrent", "timeout", "experiment", "tags", "rich"}

log = logging.getLogger("runreg")


def rescoring_config(parent: Run, changes: Mapping[str, Any]) -> EvalConfig | None:
    """The config that loads the run's verifiers environment. None if its rewards came from elsewhere."""
    own = parent.config
    if parent.env.api == "v0":
        key, name = "id", None if own.get("taskset") else own.get("id") or parent.env.id
    else:
        key, name = "taskset", own.get("taskset") if "verifiers" in parent.versions else None
    if not name or own.get("scorer"):
        return None
    if refused := changes.keys() - _MAY_CHANGE:
        raise InputError(
            f"{', '.join(sorted(refused))} would have no effect on the rewards of {name}, which make their own "
            "model calls, if any. Nothing was run."
        )
    settings = {setting: own[setting] for setting in _SETTINGS if setting in own}
    return configs_from(merged(settings, changes) | {key: name, "model": parent.model or "unknown"})[0]


class VerifiersRescorer(VerifiersEngine):
    _registry: Registry
    _parent: Run
    _only_scores = True

    def __init__(self, config: EvalConfig, secrets: Secrets) -> None:
        super().__init__(config, secrets)
        self.scores_groups = True
        self.queue: dict[int, list[Episode]] = {}
        """The stored episodes of each task that is about to be scored, by the task object's identity."""
        self._current: defaultdict[str | None, list[Task]] = defaultdict(list)
        self._altered = 0
        self._kept = KeptScores()
        self._api = v0_stored if config.is_legacy else v1_stored
        self._handlers = dict.fromkeys(self._handlers, _refuse)

    async def prepare(self, registry: Registry, parent: Run) -> None:
        """Read the environment's current tasks, to match the stored ones against."""
        self._registry, self._parent = registry, parent
        every = {} if self.is_endless else {"num_tasks": None}  # the run's may have been drawn from anywhere
        self._config = self._config.model_copy(update=every)
        async for task in planned_tasks(self, self._config):
            self._current[task_hash(task.messages(), None)].append(task)

    def _current_task(self, stored: Task) -> Task | None:
        alike = self._current.get(task_hash(stored.messages(), None), [])
        if len(alike) > 1:
            key = "example_id" if self._config.is_legacy else "idx"
            alike = [task for task in alike if (task.source or {}).get(key) == (stored.source or {}).get(key)]
        return alike[0] if len(alike) == 1 else None

    def _for_worker(self, episode: Episode, now: Task | None) -> Json:
        if self._config.is_legacy:
            return v0_stored.for_worker(episode, now)
        return v1_stored.for_worker(episode, now, self._parent)

    async def run(self, task: Task, rollouts: Sequence[int]) -> list[Episode]:
        episodes = self.queue.pop(id(task))
        if any(may_read_marker(episode.task, episode) for episode in episodes):
            return list(map(self._kept.copy, episodes))
        for episode in episodes:
            _forget_scoring(episode)
        if self._config.is_legacy:  # failed rollouts take part, as they did when the group was first scored
            played = [episode for episode in episodes if len(episode.traces) == 1]
        else:
            played = [episode for episode in episodes if episode.traces and not episode.error]
        whole = await asyncio.to_thread(lambda: [self._registry.with_images(episode) for episode in played])
        now = self._current_task(whole[0].task) if whole else None
        stored = [self._for_worker(episode, now) for episode in whole]
        for episode in episodes:
            self._api.remove_scores(episode)
        if played:
            self._altered += now is None or _answer_and_data(now) != _answer_and_data(whole[0].task)
            await self._score(played, now, stored)
        return [_as_new(episode) for episode in episodes]

    async def _score(self, played: list[Episode], now: Task | None, stored: list[Json]) -> None:
        outcome = await self._attempt(now, "score", stored=stored)
        for place, episode in enumerate(played):
            if isinstance(outcome, Failure):
                episode.error = episode.error or outcome.model_copy(update={"stage": "scoring"})
            else:
                self._api.add_scores(episode, outcome.records[place])

    async def aclose(self) -> None:
        self._kept.report()
        if self._altered:
            log.warning(
                "%d of the run's tasks have changed in %s, or are gone. Their stored answers and info were used.",
                self._altered,
                self._name,
            )
        await super().aclose()


def _refuse(**_: Any) -> None:
    raise InputError("A rescore never calls the policy.")


def _answer_and_data(task: Task) -> object:
    return task.answer or None, task.data


def _is_of_scoring(error: Failure) -> bool:
    return error.stage == "scoring" or (error.type == "EnvError" and ".finalize()" in error.message.partition(":")[0])


def _forget_scoring(episode: Episode) -> None:
    was_error = episode.status != "ok"
    if episode.traces and episode.error and _is_of_scoring(episode.error):
        episode.error = None
    elif was_error:
        episode.error = episode.error or Failure()
    for trace in episode.traces:
        trace.info.pop(REWARDS_BEFORE_ERROR, None)
        if trace.error and trace.error.stage == "scoring":
            trace.error = None
        if was_error:
            episode.error = episode.error or trace.error


def _as_new(old: Episode) -> Episode:
    return as_new_episode(old).model_copy(update={"status": "error" if old.error else "ok"})
