"""Give tasks their ids and hashes: the task of one episode, or all tasks of one source."""

from typing import Any

from ...layout.scratch import Scratch
from ..errors import InputError
from ..records import Episode, Task, task_hash

TaskLike = Task | str | int | dict[str, Any]


class TaskIds:
    """Names the tasks of one source, given in the source's own order."""

    def __init__(self) -> None:
        self._seen = Scratch[int]()

    def assign(self, task: Task) -> bool:
        """Fill in the task's hash and id. False if it has an id of its own that an earlier task has too."""
        task.hash = task.hash or task_hash(task.messages(), task.answer)
        name = task.id or task.hash or ""
        count = self._seen[name] = (self._seen.get(name) or 0) + 1
        if task.id:
            return count == 1
        task.id = name if count == 1 or not name else f"{name}-{count}"
        return True


def identify_task(episode: Episode, given: TaskLike | None = None) -> Task:
    """Return the episode's task, with its id and hash filled in."""
    named = [episode.task] if given is None else [Task.from_dict(given), episode.task]
    named += [trace.task for trace in episode.traces if trace.task]
    task = _fullest(named) if len(named) > 1 else episode.task
    if not task.hash:
        prompt = task.messages() if task.prompt else episode.traces[0].prompt() if episode.traces else []
        task.hash = task_hash(prompt, task.answer)
    if not task.id:
        if not task.hash:
            raise InputError(
                "The episode has no task: give it a task id, a prompt, or a trace with a user message."
            ).at("task")
        task.id = task.hash
    return task


def _fullest(named: list[Task]) -> Task:
    """Of several mentions of one task, return the one that says most, with the id that any of them has."""
    ids = list(dict.fromkeys(task.id for task in named if task.id))
    if len(ids) > 1:
        raise InputError(f"One episode names two tasks, {ids[0]!r} and {ids[1]!r}. It was not recorded.").at("task")
    task = next((task for task in named if task.prompt is not None or task.answer is not None), None)
    task = task or next((task for task in named if task.id or task.hash or task.data), None)
    task = task or next((task for task in named if task.source or task.system_prompt), named[0])
    task.id = ids[0] if ids else ""
    return task
