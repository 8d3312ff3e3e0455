"""How a run's replies were scored, as plain data that is equal for two runs whose rewards can be compared."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from ...layout.values import as_dict, as_list
from .run import Run

EXTRACTING = frozenset({"numeric", "choice", "final", "math"})
"""The scorers that find a reply's answer with the extractor."""
EXTRACTOR = "extractor"
"""The key of the extractor's version in a run's `versions`."""
SCORER_WARNINGS = "scorer_warnings"
"""The key of the warnings that a scorer looks wrong in a run's `resolved`."""
OWN_SCORING = "scoring"
"""The key, in a subset of a run's `resolved`, of the scoring settings that the subset takes from its suite file."""
_UNRECORDED_EXTRACTOR = "1"
_MOST_NAMED = 3


@dataclass(frozen=True)
class Scoring:
    scorers: tuple[tuple[str, str], ...] = ()
    """Each subset with its scorer, sorted. The subset "" stands for all. Empty if a taskset gave its own rewards."""
    judge: str | None = None
    """None also if the subsets of a suite file have several judges."""
    extractor: str | None = None
    """The extractor's version. None if no scorer uses the extractor."""
    extract: str | None = None
    """The pattern of `--extract`."""
    answers: str | None = None
    """The value of `--answers`, if it was given."""
    judge_prompt: str | None = None
    """A hash of the template that `--judge-prompt` gave."""
    judge_prompt_file: str | None = field(default=None, compare=False)
    subset_settings: tuple[tuple[str, str], ...] = ()
    """Each subset of a suite file, with a description of the scoring settings that hold for that subset alone."""

    @property
    def is_by_subset(self) -> bool:
        return any(subset for subset, _ in self.scorers)

    def scorer_of(self, subset: str) -> str | None:
        scorers = dict(self.scorers)
        return scorers.get(subset) or scorers.get("")

    @property
    def label(self) -> str:
        """A short description, such as "numeric (extractor 2)" or "gsm8k: numeric, trivia: judge (judge gpt-4.1)"."""
        if len(self.scorers) > _MOST_NAMED:
            scorers = f"{', '.join(sorted({scorer for _, scorer in self.scorers}))} by subset"
        else:
            scorers = ", ".join(f"{subset}: {scorer}" if subset else scorer for subset, scorer in self.scorers)
        details = {"judge": self.judge, "extractor": self.extractor, "extract": self.extract, "answers": self.answers}
        details["judge prompt"] = self.judge_prompt
        shared = _described({"judge": self.judge})
        details |= {f"{subset}:": settings for subset, settings in self.subset_settings if settings != shared}
        known = _described(details)
        return (scorers or "own rewards") + (f" ({known})" if known else "")


def scoring_of(run: Run) -> Scoring:
    """The scorer of each subset, the judge and the extractor's version with which the run's rewards were given."""
    config, scorers, by_subset = run.config, _scorers(run), subset_scorings(run)
    judge = _judge_in({"agents": as_dict(config.get("agents")) | as_dict((run.resolved or {}).get("agents"))})
    subset_settings = tuple(sorted((name, _described(settings)) for name, settings in by_subset.items()))
    if not scorers:
        return Scoring(judge=judge, subset_settings=subset_settings)
    used = set(scorers.values())
    prompt = as_dict(config.get("judge_prompt")) if "judge" in used else {}
    template = str(prompt.get("text", "")).encode(errors="replace")
    judges = {settings["judge"] for name, settings in by_subset.items() if scorers.get(name) == "judge"}
    judges = judges or {judge or config.get("judge_model") or run.model}
    return Scoring(
        scorers=tuple(sorted(scorers.items())) if len(used) > 1 else (("", min(used)),),
        judge=judges.pop() if "judge" in used and len(judges) == 1 else None,
        extractor=run.versions.get(EXTRACTOR, _UNRECORDED_EXTRACTOR) if used & EXTRACTING else None,
        extract=config.get("extract"),
        answers=config.get("answers"),
        judge_prompt=hashlib.sha256(template).hexdigest()[:8] if template else None,
        judge_prompt_file=prompt.get("file"),
        subset_settings=subset_settings,
    )


def subset_scorings(run: Run) -> dict[str, dict[str, Any]]:
    """For each subset of a suite file, its judge and the scoring settings that the run's config does not show."""
    scorers, found = _scorers(run), dict[str, dict[str, Any]]()
    for name, settings in as_dict((run.resolved or {}).get("subsets")).items():
        judge = {"judge": _judge_in(as_dict(settings)) or run.model} if scorers.get(name) == "judge" else {}
        found[name] = judge | as_dict(as_dict(settings).get(OWN_SCORING))
    return found


def _judge_in(settings: dict[str, Any]) -> str | None:
    return as_dict(as_dict(settings.get("agents")).get("judge")).get("model")


def _described(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items() if value)


def scorer_warnings(run: Run) -> list[str]:
    """The warnings that a scorer looks wrong, with which the run ended."""
    return list(map(str, as_list((run.resolved or {}).get(SCORER_WARNINGS))))


def _scorers(run: Run) -> dict[str, str]:
    config = run.config
    is_eval = run.source is None and {"taskset", "num_rollouts", "layout"} <= config.keys()
    if not is_eval and not (run.source or {}).get("rescore"):  # another tool's config may use the same words
        return {}
    if scorer := config.get("scorer"):
        return {"": str(scorer)}
    if by_subset := as_dict(config.get("subset_scorers")):
        return {subset: str(scorer) for subset, scorer in by_subset.items()}
    # A run of format 1 that was given no scorer names its default, `exact`, only in its environment.
    is_unnamed = "scorer" in run.env.args and not config.keys() & {"args", "id"}
    return {"": str(run.env.args["scorer"])} if is_unnamed else {}
