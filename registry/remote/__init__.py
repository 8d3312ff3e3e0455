"""Runs that a server owns for clients in other processes. Nothing here knows HTTP."""

from ..formats.otel import encode_status
from .runs import RemoteRuns
from .spans import Signal, SpanReceiver
