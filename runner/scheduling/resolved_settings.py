"""Compare a resume's settings with those that its run began with, and refuse a change that affects results."""

import math
import re
from typing import Any

from ...layout.errors import InputError
from ...layout.values import as_dict, as_list, same
from ...registry.records import CUT_OFF, SCORER_WARNINGS, Run, Secrets, holds_stand_in
from ..config.declarations import Rule
from ..config.model import EvalConfig, settings_with
from ..scorers import REVIEW_COUNTS
from .cells import GRID
from .engine import Engine, short_digest

# A verifiers agent with no runtime ran on this machine, so to say so changes nothing. A resume may be asked to.
_SAYS_THIS_MACHINE = re.compile(r"env\.\w+\.runtime\.type \(unset -> 'subprocess'\)")


def resolved_settings(config: EvalConfig, engine: Engine, secrets: Secrets) -> dict[str, Any]:
    """What affects results but is not in the config: the engine's settings, and hashes of variables' values."""
    variables: dict[str, str] = {}
    for name, written in config.to_dict().items():
        if name not in (*settings_with(Rule.RESUME), "agents"):
            value = _without_secrets(Secrets().clean_config(Secrets().expand(written), name))
            if not same(value, _without_secrets(Secrets().clean_config(written, name))):
                variables[name] = short_digest(value)
    own = _without_secrets(secrets.clean_config(engine.resolved_settings()))
    return own | engine.prompt_settings() | {"from_variables": variables}


def require_same_config(run: Run, config: EvalConfig) -> None:
    # A setting that a later release added had its default in a run from before.
    before = EvalConfig(taskset="any").to_dict() | run.config
    before |= {name: getattr(config, name) for name in _raised(run, config)}
    changed = differences(_without_secrets(before), _without_secrets(Secrets().clean_config(config.to_dict())))
    _refuse(run, [change for change in changed if not _SAYS_THIS_MACHINE.fullmatch(change)])


def _raised(run: Run, config: EvalConfig) -> list[str]:
    """The settings by which the config extends the run. None is no bound."""
    sizes = {name: (run.config.get(name), getattr(config, name)) for name in settings_with(Rule.EXTEND)}
    return [name for name, (before, now) in sizes.items() if (now or math.inf) > (before or math.inf)]


def require_same_settings(run: Run, resolved: dict[str, Any]) -> None:
    if run.resolved is not None:
        # `require_same_rules` looks at whether other task rules make any difference to this run.
        aside = dict.fromkeys(("task_rules", GRID, SCORER_WARNINGS, REVIEW_COUNTS, CUT_OFF))
        _refuse(run, differences(run.resolved | aside, resolved | aside))


def _refuse(run: Run, changed: list[str]) -> None:
    if changed:
        raise InputError(
            f"The run {run.id} was not resumed, since this would change its results: {', '.join(changed)}. "
            "Nothing was changed. Leave that as it was, or start a new run."
        )


def _without_secrets(setting: Any) -> Any:
    """Make all secrets alike: one that was not stored cannot be compared, and giving it again is no change."""
    if table := as_dict(setting):
        return {name: _without_secrets(item) for name, item in table.items()}
    if items := as_list(setting):
        return [_without_secrets(item) for item in items]
    return "a secret" if isinstance(setting, str) and holds_stand_in(setting) else setting


def differences(before: Any, after: Any, path: str = "") -> list[str]:
    """Each change as `path (old -> new)`, except those that a resume may make to the run or to one of its agents."""
    if same(before, after):
        return []
    if not isinstance(before, dict) and not isinstance(after, dict):
        old, new = ("unset" if value is None else repr(value) for value in (before, after))
        return [f"{path} ({old} -> {new})"]
    old, new = as_dict(before), as_dict(after)  # pyright: ignore[reportUnknownArgumentType]
    holds_settings = not path or (path.startswith("agents.") and path.count(".") == 1)
    ignored = settings_with(Rule.RESUME) if holds_settings else ()
    return [
        found
        for name in old | new
        if name not in ignored
        for found in differences(old.get(name), new.get(name), f"{path}.{name}".lstrip("."))
    ]
