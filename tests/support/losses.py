"""Lose a store's database, and keep its files."""


def lose_database(place):
    if place.db:
        place.execute("drop schema runreg cascade")
    for file in place.root.glob(".runreg/registry.db*"):
        file.unlink()
