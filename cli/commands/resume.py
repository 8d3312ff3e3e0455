"""`runs resume`."""

import typer

from ..options import ArtifactsOption, DbOption, JsonOption, RootOption, RunArgument
from ..settings import settings_of


def resume(
    ctx: typer.Context,
    run: RunArgument,
    as_json: JsonOption = False,
    root: RootOption = None,
    db: DbOption = None,
    artifacts: ArtifactsOption = None,
) -> None:
    """Finish a run: do its missing rollouts and retry those that failed.

    Settings default to the run's own. Those that affect results cannot be changed.
    """
    from ...registry import Registry
    from ...runner.operations.resuming import resume_run
    from ..render.progress import Display
    from ..running import run_and_report

    settings = settings_of(ctx)
    display = Display(settings.get("rich"))
    with Registry.open(root, db, artifacts=artifacts) as registry:
        raise typer.Exit(run_and_report(ctx, registry, display, lambda: resume_run(registry, run, settings, display)))
