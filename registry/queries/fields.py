"""The fields by which episodes are sliced and filtered, and conditions such as `data.topic=geometry`."""

import difflib
import json
import operator
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import sqlalchemy as sa

from ..db import (
    episode_rows,
    field_rows,
    label_rows,
    run_rows,
    text_column,
)
from ..db.texts import PROMPT_KEY, prompt_keys
from ..errors import InputError
from ..records import CORRECTED_REWARD, value_number
from .review import IS_NEWEST_LABEL

Column = sa.ColumnElement[Any]
FieldValue = str | float | bool | None
Where = str | Iterable[str] | None
"""Conditions as `--where` takes them."""

_episode = episode_rows.c
_NUMBERS = ("step", "rollout", "reward", "seconds")
_TEXTS = ("env_id", "model", "task_id", "task_hash", "group_id", "status", "error", "prompt")
_SHORT_NAMES = {"env": "env_id", "task": "task_id", "group": "group_id"}
_PLAIN = (*_SHORT_NAMES, *_TEXTS, *_NUMBERS)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r'\s*("(?:[^"\\]|\\.)*"|[^=<>]+?)\s*(!=|<=|>=|==|=|<|>)(.*)', re.DOTALL)
_FLAGS = {True: ("true", "True", "TRUE"), False: ("false", "False", "FALSE")}
_WHOLE = 1e15  # below this, a whole float is written with ".0" and is exact


def _of_episode(table: sa.Table, part: str, *conditions: Column) -> Column:
    own = table.c.run == _episode.run, table.c.episode == _episode.episode
    query = sa.select(table.c[part]).where(*own, *conditions).correlate(episode_rows)
    return query.limit(1).scalar_subquery()


def _stored(name: str, part: str) -> Column:
    """Select the `value` or the `number` of a label, or of a key of the data or the info."""
    if name.startswith("label."):
        return _of_episode(label_rows, part, label_rows.c.name == name.removeprefix("label."), IS_NEWEST_LABEL)
    return _of_episode(field_rows, part, field_rows.c.name == name)


def field_column(name: str, *, reviewed: bool = False) -> Column:
    """Select a field for a row of `episode_rows`. With `reviewed`, a corrected grade counts, even after an error.

    The field `prompt` comes as a `PROMPT_KEY`.
    """
    if name not in _PLAIN:
        return _stored(name, "value")
    if name == "prompt":
        return PROMPT_KEY
    if reviewed and name == "reward":
        return sa.func.coalesce(_stored(f"label.{CORRECTED_REWARD}", "number"), _episode.reward)
    if reviewed and name == "status":
        return sa.case((_stored(f"label.{CORRECTED_REWARD}", "number").is_not(None), "ok"), else_=_episode.status)
    return _episode[_SHORT_NAMES.get(name, name)]


def field_value(name: str, stored: Any) -> FieldValue:
    """Return what a `field_column` holds as a value. 1 and 1.0 are one, but 3.10 stays text, and empty text is None."""
    if stored is None or stored == "":
        return None
    if name in _PLAIN:
        return stored + 0 if name in _NUMBERS else stored
    if (number := value_number(stored)) is None:
        return next((flag for flag, spellings in _FLAGS.items() if stored in spellings), stored)
    if stored == str(int(number)) and abs(number) < _WHOLE:
        return int(number)
    if stored == str(number):
        return int(number) if number.is_integer() and abs(number) < _WHOLE else number
    return stored


def _spellings(name: str, text: str) -> Sequence[str]:
    """Return every text by which a `field_column` may hold this value."""
    if name == "prompt":
        return prompt_keys(text)
    value = field_value(name, text)
    if isinstance(value, bool):
        return _FLAGS[value]
    return (str(value), f"{value}.0", *["-0.0"] * (value == 0)) if isinstance(value, int) else (text,)


def _unquoted(text: str) -> str:
    if text.startswith('"'):
        with suppress(ValueError):
            return json.loads(text)
    return text


@dataclass(frozen=True)
class Condition:
    field: str
    comparison: str
    value: str
    """Empty for an episode that lacks the field."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _CONDITION.fullmatch(text)):
            raise InputError(f"{text!r} is not a condition. Write FIELD=VALUE, or use one of != < <= > >=.")
        name, value = (text_column(_unquoted(part.strip())) for part in (found[1], found[3]))
        comparison = "=" if found[2] == "==" else found[2]
        if comparison in _ORDERINGS and name in _PLAIN and name not in _NUMBERS:
            raise InputError(f"{name} is text, so it takes = or !=, not {comparison}.")
        if (comparison in _ORDERINGS or (name in _NUMBERS and value)) and value_number(value) is None:
            raise InputError(f"The condition {text!r} needs a number, such as 3 or 0.5, after the {comparison}.")
        return cls(name, comparison, value)

    @classmethod
    def of_slice(cls, field: str, value: FieldValue) -> Self:
        return cls(field, "=", "" if value is None else value if isinstance(value, str) else json.dumps(value))

    def __str__(self) -> str:
        """Return text that `parse` reads back."""

        def quoted(text: str, unsafe: str) -> str:
            return json.dumps(text, ensure_ascii=False) if text != text.strip() or re.search(unsafe, text) else text

        return quoted(self.field, '[=<>!"]') + self.comparison + quoted(self.value, '^[="]')

    def sql(self, *, reviewed: bool = False) -> Column:
        """Build the condition on `episode_rows`. `!=` takes all that `=` leaves."""
        name, column = self.field, field_column(self.field, reviewed=reviewed)
        if compare := _ORDERINGS.get(self.comparison):
            return compare(column if name in _NUMBERS else _stored(name, "number"), self._number())
        if name in _NUMBERS:
            is_equal = column.is_not(None) & (column == self._number()) if self.value else column.is_(None)
        else:
            is_equal = sa.func.coalesce(column, "").in_(_spellings(name, self.value))
        return is_equal if self.comparison == "=" else ~is_equal

    def _number(self) -> Column:
        return sa.literal(float(self.value), sa.Double[float]())


def parse_conditions(where: Where) -> tuple[Condition, ...]:
    return tuple(map(Condition.parse, [where] if isinstance(where, str) else where or ()))


def field_names(connection: sa.Connection, runs: Any) -> list[str]:
    """Return the `data.`, `info.` and `label.` fields of the runs whose keys `runs` lists or selects."""
    stored, labels = (
        connection.scalars(sa.select(table.c.name).where(table.c.run.in_(runs)).distinct()).all()
        for table in (field_rows, label_rows)
    )
    return sorted([*stored, *(f"label.{name}" for name in labels)])


def offered_fields(connection: sa.Connection, run_ids: Sequence[str]) -> list[str]:
    """Return the fields that are worth slicing these runs by."""
    runs = sa.select(run_rows.c.run).where(run_rows.c.id.in_(run_ids))
    has_steps = sa.select(_episode.run).where(_episode.run.in_(runs), _episode.step.is_not(None)).limit(1)
    step = ["step"] if connection.scalar(has_steps) is not None else []
    return [*step, *field_names(connection, runs), "model", "env", "task", "status"]


def check_fields(connection: sa.Connection, runs: Any, names: Iterable[str]) -> None:
    """Refuse a field that none of the `runs` has."""
    for name in names:
        if name.startswith(("data.", "info.", "label.")):
            table = label_rows if name.startswith("label.") else field_rows
            found = sa.select(table.c.run).where(table.c.run.in_(runs), table.c.name == name.removeprefix("label."))
            if connection.scalar(found.limit(1)) is not None:
                continue
        if name not in _PLAIN:
            raise InputError(f"No episode here has a field {name!r}. {_advice(name, field_names(connection, runs))}")


def _advice(name: str, stored: Sequence[str]) -> str:
    def key(name: str) -> str:  # the prefix would make all names look alike
        return re.sub(r"^(data|info|label)s?\.", "", name).casefold()

    known = [*stored, *_PLAIN]
    close = difflib.get_close_matches(key(name), {key(other) for other in known})
    near = [other for other in known if key(other) in close or other.startswith(f"{name}.")]
    if near := near or difflib.get_close_matches(name, known, cutoff=0.85):
        return f"Did you mean {' or '.join(near[:5])}?"
    some = [*stored[:20], *["..."] * (len(stored) > 20), "env", "model", "task", "status", "step"]
    return f"A field is data.KEY, info.KEY, label.NAME or a column. There are: {', '.join(some)}."
