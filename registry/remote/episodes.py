"""Turn a client's requests into additions to an open episode. A client may send each request twice."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any

from ...layout import codec
from ...layout.values import as_dict
from ..errors import ConflictError, InputError, NotFoundError
from ..queries import run_of_episode, run_of_open_episode
from ..recording import OpenEpisode, copy_trace
from ..records import LONE_REWARD, Call, Episode, Sent, Trace
from ..store import Store

_OPENING = "opening"  # no digest of a client's key is like it
_STAMPED = ("id", "episode_id", "run", "env", "task", "format_version")


def _digest(value: Any) -> str:
    canonical = json.dumps(json.loads(codec.dumps(value)), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]


def commit_beginning(store: Store, episode: OpenEpisode, given: Any) -> None:
    """Commit an episode's beginning, which has any fields of `Episode`, unless the same request came before."""
    sent = Sent(key=_OPENING, digest=_digest(given))
    with episode.lock:
        if episode.repeated(sent, "id"):
            return
        if as_dict(given).get("id") and _is_taken(store, episode.id):
            raise ConflictError(f"Another episode has the id {episode.id}, and it is kept.").at("id")
        episode.begin(given)
        episode.append(Episode(), sent=sent)


def _is_taken(store: Store, episode_id: str) -> bool:
    with store.read() as connection:
        try:
            return bool(run_of_open_episode(connection, episode_id) or run_of_episode(connection, episode_id))
        except NotFoundError:
            return False


def commit_addition(
    episode: OpenEpisode, key: str | None, trace: int, artifacts: Any, call: Any, fields: dict[str, Any]
) -> int:
    """Add `fields` of `Trace` to the trace at that position, and return the position of the first new message.

    `call` produced the last of the messages. A `key` that came before adds nothing.
    """
    if stamped := next((name for name in _STAMPED if name in fields), None):
        raise InputError(f"`{stamped}` cannot be appended. A request's own id is its `key`.").at(stamped)
    adds = Episode.from_dict({"artifacts": artifacts})
    sent = None if key is None else Sent(key=_digest(key), digest=_digest([trace, artifacts, call, fields]))
    with episode.lock:
        if fields or call is not None:
            is_repeat, traces = sent and episode.repeated(sent, "key"), episode.episode.traces
            added = _without_total(fields, traces[trace]) if trace < len(traces) and not is_repeat else fields
            adds.traces = [copy_trace({"finished_at": datetime.now(UTC)} | added)]
        try:
            return episode.append(adds, trace, call=None if call is None else _call(call), sent=sent)
        except InputError as error:
            raise error.within("traces", 0) from None


def _without_total(fields: dict[str, Any], trace: Trace) -> dict[str, Any]:
    """Leave out a step's `reward` that totals the trace's earlier rewards. Refuse a `reward` of another value."""
    if "reward" not in fields or fields.get("rewards") or trace.rewards.keys() <= {LONE_REWARD}:
        return fields
    copy_trace({"rewards": trace.rewards, "weights": trace.weights, "reward": fields["reward"]})  # checks the total
    return {name: value for name, value in fields.items() if name != "reward"}


def _call(given: Any) -> Call:
    try:
        return Call.from_dict(given)
    except InputError as error:
        raise error.at("call") from None
