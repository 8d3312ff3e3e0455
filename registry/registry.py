"""The registry: the one object through which runs are recorded and read."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Literal, Self

from ..layout.atomic import StrPath
from .artifacts import Of, evaluated
from .catalog import RunName, resolve_run
from .errors import InputError, NotFoundError
from .live import LiveRun, OpenRuns, awaitable
from .queries import load_run, run_of_episode
from .recording import (
    RunEditor,
    add_labels,
    change_run,
    default_author,
    exclude_task,
    local_provenance,
)
from .records import Amendment, Env, Episode, Exclusion, Kind, Label, Run, Secrets, tag_values
from .store import Store
from .training import TrainingStore

if TYPE_CHECKING:
    from .maintenance import Checkout
    from .sync import Pusher

_SCORES_AT_ONCE = 128
Tags = Mapping[str, object] | Iterable[str]


class Registry(TrainingStore):
    """A store of runs, which `Registry.open()` opens. Threads may share a registry.

    Wherever a method takes a run, a RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs` will
    do. Any method that reaches the database or the disk raises StorageError if that fails.
    """

    def __init__(self, store: Store, remote: str | None = None) -> None:
        super().__init__(store)
        self._pusher: Pusher | None = None
        if remote and store.root:
            from . import sync

            self._pusher = sync.Pusher(store, remote)
        self.open_runs = OpenRuns(store, self._pusher and self._pusher.follow)

    def _push_change(self, run_id: str) -> None:
        if self._pusher:
            self._pusher.changed(run_id)

    @classmethod
    def open(
        cls,
        root: StrPath | None = None,
        db: StrPath | None = None,
        *,
        save: bool = True,
        artifacts: str | None = None,
        remote: str | Literal[False] | None = None,
    ) -> Self:
        """Open a store. A store that does not exist is created only when a run is started.

        Args:
            root: The store's directory. By default, the directory that the `runs` command would use.
            db: The URL of the database, or the path of a SQLite file. By default, the root's own database.
            save: With False, everything stays in memory.
            artifacts: An `s3://` location for the root's blobs, which the store remembers from its next write on.
            remote: The URL of a team's server, to which the runs that this registry records are pushed in the
                background. By default RUNS_REMOTE, and with False no server. The token is read from RUNS_TOKEN.

        Returns:
            The registry, which its `with` block or `close()` closes.

        Raises:
            InputError: The database's URL or the location for artifacts is not valid.
            StorageError: The store cannot be read.

        Example:
            with Registry.open("results") as opened:
                print(opened.list_runs())
        """
        store = Store.locate(root, db, artifacts) if save else Store.in_memory()
        try:
            store.check()
            if artifacts:
                store.new_location()
            return cls(store, os.environ.get("RUNS_REMOTE", "").strip() if remote is None else remote or None)
        except BaseException:
            store.close()
            raise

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
        of: Of | None = None,
        step: int | None = None,
    ) -> LiveRun:
        """Start a run that this process owns.

        Args:
            experiment: The name under which the run is listed and ranked.
            model: The model, or the list of a mixed run's models.
            env: What is run: an `Env`, its fields or its id.
            kind: "eval" or "train". A train run has exactly one model.
            tags: A mapping of names to values, or strings of the form `name` or `name=value`.
            layout: "tree" gives each episode a directory, and "packed" does not.
            provider: A label for who serves the model.
            environment: A label for where the run happens, such as "CI".
            config: The harness's settings. Secrets are left out of the stored copy.
            parent_run_id: The id of the run from which this run derives.
            of: What this run evaluates: a training run, or a checkpoint as a version or its ref.
            step: The training step that it evaluates. By default, the checkpoint's.

        Returns:
            The open run, which its `with` block or `finish()` closes.

        Raises:
            InputError: An argument is not valid.
            NotFoundError: `of` names no run and no version.
            StorageError: The database or the disk failed.

        Example:
            with registry.start_run("sums", model="gpt-5-mini", tags={"pr": 12}) as run:
                run.record(Trace(rewards={"correct": 1.0}), task="sums/1")
        """
        if layout not in ("tree", "packed"):
            raise InputError(f"The layout is 'tree' or 'packed', not {layout!r}.")
        labels = {"experiment": experiment, "model": model, "provider": provider, "environment": environment}
        settings = {"kind": kind, "tags": tags, "layout": layout, "config": config, "parent_run_id": parent_run_id}
        subject = {"env": env, "evaluates": evaluated(self.store, of, step)}
        return self.open_runs.start(subject | labels | settings | local_provenance())

    def resume_run(self, run: RunName) -> LiveRun:
        """Own a run again that has ended or crashed.

        The run's open episodes are recorded as errors of type `crashed`. `recorded()` says what is done. A new episode
        without a `rollout` supersedes a failed episode of its task.

        Args:
            run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.

        Raises:
            NotFoundError: No run matches.
            ConflictError: The run is still running.

        Example:
            with registry.resume_run("tag:baseline") as run:
                done = run.recorded()
        """
        live = self.open_runs.take_over(self.get_run(run))
        live.writer.appender.retry_failed()
        return live

    def join_run(self, run: RunName) -> LiveRun:
        """Record into a run that another process owns, for as long as the owner keeps the run open.

        Args:
            run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.

        Raises:
            NotFoundError: No run matches.
            InputError: The run is not running, or its root is out of reach.

        Example:
            with registry.join_run(run.id) as joined:
                joined.record(Trace(rewards={"correct": 1.0}), task="sums/2")
        """
        return self.open_runs.join(self.get_run(run))

    def score(
        self,
        episode_id: str,
        rewards: Mapping[str, Any] | float | None = None,
        *,
        metrics: Mapping[str, Any] | None = None,
        result: Any = None,
    ) -> Episode:
        """Add rewards, metrics or a verdict to a recorded episode, from any process.

        Scores are only ever added. A score that the episode has already changes nothing if the value is equal. The same
        holds for a reward with the name of a reward of the episode's traces, which would otherwise count twice.

        Args:
            episode_id: The episode's id.
            rewards: Scores by name, each a number or `{"score": 1, "weight": 0.5}`, or a lone number.
            metrics: Numbers by name, which add nothing to the reward.
            result: The harness's own verdict, as any JSON value.

        Returns:
            The episode with the scores, as a new revision if any score was new.

        Raises:
            NotFoundError: No episode has this id.
            ConflictError: The episode or its traces have another value for a name, or the episode has another result.
            InputError: A score is not a number.

        Example:
            registry.score(episode_id, {"judge": 0.5}, result={"explanation": "Half right."})
        """
        amendment = Amendment.parse(rewards, metrics, result)
        with self.store.read() as connection:
            run = load_run(connection, run_of_episode(connection, episode_id))
        (episode,) = RunEditor(self.store, run).amend({episode_id: amendment})
        self._push_change(run.id)
        return episode

    def score_many(
        self,
        rewards: Mapping[str, Mapping[str, Any] | float] | None = None,
        *,
        metrics: Mapping[str, Mapping[str, Any]] | None = None,
        results: Mapping[str, Any] | None = None,
    ) -> int:
        """Score many episodes as `score` does, in shared commits. Giving the same scores again changes nothing.

        Args:
            rewards: Each episode's rewards, by episode id.
            metrics: Each episode's metrics, by episode id.
            results: Each episode's verdict, by episode id.

        Returns:
            The number of episodes that were named.

        Raises:
            NotFoundError: An id names no episode. Nothing was changed.
            ConflictError: A score would replace another. The batches before that score are kept.
            InputError: A score is not a number. Nothing was changed.

        Example:
            registry.score_many({episode_id: {"judge": 0.5}})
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
            self._push_change(run_id)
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
        """Give an episode labels, or withdraw them.

        Args:
            episode_id: The episode's id.
            labels: Values by name. The label `reward` corrects the episode's grade.
            note: A remark that is kept with each label.
            author: The reviewer's name. By default `RUNS_AUTHOR`, or else the user's login name.
            remove: The names of the labels to withdraw.

        Returns:
            The labels that count after the change.

        Raises:
            NotFoundError: No episode has this id, or the episode lacks a label in `remove`.
            InputError: A name or a value is not valid, or a note comes with no label.

        Example:
            registry.label(episode_id, {"reward": 0, "cause": "guessed"}, note="The working is wrong.")
        """
        removed = dict.fromkeys([remove] if isinstance(remove, str) else remove)
        if note and not (labels or removed):
            raise InputError("A note goes with a label. Nothing was changed. Give a label too.").at("note")
        if lacking := removed.keys() - {label.name for label in self.labels(episode_id)}:
            raise NotFoundError(f"The episode {episode_id} has no label {min(lacking)!r}. Nothing was changed.")
        self.label_many({episode_id: removed | dict(labels or {})}, note=note, author=author)
        return self.labels(episode_id)

    def label_many(
        self, labels: Mapping[str, Mapping[str, Any]], *, note: str | None = None, author: str | None = None
    ) -> None:
        """Give many episodes labels, with one commit for each run.

        Args:
            labels: For each episode id, values by name. A value of None withdraws the label.
            note: A remark that is kept with each label.
            author: The reviewer's name. By default `RUNS_AUTHOR`, or else the user's login name.

        Raises:
            NotFoundError: An id names no episode.
            InputError: A name or a value is not valid.

        Example:
            registry.label_many({episode_id: {"cause": "guessed"}})
        """
        shared = {"note": note, "author": author or default_author()}
        given = ((episode_id, *label) for episode_id, named in labels.items() for label in named.items())
        add_labels(self.store, (shared | dict(zip(("episode_id", "name", "value"), row, strict=True)) for row in given))
        if self._pusher:
            with self.store.read() as connection:
                run_ids = {run_of_episode(connection, episode_id) for episode_id, named in labels.items() if named}
            for run_id in run_ids:
                self._push_change(run_id)

    def exclude(
        self,
        task_id: str | int,
        *,
        env: str | None = None,
        reason: str | None = None,
        author: str | None = None,
        remove: bool = False,
    ) -> Exclusion:
        """Set a task aside in the reviewed figures of every run.

        Args:
            task_id: The task's id.
            env: The task's environment. It is needed only if several environments have a task of this id.
            reason: Why the task should not count.
            author: The reviewer's name. By default `RUNS_AUTHOR`, or else the user's login name.
            remove: Whether to let an excluded task count again.

        Raises:
            NotFoundError: No run has the task, or with `remove` the task is not excluded.
            InputError: Several environments have the task, and `env` is not given.

        Example:
            registry.exclude("sums/1", reason="The reference answer is wrong.")
        """
        fields = {"reason": reason, "author": author or default_author(), "withdrawn": remove}
        return exclude_task(self.store, str(task_id), env, fields)

    def tag(self, run: RunName, tags: Tags = (), *, remove: Iterable[str] = ()) -> Run:
        """Set and remove a run's tags.

        Args:
            run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.
            tags: A mapping of names to values, or strings of the form `name` or `name=value`.
            remove: The names of the tags to remove.

        Returns:
            The run with its new tags.

        Raises:
            NotFoundError: No run matches.
            InputError: A tag's name is not valid.

        Example:
            registry.tag("latest", {"pr": 12}, remove=["draft"])
        """
        try:
            added = Secrets().clean_config(tag_values(tags))
        except ValueError as error:
            raise InputError(f"Nothing was changed: {error}.") from error
        removed = {remove} if isinstance(remove, str) else set(remove)

        def change(before: Run) -> dict[str, Any]:
            return {"tags": {name: value for name, value in before.tags.items() if name not in removed} | added}

        tagged = change_run(self.store, resolve_run(self.store, run), change)
        self._push_change(tagged.id)
        return tagged

    def checkout(self, run: RunName) -> "Checkout":
        """Write the files of a run that another root recorded into this root, or bring an earlier copy up to date.

        Args:
            run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.

        Returns:
            Where the files are, and which artifacts could not be written.

        Raises:
            NotFoundError: No run matches.
            InputError: The registry is kept in memory, and so has no root.

        Example:
            print(registry.checkout("latest").path)
        """
        from .maintenance import check_out

        return check_out(self.store, resolve_run(self.store, run))

    def close(self) -> None:
        """Finish any run that is still open as `interrupted`, and let go of the database.

        With a team's server, wait until the server has the runs, or until nothing has got through for RUNS_REMOTE_WAIT
        seconds. A warning then names the runs that are unsent.

        Raises:
            StorageError: An open run could not be finished.

        Example:
            opened = Registry.open("results")
            opened.close()
        """
        with ExitStack() as steps:
            steps.callback(self.store.close)
            if self._pusher:
                steps.callback(self._pusher.close)
            self.open_runs.interrupt_all()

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
