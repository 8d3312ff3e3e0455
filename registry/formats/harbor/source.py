"""The trials of one agent, model and data set in a job as a run."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from ....layout.names import run_token
from ....layout.values import as_dict, as_list, as_text
from ...errors import InputError
from ...ingest import Destination, Ending, Item, Note, Problem, Reported, RunDescription, Search, Source, file_within
from ...records import LONE_REWARD, Amendment, Episode
from ..foreign import (
    MOST_WITH_DIRECTORIES,
    Fields,
    as_number,
    as_time,
    converting,
    digest,
    opening,
    present,
    read_object,
)
from ..retries import Retries
from .trials import NO_DATASET, RESULT, Eval, Trial, episode_of, read_result
from .usage import base_url

_CONFIG = "config.json"
_JOB = re.compile(r'"n_total_trials"\s*:')
_TRIAL = re.compile(r'"(trial_uri|task_checksum)"\s*:')
_NO_TIME = datetime.fromtimestamp(0, UTC)
_NOT_ABOUT_RESULTS = ("agents", "datasets", "tasks", "retry")


def find(path: Path, search: Search) -> Iterator[Source]:
    """Yield the runs of each job at or under `path`. Trials that lie in no job are taken by their folder."""
    top = path.parent if path.name == RESULT else path
    loose: defaultdict[Path, list[Path]] = defaultdict(list)
    for directory, names in search.walk(top) if top.is_dir() else ():
        text = opening(directory / RESULT) if RESULT in names else ""
        if _JOB.search(text):
            yield from _runs(directory, sorted(filter(Path.is_dir, directory.iterdir())), search, is_whole=True)
        elif _TRIAL.search(text):
            loose[directory.parent].append(directory)
        else:
            continue
        search.claimed |= {directory, directory / RESULT}
        if top != path:
            break
    for folder, trials in loose.items():
        yield from _runs(folder, trials, search, is_whole=False)


def _job_file(folder: Path, name: str, search: Search) -> Fields:
    try:
        return read_object(path) if (path := file_within(folder, name)) else {}
    except (InputError, OSError) as error:
        search.remark(Problem(str(folder / name), None, str(error)))
        return {}


def _runs(folder: Path, directories: list[Path], search: Search, *, is_whole: bool) -> Iterator[Source]:
    evals: defaultdict[Eval, list[Trial]] = defaultdict(list)
    for directory in directories:
        try:
            with converting(RESULT, "Harbor"):
                if result := read_result(directory):
                    trial = Trial.of(directory, result)
                    evals[trial.eval].append(trial)
                elif (directory / _CONFIG).exists():
                    search.remark(Note(f"{directory} has no {RESULT} yet. Skipped; import again once it has."))
        except (InputError, OSError) as error:
            search.remark(Problem(str(directory), None, f"{error} The trial was left out."))
    if not evals:
        search.remark(Note(f"{folder} holds no finished trials."))
    is_job = _JOB.search(opening(folder / RESULT))
    job, config = (_job_file(folder, name, search) if is_job else {} for name in (RESULT, _CONFIG))
    for key, trials in evals.items():
        trials.sort(key=lambda trial: (trial.started_at or _NO_TIME, trial.directory))
        path = folder if is_whole else trials[0].directory
        yield _Run(
            Path(f"{path}#{key}") if len(evals) > 1 else path, trials, job, config, is_part=bool(job) and not is_whole
        )


class _Run(Source):
    def __init__(self, path: Path, trials: list[Trial], job: Fields, config: Fields, *, is_part: bool) -> None:
        self.path, self._job, self._config, self._is_part = path, job, config, is_part
        self._trials, self._eval = list({trial.id: trial for trial in trials}.values()), trials[0].eval
        names = list(dict.fromkeys(name for trial in trials for name in trial.rewards))
        self._reward = LONE_REWARD if LONE_REWARD in names else next(iter(names), None)
        self._retries = Retries({trial.id for trial in trials}.__contains__)

    def describe(self) -> RunDescription:
        first, key = self._trials[0], self._eval
        with converting(RESULT, "Harbor"):
            result = read_result(first.directory) or {}
            settings, agent = as_dict(result.get("config")), result["agent_info"]
            provider = as_text(as_dict(agent.get("model_info")).get("provider"))
            model = key.model and "/".join(filter(None, (provider, key.model)))
            environment, job_name = as_dict(settings.get("environment")), as_text(self._config.get("job_name"))
            dataset = None if key.dataset == NO_DATASET else key.dataset
            sets = map(as_dict, as_list(self._config.get("datasets")))
            version = next(
                (each.get("version") or each.get("ref") for each in sets if each.get("name") == dataset), None
            )
            config = {"model": model, "base_url": base_url(result), "num_rollouts": self._config.get("n_attempts")}
            config |= {"agent": present(as_dict(settings.get("agent")), "model_name")}
            config |= {name: value for name, value in settings.items() if name.endswith("timeout_multiplier")}
            job_id = self._job.get("id") or settings.get("job_id") or first.id
            # The job's own times are local ones, without a zone.
            named_at = as_time(self._job.get("started_at")) or first.started_at or _NO_TIME
            lineage = digest(job_id, *key)
            fields = {
                "id": run_token(named_at, lineage.encode()),
                "experiment": dataset or job_name or NO_DATASET,
                "models": [model],
                "provider": provider,
                "environment": as_text(environment.get("type")),
                "env": {"id": dataset, "version": dataset and as_text(version)},
                "layout": "packed" if len(self._trials) > MOST_WITH_DIRECTORIES else "tree",
                "started_at": first.started_at or named_at,
                "tags": present({"agent": key.agent, "job": job_name}),
                "config": present(config),
                "versions": present({key.agent: as_text(agent.get("version"))}),
                "source": {
                    "format": "harbor",
                    "lineage": lineage,
                    "job_id": job_id,
                    "config": present(self._config, *_NOT_ABOUT_RESULTS),
                },
            }
        return RunDescription(fields, lineage=lineage)

    def read(self) -> Iterator[Item | Problem | Note]:
        if graded := sum(trial.has_exception and not trial.has_failed for trial in self._trials):
            yield Note(
                f"{self.path}: Harbor graded {graded:,} of the trials after an exception, such as the agent's "
                "timeout. They count in the mean and not as errors; `stop_condition` names the exception."
            )
        if len({trial.setup for trial in self._trials}) > 1:
            yield Note(
                f"{self.path}: the agent's provider or `kwargs` differ between trials. Like Harbor, we pool them."
            )
        for trial in self._trials:
            scores = Amendment(self._rewards(trial), {}, {})
            yield Item(trial.id, trial.directory, None, partial(self._load, trial), scores=scores)

    def _rewards(self, trial: Trial) -> dict[str, float | None]:
        return {name: value for name, value in trial.rewards.items() if name == self._reward}

    def _load(self, trial: Trial, into: Destination) -> Episode | None:
        with converting(RESULT, "Harbor"):
            episode = episode_of(trial, self._reward, into)
        return episode if self._is_part else self._retries.place(episode, into)

    def ending(self) -> Ending:
        finished_at = max(filter(None, (trial.finished_at for trial in self._trials)), default=None)
        if not self._job:
            return Ending(finished_at=finished_at)
        if self._is_part:
            return Ending("running", "Only some of the job's trials were imported.")
        with converting(RESULT, "Harbor"):
            stats = as_dict(as_dict(as_dict(self._job.get("stats")).get("evals")).get(str(self._eval)))
            if not self._job.get("finished_at"):
                return Ending("running", "The job was unfinished when it was imported.")
            by_value = (*as_dict(stats.get("reward_stats")).values(), as_dict(stats.get("exception_stats")))
            counted = {name for each in by_value for names in each.values() for name in names}
            reported = sorted(self._reported(stats), key=lambda figure: figure.score != LONE_REWARD)
            return Ending("completed", None, finished_at, len(counted), reported)

    def _reported(self, stats: Fields) -> Iterator[Reported]:
        """With one reward, a metric is named after what it does. With several, it has a figure named after each."""
        kinds = [as_dict(each).get("type", "mean") for each in as_list(self._config.get("metrics"))]
        scored = [trial.rewards for trial in self._trials if trial.rewards and not trial.has_failed]
        metrics = as_list(stats.get("metrics"))
        kinds = kinds if len(kinds) == len(metrics) else ["mean", *["custom"] * len(metrics)]
        for kind, figures in zip(kinds, metrics, strict=False):
            for name, given in figures.items():
                if (value := as_number(given)) is None:
                    continue
                having = sum(name in rewards for rewards in scored)
                if name == "mean" or (having and kind == "mean"):
                    score = LONE_REWARD if name in ("mean", self._reward) else name
                    method = "counts a reward that a trial lacks as zero" if 0 < having < len(scored) else None
                    yield Reported(name=str(name), value=value, score=score, method=method)
                else:
                    yield Reported(name=f"{name} ({kind})" if having else name, value=value)
        for k, value in as_dict(stats.get("pass_at_k")).items():
            yield Reported(name=f"pass@{k}", value=value)
