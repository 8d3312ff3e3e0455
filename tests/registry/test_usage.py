"""Each provider's usage comes to the same fields, and ours stays as it is."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from runreg.registry import Call, Trace, Usage

CHAT = {"prompt_tokens": 125, "completion_tokens": 7, "total_tokens": 132}
RESPONSES = {"input_tokens": 125, "output_tokens": 7, "total_tokens": 132}
ANTHROPIC = {"input_tokens": 5, "output_tokens": 7, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
CACHE = {"cached_tokens": 100, "cache_write_tokens": 20}
PLAIN = {"input_tokens": 125, "output_tokens": 7}
READ = PLAIN | {"cached_input_tokens": 100}
CACHED = READ | {"cache_write_tokens": 20}
THINKING = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
THOUGHT = {"input_tokens": 10, "output_tokens": 105, "reasoning_tokens": 100}
REASONING = {"completion_tokens_details": {"reasoning_tokens": 100}}
UPSTREAM = {"cost_details": {"upstream_inference_cost": 0.5}}

DIALECTS = {
    "chat": (CHAT | {"prompt_tokens_details": CACHE}, CACHED),
    "responses": (RESPONSES | {"input_tokens_details": CACHE}, CACHED),
    "anthropic": (ANTHROPIC | {"service_tier": "standard"}, CACHED),
    "anthropic, barest": (PLAIN | {"service_tier": None}, PLAIN),
    "anthropic, for an hour": (
        ANTHROPIC | {"cache_creation": {"ephemeral_5m_input_tokens": 5, "ephemeral_1h_input_tokens": 15}},
        CACHED | {"cache_write_1h_tokens": 15},
    ),
    "anthropic, fast": (ANTHROPIC | {"service_tier": "standard", "speed": "fast"}, CACHED | {"service_tier": "fast"}),
    "anthropic, compacted": (
        ANTHROPIC | {"iterations": [{"type": "compaction"} | PLAIN, {"type": "message"} | ANTHROPIC]},
        CACHED | {"input_tokens": 250, "output_tokens": 14, "charges": [PLAIN, CACHED]},
    ),
    "gateway that adds the cache": (ANTHROPIC | CHAT | {"prompt_tokens_details": {"cached_tokens": 0}}, CACHED),
    "gateway that does not": (ANTHROPIC | CHAT | {"prompt_tokens": 5}, CACHED),
    "openai, thinking": (THINKING | REASONING | {"completion_tokens": 105}, THOUGHT),
    "openai, flex": (CHAT | {"service_tier": "flex"}, PLAIN | {"service_tier": "flex"}),
    "gemini": (THINKING, THOUGHT),
    "gemini, only thinking": ({"prompt_tokens": 10, "total_tokens": 115}, {"input_tokens": 10, "output_tokens": 105}),
    "xai": (THINKING | REASONING | {"cost_in_usd_ticks": 2_500_000_000}, THOUGHT | {"cost": 0.25}),
    "xai, no total": (THINKING | REASONING | {"total_tokens": None}, THOUGHT),
    "xai, as much thought as cached": (
        THINKING
        | REASONING
        | {"prompt_tokens": 200, "total_tokens": 305, "prompt_tokens_details": {"cached_tokens": 100}},
        THOUGHT | {"input_tokens": 200, "cached_input_tokens": 100},
    ),
    "gemini, as much thought as cached": (
        THINKING | {"prompt_tokens": 200, "total_tokens": 305, "prompt_tokens_details": {"cached_tokens": 100}},
        THOUGHT | {"input_tokens": 200, "cached_input_tokens": 100},
    ),
    "perplexity": (
        THINKING | {"total_tokens": 15, "reasoning_tokens": 100, "citation_tokens": 0, "cost": {"total_cost": 0.5}},
        THOUGHT | {"cost": 0.5},
    ),
    "deepseek": (CHAT | {"prompt_cache_hit_tokens": 100, "prompt_cache_miss_tokens": 25}, READ),
    "moonshot": (CHAT | {"cached_tokens": 100}, READ),
    "openrouter": (CHAT | UPSTREAM | {"cost": 0.5, "is_byok": False}, PLAIN | {"cost": 0.5}),
    "openrouter, free": (CHAT | {"cost": 0, "is_byok": False}, PLAIN | {"cost": 0}),
    "openrouter, own key": (CHAT | UPSTREAM | {"cost": 0, "is_byok": True}, PLAIN | {"cost": 0.5}),
    "openrouter, own key unsaid": (CHAT | UPSTREAM | {"cost": 0}, PLAIN | {"cost": 0.5}),
    "openrouter, own key and a fee": (CHAT | UPSTREAM | {"cost": 0.25, "is_byok": True}, PLAIN | {"cost": 0.75}),
    "openrouter, own key and no cost": (CHAT | {"cost": 0, "is_byok": True}, PLAIN),
    "a total that is too small": (CHAT | {"total_tokens": 0}, PLAIN),
    "malformed": ({"prompt_tokens": "9", "completion_tokens": 7.0, "cost": -1}, {"output_tokens": 7}),
    "malformed, barest": ({"input_tokens": -1, "output_tokens": 7, "x": 1, "service_tier": 3}, {"output_tokens": 7}),
    "malformed cache": (PLAIN | {"cache_read_input_tokens": "many"}, {"output_tokens": 7}),
}


@pytest.mark.parametrize(("raw", "fields"), DIALECTS.values(), ids=DIALECTS)
def test_a_providers_usage_is_read_once(raw, fields):
    usage = Usage.model_validate(raw)
    assert usage.to_dict() == fields
    assert usage == Usage(**raw) == Usage.reported(raw) == Call(usage=raw).usage == Trace(usage=raw).usage
    assert usage == Call(usage=usage).usage == Usage.from_json(usage.to_json()) == Usage(**usage.model_dump())


def test_the_sdks_objects_are_accepted():
    from anthropic.types import Usage as AnthropicUsage
    from openai.types import CompletionUsage
    from openai.types.responses import ResponseUsage

    reasoning = {"reasoning_tokens": 3}
    for usage in (
        CompletionUsage(**CHAT, prompt_tokens_details=CACHE, completion_tokens_details=reasoning),
        ResponseUsage(**RESPONSES, input_tokens_details=CACHE, output_tokens_details=reasoning),
        AnthropicUsage(**ANTHROPIC, output_tokens_details={"thinking_tokens": 3}, service_tier="standard"),
    ):
        for form in (usage, usage.model_dump(), usage.to_dict()):
            assert Call(usage=form).usage == Usage.model_validate(form) == Usage(**CACHED, **reasoning)
    assert Trace(usage=AnthropicUsage(**PLAIN)).usage == Usage(**PLAIN)
    # An SDK does not check what a server sent.
    assert Call(usage=CompletionUsage.construct(prompt_tokens="x", completion_tokens=7)).usage == Usage(output_tokens=7)


@pytest.mark.parametrize(
    "fields",
    [
        {"input_token": 1},
        {"input_tokens": -1, "output_tokens": 1},
        PLAIN | {"cached_tokens": 1},
        PLAIN | {"service_tier": "flex", "cots": 1},
        {"prompt_token_count": 1},
    ],
)
def test_our_own_shape_is_strict(fields):
    with pytest.raises(ValidationError):
        Usage(**fields)


COUNTS = dict.fromkeys([*CACHED, "reasoning_tokens", "cache_write_1h_tokens"], st.none() | st.integers(0, 9))
OURS = COUNTS | {"cost": st.floats(), "service_tier": st.sampled_from([None, "flex"])}


@given(st.fixed_dictionaries({}, optional=OURS))
def test_our_own_shape_comes_back_unchanged(fields):
    usage = Usage(**fields)
    assert repr(sorted(usage.to_dict().items())) == repr(sorted(item for item in fields.items() if item[1] is not None))
    assert Usage.from_json(usage.to_json()) == usage


KEYS = st.sampled_from(sorted({key for raw, _ in DIALECTS.values() for key in raw} | {*CACHE, "total_cost", "type"}))
JUNK = st.none() | st.booleans() | st.integers() | st.floats() | st.just("compaction")


@given(st.dictionaries(KEYS, JUNK | st.dictionaries(KEYS, JUNK, max_size=3) | st.lists(JUNK, max_size=2)))
def test_no_reply_has_a_usage_that_is_refused(raw):
    usage = Usage.reported(raw)
    assert usage is None or Usage.from_json(usage.to_json()) == usage


def test_a_total_sums_the_cache_writes_and_keeps_a_shared_tier():
    flex = Usage(**CACHED, cache_write_1h_tokens=5, service_tier="flex")
    assert Usage.total([flex, flex]) == Usage(
        **{name: 2 * count for name, count in CACHED.items()}, cache_write_1h_tokens=10, service_tier="flex"
    )
    mixed = Usage.total([flex, Usage(**PLAIN)])
    assert (mixed.cache_write_tokens, mixed.cache_write_1h_tokens, mixed.service_tier) == (20, 5, "mixed")
