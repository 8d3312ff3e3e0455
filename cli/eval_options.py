"""Flags that `runs eval` and `runs resume` share. None means that the flag was not given."""

from typing import Annotated

import typer

Models = Annotated[list[str] | None, typer.Option("--model", "-m", help="The model. Each -m gives one run.")]
BaseUrl = Annotated[
    str | None,
    typer.Option(
        "--base-url", "--api-base-url", "-b", metavar="URL", help="The endpoint. Default: OPENAI_BASE_URL, else OpenAI."
    ),
]
KeyVariable = Annotated[
    str | None,
    typer.Option(
        "--api-key-var", "-k", metavar="NAME", help="The variable that holds the key. Default: OPENAI_API_KEY."
    ),
]
NumTasks = Annotated[
    int | None, typer.Option("--num-tasks", "--num-examples", "-n", help="How many tasks. Default: all.")
]
NumRollouts = Annotated[
    int | None,
    typer.Option("--num-rollouts", "--rollouts-per-example", "-r", help="Rollouts of each task. Default: 1."),
]
MaxConcurrent = Annotated[int | None, typer.Option("--max-concurrent", "-c", help="Rollouts at once. Default: 32.")]
MaxRetries = Annotated[int | None, typer.Option(help="Retries of one model call. Default: 3.")]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="For one try at a call, or a hung verifiers worker. Default: 600."),
]
Stream = Annotated[bool | None, typer.Option("--stream/--no-stream", help="Stream the replies. Default: no.")]
Seed = Annotated[int | None, typer.Option(help="Of the shuffle. Default: 0.")]
MaxCost = Annotated[float | None, typer.Option(metavar="DOLLARS", help="Stop, resumably, at this cost.")]
MaxTotalTokens = Annotated[int | None, typer.Option(help="Stop, resumably, at this many tokens.")]
Python = Annotated[
    str | None, typer.Option(metavar="PATH", help="The interpreter that has verifiers. Default: this one.")
]
Install = Annotated[bool | None, typer.Option("--install", help="Install a hub environment that is missing.")]
Executor = Annotated[str | None, typer.Option(metavar="local|ray", help="Where rollouts run. Default: local.")]
RayAddress = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="The Ray cluster. Default: RAY_ADDRESS, else one is started here.")
]
Rich = Annotated[str | None, typer.Option(metavar="BOOL", help="Show a live progress bar. Default: in a terminal.")]
