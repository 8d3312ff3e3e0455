"""`runs backup`."""

import signal
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from ... import registry as api
from ..options import DbOption, JsonOption, RootOption
from ..render import output
from ..render.output import count


def backup(
    path: Annotated[str, typer.Argument(help="A new directory for a whole store, or FILE.db for the database alone.")],
    as_json: JsonOption = False,
    root: RootOption = None,
    db: DbOption = None,
) -> None:
    """Take a consistent copy, also while runs are being written."""
    from ...registry.store import Store

    # As an exception, SIGTERM lets the backup remove its working copy.
    earlier_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        # `Registry.open` would upgrade the store, and a backup is the way back from an upgrade.
        with api.Registry(Store.locate(root, db)) as registry:
            done = api.backup(registry, path)
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
    if as_json:
        output.json(asdict(done))
    else:
        output.line(f"Copied {count(done.runs, 'run')} with {count(done.episodes, 'episode')} to {done.path}.")
    if done.runs_without_files:
        output.note(f"The attachments of {count(len(done.runs_without_files), 'run')} stay on other hosts.")
    for missing in done.missing:
        output.note(f"error: {missing}")
    raise typer.Exit(1 if done.missing else 0)
