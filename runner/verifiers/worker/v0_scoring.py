"""Note on each state what a v0 rubric keeps to itself: its weights, and the exceptions that it scores as 0."""

import functools
import inspect
from typing import Any

from .link import describe

ERRORS = "scoring_errors"
WEIGHTS = "reward_weights"


def watch(rubric_class: Any) -> None:
    """Wrap every reward function. It patches the class, since rubrics nest and a group routes to its members'."""
    # verifiers catches a reward function's exception inside these two methods, and has no public hook that sees it.
    call_one = rubric_class._call_individual_reward_func  # noqa: SLF001
    call_group = rubric_class._call_group_reward_func  # noqa: SLF001

    async def for_one(rubric: Any, func: Any, state: Any) -> Any:
        return await call_one(rubric, _watched(rubric, func, [state], is_group=False), state)

    async def for_group(rubric: Any, func: Any, states: list[Any]) -> Any:
        return await call_group(rubric, _watched(rubric, func, states, is_group=True), states)

    rubric_class._call_individual_reward_func = for_one  # noqa: SLF001 (no public hook, as above)
    rubric_class._call_group_reward_func = for_group  # noqa: SLF001 (no public hook, as above)


def keep_transcripts(rubric: Any) -> None:
    """Catch what a rubric raises outside its reward functions, which would lose the group's rollouts."""
    score_group = rubric.score_group

    async def noting(states: list[Any]) -> None:
        try:
            await score_group(states)
        except Exception as error:
            note(states, type(rubric).__name__, error)

    rubric.score_group = noting


def _watched(rubric: Any, func: Any, states: list[Any], *, is_group: bool) -> Any:
    name = getattr(func, "__name__", type(func).__name__)
    for known, weight in zip(rubric.funcs, rubric.weights, strict=False):
        if known is func:
            for state in states:
                state.setdefault(WEIGHTS, {})[name] = float(weight)

    @functools.wraps(func)  # the rubric chooses the arguments by the signature
    async def watched(**arguments: Any) -> Any:
        try:
            result = func(**arguments)
            result = await result if inspect.isawaitable(result) else result
            scores = [float(score) for score in result] if is_group else [float(result)]
            if len(scores) < len(states):
                raise ValueError(f"It gave {len(scores)} scores for {len(states)} rollouts.")
        except Exception as error:
            note(states, name, error)
            scores = [0.0] * len(states)
        return scores if is_group else scores[0]

    return watched


def note(states: list[Any], name: str, error: Exception) -> None:
    fault = describe(error)
    for state in states:
        state.setdefault(ERRORS, []).append(
            {"name": name} | {key: fault[key] for key in ("type", "message", "traceback")}
        )
