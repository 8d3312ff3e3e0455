"""Upload a run as a Braintrust experiment. Every step can be repeated, so a push completes the one before it."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..catalog import RunName
from ..errors import InputError
from ..queries import episode_fields
from ..recording import ReadWriter
from ..records import BraintrustLink, Episode, Run
from .client import PUSHED_KEY, RUN_KEY, Client, Experiment, setting
from .saving import Linked, check_replaceable, save_link
from .spans import Row, episode_rows, is_score, row_ids
from .transport import BraintrustError
from .upload import Upload

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pushed(Linked):
    """The result of `push_braintrust`: the link, and how many episodes and rows were uploaded."""

    episodes: int
    rows: int


def project_to_push_to(project: str | None) -> str:
    if name := (project or "").strip() or setting("PROJECT"):
        return name
    raise InputError("A push to Braintrust needs a project: give --project NAME, or set BRAINTRUST_PROJECT.")


def push_braintrust(
    registry: ReadWriter,
    run: RunName,
    *,
    project: str | None = None,
    name: str | None = None,
    force: bool = False,
    progress: Callable[[int], None] | None = None,
) -> Pushed:
    """Upload a run's current episodes to Braintrust, and then link the run. A second push makes no duplicates.

    Args:
        registry: An open registry.
        run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.
        project: The project's name. By default, `BRAINTRUST_PROJECT`.
        name: The name for a new experiment. By default, the name of the run's experiment.
        force: Whether to replace a link to another experiment.
        progress: A function that is called with the number of rows so far.

    Raises:
        NotFoundError: No run matches.
        InputError: No project is named, `BRAINTRUST_API_KEY` is not set, or the run has no episodes.
        BraintrustError: Braintrust could not be reached, or did not accept every row.

    Example:
        print(push_braintrust(registry, "latest", project="Sums").rows)
    """
    project = project_to_push_to(project)
    record = registry.get_run(run)
    if not record.episodes:
        raise InputError(f"The run {record.id} has no episodes, so nothing was pushed.")
    client, name = Client(), (name or "").strip() or record.experiment
    try:
        experiment, is_new = _own_experiment(client, record, project, name, force=force)
    except BraintrustError as error:
        raise error.adding("No row was sent, and the local run is unchanged.") from None

    upload = Upload(client, experiment, progress)
    episodes = unscorable = 0

    def rows() -> Iterator[Row]:
        nonlocal episodes, unscorable
        for episode in registry.iter_episodes(record.id):
            episodes += 1
            unscorable += not is_score(episode.reward)
            yield from episode_rows(record, episode, client.secrets)

    try:
        upload.send(rows())
        written = upload.accepted
        if not is_new:
            upload.send(_removals(registry, record))
        if upload.refused:
            raise BraintrustError(f"Braintrust refused {upload.refused:,} of the rows; first {upload.first_refused}.")
        link = client.link_to(experiment)
    except BraintrustError as error:
        raise error.adding(
            f"The push to the experiment {experiment.name!r} is incomplete (rows accepted: {upload.accepted:,}), and "
            "the local run is unchanged. Another push completes it, without duplicates."
        ) from None
    linked = save_link(registry.store, record.id, link.model_copy(update={"requested_name": name}), force=force)
    _warn(record, unscorable, upload.shortened)
    return Pushed(linked.run, linked.changed, linked.file, episodes, written)


def _own_experiment(client: Client, run: Run, project: str, name: str, *, force: bool) -> tuple[Experiment, bool]:
    """Return the experiment that an earlier push of this run made, or else create one, and whether it is new."""
    # Not `ensure_new`: a retry after a lost answer would make a second experiment. These names are ours to repeat.
    free = [name, f"{name}-{run.id[-8:]}", f"{name}-{run.id}"]
    for found in client.projects(project):
        for experiment in client.experiments(found):
            if experiment.meta(PUSHED_KEY) == run.id:
                ours = BraintrustLink(
                    experiment_id=experiment.id, experiment_name=experiment.name, project_name=project
                )
                check_replaceable(run, ours, force=force)
                return experiment, False
            free = [candidate for candidate in free if candidate != experiment.name]
    check_replaceable(run, None, force=force)
    created = client.ensure_project(project)
    for candidate in free:
        experiment = client.ensure_experiment(created, candidate, _description(run))
        if experiment.meta(PUSHED_KEY) == run.id:  # someone else may have taken the name meanwhile
            return experiment, True
    raise BraintrustError(f"Other experiments have the name {name!r} and its variants. Choose another with --name.")


def _description(run: Run) -> dict[str, Any]:
    labels = {"experiment", "model", "models", "provider", "environment", "env", "kind", "versions", "parent_run_id"}
    fields: dict[str, Any] = {
        "metadata": {RUN_KEY: run.id, PUSHED_KEY: run.id} | run.model_dump(include=labels, exclude_none=True),
        "tags": [name if value is None else f"{name}={value}" for name, value in run.tags.items()],
    }
    return fields | ({"repo_info": {"commit": run.git_commit, "dirty": run.git_dirty}} if run.git_commit else {})


def _removals(registry: ReadWriter, run: Run) -> Iterator[Row]:
    """Yield deletions for the rows of superseded attempts, which an earlier push may have sent."""
    for fields in episode_fields(registry.store, run.id, superseded=True):
        yield from ({"id": row_id, "_object_delete": True} for row_id in row_ids(Episode.from_dict(fields)))


def _warn(run: Run, unscorable: int, shortened: int) -> None:
    if unscorable:
        logger.warning(
            "Episodes whose reward is not between 0 and 1: %d. Braintrust takes those as metrics at most, so its "
            "mean of the score `reward` leaves them out.",
            unscorable,
        )
    if shortened:
        logger.warning("Rows that were too large for Braintrust, and went with their middle left out: %d.", shortened)
    if run.status == "running":
        logger.warning("The run %s is still running. Push it again when it has ended.", run.id)
