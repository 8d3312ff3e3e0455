"""`runs label`."""

from typing import Annotated

import typer

from ... import registry as api
from ..options import AuthorOption, DbOption, JsonOption, RootOption
from ..render import output
from ..render.labels import print_labels


def label(
    episode: Annotated[str, typer.Argument(metavar="EPISODE", help="An episode's id, or a unique start or end of it.")],
    labels: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Labels to give. reward=X corrects the grade.")
    ] = None,
    note: Annotated[str | None, typer.Option("--note", metavar="TEXT", help="Why.")] = None,
    remove: Annotated[
        list[str] | None, typer.Option("--remove", "-d", metavar="NAME", help="A label to withdraw.")
    ] = None,
    author: AuthorOption = None,
    as_json: JsonOption = False,
    root: RootOption = None,
    db: DbOption = None,
) -> None:
    """Label an episode, correct its grade, or show its labels. What was recorded does not change."""
    given: dict[str, str] = {}
    for text in labels or ():
        name, has_value, value = text.partition("=")
        if not has_value:
            raise api.InputError(f"{text!r} is not NAME=VALUE. Nothing was changed. --remove NAME withdraws a label.")
        given[name.strip()] = value.strip()
    with api.Registry.open(root, db) as registry:
        if isinstance(found := registry.find(episode), api.Run):
            raise api.InputError(f"{episode!r} is a run. Label one of its episodes, or use `runs tag`.")
        episode_id = found.id if isinstance(found, api.Episode) else found.episode_id
        if given or remove or note:
            registry.label(episode_id, given, note=note, author=author, remove=remove or ())
        current = registry.labels(episode_id)
    if as_json:
        output.json([item.to_dict() | {"number": item.number} for item in current])
    elif current:
        print_labels(current)
    else:
        output.line(f"{episode_id}: no labels")
