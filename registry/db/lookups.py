"""Look up many keys in one statement whose text never changes."""

from collections.abc import Callable, Iterable
from typing import Any

import orjson
import sqlalchemy as sa

_KEYS = sa.bindparam("keys", type_=sa.Text())
_EACH_KEY = {
    "sqlite": sa.func.json_each(_KEYS),
    "postgresql": sa.func.json_array_elements_text(sa.cast(sa.cast(_KEYS, sa.Text()), sa.JSON())),
}


class Lookup:
    """One search of an index for each key. Given a list after IN, Postgres may read a whole run instead."""

    def __init__(self, value_of: Callable[[sa.ColumnElement[Any]], "sa.Select[Any]"]) -> None:
        """`value_of` selects at most one value for a key, which is text."""
        self._queries: dict[str, sa.Executable] = {}
        for dialect, each in _EACH_KEY.items():
            key = each.table_valued("value").c.value
            self._queries[dialect] = sa.select(key, value_of(key).scalar_subquery())

    def find(self, connection: sa.Connection, keys: Iterable[str], **parameters: Any) -> dict[str, Any]:
        """The value of each key that has one."""
        if not (wanted := list(keys)):
            return {}
        query = self._queries[connection.dialect.name]
        found = connection.execute(query, {"keys": orjson.dumps(wanted).decode(), **parameters}).all()
        return {key: value for key, value in found if value is not None}
