"""A request and a response that an instrumentation copied whole, in a provider's form or in LangChain's."""

from contextlib import suppress

from ....layout.values import as_dict, as_list
from ...records import Usage
from ...wires import WIRES, Api, Json, ModelError, read_body, read_request
from . import langchain
from .exchange import Exchange


def read_exchange(asked: Json, answer: Json, provider: str | None = None) -> Exchange:
    """Read whichever of the two bodies has a known form."""
    is_anthropic = "choices" not in answer and (provider == "anthropic" or "stop_reason" in answer)
    is_responses = "input" in asked or answer.get("object") == "response"
    api: Api = "anthropic" if is_anthropic else "responses" if is_responses else "chat"
    exchange, messages = Exchange(), as_list(asked.get("messages"))
    is_chat = messages and all("role" in as_dict(item) and "parts" not in item for item in messages)
    with suppress(ModelError):  # the span's attributes are read in the body's place
        if "model" in asked and (api == "responses" or is_chat):
            exchange.request = read_request(api, asked)
        if as_list(answer.get({"chat": "choices", "responses": "output", "anthropic": "content"}[api])):
            exchange = Exchange(**vars(read_body(WIRES[api], answer)), request=exchange.request)
    exchange.usage = exchange.usage or Usage.reported(answer.get("usage")) or langchain.usage_in(answer)
    exchange.fill_from(langchain.read_exchange(asked, answer))
    return exchange
