"""`runs scan`."""

import shlex
import time
from typing import TYPE_CHECKING, Annotated

import typer

from ...layout.numbers import dollars, percent
from .. import filters
from ..options import DbOption, JsonOption, RootOption, RunArgument, store_flags
from ..render import output
from ..render.output import count
from ..settings import settings_of

if TYPE_CHECKING:
    from ...runner.scanning import ScanReport

_LINE_SECONDS = 5.0


def scan(
    ctx: typer.Context,
    run: RunArgument,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The label that holds the answers.")],
    question: Annotated[str, typer.Option("--question", metavar="TEXT", help="What to ask of each transcript.")],
    choices: Annotated[str, typer.Option("--choices", metavar="A,B", help="The answers that it may give.")] = "yes,no",
    where: filters.Where = None,
    limit: Annotated[int | None, typer.Option("--limit", "-n", min=1, help="Only the first so many episodes.")] = None,
    max_characters: Annotated[int, typer.Option(help="A longer transcript is cut to fit.")] = 200_000,
    replace: Annotated[bool, typer.Option("--replace", help="Withdraw an earlier scan's labels first.")] = False,
    as_json: JsonOption = False,
    root: RootOption = None,
    db: DbOption = None,
) -> None:
    """Have a model read each transcript and answer a question. The answers become labels."""
    from ...registry import Registry
    from ...runner.scanning import Question, scan_run
    from ..render.progress import Display
    from ..running import run_until_stopped

    asked, settings = Question(question, tuple(map(str.strip, choices.split(",")))), settings_of(ctx)
    seen: list[ScanReport] = []
    shown_at = time.monotonic()

    def observe(report: "ScanReport") -> None:
        nonlocal shown_at
        seen[:] = [report]
        if time.monotonic() > shown_at + _LINE_SECONDS:
            shown_at = time.monotonic()
            output.note(_counts(report))

    with Registry.open(root, db) as registry:
        flags = store_flags(registry, root, db)
        stopped_by = run_until_stopped(
            lambda: scan_run(
                *(registry, run, name, asked, settings),
                where=where,
                limit=limit,
                max_characters=max_characters,
                replace=replace,
                observer=observe,
            ),
            Display(rich=False),
        )
    for report in seen:
        report.stopped = "It was interrupted." if stopped_by else report.stopped
        output.json(vars(report)) if as_json else _print(report, flags)
        _warn(report)
    has_failed = any(report.stopped or (report.failed and not report.answers) for report in seen)
    raise typer.Exit(128 + stopped_by if stopped_by else int(has_failed))


def _counts(report: "ScanReport") -> str:
    others = {"had it already": report.kept, "failed": report.failed, "with no messages": report.empty}
    parts = [f"{report.labelled:,} labelled", *(f"{amount:,} {what}" for what, amount in others.items() if amount)]
    parts += [count(report.tokens, "token")] if report.tokens else []
    return ", ".join([*parts, dollars(report.cost)] if report.cost else parts)


def _print(report: "ScanReport", flags: list[str]) -> None:
    from ..render.tables import print_fields

    output.heading(f"{report.name}, model-labelled by {report.model}: {_counts(report)}")
    total = report.answers.total()
    print_fields({answer: f"{amount:,} ({percent(amount / total)})" for answer, amount in report.answers.most_common()})
    if total:
        command = ["runs", "show", report.run_id, "--by", f"label.{report.name}", *flags]
        output.note(f"To set the answers beside the reward: {shlex.join(command)}")


def _warn(report: "ScanReport") -> None:
    if report.cut:
        cut = count(report.cut, "transcript")
        output.note(
            f"warning: {cut} had to be cut to fit, so the model may have missed something. See --max-characters."
        )
    if report.with_media:
        output.note(
            f"warning: the model was not shown the images or files in {count(report.with_media, 'transcript')}."
        )
    for cause, amount in report.failures.most_common(3):
        output.note(f"{count(amount, 'episode')} got no label: {cause}")
    if report.stopped:
        output.note(f"stopped: {report.stopped}")
    if report.stopped or report.failed:
        output.note("The same command goes on with the episodes that have no label.")
