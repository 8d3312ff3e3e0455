"""Clocks, sizes, and repeats that take turns."""

import statistics
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

_T = TypeVar("_T")


class Clock:
    """Adds up the time spent inside `with clock.running()`."""

    def __init__(self) -> None:
        self.seconds = self.cpu_seconds = 0.0

    @contextmanager
    def running(self) -> Generator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        self.seconds += time.perf_counter() - wall
        self.cpu_seconds += time.process_time() - cpu

    def rates(self, count: int) -> dict[str, float]:
        return {"per_s": count / self.seconds, "per_cpu_s": count / self.cpu_seconds}


def seconds_of(work: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def median_seconds(work: Callable[[_T], object], inputs: Iterable[_T]) -> float:
    return statistics.median(seconds_of(work, item) for item in inputs)


def in_turns(contenders: Mapping[str, Callable[[], _T]], repeats: int) -> dict[str, list[_T]]:
    """Each once in every round, the order reversed in every other, so that a slow spell of the machine hits all."""
    results: dict[str, list[_T]] = {name: [] for name in contenders}
    for number in range(repeats):
        for name in list(contenders)[:: -1 if number % 2 else 1]:
            results[name].append(contenders[name]())
    return results


def bytes_under(directory: Path | str) -> int:
    return sum(path.stat().st_size for path in Path(directory).rglob("*") if path.is_file())
