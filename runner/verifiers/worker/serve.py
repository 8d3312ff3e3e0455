"""Answer runreg's requests until it hangs up."""

import asyncio
import atexit
import contextlib
import gc
import os
import socket
import sys
import threading

from . import finding
from .link import Json, Link

_SECONDS_TO_REACT = 1


class Worker:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._resources = contextlib.AsyncExitStack()
        self._hung_up = asyncio.Event()
        self._is_closing = threading.Event()
        self._link = Link(self._write, {"find": finding.require, "open": self._open, "ping": lambda: None})

    async def _open(self, settings: Json) -> Json:
        """Load the environment, which from then on serves `tasks`, `run` and `score`. Tasks go by their position."""
        gc.disable()  # importing verifiers makes a great many objects that all stay, and sweeping them is slow
        if settings["is_legacy"]:
            from .v0 import V0 as Environment
        else:
            from .v1 import V1 as Environment
        env = Environment(settings, self._link)
        gc.freeze()
        gc.enable()
        self._link.handlers.update(tasks=env.tasks, run=env.run, score=env.score)
        return await env.open(self._resources)

    def _write(self, data: bytes) -> None:
        # Blocking, so that a finished episode is out of this process before anything else can crash it.
        with contextlib.suppress(ConnectionError):  # the reader learns of it too
            self._connection.sendall(data)

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with contextlib.suppress(ConnectionError), self._connection.makefile("rb") as incoming:
            while (line := incoming.readline()).endswith(b"\n"):
                loop.call_soon_threadsafe(self._link.receive, line)
        loop.call_soon_threadsafe(self._hung_up.set)
        if not self._is_closing.wait(_SECONDS_TO_REACT):  # the environment blocks the loop, so no teardown can run
            os._exit(1)

    async def serve(self) -> None:
        threading.Thread(target=self._read, args=(asyncio.get_running_loop(),), daemon=True).start()
        await self._hung_up.wait()
        self._is_closing.set()
        await self._link.close(ConnectionError("The run has ended."))
        await self._resources.aclose()


def serve(socket_fd: int) -> None:
    sys.path.append(os.getcwd())  # last, so that a stray file hides no installed package
    try:
        asyncio.new_event_loop().run_until_complete(Worker(socket.socket(fileno=socket_fd)).serve())
    finally:
        # verifiers v0 runs an environment's teardown only from `atexit`, and has no public call for that. `supervise`
        # skips the normal exit, which would wait for the environment's threads first.
        atexit._run_exitfuncs()  # noqa: SLF001  # pyright: ignore[reportPrivateUsage]
