"""Lose a store's database, or the process that backs the store up."""

from runreg.registry import backup

from support.crashes import die_at_step


def doomed_backup(place, target, step):
    with place.open() as registry:
        die_at_step(step)
        backup(registry, target)


def lose_database(place):
    if place.db:
        place.execute("drop schema runreg cascade")
    for file in place.root.glob(".runreg/registry.db*"):
        file.unlink()
