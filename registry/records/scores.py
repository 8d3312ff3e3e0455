"""Named scores, as traces and episodes both hold them."""

from collections.abc import Callable, Iterable
from itertools import compress
from math import fsum, isclose, isfinite
from typing import Any, Literal, Protocol, TypeVar, cast

from ...layout.values import as_dict, same

Scores = dict[str, float | None]
LONE_REWARD = "reward"
ScoreKind = Literal["reward", "metric"]
SCORE_KINDS: tuple[ScoreKind, ...] = ("reward", "metric")
"""Where a reward and a metric have one name, the bare name means the reward."""


class Scored(Protocol):
    rewards: Scores

    @property
    def reward(self) -> float | None: ...


_S = TypeVar("_S", bound=Scored)
_T = TypeVar("_T")


def weighted_sum(rewards: Scores, weights: dict[str, float]) -> float | None:
    total = None
    for name, score in rewards.items():
        if score is not None:
            total = (total or 0.0) + score * weights.get(name, 1.0)
    return total


def counted(traces: list[_T], trainable: Iterable[bool]) -> list[_T]:
    """Return the traces whose rewards make their episode's: the trainable ones, or all if none is trainable."""
    return list(compress(traces, trainable)) or traces


def episode_reward(of_counted_traces: Iterable[float | None], own: float | None) -> float | None:
    """Return the mean of the traces' rewards that are known, plus the episode's own reward."""
    known = [reward for reward in of_counted_traces if reward is not None]
    return sum(known) / len(known) + (own or 0.0) if known else own


def named_score(scores: Iterable[tuple[bool | None, float | None]]) -> float | None:
    """Return an episode's value for one name and kind of score: the rule behind `Episode.named_score`.

    Each score comes after whether its trace is trainable, or after None if the score is the episode's own.
    """
    finite: dict[bool | None, list[float]] = {}
    for trainable, score in scores:
        if score is not None and isfinite(score):
            finite.setdefault(trainable, []).append(score)
    if not (values := finite.get(None) or finite.get(True) or finite.get(False)):
        return None
    try:
        return fsum(values) / len(values) + 0.0
    except OverflowError:
        return sum(value / len(values) for value in values)


def split_weights(rewards: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Take apart the rewards that are given as `{"score": 1.0, "weight": 0.5}`."""
    scores, weights = dict(rewards), dict[str, Any]()
    for name, reward in rewards.items():
        fields = as_dict(reward)
        if "score" in fields and fields.keys() <= {"score", "weight"}:
            scores[name] = fields["score"]
            if fields.get("weight", 1) != 1:
                weights[name] = fields["weight"]
    return scores, weights


def validate_scored(given: Any, validate: Callable[[Any], _S]) -> _S:
    """Accept weighted rewards, and a total `reward`: as the only score, or to be checked against the others."""
    if not isinstance(given, dict):
        return validate(given)
    fields = cast(dict[str, Any], given)
    if (rewards := fields.get("rewards")) and dict in map(type, as_dict(rewards).values()):
        scores, weights = split_weights(rewards)
        given = fields = fields | {"rewards": scores, "weights": as_dict(fields.get("weights")) | weights}
    if "reward" not in fields:
        return validate(given)
    total: Any = fields["reward"]
    record = validate({name: value for name, value in fields.items() if name != "reward"})
    if total is None:
        return record
    try:
        total = float(total)
    except (TypeError, OverflowError) as error:
        raise ValueError("reward must be a number") from error
    computed = record.reward
    if computed is None:
        record.rewards[LONE_REWARD] = total
    elif not same(total, computed) and not isclose(total, computed):
        raise ValueError(f"reward is given as {total}, but the named rewards come to {computed}; leave it out")
    return record
