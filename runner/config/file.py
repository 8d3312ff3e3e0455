"""Read settings from a TOML file, and lay others over them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...layout import toml
from ...layout.errors import InputError
from ...layout.values import as_dict
from .model import PATH_SETTINGS
from .targets import is_suite, split_target


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it. Tables are merged key by key."""
    result = dict(base)
    for name, value in changes.items():
        both = isinstance(value, dict) and isinstance(result.get(name), dict)
        result[name] = merged(result[name], as_dict(value)) if both else value  # pyright: ignore[reportUnknownArgumentType]
    return result


def read_config_file(path: Path) -> dict[str, Any]:
    """Read the settings in a TOML file, unchecked. Keys may be written with `-` for `_`."""
    try:
        data = path.read_bytes()
        settings = toml.loads(data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except OSError as error:
        raise InputError(f"Could not read the config {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"The config {path} is not valid TOML in UTF-8: {error}.") from error
    settings = {name.replace("-", "_"): value for name, value in settings.items()}
    for table in ("sampling", "args", "extra_env_kwargs"):
        if isinstance(settings.get(table), dict):
            settings[table] = {name.replace("-", "_"): value for name, value in settings[table].items()}
    # A relative path that means nothing from here is taken from the config's own directory.
    if isinstance(taskset := settings.get("taskset"), str):
        target = split_target(taskset)[0]
        beside = path.parent / target
        if not os.path.exists(target) and (beside.is_file() or is_suite(target, beside)):
            settings["taskset"] = str(path.parent / taskset)
    for name in PATH_SETTINGS:
        if isinstance(file := settings.get(name), str) and not os.path.exists(file) and (path.parent / file).exists():
            settings[name] = str(path.parent / file)
    return settings
