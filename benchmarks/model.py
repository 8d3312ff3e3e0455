"""A chat model on loopback that answers at once. It parses next to nothing, so that it is never the bottleneck."""

import asyncio
import json
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import cycle

from . import standard
from .processes import serving

_DISTINCT_REPLIES = 2000
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def instant_model() -> AbstractContextManager[str]:
    """Serve from a process of its own, and give the base URL."""
    return serving([sys.executable, "-m", __name__])


def _reply(number: int) -> bytes:
    answer = {"role": "assistant", "content": standard.text(f"reply {number}", standard.ANSWER_SIZE)}
    usage = {"prompt_tokens": standard.INPUT_TOKENS, "completion_tokens": standard.OUTPUT_TOKENS}
    completion = {
        "id": f"reply-{number}",
        "object": "chat.completion",
        "created": 1,
        "model": standard.MODEL,
        "choices": [{"index": 0, "finish_reason": "stop", "message": answer}],
        "usage": usage | {"total_tokens": sum(usage.values())},
    }
    body = json.dumps(completion).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


class _Connection(asyncio.Protocol):
    def __init__(self, replies: Iterator[bytes]) -> None:
        self._replies = replies
        self._received = b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._send = transport.write

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, blank_line, body = self._received.partition(b"\r\n\r\n")
        length = int(found[1]) if (found := _LENGTH.search(head)) else 0
        if blank_line and len(body) >= length:
            self._received = body[length:]
            is_chat = head.startswith(b"POST /v1/chat/completions ")
            self._send(next(self._replies) if is_chat else b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")


async def _serve() -> None:
    replies = cycle([_reply(number) for number in range(_DISTINCT_REPLIES)])
    server = await asyncio.get_running_loop().create_server(lambda: _Connection(replies), "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, 8192 if most < 0 else min(most, 8192)), most))
    asyncio.run(_serve())
