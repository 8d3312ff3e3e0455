"""Run the subsets of a suite file as one run. Each subset has an engine of its own, and all share their models."""

import hashlib
import logging
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import aclosing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

from ...layout import codec
from ...layout.errors import InputError
from ...layout.values import plain
from ...registry import Registry
from ...registry.queries import ANSWER_FOUND
from ...registry.records import EXTRACTOR, OWN_SCORING, Env, Episode, Run, Secrets, Task
from ..client import ModelPool
from ..config.model import PATH_SETTINGS, EvalConfig, expanded
from ..config.suite import SIZE_SETTINGS, Suite, data_settings
from ..datafile import ROW_SUBSET, file_digest, in_subset
from ..scheduling.engine import Engine, Request, short_digest
from ..scheduling.plan import planned_tasks
from .data_taskset import DataTaskset
from .engine import TASK_RULES, NativeEngine
from .loading import find_taskset
from .rescorer import Rescorer

_SHAPE_NO_REPLY = ("scorer", "extract", "metric", "answers", "judge_model", "judge_prompt", *SIZE_SETTINGS)

log = logging.getLogger("runreg")


class SuiteEngine(Engine):
    _subset_engine: ClassVar[type[NativeEngine]] = NativeEngine

    def __init__(self, suite: Suite, config: EvalConfig, secrets: Secrets) -> None:
        self.suite, self.config = suite, config
        self.env, self.versions = Env(id=config.env_id, api="v1"), {}
        self._secrets = secrets
        self._models = ModelPool(config, secrets)
        self._subsets: dict[str, NativeEngine] = {}

    @classmethod
    async def open(cls, path: Path, config: EvalConfig, secrets: Secrets) -> Self:
        engine = cls(Suite.read(path), config, secrets)
        try:
            for name in engine.suite.subsets:
                with engine._faults_of(name):
                    engine._subsets[name] = await engine._open_subset(name)
            engine._check_flags()
        except BaseException:
            await engine.aclose()
            raise
        versions = [file_digest(path), *(subset.env.version for subset in engine._subsets.values())]
        engine.env.version = hashlib.sha256(codec.dumps(versions)).hexdigest()[:12]
        return engine

    async def _open_subset(self, name: str) -> NativeEngine:
        config = expanded(self.suite.config_of(name, self.config), self._secrets)
        if (found := find_taskset(config)) is None:
            raise InputError(
                f"{config.taskset} is neither a data file nor a runreg taskset, and a suite cannot hold a verifiers "
                "environment. Nothing was run."
            )
        taskset, env = found
        agents = [taskset.agents] if isinstance(taskset.agents, str) else taskset.agents
        for_others = self.config.agents.keys() - agents
        config.agents = {agent: settings for agent, settings in config.agents.items() if agent not in for_others}
        if isinstance(taskset, DataTaskset):
            taskset.subset_name = name
        subset = await self._subset_engine.open(taskset, env, config, self._secrets, self._models)
        subset.as_tasksets_own = partial(_outside_suite, name)
        return subset

    @contextmanager
    def _faults_of(self, name: str) -> Generator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.suite.path}, subset {name!r}: {error}") from error

    def _check_flags(self) -> None:
        """Refuse a setting of the run that reaches no subset, and tell of one that replaces a subset's own."""
        config, subsets = self.config, self._subsets.values()
        idle = [name for name in ("args", "extra_env_kwargs", "env") if config.is_given(name)]
        for name in filter(config.is_given, data_settings()):
            idle += [] if any(subset.config.is_given(name) for subset in subsets) else [name]
        idle += [f"agents.{name}" for name in config.agents if not any(name in subset.roles for subset in subsets)]
        if idle:
            raise InputError(
                f"--{idle[0].replace('_', '-')} has no effect on any subset of {self.suite.path}. Nothing was run."
            )
        self._check_subset_scorers()
        for name in self.suite.replaced_settings(config):
            log.warning("--%s is used in place of what subsets of %s have.", name.replace("_", "-"), self.env.id)

    def _check_subset_scorers(self) -> None:
        for name in self.config.subset_scorers:
            if name not in self._subsets or not self.suite.is_data(name):
                raise InputError(f"--subset-scorers.{name} names no data file of {self.suite.path}. Nothing was run.")

    def settle(self, earlier: Run | None = None) -> dict[str, Any]:
        scorers: dict[str, str] = {}
        for name, subset in self._subsets.items():
            with self._faults_of(name):
                if scorer := subset.settle().get("scorer"):
                    scorers[name] = scorer
            self.versions |= subset.versions
        given = self.config.model_dump(include={"judge_model", "extract", "answers"}, exclude_none=True)
        self.env.args = {"subset_scorers": scorers, **given, "subsets": len(self._subsets)}
        return {"scorer": None, "subset_scorers": scorers}

    def resolved_settings(self) -> dict[str, Any]:
        subsets = self._subsets.items()
        return {"subsets": {name: each.resolved_settings() | self._own_scoring(name) for name, each in subsets}}

    def _own_scoring(self, name: str) -> dict[str, Any]:
        """The scoring settings that a subset takes from the suite file, and the judge given to a Python taskset."""
        config = self._subsets[name].config
        prompt = config.judge_prompt and short_digest(config.judge_prompt.text)
        values = {"extract": config.extract, "answers": config.answers, "judge_prompt": prompt}
        own = {setting: value for setting, value in values.items() if value and not self.config.is_given(setting)}
        if not self.suite.is_data(name) and (judge := config.agents.get("judge")) and judge.model:
            own["judge"] = judge.model
        return {OWN_SCORING: own} if own else {}

    def prompt_settings(self) -> dict[str, Any]:
        """Leaderboards keep runs apart whose `prompts` differ. A resume also refuses a change to `suite`."""
        prompts, whole = dict[str, Any](), dict[str, str]()
        for name, subset in self._subsets.items():
            # Files may move, since their content is checked.
            table = {
                key: value for key, value in self.suite.subsets[name].items() if key not in ("taskset", *PATH_SETTINGS)
            }
            if "judge_prompt" in table and subset.config.judge_prompt:
                table["judge_prompt"] = short_digest(subset.config.judge_prompt.text)
            table = dict(sorted(Secrets().clean_config(plain(table)).items()))
            shaping = {key: value for key, value in table.items() if key not in _SHAPE_NO_REPLY}
            prompts[name] = subset.prompt_settings().get("prompts", {}) | {"settings": short_digest(shaping)}
            whole[name] = short_digest(table)
        rules = {"task_rules": TASK_RULES, EXTRACTOR: self.versions.get(EXTRACTOR)}
        return {"prompts": prompts, "suite": {"subsets": whole, **rules}}

    def reuse_replies(self, registry: Registry, within_run: str | None = None) -> None:
        self._models.reuse_replies(registry, within_run)

    def pause_left(self) -> float:
        return self._models.pause_left()

    def seconds_to_next_call(self) -> float:
        return self._models.seconds_to_next_call()

    def scores_together(self, task: Task) -> bool:
        return self._subset_of(task).scores_groups

    async def first_requests(self, task: Task) -> list[Request]:
        return await self._subset_of(task).first_requests(task)

    async def tasks(self) -> AsyncGenerator[Task]:
        for name, subset in self._subsets.items():
            with self._faults_of(name):
                is_empty = True
                async with aclosing(planned_tasks(subset, subset.config)) as tasks:
                    async for task in tasks:
                        is_empty = False
                        yield in_subset(name, task)
                if is_empty:
                    raise InputError("It has no tasks.")

    async def can_survey(self) -> bool:
        for name, subset in self._subsets.items():
            with self._faults_of(name):
                if subset.is_endless and subset.config.num_tasks is None:
                    raise InputError("It has no last task. Nothing was run. Give the subset a `num_tasks`.")
        return True

    async def run(self, task: Task, rollouts: Sequence[int]) -> list[Episode]:
        subset = self._subset_of(task)
        subset.save_event = self.save_event
        episodes = await subset.run(task, rollouts)
        self.halt = self.halt or subset.halt
        return episodes

    def _subset_of(self, task: Task) -> NativeEngine:
        return self._subsets[task.id.partition("/")[0]]

    async def aclose(self) -> None:
        for subset in self._subsets.values():
            await subset.aclose()
        await self._models.aclose()


class SuiteRescorer(SuiteEngine):
    """Applies each subset's current rewards to its stored episodes."""

    _subset_engine = Rescorer

    def __init__(self, suite: Suite, config: EvalConfig, secrets: Secrets) -> None:
        super().__init__(suite, config, secrets)
        self.queue: dict[int, list[Episode]] = {}
        """As `Rescorer.queue`."""

    async def _open_subset(self, name: str) -> NativeEngine:
        subset = await super()._open_subset(name)
        assert isinstance(subset, Rescorer)
        subset.queue, subset.replaced_metrics = self.queue, (ANSWER_FOUND, *(subset.config.metric or ()))
        if subset.config.shuffle:  # a shuffle draws by id, and a corrected answer may change a task's id
            subset.config = subset.config.model_copy(update={"shuffle": False, "num_tasks": None})
        return subset

    def _check_flags(self) -> None:
        """Most settings are those of the rescored run, and may have been for a subset's earlier scorer."""
        self._check_subset_scorers()


def _outside_suite(name: str, task: Task) -> Task:
    """Undo `in_subset`, so that a taskset's code gets the task that it gave."""
    data = {key: value for key, value in (task.data or {}).items() if key != "subset"}
    if ROW_SUBSET in data:
        data["subset"] = data.pop(ROW_SUBSET)
    return task.model_copy(update={"id": task.id.removeprefix(f"{name}/"), "data": data or None})
