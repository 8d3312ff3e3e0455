"""A results file: its tasks and groups, the tool's figures, and which of them are means over documents."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from math import fsum, isclose
from pathlib import Path
from typing import Any, NamedTuple

from ....layout.values import as_dict, as_list
from ...errors import InputError
from ...ingest import Reported
from ..foreign import Fields, as_number
from .samples import PLACEHOLDER, SampleFile, has_score, is_length, number

STAMP = r"_\d{4}-\d\d-\d\dT\d\d[-:_]\d\d[-:_]\d\d(?:\.\d+)?"
_MEANS = ("mean", "nanmean")
_MEANS_BY_DEFAULT = ("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match")
_NO_FILTER = "none"


class Score(NamedTuple):
    metric: str
    filter: str

    @property
    def name(self) -> str:
        return self.metric if self.filter == _NO_FILTER else f"{self.metric},{self.filter}"


def _figures(results: object) -> dict[Score, float]:
    """Read the figures of a task or group, whose keys are `metric,filter`."""
    named = ((key.rpartition(","), as_number(value)) for key, value in as_dict(results).items())
    found = {Score(metric, filter): value for (metric, _, filter), value in named if metric and value is not None}
    # `--predict_only` gives `bypass` as 999, and RULER gives its placeholder for a length that was not run.
    return {
        score: value
        for score, value in found.items()
        if score.metric != "bypass" and has_score({score.metric: value}, score.metric)
    }


class Task:
    """One of the tool's tasks, which is a data set. Ours are its documents."""

    def __init__(self, name: str, results: Fields, path: Path | None) -> None:
        self.name, self.path = name, path
        self.config = as_dict(as_dict(results.get("configs")).get(name))
        self.figures = _figures(results["results"][name])
        self.documents: int = as_dict(as_dict(results.get("n-samples")).get(name)).get("effective") or 0
        self.higher_is_better = as_dict(as_dict(results.get("higher_is_better")).get(name))
        self._documents_read = 0
        self._metrics = {
            str(each.get("metric")): each for each in map(as_dict, as_list(self.config.get("metric_list")))
        }
        configured = [str(each["name"]) for each in map(as_dict, as_list(self.config.get("filter_list"))) if each]
        self.filters = list(dict.fromkeys(configured or [score.filter for score in self.figures])) or [_NO_FILTER]

    @cached_property
    def means(self) -> list[Score]:
        """The scores that the tool averages over documents, in the order of the task's config."""
        places = {metric: place for place, metric in enumerate(self._metrics)}
        scores = [score for score in self.figures if score.filter in self.filters and "_stderr" not in score.metric]
        scores.sort(key=lambda score: (places.get(score.metric, len(places)), self.filters.index(score.filter)))
        return list(filter(self._is_mean, scores))

    def _is_mean(self, score: Score) -> bool:
        aggregation = self._metrics.get(score.metric, {}).get("aggregation")
        if isinstance(aggregation, str) and re.fullmatch(r"[\w+]+", aggregation):
            return aggregation in _MEANS
        if aggregation is None and score.metric in _MEANS_BY_DEFAULT:
            return True
        # The config has a function's source, or says nothing. Only the numbers can tell.
        values = self._values.get(score, [])
        if all(value == PLACEHOLDER for value in values):
            return False
        # A file that lacks samples cannot give the tool's figure, but RULER's is known to be a mean.
        is_mean = isclose(fsum(values) / len(values), self.figures[score], rel_tol=1e-6, abs_tol=1e-9)
        return is_mean or (is_length(score.metric) and self._documents_read < self.documents)

    @cached_property
    def _values(self) -> dict[Score, list[float]]:
        values: dict[Score, list[float]] = {}
        if self.path:
            samples = SampleFile(self.path, self.filters)
            for place in samples.places():
                with suppress(InputError):  # which the import reports
                    rows = samples.rows(place)
                    self._documents_read += 1
                    for score in self.figures:
                        row = rows.get(score.filter, {})
                        if has_score(row, score.metric) and (value := number(row[score.metric])) is not None:
                            values.setdefault(score, []).append(value)
        return values


class Results:
    def __init__(self, path: Path, fields: Fields, beside: set[str]) -> None:
        self.path, self.fields = path, fields
        figures = self.fields["results"]
        members = as_dict(self.fields.get("group_subtasks"))
        self.groups: dict[str, list[str]] = {name: names for name, names in members.items() if names}
        not_tasks = self.groups.keys() | as_dict(self.fields.get("groups")).keys()
        not_tasks |= {name for name in figures if not any("," in key for key in figures[name])}
        self.tasks = {
            name: Task(name, self.fields, self._samples(name, beside)) for name in figures if name not in not_tasks
        }

    def _samples(self, task: str, beside: set[str]) -> Path | None:
        """Find a task's samples by the time in this file's name. If it was renamed, they must be the only ones."""
        stamp = re.search(f"{STAMP}$", self.path.stem)
        if stamp and (name := f"samples_{task}{stamp[0]}.jsonl") in beside:
            return self.path.with_name(name)
        pattern = re.compile(rf"samples_{re.escape(task)}({STAMP})?\.jsonl")
        names = [] if stamp else list(filter(pattern.fullmatch, beside))
        return self.path.with_name(names[0]) if len(names) == 1 else None

    def tasks_of(self, name: str) -> dict[str, str | None]:
        """Return the tasks at or under a name, each with the group that holds it directly."""
        if name in self.tasks:
            return {name: None}
        members = (self.tasks_of(member) for member in self.groups.get(name, ()))
        return {task: group or name for tasks in members for task, group in tasks.items()}

    def shared_means(self, name: str) -> list[Score]:
        """Return the means that all tasks under a name have. Those that a group reports come first."""
        each = [self.tasks[task].means for task in self.tasks_of(name)]
        shared = [score for score in each[0] if all(score in means for means in each)]
        return sorted(shared, key=lambda score: score not in self.figures_of(name))

    def figures_of(self, name: str) -> dict[Score, float]:
        return _figures(self.fields["results"].get(name))

    def runs(self) -> list[str]:
        """Name the outermost groups and lone tasks. A group whose tasks have no mean in common is taken apart."""

        def within(name: str) -> Iterator[str]:
            if not (tasks := self.tasks_of(name)):
                return
            if name in self.tasks or self.shared_means(name) or not any(self.tasks[task].means for task in tasks):
                yield name
            else:
                for member in self.groups[name]:
                    yield from within(member)

        held = {member for members in self.groups.values() for member in members}
        return list(dict.fromkeys(run for top in (*self.groups, *self.tasks) if top not in held for run in within(top)))

    def rewards(self, name: str) -> list[Score]:
        """Return the first shared mean of which more is not worse. If that is a context length, return every length."""
        direction = self.tasks[next(iter(self.tasks_of(name)))].higher_is_better
        means = [score for score in self.shared_means(name) if direction.get(score.metric) is not False]
        if not means or not is_length(means[0].metric):
            return means[:1]
        every = dict.fromkeys(score for task in self.tasks_of(name) for score in self.tasks[task].means)
        return [score for score in every if is_length(score.metric) and score.filter == means[0].filter]

    def reported(self, name: str, missing: int) -> Iterator[Reported]:
        """Yield a run's own figures, then those of its tasks that the episodes cannot give.

        `missing` is how many of the documents that the tool counted have no samples.
        """
        tasks = [self.tasks[task] for task in self.tasks_of(name)]
        means, rewards = self.shared_means(name), self.rewards(name)
        documents = sum(task.documents for task in tasks) or None
        for score, value in sorted(self.figures_of(name).items(), key=lambda pair: pair[0] not in rewards):
            if score in means:
                lack = f"counted {documents or 0:,} episodes, and the samples of {missing:,} of them are missing"
                reasons = (lack if missing else None, self._weighing(name, score))
                method = ". It also ".join(filter(None, reasons)) or None
                yield Reported(name=score.name, value=value, score=score.name, episodes=documents, method=method)
            else:
                yield Reported(name=score.name, value=value)
        for task in tasks if name in self.groups else ():
            for score, value in task.figures.items():
                if score not in task.means and "_stderr" not in score.metric:
                    yield Reported(name=f"{task.name}/{score.name}", value=value)

    def _weighing(self, group: str, score: Score) -> str | None:
        """Say so if a group's figure is the plain mean of its members', and weighing them by size would give another.

        The file does not hold `weight_by_size`.
        """
        if group not in self.groups:
            return None
        tasks = [self.tasks[task] for task in self.tasks_of(group)]
        total, size = fsum(task.figures[score] * task.documents for task in tasks), sum(t.documents for t in tasks)
        if size and isclose(total / size, self.figures_of(group)[score], rel_tol=1e-6):
            return None
        for members in (self.groups[group], self.tasks_of(group)):
            values = [value for member in members if (value := self.figures_of(member).get(score)) is not None]
            if values and isclose(fsum(values) / len(values), self.figures_of(group)[score], rel_tol=1e-6):
                return "weighs each subset the same, however many documents it has"
        return None

    @cached_property
    def model_args(self) -> dict[str, Any]:
        """By name, so that a key among them is recognised. Older releases save the text `a=1,b=2`."""
        given = as_dict(self.fields.get("config")).get("model_args")
        if isinstance(given, str):
            return {
                name.strip(): value for name, _, value in (pair.partition("=") for pair in given.split(",")) if value
            }
        return as_dict(given)
