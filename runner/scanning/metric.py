"""`runs score`: add a scorer's grade to each of a run's own episodes, as a metric.

Each grade is committed first as a label, which holds the judge's reasons and the call's cost, and then as the metric.
A label without its metric is therefore a grade that was paid for, and the next `runs score` only copies the grade.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple, Unpack

from ...layout.atomic import StrPath
from ...layout.errors import InputError
from ...layout.values import as_dict
from ...registry import Registry
from ...registry.catalog import RunName
from ...registry.queries import Where, newest_labels
from ...registry.recording import RunEditor, add_labels
from ...registry.records import (
    Amendment,
    Episode,
    Label,
    Message,
    Run,
    Secrets,
    Task,
    Trace,
    Usage,
    subset_scorings,
    with_plain_markers,
)
from ..client import ChatModel, ModelPool
from ..config.declarations import Rule
from ..config.file import merged
from ..config.keywords import ScoreKeywords
from ..config.model import EvalConfig, configs_from, expanded, resolved, settings_with
from ..native import Scored
from ..native.scoring import scored_rollouts
from ..operations.blocking import run_to_end
from ..sandbox import SandboxError, shortened
from ..scheduling.engine import short_digest
from ..scorers import TESTS
from ..taskset import Agents, Prompt, Rollout
from .walk import Walk, WalkReport, usage_info

_LONGEST_NAME = 190
_NAMED_SCORES = """
select s.episode_id, s.trace_id, s.kind from scores s join episodes e on e.id = s.episode_id
where e.run_id = :run and s.name = :name and s.value is not null
"""


@dataclass(kw_only=True)
class ScoreReport(WalkReport):
    """What `score` graded, what it left out, and what its judge's calls used."""

    scorer: str
    judge: str | None = None
    scored: int = 0
    errored: int = 0
    """The episodes that were left out since they ended with an error."""
    redacted: int = 0
    """The episodes that were left out since a secret was taken out of the text to score."""
    mean: float | None = None
    """Of the scored episodes and the kept ones."""


def score(
    run: RunName,
    *,
    name: str,
    registry: Registry | None = None,
    root: StrPath | None = None,
    db: StrPath | None = None,
    where: Where = None,
    limit: int | None = None,
    **settings: Unpack[ScoreKeywords],
) -> ScoreReport:
    """Add a scorer's grade to each of a run's own episodes as a metric, and leave the rewards alone.

    Each grade is committed as it comes, so the same call again pays only for the grades that are missing.

    Args:
        run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.
        name: The name of the metric.
        registry: The open registry that has the run. By default a registry is opened for the call.
        root: The store's directory. By default, the directory that the `runs` command would use.
        db: The URL of the database, or the path of a SQLite file. By default, the root's own database.
        where: A condition on the episodes, such as "reward<1", or a list of conditions that must all hold.
        limit: The most episodes to look at.
        **settings: The `scorer`, and an eval's settings for its judge, its sandbox and its budget.

    Raises:
        NotFoundError: No run matches.
        InputError: No scorer is named, a setting is not valid, or another score of the run has this name.

    Example:
        (run,) = evaluate("reverse-text", model="baseline/careful", num_tasks=2)
        assert score(run, name="strict", scorer="exact").scored == 2
    """
    with nullcontext(registry) if registry else Registry.open(root, db) as opened:
        return run_to_end(score_run(opened, run, name, settings, where=where, limit=limit))


async def score_run(
    registry: Registry,
    run: RunName,
    name: str,
    settings: Mapping[str, Any],
    *,
    where: Where = None,
    limit: int | None = None,
    observer: Callable[[ScoreReport], None] = lambda _: None,
) -> ScoreReport:
    """`score` for an open registry. Every check is made before the first call."""
    if not 0 < len(name) <= _LONGEST_NAME or name != name.strip() or not name.isprintable() or "=" in name:
        raise InputError(f"--name takes 1 to {_LONGEST_NAME} printable characters, with no '=' or outer spaces.")
    if name == "reward":
        raise InputError("A metric named reward would pass for the episode's reward. Choose another --name.")
    record, secrets = await asyncio.to_thread(registry.get_run, run), Secrets()
    config = expanded(resolved(_config(record, settings)), secrets)
    taskset = Scored(config)
    taskset.subset_answers = {subset: own.get("answers") for subset, own in subset_scorings(record).items()}
    judge = config.model if config.scorer == "judge" else None
    report = ScoreReport(run_id=record.id, name=name, scorer=str(config.scorer), judge=judge)

    def chosen() -> "islice[Episode]":
        return islice(registry.iter_episodes(record.id, where=where), limit)

    async with aclosing(ModelPool(config, secrets)) as pool:
        scoring = _Scoring(registry, record, config, secrets, pool, report, observer)
        first = await asyncio.to_thread(lambda: next((item for item in chosen() if item.status == "ok"), None))
        await asyncio.to_thread(scoring.prepare, taskset, first and first.task)
        try:
            return await scoring.through(await asyncio.to_thread(chosen))
        finally:
            await asyncio.to_thread(scoring.rewrite_logs)


def _config(run: Run, given: Mapping[str, Any]) -> EvalConfig:
    """Return the settings, with the judge as their model. By default a judge is reached as the run's model was."""
    if unknown := given.keys() - ScoreKeywords.__annotations__.keys():
        flag = min(unknown).replace("_", "-")
        raise InputError(
            f"`runs score` has no --{flag}. It scores stored episodes, in this process. Nothing was scored."
        )
    settings = dict(given)
    if settings.get("judge_model") or settings.get("judge_prompt"):
        settings["scorer"] = settings.get("scorer") or "judge"
    if not settings.get("scorer"):
        raise InputError("Name the scorer with --scorer, or a judge with -m. Nothing was scored.")
    inherited = ["answers"]
    model = "unknown"  # a config needs a model, though only a judge is asked
    if settings["scorer"] == "judge":
        if not (model := settings.get("judge_model") or run.model):
            raise InputError("The run has no one model to be the judge. Name the judge with -m. Nothing was scored.")
        # The run's key and headers are for the run's endpoint alone.
        is_elsewhere = any(key in given and given[key] != run.config.get(key) for key in ("base_url", "api"))
        inherited += ["prices"] if is_elsewhere else settings_with(Rule.CONNECTION)
    elif settings["scorer"] == TESTS:
        inherited += ["sandbox_image", "sandbox_limits"]
    is_eval = {"num_rollouts", "layout"} <= run.config.keys()  # another tool's config may use the same words
    own = {key: run.config[key] for key in inherited if is_eval and key in run.config}
    return configs_from(merged(own, settings) | {"taskset": "scorer", "model": model})[0]


class _Grade(NamedTuple):
    episode_id: str
    value: float
    label: dict[str, Any] | None
    """None if the label is stored already."""


class _Judge:
    """The judge's seat for one episode. It keeps what the judge said, and what each call used."""

    def __init__(self, walk: "_Scoring", model: ChatModel) -> None:
        self._walk, self._model = walk, model
        self.said: list[str] = []
        self.usages: list[Usage | None] = []

    async def run(self, prompt: Prompt) -> Rollout:
        reply, usage = await self._walk.ask(self._model, [Message.user(str(prompt))])
        self.said.append(reply.message.text)
        self.usages.append(usage)
        return Rollout(Task(), Trace(messages=[reply.message]), Agents({}))


class _Scoring(Walk[ScoreReport, _Grade]):
    def prepare(self, taskset: Scored, first: Task | None) -> None:
        """Check the key, the first task and the name, and read the grades that are stored."""
        config, report = self.config, self.report
        self._taskset, self._editor = taskset, RunEditor(self.registry.store, self.run, secrets=self.secrets)
        self._model = self.connect() if report.judge else None
        if first:
            taskset.require_answer(first)
        self._label_name, self._sum = f"{report.name}_verdict", 0.0
        rules = config.model_dump(include={"scorer", "extract", "answers", "sandbox_image", "sandbox_limits"}) | {
            "judge": report.judge,
            "judge_prompt": config.judge_prompt and short_digest(config.judge_prompt.text),
        }
        # A later process must know these labels again.
        self._rules = with_plain_markers(self.secrets.clean_record({key: item for key, item in rules.items() if item}))
        self._has_amended = False
        self._earlier: dict[str, float] = {}
        with self.registry.store.read() as connection:
            for label in newest_labels(connection, self.run.id, self._label_name):
                self._keep(label)
        for row in self.registry.sql(_NAMED_SCORES, {"run": self.run.id, "name": report.name}):
            if row["kind"] != "metric" or row["trace_id"] or row["episode_id"] not in self._earlier:
                raise _taken(f"The run has a {row['kind']} named {report.name!r} already")

    def _keep(self, label: Label) -> None:
        before = as_dict((label.info or {}).get("scoring"))
        if not before or label.number is None:
            raise _taken(f"The run has labels named {self._label_name!r}, which the grades would be kept under")
        if before != self._rules:
            keys = [key for key in before | self._rules if before.get(key) != self._rules.get(key)]
            changes = ", ".join(
                f"{key} ({before.get(key, 'unset')} -> {self._rules.get(key, 'unset')})" for key in keys
            )
            raise _taken(f"The metric {self.report.name!r} was given with other settings: {changes}")
        self._earlier[label.episode_id] = label.number
        self.pay_for_kept(label)

    def is_wanted(self, episode: Episode) -> bool:
        report = self.report
        if (value := self._earlier.get(episode.id)) is not None:
            if episode.metrics.get(report.name) is None:
                self.save_later(_Grade(episode.id, value, None))
            else:
                self.count(_Grade(episode.id, value, None))
        elif episode.status != "ok":
            report.errored += 1
        elif not (rollouts := _rollouts(episode, Agents({}))):
            report.empty += 1
        elif any(self._taskset.reads_marker(episode.task, rollout.trace) for rollout in rollouts):
            report.redacted += 1
        else:
            return True
        return False

    async def result_for(self, episode: Episode) -> _Grade:
        judge = self._model and _Judge(self, self._model)
        values, notes = list[float](), list[str]()
        for rollout in _rollouts(episode, Agents({"judge": judge} if judge else {})):
            rollout.info.pop(TESTS, None)
            try:
                value = await self._taskset.score_with(self.report.scorer, rollout)
            except SandboxError as error:
                raise ValueError(str(error)) from error
            if value is None:
                raise ValueError("the task has tests, and no answer to compare a reply with")
            values.append(value)
            if tested := as_dict(rollout.info.get(TESTS)):
                notes.append(f"{tested['outcome']}\n{tested['output']}".strip())
        label = {
            "episode_id": episode.id,
            "name": self._label_name,
            "value": fmean(values),
            "note": shortened("\n\n".join(judge.said if judge else notes)) or None,
            "info": {"scoring": self._rules} | usage_info(judge.usages if judge else []),
            "author": self.report.judge or self.report.scorer,
            "author_kind": "model" if judge else "scorer",
        }
        return _Grade(episode.id, fmean(values), label)

    def save(self, results: Sequence[_Grade]) -> None:
        add_labels(self.registry.store, [grade.label for grade in results if grade.label], self.secrets)
        name = self.report.name
        metrics = {grade.episode_id: Amendment.parse(None, {name: grade.value}, None) for grade in results}
        self._editor.amend(metrics, more_follow=True)
        self._has_amended = True

    def rewrite_logs(self) -> None:
        """Bring the metrics into the run's logs. Doing so after each commit would take quadratic time."""
        if self._has_amended:
            self._editor.amend({})
            self.registry.store.rewrites.flush()

    def count(self, result: _Grade) -> None:
        report = self.report
        if result.label:
            report.scored += 1
        else:
            report.kept += 1
        self._sum += result.value
        report.mean = self._sum / (report.scored + report.kept)


def _rollouts(episode: Episode, agents: Agents[Any]) -> list[Rollout]:
    rollouts = scored_rollouts([Rollout(episode.task, trace, agents) for trace in episode.traces])
    return [rollout for rollout in rollouts if rollout.trace.messages]


def _taken(reason: str) -> InputError:
    return InputError(f"{reason}. A score is never replaced, so nothing was scored. Choose another --name.")
