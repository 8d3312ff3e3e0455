"""The registry: the one object through which runs are recorded and read."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime
from typing import Any, Literal, Self

import sqlalchemy as sa

from ..layout.atomic import StrPath
from ..layout.root import Root
from .artifacts import Artifacts
from .checkout import Checkout, check_out
from .db.tables import run_rows
from .errors import InputError, NotFoundError
from .queries import episodes as records
from .queries.runs import RunFilter, RunName, list_runs, resolve_run
from .queries.sql import user_query
from .recording import amend
from .recording.live_run import LiveRun
from .recording.mirror import Mirror
from .recording.new_run import local_provenance, new_run
from .recording.ownership import Ownership, unowned_run
from .recording.scoring import scores_of
from .records import Env, Episode, Run, Trace
from .records.provenance import Kind
from .records.run import tag_values
from .secrets import Secrets
from .store import Store

Tags = Mapping[str, object] | Iterable[str]


class Registry:
    """Threads may share one. Wherever a method takes a run, any RUN argument of the command line will do."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._live: list[LiveRun] = []
        self._keeping = threading.Lock()

    @classmethod
    def open(
        cls, root: StrPath | None = None, db: StrPath | None = None, *, save: bool = True, artifacts: str | None = None
    ) -> Self:
        """Open the store, which is created only when a run is started. With `save=False` all stays in memory.

        `artifacts` is an `s3://` location for the root's blobs, which the store remembers from its next write on.
        """
        store = Store.locate(root, db, artifacts) if save else Store.in_memory()
        try:
            store.check()
            if artifacts:
                store.new_location()
        except BaseException:
            store.close()
            raise
        return cls(store)

    def start_run(
        self,
        experiment: str,
        *,
        model: str | Sequence[str | None] | None = None,
        env: Env | str | dict[str, Any] | None = None,
        kind: Kind = "eval",
        tags: Tags | None = None,
        layout: Literal["tree", "packed"] = "tree",
        provider: str | None = None,
        environment: str | None = None,
        config: Mapping[str, Any] | None = None,
        parent_run_id: str | None = None,
    ) -> LiveRun:
        """Start a run that this process owns. `model` may be the list of a mixed run's models."""
        if layout not in ("tree", "packed"):
            raise InputError(f"The layout is 'tree' or 'packed', not {layout!r}.")
        labels = {
            "experiment": experiment,
            "model": model,
            "env": env,
            "provider": provider,
            "environment": environment,
        }
        settings = {"kind": kind, "tags": tags, "layout": layout, "config": config, "parent_run_id": parent_run_id}
        return self.create_run(labels | settings | local_provenance())

    def create_run(self, fields: dict[str, Any], *, secrets: Secrets | None = None, importing: bool = False) -> LiveRun:
        """Internal: start a run with any fields of `Run`."""
        secrets = secrets or Secrets()
        run = new_run(fields, secrets)
        root = self.store.root
        if root:
            root.inside(str(run.dir))
        self.store.create()
        run.root_id, run.dir = self.store.root_id, run.dir if root else None
        if root and root.is_checkout(str(run.dir)):  # an import has taken the name of one that was removed
            (root.checkouts / str(run.dir)).unlink(missing_ok=True)
        ownership = Ownership(self.store, run.id)
        live = LiveRun(self.store, root, run, secrets, ownership, importing=importing)
        with live.mirror.lock():
            ownership.start(run)
            self._keep(live)
            live.mirror.open(ownership.claim)
        return live

    def reopen_run(
        self,
        run: RunName,
        *,
        secrets: Secrets | None = None,
        importing: bool = False,
        changes: dict[str, Any] | None = None,
    ) -> LiveRun:
        """Internal: own a run again that has ended or crashed, with its files brought up to date."""
        self.store.upgrade()
        record = self.get_run(run)
        root = self._root_to_write(record)
        Mirror(self.store, root, record).require_no_unknown_episodes()
        self.store.prepare_blobs(root)
        ownership = Ownership(self.store, record.id)
        ownership.take_over(changes or {})
        live = LiveRun(self.store, root, self.get_run(record.id), secrets or Secrets(), ownership, importing=importing)
        self._keep(live)
        with live.mirror.lock():
            live.mirror.open(ownership.claim)
            live.mirror.catch_up(thorough=True)
        return live

    def require_unowned(self, run_id: str) -> None:
        """Internal: refuse a run whose owner is alive."""
        with self.store.read() as connection:
            unowned_run(connection, run_id)

    def join_run(self, run: RunName) -> LiveRun:
        """Record into a run that another process owns, for as long as that keeps it open."""
        self.store.upgrade()
        record = self.get_run(run)
        if record.status != "running":
            raise InputError(f"The run {record.id} is {record.status}, and only a running one can be joined.")
        with self.store.read() as connection:
            epoch = connection.execute(sa.select(run_rows.c.epoch).filter_by(id=record.id)).scalar_one()
        live = LiveRun(self.store, self._root_to_write(record), record, Secrets(), epoch)
        self._keep(live)
        return live

    def _keep(self, live: LiveRun) -> None:
        with self._keeping:
            self._live = [*(run for run in self._live if run.is_open), live]

    def _root_to_write(self, run: Run) -> Root | None:
        root = self.store.root_named(run.root_id)
        if root is None and run.root_id is not None:
            raise InputError(
                f"The files of the run {run.id} lie in {self.store.place_of(run.root_id)}, which cannot be reached "
                "from here. Nothing was changed. Give that directory as the root."
            )
        return root

    def score(
        self,
        episode_id: str,
        rewards: Mapping[str, Any] | float | None = None,
        *,
        metrics: Mapping[str, Any] | None = None,
        result: Any = None,
    ) -> Episode:
        """Add rewards, metrics or a verdict to a recorded episode, and return its new revision."""
        return amend.score_episode(self.store, episode_id, scores_of(rewards, metrics, result), Secrets())

    def tag(self, run: RunName, tags: Tags = (), *, remove: Iterable[str] = ()) -> Run:
        """Set and remove tags, and return the run."""
        try:
            added = Secrets().clean_config(tag_values(tags))
        except ValueError as error:
            raise InputError(f"Nothing was changed: {error}.") from error
        removed = {remove} if isinstance(remove, str) else set(remove)

        def change(before: Run) -> dict[str, Any]:
            return {"tags": {name: value for name, value in before.tags.items() if name not in removed} | added}

        self.store.upgrade()
        return amend.change_run(self.store, resolve_run(self.store, run), change)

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
        """What `runs show` shows: a run, else the episode or trace with this id or a unique start or end of it."""
        if found := records.resolve_record(self.store, reference, whole=True):
            return found
        try:
            return self.get_run(reference)
        except NotFoundError as error:
            if len(reference) >= 4 and (found := records.resolve_record(self.store, reference, whole=False)):
                return found
            raise NotFoundError(str(error).replace("No run", "No run, episode or trace", 1)) from None

    def episodes(self, run: RunName, *, history: bool = False) -> list[Episode]:
        """A run's current episodes in commit order. `history` adds the superseded ones."""
        return list(self.iter_episodes(run, history=history))

    def iter_episodes(self, run: RunName, *, history: bool = False) -> Iterator[Episode]:
        """Like `episodes`, in constant memory."""
        run_id = resolve_run(self.store, run)
        return map(Episode.from_dict, records.episode_fields(self.store, run_id, superseded=None if history else False))

    def read_artifact(self, episode_id: str, name: str) -> bytes:
        episode = self.get_episode(episode_id)
        artifact = next((item for item in episode.artifacts if item.name == name), None)
        if artifact is None or episode.run is None:
            raise NotFoundError(f"The episode {episode_id} has no artifact {name!r}.")
        return Artifacts(self.store, self.get_run(episode.run.id)).read(artifact, episode.dir)

    def checkout(self, run: RunName) -> Checkout:
        """Write the files of a run that another root recorded into this root, or bring an earlier copy up to date."""
        return check_out(self.store, resolve_run(self.store, run))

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

    def close(self) -> None:
        """Finish any run that is still open as `interrupted`, and let go of the database."""
        with ExitStack() as stack:
            stack.callback(self.store.close)
            for run in self._live:
                stack.callback(run.finish, "interrupted")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
