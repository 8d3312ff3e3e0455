"""All that `runs serve` serves: the viewer, the JSON API and OTLP, on one store."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from starlette.types import ASGIApp

from ...registry import Registry
from ...registry.remote import RemoteRuns, SpanReceiver
from ...registry.sync import OpenCopies
from .access import Access
from .api import api_router, health_router
from .api_ask import ask_router
from .api_sync import sync_router
from .app import make_app
from .otlp import otlp_router

SILENT_SENDER_SECONDS = 120
"""A background push is heard from several times in this span."""


class Service(NamedTuple):
    app: ASGIApp
    runs: RemoteRuns


@contextmanager
def service(
    registry: Callable[[], Registry], access: Access, idle_seconds: float, sql_seconds: float
) -> Generator[Service]:
    runs = RemoteRuns(registry, idle_seconds, access.secrets)
    spans = SpanReceiver(registry, runs, idle_seconds, access.known_tokens)
    copies = OpenCopies(access.secrets)
    routers = [
        health_router(registry, access.secrets),
        api_router(registry, runs, access.secrets),
        sync_router(registry, copies),
        ask_router(registry, sql_seconds),
        otlp_router(spans),
    ]
    with ExitStack() as watchers:

        def watch() -> None:
            watchers.enter_context(runs.held.watching())
            watchers.enter_context(spans.watching())
            watchers.enter_context(copies.watching(min(idle_seconds, SILENT_SENDER_SECONDS)))

        access.once_it_has_tokens(watch)  # until then the server only reads, and takes over no run
        yield Service(make_app(registry, access, sql_seconds, routers, writer=registry), runs)
