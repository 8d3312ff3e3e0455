"""A log's headline metric: the one figure by which Inspect sums up an eval, and whose score is our reward."""

from typing import NamedTuple

from ....layout.values import as_dict, as_list, as_text
from .messages import Fields


class Headline(NamedTuple):
    """The fields have Inspect's names. Each is None where the log does not settle it."""

    scorer: str | None = None
    score: str | None = None
    """The scorer's name again, or a key of the dict that the scorer gives."""
    metric: str | None = None
    reducer: str | None = None


def headline_of(header: Fields) -> Headline:
    """Resolve the headline as Inspect does. Without a declaration that matches a figure, it is the first figure."""
    results = as_dict(header.get("results"))
    given = as_dict(results.get("headline") or header["eval"].get("headline_metric"))
    declared = Headline(*(as_text(given.get(name)) for name in Headline._fields))
    figures = _computed(results)
    if not figures:  # an unfinished log has no results, and so only the task's scorers to go by
        figures, declared = _planned(header), declared._replace(reducer=None)
    for figure in figures:
        if all(wanted is None or own in (wanted, "*") for wanted, own in zip(declared, figure, strict=True)):
            return figure._replace(score=declared.score or figure.score)
    return figures[0] if figures else declared


def _computed(results: Fields) -> list[Headline]:
    return [
        Headline(score.get("scorer"), score.get("name"), metric, score.get("reducer"))
        for score in map(as_dict, as_list(results.get("scores")))
        for metric in as_dict(score.get("metrics")) or [None]
    ]


def _planned(header: Fields) -> list[Headline]:
    """List the figures that the scorers declare: metrics in a list, or by the keys of the score, or a list of both."""
    figures: list[Headline] = []
    for spec in map(as_dict, as_list(header["eval"].get("scorers"))):
        scorer = spec.get("score_name") or _bare(spec)
        for entry in map(as_dict, as_list(spec.get("metrics")) or [spec.get("metrics")]):
            by_score = {scorer: [entry]} if not entry or as_text(entry.get("name")) else entry
            for score, metrics in by_score.items():
                figures += [Headline(scorer, score, _bare(as_dict(metric))) for metric in as_list(metrics)]
    return figures


def _bare(spec: Fields) -> str:
    """Return a scorer's or a metric's name without its package."""
    return spec.get("name", "").rpartition("/")[2]
