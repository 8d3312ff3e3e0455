"""The one place that gives an episode and its traces their ids and provenance."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from ...layout.blobs import Blobs
from ...layout.names import distinct_models, sortable_id
from ...layout.root import FORMAT_VERSION
from ...layout.values import MAX_BYTES, too_large
from ..errors import ConflictError, InputError
from ..records import (
    NO_PARENT,
    Env,
    Episode,
    Failure,
    Message,
    Run,
    RunRef,
    Secrets,
    Trace,
    TrainableRule,
    Usage,
    extract_images,
)
from .attachments import ArtifactFiles
from .prices import Pricer
from .task_ids import TaskLike, identify_task
from .validation import Recordable, own_copy

_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}")


class Stamper:
    """Stamps the episodes of one run. It adds what follows from the run and the episode, and makes up no fact."""

    def __init__(self, run: Run, blobs: Blobs, secrets: Secrets, trainable: TrainableRule) -> None:
        self._run = run
        self._run_ref = RunRef(id=run.id, type=run.kind)
        self._blobs = blobs
        self._secrets = secrets
        self._trainable = trainable
        self._pricer = Pricer(run)

    def stamp(self, given: Recordable, task: TaskLike | None = None, *, ended_now: bool = True) -> Episode:
        """Validate `given`, and return a stamped copy for `Appender.submit`. Its directory and rollout come later.

        `ended_now` is false for an episode that ended elsewhere, as in an import. Such an episode keeps its directory,
        and gets no time of ending. The copies share the run's `run` and `env`, so they are never handed to users.
        """
        episode = own_copy(given)
        self._check(episode)
        was_stored = bool(episode.id and episode.run)  # its costs and its format then stay as they were recorded
        episode_id, env, task = episode.id or sortable_id(), self._env(episode.env), identify_task(episode, task)
        # A stored episode keeps an unknown model, though its run may have got one since. Its rollout depends on it.
        model = None if was_stored and episode.model is None else self._model(episode)
        provenance: dict[str, Any] = {"run": self._run_ref, "env": env, "task": task}
        if not was_stored:  # a new episode that was made from an old record, as in a rescore, may have new fields
            provenance["format_version"] = FORMAT_VERSION
        vars(episode).update(provenance, id=episode_id, model=model)
        for trace in episode.traces:
            vars(trace).update(provenance, id=trace.id or sortable_id(), episode_id=episode_id)
            self._settle_agent(trace, model)
            if not was_stored:
                self._pricer.price(trace)
            _sum_up_calls(trace)
        self._clean_and_store_blobs(episode)
        _settle_status(episode)
        if ended_now:
            vars(episode).update(finished_at=episode.finished_at or datetime.now(UTC), dir=None)
            if episode.status == "error" and not episode.error:
                episode.error = Failure()
        return episode

    def prepare(self, adds: Episode, before: Sequence[int]) -> None:
        """Check and clean a part of an open episode as `stamp` will the whole. Its traces have `before` messages."""
        self._check(adds, before)
        adds.env = adds.env and self._env(adds.env)
        adds.model = adds.model and self._model(adds)
        for trace in adds.traces:
            trace.agent.sampling = self._secrets.clean_config(trace.agent.sampling)
        self._clean_and_store_blobs(adds)

    def _check(self, episode: Episode, before: Sequence[int] = ()) -> None:
        self._check_id(episode)
        size = 0
        for number, trace in enumerate(episode.traces):
            self._check_id(trace)
            start = before[number] if before else 0
            for position, message in enumerate(trace.messages, start):
                size += len(message.content or "") + len(message.reasoning or "")
                if message.parent is not None and not NO_PARENT <= message.parent < position:
                    reason = f"Message {position} names {message.parent} as its parent, not an earlier one."
                    raise InputError(reason).at("traces", number, "messages", position - start, "parent")
            for call in trace.calls:
                if call.message is not None and not 0 <= call.message < start + len(trace.messages):
                    reason = "A call names a message that its trace does not have."
                    raise InputError(reason).at("traces", number, "calls")
        if size > MAX_BYTES:
            raise too_large()

    def _check_id(self, record: Episode | Trace) -> None:
        if not record.id:
            return
        if not _ID.fullmatch(record.id):
            reason = f"{record.id[:200]!r} cannot be an id: use up to 128 letters, digits and . _ : -"
            raise InputError(reason).at("id")
        if record.run and record.run.id != self._run.id:
            raise ConflictError(
                f"{record.id} was recorded in the run {record.run.id}, and an id is used once. "
                "Record the object that you built, not the stamped one that came back."
            ).at("run")

    def _env(self, given: Env | None) -> Env:
        own = self._run.env
        if given is None or given == own or given == Env() or given == Env(id=own.id):
            return own
        if own.id is not None and given.id != own.id:
            raise InputError(f"The episode is of the environment {given.id!r}, but the run is of {own.id!r}.").at("env")
        return given.model_copy(update={"args": self._secrets.clean_config(given.args)})

    def _model(self, episode: Episode) -> str | None:
        models = self._run.models
        if episode.model and (named := distinct_models([episode.model])):
            if models and named[0] not in models:
                raise InputError(
                    f"The episode names the model {named[0]!r}, but the run is of {', '.join(models)}. "
                    "It was not recorded. Start the run with every model: model=[...]."
                ).at("model")
            return named[0]
        if self._run.model:
            return self._run.model
        used = {trace.agent.model for trace in episode.traces}
        ours = used & set(models) if models else used
        return ours.pop() if len(ours) == 1 and None not in used else None

    def _settle_agent(self, trace: Trace, model: str | None) -> None:
        agent = trace.agent
        if agent.model != model:
            agent.model = next(iter(distinct_models([agent.model])), model) if agent.model else model
        if agent.sampling:
            agent.sampling = self._secrets.clean_config(agent.sampling)
        if agent.trainable and not self._trainable.allows(agent.name, agent.model, model):
            agent.trainable = False

    def _clean_and_store_blobs(self, episode: Episode) -> None:
        """Take secrets out of error texts, move large inline images into blobs, and check each artifact's content."""
        prompt = episode.task.prompt
        with_parts: list[Message] = []
        if episode.error:
            self._clean_failure(episode.error)
        for trace in episode.traces:
            for record in (trace, *trace.calls):
                if record.error:
                    self._clean_failure(record.error)
            for message in trace.messages:
                if type(message.content) is list:
                    with_parts.append(message)
                elif message.extra and message.extra.get("is_error") and isinstance(message.content, str):
                    message.content = self._secrets.clean_message(message.content)  # a tool's exception
        for artifact in episode.artifacts:
            if artifact.path is not None and self._run.layout != "adopted":
                reason = f"The artifact {artifact.name!r} names a path. Add it with `attach()`."
                raise InputError(reason).at("artifacts")
            if artifact.path is None and not self._blobs.has(artifact.sha256):
                raise InputError(
                    f"The store has no content for the artifact {artifact.name!r}. Attach or upload it first."
                ).at("artifacts")
        if with_parts or isinstance(prompt, list):
            with_parts += prompt if isinstance(prompt, list) else ()
            episode.artifacts += extract_images(with_parts, self._blobs.put)
        if episode.artifacts:
            episode.artifacts = list(filter(ArtifactFiles().add, episode.artifacts))

    def _clean_failure(self, failure: Failure) -> None:
        failure.message = self._secrets.clean_message(failure.message)
        failure.traceback = failure.traceback and self._secrets.clean_message(failure.traceback)


def may_use_blobs(episode: Episode) -> bool:
    """Whether stamping the episode may wait for the disk or a bucket: it has artifacts, or messages with parts."""
    prompt = episode.task.prompt
    conversations = [trace.messages for trace in episode.traces] + ([prompt] if isinstance(prompt, list) else [])
    contents = (getattr(message, "content", []) for messages in conversations for message in messages)
    return bool(episode.artifacts) or any(isinstance(content, list) for content in contents)


def as_group(stamped: list[Episode]) -> list[Episode]:
    """Give episodes that were scored together one group id."""
    group_id = (stamped[0].group_id if stamped else None) or sortable_id()
    for episode in stamped:
        episode.group_id = episode.group_id or group_id
    numbered = [
        (item.env and item.env.id, item.task.id, item.model, item.step, item.rollout)
        for item in stamped
        if item.rollout is not None
    ]
    if len(set(numbered)) < len(numbered):
        raise InputError("Two episodes of the group are the same rollout of one task. None was recorded.")
    return stamped


def _settle_status(episode: Episode) -> None:
    if episode.status == "ok":
        if episode.error:
            raise InputError("The episode's status is 'ok', but it has an error. Leave the status out.").at("status")
        return
    for trace in episode.traces:
        if trace.error and not episode.error:
            episode.error = trace.error
    episode.status = "error" if episode.error or episode.status else "ok"


def _sum_up_calls(trace: Trace) -> None:
    """Fill in what the calls tell about the trace, where the caller did not."""
    if not trace.calls and trace.finish_reason is None:
        return
    if answered := [call for call in trace.calls if call.error is None]:
        trace.finish_reason = trace.finish_reason or answered[-1].finish_reason
    if trace.usage is None:
        trace.usage = Usage.total([call.usage for call in trace.calls if call.usage or call.error is None])
    if trace.is_truncated is None:
        reasons = {trace.finish_reason, *(call.finish_reason for call in answered)} - {None}
        trace.is_truncated = "length" in reasons if reasons else None
