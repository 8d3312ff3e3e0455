"""A log as a run, which its retries join."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from ....layout.names import run_token
from ....layout.scratch import Scratch
from ....layout.values import as_dict, as_list, as_text
from ...errors import InputError
from ...ingest import Destination, Ending, Item, Note, Problem, RunDescription, Search, Source
from ...records import Episode, Run, Status
from ..foreign import MOST_WITH_DIRECTORIES, converting, digest
from . import shards
from .billing import Billing
from .headline import headline_of
from .logs import Log, Member, is_log
from .messages import Fields
from .samples import INVALIDATED, Context, episode_of, started
from .scores import given_scores, numbers, reported, reward_name

_STATUSES: dict[Any, Status] = {"success": "completed", "error": "failed", "cancelled": "interrupted"}
_COMPANIONS = ("logs.json", "listing.json", "eval-set.json", ".buffer")
_NOT_SAMPLING = ("max_connections", "adaptive_connections", "max_retries", "timeout", "attempt_timeout", "batch")
_converting = partial(converting, tool="Inspect")
_LARGEST_HELD = 2**17


def find(path: Path, search: Search) -> Iterator[Source]:
    """Yield a source for each log at or under `path`. A shard that has been merged stands for its merged log."""
    read_ledger, given = cache(shards.read_ledger), set[Path]()
    for file in _logs(path, search):
        log, merged = file, shards.merged_path(file)
        if merged and (ledger := read_ledger(merged)):
            log = merged
            search.remark(Note(f"{file.parents[1]} is read through its merged log, {merged.name}."))
            if not shards.is_merged(file, ledger):
                search.remark(Note(f"{file} may have samples that {merged.name} lacks. Merge and import again."))
        elif merged:
            search.remark(Note(f"{file.parents[1]} has no merged log, so each shard is a run of its own."))
        if log not in given:
            given.add(log)
            yield _LogSource(log)


def _logs(path: Path, search: Search) -> Iterator[Path]:
    """Logs are named after their time, so a retry comes after the log that it retries."""
    for file in search.files(path):
        try:
            if (file == path or file.suffix.lower() in (".eval", ".json")) and file.is_file() and is_log(file):
                search.claimed.add(file)
                search.companions |= {file.parent / name for name in _COMPANIONS}
                yield file
        except OSError as error:
            search.remark(Problem(str(file), None, str(error.strerror)))


class _LogSource(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._remarks: list[Problem | Note] = []
        self._invalidated = 0
        self._attempts: Scratch[tuple[str, tuple[float, bool, bool]]] | None = None

    @cached_property
    def _log(self) -> Log:
        return Log(self.path)

    def close(self) -> None:
        self._log.close()

    @cached_property
    def _lineage(self) -> str:
        """What a log shares with its retries, and with no other."""
        spec = self._log.header["eval"]
        return digest(spec.get("task_id") or (spec.get("run_id"), spec["created"]), spec["task"], spec["model"])

    @cached_property
    def _context(self) -> Context:
        self._log.index()
        header = self._log.header
        spec, headline, reward = header["eval"], headline_of(header), None
        for member in self._log.samples():
            with suppress(InputError), _converting(member.name):  # `read` reports it
                if reward := reward_name(headline, self._log.read(member)):
                    break
        config = as_dict(spec.get("model_generate_config")) | as_dict(as_dict(header.get("plan")).get("config"))
        sampling = {name: value for name, value in config.items() if value is not None and name not in _NOT_SAMPLING}
        zone = datetime.fromisoformat(spec["created"]).tzinfo or UTC
        return Context(spec["model"], sampling, zone, Billing(spec), reward)

    def _episode_id(self, sample: Fields) -> str:
        """Name an attempt. A retry keeps the names of the samples that it takes over.

        A sample that is scored or invalidated afterwards gets another name, and so supersedes its earlier state.
        """
        attempt = (sample.get("uuid"), started(sample), bool(sample.get("error")), bool(given_scores(sample)))
        marks = [INVALIDATED] if sample.get("invalidation") else []
        return digest(self._lineage, str(sample["id"]), sample["epoch"], attempt, *marks)

    def describe(self) -> RunDescription | None:
        with _converting("The header"):
            fields, status = self._run_fields(self._context), self._log.header.get("status")
        if self._log.count or status in ("error", "cancelled"):
            # Merged logs of one name share a `task_id`, though neither retries the other.
            lineage = None if shards.ledger_of(self._log.header) else self._lineage
            return RunDescription(fields, partial(self._updates, fields), lineage=lineage, overlaps=self._overlaps())
        if status != "success":
            self._remarks.append(Note(f"{self.path} holds no samples yet."))
        elif not self._log.damage:
            self._remarks.append(Problem(str(self.path), None, "It has no samples. Run without `--no-log-samples`."))
        return None

    def _overlaps(self) -> list[str]:
        """Return the marks of runs with the same samples: a merged log's shards, or the merged log of a shard."""
        if shards.merged_path(self.path):
            return [f'"log":"{self.path.name}"']
        spec, ledger = self._log.header["eval"], shards.ledger_of(self._log.header)
        return [digest(task_id, spec["task"], spec["model"]) for task_id in shards.task_ids(ledger)]

    def _run_fields(self, context: Context) -> Fields:
        header, spec = self._log.header, self._log.header["eval"]
        dataset, revision = as_dict(spec.get("dataset")), as_dict(spec.get("revision"))
        tasks, epochs = len(as_list(dataset.pop("sample_ids", None))), as_dict(spec.get("config")).get("epochs") or 1
        created, args = context.time(spec["created"]), as_dict(spec.get("task_args"))
        assert created is not None
        config = {"model": context.model, "base_url": spec.get("model_base_url"), "args": args}
        config |= {"num_tasks": tasks, "num_rollouts": epochs, "sampling": context.sampling}
        version = spec.get("task_version")
        return {
            "id": run_token(created, self._lineage.encode()),
            "experiment": spec["task"],
            "models": [] if context.model == "none/none" else [context.model],
            "provider": context.model.partition("/")[0] if "/" in context.model else None,
            "env": {"id": spec["task"], "version": None if version is None else str(version), "args": args},
            "layout": "packed" if max(self._log.count, tasks * epochs) > MOST_WITH_DIRECTORIES else "tree",
            "started_at": created,
            "planned_episodes": as_dict(header.get("results")).get("total_samples") or tasks * epochs or None,
            "tags": _tags(header.get("tags") or spec.get("tags")),
            "config": {name: value for name, value in config.items() if value},
            "git_commit": revision.get("commit"),
            "git_dirty": revision.get("dirty"),
            "versions": as_dict(spec.get("packages")),
            "source": {"format": "inspect", "lineage": self._lineage, "eval": spec, "plan": header.get("plan")},
        }

    def _updates(self, fields: Fields, run: Run) -> Fields:
        def scorers(source: object) -> list[Any]:
            return [as_dict(each).get("name") for each in as_list(as_dict(as_dict(source).get("eval")).get("scorers"))]

        if run.scored and scorers(run.source) != scorers(fields["source"]):
            advice = (
                f"Its episodes keep the scores that were imported first. `runs delete {run.id}` lets in the others."
            )
            self._remarks.append(Note(f"{self.path} has other scorers than the run. {advice}"))
        return {"planned_episodes": run.planned_episodes or fields["planned_episodes"]}

    def read(self) -> Iterator[Item | Problem | Note]:
        yield from self._remarks
        self._invalidated = 0
        for member in self._log.samples():
            try:
                with _converting(member.name):
                    sample = self._log.read(member)
                    episode_id = self._episode_id(sample)
                    self._invalidated += bool(sample.get("invalidation"))
                    is_ok = not (sample.get("error") or sample.get("invalidation"))
                    outcome = (is_ok, numbers(sample).get(self._context.reward or ""))
                    # The importer holds many items at once, so a large sample is read again when its turn comes.
                    fields = episode_of(sample, self._context, episode_id) if member.size <= _LARGEST_HELD else None
            except InputError as error:
                yield Problem(str(self.path), None, f"{error} It was left out.")
            else:
                yield Item(episode_id, self.path, None, partial(self._load, episode_id, member, fields), outcome)
        if self._invalidated:
            yield Note(
                f"{self.path} marks {self._invalidated:,} of its samples as invalidated. They are errors of the type "
                f"`{INVALIDATED}`, and stay out of the mean until a retry supersedes them."
            )
        if self._log.damage:
            yield Problem(str(self.path), None, self._log.damage)

    def _load(self, episode_id: str, member: Member, fields: Fields | None, into: Destination) -> Episode | None:
        with _converting(member.name):
            episode = Episode.from_dict(fields or episode_of(self._log.read(member), self._context, episode_id))
        if self._attempts is None:
            self._attempts = Scratch()
            for stored in into.episodes():
                self._attempts[_place(stored)] = stored.id, _recency(stored)
        if held := self._attempts.get(_place(episode)):
            if _recency(episode) < held[1]:
                return None
            episode.supersedes = held[0]
        return episode

    def ending(self) -> Ending:
        header, context = self._log.header, self._context
        with _converting("The header"):
            status = _STATUSES.get(header.get("status"), "running")
            error = "The log was cancelled." if status == "interrupted" else None
            error = as_text(as_dict(header.get("error")).get("message")) or error
            if status == "running" or self._log.damage:
                status, error = "running", self._log.damage or "The log was unfinished when it was imported."
            finished_at = context.time(as_dict(header.get("stats")).get("completed_at"))
            figures = reported(header, context.reward, self._invalidated)
            return Ending(status, error, finished_at, self._log.count, figures)


def _tags(given: object) -> list[str]:
    """Keep the tags whose names runreg allows. All are in the run's `source`."""
    return [
        tag
        for tag in as_list(given)
        if len(tag.partition("=")[0].strip()) > 0 and len(tag) <= 200 and tag.isprintable()
    ]


def _place(episode: Episode) -> str:
    return f"{episode.rollout} {episode.task.id}"


def _recency(episode: Episode) -> tuple[float, bool, bool]:
    """Order the attempts at one rollout, and the states of one attempt."""
    is_invalidated = episode.error is not None and episode.error.type == INVALIDATED
    return episode.started_at.timestamp() if episode.started_at else 0, is_invalidated, episode.reward is not None
