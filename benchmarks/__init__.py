"""Measure runreg: `versus` other tools and an `earlier` commit, its `growth`, and `serve` over HTTP.

Some of these modules are imported by the other tools' Pythons, so this one imports only the standard library.
"""

from pathlib import Path

PROJECT = Path(__file__).parents[1]


class BenchmarkError(Exception):
    """A measurement could not be taken, or did not do the work that it was timed for."""


def require(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise BenchmarkError(f"{what}: found {found!r}, but wanted {wanted!r}. The figure would be wrong.")
