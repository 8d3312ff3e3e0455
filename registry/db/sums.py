"""How a run's row holds the exact sums behind its totals."""

import json
from collections.abc import Mapping

from .tables import run_rows

SUMS = run_rows.c.tally


def read_sums(stored: str) -> dict[str, int]:
    return {name: int(digits, 16) << shift for name, (digits, shift) in json.loads(stored).items()}


def sums_text(sums: Mapping[str, int]) -> str:
    """Write each sum as hex digits and a shift, since a scaled float ends in about a thousand zero bits."""
    shifts = {name: (value & -value).bit_length() - 1 for name, value in sums.items() if value}
    return json.dumps({name: [f"{sums[name] >> shift:x}", shift] for name, shift in sorted(shifts.items())})
