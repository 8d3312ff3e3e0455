"""The registry: the one object through which runs are recorded and read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from ..layout.atomic import StrPath
from .catalog import RunName, resolve_run
from .errors import InputError, NotFoundError
from .live import LiveRun, OpenRuns, awaitable
from .queries import load_run, run_of_episode
from .recording import (
    ReadWriter,
    RunEditor,
    add_labels,
    change_run,
    default_author,
    exclude_task,
    local_provenance,
)
from .records import Amendment, Env, Episode, Exclusion, Kind, Label, Run, Secrets, tag_values
from .store import Store

if TYPE_CHECKING:
    from .maintenance import Checkout

_SCORES_AT_ONCE = 128
Tags = Mapping[str, object] | Iterable[str]


class Registry(ReadWriter):
    """Threads may share one. Wherever a method takes a run, any RUN argument of the command line will do."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.open_runs = OpenRuns(store)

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
        labels = {"experiment": experiment, "model": model, "provider": provider, "environment": environment}
        settings = {"kind": kind, "tags": tags, "layout": layout, "config": config, "parent_run_id": parent_run_id}
        return self.open_runs.start({"env": env} | labels | settings | local_provenance())

    def resume_run(self, run: RunName) -> LiveRun:
        """Own a run again that has ended or crashed. Its open episodes are recorded as errors of type `crashed`.

        `recorded()` says what is done. A new episode without a `rollout` supersedes a failed one of its task.
        """
        live = self.open_runs.take_over(self.get_run(run))
        live.writer.appender.retry_failed()
        return live

    def join_run(self, run: RunName) -> LiveRun:
        """Record into a run that another process owns, for as long as that keeps it open."""
        return self.open_runs.join(self.get_run(run))

    def score(
        self,
        episode_id: str,
        rewards: Mapping[str, Any] | float | None = None,
        *,
        metrics: Mapping[str, Any] | None = None,
        result: Any = None,
    ) -> Episode:
        """Add rewards, metrics or a verdict to a recorded episode, and return its new revision."""
        amendment = Amendment.parse(rewards, metrics, result)
        with self.store.read() as connection:
            run = load_run(connection, run_of_episode(connection, episode_id))
        return RunEditor(self.store, run).amend({episode_id: amendment})[0]

    def score_many(
        self,
        rewards: Mapping[str, Mapping[str, Any] | float] | None = None,
        *,
        metrics: Mapping[str, Mapping[str, Any]] | None = None,
        results: Mapping[str, Any] | None = None,
    ) -> int:
        """`score` many episodes, each argument by episode id, in shared commits. Return how many.

        A score that conflicts ends it, with the batches before it kept. Giving the same scores again changes nothing.
        """
        given: list[dict[str, Any]] = [dict(each or {}) for each in (rewards, metrics, results)]
        by_run: defaultdict[str, list[tuple[str, Amendment]]] = defaultdict(list)
        with self.store.read() as connection:
            for episode_id in {**given[0], **given[1], **given[2]}:
                amendment = Amendment.parse(*(each.get(episode_id) for each in given))
                by_run[run_of_episode(connection, episode_id)].append((episode_id, amendment))
        for run_id, amendments in by_run.items():
            editor = RunEditor(self.store, self.get_run(run_id))
            for start in range(0, len(amendments), _SCORES_AT_ONCE):
                editor.amend(dict(amendments[start : start + _SCORES_AT_ONCE]))
        self.store.rewrites.flush()
        return sum(map(len, by_run.values()))

    def label(
        self,
        episode_id: str,
        labels: Mapping[str, Any] | None = None,
        *,
        note: str | None = None,
        author: str | None = None,
        remove: Iterable[str] = (),
    ) -> list[Label]:
        """Give an episode labels or withdraw them, and return those that now count. `reward` corrects its grade."""
        removed = dict.fromkeys([remove] if isinstance(remove, str) else remove)
        if lacking := removed.keys() - {label.name for label in self.labels(episode_id)}:
            raise NotFoundError(f"The episode {episode_id} has no label {min(lacking)!r}. Nothing was changed.")
        self.label_many({episode_id: removed | dict(labels or {})}, note=note, author=author)
        return self.labels(episode_id)

    def label_many(
        self, labels: Mapping[str, Mapping[str, Any]], *, note: str | None = None, author: str | None = None
    ) -> None:
        """Give many episodes labels, by episode id, with one commit for each run. A value of None withdraws one."""
        shared = {"note": note, "author": author or default_author()}
        given = ((episode_id, *label) for episode_id, named in labels.items() for label in named.items())
        add_labels(self.store, (shared | dict(zip(("episode_id", "name", "value"), row, strict=True)) for row in given))

    def exclude(
        self,
        task_id: str | int,
        *,
        env: str | None = None,
        reason: str | None = None,
        author: str | None = None,
        remove: bool = False,
    ) -> Exclusion:
        """Set a task aside in the reviewed figures of every run, or with `remove` let it count again."""
        fields = {"reason": reason, "author": author or default_author(), "withdrawn": remove}
        return exclude_task(self.store, str(task_id), env, fields)

    def tag(self, run: RunName, tags: Tags = (), *, remove: Iterable[str] = ()) -> Run:
        """Set and remove tags, and return the run."""
        try:
            added = Secrets().clean_config(tag_values(tags))
        except ValueError as error:
            raise InputError(f"Nothing was changed: {error}.") from error
        removed = {remove} if isinstance(remove, str) else set(remove)

        def change(before: Run) -> dict[str, Any]:
            return {"tags": {name: value for name, value in before.tags.items() if name not in removed} | added}

        return change_run(self.store, resolve_run(self.store, run), change)

    def checkout(self, run: RunName) -> "Checkout":
        """Write the files of a run that another root recorded into this root, or bring an earlier copy up to date."""
        from .maintenance import check_out

        return check_out(self.store, resolve_run(self.store, run))

    def close(self) -> None:
        """Finish any run that is still open as `interrupted`, and let go of the database."""
        try:
            self.open_runs.interrupt_all()
        finally:
            self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    astart_run = awaitable(start_run)
    aresume_run = awaitable(resume_run)
    ascore = awaitable(score)
    __aexit__ = awaitable(__exit__)

    async def __aenter__(self) -> Self:
        return self
