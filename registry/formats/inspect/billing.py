"""What a call's price depends on besides its tokens: the model that served it, the endpoint and the service tier."""

from ....layout.values import as_dict, as_list, as_text
from ...records import Usage
from ..foreign import endpoint, present
from .messages import Fields
from .usage import usage_of

_PROVIDERS_WITH_BATCHES = ("openai", "anthropic", "google", "together", "grok")


class Billing:
    def __init__(self, spec: Fields) -> None:
        """`spec` is the header's `eval`, which has the settings of the eval's model and of each role's."""
        self._settings: dict[tuple[str | None, str], Fields] = {
            (None, spec["model"]): {"args": spec.get("model_args"), "base_url": spec.get("model_base_url")}
        }
        for role, given in as_dict(spec.get("model_roles")).items():
            for settings in map(as_dict, as_list(given) or [given]):
                self._settings[role, settings.get("model", "")] = settings

    def _settings_of(self, event: Fields) -> Fields:
        model = event["model"]
        return self._settings.get((event.get("role"), model)) or self._settings.get((None, model), {})

    def source(self, event: Fields) -> Fields | None:
        """Return the `source` of a model event's call."""
        fields = {
            "served_model": None if event.get("error") else as_text(as_dict(event.get("output")).get("model")),
            "base_url": endpoint(self._settings_of(event).get("base_url")),
            "cached": True if event.get("cache") == "read" else None,
        }
        return present(fields) or None

    def usage(self, event: Fields) -> Fields | None:
        if event.get("cache") == "read":  # the event repeats the usage of the earlier call, which was the one paid for
            return usage_of({"total_cost": 0})
        if not (given := as_dict(event.get("output")).get("usage")):
            return None
        usage, response = usage_of(given), as_dict(as_dict(event.get("call")).get("response"))
        raw = Usage.reported(response.get("usage")) or Usage()
        is_for_an_hour = as_dict(self._settings_of(event).get("args")).get("cache_ttl") == "1h"
        served_tier = response.get("service_tier") or as_dict(response.get("usage")).get("service_tier")
        return usage | {
            "cost": usage["cost"] if raw.cost is None else raw.cost,
            "cache_write_1h_tokens": usage["cache_write_tokens"] if is_for_an_hour else raw.cache_write_1h_tokens,
            "service_tier": self.tier(event, raw.service_tier or as_text(served_tier)),
        }

    def tier(self, event: Fields, served: str | None = None) -> str | None:
        """Return the tier that served a call, else the one asked for. A log has only its first few raw responses."""
        config, request = as_dict(event.get("config")), as_dict(as_dict(event.get("call")).get("request"))
        if config.get("batch") and event["model"].partition("/")[0] in _PROVIDERS_WITH_BATCHES:
            return "batch"
        places = map(as_dict, (request, self._settings_of(event).get("args"), config.get("extra_body")))
        asked = ("fast" if place.get("speed") == "fast" else as_text(place.get("service_tier")) for place in places)
        tier = served or next(filter(None, asked), None)
        return "standard" if tier == "standard_only" else tier
