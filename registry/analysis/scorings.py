"""Tell whether two runs were scored alike, and name the rescore that would make them so."""

import shlex
from collections.abc import Iterable

from ...layout.names import natural_key
from ..records import Run, Scoring, scoring_of


def are_alike(one: Scoring, other: Scoring) -> bool:
    """Whether the scorers and judges agree on every subset that both have. The extractor's version may differ."""
    if bool(one.scorers) != bool(other.scorers) or (one.extract, one.answers) != (other.extract, other.answers):
        return False
    if one.judge and other.judge and one.judge_prompt != other.judge_prompt:
        return False
    settings = dict(one.subset_settings)
    if any(settings.get(subset, own) != own for subset, own in other.subset_settings):
        return False
    subsets = {subset for subset, _ in (*one.scorers, *other.scorers)}
    named = [(one.judge, other.judge), *((one.scorer_of(subset), other.scorer_of(subset)) for subset in subsets)]
    return all(first == second for first, second in named if first and second)


def has_outgrown(run: Run, rescore: Run) -> bool:
    """Whether a run has gone on since a rescore of it, with further rollouts or with new attempts at failed ones."""
    ended_later = run.finished_at is not None and run.finished_at > rescore.started_at
    return run.episodes > rescore.episodes or (ended_later and run.errors < rescore.errors)


def rescore_command(run: Run, wanted: Scoring, tags: Iterable[str] = ()) -> str:
    """Return the `runs rescore` that gives the run this scoring, and gives the rescore these tags."""
    flags: list[tuple[str, str | None]] = [
        (f"--subset-scorers.{subset}" if subset else "--scorer", scorer) for subset, scorer in wanted.scorers
    ]
    if wanted.scorers:
        flags += [("--judge-model", wanted.judge), ("--extract", wanted.extract), ("--answers", wanted.answers)]
        flags.append(("--judge-prompt", wanted.judge_prompt and (wanted.judge_prompt_file or "FILE")))
    else:
        flags.append(("--agents.judge.model", wanted.judge))
    flags += [("--tag", tag) for tag in tags]
    return shlex.join(["runs", "rescore", run.id, *(word for flag, value in flags if value for word in (flag, value))])


def scoring_conflict(base: Run, new: Run, base_tags: Iterable[str] = ()) -> str | None:
    """Say how the runs' scorers or judges differ, and how to settle that. None if they do not."""
    before, after = scoring_of(base), scoring_of(new)
    if are_alike(before, after):
        return None
    # No rescore takes away a scorer, a pattern or a rule for answers, so the run that lacks one is given it.
    only_base_has = any(
        getattr(before, name) and not getattr(after, name) for name in ("scorers", "extract", "answers", "judge_prompt")
    )
    if only_base_has:
        advice = f"Run `{rescore_command(new, before)}`, and take that rescore as NEW."
    else:
        advice = f"Run `{rescore_command(base, after, base_tags)}`, and compare that rescore with {new.id}."
    return f"BASE was scored by {before.label} and NEW by {after.label}, so a difference may be the scoring's. {advice}"


def extractor_note(base: Run, new: Run) -> str | None:
    before, after = scoring_of(base), scoring_of(new)
    if not (before.extractor and after.extractor and before.extractor != after.extractor and are_alike(before, after)):
        return None
    older = min(base, new, key=lambda run: natural_key(scoring_of(run).extractor or ""))
    return (
        f"BASE's answers were found by version {before.extractor} of the extractor and NEW's by version "
        f"{after.extractor}, which may explain a difference. `runs rescore {older.id}` applies the installed version."
    )
