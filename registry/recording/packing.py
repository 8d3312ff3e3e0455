"""The archiver's functions under the names by which the writer calls them."""

from .archiving import archive_run as pack_run
from .archiving import unarchive_last_chunk as unpack_last
from .archiving import unarchive_run as unpack_run

__all__ = ["pack_run", "unpack_last", "unpack_run"]
