"""`--dry-run`: what an eval would send first. It calls nobody, needs no key and stores nothing."""

import json
import re
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from ...layout.errors import InputError
from ...registry.records import Secrets, Task
from ..config.model import EvalConfig, resolved
from ..engines import open_engine
from ..native import Given
from ..scheduling.plan import planned_tasks
from ..verifiers import VerifiersEngine

_TASKS_SHOWN = 3
_BASE64 = re.compile(r"[A-Za-z0-9+/]{1000,}")


@dataclass
class Preview:
    model: str | None
    taskset: str | None
    scorer: str | None
    """None where the taskset has rewards of its own."""
    args: dict[str, Any]
    tasks: int
    rollouts: int
    requests: list[dict[str, Any]]
    """Each with its `task_id`, `url` and `body`."""
    note: str | None

    def text(self) -> str:
        lines = [
            f"Dry run of {self.taskset} on {self.model}. No model was called, and nothing was stored.",
            f"Tasks: {self.tasks:,}" + (f", with {self.rollouts} rollouts each" if self.rollouts > 1 else ""),
            f"Scorer: {self.scorer or 'the rewards of the taskset'}",
        ]
        if others := {name: value for name, value in self.args.items() if name != "scorer"}:
            lines.append(f"Arguments: {json.dumps(others, ensure_ascii=False, default=str)}")
        lines += [self.note] if self.note else []
        for request in self.requests:
            body = json.dumps(request["body"], indent=2, ensure_ascii=False, default=str)
            where = f"POST {request['url']}" if request["url"] else "to the built-in model"
            shortened = _BASE64.sub(lambda found: f"{found[0][:40]}... ({len(found[0]):,} characters)", body)
            lines += ["", f"Task {request['task_id']}: {where}", shortened]
        return "\n".join(lines if self.requests else [*lines, "The first tasks call no model."])


async def preview(config: EvalConfig, taskset: Given | None = None) -> Preview:
    """Check the eval as a run would, and return the first request of each of its first tasks."""
    # Headers are not shown, and may name a key's variable that is not set.
    config, secrets = resolved(config.model_copy(update={"dry_run": True, "headers": {}})), Secrets()
    async with aclosing(await open_engine(config, secrets, taskset)) as engine:
        engine.settle()
        first, count = list[Task](), 0
        async for task in planned_tasks(engine, config):
            count += 1
            first += [task] if count <= _TASKS_SHOWN else []
        if not count:
            raise InputError(f"{engine.env.id} has no tasks. Nothing was run.")
        requests = [
            secrets.clean_record({"task_id": task.id, "url": request.url, "body": request.body})
            for task in first
            for request in await engine.first_requests(task)
        ]
    args, note = secrets.clean_config(engine.env.args), None
    if isinstance(engine, VerifiersEngine):
        note = "The environment was not played, so the tools and messages that it would add are not shown."
    return Preview(config.model, engine.env.id, args.get("scorer"), args, count, config.num_rollouts, requests, note)
