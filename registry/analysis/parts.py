"""Cut an experiment's runs into parts: one model's rollouts in one environment, with every scoring that they have."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..catalog import original_run
from ..errors import NotFoundError
from ..queries import ExperimentRun, load_run
from ..queries.sequences import Rows
from ..records import Run, Scoring, scoring_of
from .outcomes import Tasks, by_model_and_env, every_position, hashes_of, tasks_of, values_of
from .result import counted, listed
from .scorings import has_outgrown


@dataclass(eq=False)
class Scored:
    """A part's rollouts as one run scored them."""

    run: ExperimentRun
    record: Run
    scoring: Scoring
    tasks: Tasks
    positions: Rows
    """Those in `run.episodes` of the rollouts."""


@dataclass(eq=False)
class Part:
    model: str | None
    env: str
    versions: list[Scored]
    """The run that recorded the rollouts, if it is among the chosen runs, and then its rescores, oldest first."""
    is_unfinished: bool
    """Whether the run that recorded the rollouts did not complete, which a completed rescore does not change."""
    settings: dict[str, Any] = field(default_factory=dict[str, Any])

    @property
    def first(self) -> Scored:
        return self.versions[0]


def read_parts(oldest_first: Sequence[ExperimentRun], only_model: str | None) -> tuple[list[Part], list[str]]:
    """Return the parts, newest first by when their rollouts were recorded, and notes on what was left out."""
    families: defaultdict[str, list[ExperimentRun]] = defaultdict(list)
    for run in oldest_first:
        families[original_run(run.connection, run.id)].append(run)
    parts: list[Part] = []
    unfinished, outgrown = 0, list[str]()
    for original, family in reversed(families.items()):
        usable = [run for run in family if run.id == original or run.status == "completed"] or family[:1]
        unfinished += len(family) - len(usable)
        loaded = [(run, run.load()) for run in sorted(usable, key=lambda run: run.id != original)]
        first_run, first = loaded[0]
        if first.id == original:
            current = [(run, record) for run, record in loaded if not has_outgrown(first, record)]
            if len(current) == 1 and len(loaded) > 1:  # the run has rescores, and has outgrown them all
                outgrown.append(original)
            loaded, is_unfinished = current, first.status != "completed"
        else:
            is_unfinished = first.status != "completed" or _is_of_unfinished_run(first_run, original)
        parts += _parts_of(loaded, only_model, is_unfinished=is_unfinished)
    _join_renamed_environments(parts)
    notes = [f"Left out: {counted(unfinished, 'rescore')} that did not complete."] if unfinished else []
    if outgrown:
        notes.append(
            f"Left out: the rescores of {listed(outgrown)}, which lack episodes that were added since. "
            "Give `runs rescore` that id again."
        )
    return parts, notes


def _is_of_unfinished_run(rescore: ExperimentRun, original: str) -> bool:
    try:
        return load_run(rescore.connection, original).status != "completed"
    except NotFoundError:  # a rescore outlives its run
        return False


def _parts_of(
    family: Sequence[tuple[ExperimentRun, Run]], only_model: str | None, *, is_unfinished: bool
) -> Iterator[Part]:
    parts: dict[tuple[str | None, str], Part] = {}
    for run, record in family:
        values = values_of(run)
        found = {
            (model, env): Scored(run, record, scoring_of(record), tasks_of(run, values, positions), positions)
            for (model, env), positions in by_model_and_env(run, every_position(run)).items()
            if only_model is None or model in (None, only_model)
        }
        envs, earlier = {env for _, env in found}, {env for _, env in parts}
        for (model, env), scored in found.items():
            # A rescore with another taskset names another environment, yet holds the same rollouts.
            home = min(earlier) if len(envs) == len(earlier) == 1 else env
            parts.setdefault((model, home), Part(model, home, [], is_unfinished)).versions.append(scored)
    yield from parts.values()


def _join_renamed_environments(parts: Sequence[Part]) -> None:
    """Move a part of the environment `test` to `gsm8k-test`, if that is the one such environment with its tasks.

    A data file that is named after a split gives either id, depending on its folder and on the release that ran it.
    """

    def contents(part: Part) -> set[tuple[str, str]]:
        tasks = zip(part.first.tasks.keys.task_ids, part.first.tasks.contents, strict=True)
        return {(task_id, digest) for task_id, content in tasks for digest in hashes_of([content])}

    by_env: defaultdict[str, list[Part]] = defaultdict(list)
    for part in parts:
        by_env[part.env].append(part)
    for env, own_parts in by_env.items():
        longer = {name: set[Any]().union(*map(contents, by_env[name])) for name in by_env if name.endswith(f"-{env}")}
        for part in own_parts if env and longer else ():
            own = contents(part)
            if (
                len(
                    homes := [
                        name for name, known in longer.items() if 2 * len(own & known) > min(len(own), len(known))
                    ]
                )
                == 1
            ):
                part.env = homes[0]


def note_on_unfinished(counting: Iterable[Part]) -> list[str]:
    unfinished = {part.first.run.id: part.first.run.status for part in counting if part.is_unfinished}
    advice = "" if "completed" in unfinished.values() else " --status completed takes the rest."
    return [f"This includes {counted(len(unfinished), 'run')} not completed.{advice}"] if unfinished else []
