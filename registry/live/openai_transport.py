"""Record an OpenAI client's calls from an httpx transport, which is the hook that its SDK offers.

The SDK does not give out a client's httpx client, which holds the user's proxies, certificates and hooks. So the
transport sends each request through a second copy of the client, the sender, by `post` and the other verbs.
"""

import inspect
import re
import sys
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from weakref import WeakKeyDictionary

import httpx2
import openai

from ..errors import ConflictError, StorageError
from ..records import Agent
from ..wires.endpoints import Endpoint
from ..wires.wire import Json, parsed_object
from .attempt import Attempt, Caller, current_caller
from .awaitable import awaitable
from .call_recorder import CallRecorder
from .response_tap import record_async_response, record_response

_ENDPOINTS: dict[str, Endpoint] = {
    "/chat/completions": "chat",
    "/completions": "completions",
    "/responses": "responses",
    "/responses/compact": "compact",
}
_STORED_RESPONSE = re.compile(r"/responses/([^/]+)(?:/cancel)?$")
_BOUNDARY = re.compile(r"multipart/form-data; *boundary=([^;]+)")
_PART_HEAD = re.compile(r'.*?; name="([^"]*)"(?:; filename="([^"]*)")?(?:.*\r\nContent-Type: ([^\r]*))?', re.DOTALL)
_SENDERS_KEY = "runreg-asks-the-wrapped-client"
"""Stands for a key that a function or an identity provider gives, so that only the sender asks for the real key."""
_KEY_HEADERS = ("Authorization", "api-key")
_SIGNING_HEADERS = ("authorization", "x-amz-content-sha256", "x-amz-date", "x-amz-security-token")
_FRAMING_HEADERS = ("host", "content-length", "transfer-encoding")

_originals = WeakKeyDictionary[Any, Any]()
"""The client that each wrapped client was made from, so that wrapping again and again builds no chain."""
_is_sending = ContextVar("runreg is sending", default=False)
"""Set while a sender works. If the sender is a copy of a wrapped client, only the later `wrap` records the call."""


def with_recording_transport(client: Any, recorder: CallRecorder, agent: Agent) -> Any:
    client = _originals.get(client, client)
    # Retries, and the callbacks that report them, are left to the copy that the user calls.
    callbacks = {"on_retry", "on_call_finished"} & inspect.signature(client.copy).parameters.keys()
    sender = client.copy(max_retries=0, **dict.fromkeys(callbacks))
    copy, is_signed = client, isinstance(client, openai.BedrockOpenAI | openai.AsyncBedrockOpenAI)
    if not is_signed and (not sender.api_key or sender.workload_identity):
        try:
            copy = client.copy(api_key=_SENDERS_KEY, base_url=client.base_url)
        except openai.OpenAIError:  # a `provider`, such as Bedrock, takes no key, and signs each request itself
            is_signed = True

    # Default headers and cookies are left to the user's own httpx client.
    options: Json = {"trust_env": False, "cookies": CookieJar(DefaultCookiePolicy(allowed_domains=[]))}
    if isinstance(client, openai.AsyncOpenAI):
        http = httpx2.AsyncClient(transport=_AsyncTransport(sender, recorder, agent, is_signed), **options)
    else:
        http = httpx2.Client(transport=_SyncTransport(sender, recorder, agent, is_signed), **options)
    http.headers.clear()
    copy = copy.copy(http_client=http)
    _originals[copy] = client
    return copy


class _Transport:
    def __init__(self, sender: Any, recorder: CallRecorder, agent: Agent, is_signed: bool) -> None:
        self._sender, self._recorder, self._agent, self._is_signed = sender, recorder, agent, is_signed

    def _begin(self, request: httpx2.Request, caller: Caller) -> tuple[Attempt | None, bool]:
        """Return the attempt, if the request is recorded, and whether the sender must leave the response unread."""
        path = request.url.path
        if _is_sending.get():
            return None, True
        ending = next(filter(path.endswith, _ENDPOINTS), None)
        if ending and request.method == "POST" and (body := parsed_object(request.content)) is not None:
            self._recorder.learn_keys(request.headers)
            is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
            base_url = f"{request.url.scheme}://{request.url.netloc.decode()}{path.removesuffix(ending)}"
            attempt = self._recorder.begin(
                self._agent, _ENDPOINTS[ending], body, caller=caller, is_retry=is_retry, base_url=base_url
            )
            return attempt, bool(body.get("stream"))
        if request.method in ("GET", "POST") and (stored := _STORED_RESPONSE.search(path)):
            return self._recorder.begin_poll(stored[1]), request.url.params.get("stream") == "true"
        return None, True

    def _send(self, request: httpx2.Request, *, stream: bool) -> Any:
        """Have the sender send a request as it is. An async sender returns a coroutine."""
        options = {
            "headers": self._headers(request),
            "params": dict.fromkeys(self._sender.default_query, openai.omit),  # the URL has them already
            "timeout": openai.Timeout(**request.extensions["timeout"]),
        }
        arguments: Json = {"cast_to": httpx2.Response, "options": options}
        if request.method in ("GET", "POST"):
            arguments["stream"] = stream
        if boundary := _BOUNDARY.match(request.headers.get("content-type", "")):
            arguments["files"] = _form_parts(request.content, boundary[1])  # the SDK refuses a form as `content`
        elif request.content:
            arguments["content"] = request.content
        return getattr(self._sender, request.method.lower())(str(request.url), **arguments)

    def _headers(self, request: httpx2.Request) -> Json:
        """The request's headers, with `omit` for each header that the sender would add to them."""
        given = {name.decode(): value.decode(request.headers.encoding) for name, value in request.headers.raw}
        left_to_sender = {
            *_FRAMING_HEADERS,
            *(_SIGNING_HEADERS if self._is_signed else ()),
            *(name.lower() for name, value in given.items() if value.endswith(_SENDERS_KEY)),
        }
        has_own_key = left_to_sender.isdisjoint(name.lower() for name in _KEY_HEADERS)
        senders = [*self._sender.default_headers, *(_KEY_HEADERS if has_own_key else ())]
        omitted = {name: openai.omit for name in senders if name not in given}  # openai 2 tells names apart by case
        return omitted | {name: value for name, value in given.items() if name.lower() not in left_to_sender}


class _SyncTransport(_Transport, httpx2.BaseTransport):
    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        with _never_retried():
            return self._handle(request)

    def _handle(self, request: httpx2.Request) -> httpx2.Response:
        request.read()
        attempt, stream = self._begin(request, current_caller())
        try:
            with _sending():
                response = _relayed(self._send(request, stream=stream))
        except openai.APIStatusError as error:
            response = _relayed(error.response)
        except BaseException as error:
            if attempt:
                attempt.fail_to_send(error)
                self._recorder.end(attempt)
            _raise_if_connection_error(error)
            raise
        if attempt:
            record_response(self._recorder, attempt, response)
        return response

    def close(self) -> None:
        self._sender.close()


class _AsyncTransport(_Transport, httpx2.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        with _never_retried():
            return await self._handle(request)

    async def _handle(self, request: httpx2.Request) -> httpx2.Response:
        await request.aread()
        attempt, stream = await awaitable(self._begin)(request, current_caller())
        try:
            with _sending():
                response = _relayed(await self._send(request, stream=stream))
        except openai.APIStatusError as error:
            response = _relayed(error.response)
        except BaseException as error:
            if attempt:
                attempt.fail_to_send(error)
                await awaitable(self._recorder.end)(attempt)
            _raise_if_connection_error(error)
            raise
        if attempt:
            await record_async_response(self._recorder, attempt, response)
        return response

    async def aclose(self) -> None:
        await self._sender.close()


@contextmanager
def _sending() -> Generator[None]:
    """Keep the sender's request from counting as a second call, for an earlier `wrap` or for OpenInference."""
    is_traced = "openinference.instrumentation.openai" in sys.modules
    before = _is_sending.set(True)
    try:
        with sys.modules["openinference.instrumentation"].suppress_tracing() if is_traced else nullcontext():
            yield
    finally:
        _is_sending.reset(before)


class _ConflictError(ConflictError, openai.OpenAIError):
    pass


class _StorageError(StorageError, openai.OpenAIError):
    pass


@contextmanager
def _never_retried() -> Generator[None]:
    """Let the store's errors reach the caller. openai 2 takes any error but its own for a lost connection."""
    try:
        yield
    except (ConflictError, StorageError) as error:
        if not openai.__version__.startswith("2."):
            raise
        kind = _ConflictError if isinstance(error, ConflictError) else _StorageError
        raise kind(*error.args) from error


def _form_parts(form: bytes, boundary: str) -> list[tuple[str, tuple[str | None, bytes, str | None]]]:
    """Split a form that httpx has encoded into the fields and files from which httpx encodes the same form."""
    parts: list[tuple[str, tuple[str | None, bytes, str | None]]] = []
    for part in form.split(f"--{boundary}".encode()):
        head, _, data = part.partition(b"\r\n\r\n")
        if found := _PART_HEAD.match(head.decode().replace("\\\\", "\\")):  # httpx doubles each backslash in a name
            name, filename, content_type = found.groups()
            parts.append((name, (filename, data.removesuffix(b"\r\n"), content_type)))
    return parts


def _raise_if_connection_error(error: BaseException) -> None:
    """Undo the sender's wrapping of a failed connection, since the SDK retries only httpx's own errors."""
    if isinstance(error, openai.APIConnectionError) and (cause := error.__cause__):
        raise cause from cause.__cause__


def _relayed(result: Any) -> httpx2.Response:
    """Give the sender's response as one of httpx2, since the user's own httpx client may be of the older httpx."""
    # The sender wraps the response for `with_raw_response`, and openai 2 also wraps a response that is left unread.
    response = getattr(result, "http_response", None) or getattr(result, "response", result)
    headers = httpx2.Headers(response.headers.raw)
    parts: Json = {"headers": headers, "extensions": response.extensions, "request": response.request}
    if not response.is_closed:
        return httpx2.Response(response.status_code, stream=_RawBody(response), **parts)
    for name in ("content-encoding", "content-length"):  # these describe the body before it was unpacked
        headers.pop(name, None)
    return httpx2.Response(response.status_code, content=response.content, **parts)


class _RawBody(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, response: Any) -> None:
        self._response = response

    def __iter__(self) -> Iterator[bytes]:
        return self._response.iter_raw()

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.aiter_raw()

    def close(self) -> None:
        self._response.close()

    async def aclose(self) -> None:
        await self._response.aclose()
