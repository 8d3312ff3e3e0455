"""One attempt at one request, through the openai or the anthropic SDK: on aiohttp, with raw JSON and no retries."""

import asyncio
import json
import logging
import re
import ssl
import urllib.request
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError

from ...layout.certificates import trusted_certificates
from ...layout.errors import InputError
from ...layout.retry import retry_after
from ...registry.recording import runreg_version
from ...registry.wires import WIRES, Api, Json, ModelError, error_of, event_data, event_of
from ..config.model import EvalConfig
from ..config.vendors import vendor_of
from .address import Address
from .sockets import most_connections

_TIMEOUTS = {"timeout": {"connect": 15}}  # --timeout covers the rest
_IDLE_SECONDS = 4  # uvicorn, and so vLLM, closes an idle connection after 5
_LONGEST_HEADER = 2**17
MAX_REPLY_BYTES = 128 * 2**20
_SURROGATE = re.compile("[\ud800-\udfff]")
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode

log = logging.getLogger("runreg")


class SdkTransport:
    def __init__(self, address: Address, api: Api, headers: dict[str, str], config: EvalConfig) -> None:
        self._sdk: Any = _import_sdk(vendor_of(api).name)
        # openai 2 uses httpx2 once it is in `sys.modules`, even while the thread that prices calls is importing it.
        with suppress(ImportError):
            import_module("httpx2")
        # httpx, or httpx2 from openai 3 on.
        self._httpx: Any = import_module(self._sdk.DefaultAsyncHttpxClient.__base__.__module__.partition(".")[0])
        self._api: Api = api
        self._url = self._httpx.URL(address.url(api))
        # What the SDK's `post` would make again for each call, at a tenth of the call's CPU. The key is never sent.
        self._options = self._sdk._models.FinalRequestOptions.construct(
            method="post", url=address.label, idempotency_key="unused"
        )
        public = {
            "host": self._url.netloc.decode(),
            "content-type": "application/json",
            "accept": "application/json",
            "accept-encoding": "gzip, deflate",
            "user-agent": f"runreg/{runreg_version()}",
            **({"anthropic-version": "2023-06-01"} if api == "anthropic" else {}),
        }
        credentials = address.credentials(api, headers)
        self._headers = self._httpx.Headers(public | credentials, encoding="utf-8")
        self._private = credentials.keys() - public.keys()
        self._timeout = config.timeout
        self._connections = asyncio.Semaphore(most_connections(config.max_concurrent))
        self._client: Any = None

    async def send(self, request: Json) -> Any:
        sdk = self._sdk
        try:
            async with self._connections, asyncio.timeout(self._timeout):  # a wait for our turn is no timeout
                return await self._post(request)
        except sdk.APIStatusError as error:
            response = error.response
            raise error_of(_parsed(response.content), response.status_code, retry_after(response.headers.get)) from None
        except Exception as error:
            cause = (error.__cause__ or error) if isinstance(error, sdk.APIError) else error
            raise self._failure(cause) from None

    def _failure(self, error: BaseException) -> ModelError:
        if isinstance(error, ModelError):
            return error
        if type(error) is TimeoutError:
            return ModelError(f"No answer within {self._timeout:g} s (--timeout).", kind="Timeout")
        if isinstance(error, self._httpx.TooManyRedirects):
            return ModelError("The endpoint redirects without end.", kind="BadResponse")
        if isinstance(error, (self._httpx.TransportError, aiohttp.ClientError, OSError)):
            return ModelError(_root_cause(error), kind="ConnectionError")
        return ModelError(f"The response could not be read: {_root_cause(error)}", kind="BadResponse")

    async def _post(self, request: Json) -> Any:
        self._client = self._client or self._open()
        options = self._options.model_copy(update={"content": _body(request)})
        response = await self._client.request(self._httpx.Response, options, stream=True)
        try:
            if not request.get("stream"):
                return _parsed(await response.aread())
            async with aclosing(response.aiter_bytes()) as pieces:
                return await self._read_stream(pieces)
        finally:
            await response.aclose()

    async def _read_stream(self, pieces: Any) -> Any:
        start = b""
        while not start.strip() and (piece := await anext(pieces, None)) is not None:
            start += piece
        if start.lstrip().startswith((b"{", b"[")):  # an error, or the reply of a server that does not stream
            return _parsed(start + b"".join([piece async for piece in pieces]))
        stream = WIRES[self._api].stream()
        async for data in event_data(start, pieces):
            stream.add(event_of(data))
        return stream.whole()

    def _open(self) -> Any:
        sdk, proxy, trusted = self._sdk, _proxy_for(str(self._url)), trusted_certificates()
        hooks = {"request": [self._keep_secrets], "response": [_limit_size]}
        options: Json = {"trust_env": False, "verify": trusted, "event_hooks": hooks}
        try:
            http = sdk.DefaultAioHttpClient(**options)
            # The transport takes a session, but the client has no way to pass one on.
            http._transport.client = lambda: _session(proxy, trusted)
        except RuntimeError:  # something has put openai 2 in the place of openai 3, without its extra
            log.warning("Calls take more CPU without aiohttp's transport. Run: pip install 'openai[aiohttp]'")
            limits = self._httpx.Limits(max_connections=None, keepalive_expiry=_IDLE_SECONDS)
            http = sdk.DefaultAsyncHttpxClient(**options, proxy=proxy, limits=limits)
        http.build_request = self._build_request
        client: Any = sdk.AsyncAnthropic if self._api == "anthropic" else sdk.AsyncOpenAI
        lean = type(client.__name__, (client,), {"default_headers": {"Authorization": "unused"}})
        # With a key and a URL given, the SDK looks for no others.
        return lean(api_key="unused", base_url=self._options.url, max_retries=0, http_client=http)

    def _build_request(self, *, content: bytes, **_: Any) -> Any:
        """Send our headers alone. The SDK's cost CPU, and its variables can add a key for another endpoint to them."""
        headers, stream = self._headers.copy(), self._httpx.ByteStream(content)
        headers["content-length"] = str(len(content))
        request = self._httpx.Request("POST", self._url, headers=headers, stream=stream, extensions=_TIMEOUTS)
        request.read()
        return request

    async def _keep_secrets(self, request: Any) -> None:
        """httpx takes `authorization` out of a request that is redirected to another host, but no other header."""
        if request.url != self._url and _origin(request.url) != _origin(self._url):
            for name in self._private:
                request.headers.pop(name, None)

    async def aclose(self) -> None:
        if self._client:
            await self._client.close()


async def _limit_size(response: Any) -> None:
    """Bound the unpacked body. httpx and the SDK read those of redirects and errors themselves, by the same method."""

    async def limited() -> AsyncGenerator[bytes]:
        del response.aiter_bytes  # or the two would keep each other until the garbage collector comes
        size = 0
        async with aclosing(response.aiter_bytes()) as pieces:
            async for piece in pieces:
                if (size := size + len(piece)) > MAX_REPLY_BYTES:
                    raise ModelError(f"The reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB.", kind="TooLarge")
                yield piece

    response.aiter_bytes = limited


def _import_sdk(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        wanted = "runreg[anthropic]" if name == "anthropic" else "openai[aiohttp]"
        raise InputError(
            f"The {name} package is needed ({error}). Nothing was run. Install it with: pip install '{wanted}'"
        ) from error


def _session(proxy: str | None, trusted: ssl.SSLContext) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=trusted),
        proxy=proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
        max_field_size=_LONGEST_HEADER,
    )


def _origin(url: Any) -> object:
    return url.scheme, url.raw_host, url.port


def _proxy_for(url: str) -> str | None:
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _body(request: Json) -> bytes:
    text = _encode(request)
    return (text if text.isascii() else _SURROGATE.sub("\ufffd", text)).encode()  # UTF-8 cannot carry a lone one


def _parsed(body: bytes) -> Any:
    """JSON, or else the text, for an error to quote."""
    text = body.decode("utf-8-sig", "replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _root_cause(error: BaseException) -> str:
    while error.__cause__ and str(error.__cause__):
        error = error.__cause__
    if isinstance(error, HttpProcessingError):  # its text has a status that no server sent
        return " ".join(error.message.split())
    return str(error) or type(error).__name__
