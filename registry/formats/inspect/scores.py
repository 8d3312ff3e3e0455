"""Inspect's scores as numbers, and the metrics that it computed from them."""

import fnmatch
from collections.abc import Iterator
from math import isfinite
from typing import Any

from ....layout.values import as_dict, as_text
from ...records import LONE_REWARD, Reported, Scores
from .headline import Headline, headline_of

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_MEANS = ("accuracy", "mean")
_UNNAMED = "scorer"


def _number(value: Any) -> float | None:
    """Convert as Inspect's `value_to_float` does, but to None where that warns and gives 0. NaN is `unscored`."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    try:
        return number if isfinite(number := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def given_scores(sample: dict[str, Any]) -> dict[str, Any]:
    """Return a sample's scores by scorer. The oldest logs have one, without a name."""
    return {_UNNAMED: sample["score"]} if sample.get("score") else as_dict(sample.get("scores"))


def numbers(sample: dict[str, Any]) -> Scores:
    """Name each value after its scorer, and each of a dict's as `scorer/key`."""
    found: Scores = {}
    for scorer, score in given_scores(sample).items():
        if parts := as_dict(score["value"]):
            found |= {f"{scorer}/{key}": _number(value) for key, value in parts.items()}
        else:
            found[scorer] = _number(score["value"])
    return found


def reward_name(headline: Headline, sample: dict[str, Any]) -> str | None:
    """Name the value that the headline metric is made from. None if this sample does not show which that is."""
    scores = given_scores(sample)
    if (scorer := headline.scorer or next(iter(scores), None)) not in scores:
        return None
    if parts := as_dict(value := scores[scorer]["value"]):
        if headline.score in parts or headline.score in (None, scorer, "*"):
            return f"{scorer}/{next(key for key in (headline.score, headline.metric, *parts) if key in parts)}"
        return f"{scorer}/{matches[0]}" if (matches := fnmatch.filter(parts, headline.score or "")) else None
    return None if _number(value) is None else scorer


def reported(header: dict[str, Any], reward: str | None, invalidated: int) -> list[Reported]:
    """List Inspect's own figures, the headline metric first. `invalidated` is the number of such samples."""
    headline = headline_of(header)
    figures = [figure for _, figure in sorted(_figures(header, reward), key=lambda pair: pair[0] != headline)]
    for figure in figures:
        if invalidated and figure.score and not figure.method:
            figure.method = f"includes the invalidated samples ({invalidated:,}). We leave them out"
    return figures


def _figures(header: dict[str, Any], reward: str | None) -> Iterator[tuple[Headline, Reported]]:
    results, epochs = as_dict(header.get("results")), as_dict(header["eval"].get("config")).get("epochs") or 1
    scores = results.get("scores") or [{"name": _UNNAMED, "metrics": results.get("metrics")}]
    for score in map(as_dict, scores):
        own, scorer, reducer = score.get("name"), score.get("scorer"), as_text(score.get("reducer"))
        name = f"{scorer}/{own}" if scorer and scorer != own else str(own)
        is_reduced = reducer not in (None, "mean")
        for key, metric in as_dict(score.get("metrics")).items():
            if (value := _number(as_dict(metric).get("value"))) is None:
                continue
            is_mean = key.rpartition("/")[2] in _MEANS and not metric.get("group")
            method = "turns scores into numbers in its own way" if metric.get("params") else None
            figure = Reported(
                name=f"{name}/{key}" + (f" ({reducer})" if is_reduced else ""),
                value=value,
                score=None if not is_mean or name == LONE_REWARD != reward else name,
                episodes=results.get("completed_samples"),
                method=f"reduces each sample's epochs with {reducer}" if is_reduced and epochs > 1 else method,
            )
            yield Headline(scorer, own, key, reducer), figure
