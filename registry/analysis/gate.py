"""Gates for CI. None passes on a run that is unfinished, or that lacks many tasks."""

import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

from ...layout.numbers import number, significant
from ..catalog import RunName, resolve_run
from ..errors import InputError
from ..queries import Reader, RunSnapshot, Where, narrowed
from ..queries.sequences import cells_at
from .estimates import Values
from .pairing import Pairing
from .result import Result, counted
from .scope import narrowing_notes, read_corrections
from .sides import Side, read_side, side_of
from .significance import POWER, Difference, change, fewest_tasks, span_of, tasks_to_confirm

FEWEST_UNANIMOUS = 3
"""So many pass-or-fail tasks all fall by chance less than 2% of the time."""
TOLERATED_SHARE = 0.1
"""A run may lack this share of the tasks, or a single one of five or more, so that a stray error fails no gate."""


@dataclass(frozen=True)
class Lacking(Result):
    """The tasks that BASE scored and that NEW gives no evidence on, by cause."""

    missing: int
    unscored: int
    changed: int
    """Those whose prompt or answer differs."""

    @property
    def tasks(self) -> int:
        return self.missing + self.unscored + self.changed


@dataclass(frozen=True, kw_only=True)
class Gate(Result):
    """A gate's decision. The figures of a check that was not asked for are None."""

    run_id: str
    tripped: bool = False
    reasons: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What the gate let through, and a reader should know."""
    margin: float | None = None
    too_few_tasks: bool | None = None
    tasks_needed: int | None = None
    """The fewest paired tasks on which the largest possible fall is sure to show beyond the margin."""
    tasks_to_confirm: int | None = None
    """For a fall beyond the margin that may be noise: the tasks that would show it four times in five."""
    fail_under: float | None = None
    mean: float | None = None
    """The mean that was held against `fail_under`."""


def with_findings(gate: Gate, *reasons: str, notes: tuple[str, ...] = ()) -> Gate:
    """Return a copy of the gate with further reasons to trip, and further notes."""
    found = (*gate.reasons, *reasons)
    return replace(gate, tripped=bool(found), reasons=found, notes=(*gate.notes, *notes))


def lacking_in(pairing: Pairing, changed: int) -> Lacking:
    """Count what NEW lacks of BASE. `changed` is the number of pairs whose content differs."""
    attempted = sum(map(bool, cells_at(pairing.base.scores.sizes, pairing.base_rows)))
    return Lacking(pairing.base.scores.filled - attempted, attempted - len(pairing.scored), changed)


def _is_real_share(part: int, whole: int) -> bool:
    return part > 0 and part / whole > TOLERATED_SHARE * (2 if part == 1 else 1)


def check_finished(new: Side, name: str) -> Gate:
    """Start a gate, which has tripped already if the run is unfinished."""
    gate = Gate(run_id=new.run_id)
    return with_findings(gate, f"{name} is unfinished ({new.unfinished})") if new.unfinished else gate


def check_coverage(gate: Gate, lacking: Lacking, base: Side) -> Gate:
    """Trip the gate if NEW lacks a real share of the tasks that BASE scored."""
    causes = {
        "missing": lacking.missing,
        "not scored": lacking.unscored,
        "with another prompt or answer": lacking.changed,
    }
    why = ", ".join(f"{amount:,} {cause}" for cause, amount in causes.items() if amount)
    lacks = f"NEW lacks {lacking.tasks:,} of the {counted(base.scored_tasks, 'task')} that BASE scored ({why})"
    if base.unfinished:
        gate = with_findings(gate, notes=(f"BASE is unfinished ({base.unfinished}).",))
    if _is_real_share(lacking.tasks, base.scored_tasks):
        return with_findings(gate, lacks)
    note = f"{lacks}. Up to {TOLERATED_SHARE:.0%} is tolerated, or one task of five or more."
    return with_findings(gate, notes=(note,)) if lacking.tasks else gate


def has_too_few(difference: Difference, needed: int | None, margin: float = 0.0) -> bool:
    """Whether there are fewer tasks than `needed`, and the interval did not settle the matter all the same."""
    low, high = difference.ci_low, difference.ci_high
    return difference.tasks < (needed or 0) and (low is None or high is None or low <= -margin <= high)


def check_fall(gate: Gate, difference: Difference, base: Values, new: Values, margin: float, what: str) -> Gate:
    """Trip the gate on a sure fall beyond the margin or, with too few tasks for that, if all the tasks fell.

    `base` and `new` are the means of the paired tasks.
    """
    if not 0 <= margin < math.inf:
        raise InputError(f"The margin is the size of a drop to tolerate: give 0 or more, not {margin}.")
    span, fallen = span_of(array("d", chain(base, new))), sum(delta < 0 for delta in map(change, base, new))
    needed, delta = fewest_tasks(span, margin), difference.delta or 0.0
    too_few, has_fallen = has_too_few(difference, needed, margin), change(-margin, delta) < 0
    gate = replace(gate, margin=margin, too_few_tasks=too_few, tasks_needed=needed)
    if not difference.tasks:
        return with_findings(gate, "no task is scored in both runs")
    if difference.ci_high is not None and difference.ci_high < -margin:
        return with_findings(gate, f"{what} fell" + (f" by more than {significant(margin)}" if margin else ""))
    fell, paired = f"{what} fell by {significant(-delta, 3)}", counted(difference.tasks, "paired task")
    at_margin = f" at a margin of {significant(margin)}" if margin else ""
    if too_few:
        shortfall = f"too few tasks to tell ({difference.tasks:,} paired, at least {needed:,} needed{at_margin})"
        if has_fallen and fallen == difference.tasks >= FEWEST_UNANIMOUS:
            return with_findings(gate, f"{fell} and on every task, with {shortfall}")
        opening = f"The mean fell by {significant(-delta, 3)}, but there" if has_fallen else "There"
        return with_findings(gate, notes=(f"{opening} are {shortfall}.",))
    if difference.ci_high is None and span > margin:  # no fall can pass a margin that covers the whole range
        return with_findings(gate, f"the change in {what} is too large to test")
    if has_fallen:
        wanted = tasks_to_confirm(base, new, margin)
        note = (
            f"The mean fell by {significant(-delta, 3)}, but {paired} are too few to tell that from noise{at_margin}."
        )
        note += f" It takes about {wanted:,}, at {POWER:.0%} power." if wanted else ""
        return with_findings(replace(gate, tasks_to_confirm=wanted), notes=(note,))
    return gate


def check_mean(gate: Gate, run: Side, fail_under: float, what: str) -> Gate:
    """Trip the gate if the run's own mean is under the bar, or clears it only by leaving out a real share of tasks."""
    if not math.isfinite(fail_under):
        raise InputError(f"--fail-under takes a finite number, not {fail_under}.")
    gate = replace(gate, fail_under=fail_under, mean=run.run_mean)
    if (mean := run.run_mean) is None:
        return with_findings(gate, f"no episode is scored, so {what} has no mean")
    stated = f"the mean of {what} is {_apart(mean, fail_under)} over {counted(run.scored, 'scored episode')}"
    if change(fail_under, mean) < 0:
        return with_findings(gate, f"{stated}, which is under {significant(fail_under)}")
    unscored = run.tasks - run.scored_tasks
    # Counting them as 0 is a worst case only where scores are positive.
    clears_anyway = mean > 0 and change(fail_under, mean * run.scored_tasks / run.tasks) >= 0
    if _is_real_share(unscored, run.tasks) and not clears_anyway:
        return with_findings(gate, f"{stated}, but {unscored:,} of {counted(run.tasks, 'task')} got no score")
    return with_findings(
        gate, notes=tuple(_notes_on_mean(run, f"T{stated[1:]}, which is not under {significant(fail_under)}."))
    )


def _notes_on_mean(run: Side, first: str) -> Iterator[str]:
    yield first
    if left_out := run.episodes - run.scored:
        yield f"It leaves out {counted(left_out, 'episode')} with an error or no score."
    if len(run.models) > 1:
        yield f"It pools {len(run.models)} models. --new-model picks one."


def _apart(mean: float, bar: float) -> str:
    """Format a mean with enough digits to show which side of the bar it is on."""
    is_misleading = change(bar, mean) and change(bar, float(number(mean))) * (mean - bar) <= 0
    return significant(mean, 12) if is_misleading else number(mean)


def gate_mean(
    registry: Reader,
    run: RunName,
    *,
    fail_under: float,
    score: str | None = None,
    model: str | None = None,
    where: Where = None,
    reviewed: bool = False,
    experiment: str | None = None,
) -> Gate:
    """Gate on one run's mean. The gate also trips if the run is unfinished.

    Args:
        registry: An open registry.
        run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.
        fail_under: The least mean that passes.
        score: A named reward or metric to take in place of the reward.
        model: The one model of a mixed run to take.
        where: A condition on the episodes, such as "status=ok", or a list of conditions that must all hold.
        reviewed: Whether to apply corrected grades and leave out excluded tasks.
        experiment: The experiment in which `latest` and `tag:` are looked up.

    Raises:
        NotFoundError: No run matches.
        InputError: `fail_under` is not finite, or a score, a model or a condition is unknown or not valid.

    Example:
        gate = gate_mean(registry, "latest", fail_under=0.8)
        print(gate.tripped, gate.reasons)
    """
    run_id = resolve_run(registry.store, run, experiment)
    with registry.store.read() as connection:
        (snapshot,) = narrowed([RunSnapshot.of(connection, run_id)], where, reviewed=reviewed, score=score)
        side = side_of(*read_side(snapshot, model))
        notes = (
            *narrowing_notes([snapshot], is_empty=not side.episodes),
            *read_corrections([snapshot]).notes(reviewed=reviewed),
        )
    return check_mean(
        with_findings(check_finished(side, "the run"), notes=notes), side, fail_under, score or "the reward"
    )
