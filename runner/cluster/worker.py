"""The engine inside one Ray actor, whose process belongs to the run."""

import asyncio
import logging
import os
import pickle
import sys
from contextlib import suppress
from dataclasses import asdict
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from ...layout import codec
from ...layout.errors import InputError
from ...registry.recording import own_copy
from ...registry.records import Env, Episode, Secrets, Task
from ..config.model import EvalConfig
from ..config.targets import split_target
from ..engines import open_expanded
from ..native import NativeEngine, Scored, as_input_error
from ..scheduling.engine import Engine
from ..scheduling.recorder import refused
from ..scheduling.resolved_settings import differences
from ..verifiers.engine import VerifiersEngine
from .job import Job, fingerprint
from .packing import FILES, PICKLE

log = logging.getLogger("runreg")


class Worker:
    _engine: Engine | None = None

    def __init__(self, job: str) -> None:
        self._job = Job.from_json(job)
        self._unpacked = Path.cwd()  # where Ray has put the archive's content
        self._files = str(self._unpacked / FILES)
        self._running: set[asyncio.Task[Any]] = set()
        self._warnings = BufferingHandler(capacity=sys.maxsize)
        self._warnings.setLevel(logging.WARNING)
        log.addHandler(self._warnings)
        log.propagate = False
        self._enter_job_directory()
        self._secrets = Secrets()
        self._secrets.clean_config(self._job.config)

    def _enter_job_directory(self) -> None:
        """Give the taskset the surroundings that it has in a local run."""
        job, variables = self._job, dict(self._job.variables)
        os.makedirs(self._files + job.directory, exist_ok=True)
        os.chdir(self._files + job.directory)
        if job.code:
            sys.path.append(self._files + job.code)
            paths = (self._files + job.code, os.environ.get("PYTHONPATH"))
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))  # for a verifiers worker
        # Not through Ray's `env_vars`, which it writes to its logs.
        for name, value in variables.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    async def open(self) -> str | None:
        """Open the engine. Returns why this worker cannot take part, if it cannot."""
        try:
            engine = self._engine = await self._open_engine()
        except Exception as error:
            reason = str(as_input_error(error, "load the taskset")).replace(" Nothing was run.", "")
            reason += " (--install does not reach Ray's workers.)" * ("--install" in reason)
            return self._cleaned(reason)
        expected = self._job.fingerprint
        if changed := differences(expected, fingerprint(engine, with_version="version" in expected)):
            return self._secrets.clean_message(
                f"The taskset is not what it is where the run was started: {', '.join(changed)}. "
                "Give every node the same packages and variables."
            )
        self._warnings.flush()  # runreg's own process has given these
        if isinstance(engine, VerifiersEngine):
            engine.is_given_tasks = True
        else:
            try:
                await engine.can_survey()  # calls `tasks()`, which may set up what rewards use
            except InputError as error:
                log.warning("A Ray worker goes on with the tasks that it is sent. %s", error)
        return None

    async def _open_engine(self) -> Engine:
        config = EvalConfig.model_validate(self._job.config)
        if self._job.is_data_file:
            taskset = _ScorerOnly(config)
            return await NativeEngine.open(taskset, Env(), config, self._secrets)
        if (pickled := self._unpacked / PICKLE).exists():
            return await open_expanded(config, self._secrets, pickle.loads(pickled.read_bytes()))
        if config.taskset and os.path.isabs(split_target(config.taskset)[0]):
            config.taskset = self._files + config.taskset
        return await open_expanded(config, self._secrets)

    async def run(self, task: str, rollouts: list[int]) -> dict[str, Any]:
        assert self._engine is not None
        running = asyncio.create_task(self._engine.run(Task.from_json(task), rollouts))
        self._running.add(running)
        running.add_done_callback(self._running.discard)
        records = _as_records(await running)
        if self._secrets.appear_in(data := codec.dumps(records)):  # this node may have secrets of its own
            data = codec.dumps([self._secrets.clean_record(fields) for fields in records])
        warnings, self._warnings.buffer = self._warnings.buffer, []
        return {
            "episodes": data.decode().replace(self._files, ""),  # a traceback names the author's file
            "halt": self._engine.halt and asdict(self._engine.halt),
            "warnings": [self._cleaned(warning.getMessage()) for warning in warnings],
        }

    def _cleaned(self, message: str) -> str:
        return self._secrets.clean_message(message.replace(self._files, ""))

    async def aclose(self) -> None:
        for running in self._running:
            running.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        if self._engine:
            await self._engine.aclose()


class _ScorerOnly(Scored):
    """Stands for a data file, which is not copied to the workers: each call brings its task."""

    def tasks(self) -> list[Task]:
        return []


def _as_records(episodes: list[Episode]) -> list[dict[str, Any]]:
    """The episodes as dicts. What cannot be recorded becomes an error, as in a local run."""
    try:
        return [own_copy(episode).to_dict() for episode in episodes]
    except InputError as error:
        with suppress(InputError):
            return [own_copy(refused(episode, error, keep_transcripts=True)).to_dict() for episode in episodes]
        return [refused(episode, error, keep_transcripts=False).to_dict() for episode in episodes]
