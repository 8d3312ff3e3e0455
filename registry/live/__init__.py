"""The handles through which a harness or the runner records episodes as they happen."""

from .awaitable import awaitable
from .builder import EpisodeBuilder
from .open_runs import OpenRuns
from .run import LiveRun, Rollouts
from .trace_builder import TraceBuilder
