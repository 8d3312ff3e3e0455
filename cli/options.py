"""Arguments and options that several commands share."""

from typing import Annotated

import typer

RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's id, a unique start or end of one, its directory, or `latest`.")
]
RootOption = Annotated[
    str | None,
    typer.Option("--root", metavar="DIR", help="The store's root. Default: RUNS_ROOT, else ./.trajectories."),
]
DbOption = Annotated[
    str | None,
    typer.Option("--db", metavar="URL", help="The database. Default: RUNS_DATABASE_URL, else SQLite inside the root."),
]
ArtifactsOption = Annotated[
    str | None,
    typer.Option(
        "--artifacts",
        metavar="URL",
        help="Keep attachments in s3://BUCKET/PREFIX from now on. Default: RUNS_ARTIFACTS.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]

PassThreshold = Annotated[
    float, typer.Option("--pass-threshold", metavar="X", help="The lowest reward that counts as a pass.")
]
ExperimentFilter = Annotated[str | None, typer.Option("--experiment", "-e", help="Only this experiment.")]
ModelFilter = Annotated[str | None, typer.Option("--model", "-m", help="Only runs of this model.")]
EnvFilter = Annotated[str | None, typer.Option("--env", help="Only this environment id.")]
StatusFilter = Annotated[
    str | None, typer.Option("--status", help="running, completed, failed, interrupted or crashed.")
]
TagFilter = Annotated[
    list[str] | None, typer.Option("--tag", metavar="NAME[=VALUE]", help="Only runs with this tag. Repeatable.")
]
SinceFilter = Annotated[
    str | None, typer.Option("--since", metavar="WHEN", help="An age such as 12h or 7d, or a date in UTC.")
]
