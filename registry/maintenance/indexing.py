"""Add the episodes that were recorded or scored since the last time to the search index."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from ..analysis import searched_texts
from ..db import Database, block_rows, bodies, episode_rows, gram_rows, registry_info, run_rows
from ..db.grams import GRAMS, ID_END, IS_BEHIND, SEGMENT_BLOCKS, grams_of
from ..db.texts import Pages
from ..errors import StorageError
from ..recording import ReadWriter

# A block ends at either limit. With more grams it would match by chance, and with more episodes take long to scan.
BLOCK_GRAMS = 16_000
BLOCK_EPISODES = 128

_episode, _run = episode_rows.c, run_rows.c
log = logging.getLogger("runreg")


@dataclass
class _Block:
    run: int
    run_id: str
    first: int
    last: int = 0
    revisions: int = 0
    """The sum of its episodes' revisions, which a late score raises."""
    grams: set[int] = field(default_factory=set[int])


def index_store(registry: ReadWriter, *, drop: bool = False) -> int:
    """Bring the search index up to date, or with `drop` remove it. Return how many episodes were added to it.

    Safe beside writers, and after a kill it goes on where it was.

    Args:
        registry: The open registry.
        drop: Remove the index instead, and return 0. Searches work without the index, more slowly.

    Raises:
        StorageError: An episode in the database is damaged, or the database failed.

    Example:
        added = index_store(registry)
    """
    store, added = registry.store, 0
    if not store.exists():
        return 0
    if drop:
        store.database.write(_drop)
        return 0
    with store.read() as connection:
        behind = connection.execute(
            sa.select(*_run["run", "id", "last_indexed", "last_episode"]).where(IS_BEHIND)
        ).all()
    total, segment = sum(run.last_episode - run.last_indexed for run in behind), _Segment(store.database)
    for block in (block for run in behind for block in _blocks(store.database, run)):
        segment.add(block)
        if len(segment.blocks) == SEGMENT_BLOCKS:
            added, segment = added + store.database.write(segment.insert), _Segment(store.database)
            log.info("Indexing %s: %d%% of the episodes are done.", store.label, 100 * added / total)
    return added + (store.database.write(segment.insert) if segment.blocks else 0)


def _drop(connection: sa.Connection) -> None:
    _take_turn(connection)
    connection.execute(run_rows.update().where(_run.last_indexed > 0).values(last_indexed=0))
    for table in (block_rows, gram_rows):
        connection.execute(table.delete())


def _take_turn(connection: sa.Connection) -> None:
    """Keep others who change the index out until this transaction ends."""
    connection.execute(sa.select(registry_info).with_for_update())


def _blocks(database: Database, run: Any) -> Iterator[_Block]:
    pages, block = Pages(_episode.run == run.run, _episode.episode <= run.last_episode), None
    after: int = run.last_indexed
    while True:
        with database.read() as connection:
            if not (page := pages.after(connection, after)):
                break
        for after, body, texts in page:
            try:
                fields = bodies.assemble(body, texts)
                ends = [record["id"][-ID_END:] for record in (fields, *fields["traces"])]
                grams = grams_of("\0".join([*ends, *searched_texts(fields)]))
            except (ValueError, LookupError, TypeError) as error:
                raise StorageError(
                    f"An episode of the run {run.id} is damaged ({error!r}). Run `runs doctor`."
                ) from error
            block = block or _Block(run.run, run.id, after)
            block.last, block.revisions = after, block.revisions + fields["revision"]
            block.grams |= grams
            if len(block.grams) >= BLOCK_GRAMS or after - block.first + 1 >= BLOCK_EPISODES:
                yield block
                block = None
    yield from [block] if block else []


class _Segment:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._holders = [0] * GRAMS
        self.blocks: list[_Block] = []

    def add(self, block: _Block) -> None:
        holders, bit = self._holders, 1 << len(self.blocks)
        for gram in block.grams:
            holders[gram] |= bit
        self.blocks.append(replace(block, grams=set[int]()))

    def insert(self, connection: sa.Connection) -> int:
        """Store the segment, but for blocks that have changed since they were read. Return its episodes."""
        _take_turn(connection)
        kept = [(bit, block) for bit, block in enumerate(self.blocks) if _advance(connection, block)]
        if kept:
            # By the grams, since blocks go with their runs.
            number = (connection.scalar(sa.select(sa.func.max(gram_rows.c.segment))) or 0) + 1
            places = [(number, bit, block.run, block.first, block.last) for bit, block in kept]
            self._database.insert(connection, block_rows, places)
            grams = [(number, gram, _as_bytes(bits)) for gram, bits in enumerate(self._holders) if bits]
            self._database.insert(connection, gram_rows, grams)
        return sum(block.last - block.first + 1 for _, block in kept)


def _as_bytes(bits: int) -> bytes:
    return bits.to_bytes((bits.bit_length() + 7) // 8, "little")


def _advance(connection: sa.Connection, block: _Block) -> bool:
    """Note that a run is indexed to the end of this block, if it is up to its start, and nothing has changed."""
    is_next = (_run.run == block.run) & (_run.id == block.run_id) & (_run.last_indexed == block.first - 1)
    if not connection.scalar(sa.select(_run.run).where(is_next).with_for_update(key_share=True)):
        return False
    revisions = sa.select(sa.func.sum(_episode.revision)).filter_by(run=block.run)
    if connection.scalar(revisions.where(_episode.episode.between(block.first, block.last))) != block.revisions:
        return False
    connection.execute(run_rows.update().filter_by(run=block.run).values(last_indexed=block.last))
    return True
