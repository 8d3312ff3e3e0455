"""Record an Anthropic client's calls from middleware, which its SDK runs for each HTTP attempt."""

from typing import Any

import anthropic

from ...layout.values import as_dict
from ..records import Agent
from ..wires import WIRES
from .attempt import Attempt, Caller, current_caller
from .awaitable import awaitable
from .call_recorder import CallRecorder
from .response_tap import record_async_response, record_response

_ASKED_MODEL = "x-runreg-asked-model"
"""A header that goes from our first middleware to our last, and is never sent."""


def with_recording_middleware(client: Any, recorder: CallRecorder, agent: Agent) -> Any:
    """Record below the user's own middleware, where each request that is paid for passes, such as a fallback."""
    own = [each for each in client.middleware if not isinstance(each, _NoteAskedModel | _Record)]
    chain = [_NoteAskedModel(), *own] if own else []
    return client.copy(middleware=[*chain, _Record(recorder, agent)])


def _asks_a_model(request: anthropic.APIRequest) -> bool:
    return request.method.lower() == "post" and request.path == WIRES["anthropic"].path


class _NoteAskedModel(anthropic.Middleware):
    """Keeps a call in the trace of the model that the program asked, though middleware falls back to another model."""

    def handle(self, request: anthropic.APIRequest, call_next: Any) -> Any:
        return call_next(self._noted(request))

    async def handle_async(self, request: anthropic.APIRequest, call_next: Any) -> Any:
        return await call_next(self._noted(request))

    def _noted(self, request: anthropic.APIRequest) -> anthropic.APIRequest:
        if not _asks_a_model(request) or not (model := as_dict(request.json).get("model")):
            return request
        return request.copy(headers={**request.headers, _ASKED_MODEL: str(model)})


class _Record(anthropic.Middleware):
    def __init__(self, recorder: CallRecorder, agent: Agent) -> None:
        self._recorder, self._agent = recorder, agent

    def handle(self, request: anthropic.APIRequest, call_next: Any) -> Any:
        if not _asks_a_model(request):
            return call_next(_without_note(request))
        attempt = self._begin(request, current_caller())
        try:
            response = call_next(_without_note(request))
        except BaseException as error:
            attempt.fail_to_send(error)
            self._recorder.end(attempt)
            raise
        record_response(self._recorder, attempt, response.http_response)
        return response

    async def handle_async(self, request: anthropic.APIRequest, call_next: Any) -> Any:
        if not _asks_a_model(request):
            return await call_next(_without_note(request))
        attempt = await awaitable(self._begin)(request, current_caller())
        try:
            response = await call_next(_without_note(request))
        except BaseException as error:
            attempt.fail_to_send(error)
            await awaitable(self._recorder.end)(attempt)
            raise
        await record_async_response(self._recorder, attempt, response.http_response)
        return response

    def _begin(self, request: anthropic.APIRequest, caller: Caller) -> Attempt:
        headers = {name: value for name, value in request.headers.items() if isinstance(value, str)}
        asked_model = headers.pop(_ASKED_MODEL, None)
        self._recorder.learn_keys(headers)
        body = as_dict(request.json)
        return self._recorder.begin(
            self._agent, "anthropic", body, caller=caller, is_retry=request.retries_taken > 0, asked_model=asked_model
        )


def _without_note(request: anthropic.APIRequest) -> anthropic.APIRequest:
    if _ASKED_MODEL not in request.headers:
        return request
    return request.copy(headers={name: value for name, value in request.headers.items() if name != _ASKED_MODEL})
