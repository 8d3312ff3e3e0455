"""Alembic revisions: the only code that creates tables. A released revision is never edited.

Importing this module does not import Alembic, so that checking a store's revision stays quick.
"""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlalchemy import Connection

REVISIONS = ("0001", "0002", "0003")
HEAD = REVISIONS[-1]
POSTGRES_SCHEMA = "runreg"

# Alembic hands revisions their connection through module globals.
_one_at_a_time = threading.Lock()


def upgrade(connection: "Connection", revision: str = HEAD) -> None:
    """Apply the missing revisions inside the caller's transaction, which holds the database's lock."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _one_at_a_time:
        command.upgrade(config, revision)
