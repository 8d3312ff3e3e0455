"""The search index: for each gram, four bytes of case-folded text, the blocks of episodes that hold it.

The index only narrows a scan, so it may name too many episodes, and never too few. Both databases hold the same index.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any

import sqlalchemy as sa

from .tables import block_rows, gram_rows, run_rows

GRAMS = 262_139
"""Grams are hashed to this many numbers, which bounds a segment's rows. Frozen, as `grams_of` is: rows hold them."""
ID_END = 8
"""How many characters at the end of each episode's and trace's id are in the index."""
SEGMENT_BLOCKS = 1024
_MOST_ASKED = 64
_AT_ONCE = 2**20

Ranges = dict[int, list[tuple[int, int]]]
"""By a run's key: the first and last episode of blocks, rising and apart."""

_gram, _run, _block = gram_rows.c, run_rows.c, block_rows.c
IS_BEHIND = _run.last_indexed < _run.last_episode


def grams_of(text: str) -> set[int]:
    data, found = text.encode(), set[int]()
    for start in range(0, len(data), _AT_ONCE):
        piece, words = data[start : start + _AT_ONCE + 3], set[int]()
        for at in range(min(4, len(piece))):
            words.update(struct.unpack_from(f"<{(len(piece) - at) // 4}I", piece, at))
        found.update([word % GRAMS for word in words])
    return found


def candidates(connection: sa.Connection, text: str, runs: Any = None) -> Ranges | None:
    """Return the episodes that may hold `text`, of all runs or of those whose keys `runs` selects.

    They include all that are not indexed yet. None if there is no index, or the text is too short for it.
    """
    if not (grams := sorted(grams_of(text))[:_MOST_ASKED]):
        return None
    if (newest := connection.scalar(sa.select(sa.func.max(_block.segment)))) is None:
        return None
    behind = sa.select(_run.run, _run.last_indexed + 1, _run.last_episode).where(IS_BEHIND)
    blocks = sa.select(*_block["run", "first", "last"])
    segments: Iterable[int] = range(1, newest + 1)
    if runs is not None:
        behind, blocks = behind.where(_run.run.in_(runs)), blocks.where(_block.run.in_(runs))
        segments = connection.scalars(blocks.with_only_columns(_block.segment).distinct()).all()
    found: list[Any] = list(connection.execute(behind))
    for segment, bits in _holders(connection, list(segments), grams).items():
        places = [bit for bit in range(bits.bit_length()) if bits >> bit & 1]
        found += connection.execute(blocks.where(_block.segment == segment, _block.bit.in_(places)))
    return _joined((run, first, last) for run, first, last in found)


def _holders(connection: sa.Connection, segments: list[int], grams: list[int]) -> dict[int, int]:
    """Return the bits of the blocks that hold all of the grams, for each segment that has any."""
    query = sa.select(*_gram["segment", "blocks"]).where(_gram.gram.in_(grams))
    # Written into the statement, since there may be more of them than a driver takes parameters.
    query = query.where(_gram.segment.in_(sa.bindparam(None, segments, sa.Integer(), literal_execute=True)))
    rows: defaultdict[int, list[int]] = defaultdict(list)
    for row in connection.execute(query):
        rows[row.segment].append(int.from_bytes(row.blocks, "little"))
    common = {segment: reduce(int.__and__, each) for segment, each in rows.items() if len(each) == len(grams)}
    return {segment: bits for segment, bits in common.items() if bits}


def _joined(blocks: Iterable[tuple[int, int, int]]) -> Ranges:
    ranges: Ranges = {}
    for run, first, last in sorted(blocks):
        if (of_run := ranges.setdefault(run, [])) and first <= of_run[-1][1] + 1:
            of_run[-1] = of_run[-1][0], max(last, of_run[-1][1])
        else:
            of_run.append((first, last))
    return ranges
