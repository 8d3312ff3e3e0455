"""Answer runreg's requests until it hangs up."""

import asyncio
import atexit
import contextlib
import gc
import os
import socket
import sys
import threading
import traceback
from typing import Any, Protocol

from . import finding
from .link import HEADER, Json, Link

_SECONDS_TO_REACT = 1


class Stack(Protocol):
    """An environment of either API. Tasks are known by their position."""

    async def open(self, resources: contextlib.AsyncExitStack) -> Json: ...
    def tasks(self, start: int, count: int) -> list[Json]: ...
    async def run(self, job: int, position: int, count: int) -> list[Json]: ...
    async def score(self, job: int, position: int | None, stored: list[Json]) -> list[Json]: ...


class Worker:
    _stack: Stack

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._resources = contextlib.AsyncExitStack()
        self._hung_up = asyncio.Event()
        self._is_closing = threading.Event()
        handlers = {"find": self._find, "open": self._open, "tasks": self._tasks, "run": self._run, "ping": self._ping}
        self._link = Link(self._write, handlers | {"score": self._score})

    async def _find(self, name: str, is_legacy: bool, install: bool) -> Json:
        return finding.require(name, is_legacy=is_legacy, install=install)

    async def _open(self, settings: Json) -> Json:
        gc.disable()  # importing verifiers makes a great many objects that all stay, and sweeping them is slow
        if settings["is_legacy"]:
            from .v0 import V0

            self._stack = V0(settings, self._link)
        else:
            from .v1 import V1

            self._stack = V1(settings, self._link)
        gc.freeze()
        gc.enable()
        return await self._stack.open(self._resources)

    async def _tasks(self, start: int, count: int) -> list[Json]:
        return self._stack.tasks(start, count)

    async def _run(self, **arguments: Any) -> list[Json]:
        return await self._stack.run(**arguments)

    async def _score(self, **arguments: Any) -> list[Json]:
        return await self._stack.score(**arguments)

    async def _ping(self) -> None:
        pass

    def _write(self, data: bytes) -> None:
        # Blocking, so that a finished episode is out of this process before anything else can crash it.
        with contextlib.suppress(ConnectionError):  # the reader learns of it too
            self._connection.sendall(data)

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with contextlib.suppress(ConnectionError), self._connection.makefile("rb") as incoming:
            while len(header := incoming.read(HEADER.size)) == HEADER.size:
                (size,) = HEADER.unpack(header)
                if len(data := incoming.read(size)) == size:
                    loop.call_soon_threadsafe(self._link.receive, data)
        loop.call_soon_threadsafe(self._hung_up.set)
        if not self._is_closing.wait(_SECONDS_TO_REACT):  # the environment blocks the loop, so no teardown can run
            os._exit(1)

    async def serve(self) -> None:
        threading.Thread(target=self._read, args=(asyncio.get_running_loop(),), daemon=True).start()
        await self._hung_up.wait()
        self._is_closing.set()
        await self._link.close(ConnectionError("The run has ended."))
        await self._resources.aclose()


def serve(socket_fd: int) -> int:
    """Returns the exit code."""
    os.set_inheritable(socket_fd, False)
    sys.path.append(os.getcwd())  # last, so that a stray file hides no installed package
    code = 0
    try:
        asyncio.new_event_loop().run_until_complete(Worker(socket.socket(fileno=socket_fd)).serve())
    except BaseException:
        traceback.print_exc()
        code = 1
    # v0 tears down at exit. A normal exit would first wait for every thread that the environment has left running.
    atexit._run_exitfuncs()  # pyright: ignore[reportPrivateUsage]
    return code
