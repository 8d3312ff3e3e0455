import copy
import json

import pytest
from pydantic import BaseModel, ConfigDict

from runreg.layout.errors import InputError
from runreg.registry import Task, Usage
from runreg.registry.formats.verifiers.convert import v0_episode, v0_task, v1_episode, v1_task
from runreg.registry.formats.verifiers.values import new_task
from runreg.registry.recording import TaskIds

from support.verifiers_samples import MODEL, START, episode, plain_row, row, said, task, trace


class Sdk(BaseModel):
    model_config = ConfigDict(extra="allow")


def step(prompt, reply, finish_reason="stop", **fields):
    usage = {"prompt_tokens": 10 * len(prompt), "completion_tokens": 3, "reasoning_tokens": 0, "total_tokens": 0}
    response = {"id": "r", "model": MODEL, "usage": usage, "message": reply | {"finish_reason": finish_reason}}
    return {"prompt": prompt, "completion": [reply], "response": response, "tokens": None} | fields


def long_row(turns):
    messages, tokens, steps = [said("user", "Question 0?")], [], []
    for turn in range(turns):
        reply, tokens = said("assistant", f"Reply {turn} " * 20), [*tokens, *range(20)]
        ids = {"prompt_ids": tokens, "prompt_mask": [0] * len(tokens), "completion_ids": [turn], "completion_mask": [1]}
        steps.append(step(list(messages), reply, tokens=ids | {"completion_logprobs": [-0.5]}))
        messages, tokens = [*messages, reply, said("user", f"More {turn}")], [*tokens, turn]
    return row(completion=messages[1:], trajectory=steps)


def test_one_task_has_one_id_in_every_shape():
    native = Task(prompt="Two and two?", system_prompt="Be brief.", answer="4")
    prompt = [said("system", "Be brief."), said("user", "Two and two?")]
    data = {"prompt": "Two and two?", "system_prompt": "Be brief.", "answer": 4}
    tasks = [
        v0_task({"prompt": prompt, "answer": "4", "example_id": 7, "id": "a column", "info": '{"level": 1}'}),
        v0_task({"prompt": [Sdk(**item, tool_calls=None) for item in prompt], "answer": "4"}),
        v0_episode(plain_row(3, prompt=prompt, answer="4"), model=None).task,
        v1_task({"type": "Sum", "data": data | {"idx": 1, "timeout": {}}, "key": "k", "hash": "h"}),
        v1_task({"type": "Sum", "data": data | {"idx": 2, "id": None, "artifact_max_bytes": 9}}),
        v1_task({"idx": 5, "instruction": "Two and two?", "system_prompt": "Be brief.", "answer": "4"}),
    ]
    for item in (native, *tasks):
        TaskIds().assign(item)
    assert {(item.id, item.prompt, item.system_prompt) for item in tasks} == {(native.id, "Two and two?", "Be brief.")}
    assert (tasks[0].data, tasks[0].source) == ({"level": 1}, {"example_id": 7, "id": "a column"})
    assert tasks[3].source == {"type": "Sum", "key": "k", "hash": "h", "idx": 1}


def test_a_task_keeps_its_hash_where_verifiers_drops_or_pads_values():
    text = {"type": "text", "text": "Look."}
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    live = v0_task({"prompt": [said("user", [text | {"image_url": None}, image | {"text": None}])], "answer": 0})
    assert live.hash == v0_task({"prompt": [said("user", [text, image])], "completion": [], "reward": 0}).hash
    assert live.answer == 0


def test_a_v1_task_keeps_its_own_id_and_one_without_a_prompt_is_known_by_its_data():
    assert v1_task(task(id="django-123")).id == "django-123"
    first, moved, other = (v1_task(task(idx, prompt=None, seed=seed)) for idx, seed in ((0, 1), (5, 1), (0, 2)))
    assert first.hash == moved.hash != other.hash


@pytest.mark.parametrize("wrap", [dict, Sdk], ids=["dicts", "pydantic"])
def test_a_v0_exchange_loses_nothing(wrap):
    call = {"id": "c1", "name": "add", "arguments": '{"a": 1}'}
    question, result = said("user", "Add."), said("tool", "2", tool_call_id="c1")
    asks = said("assistant", None, reasoning_content="Hmm.", tool_calls=[wrap(**call)])
    answers = said("assistant", "It is")
    steps = [step([wrap(**question)], asks, "tool_calls"), step([question, wrap(**asks), result], answers, "length")]
    for item in steps:
        item["response"] = wrap(**item["response"])
    saved_ask = asks | {"content": "", "tool_calls": [json.dumps(call)]}
    given = row(
        prompt=[wrap(**question)],
        completion=[saved_ask, result, answers],
        trajectory=steps,
        is_truncated=True,
        stop_condition="no_tools_called",
        token_usage={"input_tokens": 40.0, "output_tokens": 6.0},
        tool_defs=[wrap(name="add", description="", parameters={})],
        info={"level": 2},
        novel={"kept": []},
    )
    before = copy.deepcopy(given)
    (made,) = v0_episode(given, model=MODEL, sampling={"temperature": 0}).traces

    assert given == before
    assert [(item.role, item.sampled, item.parent) for item in made.messages] == [
        ("user", None, None),
        ("assistant", True, None),
        ("tool", None, None),
        ("assistant", True, None),
    ]
    assert (made.messages[1].reasoning, made.messages[1].tool_calls[0].to_dict()) == ("Hmm.", call)
    assert [(item.message, item.finish_reason, item.usage.input_tokens) for item in made.calls] == [
        (1, "tool_calls", 10),
        (3, "length", 30),
    ]
    assert made.usage == Usage(input_tokens=40, output_tokens=6)
    assert (made.is_truncated, made.stop_condition, made.tools[0]["name"]) == (True, "no_tools_called", "add")
    assert (made.rewards, made.metrics, made.info) == ({"reward": 1.0}, {"right": 1.0}, {"level": 2})
    assert (made.agent.sampling, made.source["novel"]) == ({"temperature": 0}, {"kept": []})
    assert (made.finished_at - made.started_at).total_seconds() == made.timing["total"] == 0.5


def test_a_v0_trace_grows_linearly_with_its_turns_and_keeps_every_token():
    short, long = (v0_episode(long_row(turns), model=MODEL) for turns in (10, 40))
    assert len(long.to_json()) < 4.2 * len(short.to_json())
    (made,) = long.traces
    assert made.prompt_token_ids(39) == long_row(40)["trajectory"][39]["tokens"]["prompt_ids"]
    assert (made.messages[-2].token_ids, made.messages[-2].logprobs) == ([39], [-0.5])
    assert made.messages[-1].content == "More 39"


def test_a_rewritten_history_becomes_a_branch():
    system, first, second = said("system", "S"), said("assistant", "One"), said("assistant", "Two")
    steps = [step([system, said("user", "Long")], first), step([system, said("user", "Summary")], second)]
    (made,) = v0_episode(row(prompt=steps[0]["prompt"], completion=[second], trajectory=steps), model=MODEL).traces
    assert [[item.content for item in branch] for branch in made.branches()] == [
        ["S", "Long", "One"],
        ["S", "Summary", "Two"],
    ]


def test_text_completions_and_the_oldest_rows_convert():
    nested = json.dumps({"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}})
    (text,) = v0_episode(plain_row(prompt="Once upon", completion=" a time", right=1, total_ms=250), model=None).traces
    (old,) = v0_episode(plain_row(completion=[said("assistant", "", tool_calls=[nested, "{"])]), model=None).traces
    assert [(item.role, item.content) for item in text.messages] == [("user", "Once upon"), ("assistant", " a time")]
    assert (text.metrics, text.timing, text.is_truncated, text.usage) == ({"right": 1.0}, {"total": 0.25}, None, None)
    assert [(call.name, call.arguments) for call in old.messages[1].tool_calls] == [("f", "{}"), (None, "{")]


def test_figures_that_another_tool_rewrote_as_text_are_still_numbers():
    given = plain_row(reward="0.5", token_usage={"input_tokens": "21.0", "output_tokens": "4"})
    (made,) = v0_episode(given, model=None).traces
    assert (made.reward, made.usage) == (0.5, Usage(input_tokens=21, output_tokens=4))


def test_a_v0_error_keeps_the_providers_words():
    chain = "ModelError() -> BadRequestError('Error code: 400 - filtered')"
    made = v0_episode(
        plain_row(reward=0.0, completion=[], error={"error": "ModelError", "error_chain_repr": chain}), model=MODEL
    )
    assert made.error.to_dict() == {"type": "ModelError", "message": chain, "stage": "model", "status_code": 400}
    assert (made.traces[0].calls[0].error, made.traces[0].turns) == (made.error, 0)


def test_reward_weights_are_recorded_only_when_they_add_up():
    given = {"metrics": {"right": 1.0, "brief": 0.5, "length": 9.0}, "right": 1.0}
    weights = {"right": 1.0, "brief": 0.5, "length": 0.0}
    (named,) = v0_episode(row(reward=1.25, reward_weights=weights, **given), model=MODEL).traces
    (total,) = v0_episode(row(reward=0.7, reward_weights=weights, **given), model=MODEL).traces
    assert (named.rewards, named.weights, named.metrics) == ({"right": 1, "brief": 0.5}, {"brief": 0.5}, {"length": 9})
    assert (total.rewards, total.metrics) == ({"reward": 0.7}, given["metrics"])


def test_a_reward_function_that_raised_is_a_scoring_error_without_a_reward():
    raised = [{"name": "right", "type": "KeyError", "message": "'x'", "traceback": "line 3"}]
    made = v0_episode(row(reward=0.0, scoring_errors=raised), model=MODEL)
    assert (made.error.type, made.error.stage, made.error.traceback) == ("KeyError", "scoring", "line 3")
    assert (made.reward, made.traces[0].metrics) == (None, {"right": None})


def test_a_v1_graph_keeps_its_branches_tokens_and_cached_input():
    nodes = [
        {"message": said("user", "Q"), "token_ids": [1, 2], "mask": [False, False]},
        {"parent": 0, "message": said("assistant", "A"), "sampled": True, "token_ids": [3, 4], "mask": [False, True]},
        {"parent": 0, "message": said("assistant", "B"), "sampled": True, "token_ids": [3, 5], "mask": [False, True]},
        {"message": said("assistant", "shown"), "sampled": False, "novel": 1},
    ]
    usage = {"prompt_tokens": 1, "cached_input_tokens": 2, "completion_tokens": 1}
    calls = [{"node": 1, "finish_reason": "length"}, {"node": 2, "finish_reason": "stop", "usage": usage}]
    (made,) = v1_episode(episode(traces=[trace(nodes=nodes, calls=calls)])).traces
    assert (made.parents(), [item.sampled for item in made.messages]) == ([None, 0, 0, None], [None, True, True, False])
    assert (made.prompt_token_ids(1), made.calls[1].shared_tokens, made.messages[2].token_ids) == ([1, 2, 3], 3, [5])
    assert (made.calls[1].usage.input_tokens, made.is_truncated, made.source["nodes"][3]) == (3, False, {"novel": 1})


def test_v1_errors_count_only_where_the_record_failed():
    hook = {"type": "EnvError", "message": "finalize failed"}
    retried = v1_episode(episode(errors=[hook], traces=[trace(errors=[hook])]))
    hooked = v1_episode(episode(ok=False, errors=[hook]))
    refused = v1_episode(episode(reward=None))
    assert (retried.status, retried.error, retried.traces[0].error) == ("ok", None, None)
    assert retried.source["errors"] == retried.traces[0].source["errors"] == [hook]
    assert (hooked.status, hooked.error.stage, hooked.traces[0].error) == ("error", "environment", None)
    assert (refused.error.stage, refused.error.status_code, refused.reward) == ("model", 400, None)


def test_the_episode_takes_the_solvers_task_even_when_the_judge_finishes_first():
    solver, judge = trace(1), trace(name="judge", model="lab/large", task=task(1, prompt="Grade this."))
    record = episode(traces=[judge, solver])
    del record["task"]
    made = v1_episode(record)
    assert (made.task.prompt, made.model) == ("Question 1?", MODEL)
    assert made.traces[0].source["task"]["data"]["prompt"] == "Grade this."


def test_the_bridges_spans_from_zero_are_durations_and_not_dates():
    timing = {"start": START, "generation": {"start": 0.0, "end": 2.0}, "scoring": {"start": 0.0, "end": 0.0}}
    (made,) = v1_episode(trace(timing=timing, calls=[{"node": 1, "time": {"start": 0.0, "end": 0.0}}])).traces
    assert (made.finished_at.timestamp(), made.timing) == (START + 2, {"generation": 2.0})
    assert (made.calls[0].started_at, made.calls[0].seconds) == (None, None)


@pytest.mark.parametrize(
    ("record", "fault"),
    [
        ([], "not an object"),
        (episode(traces=[trace(rewards={"right": "high"})]), "'right' is not a number"),
        (episode(traces=[trace(nodes="none")]), "`nodes` is not a list"),
        (episode(traces=[trace(nodes=[{"parent": 0, "message": said("user", "Q")}])]), "not an earlier node"),
        (episode(traces=[trace(calls=[{"node": 9}])]), "names a node"),
        (episode(traces=[trace(nodes=[{"message": {"content": "Q"}}])]), "no role"),
    ],
)
def test_a_damaged_record_is_refused_by_name(record, fault):
    with pytest.raises(InputError, match=fault):
        v1_episode(record)


def test_a_task_that_the_environment_opens_keeps_its_released_hash():
    prompt = [{"role": "system", "content": "S"}, {"role": "assistant", "content": [{"type": "text", "text": "Hi"}]}]
    assert new_task(prompt, None, answer="4").hash == "d1-64f5fcebc686dfa42a20"
