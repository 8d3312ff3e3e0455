"""Count a run's tool calls and their errors."""

from dataclasses import dataclass

from ..queries import Reader, RunSnapshot
from .result import Result


@dataclass(frozen=True)
class ToolSummary(Result):
    name: str | None
    calls: int
    episodes: int
    answered: int
    """The calls that have a result."""
    errors: int
    """Those whose result is marked as an error."""

    @property
    def error_rate(self) -> float | None:
        return self.errors / self.answered if self.answered else None


def summarize_tools(registry: Reader, run_id: str) -> list[ToolSummary]:
    """Return the tools that the run's current episodes called, the most used first."""
    with registry.store.read() as connection:
        tools = [ToolSummary(*row) for row in RunSnapshot.of(connection, run_id).tool_counts()]
    return sorted(tools, key=lambda tool: (-tool.calls, tool.name or ""))
