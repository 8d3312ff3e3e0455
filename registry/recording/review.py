"""Label episodes and exclude tasks."""

import getpass
import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from ..db import text_column
from ..errors import InputError, NotFoundError
from ..queries import envs_of_task, excluded_tasks, load_run, run_of_episode
from ..records import Exclusion, Label, Secrets
from ..store import Store
from .journal import Exclusions, Labels


def default_author() -> str:
    try:
        return os.environ.get("RUNS_AUTHOR", "").strip() or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        raise InputError("This user has no name. Nothing was changed. Set RUNS_AUTHOR, or give --author.") from None


def add_labels(store: Store, labels: Iterable[dict[str, Any]], secrets: Secrets | None = None) -> list[Label]:
    """Store labels, given as the fields of `Label`, with one commit for each run that they touch. Return them."""
    secrets = secrets or Secrets()
    added = [Label.from_dict(secrets.clean_record(Label.from_dict(fields).to_dict())) for fields in labels]
    by_run: defaultdict[str, list[Label]] = defaultdict(list)
    with store.read() as connection:
        for label in added:
            by_run[run_of_episode(connection, label.episode_id)].append(label)
        runs = [load_run(connection, run_id) for run_id in by_run]
    for run in runs:
        Labels(store.database, store.root_named(run.root_id), run).add(by_run[run.id])
    return added


def exclude_task(store: Store, task_id: str, env: str | None, fields: dict[str, Any]) -> Exclusion:
    """Store an exclusion with these further fields. `env` may be None where only one environment has the task."""
    with store.read() as connection:
        excluded = [env_id for env_id, other in excluded_tasks(connection) if other == text_column(task_id)]
        envs = excluded if fields["withdrawn"] else envs_of_task(connection, task_id)
    named = ", ".join(env_id or "'' (none)" for env_id in envs)
    if env is None and len(envs) > 1:
        raise InputError(f"The task {task_id!r} is in several environments: {named}. Choose one with --env.")
    env_id = envs[0] if env is None and envs else text_column(env) or None
    if env_id not in envs:
        state = "is not excluded" if fields["withdrawn"] else "is in no run"
        place, advice = f" of {env!r}" * (env is not None), f" It is in: {named}." * bool(envs)
        raise NotFoundError(f"The task {task_id!r}{place} {state}. Nothing was changed.{advice}")
    exclusion = Exclusion.from_dict(Secrets().clean_record(fields) | {"task_id": task_id, "env_id": env_id})
    store.create()
    Exclusions(store.database, store.root, store.root_id).add([exclusion])
    return exclusion
