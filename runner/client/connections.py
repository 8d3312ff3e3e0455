"""The httpx transport under the SDKs' clients: aiohttp's connections, and the headers that each host may see.

The SDKs' own `DefaultAioHttpClient` cannot be told to accept long headers, to keep no cookies or to bound a reply.
"""

from collections.abc import AsyncIterator

import aiohttp
import httpx2

from ...layout.certificates import trusted_certificates
from ...layout.proxies import proxy_for
from ...registry.wires import ModelError

MAX_REPLY_BYTES = 128 * 2**20
_CONNECT_SECONDS = 15  # --timeout covers the rest
_IDLE_SECONDS = 4  # uvicorn, and so vLLM, closes an idle connection after 5
_LONGEST_HEADER = 2**17
# aiohttp unpacks the body, so the encoding and the length that the server gave would mislead httpx.
_NOT_PASSED_ON = frozenset({b"content-encoding", b"content-length", b"set-cookie"})


class EndpointTransport(httpx2.AsyncBaseTransport):
    """Sends `credentials` to the endpoint's own origin alone, and `headers` also to wherever a redirect leads.

    The headers that the SDK made are not sent, since its environment variables can add another endpoint's key to them.
    Create the transport in the event loop that will use it.
    """

    def __init__(self, endpoint: httpx2.URL, headers: dict[str, str], credentials: dict[str, str]) -> None:
        self._origin = _origin(endpoint)
        self._own_headers = headers | credentials
        self._other_headers = {name: self._own_headers[name] for name in headers}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=trusted_certificates()),
            proxy=proxy_for(str(endpoint)),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=_LONGEST_HEADER,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await self._session.request(
            request.method,
            str(request.url),
            headers=self._own_headers if _origin(request.url) == self._origin else self._other_headers,
            data=await request.aread() or None,
            allow_redirects=False,  # httpx follows a redirect, and so comes back here for the next host's headers
        )
        headers = [(name, value) for name, value in response.raw_headers if name.lower() not in _NOT_PASSED_ON]
        return httpx2.Response(response.status, headers=headers, stream=_BoundedBody(response))

    async def aclose(self) -> None:
        await self._session.close()


class _BoundedBody(httpx2.AsyncByteStream):
    """The unpacked body of any response, also of a redirect or an error, which httpx and the SDK read themselves."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        while piece := await self._response.content.readany():
            size += len(piece)
            if size > MAX_REPLY_BYTES:
                raise ModelError(f"The reply is over the limit of {MAX_REPLY_BYTES >> 20} MiB.", kind="TooLarge")
            yield piece

    async def aclose(self) -> None:
        self._response.release()


def _origin(url: httpx2.URL) -> tuple[str, bytes, int | None]:
    return url.scheme, url.raw_host, url.port
