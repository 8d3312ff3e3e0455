"""Where a trace comes from: its run, its environment and its agent."""

from typing import Any, Literal

from pydantic import model_validator

from .base import Part, Values, empty

Kind = Literal["eval", "train"]


class RunRef(Part):
    id: str
    type: Kind


class Env(Part):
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


class Agent(Part):
    """Who produced a trace. A bare string is taken as the name."""

    name: str = "agent"
    model: str | None = None
    trainable: bool = True
    sampling: Values | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given
