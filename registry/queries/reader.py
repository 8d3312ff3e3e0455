"""The reading half of a registry."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from ..catalog import RunFilter, RunName, list_runs, resolve_run, user_query
from ..errors import NotFoundError
from ..records import Episode, Label, Run, Trace, inline_images
from ..store import ReadOnlyStore
from . import episodes as records
from .artifacts import ArtifactIndex, Artifacts
from .events import find_open_episode
from .fields import Where
from .review import labels_of
from .snapshot import RunSnapshot, narrowed


class Reader:
    """What statistics, exports and the viewer are given: a registry that they cannot write to."""

    def __init__(self, store: ReadOnlyStore) -> None:
        self.store = store

    @cached_property
    def _artifact_index(self) -> ArtifactIndex:
        return ArtifactIndex()

    def get_run(self, run: RunName) -> Run:
        run_id = resolve_run(self.store, run)
        with self.store.read() as connection:
            return records.load_run(connection, run_id)

    def get_episode(self, episode_id: str) -> Episode:
        with self.store.read() as connection:
            return records.find_episode(connection, episode_id)

    def get_trace(self, trace_id: str) -> Trace:
        with self.store.read() as connection:
            return records.find_trace(connection, trace_id)

    def find(self, reference: str) -> Run | Episode | Trace:
        """What `runs show` shows: a run, else the episode or trace with this id or a unique start or end of it.

        An episode that is still open has no `status`.
        """
        if found := self._find_record(reference, whole=True):
            return found
        try:
            return self.get_run(reference)
        except NotFoundError as error:
            if len(reference) >= 4 and (found := self._find_record(reference, whole=False)):
                return found
            raise NotFoundError(str(error).replace("No run", "No run, episode or trace", 1)) from None

    def _find_record(self, reference: str, *, whole: bool) -> Episode | Trace | None:
        with self.store.read() as connection:  # first, since it may end meanwhile
            still_open = find_open_episode(connection, reference, whole=whole)
        return records.resolve_record(self.store, reference, whole=whole) or (still_open and still_open.episode)

    def episodes(self, run: RunName, *, history: bool = False) -> list[Episode]:
        """A run's current episodes in commit order. `history` adds the superseded ones."""
        return list(self.iter_episodes(run, history=history))

    def iter_episodes(self, run: RunName, *, history: bool = False, where: Where = None) -> Iterator[Episode]:
        """Like `episodes`, in constant memory. `where` narrows them."""
        run_id, conditions = resolve_run(self.store, run), list[Any]()
        if where:
            with self.store.read() as connection:
                conditions = [item.sql() for item in narrowed([RunSnapshot.of(connection, run_id)], where)[0].where]
        stored = records.episode_fields(self.store, run_id, superseded=None if history else False, where=conditions)
        return map(Episode.from_dict, stored)

    def labels(self, episode_id: str) -> list[Label]:
        """The newest label of each name on an episode."""
        with self.store.read() as connection:
            records.run_of_episode(connection, episode_id)
            return labels_of(connection, episode_id)

    def read_artifact(self, episode_id: str, name: str) -> bytes:
        with self.store.read() as connection:
            found = self._artifact_index.find(connection, episode_id, name)
        if found:
            return Artifacts(self.store, self.get_run(found.run_id)).read(found.artifact, found.episode_dir)
        try:
            episode = self.get_episode(episode_id)
        except NotFoundError:
            if not isinstance(episode := self._find_record(episode_id, whole=True), Episode):
                raise
        artifact = next((item for item in episode.artifacts if item.name == name), None)
        if artifact is None or episode.run is None:
            raise NotFoundError(f"The episode {episode_id} has no artifact {name!r}.")
        return Artifacts(self.store, self.get_run(episode.run.id)).read(artifact, episode.dir)

    def with_images(self, episode: Episode) -> Episode:
        """Internal: return the episode, as a copy if need be, with its images back in its messages."""
        if not (names := {artifact.sha256: artifact.name for artifact in episode.artifacts}):
            return episode

        def content(sha256: str) -> bytes:
            return self.read_artifact(episode.id, names.get(sha256, sha256))

        whole = episode.model_copy(deep=True)
        for trace in whole.traces:
            trace.messages = inline_images(trace.messages, content)
        if isinstance(whole.task.prompt, list):
            whole.task.prompt = inline_images(whole.task.prompt, content)
        return whole

    def list_runs(
        self,
        *,
        experiment: str | None = None,
        model: str | None = None,
        env: str | None = None,
        status: str | None = None,
        tags: Mapping[str, str | None] | Sequence[str] = (),
        since: datetime | str | None = None,
        limit: int | None = None,
    ) -> list[dict[str, Any]]:
        """Rows of the `runs` view with their `tags`, newest first."""
        return list_runs(self.store, RunFilter(experiment, model, env, status, tags, since), limit=limit)

    def sql(
        self, query: str, parameters: Mapping[str, Any] | None = None, *, timeout: float | None = None
    ) -> list[dict[str, Any]]:
        """Run one read-only statement. Parameters are written `:name`, and `timeout` is in seconds."""
        with user_query(self.store, query, parameters, timeout) as answer:
            return [dict(zip(answer.columns, row, strict=True)) for row in answer.rows]
