"""A run that is open for recording."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Any, Self, cast

from ..catalog import text_column
from ..errors import ConflictError, InputError
from ..queries import ok_rollouts
from ..recording import (
    UNFINISHED,
    OpenEpisode,
    Recordable,
    RunWriter,
    Stream,
    TaskLike,
    as_group,
    end_open_episodes,
    identify_task,
)
from ..records import Ending, Episode, Failure, Run, Status
from .awaitable import awaitable
from .builder import EpisodeBuilder


class Rollouts(set[tuple[str, int]]):
    """Pairs of a task's id and a rollout. To ask for one, the task may be given in any form that `record` takes."""

    def __contains__(self, pair: object) -> bool:
        if not isinstance(pair, tuple):
            raise InputError("Ask whether a pair of a task and a rollout is recorded: (task, 0) in run.recorded().")
        task, rollout = cast(tuple[TaskLike, int], pair)
        task_id = task if isinstance(task, str) else identify_task(Episode().to_dict(), task)["id"]
        return super().__contains__((text_column(task_id), rollout))


class LiveRun:
    """A run that is open for recording. Threads may share it. Leaving its `with` block finishes it."""

    def __init__(self, writer: RunWriter) -> None:
        run = writer.run
        self.id = run.id
        self.experiment = run.experiment
        self.model = run.model
        self.kind = run.kind
        self.dir = run.dir
        """The run's directory, from the root. `path` is the whole path. Both are None when nothing is saved."""
        self.path: Path | None = writer.root.inside(run.dir) if writer.root and run.dir else None
        self.writer = writer
        """The write path beneath this handle, for the runner and the server. It is no part of the stable API."""
        self._unfinished: dict[str, tuple[OpenEpisode, EpisodeBuilder]] = {}
        self._finishing = threading.Lock()

    @property
    def is_open(self) -> bool:
        return self.writer.ownership.is_open

    def record(self, episode: Recordable, *, task: TaskLike | None = None) -> Episode:
        """Record an episode, or a lone trace, and return its stamped copy once it is committed."""
        return self.writer.appender.submit([self.writer.stamper.stamp(episode, task)]).result()[0]

    def record_group(self, episodes: Iterable[Recordable], *, task: TaskLike | None = None) -> list[Episode]:
        """Record episodes that were scored together: all of them or none, under one group id."""
        group = as_group([self.writer.stamper.stamp(episode, task) for episode in episodes])
        return self.writer.appender.submit(group).result()

    def record_many(self, episodes: Iterable[Recordable]) -> int:
        """Record a stream of episodes in batches, and return how many there were.

        A bad episode does not stop the others: they are recorded, and then an InputError names the first bad one.
        """
        count, refused = 0, dict[int, InputError]()

        def refuse(number: int, error: InputError) -> None:
            refused[number] = error.with_traceback(None)

        try:
            with Stream(self.writer, refuse) as stream:
                for count, episode in enumerate(episodes, 1):
                    stream.add(count, episode)
        except BaseException as error:
            if first := min(refused, default=None):
                error.add_note(f"Before that, {len(refused)} were refused, first number {first}: {refused[first]}")
            raise
        if first := min(refused, default=None):
            raise InputError(
                f"{len(refused)} of {count} episodes were refused, and the others are recorded. "
                f"The first was number {first}: {refused[first]}"
            ) from refused[first]
        return count

    def episode(self, task: TaskLike, **fields: Any) -> EpisodeBuilder:
        """Begin an episode that is built up step by step. `fields` are those of `Episode`."""
        self.writer.ownership.require_open()
        episode = OpenEpisode(self.writer, fields.get("id"))
        episode.begin({**fields, "task": task})
        if episode.id in self._unfinished:
            raise ConflictError(f"The episode {episode.id} is open already.")
        builder = EpisodeBuilder(self.writer, episode, lambda: self._unfinished.pop(episode.id, None))
        self._unfinished[episode.id] = episode, builder
        return builder

    def recorded(self, *, model: str | None = None, env: str | None = None, step: int | None = None) -> Rollouts:
        """Return the `(task id, rollout)` pairs that have an `ok` episode, and so need no redoing.

        Where episodes have a `step`, or models or environments of their own, name the ones that are meant.
        """
        run = self.writer.run
        if model is None and len(run.models) > 1:
            raise InputError(f"The run has the models {', '.join(run.models)}. Say whose rollouts: model=...")
        columns = {"env_id": env or run.env.id, "step": step} | ({"model": model} if model else {})
        with self.writer.store.read() as connection:
            return Rollouts(ok_rollouts(connection, self.id, **columns))

    def link_braintrust(self, summary: object, *, force: bool = False) -> Run:
        """Link the run to the experiment in what Braintrust's `Eval()` returned, as an object or a dict."""
        from ..braintrust import link_summary

        return link_summary(self.writer.store, self.id, summary, force=force)

    def finish(
        self, status: Status = "completed", *, error: str | None = None, finished_at: datetime | None = None
    ) -> None:
        """Close the run and sync its files. A process that joined the run only syncs. A second call does nothing."""
        if status not in ("completed", "failed", "interrupted"):
            raise InputError(f"A run finishes as completed, failed or interrupted, not as {status!r}.")
        ownership = self.writer.ownership
        with self._finishing, ExitStack() as steps:  # a step that fails must not keep the others from being taken
            steps.callback(ownership.close, Ending(status, error, finished_at or datetime.now(UTC)))
            if ownership.is_open and ownership.is_owner:
                steps.callback(end_open_episodes, self.writer, UNFINISHED)  # those of the runner, or of a joiner
            for episode, builder in reversed(list(self._unfinished.values())):
                if not episode.is_empty:
                    steps.callback(builder.finish, error=UNFINISHED)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if error is None or (isinstance(error, SystemExit) and not error.code):
            self.finish()
        elif isinstance(error, Exception):
            self.finish("failed", error=str(Failure.model_validate(error)))
        else:
            self.finish("interrupted")

    arecord = awaitable(record)
    arecord_group = awaitable(record_group)
    arecord_many = awaitable(record_many)
    arecorded = awaitable(recorded)
    afinish = awaitable(finish)
    __aexit__ = awaitable(__exit__)

    async def __aenter__(self) -> Self:
        return self
