"""The transport of a dry run."""

from dataclasses import dataclass

from ...registry.wires import Json
from ..scheduling.engine import Request


class NotSent(Exception):
    """Ends a conversation at its first request."""


@dataclass
class Unsent:
    """Adds each request to `requests` in place of sending it."""

    url: str | None
    requests: list[Request]

    async def send(self, request: Json) -> None:
        self.requests.append(Request(self.url, request))
        raise NotSent

    async def aclose(self) -> None:
        """There is no connection to close."""
