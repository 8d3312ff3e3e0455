"""Keep a v1 task from running the model's code on this machine, unless the user chose that runtime."""

import dis
import importlib
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

from .link import Refusal

vf: Any = importlib.import_module("verifiers.v1")


def _takes_runtime(function: Any) -> bool:
    return "runtime" in inspect.signature(function).parameters


def _uses_runtime(method: Any) -> bool:
    """For the hooks whose signature has `runtime` whether they need it or not."""
    if not _takes_runtime(method):
        return False
    if (code := getattr(inspect.unwrap(method), "__code__", None)) is None:
        return True
    named = (step.argval for step in dis.get_instructions(code))
    return any("runtime" in (name if isinstance(name, tuple) else (name,)) for name in named)


def _runtime_user(kind: Any, rewards: Iterable[Any], metrics: Iterable[Any], judges: Iterable[Any] = ()) -> str | None:
    """Name what is given the runtime after the model has answered, if anything is."""
    hooks = {name: getattr(kind, name) for name in ("finalize", "score")}
    found = [
        *(f"The reward {reward.__name__!r}" for reward in rewards if _takes_runtime(reward)),
        *(f"The metric {metric.__name__!r}" for metric in metrics if _takes_runtime(metric)),
        *(f"The judge {judge.reward_name!r}" for judge in judges if _takes_runtime(judge.score)),
        *(
            f"The {name}()"
            for name, hook in hooks.items()
            if hook is not getattr(vf.Task, name) and _uses_runtime(hook)
        ),
    ]
    return f"{found[0]} of {kind.__name__} takes `runtime`" if found else None


def _marked(kind: Any, mark: str) -> list[Any]:
    return [function for _, function in inspect.getmembers(kind, inspect.isfunction) if hasattr(function, mark)]


class RuntimeGuard:
    """Refuses what it can read from the tasks and from `run()` at once, and the rest just before an agent starts."""

    def __init__(self, env: Any, seats: list[str], unchosen: list[str]) -> None:
        """The `unchosen` among the agents would run on this machine, though the user did not say so."""
        self.refusal: str | None = None
        self._env, self._seats, self._unchosen = env, seats, unchosen
        self._users: dict[tuple[Any, str], str | None] = {}
        try:
            self._source = inspect.getsource(env.run)
        except (OSError, TypeError):
            self._source = ""
        self._players = self._seats_that(r"(?:run|interaction)\(\s*(?:task\s*=\s*)?task\b")

    def _seats_that(self, call: str) -> list[str]:
        return [seat for seat in self._seats if re.search(rf"\.{seat}\.{call}", self._source)]

    def check_run(self) -> None:
        """Check the runtimes that the environment's `run()` opens, and the tasks that it makes."""
        self._refuse(f"{type(self._env).__name__}.run() opens a runtime", self._seats_that(r"provision\("))
        run = inspect.unwrap(self._env.run.__func__)
        others = [seat for seat in self._seats if seat not in self._players]
        for name in dict.fromkeys(re.findall(r"\b(\w+)(?:\.\w+)?\(", self._source)):
            if isinstance(kind := run.__globals__.get(name), type) and issubclass(kind, vf.Task):
                user = _runtime_user(kind, _marked(kind, "reward"), _marked(kind, "metric"))
                self._refuse(user, self._seats_that(rf"(?:run|interaction)\(\s*{name}\b") or others or self._seats)

    def check_task(self, task: Any) -> None:
        """Check one of the taskset's tasks. Where `run()` does not show which agent plays it, any may."""
        if self._unchosen and "defer_scoring" not in self._source:
            self._refuse(self._user(task), self._players or self._seats)

    def watch(self, agents: Any) -> None:
        """Have each of an episode's agents check the task that it is given."""
        for seat in self._unchosen:
            agent = getattr(agents, seat)
            # No public hook of verifiers sees a rollout's task together with the runtime that the rollout borrows.
            agent._rollout_params = self._checking(seat, agent._rollout_params)  # noqa: SLF001

    def _checking(self, seat: str, prepare: Callable[..., Any]) -> Callable[..., Any]:
        def checked(task: Any, borrowed: Any, *more: Any) -> Any:
            is_here = borrowed is None or borrowed.config.type == "subprocess"
            if is_here and not getattr(task, "scoring_deferred", False):
                self._refuse(self._user(task), [seat])
            return prepare(task, borrowed, *more)

        return checked

    def _user(self, task: Any) -> str | None:
        kind, config = task.__class__, task.config
        if (key := (kind, repr((config.rewards, config.metrics, config.judges)))) not in self._users:
            self._users[key] = _runtime_user(kind, task.hooks("reward"), task.hooks("metric"), task.plugged_judges())
        return self._users[key]

    def _refuse(self, cause: str | None, seats: list[str]) -> None:
        if cause and (flags := [f"--env.{seat}.runtime.type" for seat in seats if seat in self._unchosen]):
            self.refusal = (
                f"{cause}, where it may run the model's code. Choose one with {' and '.join(flags)}: docker, or "
                "prime for a hosted sandbox. `subprocess` runs that code on this machine."
            )
            raise Refusal(self.refusal)
