"""Harbor's token counts. Its schema has no field for cache writes, so each agent puts them in `extra` its own way."""

from typing import Any

from ....layout.values import as_dict, as_text
from ...records import Usage
from ..foreign import Fields, endpoint

_CACHE_WRITES = (
    "cache_creation_input_tokens",
    "cache_write_tokens",
    "cache_write_input_tokens",
    "input_cache_creation",
    "cacheWriteTokens",
)
_AGENTS_WITH_WRITES_APART = ("opencode", "opencode-v2", "mimo", "openclaw")
"""These agents count cache reads in their prompt tokens, and leave cache writes out."""
_ENDPOINT_VARIABLES = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE", "LLM_BASE_URL")


def _count(value: object) -> int:
    return value if type(value) is int and value > 0 else 0


def details(extra: object) -> Fields:
    """Read the fields of `Usage` that an agent keeps in the `extra` of a step's metrics, or of its totals."""
    given = as_dict(extra) | as_dict(as_dict(extra).get("usage_totals"))
    written = max(_count(given.get(prefix + name)) for name in _CACHE_WRITES for prefix in ("", "total_"))
    for_an_hour = _count(as_dict(given.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    fields = {
        "cache_write_tokens": max(written, for_an_hour),
        "cache_write_1h_tokens": for_an_hour,
        "service_tier": "fast" if given.get("speed") == "fast" else as_text(given.get("service_tier")),
    }
    return {name: value for name, value in fields.items() if value}


def details_of_calls(calls: list[Fields]) -> Fields:
    """Sum the `details` of a trace's calls."""
    usages = [call["usage"] for call in calls if call["usage"]]
    fields: Fields = {
        name: sum(each.get(name, 0) for each in usages) for name in ("cache_write_tokens", "cache_write_1h_tokens")
    }
    tiers = {Usage(service_tier=each.get("service_tier")).service_tier for each in usages}
    fields["service_tier"] = "mixed" if len(tiers) > 1 else next(iter(tiers), None)
    return {name: value for name, value in fields.items() if value}


def usage(counts: list[Any], more: Fields, agent: str) -> Fields | None:
    """Convert input, output, cache reads and cost, with their `details`. Agents write zeros where they do not know."""
    input_tokens, output_tokens, cached, cost = counts
    if not (input_tokens or output_tokens):
        return {"cost": cost} if cost else None
    read, written = cached or 0, more.get("cache_write_tokens", 0)
    if input_tokens is not None:
        if read > input_tokens:  # then the agent left the cache out, against the schema
            input_tokens += read + written
        elif agent in _AGENTS_WITH_WRITES_APART or read + written > input_tokens:
            input_tokens += written
    tokens = {"input_tokens": input_tokens, "output_tokens": output_tokens, "cached_input_tokens": cached}
    return tokens | more | {"cost": cost or None}


def base_url(result: Fields) -> str | None:
    """Return the endpoint that a trial's settings give its agent. `${NAME}` stands for a value that is not saved."""
    agent = as_dict(as_dict(result.get("config")).get("agent"))
    kwargs, variables = as_dict(agent.get("kwargs")), as_dict(agent.get("env"))
    given = [
        agent.get("base_url"),
        *map(kwargs.get, ("api_base", "base_url")),
        *map(variables.get, _ENDPOINT_VARIABLES),
    ]
    return next((endpoint(url) for url in map(as_text, given) if url and "${" not in url), None)
