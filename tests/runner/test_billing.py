"""Every billed token is counted, at the price of the model and the endpoint that served it."""

import asyncio
import json
import threading
from itertools import count

import openai
import pytest

from runreg.registry import Message, Trace, Usage, summarize
from runreg.registry.wires import WIRES, Reply
from runreg.runner import Task, Taskset, evaluate_async, reward
from runreg.runner.client import Answer, Bill, Clock
from runreg.runner.client.clock import off_the_clock
from runreg.runner.client.sdk import SdkTransport
from runreg.runner.verifiers.calls import Job, complete_calls

from support.model_server import Raw, completion, last_text
from support.stores import TIMEOUT
from support.waiting import wait_until

HAIKU, SONNET = "claude-haiku-4-5", "claude-sonnet-4-5"  # $1 and $5; $3 and $15, and more above 200,000 tokens
LOCAL = "http://localhost:8000/v1"
PRICES = {"m": {"input": 1e6, "output": 1e6}}  # a call of 14 tokens costs $14


class One(Taskset):
    def tasks(self):
        return [Task(id="one", prompt="Search.")]

    @reward
    def answered(self, rollout):
        return 1


def tokens(prompt, output, **more):
    return {"input_tokens": prompt, "output_tokens": output, **more}


def said(text, reason, usage):
    return {"type": "message", "content": [{"type": "text", "text": text}], "stop_reason": reason, "usage": usage}


def script(server, *answers):
    remaining = list(answers)
    server.answer = lambda _: remaining.pop(0) if len(remaining) > 1 else remaining[0]


def test_a_paused_turn_is_continued_and_each_request_has_its_own_price(run_eval, server):
    usage = tokens(150_000, 1000, server_tool_use={"web_search_requests": 2})
    script(server, said("a", "pause_turn", usage), said("b", "pause_turn", usage), said("c", "end_turn", usage))
    run, (episode,) = run_eval(One, model=SONNET, api="anthropic")
    (trace,) = episode.traces
    assert (trace.messages[-1].text, trace.turns, trace.calls[0].retries) == ("abc", 1, None)
    assert [block["text"] for block in server.requests[-1]["messages"][1]["content"]] == ["a", "b"]
    assert (run.input_tokens, run.cost) == (450_000, pytest.approx(3 * (0.45 + 0.015 + 0.02)))


@pytest.mark.parametrize(("reason", "requests"), [("pause_turn", 11), ("server_timeout", 4)])
def test_a_call_that_fails_counts_towards_the_budget(run_eval, server, reason, requests):
    script(server, said("a", reason, tokens(100_000, 0)))
    run, (episode,) = run_eval("reverse-text", model=HAIKU, api="anthropic", max_cost=0.3, max_concurrent=1)
    assert (episode.status, len(server.requests), run.cost) == ("error", requests, pytest.approx(requests / 10))
    assert "--max-cost is" in run.error


def test_a_rejected_reply_is_paid_for_and_a_refused_request_is_not(run_eval, server):
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "cost": 0.25}
    script(server, completion("x", "abort", usage), Raw(500, "down"), completion("x", usage=usage))
    run, (episode,) = run_eval(One)
    assert (run.input_tokens, run.cost, episode.traces[0].calls[0].retries) == (20, 0.5, 2)


def test_a_stream_that_breaks_leaves_the_cost_unknown(run_eval, server):
    begun = f"data: {json.dumps({'choices': [{'delta': {'content': 'x'}}]})}\n\n"
    script(server, Raw(200, begun), completion("x"))
    run, _ = run_eval(One, model="gpt-4.1-mini", stream=True)
    assert (run.errors, run.cost, run.traces_without_cost) == (0, None, 1)


def test_the_runner_prices_the_served_model_and_no_model_that_may_be_local(run_eval, server):
    script(server, completion("x", usage={"prompt_tokens": 1000, "completion_tokens": 100}) | {"model": "gpt-4.1-mini"})
    assert run_eval(One, model="gpt-4")[0].cost == pytest.approx(0.00056)
    script(server, completion("x"))
    run, (episode,) = run_eval("solver-judge", model="deepseek-chat", num_tasks=1, agents={"judge": {"model": "j"}})
    assert (run.cost, episode.traces[-1].calls[0].source) == (None, {"base_url": server.url})


def test_a_wrapped_client_gives_its_endpoint(memory, server):
    with memory.start_run("e", model="deepseek-chat") as run, run.episode("t") as episode:
        client = episode.wrap(openai.OpenAI(base_url=server.url, api_key="unused"))
        client.chat.completions.create(model="deepseek-chat", messages=[{"role": "user", "content": "x"}])
    (trace,) = memory.episodes(run.id)[0].traces
    assert (trace.source, trace.usage.input_tokens, trace.usage.cost) == ({"base_url": server.url}, 11, None)


def cost_of(memory, model, trace, **run):
    with memory.start_run("e", model=model, **run) as live:
        return live.record(trace, task="t").traces[0].usage.cost


@pytest.mark.parametrize(
    ("model", "source", "cost"),
    [
        ("gpt-4", {"served_model": "gpt-4.1-mini-2025-04-14", "base_url": "https://x.openai.azure.com/v1"}, 0.04),
        ("azure/gpt-4", {"served_model": "gpt-4.1-mini"}, 0.04),
        ("gpt-4o", {"served_model": "gpt-4o-2024-05-13"}, 0.5),
        ("gpt-4", {"served_model": "llama-of-mine"}, None),
        ("vllm/deepseek-chat", {"served_model": "deepseek-chat"}, None),
        ("deepseek-chat", {"base_url": LOCAL}, None),
        ("openai/gpt-oss-120b", {"base_url": "http://gpu:80/v1"}, None),
        ("gpt-4.1-mini", {"base_url": LOCAL}, 0.04),
    ],
)
def test_the_price_is_the_served_models_at_its_endpoint(memory, model, source, cost):
    usage = tokens(100_000, 0)
    for trace in (Trace(calls=[{"usage": usage, "source": source}]), Trace(usage=usage, source=source)):
        assert cost_of(memory, model, trace) == pytest.approx(cost)


def test_the_runs_endpoint_counts_where_a_call_names_none(memory):
    trace = Trace(usage=tokens(1000, 10))
    assert cost_of(memory, "deepseek-chat", trace, config={"base_url": "https://api.deepseek.com"}) > 0
    assert cost_of(memory, "deepseek-chat", trace, provider="deepseek", config={"base_url": LOCAL}) is None
    assert cost_of(memory, "deepseek-chat", trace, provider="ollama") is None


ANSWER = tokens(1000, 100, type="message", model=HAIKU)
ADVICE = tokens(2000, 200, type="advisor_message", model=SONNET)
FALLBACK = ADVICE | {"type": "fallback_message"}
AUDIO = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"audio_tokens": 900}}
AUDIO |= {"completion_tokens_details": {"audio_tokens": 80}}


@pytest.mark.parametrize(
    ("model", "usage", "own", "cost"),
    [
        (HAIKU, tokens(2000, 200, iterations=[ANSWER, ADVICE, ANSWER]), None, 0.003 + 0.009),
        (HAIKU, tokens(2000, 200, iterations=[ANSWER, ADVICE, ANSWER]), {"input": 0, "output": 0}, 0.009),
        (HAIKU, tokens(2000, 200, iterations=[ANSWER, FALLBACK]), None, 0.0015 + 0.009),
        (HAIKU, tokens(2000, 200, iterations=[ANSWER | {"output_tokens": 0}, FALLBACK]), None, None),
        (HAIKU, tokens(1000, 100, iterations=[ANSWER, ADVICE | {"model": "unheard-of"}]), None, None),
        ("gpt-audio", AUDIO, None, (100 * 2.5 + 900 * 32 + 20 * 10 + 80 * 64) / 1e6),
        ("gpt-4o-audio-preview", AUDIO, None, None),
        ("mine", AUDIO, {"input": 1, "output": 1}, None),
        ("mine", AUDIO, {"input": 1, "output": 1, "input_audio": 10, "output_audio": 100}, 0.01712),
    ],
)
def test_advisors_fallbacks_and_audio_have_their_own_prices(memory, model, usage, own, cost):
    config = {"prices": {model: own} if own else {}}
    assert cost_of(memory, model, Trace(calls=[{"usage": usage}]), config=config) == pytest.approx(cost)


def test_totals_are_priced_only_where_the_calls_could_not_cost_otherwise(memory):
    call, total = {"usage": tokens(20_000, 0)}, tokens(600_000, 0)
    assert cost_of(memory, SONNET, Trace(calls=[call] * 30, usage=total)) == pytest.approx(1.8)
    assert cost_of(memory, SONNET, Trace(usage=total)) is None
    assert cost_of(memory, SONNET, Trace(usage=tokens(100_000, 0))) == pytest.approx(0.3)
    assert cost_of(memory, HAIKU, Trace(usage=total)) == pytest.approx(0.6)
    assert cost_of(memory, HAIKU, Trace(calls=[call], usage=total)) is None
    assert cost_of(memory, HAIKU, Trace(calls=[call, {"error": "unread", "usage": Usage()}], **call)) is None


def test_openrouters_budget_in_flight_is_waited_out(run_eval, server):
    error = {"code": 402, "message": "Not enough credits.", "metadata": {"reason": "in_flight_budget_exhausted"}}
    script(server, *[Raw(402, {"error": error})] * 5, completion("x"))
    run, (episode,) = run_eval(One)
    assert (run.status, run.errors, episode.traces[0].calls[0].retries) == ("completed", 0, 5)


def test_refused_stream_options_are_left_out(run_eval, server):
    refusal = Raw(422, {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}]})
    server.answer = lambda request: refusal if "stream_options" in request else "x"
    run, _ = run_eval("reverse-text", num_tasks=2, max_concurrent=1, stream=True)
    assert (run.errors, len(server.requests), server.requests[-1]["stream"]) == (0, 3, True)


def test_a_reply_cut_off_for_repetition_is_truncated(run_eval, server):
    script(server, completion("x x x", "repetition"))
    _, (episode,) = run_eval(One)
    assert (episode.traces[0].is_truncated, episode.reward) == (True, 1)


@pytest.mark.parametrize(
    ("given", "kind"),
    [({"display": "summarized"}, "adaptive"), ({"budget_tokens": 2000}, "enabled"), ({"type": "disabled"}, "disabled")],
)
def test_thinking_always_has_its_type(given, kind):
    sent = WIRES["anthropic"].parameters({"reasoning_effort": "low", "thinking": given})
    assert sent["thinking"] == given | {"type": kind}


class Impatient(One):
    """Gives up on its second request once the model has that request."""

    def __init__(self, server):
        self.server = server

    async def run(self, task, agents):
        await agents.agent.run("First.")
        waiting = asyncio.create_task(agents.agent.run("Hang."))
        await asyncio.to_thread(wait_until, lambda: len(self.server.requests) == 2)
        waiting.cancel()
        await asyncio.wait([waiting])


@pytest.fixture
def hanging(server):
    """The model never answers "Hang."."""
    released = threading.Event()
    server.answer = lambda request: (last_text(request) != "Hang." or released.wait(TIMEOUT)) and "x"
    yield
    released.set()


@pytest.mark.usefixtures("hanging")
def test_a_request_that_is_cancelled_on_its_way_has_an_unknown_cost(run_eval, server, memory):
    run, (episode,) = run_eval(Impatient(server), prices=PRICES)
    assert [trace.usage.cost for trace in episode.traces] == [14, None]
    for totals in (run, summarize(memory, run.id), summarize(memory, run.id, where="task=one")):
        assert (totals.cost, totals.traces_without_cost, totals.traces_without_usage) == (14, 1, 1)


@pytest.mark.usefixtures("hanging")
def test_a_turn_that_the_time_limit_cancels_leaves_its_trace_unpriced_and_counts_towards_the_budget(
    run_eval, server, monkeypatch
):
    clocks, start = [], Clock.__init__
    monkeypatch.setattr(Clock, "__init__", lambda clock, seconds: clocks.append(clock) or start(clock, seconds))
    post = SdkTransport._post

    async def run_out_of_time(transport, request, stream):
        if last_text(request) == "Hang.":
            with off_the_clock():
                clocks[-1].left = 0
        return await post(transport, request, stream)

    class Talker(One):
        def tasks(self):
            return [Task(id=str(number), prompt="Go.") for number in range(5)]

        async def respond(self, rollout):
            return "Hang."

    monkeypatch.setattr(SdkTransport, "_post", run_out_of_time)
    run, episodes = run_eval(Talker, prices=PRICES, time_limit=TIMEOUT, max_cost=50, max_concurrent=1)
    assert [call.usage.cost for call in episodes[0].traces[0].calls] == [14, None]
    assert (len(episodes), run.cost, run.traces_without_cost) == (2, None, 2)
    assert "may have cost $56" in run.error


def test_a_request_that_is_cancelled_before_it_is_sent_is_free():
    assert (Bill().cancelled().usage, Bill().cancelled().kind) == (None, "NotSent")


def test_a_try_that_timed_out_leaves_the_cost_unknown_and_fails_no_limit(run_eval, server, monkeypatch):
    post, tries = SdkTransport._post, count()

    async def time_out_once(*arguments):
        if next(tries) == 1:
            raise TimeoutError
        return await post(*arguments)

    class Talker(One):
        async def respond(self, rollout):
            return "More."

    monkeypatch.setattr(SdkTransport, "_post", time_out_once)
    run, (episode,) = run_eval(Talker, prices=PRICES, token_limit=40, max_cost=100)
    assert [call.usage.cost for call in episode.traces[0].calls] == [14, None, 14]
    assert (run.status, run.errors, run.cost, run.traces_without_cost) == ("completed", 0, None, 1)


def test_a_call_that_a_verifiers_environment_gave_up_on_has_an_unknown_cost(memory):
    job, usage = Job(1), tokens(10, 1, cost=0.5)
    job.outcomes["c"].append(Answer(Reply(Message(role="assistant", content="x"), "stop", Usage(**usage), None, {})))
    job.unanswered["c"].append(("m", Bill(is_awaiting_reply=True)))
    trace = Trace(
        messages=[Message.user("q"), Message(role="assistant", content="x")], calls=[{"message": 1}], usage=usage
    )
    complete_calls(trace, job, "c")
    assert [call.error and call.error.type for call in trace.calls] == [None, "Cancelled"]
    with memory.start_run("e", model="m") as live:
        live.record(trace, task="t")
    assert (memory.get_run(live.id).cost, memory.get_run(live.id).traces_without_cost) == (None, 1)


@pytest.mark.usefixtures("hanging")
def test_an_eval_that_is_cancelled_during_a_call_says_that_its_cost_may_lack_that_call(server, memory):
    class Two(One):
        def tasks(self):
            return [Task(id="answered", prompt="Go."), Task(id="cut off", prompt="Hang.")]

    async def cancel_during_the_second_call():
        settings = {"model": "m", "base_url": server.url, "prices": PRICES, "max_concurrent": 1}
        running = asyncio.create_task(evaluate_async(Two, registry=memory, **settings))
        await asyncio.to_thread(wait_until, lambda: len(server.requests) == 2)
        running.cancel()
        await asyncio.wait([running])

    asyncio.run(cancel_during_the_second_call())
    summary = summarize(memory, "latest")
    assert (summary.episodes, summary.cost) == (1, 14)
    assert any("may have billed" in note for note in summary.notes)
