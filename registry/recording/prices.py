"""Price a call whose provider gave no cost: by the run's own prices, else by the genai-prices table."""

import re
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from ..errors import InputError
from ..records import Fields, Run, Usage, explain, in_stored_order, total_usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_RELEASE_SUFFIX = re.compile(r"-(\d{4}-\d\d-\d\d|\d{8}|\d{4}|0|latest)$")


class Tokens(NamedTuple):
    """The counts to price, under the table's names. No part is larger than its whole."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cache_write_1h_tokens: int

    @classmethod
    def of(cls, usage: Fields) -> Self | None:
        prompt, output = usage.get("input_tokens"), usage.get("output_tokens")
        if prompt is None or output is None or max(prompt, output) >= 2**53:
            return None
        read, for_an_hour = min(usage.get("cached_input_tokens", 0), prompt), usage.get("cache_write_1h_tokens", 0)
        written = min(max(usage.get("cache_write_tokens", 0), for_an_hour), prompt - read)
        return cls(prompt, output, read, written, min(for_an_hour, written))


class Price(BaseModel):
    """US dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)
    cache_write_1h: float | None = Field(None, ge=0)

    def cost(self, tokens: Tokens, *, writes_cost_more: bool) -> float | None:
        """Return None if cache writes have a price of their own, and it was not given."""
        prompt, output, read, written, for_an_hour = tokens
        parts = (
            (prompt - read - written, self.input),
            (read, self.input if self.cached_input is None else self.cached_input),
            (output, self.output),
            (
                written - for_an_hour,
                self.input if self.cache_write is None and not writes_cost_more else self.cache_write,
            ),
            (for_an_hour, self.cache_write_1h),
        )
        if any(count and rate is None for count, rate in parts):
            return None
        return sum(count * (rate or 0) for count, rate in parts) / 1e6


def read_prices(table: object) -> dict[str, Price]:
    try:
        return TypeAdapter(dict[str, Price]).validate_python(table) if table else {}
    except ValidationError as error:
        raise InputError(
            "Each model in `prices` takes `input`, `output` and maybe `cached_input`, `cache_write` and "
            f"`cache_write_1h`: {explain(error)}."
        ) from error


def _bare(name: str) -> str:
    return _RELEASE_SUFFIX.sub("", name.lower()).replace(".", "-")


@lru_cache(maxsize=256)
def _listed(model: str, provider: str | None) -> "ModelInfo | None":
    """Find a model in the table. `provider` is a label or a host."""
    from genai_prices.data_snapshot import get_snapshot

    def find(name: str, provider_id: str | None, url: str | None = None) -> "ModelInfo | None":
        try:
            seller, found = get_snapshot().find_provider_model(name, None, provider_id, url)
        except LookupError:
            return None
        # A reseller, such as Azure, has the maker's standard prices in the table, but not the maker's tiers.
        return found if any(found is own for own in seller.models) else replace(found, price_variants=None)

    if provider and (found := find(model, provider) or find(model, None, f"https://{provider}/")):
        return found
    # The table matches loosely, and would price a local `deepseek-r1:7b` as DeepSeek's hosted model.
    # Where we do not know who serves a model, only its very name counts.
    prefix, _, name = model.partition("/")
    found = find(name, prefix) if name else find(model, None)
    return found if found and _bare(found.id) == _bare(name or model) else None


def _writes_cost_more(name: str, listed: "ModelInfo | None", moment: datetime) -> bool:
    """Whether the model is known to charge otherwise for cache writes than for input. Claude does, whoever sells it."""
    return "claude" in name.lower() or bool(listed and listed.get_prices(moment).cache_write_mtok)


def _table_prices(model: "ModelInfo", tokens: Tokens, tier: str | None, moment: datetime) -> "ModelPrice | None":
    """Return the model's prices in a tier, or None if the table lacks one that these tokens need."""
    prices = given = model.get_prices(moment)
    if tier:
        context = {"service_tier": tier, "processing": tier, "speed": tier}  # `batch` and Anthropic's `fast`
        active = (item for item in model.price_variants or () if not item.constraint or item.constraint.active(moment))
        if (variant := next((item for item in active if item.when.items() <= context.items()), None)) is None:
            return None
        prices, given = model.get_prices(moment, context), variant.prices
    if tokens.cache_write_1h_tokens and given.cache_write_1h_mtok is None:
        return None
    if tokens.cache_write_tokens and given.cache_write_mtok is None and _writes_cost_more(model.id, model, moment):
        return None
    return prices


def table_cost(model: "ModelInfo", tokens: Tokens, tier: str | None, moment: datetime) -> float | None:
    import genai_prices

    if (prices := _table_prices(model, tokens, tier, moment)) is None:
        return None
    counts = {name: count for name, count in tokens._asdict().items() if count or "cache_write" not in name}
    try:
        total = prices.calc_price(genai_prices.Usage(**counts))["total_price"]
    except ValueError:  # the model is priced by something that we do not count
        return None
    return float(total) or None  # an entry without prices says nothing about what was paid


class Pricer:
    def __init__(self, run: Run) -> None:
        self._run = run
        is_imported = run.source is not None and not run.rescores
        self._own = read_prices(None if is_imported else run.config.get("prices"))

    def price(self, trace: Fields) -> None:
        """Fill in the costs that a trace, in its plain form, lacks and that can be known."""
        model, calls = trace["agent"].get("model"), trace["calls"]
        for call in calls:
            self._fill(call, call.get("model") or model)
        if (usage := trace.get("usage")) is None or "cost" in usage:
            return
        if not calls:
            self._fill(trace, model)
            return
        summed = total_usage([call.get("usage") for call in calls if "usage" in call or "error" not in call])
        if summed and "cost" in summed:
            _set_cost(trace, summed["cost"], summed.get("cost_source"))
        elif summed and Tokens.of(summed):
            return  # each call has its counts, so one of them has no known price
        elif all(call.get("model") in (None, model) for call in calls):
            self._fill(trace, model)

    def _fill(self, holder: Fields, model: str | None) -> None:
        """Price the usage of a call or of a trace."""
        if not model or not (usage := holder.get("usage")) or "cost" in usage:
            return
        # A judge on another model may be served by another provider than the run's.
        provider = self._run.provider if model in self._run.models else None
        if not ((own := self._own.get(model)) or _listed(model, provider)) or not (tokens := Tokens.of(usage)):
            return
        moment = datetime.fromisoformat(holder["started_at"]) if "started_at" in holder else self._run.started_at
        if own:
            costs_more = tokens.cache_write_tokens > 0 and _writes_cost_more(model, _listed(model, provider), moment)
            if (cost := own.cost(tokens, writes_cost_more=costs_more)) is not None:
                _set_cost(holder, cost, "config")
        elif (listed := _listed(model, provider)) and (
            cost := table_cost(listed, tokens, usage.get("service_tier"), moment)
        ):
            _set_cost(holder, cost, "table")


def _set_cost(holder: Fields, cost: float, source: str | None) -> None:
    holder["usage"] = in_stored_order(Usage, holder["usage"] | {"cost": cost, "cost_source": source})
