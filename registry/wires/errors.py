"""A model call that failed, and what the failure says about trying again."""

import re
from dataclasses import dataclass
from typing import Any

from ...layout import codec
from ...layout.values import as_dict, as_list, as_text, plain
from ..records import Usage

_MOST_QUOTED = 2000
# Not "exceeded your current quota", which Gemini also says of a limit for each minute.
_NO_CREDIT = re.compile(
    r"(?i)insufficient[_ ](quota|balance|credits?)|(credit|account) balance (is )?(too low|exhausted)|out of credits?"
    r"|billing_(error|hard_limit|not_active)|exceeded_current_quota|credit_balance|arrearage|credits are depleted"
    r"|all available credits|have any credits|spend(ing)?[_ ](limit|cap)|specified (\w+ )?API usage limits"
)
# OpenRouter reserves the most that each open request may cost, and answers 402 until some of those requests end.
_IN_FLIGHT = re.compile(r"(?i)in[_ -]flight[_ ](budget|requests?)")
_SECONDS = re.compile(r"(\d+(?:\.\d+)?)s")
# An error inside a stream has only its name.
_STATUS_BY_NAME = {
    re.compile(r"rate_limit|too_many_requests|RESOURCE_EXHAUSTED"): 429,
    re.compile(r"overloaded"): 529,
    re.compile(r"authentication_error|invalid_api_key"): 401,
    re.compile(r"invalid_|context_length|image_|.*_policy"): 400,
}


@dataclass(eq=False)
class ModelError(Exception):
    message: str
    status: int | None = None
    kind: str = "ProviderError"
    """Recorded as the error's type. The others are `ConnectionError`, `Timeout`, `BadResponse` and `TooLarge`."""
    retry_after: float | None = None
    retries: int = 0
    names: str = ""
    """The provider's own code and type for the error."""
    parameter: str | None = None
    """The request's parameter that the provider blames."""
    usage: Usage | None = None
    """What was billed in spite of the failure. A usage without counts means that the amount is unknown."""
    served_model: str | None = None
    source: dict[str, Any] | None = None
    """The keys of `Call.source` that the price depends on. The runner's client sets them."""

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}" if self.status else self.message

    @property
    def _is_over_budget_in_flight(self) -> bool:
        return self.status == 402 and _IN_FLIGHT.search(f"{self.names} {self.message[:300]}") is not None

    @property
    def is_out_of_credit(self) -> bool:
        if self._is_over_budget_in_flight:
            return False
        said = f"{self.names} {self.message[:300]}"  # further on, a message may quote the prompt
        return self.status == 402 or (self.kind == "ProviderError" and _NO_CREDIT.search(said) is not None)

    @property
    def is_rate_limit(self) -> bool:
        """Whether waiting helps. OpenAI also answers 429 to one request that is larger than the limit itself."""
        is_too_large = self.message.startswith("Request too large")
        is_limit = self.status in (429, 529) or self._is_over_budget_in_flight
        return is_limit and not is_too_large and not self.is_out_of_credit

    @property
    def is_retryable(self) -> bool:
        may_pass = self.status is None or self.status in (408, 409) or self.status >= 500
        return self.is_rate_limit or (may_pass and self.kind != "TooLarge" and not self.is_out_of_credit)


def bad_response(message: str) -> ModelError:
    return ModelError(message, kind="BadResponse")


def error_of(body: Any, status: int | None = None, retry_after: float | None = None) -> ModelError:
    """Read an error body of any shape. Without an HTTP `status`, take the one that the body gives or implies."""
    fields = as_dict(_innermost(body))
    names = [str(fields[key]) for key in ("code", "status", "type") if fields.get(key)]
    names += filter(None, [as_text(as_dict(fields.get("metadata")).get("reason"))])  # OpenRouter's
    stated = (int(name) for name in names if re.fullmatch(r"[45]\d\d", name))
    implied = (code for name in names for pattern, code in _STATUS_BY_NAME.items() if pattern.match(name))
    delays = (_SECONDS.fullmatch(str(as_dict(item).get("retryDelay"))) for item in as_list(fields.get("details")))
    waits = [float(delay[1]) for delay in delays if delay] + ([] if retry_after is None else [retry_after])
    return ModelError(
        error_text(body),
        status or next(stated, None) or next(implied, None),
        retry_after=max(waits, default=None),
        names=" ".join(names),
        parameter=as_text(fields.get("param")),
    )


def raise_if_error(holder: dict[str, Any]) -> None:
    """Raise the error that a body, a choice or an event holds. Some gateways send one with status 200."""
    if holder.get("error") or holder.get("type") == "error" or holder.get("object") == "error":
        raise error_of(holder)


def _innermost(body: Any) -> Any:
    body = next(iter(as_list(body)), body)  # Gemini wraps it in a list
    return as_dict(body).get("error") or body


def error_text(body: Any) -> str:
    """Extract the provider's message from an error body of any shape."""
    fields = as_dict(body := _innermost(body))
    text = fields.get("message") or fields.get("detail") or body
    text = text.strip() if isinstance(text, str) else codec.dumps(plain(text)).decode()
    if isinstance(code := fields.get("code") or fields.get("type"), str) and code not in text:
        text += f" ({code})"
    if len(text) > _MOST_QUOTED:  # cut at a space, since half a key would no longer be recognised as one
        text = text[:_MOST_QUOTED].rpartition(" ")[0] + " ..."
    return text or "no message"
