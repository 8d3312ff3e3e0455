"""`runs rescore`."""

import shlex

import typer

from ..options import DbOption, JsonOption, RootOption, RunArgument
from ..render import output
from ..settings import settings_of


def rescore(
    ctx: typer.Context, run: RunArgument, as_json: JsonOption = False, root: RootOption = None, db: DbOption = None
) -> None:
    """Score a run's stored traces again, as a new run. The policy is not called."""
    from ...registry import Registry
    from ...runner.operations.rescoring import rescore_run
    from ..render.progress import Display
    from ..running import run_and_report, store_flags

    settings = settings_of(ctx)
    display = Display(settings.get("rich"))
    with Registry.open(root, db) as registry:
        code = run_and_report(ctx, registry, display, lambda: rescore_run(registry, run, settings, display))
        for new in display.runs if code == 0 else ():
            command = ["runs", "compare", str(new.rescores), new.id, *store_flags(registry, root, db)]
            output.note(f"To see what changed: {shlex.join(command)}")
    raise typer.Exit(code)
