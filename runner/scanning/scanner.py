"""Scan a run. Each answer is committed as it comes, so the same scan again pays only for what is missing."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Unpack

from ...layout.atomic import StrPath
from ...layout.errors import InputError
from ...registry import Registry
from ...registry.catalog import RunName
from ...registry.queries import Where, newest_labels
from ...registry.recording import Pricer, add_labels, default_author
from ...registry.records import Call, Episode, Label, Run, Secrets, Trace, with_plain_markers
from ...registry.wires import Reply
from ..client import ModelError, ModelPool, provider_of
from ..config.keywords import ScanKeywords
from ..config.model import EvalConfig, configs_from, expanded, resolved, scan_settings
from ..operations.evaluation import run_to_end
from ..scheduling.progress import Progress
from .prompt import Question
from .transcript import Transcript, transcript_of

MAX_CHARACTERS = 200_000
_LEAST_CHARACTERS = 2000
_TOO_LONG = re.compile(r"(?i)context[ _](length|window|size)|(prompt|input) is too long|too (many tokens|large)")


@dataclass
class ScanReport:
    """What a scan labelled, what it left out, and what its model calls used."""

    run_id: str
    name: str
    model: str
    labelled: int = 0
    kept: int = 0
    """The episodes that had the label already."""
    failed: int = 0
    """Those that got no label, since the call failed or the reply gave no answer."""
    empty: int = 0
    """Those with no message to read."""
    cut: int = 0
    """The labelled ones whose transcript was cut to fit."""
    with_media: int = 0
    """The labelled ones with images or files, which the model is not shown."""
    answers: Counter[str] = field(default_factory=Counter[str])
    """Of the labelled episodes and the kept ones."""
    failures: Counter[str] = field(default_factory=Counter[str])
    tokens: int | None = None
    """What its calls used, with those behind the labels that were kept."""
    cost: float | None = None
    stopped: str | None = None
    """Why it ended before its last episode."""


def scan(
    run: RunName,
    *,
    name: str,
    question: str,
    choices: Sequence[str] = ("yes", "no"),
    registry: Registry | None = None,
    root: StrPath | None = None,
    db: StrPath | None = None,
    where: Where = None,
    limit: int | None = None,
    max_characters: int = MAX_CHARACTERS,
    replace: bool = False,
    **settings: Unpack[ScanKeywords],
) -> ScanReport:
    """Have a model answer a question about each episode of a run, and keep the answers as labels.

    Each answer is committed as it comes, so the same scan again pays only for the answers that are missing.

    Args:
        run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.
        name: The name of the labels.
        question: What to ask about each transcript.
        choices: The answers from which the model chooses.
        registry: The open registry that has the run. By default a registry is opened for the call.
        root: The store's directory. By default, the directory that the `runs` command would use.
        db: The URL of the database, or the path of a SQLite file. By default, the root's own database.
        where: A condition on the episodes, such as "status=ok", or a list of conditions that must all hold.
        limit: The most episodes to read.
        max_characters: The length to which a transcript is cut, 2,000 or more.
        replace: Whether to replace the labels that a model gave under this name before.
        **settings: The `model` that reads the transcripts, and an eval's settings for its endpoint, sampling and
            budget.

    Raises:
        NotFoundError: No run matches.
        InputError: No model is named, a setting is not valid, or another scan's labels have this name.

    Example:
        report = scan("latest", name="gave_up", question="Did the agent give up?", model="gpt-5-mini")
        print(report.answers)
    """
    asked = Question(question, tuple(choices))
    with nullcontext(registry) if registry else Registry.open(root, db) as opened:
        return run_to_end(
            scan_run(
                opened,
                run,
                name,
                asked,
                settings,
                where=where,
                limit=limit,
                max_characters=max_characters,
                replace=replace,
            )
        )


async def scan_run(
    registry: Registry,
    run: RunName,
    name: str,
    question: Question,
    settings: Mapping[str, Any],
    *,
    where: Where = None,
    limit: int | None = None,
    max_characters: int = MAX_CHARACTERS,
    replace: bool = False,
    observer: Callable[[ScanReport], None] = lambda _: None,
) -> ScanReport:
    """`scan` for an open registry. Every check is made before the first call."""
    if unknown := settings.keys() - set(scan_settings()):
        raise InputError(f"A scan has no setting {min(unknown)!r}.")
    if not settings.get("model"):
        raise InputError("Name the model that reads the transcripts with -m.")
    if max_characters < _LEAST_CHARACTERS:
        raise InputError(f"--max-characters must be {_LEAST_CHARACTERS} or more.")
    secrets, (config, *others) = Secrets(), configs_from({**settings, "taskset": "scan"})
    if others:
        raise InputError("A scan has one model. For a second, scan again under another --name.")
    config = expanded(resolved(config), secrets)
    for choice in question.choices:
        Label.from_dict({"episode_id": "", "name": name, "value": choice, "author": config.model})
    record = await asyncio.to_thread(registry.get_run, run)
    episodes = islice(await asyncio.to_thread(registry.iter_episodes, record.id, where=where), limit)
    async with aclosing(ModelPool(config, secrets)) as pool:
        scanner = _Scanner(registry, record, name, question, config, secrets, pool, max_characters, observer)
        await asyncio.to_thread(scanner.read_earlier_labels, replace=replace)
        return await scanner.scan(episodes)


@dataclass
class _Scanner:
    registry: Registry
    run: Run
    name: str
    question: Question
    config: EvalConfig
    secrets: Secrets
    pool: ModelPool
    max_characters: int
    observer: Callable[[ScanReport], None]

    def __post_init__(self) -> None:
        config, model = self.config, str(self.config.model)
        self._model = self.pool.model(model, self.pool.own_address, config.api)
        self._report, self._spent = ScanReport(self.run.id, self.name, model), Progress(self.run, None)
        provider = provider_of(model, config.base_url, config.api)
        its_own = {"config": {"prices": config.prices}, "models": [model], "provider": provider, "source": None}
        self._pricer = Pricer(self.run.model_copy(update=its_own))
        self._asked = with_plain_markers(  # a later scan, in another process, must know these labels again
            self.secrets.clean_record({"question": self.question.text, "choices": [*self.question.choices]})
        )
        self._earlier: dict[str, str] = {}
        self._saving: set[asyncio.Task[None]] = set()

    def read_earlier_labels(self, *, replace: bool) -> None:
        """Keep reviewers' labels and this scan's own. Another scan's under the same name would mix with them."""
        others: list[str] = []
        with self.registry.store.read() as connection:
            for label in newest_labels(connection, self.run.id, self.name):
                info = label.info or {}
                is_ours = label.author == self._report.model and all(info.get(k) == v for k, v in self._asked.items())
                if label.author_kind == "model" and (replace or not is_ours):
                    if not replace:
                        raise InputError(
                            f"The run's labels named {self.name!r} are {label.author}'s answers to "
                            f"{info.get('question')!r:.200}. Nothing was scanned. "
                            "Choose another --name, or --replace them."
                        )
                    others.append(label.episode_id)
                    continue
                self._earlier[label.episode_id] = str(label.value)
                if label.author_kind == "model" and "copy_of" not in info:
                    self._count(Call.from_dict({"usage": info.get("usage")}))
        withdrawal = (
            {"name": self.name, "author": default_author(), "note": "Replaced by a new scan."} if others else {}
        )
        add_labels(self.registry.store, (withdrawal | {"episode_id": episode_id} for episode_id in others))

    def _count(self, call: Call) -> None:
        trace = Trace.from_dict({"agent": {"model": self._report.model}, "calls": [call]})
        self._pricer.price(fields := trace.to_dict())
        trace = Trace.from_dict(fields)
        call.usage = trace.calls[0].usage
        self._spent.add(Episode.model_construct(status="ok", traces=[trace]))
        self._report.tokens, self._report.cost = self._spent.tokens, self._spent.cost or None

    async def scan(self, episodes: Iterator[Episode]) -> ScanReport:
        report, reading = self._report, asyncio.Lock()

        async def work() -> None:
            while not report.stopped:
                async with reading:
                    episode = await self._next_to_scan(episodes)
                if episode is None:
                    return
                if reason := (self.pool.halt and self.pool.halt.reason) or self._spent.over_budget(self.config):
                    report.stopped = self.secrets.clean_message(reason)
                else:
                    await self._scan(episode)
                    self.observer(report)

        self.observer(report)
        workers = [asyncio.create_task(work()) for _ in range(self.config.max_concurrent)]
        try:
            await asyncio.gather(*workers)
        finally:  # after a failed write nothing more should be paid for, and what was paid for is kept
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*self._saving)
        if report.failed and self.pool.halt:
            report.stopped = self.secrets.clean_message(self.pool.halt.reason)
        return report

    async def _next_to_scan(self, episodes: Iterator[Episode]) -> Episode | None:
        while episode := await asyncio.to_thread(next, episodes, None):
            if (value := self._earlier.get(episode.id)) is not None:
                self._report.kept += 1
                self._report.answers[value] += 1
            elif any(trace.messages for trace in episode.traces):
                return episode
            else:
                self._report.empty += 1
        return None

    async def _scan(self, episode: Episode) -> None:
        try:
            transcript, reply = await self._ask(episode)
            self._count(call := Call(model=self._report.model, usage=reply.usage, source=reply.source))
            if reply.finish_reason in ("length", "content_filter"):
                raise ValueError(f"the reply was cut short ({reply.finish_reason})")
            answer = self.question.answer_in(reply.message.text)
        except (ModelError, ValueError) as error:
            self._report.failed += 1
            if (cause := self.secrets.clean_message(str(error))[:300]) in self._report.failures or len(
                self._report.failures
            ) < 100:
                self._report.failures[cause] += 1
            return
        cited = [
            transcript.places[number - 1]
            for number in sorted({*answer.numbers})
            if 0 < number <= len(transcript.places)
        ]
        info = self._asked | {"cited": cited, "cut": transcript.is_cut, "usage": call.usage and call.usage.to_dict()}
        label = {
            "episode_id": episode.id,
            "name": self.name,
            "value": answer.value,
            "note": answer.reason,
            "info": info,
        }
        saving = asyncio.create_task(
            self._save(label | {"author": self._report.model, "author_kind": "model"}, transcript)
        )
        self._saving.add(saving)
        await asyncio.shield(saving)
        self._saving.discard(saving)

    async def _ask(self, episode: Episode) -> tuple[Transcript, Reply]:
        """Ask about an episode. If the provider finds it too long, ask again with half."""
        room = self.max_characters
        while True:
            transcript = transcript_of(episode, room)
            try:
                messages = self.question.messages(transcript.text)
                return transcript, await self._model.complete(
                    messages, (), (), self.config.sampling, for_training=False
                )
            except ModelError as error:
                if error.usage:
                    self._count(Call(model=self._report.model, usage=error.usage, source=error.source))
                room = len(transcript.text) // 2
                if room < _LEAST_CHARACTERS or not (error.status == 413 or _TOO_LONG.search(f"{error.names} {error}")):
                    raise

    async def _save(self, label: dict[str, Any], transcript: Transcript) -> None:
        await asyncio.to_thread(add_labels, self.registry.store, [label], self.secrets)
        report = self._report
        report.labelled, report.cut = report.labelled + 1, report.cut + transcript.is_cut
        report.with_media += transcript.has_media
        report.answers[label["value"]] += 1
