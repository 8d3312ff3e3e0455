"""`runs import`."""

from typing import Annotated, Any

import typer

from ... import registry as api
from ..options import ArtifactsOption, DbOption, JsonOption, RootOption
from ..render import output
from ..render.output import count
from ..render.run_table import print_runs

_MOST_PROBLEMS = 50


def _for_tables(about: str, metavar: str = "NAME") -> Any:
    return typer.Option(help=about, metavar=metavar, rich_help_panel="With --format table")


def importing(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Directories to search, or single files.")],
    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read only this format. By default each file's content decides.")
    ] = None,
    task_column: Annotated[str | None, _for_tables("Default: task_id, task, id or the like.")] = None,
    model_column: Annotated[str | None, _for_tables("Default: model or the like.")] = None,
    reward_column: Annotated[str | None, _for_tables("Default: reward, score, correct or the like.")] = None,
    prompt_column: Annotated[str | None, _for_tables("Default: prompt, question, input or messages.")] = None,
    reply_column: Annotated[str | None, _for_tables("Default: reply, response, output or the like.")] = None,
    answer_column: Annotated[str | None, _for_tables("Default: target, answer or expected.")] = None,
    model: Annotated[str | None, _for_tables("For the rows that name none.")] = None,
    experiment: Annotated[str | None, _for_tables("Default: the file's name.")] = None,
    encoding: Annotated[str | None, _for_tables("Default: detected.")] = None,
    delimiter: Annotated[str | None, _for_tables("Default: detected.", "TEXT")] = None,
    columns: Annotated[str | None, _for_tables("The columns of a file that has no header.", "A,B")] = None,
    sheet: Annotated[str | None, _for_tables("For a workbook. Default: the one with results.")] = None,
    as_json: JsonOption = False,
    root: RootOption = None,
    db: DbOption = None,
    artifacts: ArtifactsOption = None,
) -> None:
    """Import the results of other eval tools, or runs from another runreg store."""
    from ...registry.analysis import check_source
    from ...registry.catalog import list_runs
    from ..render.source_figures import note_source_figures

    table: dict[str, Any] = {
        "task_column": task_column,
        "model_column": model_column,
        "reward_column": reward_column,
        "prompt_column": prompt_column,
        "reply_column": reply_column,
        "answer_column": answer_column,
        "model": model,
        "experiment": experiment,
        "encoding": encoding,
        "delimiter": delimiter,
        "sheet": sheet,
        "columns": columns and columns.split(","),
    }
    is_table = (format or "").lower() == "table"
    if not is_table and (given := next((name for name, value in table.items() if value is not None), None)):
        raise api.InputError(f"--{given.replace('_', '-')} goes with --format table. Nothing was imported.")
    with api.Registry.open(root, db, artifacts=artifacts) as registry:
        if is_table:
            from ...runner import import_table

            report = import_table(registry, *paths, **table)
        else:
            report = api.import_paths(registry, *paths, format=format)
        rows = list_runs(registry.store, ids=[run.id for run in report.runs])
        reported = {row["id"]: check_source(registry, row["id"]) for row in rows}
    if as_json:
        output.json(rows)
    elif rows:
        print_runs(rows)
    added, amended = sum(run.added for run in report.runs), sum(run.amended for run in report.runs)
    output.note(
        f"Imported {count(added, 'new episode')} in {count(len(rows), 'run')}"
        + (f", and late scores for {count(amended, 'episode')}." if amended else ".")
    )
    for run in report.runs:
        if run.demoted:
            output.note(f"{run.id}: demoted {count(run.demoted, 'trace')} on another model to not trainable.")
    for run_id, figures in reported.items():
        note_source_figures(run_id, figures)
    for note in report.notes:
        output.note(note)
    for problem in report.problems[:_MOST_PROBLEMS]:
        output.note(f"error: {problem}")
    if report.problems:
        output.note(f"{count(len(report.problems), 'problem')}. Everything else was imported.")
        raise typer.Exit(1)
