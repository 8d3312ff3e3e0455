"""What a server's clients can ask of the registry. Any request may come twice, also at the same time."""

import copy
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, Self

from ...layout.names import sortable_id
from ...layout.values import as_dict, as_text
from ..artifacts import ArtifactRights, Content, Origin, delete_version, evaluated, save_version, set_alias
from ..catalog import resolve_run
from ..errors import ConflictError, InputError
from ..live import LiveRun
from ..queries import ArtifactVersion, run_of_episode, run_of_open_episode
from ..recording import (
    EpisodeEndedError,
    OpenEpisode,
    RunWriter,
    change_run,
    own_copy,
    runreg_version,
    store_attachment,
)
from ..records import Amendment, Artifact, Episode, Failure, Fields, Logged, Run, Secrets, Status
from ..registry import Registry
from ..store import Caller
from .episodes import commit_addition, commit_beginning
from .holding import Held, HeldRuns, NotHeldError


class RemoteRuns:
    """Records for one server's clients. Threads may share it.

    `registry` gives the store as it is now, since it may be deleted and made anew while a server runs.
    """

    def __init__(self, registry: Callable[[], Registry], idle_seconds: float, secrets: Secrets | None = None) -> None:
        self._registry = registry
        self._secrets = secrets or Secrets()
        self._caller = Caller(None, "write")
        self.held = HeldRuns(registry, idle_seconds, self._secrets)

    def acting_for(self, caller: Caller) -> Self:
        """Return these same runs as the caller has them: new runs are the caller's, and no other can be changed."""
        view = copy.copy(self)
        view._caller = caller  # noqa: SLF001
        return view

    def _id(self, run: str) -> str:
        """Return the id of a run that is to be changed. The name is resolved once, since `latest` may move on."""
        run_id = resolve_run(self._registry().store, run)
        if not self._caller.may_change(None):
            self._caller.require_owner(self.held.run(run_id) or self._registry().get_run(run_id))
        return run_id

    def _rights(self) -> ArtifactRights:
        return ArtifactRights(self._registry().store, self._caller)

    def _using(self, run: str) -> AbstractContextManager[Held]:
        return self.held.using(self._id(run))

    def start(self, fields: dict[str, Any]) -> Run:
        """Start a run with these fields of `Run`, `of` and `step`. It names no commit unless they do."""
        versions = {"runreg": runreg_version()} | as_dict(fields.get("versions"))
        fields = dict(fields)
        subject = evaluated(self._registry().store, fields.pop("of", None), fields.pop("step", None))
        run_id = self.held.start(fields | {"versions": versions, "evaluates": subject, "owner": self._caller.owner})
        return self._registry().get_run(run_id)  # asked anew, so that a store which was just made is noticed

    def resume(self, run: str) -> Run:
        """Reopen a run, or begin anew with one that is open here. Its open episodes are recorded as crashed."""
        self.held.resume(run_id := self._id(run), retry_failed=True)
        return self._registry().get_run(run_id)

    def recorded(self, run: str, **which: Any) -> list[tuple[str, int]]:
        """Return what `LiveRun.recorded` would, in order."""
        registry = self._registry()
        return sorted(LiveRun(RunWriter(registry.store, registry.get_run(run))).recorded(**which))

    def heartbeat(self, run: str) -> Run:
        """Note that the run's client is alive, as every write does."""
        with self._using(run) as held:
            return self._registry().get_run(held.live.id)

    def finish(self, run: str, status: Status, error: str | None) -> Run:
        """Close the run. Asking again for the status that it has changes nothing."""
        try:
            self.held.finish(run_id := self._id(run), status, error)
        except NotHeldError as ended:
            if ended.run.status != status:
                raise
            # A server that died in the middle of the first request may not have written `run.json`.
            RunWriter(self._registry().store, ended.run).mirror.finish_closing()
            return change_run(self._registry().store, ended.run.id, lambda _: {})
        return self._registry().get_run(run_id)

    def record(self, run: str, episodes: Sequence[Any]) -> list[dict[str, Any]]:
        """Commit the episodes, all or none, and return their fields as stored. One may have been recorded already."""
        episodes = [_with_episode_id(given) for given in episodes]
        try:
            with self._using(run) as held:
                submission = held.live.writer.appender.submit(_stamped(held, episodes))
                submission.wait()
                return submission.fields()
        except NotHeldError as error:  # a request that is sent again may arrive after the finish
            writer = RunWriter(self._registry().store, error.run, self._secrets)
            if (stored := writer.appender.stored_repeats(map(writer.stamper.stamp, episodes))) is None:
                raise
            return [episode.to_dict() for episode in stored]

    def log(self, run: str, steps: Sequence[tuple[Any, Any, str | None]]) -> None:
        """Commit the scalars of these steps, all or none. Each is a step, its values and its key."""
        entries: list[Logged] = []
        for position, (step, values, key) in enumerate(steps):
            try:
                entries.append(Logged.of(step, values, key=key))
            except InputError as error:
                raise error.at(position) from None
        with self._using(run) as held:
            held.live.writer.scalars.log(entries, may_be_known=True)

    def save_artifact(
        self, run: str | None, name: str, content: Content, aliases: Sequence[str], **described: Any
    ) -> ArtifactVersion:
        """Store a version, as one that an open run produced if `run` is given."""
        with self._using(run) if run else nullcontext() as held:
            for alias in aliases:
                self._rights().require_alias(name, alias)
            store, origin = self._registry().store, Origin(held.live.writer.run if held else None)
            return save_version(store, name, content, origin, aliases=aliases, secrets=self._secrets, **described)

    def alias_artifact(self, ref: str, alias: str, *, remove: bool) -> ArtifactVersion:
        version = self._registry().get_artifact(ref)
        self._rights().require_alias(version.name, alias, None if remove else version.sha256)
        return set_alias(self._registry().store, version, alias, remove=remove)

    def delete_artifact(self, version: ArtifactVersion, *, force: bool) -> ArtifactVersion:
        self._rights().require_deletion(version)
        return delete_version(self._registry().store, version, force=force)

    def use_artifact(self, run: str, ref: str) -> ArtifactVersion:
        with self._using(run) as held:
            return held.live.use_artifact(ref)

    def put_blob(self, run: str, name: str, data: bytes, media_type: str | None) -> Artifact:
        """Store content, and return the artifact by which an episode can name it."""
        with self._using(run) as held:
            writer = held.live.writer
            writer.mirror.mark_upload()
            return store_attachment(writer.blobs, name, data, media_type, writer.secrets)

    def open_episode(self, run: str, fields: Any) -> str:
        """Begin an episode with these fields of `Episode`, and return its id."""
        fields = _with_episode_id(fields)
        episode_id = as_text(as_dict(fields).get("id")) or sortable_id()
        with self._using(run) as held:
            episode = held.episode(episode_id, create=True)
            assert episode is not None
            try:
                commit_beginning(held.live.writer.store, episode, fields)
            except InputError:
                if not episode.has_events:
                    held.episodes.pop(episode_id, None)
                raise
            except BaseException:
                held.episodes[episode_id] = None  # only the database knows whether the beginning was committed
                raise
            held.episodes[episode_id] = episode
        return episode_id

    @contextmanager
    def _open(self, episode_id: str) -> Generator[tuple[Held, OpenEpisode]]:
        if (run_id := self.held.run_of(episode_id)) is None:
            with self._registry().store.read() as connection:
                run_id = run_of_open_episode(connection, episode_id)
            if run_id is None:
                self._require_own_episode(episode_id)
                raise EpisodeEndedError(episode_id)
        with self._using(run_id) as held:
            if (episode := held.episode(episode_id)) is None:
                raise EpisodeEndedError(episode_id)
            yield held, episode

    def _require_own_episode(self, episode_id: str) -> None:
        """Refuse a recorded episode of a run that the caller may not change, and an id that is unknown."""
        with self._registry().store.read() as connection:
            run_id = run_of_episode(connection, episode_id)
        self._id(run_id)

    def append(
        self, episode_id: str, key: str | None, trace: int, artifacts: Any, call: Any, fields: dict[str, Any]
    ) -> int:
        """Commit an addition to an open episode. See `commit_addition`."""
        with self._open(episode_id) as (_, episode):
            return commit_addition(episode, key, trace, artifacts, call, fields)

    def score(self, episode_id: str, rewards: Any, metrics: Any, result: Any) -> Episode:
        """Add scores to an episode, whether it is open or recorded."""
        amendment = Amendment.parse(rewards, metrics, result)
        with suppress(EpisodeEndedError), self._open(episode_id) as (_, still_open), still_open.lock:
            still_open.score(amendment, commit=True)
            return own_copy(still_open.whole())
        self._require_own_episode(episode_id)
        scores = self._secrets.clean_record({"rewards": rewards, "metrics": metrics, "result": result})
        episode = self._registry().score(episode_id, **scores)
        self.held.heard_from(episode.run.id if episode.run else "")
        return episode

    def finish_episode(self, episode_id: str, rewards: Any, metrics: Any, result: Any, error: Any) -> Episode:
        """Record an open episode. If it is recorded already with these scores and this error, return it."""
        scores, failure = Amendment.parse(rewards, metrics, result), Episode.from_dict({"error": error}).error
        try:
            with self._open(episode_id) as (held, episode):
                saved = episode.finish(failure, scores)
                held.episodes.pop(episode_id, None)
                return saved
        except EpisodeEndedError:
            stored = self._registry().get_episode(episode_id)
            if scores.applied_to(stored) == stored and self._ended_with(stored, failure):
                return stored
            ending = f"with the error {stored.error}" if stored.error else "without an error"
            raise ConflictError(f"The episode {episode_id} has ended otherwise, {ending.removesuffix('.')}.") from None

    def _ended_with(self, stored: Episode, failure: Failure | None) -> bool:
        if failure is None:  # an error of a trace becomes the episode's
            return stored.error is None or stored.error in [trace.error for trace in stored.traces]
        return str(stored.error) == self._secrets.clean_message(str(failure))


def _with_episode_id(given: Any) -> Any:
    """Give a lone trace's id to the episode that it becomes, or sending it again would make another episode."""
    fields = as_dict(given)
    if not ("messages" in fields and fields.get("id")):
        return given
    times = {name: fields.get(name) for name in ("started_at", "finished_at")}
    return {"id": fields["id"], "traces": [fields | {"id": ""}], **times}


def _stamped(held: Held, episodes: Sequence[Any]) -> list[Fields]:
    stamped: dict[str, Fields] = {}
    for position, given in enumerate(episodes):
        try:
            episode = held.live.writer.stamper.stamp(given)
            episode_id = episode["id"]
            if episode_id in held.episodes:
                raise ConflictError(f"The episode {episode_id} is open. Append to it, or finish it.").at("id")
            if stamped.setdefault(episode_id, episode) is not episode:
                raise InputError(f"Two episodes of the list have the id {episode_id}.").at("id")
        except InputError as error:
            error.at(position)
            raise
    return list(stamped.values())
