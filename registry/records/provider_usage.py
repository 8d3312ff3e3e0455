"""Read a provider's usage as our fields. Any value may be missing or malformed, and is then unknown."""

from numbers import Integral
from typing import Any

from ...layout.values import as_dict, as_list, as_text

_INPUT_DETAILS = ("prompt_tokens_details", "input_tokens_details", "input_token_details")
_OUTPUT_DETAILS = ("completion_tokens_details", "output_tokens_details", "output_token_details")
_ANTHROPIC_CACHE = ("cache_read_input_tokens", "cache_creation_input_tokens")
_MAYBE_APART = (*_ANTHROPIC_CACHE, "cached_input_tokens", "input_tokens_cache_read", "input_tokens_cache_write")

# Each is looked for in the details, and then at the top level.
_CACHE_READS = (
    *("cached_tokens", "cache_read_input_tokens", "prompt_cache_hit_tokens", "num_cached_tokens"),
    *("cached_input_tokens", "cache_read", "input_tokens_cache_read"),
)
_CACHE_WRITES = (
    *("cache_write_tokens", "cache_creation_input_tokens", "cache_creation_tokens"),
    *("cache_creation", "input_tokens_cache_write"),
)
_REASONING = ("reasoning_tokens", "thinking_tokens", "reasoning")
_AUDIO = ("audio_tokens", "audio")

PROVIDER_KEYS = frozenset(
    ("prompt_tokens", "completion_tokens", "total_tokens", *_INPUT_DETAILS, *_OUTPUT_DETAILS, *_ANTHROPIC_CACHE)
) | {"cache_creation", "server_tool_use", "inference_geo", "speed", "iterations", "cost_details", "is_byok"}
"""Keys that tell a provider's usage from our own."""

_TICKS_PER_DOLLAR = 1e10  # xAI's unit


def _count(value: Any) -> int | None:
    is_whole = value.is_integer() if isinstance(value, float) else isinstance(value, Integral)
    return int(value) if is_whole and not isinstance(value, bool) and value >= 0 else None


def _dollars(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e9 else None


def _breakdown(usage: dict[str, Any], details: tuple[str, ...], names: tuple[str, ...]) -> int | None:
    """Return the largest count under these names, since a gateway fills the ones that it does not use with 0."""
    places = [as_dict(usage[name]) for name in details if name in usage] + [usage]
    counts = (_count(place[name]) for place in places for name in names if name in place)
    return max((count for count in counts if count is not None), default=None)


def _audio(usage: dict[str, Any], details: tuple[str, ...]) -> int | None:
    """Look only in the details, since a count at the top level would not say whether it is input or output."""
    return _breakdown({name: usage[name] for name in details if name in usage}, details, _AUDIO) or None


def read_usage(usage: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `Usage` that a provider's usage gives."""
    fields = _tokens(usage)
    tier = "fast" if usage.get("speed") == "fast" else as_text(usage.get("service_tier"))
    searches = _count(as_dict(usage.get("server_tool_use")).get("web_search_requests")) or None
    found: dict[str, Any] = fields | {"cost": _cost(usage), "service_tier": tier, "web_searches": searches}
    if charges := _iterations(usage):
        for name in fields.keys() - {"reasoning_tokens"}:
            counts = [charge[name] for charge in charges]
            if name in ("input_tokens", "output_tokens"):
                found[name] = None if None in counts else sum(counts)
            else:
                found[name] = sum(filter(None, counts)) or fields[name]
        charges[-1]["web_searches"] = searches
        found["charges"] = [_known(charge | {"service_tier": tier, "reasoning_tokens": None}) for charge in charges]
    return _known(found)


def _known(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _iterations(usage: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a charge for each of Anthropic's `iterations`, or none if the reply took only one.

    The usage's own counts leave out compactions, advisors and the attempts of models that declined.
    """
    steps = [step for step in map(as_dict, as_list(usage.get("iterations"))) if step]
    kinds = [step.get("type") for step in steps]
    has_fallback = "fallback_message" in kinds
    if steps and not has_fallback and "message" not in kinds:
        steps.append(usage)
    charges: list[dict[str, Any]] = []
    for step in steps if len(steps) > 1 else ():
        charge: dict[str, Any] = _tokens(step)
        if has_fallback or step.get("type") == "advisor_message":
            charge["model"] = as_text(step.get("model"))
        if has_fallback and charge["output_tokens"] == 0:
            charge["may_be_waived"] = True
        charges.append(charge)
    return charges


def _tokens(usage: dict[str, Any]) -> dict[str, int | None]:
    is_chat = usage.get("prompt_tokens") is not None
    prompt = _count(usage.get("prompt_tokens" if is_chat else "input_tokens"))
    output = _count(usage.get("output_tokens" if usage.get("completion_tokens") is None else "completion_tokens"))
    total = _count(usage.get("total_tokens"))
    reasoning = _breakdown(usage, _OUTPUT_DETAILS, _REASONING)
    read = _breakdown(usage, _INPUT_DETAILS, _CACHE_READS)
    lifetimes = as_dict(usage.get("cache_creation"))
    for_an_hour = _count(lifetimes.get("ephemeral_1h_input_tokens")) or 0
    written = _breakdown(usage, _INPUT_DETAILS, _CACHE_WRITES) or 0
    written = max(written, for_an_hour + (_count(lifetimes.get("ephemeral_5m_input_tokens")) or 0))

    if prompt is not None:
        cache = (read or 0) + written
        anthropics = [usage[name] for name in _ANTHROPIC_CACHE if usage.get(name) is not None]
        unexplained = None if total is None else total - prompt - (output or 0)
        if (anthropics or lifetimes) and not is_chat and not any(usage.get(name) for name in _INPUT_DETAILS):
            prompt = None if None in map(_count, anthropics) else prompt + cache
        elif not usage.keys().isdisjoint(_MAYBE_APART) and (unexplained == cache or cache > prompt):
            prompt += cache  # a gateway that passes Anthropic's counts on under OpenAI's names

    # xAI and Gemini leave thinking out of the output, but not out of the total.
    if prompt and total is not None and (hidden := total - prompt - (output or 0)) > 0:
        reasoning = reasoning or (reasoning if output is None else hidden)
        output = total - prompt
    elif output is not None and reasoning and ("citation_tokens" in usage or (total is None and reasoning > output)):
        output += reasoning  # Perplexity leaves it out of both

    return {
        "input_tokens": prompt,
        "output_tokens": output,
        "cached_input_tokens": read,
        "reasoning_tokens": reasoning,
        "cache_write_tokens": written or None,
        "cache_write_1h_tokens": for_an_hour or None,
        "input_audio_tokens": _audio(usage, _INPUT_DETAILS),
        "output_audio_tokens": _audio(usage, _OUTPUT_DETAILS),
    }


def _cost(usage: dict[str, Any]) -> float | None:
    cost = _dollars(as_dict(usage.get("cost")).get("total_cost", usage.get("cost", usage.get("estimated_cost"))))
    upstream = _dollars(as_dict(usage.get("cost_details")).get("upstream_inference_cost"))
    # On the user's own key, OpenRouter's `cost` is only its fee, and the provider bills the rest.
    if usage.get("is_byok") is True or (usage.get("is_byok") is None and not cost and upstream):
        return None if upstream is None else upstream + (cost or 0)
    if cost is None and (ticks := _count(usage.get("cost_in_usd_ticks"))) is not None and ticks < 2**63:
        return ticks / _TICKS_PER_DOLLAR
    return cost
