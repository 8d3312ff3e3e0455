"""Make a table's row from a record."""

import hashlib
from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from .types import BIG, NAME, REAL, TEXT, TIME, count_column, real_column, text_column, time_column

if TYPE_CHECKING:
    from ..records import Run

Row = tuple[Any, ...]

_SET_BY_COMMIT = ("run", "episode", "rollout")
_CONVERTERS: dict[object, Callable[[Any], Any]] = {
    NAME: text_column,
    TEXT: text_column,
    BIG: count_column,
    REAL: real_column,
    TIME: time_column,
}


@cache
def _columns(table: sa.Table) -> tuple[Callable[[Any], Any], list[tuple[int, Callable[[Any], Any]]]]:
    """Return what picks a table's values from a dict, and the position and converter of each that needs one."""
    columns = [column for column in table.c if column.name not in _SET_BY_COMMIT]
    converters = [(at, _CONVERTERS[column.type]) for at, column in enumerate(columns) if column.type in _CONVERTERS]
    return itemgetter(*(str(column.name) for column in columns)), converters


def row_of(table: sa.Table, record: object | None, **values: Any) -> Row:
    """Give each column the value of its name, else the record's field of its name, in a form that it can hold."""
    pick, converters = _columns(table)
    row = list(pick(values if record is None else record.__dict__ | values))
    for at, convert in converters:
        if row[at] is not None:
            row[at] = convert(row[at])
    return tuple(row)


def slot_of(run: "Run", task_id: str, model: str | None, step: int | None, env_id: str | None) -> int:
    """Hash what an episode's rollouts are numbered under: its task, model, step and environment. Frozen: rows hold it.

    The environment counts only where the run names none, and not in a run of format 1.
    """
    name = f"{len(task_id)} {task_id}{model or ''}"
    if env_id is not None and (run.env.id is not None or run.format_version == 1):
        env_id = None
    if env_id is not None or step is not None:
        name = f"step {step} env {len(env_id or '')} {env_id or ''}{name}"
    return int.from_bytes(hashlib.blake2b(name.encode("utf-8", "surrogatepass"), digest_size=8).digest(), signed=True)
