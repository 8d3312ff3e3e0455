"""Link a run to a Braintrust experiment that exists."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from pydantic.alias_generators import to_camel

from ..catalog import RunName, linked_runs
from ..errors import ConflictError, InputError
from ..recording import ReadWriter
from ..records import BraintrustLink, Run, Secrets
from ..store import Store
from .client import RUN_KEY, Client, Experiment, setting
from .find import UUID, look_up, names_run, search
from .models import model_clash
from .saving import Linked, MatchedBy, organization_of, remove_link, save_link, stored_run
from .transport import BraintrustError
from .urls import Page

_SUMMARY_FIELDS = ("experiment_id", "experiment_name", "experiment_url", "project_id", "project_name", "project_url")
logger = logging.getLogger(__name__)


def link_braintrust(
    registry: ReadWriter,
    run: RunName,
    *,
    id: str | None = None,
    url: str | None = None,
    project: str | None = None,
    name: str | None = None,
    force: bool = False,
    offline: bool = False,
    backlink: bool = False,
    remove: bool = False,
) -> Linked:
    """Link a run to the Braintrust experiment that is named, or else to the experiment with the run's id or name.

    Args:
        registry: An open registry.
        run: A run's id or any other RUN argument of the command line, a `Run`, a `LiveRun` or a row of `list_runs`.
        id: The experiment's id.
        url: The address of the experiment's page.
        project: The name of the project to look in.
        name: The experiment's name.
        force: Whether to replace a link to another experiment.
        offline: Whether to store the given values without asking Braintrust.
        backlink: Whether to write the run's id into the experiment's metadata.
        remove: Whether to withdraw the run's link.

    Raises:
        NotFoundError: No run matches.
        ConflictError: The run or the experiment is linked otherwise, or an experiment that matches by name alone names
            another model.
        InputError: The arguments are empty or do not go together, or `BRAINTRUST_API_KEY` is needed and not set.
        BraintrustError: Braintrust could not be reached, or refused a request.

    Example:
        print(link_braintrust(registry, "latest", project="Sums", name="nightly").run.braintrust_url)
    """
    for flag, value in {"id": id, "url": url, "project": project, "name": name}.items():
        if value is not None and not value.strip():  # an unset shell variable must not turn into a search
            raise InputError(f"--{flag} is empty. Nothing was changed.")
    if offline and backlink:
        raise InputError("--backlink writes to Braintrust, so it cannot go with --offline. Nothing was changed.")
    if remove and (id or url or project or name or backlink):
        raise InputError("--remove withdraws whichever link the run has, and takes only the run. Nothing was changed.")
    record = registry.get_run(run)
    if remove:
        return remove_link(registry.store, record.id)
    page = Page.parse(url) if url else None
    given = _given(page, id, project, name, offline=offline)
    if offline:
        if given is None:
            raise InputError("--offline needs --id, --url, or --project and --name. Nothing was changed.")
        return save_link(registry.store, record.id, _without_secrets(given), force=force)

    # A run that is linked needs no search, which by now may find several.
    known = None if force else record.braintrust
    wanted = given or (known if known and project in (None, known.project_name) else None)
    client = Client(organization_of(wanted) if wanted and not wanted.verified else None)
    try:
        experiment = look_up(client, wanted) if wanted else search(client, record, project)
        link = client.link_to(experiment)
    except BraintrustError as error:
        raise error.adding("Nothing was changed.") from None
    if given:
        _agree("project", given.project_name, link.project_name)
        _agree("name", given.experiment_name, link.experiment_name)
    matched_by = _matched_by(record, experiment, wanted, is_given=given is not None)
    others = tuple(
        item for item in linked_runs(registry.store, experiment.id, link.experiment_url) if item != record.id
    )
    clash = model_clash(experiment, record)
    if clash and matched_by == "name" and record.braintrust_id != experiment.id:
        created = f", created {experiment.created[:10]}," if experiment.created else ""
        taken = f" Runs already linked to it: {', '.join(others)}." if others else ""
        command = f"runs link-braintrust {record.id} --id {experiment.id}" + " --force" * bool(record.braintrust)
        raise ConflictError(
            f"The Braintrust experiment {experiment.name!r}{created} matches by name alone, but it {clash}.{taken} "
            f"Nothing was changed. To link it on purpose: {command}"
        )
    if backlink and not force and experiment.meta(RUN_KEY) not in (None, record.id):
        raise ConflictError(
            f"The experiment {experiment.name!r} links back to the run {experiment.meta(RUN_KEY)}. "
            "Nothing was changed. Leave out --backlink, or replace that id with --force."
        )
    linked = save_link(registry.store, record.id, link, force=force)
    if clash:
        logger.warning("The linked experiment %r %s.", experiment.name, clash)
    if backlink and experiment.meta(RUN_KEY) != record.id:
        try:
            client.add_metadata(experiment, {RUN_KEY: record.id})
        except BraintrustError as error:
            raise error.adding("The run is linked, but the experiment does not link back. Try again.") from None
    return replace(linked, matched_by=matched_by, experiment_created=experiment.created, other_runs=others)


def _matched_by(run: Run, experiment: Experiment, wanted: BraintrustLink | None, *, is_given: bool) -> MatchedBy:
    if wanted and (wanted.experiment_id or wanted.experiment_url):
        return "link" if not is_given else "id" if wanted.experiment_id else "url"
    # `--name` is no surer than a search: Braintrust leaves a name with the first experiment that took it.
    return "run_id" if names_run(experiment, run) else "name"


def _agree(what: str, first: str | None, second: str | None) -> str | None:
    """Return whichever value is given. Raises InputError if both are, and differ."""
    if first and second and first != second:
        raise InputError(f"The experiment's {what} cannot be both {first!r} and {second!r}. Nothing was changed.")
    return first or second


def _given(
    page: Page | None, id: str | None, project: str | None, name: str | None, *, offline: bool
) -> BraintrustLink | None:
    """Combine the arguments into an unverified link. None if they name no experiment."""
    id = id and id.strip()
    id = id.lower() if id and UUID.fullmatch(id) else id
    if page:
        id, project = _agree("id", id, page.id), _agree("project", project, page.project)
        name = _agree("name", name, page.name)
        if not (page.id or page.name or (offline and (id or name))):
            raise InputError(
                "That URL is not an experiment's, which looks like https://HOST/app/ORG/p/PROJECT/experiments/NAME. "
                "Nothing was changed."
            )
    if not id and not name:
        return None
    if not id and not (project := project or setting("PROJECT")):
        raise InputError("--name needs --project or BRAINTRUST_PROJECT: a name is unique only within its project.")
    return BraintrustLink(
        experiment_id=id,
        experiment_name=name,
        experiment_url=page and page.url,
        project_name=project,
        project_url=page and page.project_url,
    )


def _without_secrets(link: BraintrustLink) -> BraintrustLink:
    return BraintrustLink.from_dict(Secrets().clean_record(link.to_dict()))


def _field(source: object, name: str) -> object:
    """Read an attribute or a key, in Python's or JavaScript's spelling."""
    for spelling in (name, to_camel(name)):
        if isinstance(source, Mapping):
            value = cast(Mapping[str, object], source).get(spelling)
        else:
            value = getattr(source, spelling, None)
        if value is not None:
            return value
    return None


def link_summary(store: Store, run_id: str, summary: object, *, force: bool = False) -> Run:
    """Link to the experiment in what `Eval()` returned, or in its `summary`, from either SDK. Makes no request."""
    inner = _field(summary, "summary") or summary
    fields = {name: str(value) for name in _SUMMARY_FIELDS if (value := _field(inner, name))}
    if "experiment_id" in fields:
        link = BraintrustLink.from_dict(fields | {"verified": True})
        return save_link(store, run_id, _without_secrets(link), force=force).run
    if "experiment_name" not in fields:
        raise InputError(
            f"This {type(summary).__name__} names no Braintrust experiment. Nothing was changed. "
            "Pass what `Eval()` returned, after awaiting it if it is async."
        )
    # Not an error: a harness that also runs without Braintrust would have its run end as failed.
    logger.warning("The run %s was not linked: its summary has no experiment id, so `Eval()` sent nothing.", run_id)
    return stored_run(store, run_id)
