"""A rescore keeps the scores of an episode whose scored text has lost a secret, since they cannot be given again."""

import logging
from typing import Any

from ...registry.records import SCORES_KEPT, Episode, Task, holds_marker

log = logging.getLogger("runreg")


def may_read_marker(task: Task, episode: Episode) -> bool:
    """Whether a marker stands anywhere that a user's reward may read. Errors, settings and headers do not count."""
    read: list[Any] = [task.model_dump(exclude={"source"}), episode.result]
    for record in (episode, *episode.traces):
        read.append({name: value for name, value in record.info.items() if not name.lower().endswith("headers")})
    read += [message.to_dict() for trace in episode.traces for message in trace.messages]
    return holds_marker(read)


def as_new_episode(old: Episode) -> Episode:
    """Return a stored episode as it stands, but without its ids, for the run that rescores it."""
    unstamped = {"id": "", "run": None, "env": None}
    traces = [trace.model_copy(update=unstamped | {"episode_id": "", "task": None}) for trace in old.traces]
    fresh: dict[str, Any] = {"revision": 1, "dir": None, "group_id": None, "supersedes": None}
    return old.model_copy(update=unstamped | fresh | {"source": {"rescored_episode_id": old.id}, "traces": traces})


class KeptScores:
    """Copies the episodes that one rescore cannot score, and tells the user how many there were."""

    def __init__(self) -> None:
        self._count = 0

    def copy(self, old: Episode) -> Episode:
        self._count += 1
        episode = as_new_episode(old)
        episode.source = (episode.source or {}) | {SCORES_KEPT: True}
        return episode

    def report(self) -> None:
        if self._count:
            log.warning(
                "%d of the episodes keep the scores that they had, since a secret was taken out of the text to score.",
                self._count,
            )
