"""Tabulate an experiment's means by fields. Each column is ranked as a leaderboard is."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from operator import itemgetter

from ...layout.names import natural_key
from ..db import text_column
from ..errors import InputError
from ..queries import Condition, ExperimentRun, Reader, experiment_runs, narrowed
from ..queries.sequences import Texts, cells_at
from ..records import value_number, value_text
from .copies import Copies, note_on_copies
from .estimates import clustered_interval, mean, mean_of_means
from .experiment import PooledModel, Source, pool_by_model
from .joins import shared_rows
from .outcomes import Tasks, differ
from .parts import note_on_unfinished
from .rankings import rank_models
from .report_cells import Key, Pool, Share, gather, key_of, settle_scoring, values_of
from .report_types import Report, ReportCell, ReportEpisode, ReportSetting, values_name
from .result import counted, listed
from .scope import Filters, narrowing_notes, read_corrections, split_filters
from .settings import settings_of

MOST_ROWS = 200
"""Every pair of a column's cells is tested, so the time grows with the square of the rows."""
_MOST_NOTES_ON_CELLS = 12
_NOT_SETTINGS = ("tags", "experiment", "model")

_Pools = Mapping[tuple[Key, Key], Pool]


def report(
    registry: Reader,
    experiment: str,
    *,
    rows: str | Sequence[str] | None = None,
    cols: str | Sequence[str] | None = None,
    score: str | None = None,
    where: Filters = None,
    latest: bool = False,
    reviewed: bool = False,
    episodes: int = 0,
) -> Report:
    """Tabulate an experiment's means with their intervals, and mark the best of each column.

    Args:
        registry: An open registry.
        experiment: The experiment's name.
        rows: The fields whose values make the rows, as a list or with commas: "model,tag.prompt". By default the rows
            are a leaderboard's: one for each model and each of its settings.
        cols: The fields whose values make the columns. By default "env".
        score: The name of a reward or a metric to take in place of the reward.
        where: A `RunFilter` on the runs, a condition on the episodes such as "status=ok", or a list of these.
        latest: Whether to take only the newest run of each model and setting in each environment.
        reviewed: Whether to apply corrected grades and leave out excluded tasks.
        episodes: How many episodes to sample from the cells.

    Raises:
        NotFoundError: The experiment has no runs that match.
        InputError: A field, the score or a condition is not valid, or the table would have too many rows.

    Example:
        for cell in report(registry, "sums", rows="model", cols="task").cells:
            print(cell.row, cell.col, cell.mean)
    """
    row_fields, col_fields = _field_names(rows or ()), _field_names("env" if cols is None else cols)
    if cols is None and {"env", "env_id"} & set(row_fields):
        col_fields = ()
    if twice := [name for name, count in Counter(row_fields + col_fields).items() if count > 1]:
        raise InputError(f"{twice[0]} is named twice among the rows and the columns. Name each field once.")
    if episodes < 0:
        raise InputError("The number of episodes cannot be negative.")
    with registry.store.read() as connection:
        of_runs, conditions = split_filters(where)
        found = experiment_runs(connection, experiment, of_runs)
        runs = narrowed(found, conditions, *row_fields, *col_fields, reviewed=reviewed, score=score)
        entries = pool_by_model(runs, of_runs.model, latest=latest, separate=True).models
        pools = _pools(entries, row_fields, col_fields)
        row_keys, col_keys = (_in_order({place[side] for place in pools}) for side in (0, 1))
        if len(row_keys) > MOST_ROWS:
            raise InputError(
                f"The table would have {len(row_keys):,} rows, and a report takes {MOST_ROWS}. Narrow it with --where, "
                "or bin a number, as in step:20."
            )
        cells: dict[tuple[Key, Key], ReportCell] = {}
        notes: list[str] = []
        copies = Copies()
        for col in col_keys:
            column = {row: pools[row, col] for row in row_keys if (row, col) in pools}
            notes += _fill_column(cells, col, column, copies)
        pools = {place: pools[place] for row in row_keys for col in col_keys if (place := (row, col)) in pools}
        used = {share.run.id: share.run for pool in pools.values() for _, _, share in pool.counting}
        by_step = next(("step" for name in row_fields + col_fields if name.partition(":")[0] == "step"), None)
        on_scope = (
            narrowing_notes(runs, by_step or name, is_empty=not pools) for name in (None, *row_fields, *col_fields)
        )
        notes = [
            *_notes_on_cells([cells[place] for place in pools]),
            *_shortened(notes),
            *_notes_on_runs(pools),
            *dict.fromkeys(chain.from_iterable(on_scope)),
            *read_corrections(used.values()).notes(reviewed=reviewed),
            *["Named scores are as they were recorded."] * bool(reviewed and score),
        ]
        return Report(
            experiment=experiment,
            score=score,
            row_fields=row_fields or ("model",),
            col_fields=col_fields,
            rows=tuple(map(values_of, row_keys)),
            cols=tuple(map(values_of, col_keys)),
            cells=tuple(cells[place] for place in pools),
            settings=_settings(row_keys, pools),
            episodes=tuple(islice(_sample(pools), episodes)),
            notes=tuple(notes),
        )


def _field_names(given: str | Sequence[str]) -> tuple[str, ...]:
    names = given.split(",") if isinstance(given, str) else given
    return tuple(text_column(name.strip()) for name in names if name.strip())


def _pools(entries: Sequence[PooledModel], rows: Sequence[str], cols: Sequence[str]) -> _Pools:
    pools: defaultdict[tuple[Key, Key], Pool] = defaultdict(Pool)
    for (at, key), parts in gather(entries, (*rows, *cols)).items():
        entry = entries[at]
        name = f"{entry.model or '(unknown)'} {entry.label}" if entry.label else entry.model
        pools[key[: len(rows)] or key_of([name]), key[len(rows) :]].offered += [(entry, part) for part in parts]
    return dict(pools)


def _in_order(keys: Iterable[Key]) -> list[Key]:
    """Sort by each field in turn: numbers by size, then text, then the lack of a value."""

    def place(value: object) -> tuple[object, ...]:
        number = value_number(text := str(value))
        return value is None, number is None, number or 0, natural_key(text), text

    return sorted(keys, key=lambda key: tuple(map(place, values_of(key))))


def _fill_column(
    cells: dict[tuple[Key, Key], ReportCell], col: Key, column: Mapping[Key, Pool], copies: Copies
) -> list[str]:
    """Add a column's cells, and return the notes on its ranking."""
    scoring = settle_scoring(list(column.values()), copies)
    models = {row: PooledModel(repr(row), {}) for row in column}
    for row, pool in column.items():
        models[row].take(Source(share.run, share.tasks, share.positions) for _, _, share in pool.counting)
    alike = [models[row] for row, pool in column.items() if not pool.scorer_differs and models[row].tasks.scores.filled]
    shared, entries = rank_models(alike) if len(alike) > 1 else ((), ())
    best = {entry.model for entry in entries if entry.rank == 1}
    tied = {entry.model for entry in entries if best & set(entry.tied_with)} - best
    scored = {model.model: model.tasks.scored() for model in models.values()}
    usual = _usual_tasks([scored[model.model] for model in alike or models.values()])
    for row, pool in column.items():
        tasks = models[row].tasks
        interval = clustered_interval(tasks.scores, equal_weights=True)
        own_scoring = "; ".join(sorted({share.scoring.label for _, _, share in pool.counting}))
        differences = list(_task_differences(scored[models[row].model], usual)) if tasks.scores.filled else []
        by_scorer = [f"is scored by {own_scoring} and not by {scoring}"] if pool.scorer_differs else []
        cells[row, col] = ReportCell(
            row=values_of(row),
            col=values_of(col),
            mean=mean_of_means(tasks.scores),
            ci_low=interval.low if interval else None,
            ci_high=interval.high if interval else None,
            tasks=tasks.scores.filled,
            scored=len(tasks.scores.values),
            episodes=sum(tasks.episodes),
            errors=sum(tasks.errors),
            best=models[row].model in best,
            tied=models[row].model in tied,
            tasks_differ=bool(differences),
            scorer_differs=pool.scorer_differs,
            scoring=own_scoring,
            run_ids=tuple(sorted({share.run.id for _, _, share in pool.counting})),
            note=", and ".join(differences + by_scorer) or None,
        )
    within = f"In {values_name(values_of(col))}, " if col else "In the table, "
    if len(alike) > 1 and not shared:
        return [f"{within}no two cells share a scored task, so none is marked."]
    if shared and any(model.tasks.scores.filled != len(shared) for model in alike):
        return [f"{within}the marks rest on the {counted(len(shared), 'task')} that the cells share."]
    return []


def _usual_tasks(cells: Sequence[Tasks]) -> Tasks:
    """Return a column's tasks: those that most of its cells have, and on a tie the most tasks."""
    forms = [((_digest(tasks.keys.env_ids), _digest(tasks.keys.task_ids)), _digest(tasks.contents)) for tasks in cells]
    by_ids, by_content = Counter(ids for ids, _ in forms), Counter(forms)
    merits = [(by_ids[form[0]], len(tasks), by_content[form]) for form, tasks in zip(forms, cells, strict=True)]
    return cells[merits.index(max(merits))]


def _digest(texts: Iterable[str]) -> bytes:
    return hashlib.sha256(Texts(texts).packed().encode(errors="surrogatepass")).digest()


def _task_differences(own: Tasks, usual: Tasks) -> Iterator[str]:
    if own is usual:
        return
    own_rows, usual_rows = shared_rows([own.keys, usual.keys])
    if lacking := len(usual) - len(usual_rows):
        yield f"has no score for {lacking:,} of the column's {counted(len(usual), 'task')}"
    if others := len(own) - len(own_rows):
        yield f"has {counted(others, 'task')} besides the column's"
    if changed := sum(map(differ, cells_at(own.contents, own_rows), cells_at(usual.contents, usual_rows))):
        yield f"has another prompt or answer in {counted(changed, 'task')}"


def _shortened(notes: Sequence[str]) -> list[str]:
    rest = len(notes) - _MOST_NOTES_ON_CELLS
    return [*notes[:_MOST_NOTES_ON_CELLS], *([f"Left out: {counted(rest, 'more note')} like these."] * (rest > 0))]


def _notes_on_cells(cells: Sequence[ReportCell]) -> Iterator[str]:
    yield from _shortened(
        [f"The cell ({values_name(cell.row + cell.col)}) {cell.note}." for cell in cells if cell.note]
    )
    if any(cell.scorer_differs for cell in cells):
        yield "A cell with another scorer is not ranked. `runs rescore` gives its runs the column's scorer."
    if errors := sum(cell.errors for cell in cells):
        yield f"The means leave out {counted(errors, 'episode')} with an error."


def _notes_on_runs(pools: _Pools) -> Iterator[str]:
    shares = {share.run.id: share for pool in pools.values() for _, _, share in pool.counting}
    mixed: set[str] = set()
    left_out: set[str] = set()
    for pool in pools.values():
        entries = [entry for entry, _, _ in pool.counting]
        for entry in entries:
            mixed |= {"model"} if entry.model != entries[0].model else set()
            alike = next(other for other in entries if other.model == entry.model)
            mixed |= {key for key, value in entry.settings.items() if value != alike.settings.get(key)}
        left_out |= {part.first.run.id for _, part in pool.offered} - {
            part.first.run.id for _, part, _ in pool.counting
        }
    if mixed:
        yield f"Some cells pool runs that differ in {listed(sorted(mixed))}. The field setting.NAME parts them."
    if rescores := sum(bool(share.record.rescores) for share in shares.values()):
        yield f"The scores include those of {counted(rescores, 'rescore')}. No rollout counts twice in a cell."
    yield from note_on_copies(sum(pool.copies for pool in pools.values()))
    if left_out:
        yield f"Left out: {counted(len(left_out), 'run')} scored otherwise than the other runs of the same cell."
    if len(extractors := {version for share in shares.values() if (version := share.scoring.extractor)}) > 1:
        yield f"Versions {' and '.join(sorted(extractors))} of the extractor found the answers."
    yield from note_on_unfinished(part for pool in pools.values() for _, part, _ in pool.counting)


def _settings(rows: Sequence[Key], pools: _Pools) -> tuple[ReportSetting, ...]:
    of_rows: dict[Key, dict[str, dict[str, object]]] = {row: {} for row in rows}
    for (row, _), pool in pools.items():
        for _, part, share in pool.counting:
            if share.run.id not in of_rows[row]:
                # A rescore's config lacks the settings with which the model answered.
                of_rows[row][share.run.id] = settings_of(part.first.record) | settings_of(share.record)
    found: list[ReportSetting] = []
    for key in sorted({key for runs in of_rows.values() for settings in runs.values() for key in settings}):
        values = [{_comparable(each.get(key)): each.get(key) for each in runs.values()} for runs in of_rows.values()]
        if key.partition(".")[0] not in _NOT_SETTINGS and len({text for own in values for text in own}) > 1:
            found.append(ReportSetting(key, tuple(tuple(own[text] for text in sorted(own)) for own in values)))
    return tuple(found)


def _comparable(value: object) -> str:
    """Make a temperature of 0 and one of 0.0 the same setting."""
    return value_text(value).removesuffix(".0") if type(value) is float else value_text(value)


def _sample(pools: _Pools) -> Iterator[ReportEpisode]:
    """Yield an episode of each cell in turn, until there are no more."""
    turns = zip_longest(
        *(_sample_of_cell(*place, pools[place], best_first=at % 2 == 1) for at, place in enumerate(pools))
    )
    seen: set[str] = set()
    for episode in chain.from_iterable(turns):
        if episode and episode.episode_id not in seen:
            seen.add(episode.episode_id)
            yield episode


def _sample_of_cell(row: Key, col: Key, pool: Pool, *, best_first: bool) -> Iterator[ReportEpisode]:
    """Yield a rollout of each task, from the worst and the best task inwards, and then the next rollouts."""
    found = [
        ((bool(outcome.values), mean(outcome.values or [0]), key), outcome.episodes, share, number)
        for _, _, share in pool.counting
        for key, outcome, number in zip(share.tasks.keys, share.tasks.outcomes(), share.tasks.numbers, strict=True)
    ]
    found.sort(key=itemgetter(0), reverse=best_first)
    from_both_ends = list(islice(chain.from_iterable(zip(found, reversed(found), strict=True)), len(found)))
    for depth in range(max((episodes for _, episodes, _, _ in found), default=0)):
        for _, episodes, share, number in from_both_ends:
            if depth < episodes:
                for rollout in _rollouts(share, number).rollouts(depth + 1)[depth:]:
                    yield ReportEpisode(values_of(row), values_of(col), rollout.id)


def _rollouts(share: Share, number: int) -> ExperimentRun:
    """Choose the share's episodes of the task that has this number in its run."""
    env_id, task_id = share.run.tasks.keys[number]
    task = Condition("env_id", "=", env_id), Condition("task_id", "=", task_id)
    return replace(share.run, where=(*share.run.where, *task, *share.conditions))
