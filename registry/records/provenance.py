"""Where a trace comes from: its run, its environment and its agent."""

from dataclasses import is_dataclass
from typing import Any, Literal, Protocol

from pydantic import model_validator

from .base import Nested, Values, empty

Kind = Literal["eval", "train"]


class RunRef(Nested):
    id: str
    type: Kind


class Env(Nested):
    """What ran. A bare string is taken as the id."""

    id: str | None = None
    version: str | None = None
    api: Literal["v0", "v1"] | None = None
    args: Values = empty(dict)
    split: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, given: Any) -> Any:
        return {"id": given or None} if isinstance(given, str) else given


class Agent(Nested):
    """Who produced a trace. A bare string is taken as the name, and a taskset's `runner.Agent` is accepted too."""

    name: str = "agent"
    model: str | None = None
    trainable: bool = True
    sampling: Values | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_other_forms(cls, given: Any) -> Any:
        if isinstance(given, str):
            return {"name": given}
        if is_dataclass(given) and all(hasattr(given, name) for name in cls.model_fields):
            # How a taskset's agent reaches its model is not a part of a trace.
            fields = {name: getattr(given, name) for name in cls.model_fields}
            return fields | {"sampling": fields["sampling"] or None}
        return given


class TasksetAgent(Protocol):
    """The shape of `runner.Agent`, which the registry may not import."""

    name: str
    model: str | None
    trainable: bool
    sampling: dict[str, Any]


AgentLike = Agent | TasksetAgent | str | dict[str, Any]
