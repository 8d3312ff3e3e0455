"""`runs archive`."""

from dataclasses import asdict
from typing import Annotated

import typer

from ... import registry as api
from ..options import DbOption, JsonOption, RootOption
from ..render import output
from ..render.output import size


def archive(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Runs that have ended.")],
    undo: Annotated[bool, typer.Option("--undo", help="Give them their plain rows and files again.")] = False,
    as_json: JsonOption = False,
    root: RootOption = None,
    db: DbOption = None,
) -> None:
    """Compress the records and files of runs. Commands still read them, but their text leaves SQL."""
    with api.Registry.open(root, db) as registry:
        done = api.archive_runs(registry, *runs, undo=undo)
    if as_json:
        output.json([asdict(each) for each in done])
        return
    for each in done:
        before, after = (size(usage.records + (usage.files or 0)) for usage in (each.before, each.after))
        if not each.after.episodes:
            output.line(f"{each.after.run_id} has no episodes to compress.")
        elif before == after and each.before.archived == each.after.archived:
            output.line(f"{each.after.run_id} is {'not archived' if undo else 'archived already'}, and takes {after}.")
        else:
            output.line(f"{'Unarchived' if undo else 'Archived'} {each.after.run_id}: from {before} to {after}.")
