"""Links: the recorded relations from a run to another run."""

from typing import Literal, NamedTuple

from ...layout.values import as_dict
from .base import Fields

Relation = Literal["rescores"]


class Link(NamedTuple):
    relation: Relation
    target: str
    """The id of the other run."""
    step: int | None = None


def rescore_fields(rescored_run_id: str) -> Fields:
    """Return the fields of `Run` that record a rescore.

    The link is part of the run's record, so it commits with the run and is in `run.json` from the start. A
    `parent_run_id` alone says nothing about how two runs are related.
    """
    return {"parent_run_id": rescored_run_id, "source": {"rescore": True}}


def links_of(run: Fields) -> list[Link]:
    """Return the links that a run's record holds, given its fields."""
    is_rescore = as_dict(run.get("source")).get("rescore") is True and run.get("parent_run_id")
    return [Link("rescores", run["parent_run_id"])] if is_rescore else []
