"""Turn a trial into an episode, with a trace for each of its task's steps."""

from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

from ....layout.values import as_dict, as_list, as_text
from ...errors import InputError
from ...ingest import Destination, Note, Problem, file_within
from ...records import Artifact, Episode
from ..foreign import Fields, as_time, converting, digest, present, read_limited, read_object
from .atif import Transcript
from .usage import base_url, details, usage

RESULT = "result.json"
NO_DATASET = "adhoc"
_PHASES = ("environment_setup", "agent_setup", "agent_execution", "verifier")
_TOTALS = ("n_input_tokens", "n_output_tokens", "n_cache_tokens", "cost_usd")
_TEST_OUTPUT = "verifier/test-stdout.txt"


class Eval(NamedTuple):
    """What Harbor groups a job's trials by."""

    agent: str
    model: str | None
    dataset: str

    def __str__(self) -> str:
        return "__".join(filter(None, self))


class Trial(NamedTuple):
    """What is known of a trial without its trajectory."""

    id: str
    directory: Path
    eval: Eval
    started_at: datetime | None
    finished_at: datetime | None
    rewards: dict[str, float]
    has_exception: bool
    has_failed: bool
    """An exception after which Harbor still grades the work, such as the agent's timeout, is no failure."""
    setup: str
    """A digest of the agent's settings."""

    @classmethod
    def of(cls, directory: Path, result: Fields) -> Self:
        agent, given = result["agent_info"], as_dict(result.get("verifier_result")).get("rewards")
        model = as_dict(agent.get("model_info"))
        rewards = {name: float(value) for name, value in as_dict(given).items()}
        has_exception = _exception(result) is not None
        return cls(
            digest(result.get("id"), result["trial_name"]),
            directory,
            Eval(str(agent["name"]), as_text(model.get("name")), as_text(result.get("source")) or NO_DATASET),
            as_time(result.get("started_at")),
            as_time(result.get("finished_at")),
            rewards,
            has_exception,
            has_exception and not (rewards and result.get("reward_valid", True)),
            digest(model.get("provider"), as_dict(as_dict(result.get("config")).get("agent")).get("kwargs")),
        )


def read_result(directory: Path) -> Fields | None:
    path = file_within(directory, RESULT)
    return path and read_object(path)


def _exception(result: Fields) -> Fields | None:
    """Return the trial's exception, or else the last of its steps'."""
    found = (each.get("exception_info") for each in (result, *as_list(result.get("step_results"))[::-1]))
    return next(filter(None, found), None)


def episode_of(trial: Trial, reward: str | None, into: Destination) -> Episode:
    """The rewards are the episode's own, since Harbor makes them from those of all steps."""
    result, clean = read_result(trial.directory) or {}, into.secrets
    error = None
    if exception := _exception(result):
        texts = {name: as_text(exception.get(f"exception_{name}")) for name in ("type", "message", "traceback")}
        error = {name: clean.clean_message(text) for name, text in texts.items() if text}
    steps = {f"steps/{step['step_name']}/": step for step in as_list(result.get("step_results"))} or {"": result}
    checksum = as_text(result.get("task_checksum"))
    kept = present(result, "agent_result", "verifier_result", "exception_info", "step_results", "task_id", *_PHASES)
    return Episode.from_dict(
        {
            "id": trial.id,
            # Not the hash of the prompt, into which each agent puts its own words and the state of its terminal.
            "task": {
                "id": result["task_name"],
                "hash": checksum and f"harbor-{checksum[:20]}",
                "source": clean.clean_config(present(as_dict(result.get("task_id")))) or None,
            },
            "error": error if trial.has_failed else None,
            "started_at": trial.started_at,
            "finished_at": trial.finished_at,
            "rewards": {name: value for name, value in trial.rewards.items() if name == reward},
            "metrics": {name: value for name, value in trial.rewards.items() if name != reward},
            "artifacts": list(filter(None, (_test_output(trial.directory, prefix, into) for prefix in steps))),
            "info": {"exception": error} if error and not trial.has_failed else {},
            "source": clean.clean_config(kept) | {"format": "harbor"},
            "traces": [_trace(trial, prefix, step, base_url(result), into) for prefix, step in steps.items()],
        }
    )


def _test_output(directory: Path, prefix: str, into: Destination) -> Artifact | None:
    try:
        if (path := file_within(directory, prefix + _TEST_OUTPUT)) and (data := read_limited(path)):
            data = into.secrets.clean_text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            return Artifact(name=prefix + _TEST_OUTPUT, sha256=into.put(data), bytes=len(data), media_type="text/plain")
    except InputError as error:
        into.remark(Note(f"{directory}: {error}"))
    return None


def _trace(trial: Trial, prefix: str, step: Fields, url: str | None, into: Destination) -> Fields:
    fields: Fields = {}
    more: Fields = {}
    directory = trial.directory / prefix / "agent"
    try:
        file_within(trial.directory, f"{prefix}agent")  # which raises if a link or a step's name leads elsewhere
        with converting("The trajectory", "Harbor"):
            transcript = Transcript(
                directory, trial.eval.agent, url, lambda text: into.remark(Note(f"{directory}: {text}"))
            )
            read = transcript.read()
            Episode.from_dict({"traces": [read]})
            fields, more = read, transcript.details()
    except InputError as error:  # the reward still counts
        into.remark(Problem(str(directory), None, f"{error} The trial was imported without its messages."))
    context, timing = as_dict(step.get("agent_result")), dict[str, float]()
    for phase in _PHASES:
        start, end = (as_time(as_dict(step.get(phase)).get(name)) for name in ("started_at", "finished_at"))
        if start and end:
            timing[phase] = (end - start).total_seconds()
    execution = as_dict(step.get("agent_execution"))
    of_step = {"step": step["step_name"], **as_dict(step.get("verifier_result"))} if prefix else {}
    source = as_dict(fields.get("source")) | present(context, *_TOTALS, "rollout_details") | present({"base_url": url})
    totals = usage([context.get(name) for name in _TOTALS], details(context.get("metadata")) | more, trial.eval.agent)
    return fields | {
        "id": digest(trial.id, prefix),
        "agent": {"name": trial.eval.agent},
        "usage": totals or fields.get("usage"),
        "stop_condition": as_dict(step.get("exception_info")).get("exception_type"),
        "started_at": as_time(execution.get("started_at")),
        "finished_at": as_time(execution.get("finished_at")),
        "timing": timing or None,
        "info": of_step,
        "source": into.secrets.clean_config(source) or None,
    }
