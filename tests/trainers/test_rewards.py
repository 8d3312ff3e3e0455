"""The wrapper around reward functions, called as TRL calls it. `test_trl.py` has the real trainers."""

import asyncio
import inspect
from functools import partial
from types import SimpleNamespace

import pytest

from runreg.registry import InputError
from runreg.registry.trainers.rewards import RewardFunctions
from runreg.registry.trainers.rollouts import Sampling, StepNumbers, groups_of


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def batch(**arguments):
    texts = {"prompts": ["2+2?"] * 2, "completions": ["4", "5"], "completion_ids": [[7, 0], [7, 7]]}
    return texts | {"trainer_state": SimpleNamespace(global_step=0), "log_extra": print} | arguments


def constant(value, completions, **_):
    return [value] * len(completions)


def wrap(*functions):
    events = []
    return RewardFunctions(functions, partial(events.append, "scored"), partial(events.append, "failed")), events


def episodes_of(rewards, weights=None):
    (group,) = groups_of(rewards.take(), Sampling(2, rewards.weights(weights), most_tokens=2, stop_tokens={0}))
    return group


def test_the_scores_of_all_functions_land_on_one_episode_with_their_weights():
    def mutating(completions, **_):
        completions[0] = "changed"
        return (reward for reward in (float("nan"), 3))

    rewards, events = wrap(mutating, partial(constant, None), partial(constant, 1))
    arguments = batch(solution=["4", "4"], level=[1, 1])

    results = [function(**arguments) for function in rewards.wrapped]

    first, second = episodes_of(rewards, [2, 1, 0.5])
    assert (results[1:], events, rewards.take()) == ([[None, None], [1, 1]], ["scored"], [])
    assert [function.__name__ for function in rewards.wrapped] == ["mutating", "constant", "constant"]
    assert first.traces[0].rewards == {"mutating": None, "constant": None, "constant-2": 1}
    assert (first.reward, second.reward, first.traces[0].messages[-1].text) == (0.5, 6.5, "4")
    assert (first.task.id, first.task.answer, first.task.data) == (second.task.id, "4", {"level": 1})
    assert (first.traces[0].is_truncated, second.traces[0].is_truncated) == (False, True)


def test_an_async_function_stays_async_and_a_rollout_that_nothing_scores_has_no_reward():
    class Judge:
        async def __call__(self, **_):
            return [None, 1.0]

    rewards, events = wrap(Judge())
    (judge,) = rewards.wrapped
    assert inspect.iscoroutinefunction(judge)
    assert (asyncio.run(judge(**batch())), events) == ([None, 1.0], [])
    assert [episode.reward for episode in episodes_of(rewards)] == [None, 1]


def test_a_conversation_keeps_its_examples_and_tool_calls_apart_from_the_answer():
    prompt = [say("user", "1+1?"), say("assistant", "2"), say("user", "2+2?")]
    call = {"type": "function", "function": {"name": "add", "arguments": {"a": 2}}}
    turns = [say("assistant", "", tool_calls=[call]), say("tool", "4", name="add"), say("assistant", "4")]
    rewards, _ = wrap(partial(constant, 1))
    rewards.wrapped[0](**batch(prompts=[prompt] * 2, completions=[turns] * 2, id=[7, 7]))

    episode, _ = episodes_of(rewards)

    (trace,) = episode.traces
    assert (episode.task.id, len(trace.prompt()), trace.turns, trace.usage) == ("7", 3, 2, None)
    assert trace.messages[3].tool_calls[0].arguments == '{"a":2}'


@pytest.mark.parametrize(
    ("others", "arguments"),
    [(["lab/reward-model"], {}), ([], {"environments": [SimpleNamespace(get_reward=float)] * 2})],
)
def test_a_part_of_the_reward_does_not_pass_for_the_whole(others, arguments):
    rewards, _ = wrap(partial(constant, 1), *others)
    rewards.wrapped[0](**batch(**arguments))
    episode, _ = episodes_of(rewards)
    assert (rewards.wrapped[1:], episode.reward, episode.traces[0].metrics) == (others, None, {"constant": 1})


def test_a_function_that_fails_leaves_its_batch_as_errors():
    rewards, events = wrap(lambda **_: [1])
    with pytest.raises(InputError, match="1 rewards for 2 rollouts"):
        rewards.wrapped[0](**batch())
    failures = [(episode.reward, episode.traces[0].error.stage) for episode in episodes_of(rewards)]
    assert (events, failures) == (["failed"], [(None, "scoring")] * 2)


def test_a_batch_that_ctrl_c_leaves_half_scored_is_errors():
    def judge(**_):
        raise KeyboardInterrupt

    (rewards, _), arguments = wrap(partial(constant, 0.1), judge), batch()
    rewards.wrapped[0](**arguments)
    with pytest.raises(KeyboardInterrupt):
        rewards.wrapped[1](**arguments)
    assert [episode.traces[0].error.stage for episode in episodes_of(rewards)] == ["scoring"] * 2


def test_weights_for_functions_that_were_not_wrapped_are_refused():
    with pytest.raises(InputError, match="Wrap them all"):
        wrap(constant)[0].weights([1, 2])


def test_a_task_that_comes_twice_in_a_step_goes_on_counting():
    rewards, _ = wrap(partial(constant, 1))
    numbers, placed = StepNumbers(), []
    for step in (1, 1, 2):
        rewards.wrapped[0](**batch())
        for episode in episodes_of(rewards):
            numbers.place(episode, step)
            placed.append((episode.step, episode.rollout))
    assert placed == [(1, 0), (1, 1), (1, 2), (1, 3), (2, 0), (2, 1)]
