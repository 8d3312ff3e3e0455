"""The door of the write path: validate what a caller gives, once, into a copy that only runreg holds."""

from typing import Any, cast

from ...layout.values import as_dict
from ..errors import InputError
from ..records import Episode, Fields, Trace, stored_fields

Recordable = Episode | Trace | dict[str, Any]


def validated_fields(given: Recordable) -> Fields:
    """Return the plain form of an episode, or of a lone trace as an episode. It shares nothing with `given`."""
    if type(given) is dict:
        fields = given
        if "messages" in given:
            times = {name: given[name] for name in ("started_at", "finished_at") if given.get(name) is not None}
            fields = {"traces": [given], **times}
        elif type(task := given.get("task")) is str:  # the commonest short form, for which no model need be built
            fields = given | {"task": {"id": task}}
        if stored := stored_fields(fields):
            return stored
    return own_copy(given).to_dict()


def own_copy(given: Recordable) -> Episode:
    """Return a deep, validated copy as an episode, so that neither the caller nor we can change the other's record."""
    fields = given.__dict__ if isinstance(given, Episode | Trace) else as_dict(given)
    if "messages" in fields:
        trace = copy_trace(given)
        return Episode(traces=[trace], started_at=trace.started_at, finished_at=trace.finished_at)
    traces = fields.get("traces")
    if not isinstance(traces, list | tuple):
        return Episode.from_dict(fields or given)
    copies: list[Trace] = []
    try:
        for trace in cast(list[object], traces):
            copies.append(copy_trace(trace))
    except InputError as error:
        raise error.at("traces", len(copies)) from error.__cause__
    return Episode.from_dict(fields | {"traces": copies})


def copy_trace(given: object) -> Trace:
    """Return a deep, validated copy of a trace or of its fields."""
    return Trace.from_dict(given.__dict__ if isinstance(given, Trace) else given)
