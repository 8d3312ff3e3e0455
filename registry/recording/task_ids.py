"""Give tasks their ids and hashes: the task of one episode, or all tasks of one source."""

from typing import Any

from ...layout.scratch import Scratch
from ..errors import InputError
from ..records import Fields, Task, content_of, hash_of_contents, in_stored_order, prompt_of, task_hash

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


def identify_task(episode: Fields, given: TaskLike | None = None) -> Fields:
    """Return the task of an episode in its plain form, with the task's id and hash filled in."""
    task, traces = episode["task"], episode["traces"]
    named = [task] if given is None else [Task.from_dict(given).to_dict(), task]
    for trace in traces:
        if "task" in trace:
            named.append(trace["task"])
    if len(named) > 1:
        task = _fullest(named)
    if not task.get("hash"):
        task["hash"] = hash_of_contents(_user_contents(task, traces), task.get("answer"))
    if not task["id"]:
        if not task["hash"]:
            reason = "The episode has no task: give it a task id, a prompt, or a trace with a user message."
            raise InputError(reason).at("task")
        task["id"] = task["hash"]
    return in_stored_order(Task, task)


def _user_contents(task: Fields, traces: list[Fields]) -> list[Any]:
    """Return the content of each user message in the task's prompt, or else in the first trace's prompt."""
    if not (prompt := task.get("prompt")):
        prompt = prompt_of(traces[0]["messages"]) if traces else []
    elif isinstance(prompt, str):
        return [prompt]
    asked = [message for message in prompt if message["role"] == "user"]
    if task["id"]:
        return [message.get("content") for message in asked]
    # The hash becomes the id, so it must also tell apart questions that stand in Gemini's `parts`.
    return list(map(content_of, asked))


def _fullest(named: list[Fields]) -> Fields:
    """Of several mentions of one task, return the mention that says most, with the id that any of them has."""
    ids = list(dict.fromkeys(task["id"] for task in named if task["id"]))
    if len(ids) > 1:
        raise InputError(f"One episode names two tasks, {ids[0]!r} and {ids[1]!r}. It was not recorded.").at("task")
    task = next((task for task in named if task.get("prompt") is not None or task.get("answer") is not None), None)
    task = task or next((task for task in named if task["id"] or task.get("hash") or task.get("data")), None)
    task = task or next((task for task in named if task.get("source") or task.get("system_prompt")), named[0])
    return task | {"id": ids[0] if ids else ""}
