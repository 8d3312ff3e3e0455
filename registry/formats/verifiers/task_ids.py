"""Tell apart the tasks of a results file that hash alike or share an id, by their order in the source."""

import json
from itertools import count, groupby

from ....layout.scratch import ScratchDatabase
from ....layout.values import as_dict
from ...records import Task
from .values import digest

NO_TASK = "unknown-task"
"""The task id of a 0.3.0 episode that failed before any agent ran, and so names no task."""
GIVEN_ID = "given_id"
"""Where a task's source keeps its own id, if another task has that too."""

# `name` is a task's own id, else its hash, as JSON. `place` tells apart the tasks with one name.
# A row of `tasks` has the `line` of the file, or the `id` of a stored task.
_TABLES = """
    create table tasks (line, id, name, is_own, place, position, fingerprint, has_old_id);
    create index tasks_by_line on tasks (line);
    create index tasks_by_name on tasks (name, is_own, line);
    create table ids (name, is_own, place, id, primary key (name, is_own, place)) without rowid;
    create index ids_by_id on ids (id);
"""
_UNNAMED = """
    select name, is_own, place from tasks where (name, is_own, place) not in (select name, is_own, place from ids)
    group by name, is_own, place order by name, is_own,
    case when is_own then min(position) when typeof(place) = 'integer' then place else min(line) end, min(line)
"""
_TAKEN = "select 1 from ids where id = ?1 union all select 1 from tasks where name = ?1 and is_own and ?1 != ?2"


def position_of(task: Task) -> int | str | None:
    """Return where the task stands in its dataset, if verifiers says."""
    source = task.source or {}
    given = next((source[name] for name in ("example_id", "idx", "id") if source.get(name) is not None), None)
    return given if given is None or (type(given) is int and given.bit_length() < 63) else ascii(given)


class TaskIds:
    def __init__(self) -> None:
        self._db = ScratchDatabase(_TABLES)

    def add(self, line: int, task: Task) -> None:
        if task.id or task.hash:
            self._add(line, task, task.id)

    def _add(self, line: int | None, task: Task, own_id: str) -> None:
        position, fingerprint = position_of(task), digest(task.hash, task.system_prompt, task.data)
        place = fingerprint if position is None else digest(task.hash, position) if own_id else position
        named = (line, json.dumps(task.id), json.dumps(own_id or task.hash), bool(own_id))
        has_old_id = not own_id and "id" in (task.source or {})
        self._db.run(
            "insert into tasks values (?, ?, ?, ?, ?, ?, ?, ?)", *named, place, position, fingerprint, has_old_id
        )

    def add_stored(self, task: Task) -> None:
        """Note a task of the run that the file joins, which keeps its id."""
        self._add(None, task, as_dict(task.source).get(GIVEN_ID, task.id))
        if task.hash and task.id.startswith(task.hash):
            self._add(None, task, "")

    def settle(self) -> int:
        """Give each task its id: its name, with -2, -3 and so on for later ones. Count the own ids that got one."""
        # Until October 2025, `id` could be that of another example, and then only the content tells tasks apart.
        if self._db.run(
            "select 1 from tasks where has_old_id group by position having count(distinct fingerprint) > 1"
        ):
            self._db.run("update tasks set place = fingerprint where not is_own")
        self._db.run("insert or ignore into ids select name, is_own, place, id from tasks where line is null")
        suffixed = 0
        for (name, is_own), alike in groupby(self._db.rows(_UNNAMED), key=lambda row: row[:2]):
            ids = (name if number == 1 else json.dumps(f"{json.loads(name)}-{number}") for number in count(1))
            for _, _, place in alike:
                free = next(task_id for task_id in ids if not self._db.run(_TAKEN, task_id, name))
                self._db.run("insert into ids values (?, ?, ?, ?)", name, is_own, place, free)
                suffixed += is_own and free != name
        return suffixed

    def assign(self, line: int, task: Task) -> None:
        found = self._db.run("select ids.id from tasks join ids using (name, is_own, place) where line = ?", line)
        task_id = json.loads(found) if found else task.id or NO_TASK
        if task.id and task.id != task_id:
            task.source = (task.source or {}) | {GIVEN_ID: task.id}
        task.id = task_id
