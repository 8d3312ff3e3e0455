"""Copy a version from another store."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ...layout.blobs import Blobs
from ...layout.manifest import blobs_of
from ...layout.names import sortable_id
from ...layout.staging import staging
from ..queries import list_versions
from ..records import SaveEntry
from ..store import Store
from .saving import journal_for


class CopiedVersion(NamedTuple):
    """A version in another store: its saves, and the blobs that have its files."""

    saves: Sequence[SaveEntry]
    blobs: Blobs


def copy_version(store: Store, version: CopiedVersion) -> bool:
    """Copy the saves that this store lacks, after the blobs. Return whether anything was added.

    A version that was deleted here comes back, as a deleted run does. Raises StorageError if the other store has lost
    a blob. No version is made then.
    """
    root, journal = journal_for(store, None)
    first, saves = version.saves[0], journal.lacking(version.saves)
    is_here = partial(list_versions, store, name=first.name, sha256=first.sha256)
    if not saves and is_here():
        return False
    with staging(root, store.blobs(root)) as stage:
        for sha256 in blobs_of(version.blobs, first.sha256, is_reference=first.uri is not None):
            stage.add(version.blobs.chunks(sha256))
        stage.publish()
        journal.copy(saves)
        if not is_here():  # a deletion ends all older saves, so the version needs newer saves
            journal.add(lambda _: [save.model_copy(update={"id": sortable_id()}) for save in version.saves])
    return True
