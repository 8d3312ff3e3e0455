"""An engine that runs nothing but the rewards, on episodes that are already stored."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ...layout.errors import InputError
from ...registry.records import Episode, Failure, Task, Trace
from ..client import ChatModel
from ..sandbox import played_in_sandbox, without_scoring_commands
from ..scorers import DOUBT, EXTRACTED_ANSWER, TESTS
from ..taskset import Rollout
from .conversation import ASKED_FOR_SCORING, GIVEN_IN_RUN, REWARDS_BEFORE_ERROR, Attempt
from .data_taskset import DataTaskset
from .engine import NativeEngine
from .redacted import KeptScores, may_read_marker
from .scored import Scored


def _no_policy() -> ChatModel:
    raise InputError("A reward asked the agent under evaluation, and a rescore never calls the policy.")


class Rescorer(NativeEngine):
    queue: dict[int, list[Episode]]
    """The stored episodes of each task that is about to be run, by the task object's identity."""
    replaced_metrics: Collection[str] = ()
    """The metrics that the parent's scorers gave."""

    @cached_property
    def _kept(self) -> KeptScores:
        return KeptScores()

    def connect(self) -> None:
        """Cut the policy off, and check only the key of a built-in judge."""
        self.queue = {}
        if isinstance(self.taskset, DataTaskset):
            self.taskset.fills_prompts = False
        first, *others = self.roles
        self.roles[first] = replace(self.roles[first], connect=_no_policy)
        for name in others if isinstance(self.taskset, Scored) else ():
            self.roles[name].connect()

    def resolved_settings(self) -> dict[str, Any]:
        """The agents that score, such as a judge. The policy's settings are those of the run that is rescored."""
        _, *others = self.roles
        return {"agents": {name: self.roles[name].settings() for name in others}} if others else {}

    async def run(self, task: Task, rollouts: Sequence[int]) -> list[Episode]:
        stored = [self.queue[id(task)].pop(0) for _ in rollouts]
        if not self.queue[id(task)]:
            del self.queue[id(task)]
        is_kept = [self._reads_marker(task, episode) for episode in stored]
        if self.scores_groups and any(is_kept):
            is_kept = [True] * len(stored)
        attempts = [self._restored(task, old) for old, keep in zip(stored, is_kept, strict=True) if not keep]
        scored = iter(await self.complete(attempts) if attempts else ())
        episodes = [self._kept.copy(old) if keep else next(scored) for old, keep in zip(stored, is_kept, strict=True)]
        for new, old in zip(episodes, stored, strict=True):
            new.started_at, new.finished_at = old.started_at, old.finished_at
            new.env = old.env  # the schedule keeps this environment only if the run's environment has no id
        return episodes

    def _reads_marker(self, task: Task, episode: Episode) -> bool:
        if isinstance(self.taskset, Scored):
            return any(self.taskset.reads_marker(task, trace) for trace in episode.traces)
        return may_read_marker(task, episode)

    async def aclose(self) -> None:
        self._kept.report()
        await super().aclose()

    def _restored(self, task: Task, old: Episode) -> Attempt:
        attempt = self.attempt(task, old.rollout or 0)
        attempt.is_scoring = attempt.sandbox.is_scoring = True
        attempt.sandbox.is_lost = any(map(played_in_sandbox, old.traces))
        episode = attempt.episode
        episode.model, episode.step, episode.info = old.model, old.step, old.info
        episode.artifacts, episode.metrics = old.artifacts, old.metrics
        episode.source = {"rescored_episode_id": old.id}
        played = [trace for trace in old.traces if ASKED_FOR_SCORING not in (trace.source or {})]
        only_scoring_failed = len(played) < len(old.traces) or (old.error is not None and old.error.stage == "scoring")
        attempt.rollouts = [
            Rollout(attempt.task, self._unscored(trace, keep_error=old.status != "ok"), attempt.agents, attempt.sandbox)
            for trace in played
        ]
        if old.status != "ok" and not only_scoring_failed:
            episode.status, episode.error = "error", old.error or Failure()
        return attempt

    def _unscored(self, old: Trace, *, keep_error: bool) -> Trace:
        """The trace without its scores. Those that `run()` gave stay, unless a scorer replaces all rewards."""
        earlier = old.info.pop(REWARDS_BEFORE_ERROR, None) or old.rewards
        is_scorer = isinstance(self.taskset, Scored)
        kept: Sequence[str] = () if is_scorer else (old.source or {}).get(GIVEN_IN_RUN, ())
        names = old.metrics.keys() - self.replaced_metrics if is_scorer else kept
        metrics = {name: value for name, value in old.metrics.items() if name in names}
        for name in (EXTRACTED_ANSWER, DOUBT, TESTS) if is_scorer else ():
            old.info.pop(name, None)
        old.info = without_scoring_commands(old)
        rewards = {name: earlier[name] for name in kept if name in earlier}
        error = old.error if keep_error and old.error and old.error.stage != "scoring" else None
        fresh = {"id": "", "episode_id": "", "run": None, "env": None, "task": None, "error": error}
        weights = {name: weight for name, weight in old.weights.items() if name in rewards}
        return old.model_copy(update=fresh | {"rewards": rewards, "weights": weights, "metrics": metrics})
