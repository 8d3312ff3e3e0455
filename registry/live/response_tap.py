"""Have a response recorded: at once if httpx has read it, and else as the program reads its stream."""

import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

import httpx2

from .attempt import Attempt
from .awaitable import awaitable
from .call_recorder import CallRecorder


def record_response(recorder: CallRecorder, attempt: Attempt, response: httpx2.Response) -> None:
    _note(recorder, attempt, response)
    if response.is_closed:
        recorder.end(attempt)
    else:
        response.stream = _Tap(recorder, attempt, response.stream)


async def record_async_response(recorder: CallRecorder, attempt: Attempt, response: httpx2.Response) -> None:
    _note(recorder, attempt, response)
    if response.is_closed:
        await awaitable(recorder.end)(attempt)
    else:
        response.stream = _AsyncTap(recorder, attempt, response.stream)


def _note(recorder: CallRecorder, attempt: Attempt, response: httpx2.Response) -> None:
    recorder.learn_keys(response.request.headers)  # a key that comes from a function is known only once it is sent
    attempt.answer(response.status_code, server_asks_retry=response.headers.get("x-should-retry") == "true")
    if response.is_closed:
        attempt.received, attempt.was_read_whole = [response.content], True
    else:
        attempt.encoding = response.headers.get("content-encoding")


def _is_collected() -> bool:
    """Whether the garbage collector closes a dropped stream, which it may do in the middle of a commit.

    Such an attempt is only marked as ended. The next call, or the end of the episode, records it.
    """
    return isinstance(sys.exception(), GeneratorExit)


class _Tap(httpx2.SyncByteStream):
    """Copies a body's bytes. httpx closes the stream once it has ended, has failed or is given up."""

    def __init__(self, recorder: CallRecorder, attempt: Attempt, stream: Any) -> None:
        self._recorder, self._attempt, self._stream = recorder, attempt, stream

    def __iter__(self) -> Iterator[bytes]:
        try:
            for piece in self._stream:
                self._attempt.receive(piece)
                yield piece
        except (Exception, KeyboardInterrupt) as error:
            self._attempt.fail(error)
            raise
        self._attempt.was_read_whole = True

    def close(self) -> None:
        self._attempt.has_ended = True
        self._stream.close()
        if not _is_collected():
            self._recorder.end(self._attempt)


class _AsyncTap(httpx2.AsyncByteStream):
    def __init__(self, recorder: CallRecorder, attempt: Attempt, stream: Any) -> None:
        self._recorder, self._attempt, self._stream = recorder, attempt, stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for piece in self._stream:
                self._attempt.receive(piece)
                yield piece
        except Exception as error:  # a task that is cancelled here abandons the stream, and is no failure
            self._attempt.fail(error)
            raise
        self._attempt.was_read_whole = True

    async def aclose(self) -> None:
        self._attempt.has_ended = True
        await self._stream.aclose()
        if not _is_collected():
            await awaitable(self._recorder.end)(self._attempt)
