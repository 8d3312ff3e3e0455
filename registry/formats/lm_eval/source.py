"""Each outermost group or lone task of a results file as a run."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path

from ....layout.names import run_token
from ....layout.values import as_dict, as_text
from ...errors import InputError
from ...ingest import Destination, Ending, Item, Note, Problem, RunDescription, Search, Source
from ...records import Episode
from ..foreign import MOST_WITH_DIRECTORIES, converting, digest, opening, present, read_object
from .episodes import episode_of
from .results import STAMP, Results, Task
from .samples import Place, SampleFile, number

_TOOL = "lm-evaluation-harness"
_RESULTS = re.compile(r'\s*\{\s*"results"\s*:\s*\{\s*"[^"]+"\s*:\s*\{[^{}]*"(alias|[^"]+,[^"]+)"\s*:')
_NAMED_RESULTS = re.compile(rf"results{STAMP}\.json")
_SAMPLES = re.compile(rf"samples_.+{STAMP}\.jsonl")
_PER_TASK = (
    "results",
    "configs",
    "versions",
    "n-shot",
    "n-samples",
    "higher_is_better",
    "task_hashes",
    "group_subtasks",
)
_MODEL_ARGS = ("peft", "delta", "pretrained", "model", "path", "engine")


def find(path: Path, search: Search) -> Iterator[Source]:
    """Yield the runs of each results file at or under `path`. A samples file stands for the runs that it is part of."""
    if path.is_dir():
        for directory, names in search.walk(path):
            yield from _find_in(directory, names, names, search)
    elif path not in search.claimed and (_SAMPLES.fullmatch(path.name) or _is_results(path)):
        yield from _find_in(path.parent, {each.name for each in path.parent.iterdir()}, {path.name}, search)


def _is_results(path: Path) -> bool:
    return path.suffix == ".json" and bool(_NAMED_RESULTS.fullmatch(path.name) or _RESULTS.match(opening(path)))


def _find_in(directory: Path, names: set[str], wanted: set[str], search: Search) -> Iterator[Source]:
    for file in filter(_is_results, (directory / name for name in sorted(names))):
        try:
            if (fields := read_object(file)).keys().isdisjoint(("config", "configs")):  # lighteval's, say
                continue
            with converting("The file", _TOOL):
                results = Results(file, fields, names)
                runs = results.runs()
        except (InputError, OSError) as error:
            if file.name in wanted:
                search.remark(Problem(str(file), None, str(error)))
            continue
        samples = {task.path for task in results.tasks.values() if task.path}
        search.claimed |= {file, *samples}
        if not samples and file.name in wanted:
            search.remark(Problem(str(file), None, _lacking("its tasks")))
        for name in runs if samples else ():
            source = _Run(results, name, file if len(runs) == 1 else Path(f"{file}#{name}"))
            if file.name in wanted or any(task.path and task.path.name in wanted for task in source.tasks):
                yield source
    for file in (directory / name for name in sorted(wanted) if _SAMPLES.fullmatch(name)):
        if file not in search.claimed:
            search.claimed.add(file)
            reason = "It needs the `results_*.json` of the same time beside it, which names the model and the metrics."
            search.remark(Problem(str(file), None, reason))


def _lacking(tasks: str) -> str:
    return (
        f"No `samples_*.jsonl` lies beside it for {tasks}, so there are no episodes to import. "
        "Run lm_eval (0.4.3 or later) with `--log_samples`."
    )


class _Run(Source):
    def __init__(self, results: Results, name: str, path: Path) -> None:
        self.path, self._results, self._name = path, results, name
        self._groups = results.tasks_of(name)
        self.tasks = [results.tasks[task] for task in self._groups]
        self._rewards = results.rewards(name)
        fields, args = results.fields, results.model_args
        named = next((str(args[key]) for key in _MODEL_ARGS if args.get(key)), None)
        self._model = named or as_text(fields.get("model_name")) or as_text(as_dict(fields.get("config")).get("model"))
        self._date = number(fields.get("date"))
        when = self._date or (results.path.name, fields["results"])
        self._key = digest(when, fields.get("total_evaluation_time_seconds"), self._model, name)

    @cached_property
    def _files(self) -> list[tuple[Task, SampleFile]]:
        return [(task, SampleFile(task.path, task.filters, self._rewards)) for task in self.tasks if task.path]

    @cached_property
    def _started_at(self) -> datetime:
        return datetime.fromtimestamp(self._date or self._results.path.stat().st_mtime, UTC)

    def describe(self) -> RunDescription | None:
        if not (documents := sum(file.documents for _, file in self._files)):
            return None
        with converting("The file", _TOOL):
            fields, first = self._results.fields, self.tasks[0].config
            given = as_dict(fields.get("config")) | {"model_args": self._results.model_args}
            names = {self._name, *self._groups, *filter(None, self._groups.values())}
            own = {key: {n: each for n, each in as_dict(fields.get(key)).items() if n in names} for key in _PER_TASK}
            version = own["versions"].get(self._name)
            args = {key: fields.get(key) for key in ("system_instruction", "fewshot_as_multiturn", "chat_template_sha")}
            args = present(args | {"num_fewshot": first.get("num_fewshot")})
            config = {"model": self._model, "model_args": given["model_args"], "args": args}
            config |= {"num_tasks": given.get("limit"), "sampling": first.get("generation_kwargs")}
            source = present(fields, "pretty_env_info", "groups") | own | {"config": given, "format": "lm-eval"}
            versions = {name: fields.get(f"{name}_version") for name in ("lm_eval", "transformers")}
            return RunDescription(
                {
                    "id": run_token(datetime.fromtimestamp(self._date or 0, UTC), self._key.encode()),
                    "experiment": self._name,
                    "models": [self._model],
                    "provider": as_text(fields.get("model_source")),
                    "env": {
                        "id": self._name,
                        "version": None if version in (None, "N/A") else str(version),
                        "args": args,
                        "split": as_text(first.get("test_split") or first.get("validation_split")),
                    },
                    "layout": "packed" if documents > MOST_WITH_DIRECTORIES else "tree",
                    "started_at": self._started_at,
                    "config": present(config),
                    "versions": {name: each for name, each in versions.items() if as_text(each) not in (None, "N/A")},
                    "source": source,
                }
            )

    def read(self) -> Iterator[Item | Problem | Note]:
        if lacking := [task.name for task in self.tasks if not task.path]:
            yield Problem(str(self._results.path), None, _lacking(", ".join(lacking)))
        for task, file in self._files:
            yield from file.problems
            if not file.documents:
                yield Problem(str(file.path), None, "It holds no samples.")
            for place in file.places():
                episode_id = digest(self._key, task.name, place.doc_id)
                load = partial(self._load, episode_id, task, file, place)
                yield Item(episode_id, file.path, place.line, load, (True, place.reward))

    def _load(self, episode_id: str, task: Task, file: SampleFile, place: Place, _: Destination) -> Episode:
        with converting("The line", _TOOL):
            fields = episode_of(file.rows(place), task, self._groups[task.name], self._rewards)
        fields["traces"][0]["id"] = digest(episode_id, "trace")
        return Episode.from_dict(fields | {"id": episode_id, "rollout": 0})

    def ending(self) -> Ending:
        with converting("The file", _TOOL):
            seconds = number(self._results.fields.get("total_evaluation_time_seconds"))
            finished_at = None if seconds is None else self._started_at + timedelta(seconds=seconds)
            documents = sum(task.documents for task in self.tasks)
            missing = max(documents - sum(file.whole_documents for _, file in self._files), 0)
            return Ending("completed", None, finished_at, documents, list(self._results.reported(self._name, missing)))
