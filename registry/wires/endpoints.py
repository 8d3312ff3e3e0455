"""The endpoints at which another program may ask a model. Two have no wire, and are read as their nearest API."""

from typing import Literal

from ...layout.values import as_list
from .wire import Api, Json, dicts

Endpoint = Api | Literal["completions", "compact"]


def api_of(endpoint: Endpoint) -> Api:
    if endpoint == "completions":
        return "chat"
    return "responses" if endpoint == "compact" else endpoint


def request_in_api(endpoint: Endpoint, body: Json) -> Json:
    """Give a request's body as it would be in the endpoint's API. A completion's prompt becomes a user's message."""
    if endpoint != "completions":
        return body
    prompt = body.get("prompt")
    if len(prompts := as_list(prompt)) == 1 and isinstance(prompts[0], str):
        prompt = prompts[0]
    settings = {name: value for name, value in body.items() if name != "prompt"}
    return settings | {"messages": [{"role": "user", "content": prompt}]}


def response_in_api(endpoint: Endpoint, body: Json, *, is_event: bool = False) -> Json:
    """Give a response's body, or one event of its stream, as it would be in the endpoint's API."""
    if endpoint == "completions" and body.get("choices"):
        choices = [
            {
                "index": choice.get("index"),
                "finish_reason": choice.get("finish_reason"),
                "delta" if is_event else "message": {"role": "assistant", "content": choice.get("text")},
            }
            for choice in dicts(body["choices"])
        ]
        return body | {"choices": choices}
    if endpoint == "compact" and "output" in body:
        # The other items repeat parts of the history, and the model did not write them in this call.
        written = [item for item in dicts(body["output"]) if item.get("type") == "compaction"]
        return body | {"status": "completed", "output": written}
    return body
