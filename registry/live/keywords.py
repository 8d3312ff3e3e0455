"""The fields of `Episode` and `Trace` that the builders take as keywords, so that editors complete and check them.

The fields that recording stamps are left out. `tests/test_api.py` fails if a record has any other field.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict

from ..records import Artifact, Call, Env, Failure, Trace
from ..records.provenance import AgentLike

CallLike = Call | dict[str, Any]


class _Shared(TypedDict, total=False):
    env: Env | str | dict[str, Any] | None
    rewards: Mapping[str, Any]
    weights: Mapping[str, float]
    metrics: Mapping[str, Any]
    error: Failure | BaseException | str | dict[str, Any] | None
    started_at: datetime | str | None
    finished_at: datetime | str | None
    info: Mapping[str, Any]
    source: Mapping[str, Any] | None


class EpisodeKeywords(_Shared, total=False):
    id: str
    model: str | None
    rollout: int | None
    group_id: str | None
    step: int | None
    result: Any
    artifacts: Sequence[Artifact | dict[str, Any]]
    traces: Sequence[Trace | dict[str, Any]]


class TraceUpdateKeywords(_Shared, total=False):
    agent: AgentLike
    tools: Sequence[Mapping[str, Any]] | None
    usage: object
    finish_reason: str | None
    is_truncated: bool | None
    stop_condition: str | None
    timing: Mapping[str, float] | None


class TraceKeywords(TraceUpdateKeywords, total=False):
    id: str
    messages: Sequence[object]
    calls: Sequence[CallLike]
