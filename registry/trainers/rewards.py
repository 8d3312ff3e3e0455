"""Wrap TRL's reward functions, and join their scores for each rollout."""

import inspect
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from functools import partial
from math import isnan
from typing import Any

from ..errors import InputError
from ..records import Failure
from .rollouts import Rollout, rollouts_in


def _unwrapped(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func  # pyright: ignore[reportUnknownVariableType, reportUnknownMemberType]
    return function  # pyright: ignore[reportUnknownVariableType]


def _name(function: Any) -> str:
    """Return the name under which TRL logs a reward function."""
    inner: object = _unwrapped(function)
    return getattr(inner, "__name__", type(inner).__name__)


def _is_async(function: Any) -> bool:
    inner = _unwrapped(function)
    return inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(inner.__call__)


def _is_reward_model(function: object) -> bool:
    """TRL takes a model, or its name, for a reward model, and calls it with tokens."""
    return isinstance(function, str) or hasattr(function, "state_dict")


class RewardFunctions:
    """TRL calls each reward function with the same batch: first the plain functions, then the async ones together.

    `on_scored` is called once a batch has all its scores, and `on_failed` when a function raises, both only on the
    trainer's own thread. The async functions run on another, so a batch with such functions waits for `take`.
    """

    def __init__(self, functions: Sequence[Any], on_scored: Callable[[], None], on_failed: Callable[[], None]) -> None:
        self._on_scored, self._on_failed = on_scored, on_failed
        self._size = len(functions)
        self._names: dict[int, str] = {}
        taken = Counter[str]()
        for position, function in enumerate(functions):
            if not _is_reward_model(function):
                taken[name := _name(function)] += 1
                self._names[position] = name if taken[name] == 1 else f"{name}-{taken[name]}"
        if not self._names:
            raise InputError("Give at least one reward function. A reward model alone shows no rollout to a wrapper.")
        self.logged_names = set(taken)
        self.has_reward_model = len(self._names) < len(functions)
        self.wrapped = [
            self._wrap(each, self._names[at]) if at in self._names else each for at, each in enumerate(functions)
        ]
        self._completions: object = None
        self._batch: list[Rollout] = []
        self._scored = 0

    def weights(self, given: Sequence[float] | None) -> dict[str, float]:
        """Name the trainer's `reward_weights`, which go by position."""
        if given is not None and len(given) != self._size:
            raise InputError(
                f"The trainer has {len(given)} reward weights, but {self._size} reward functions were wrapped. "
                "Wrap them all in one call, in the order of the weights."
            )
        return {name: float(given[at]) for at, name in self._names.items() if given[at] != 1} if given else {}

    def take(self) -> list[Rollout]:
        """Return the rollouts that have not been taken yet."""
        batch, self._batch, self._completions = self._batch, [], None
        if self._scored < len(self._names):  # as after Ctrl-C: the sum of some rewards must not pass for the whole
            cut_short = Failure(type="Unfinished", message="A reward function did not end.", stage="scoring")
            for rollout in batch:
                rollout.error = rollout.error or cut_short
        return batch

    def _wrap(self, function: Any, name: str) -> Any:
        def wrapper(**arguments: Any) -> list[Any]:
            try:
                with self._scoring(name, arguments) as rewards:
                    rewards.extend(function(**arguments))
            except BaseException:
                self._on_failed()
                raise
            if self._scored == len(self._names):
                self._on_scored()
            return rewards

        async def async_wrapper(**arguments: Any) -> list[Any]:
            with self._scoring(name, arguments) as rewards:
                rewards.extend(await function(**arguments))
            return rewards

        chosen = async_wrapper if _is_async(function) else wrapper
        chosen.__name__ = _name(function)
        return chosen

    @contextmanager
    def _scoring(self, name: str, arguments: dict[str, Any]) -> Generator[list[Any]]:
        """Give a list for the function's rewards, and then note them, or the function's error, on the rollouts."""
        if arguments["completions"] is not self._completions:
            self._batch, self._completions, self._scored = rollouts_in(arguments), arguments["completions"], 0
            for rollout in self._batch:
                rollout.scores = dict.fromkeys(self._names.values())
                rollout.has_whole_reward &= not self.has_reward_model
        batch, rewards = self._batch, list[Any]()
        try:
            yield rewards
            if len(rewards) != len(batch):
                raise InputError(f"The reward function {name} gave {len(rewards)} rewards for {len(batch)} rollouts.")
            for rollout, score in zip(batch, _scores(rewards), strict=True):
                rollout.scores[name] = score
        except Exception as error:
            for rollout in batch:
                rollout.error = Failure(type=type(error).__name__, message=str(error), stage="scoring")
            raise
        self._scored += 1


def _scores(rewards: Iterable[Any]) -> list[float | None]:
    """TRL takes None and NaN alike for a reward that does not apply."""
    return [None if reward is None or isnan(reward) else float(reward) for reward in rewards]
