"""The stores that released versions wrote."""

import shutil

from . import PROJECT

FORMATS = sorted(path.name for path in (PROJECT / "tests/formats").iterdir() if (path / "sqlite").is_dir())


def lay_out(place, name):
    """Put the frozen store of this format in an empty place, and return the directory that it came from."""
    stored = PROJECT / "tests/formats" / name / ("postgres" if place.db else "sqlite")
    shutil.copytree(stored / "root", place.root)
    with place.client() as client:
        (client.execute if place.db else client.executescript)((stored / "database.sql").read_text())
    return stored
