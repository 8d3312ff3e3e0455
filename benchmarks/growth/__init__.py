"""What a large store, a large run and a long conversation cost, each beside a small one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    work: str
    database: str
    unit: str
    small: float
    large: float
    target: str
    met: bool
