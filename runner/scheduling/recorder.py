"""Record episodes off the event loop."""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from ...registry import Episode, Failure, InputError, LiveRun, RunregError, Task
from ...registry.live import stamp_now
from ...registry.recording import Draft, Submission, as_group
from ...registry.records import Event

Outcome = list[Episode] | RunregError
"""The episodes as they are stored, or why they are not."""
_Group = tuple[Iterable[Episode], list[str]]
"""Episodes that commit together, and the ids of the open ones that they complete."""
_A = TypeVar("_A")
_T = TypeVar("_T")


class Recorder:
    """Hands episodes to the run's writer. Each caller waits for its commit, so the concurrency bounds what is held."""

    def __init__(self, run: LiveRun, *, grouped: bool, is_replay: bool) -> None:
        """`is_replay` is for stored episodes that are scored again, and so did not end now."""
        self._writer = run.writer
        self._stamp = run.writer.stamp if is_replay else partial(stamp_now, run.writer)
        self._grouped = grouped
        self._open: dict[str, Draft] = {}
        self._waiting: dict[asyncio.Future[Outcome], _Group] = {}
        self._recording: asyncio.Task[None] | None = None
        # A thread of its own, so that users' slow reward functions cannot starve it.
        self._thread = ThreadPoolExecutor(1, "runreg recorder")

    async def record(self, episodes: list[Episode]) -> Outcome:
        """Commit the episodes together, even if the caller is cancelled meanwhile."""
        drafts = [self._open.pop(episode.id) for episode in episodes if episode.id in self._open]
        outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting[outcome] = episodes, [episode_id for draft in drafts for episode_id in draft.ends]
        if self._recording is None or self._recording.done():
            self._recording = asyncio.create_task(self._record_waiting())
        return await outcome

    async def save_step(self, episode: Episode, adds: Episode) -> None:
        """Commit a step of an episode that is still running. Its first step gives the episode its id."""
        if not episode.id:
            draft = Draft(self._writer)
            draft.note(Event(adds=adds.model_copy(update={"traces": []})))
            episode.id, self._open[draft.episode.id] = draft.episode.id, draft
        draft, loop = self._open[episode.id], asyncio.get_running_loop()
        step = await loop.run_in_executor(self._thread, draft.enqueue, Event(adds=Episode(traces=adds.traces)))
        await asyncio.shield(loop.run_in_executor(self._thread, draft.wait, step))

    async def aclose(self) -> None:
        if self._recording:
            await asyncio.wait([self._recording])
        await asyncio.get_running_loop().run_in_executor(self._thread, self._writer.flush)  # the cancelled ones' steps
        self._thread.shutdown(wait=False)

    async def _record_waiting(self) -> None:
        """All that gather during one commit share the next, and one trip to the thread."""
        while batch := self._waiting:
            self._waiting = {}
            outcomes = await asyncio.get_running_loop().run_in_executor(self._thread, self._record, [*batch.values()])
            for waiter, outcome in zip(batch, outcomes, strict=True):
                if not waiter.cancelled():
                    waiter.set_result(outcome)

    def _record(self, groups: list[_Group]) -> list[Outcome]:
        outcomes = self._commit(groups)
        for at, ((episodes, ends), first) in enumerate(zip(groups, outcomes, strict=True)):
            # A rollout that is refused still counts, as an error: with its transcript if that is not what was refused.
            for keep_transcripts in (True, False):
                if isinstance(first, InputError) and isinstance(outcomes[at], InputError):
                    stand_ins = partial(refused, error=first, keep_transcripts=keep_transcripts)
                    (outcomes[at],) = self._commit([(map(stand_ins, episodes), ends)])
        return outcomes

    def _commit(self, groups: list[_Group]) -> list[Outcome]:
        queued = [_tried(self._enqueue, group) for group in groups]
        return [_tried(self._writer.result, each) for each in queued]

    def _enqueue(self, group: _Group) -> Submission:
        episodes, ends = group
        stamped = list(map(self._stamp, episodes))
        return self._writer.enqueue(as_group(stamped) if self._grouped else stamped, ends)


def _tried(step: Callable[[_A], _T], argument: _A | RunregError) -> _T | RunregError:
    if isinstance(argument, RunregError):
        return argument
    try:
        return step(argument)
    except RunregError as error:
        return error
    except Exception as error:
        failure = RunregError(f"Recording failed: {error!r}.")
        failure.__cause__ = error
        return failure


def refused(episode: Episode, error: InputError, *, keep_transcripts: bool) -> Episode:
    """Make the failed episode that stands in for one which could not be stored."""
    bare: dict[str, Any] = {"rewards": {}, "metrics": {}, "info": {}, "source": None}
    return Episode(
        task=episode.task if keep_transcripts else Task(id=episode.task.id, hash=episode.task.hash),
        traces=[trace.model_copy(update=bare) for trace in episode.traces if keep_transcripts],
        env=episode.env,
        model=episode.model,
        rollout=episode.rollout,
        step=episode.step,
        error=Failure(type=type(error).__name__, message=str(error), stage="recording"),
        started_at=episode.started_at,
        finished_at=episode.finished_at,
    )
