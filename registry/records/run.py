"""A run, as `run.json` holds it."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator

from ...layout.names import RUN_ID, distinct_models
from ...layout.root import FORMAT_VERSION
from .base import Nested, Record, Time, Values
from .links import Evaluated, links_of
from .provenance import Env, Kind
from .usage import Count

Status = Literal["running", "completed", "failed", "interrupted", "crashed"]
Layout = Literal["tree", "packed", "adopted"]
CUT_OFF = "rollouts_cut_off"
"""The key in an eval's `resolved` which says that the eval has once stopped while rollouts were under way."""


class Ending(NamedTuple):
    """How a run ended."""

    status: Status
    error: str | None = None
    finished_at: datetime | None = None


class BraintrustLink(Nested):
    experiment_id: str | None = None
    experiment_name: str | None = None
    experiment_url: str | None = None
    project_id: str | None = None
    project_name: str | None = None
    project_url: str | None = None
    requested_name: str | None = None
    verified: bool = False
    """Whether Braintrust itself confirmed these values."""


class Run(Record):
    """A run's record: what ran, with which settings, how it ended, and the totals over its current episodes."""

    format_version: int = FORMAT_VERSION
    id: str = Field(pattern=f"^{RUN_ID.pattern}$")
    experiment: str
    models: list[str] = Field(default_factory=list[str])
    model: str | None = None
    """Set when the run has exactly one."""
    provider: str | None = None
    environment: str | None = None
    """A label for where it ran. `env` is what ran."""
    env: Env = Field(default_factory=Env)
    kind: Kind = "eval"
    status: Status = "running"
    error: str | None = None
    layout: Layout = "tree"
    """An `adopted` run lies in another tool's directory, and runreg keeps its own files under `.runreg`."""
    root_id: str | None = None
    dir: str | None = None
    started_at: Time
    finished_at: Time | None = None
    planned_episodes: Count | None = None
    tasks_digest: str | None = None
    """Of the planned tasks in any order, where they were known beforehand. A resume checks it."""
    resolved: Values | None = None
    """What affects results and is not in the config: agents' settings, weights, variables. A resume checks it."""
    parent_run_id: str | None = None
    evaluates: Evaluated | None = None
    """The training run or the checkpoint that this run measures."""
    tags: dict[str, str | None] = Field(default_factory=dict[str, str | None])
    config: Values = Field(default_factory=dict[str, Any])
    git_commit: str | None = None
    git_dirty: bool | None = None
    versions: dict[str, str] = Field(default_factory=dict[str, str])
    braintrust: BraintrustLink | None = None
    source: Values | None = None
    owner: str | None = None
    """The login that recorded the run, or on a team's server the name of the token that recorded or pushed it."""

    # Totals over the current episodes. The registry keeps them.
    episodes: int = 0
    errors: int = 0
    scored: int = 0
    """The `ok` episodes with a finite reward: those behind `mean_reward`."""
    mean_reward: float | None = None
    mean_reward_all: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """What the run paid, in US dollars. Unlike the other totals, it includes attempts that were done again."""
    reused_cost: float | None = None
    """What other runs paid for the calls that this run copied."""
    traces_without_usage: int = 0
    """Traces in which the model answered, but that the token totals leave out."""
    traces_without_cost: int = 0

    @field_validator("tags", mode="before")
    @classmethod
    def _tags_as_text(cls, given: Any) -> Any:
        return tag_values(given)

    @property
    def env_id(self) -> str | None:
        """The id of the environment."""
        return self.env.id

    @property
    def braintrust_id(self) -> str | None:
        """The id of the linked Braintrust experiment, if there is one."""
        return self.braintrust.experiment_id if self.braintrust else None

    @property
    def braintrust_url(self) -> str | None:
        """The address of the linked Braintrust experiment, if there is one."""
        return self.braintrust.experiment_url if self.braintrust else None

    @property
    def rescores(self) -> str | None:
        """The id of the run whose episodes this run scored again, if this run is a rescore."""
        return next((link.target for link in links_of(vars(self)) if link.relation == "rescores"), None)

    @property
    def ending(self) -> Ending:
        """The status, the error and the time with which the run ended."""
        return Ending(self.status, self.error, self.finished_at)

    def changed(self, fields: dict[str, Any]) -> Self:
        """Return a validated copy of the record with other values. Nothing is stored.

        Args:
            fields: The new values by field name.

        Raises:
            InputError: A field is unknown, or its value is not valid.

        Example:
            renamed = registry.get_run("latest").changed({"experiment": "sums-2"})
        """
        return self.from_dict(self.__dict__ | fields)

    def to_dict(self) -> dict[str, Any]:
        """Return the run as `run.json` holds it, with the fields that are None.

        Example:
            print(registry.get_run("latest").to_dict()["mean_reward"])
        """
        # Leaving these out when they are null keeps the bytes of a `run.json` that was written without them.
        optional = ("reused_cost", "evaluates", "owner")
        return self.model_dump(exclude={name for name in optional if getattr(self, name) is None})


def tag_values(given: Any) -> dict[str, str | None]:
    """Tags from a mapping, or from strings of the form `name` or `name=value`."""
    if isinstance(given, str):
        given = [given]
    pairs = given.items() if hasattr(given, "items") else (str(tag).partition("=")[::2] for tag in given or ())
    tags = {str(name): None if value is None or value == "" else str(value) for name, value in pairs}
    if any(not name.strip() or len(name) > 200 or not name.isprintable() or "=" in name for name in tags):
        raise ValueError("a tag's name takes 1 to 200 printable characters, and no '='")
    return tags


def model_fields(models: Iterable[str | None]) -> dict[str, Any]:
    """Return the `models` and the `model` of a run on these models."""
    named = distinct_models(models)
    return {"models": named, "model": named[0] if len(named) == 1 else None}


def with_models(run: Run, models: list[str]) -> dict[str, Any]:
    """Return `model_fields` for a run whose source now names `models`. With none, they have become unknown."""
    return model_fields([*run.models, *models] if models else [])


def has_cut_off_rollouts(run: Run) -> bool:
    """Whether a stop or a crash has cut rollouts of an eval off, whose calls may have been paid and not recorded."""
    return run.resolved is not None and (run.status == "crashed" or CUT_OFF in run.resolved)
