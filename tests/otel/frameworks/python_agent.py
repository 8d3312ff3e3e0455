"""The weather agent on Python's frameworks. `make.py` runs it, with the name of a capture.

It needs langchain-openai, openinference-instrumentation-langchain, openinference-instrumentation-openai, logfire,
openai-agents, langsmith[otel] and opentelemetry-exporter-otlp-proto-http.
"""

import asyncio
import os
import sys
from functools import partial

import openai
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from weather_agent import AGENTS, FOLLOW_UP, MODEL, QUESTION, SYSTEM, WEATHER

EPISODE = {"runreg.task": "paris", "runreg.reward": 0.75}


def weather(city: str) -> str:
    """Look up the weather."""
    return WEATHER[city]


def on_langchain():
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    look_up = tool(weather)
    model = ChatOpenAI(model=MODEL, top_p=0.5, stream_usage=True).bind_tools([look_up])
    messages = [("system", SYSTEM), ("user", QUESTION)]
    while (reply := model.invoke(messages)).tool_calls:
        messages += [reply, *map(look_up.invoke, reply.tool_calls)]
    list(model.stream([*messages, reply, ("user", FOLLOW_UP)]))


async def on_agents(api):
    import agents

    agents.set_trace_processors([])  # the default processor uploads to OpenAI
    agents.set_default_openai_api("chat_completions" if api == "chat" else api)
    settings = agents.ModelSettings(top_p=0.5, include_usage=True)
    tools = [agents.function_tool(weather)]
    agent = agents.Agent("forecaster", instructions=SYSTEM, model=MODEL, model_settings=settings, tools=tools)
    history = (await agents.Runner.run(agent, QUESTION)).to_input_list()
    async for _ in agents.Runner.run_streamed(
        agent, [*history, {"role": "user", "content": FOLLOW_UP}]
    ).stream_events():
        pass


def under_logfire(api, *, uses_agents):
    import logfire

    logfire.configure(send_to_logfire=False, console=False, metrics=False)
    (logfire.instrument_openai_agents if uses_agents else logfire.instrument_openai)()
    with logfire.span("episode", **EPISODE):
        asyncio.run(on_agents(api)) if uses_agents else AGENTS[api](openai.OpenAI())


def under_langsmith(api):
    os.environ.update(LANGSMITH_TRACING="true", LANGSMITH_OTEL_ENABLED="true", LANGSMITH_OTEL_ONLY="true")
    import langsmith
    from langsmith.wrappers import wrap_openai

    client = langsmith.Client()
    agent = on_langchain if api == "langchain" else partial(AGENTS[api], wrap_openai(openai.OpenAI()))
    with trace.get_tracer("weather").start_as_current_span("episode", attributes=EPISODE):
        langsmith.traceable(lambda: agent(), name="agent", client=client)()
        client.flush()


def under_openinference(*, with_openai):
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    LangChainInstrumentor().instrument()
    if with_openai:
        OpenAIInstrumentor().instrument()
    with trace.get_tracer("weather").start_as_current_span("episode", attributes=EPISODE):
        on_langchain()


if __name__ == "__main__":
    assert os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"].startswith("http://127.0.0.1:")
    family, *words = sys.argv[1].split("-")
    if family == "logfire":
        under_logfire(words[-1], uses_agents="agents" in words)
    else:
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        under_langsmith(words[0]) if family == "langsmith" else under_openinference(with_openai="openai" in words)
