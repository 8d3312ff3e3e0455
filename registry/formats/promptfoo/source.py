"""Each provider and prompt of an output file as a run."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path

from ....layout.names import run_token
from ....layout.values import as_dict, as_list, as_text
from ...errors import InputError
from ...ingest import Destination, Ending, Item, Note, Problem, Reported, RunDescription, Search, Source
from ...records import LONE_REWARD, Episode, Secrets
from ..foreign import MOST_WITH_DIRECTORIES, Fields, as_number, as_time, converting, digest, endpoint, opening, present
from ..retries import Retries
from .episodes import PASS, SCORE, assertions_of, episode_of, has_failed
from .output import Column, Output

_TOOL = "promptfoo"
_OUTPUT = re.compile(
    r'\s*\{\s*"evalId"\s*:|\s*\{(\s*"results"\s*:\s*\{)?\s*"version"\s*:\s*[123]\s*,'
    r'\s*("timestamp"\s*:\s*"[^"]*"\s*,\s*)?"(prompts|results)"\s*:\s*\[.*"provider"\s*:',
    re.DOTALL,
)
_PROVIDER = re.compile(
    r"(?!exec:|python:|golang:|ruby:|webhook:)([\w-]+):(?!//)(?:(?:chat|completion|messages|responses|converse):)?(.+)"
)
_SAMPLING = ("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "seed", "reasoning_effort")
_NO_TIME = datetime.fromtimestamp(0, UTC)


def find(path: Path, search: Search) -> Iterator[Source]:
    """Yield the runs of each output file at or under `path`."""
    for file in search.files(path):
        if not ((file == path or file.name.endswith(".json")) and _OUTPUT.match(opening(file))):
            continue
        search.claimed.add(file)
        try:
            output = Output(file)
        except (InputError, OSError) as error:
            search.remark(Problem(str(file), None, str(error)))
            continue
        for number in output.unplaced:
            search.remark(Problem(str(file), None, f"Result {number} names no provider. It was left out."))
        if not output.columns:
            search.remark(Problem(str(file), None, "It holds no results."))
        for number, column in enumerate(sorted(output.columns, key=lambda each: each.position or 0), 1):
            yield _Run(file if len(output.columns) == 1 else Path(f"{file}#{number}"), output, column)


class _Run(Source):
    def __init__(self, path: Path, output: Output, column: Column) -> None:
        self.path, self._output, self._column = path, output, column
        self._key, self._head = digest(output.key, *column), output.head(column)
        self._retries = Retries(lambda episode_id: episode_id in self._ids)

    def _rows(self) -> Iterator[tuple[str, int, Fields]]:
        """Yield each result with its episode's id and its number in the file."""
        for position, (number, row) in enumerate(self._output.rows(self._column)):
            yield digest(self._key, row.get("id") or position), number, row

    @cached_property
    def _ids(self) -> set[str]:
        return {episode_id for episode_id, _, _ in self._rows()}

    def _provider_config(self) -> Fields:
        """Find the provider's settings, which are given as `{id, label, config}` or as `{ID: {label, config}}`."""
        column, found = self._column, list[Fields]()
        for given in map(as_dict, as_list(as_dict(self._output.header.get("config")).get("providers"))):
            each = given if "id" in given else {"id": column.provider} | as_dict(given.get(column.provider))
            is_meant = each.get("label") == column.label if column.label else each["id"] == column.provider
            if is_meant and each.get("config") and as_text(each.get("label")) == column.label:
                found.append(as_dict(each["config"]))
        return found[0] if len(found) == 1 else {}

    @cached_property
    def _base_url(self) -> str | None:
        url = as_text(self._provider_config().get("apiBaseUrl"))
        return None if url is None or "{{" in url else endpoint(url)  # a template's value is not in the file

    def describe(self) -> RunDescription:
        header, column = self._output.header, self._column
        with converting("The file", _TOOL):
            config, settings = as_dict(header.get("config")), self._provider_config()
            started_at, named = as_time(header.get("timestamp")), _PROVIDER.fullmatch(column.provider)
            model = named[2] if named else column.label or Secrets().clean_message(column.provider)
            prompt = as_text(self._head.get("label")) or column.prompt
            suite = as_text(config.get("description"))
            sampling = {name: settings[name] for name in _SAMPLING if name in settings}
            own = {"model": model, "prompt": self._head.get("raw"), "sampling": sampling}
            source = {"format": "promptfoo", "eval_id": header.get("evalId"), "provider": column.provider}
            return RunDescription(
                {
                    "id": run_token(started_at or _NO_TIME, self._key.encode()),
                    "experiment": suite or "promptfoo",
                    "models": [model],
                    "provider": named[1] if named else None,
                    "env": {"id": suite},
                    "layout": "packed" if self._output.columns[column] > MOST_WITH_DIRECTORIES else "tree",
                    "started_at": started_at or datetime.fromtimestamp(self._output.path.stat().st_mtime, UTC),
                    "tags": present({"prompt": prompt and " ".join(prompt.split())[:80], "provider": column.label}),
                    "config": present(own | {"provider": present(settings, *_SAMPLING)}),
                    "versions": present({"promptfoo": as_dict(header.get("metadata")).get("promptfooVersion")}),
                    "source": present(source | {"metrics": self._head.get("metrics"), "tags": config.get("tags")}),
                }
            )

    def read(self) -> Iterator[Item | Problem | Note]:
        ungraded = 0
        for episode_id, number, row in self._rows():
            failed = has_failed(row)
            ungraded += not failed and any(
                as_dict(each.get("metadata")).get("graderError") for each in assertions_of(row)
            )
            outcome = (not failed, None if failed else as_number(row.get("score")))
            yield Item(episode_id, self._output.path, None, partial(self._load, episode_id, number, row), outcome)
        if ungraded:
            yield Note(
                f"{self.path}: a grader failed on {ungraded:,} of the tests. As in promptfoo, that assertion scores 0."
            )

    def _load(self, episode_id: str, number: int, row: Fields, into: Destination) -> Episode | None:
        with converting(f"Result {number}", _TOOL):
            episode = Episode.from_dict(episode_of(row, episode_id, self._base_url, into.secrets))
        episode.error = episode.traces[0].error
        return self._retries.place(episode, into)

    def ending(self) -> Ending:
        header, totals = self._output.header, as_dict(self._head.get("metrics"))
        with converting("The file", _TOOL):
            started_at, milliseconds = as_time(header.get("timestamp")), as_dict(header.get("stats")).get("durationMs")
            finished_at = started_at + timedelta(milliseconds=milliseconds) if started_at and milliseconds else None
            tests = sum(totals.get(f"test{outcome}Count") or 0 for outcome in ("Pass", "Fail", "Error"))
            return Ending(None, None, finished_at, tests, list(_reported(totals, tests)) if tests else ())


def _reported(totals: Fields, tests: int) -> Iterator[Reported]:
    """The tool saves sums, and shows them divided as here."""
    if (total := as_number(totals.get("score"))) is not None:
        yield Reported(name=SCORE, value=total / tests, score=LONE_REWARD, episodes=tests)
    yield Reported(name="pass rate", value=totals["testPassCount"] / tests, score=PASS, episodes=tests)
    for name, given in as_dict(totals.get("namedScores")).items():
        if (total := as_number(given)) is None:
            continue
        count = as_dict(totals.get("namedScoresCount")).get(name)
        if weight := as_dict(totals.get("namedScoreWeights")).get(name, count):
            score = f"{name}-2" if name in (SCORE, PASS) else name
            method = "weighs each test by the number and the weights of its assertions under that name"
            yield Reported(name=name, value=total / weight, score=score, method=method)
        else:  # a derived metric, or a sum whose count the file lacks
            yield Reported(name=f"{name} (total)", value=total)
