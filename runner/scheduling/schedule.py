"""Run a stream of rollouts with bounded concurrency, record each as it ends, and close the run."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime

from ...layout.errors import RunregError
from ...registry import LiveRun, Registry
from ...registry.recording import change_run
from ...registry.records import CUT_OFF, Failure, Run, Status, Task
from ..config.model import EvalConfig
from .engine import Engine
from .progress import Observer, Progress
from .recorder import Recorder

SECONDS_BETWEEN_WAIT_REPORTS = 1.0
Work = AsyncGenerator[tuple[Task, Sequence[int]]]
"""Each task with the rollouts that are to be run."""

log = logging.getLogger("runreg")


@dataclass
class Schedule:
    """Runs the rollouts of one open run. `complete` may be called once."""

    registry: Registry
    run: LiveRun
    engine: Engine
    config: EvalConfig
    progress: Progress
    observer: Observer | None
    is_replay: bool = False

    def __post_init__(self) -> None:
        self._recorder = Recorder(self.run, is_replay=self.is_replay)
        self.engine.save_event = None if self.is_replay else self._recorder.save_event
        self._slots = asyncio.Semaphore(self.config.max_concurrent)
        self._running: set[asyncio.Task[None]] = set()
        self._failure: Exception | None = None
        self._unrecorded = 0
        self._over_budget: str | None = None

    async def complete(self, work: Work, finished_at: datetime | None = None) -> Run:
        """Do the work and close the run. If cancelled, keep what has finished and close it as `interrupted`."""
        ending: tuple[Status, str | None] = ("interrupted", None)
        watching = asyncio.create_task(self._report_waits())
        try:
            self._report()
            try:
                await self._start_all(work)
            except Exception as error:  # of the task stream: what is under way still finishes
                self._failure = self._failure or error
            if self._running:
                await asyncio.wait(self._running)
            ending = self._ending()
        finally:
            watching.cancel()
            await asyncio.shield(self._close(*ending, finished_at))
        if self._failure:
            raise self._failure
        if self.observer is None:  # an observer reports for itself, and knows how its user names the store
            for warning in await asyncio.to_thread(self.progress.warnings, self.registry):
                log.warning("%s", warning)
        return self.progress.run

    async def _start_all(self, work: Work) -> None:
        async with aclosing(work):
            async for task, rollouts in work:
                for unit in [rollouts] if self.engine.scores_together(task) else ([rollout] for rollout in rollouts):
                    slots = min(len(unit), self.config.max_concurrent)
                    for _ in range(slots):
                        await self._slots.acquire()
                    self._over_budget = self.progress.over_budget(self.config)
                    if self._failure or self.engine.halt or self._over_budget:
                        return
                    self._unrecorded += len(unit)
                    running = asyncio.create_task(self._run_unit(task, unit, slots))
                    self._running.add(running)
                    running.add_done_callback(self._running.discard)

    async def _run_unit(self, task: Task, rollouts: Sequence[int], slots: int) -> None:
        """Run and record one rollout or group. It keeps its slots until the commit, so a slow database slows calls."""
        try:
            episodes = await self.engine.run(task, rollouts)
            for episode in episodes:  # after a resume this may be a later version than the run's
                if self.engine.env.id or not (episode.env and episode.env.id):
                    episode.env = self.engine.env
            outcome = await self._recorder.record(episodes, grouped=self.engine.scores_together(task))
            if isinstance(outcome, RunregError):
                raise outcome
            for episode in outcome:
                self.progress.add(episode)
                self._unrecorded -= 1
            self._report()
        except Exception as error:
            self._failure = self._failure or error
            # Nothing more can be recorded, so nothing more should be paid for.
            for other in self._running - {asyncio.current_task()}:
                other.cancel()
        finally:
            for _ in range(slots):
                self._slots.release()

    def _ending(self) -> tuple[Status, str | None]:
        progress = self.progress
        if error := self._failure:
            return "failed", str(error if isinstance(error, RunregError) else Failure.model_validate(error))
        if self.engine.halt:
            return "failed", self.engine.halt.reason
        if self._unrecorded:
            return "failed", f"{self._unrecorded} of the rollouts that were started gave no episode."
        if self._over_budget:
            return "interrupted", self._over_budget
        if progress.causes and progress.errors == progress.done:
            return "failed", f"Every episode failed, most often with: {progress.causes.most_common(1)[0][0]}"
        return "completed", None

    async def _close(self, status: Status, error: str | None, finished_at: datetime | None) -> None:
        for running in self._running:
            running.cancel()
        await self._recorder.aclose()
        try:
            await asyncio.to_thread(self.run.finish, status, error=error, finished_at=finished_at)
            await asyncio.to_thread(self._store_doubts)
            self.progress.run = await asyncio.to_thread(self.registry.get_run, self.run.id)
        except RunregError as failure:
            if self._failure is None:  # otherwise the first failure is the cause, and this its echo
                raise
            self._failure.add_note(f"Closing the run failed too: {failure}")
            self.progress.run = self.progress.run.model_copy(update={"status": "failed"})
        self._report()

    def _store_doubts(self) -> None:
        """Keep the doubts about the scorer and about the cost with the run, for `runs show`."""
        doubts = self.progress.review.to_store(self.progress.run)
        if self._unrecorded and self.progress.run.resolved is not None:  # a resume checks any `resolved` that exists
            doubts[CUT_OFF] = True
        if doubts:
            change_run(self.registry.store, self.run.id, lambda run: {"resolved": (run.resolved or {}) | doubts})

    async def _report_waits(self) -> None:
        """Keep the observer informed while a rate limit lets nothing be committed."""
        while True:
            await asyncio.sleep(SECONDS_BETWEEN_WAIT_REPORTS)
            if self.progress.pause_left or self.engine.pause_left():
                self._report()

    def _report(self) -> None:
        self.progress.pause_left = self.engine.pause_left()
        if self.observer:
            self.observer(self.progress)
