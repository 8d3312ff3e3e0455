"""A suite file: a TOML file that lists subsets, each a data file or a Python taskset with settings of its own."""

import difflib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ...layout.errors import InputError
from ...layout.values import as_dict, as_list
from ..datafile import format_of
from .declarations import Rule
from .file import merged, read_toml, with_underscores
from .model import PATH_SETTINGS, EvalConfig, configs_from, settings_with
from .targets import data_path, is_suite, split_target, suite_path

SIZE_SETTINGS = ("num_tasks", "shuffle", "seed")
"""In a subset these choose the subset's tasks. As flags they choose among the tasks of the whole suite."""
_FOR_ANY_SUBSET = ("system_prompt", "max_turns", "time_limit", "token_limit", "sampling", "agents")
_OF_THE_WHOLE = ("task", "where", "failed_in", "subset_scorers", *SIZE_SETTINGS)
_TEMPLATES = ("template", "template_file")
_EXAMPLE = 'as in\n  [subsets.gsm8k]\n  taskset = "gsm8k/test.jsonl"'


def data_settings() -> list[str]:
    return [name for name in settings_with(Rule.DATA_FILE) if name != "subset_scorers"]


@dataclass(frozen=True)
class Suite:
    path: Path
    subsets: dict[str, dict[str, Any]]
    """Each subset's settings by its name, in the file's order and with absolute paths."""

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises InputError."""
        content = read_toml(path, "suite")
        tables = content.pop("subsets", None)
        if not as_dict(tables) or not all(isinstance(table, dict) for table in as_dict(tables).values()):
            hint = f" To read {path} as a config, write `@ {path}`." if tables is None and content else ""
            raise InputError(f"Nothing was run.{hint} The suite {path} needs a table for each subset, {_EXAMPLE}")
        if content:
            raise InputError(
                f"The suite {path} has {min(content)!r} outside its subsets. Nothing was run. Move it into a subset, "
                "or give it as a flag or in a config file."
            )
        return cls(path, {name: _subset(path, name, table) for name, table in as_dict(tables).items()})

    def is_data(self, name: str) -> bool:
        return data_path(self.subsets[name]["taskset"]) is not None

    def config_of(self, name: str, run: EvalConfig) -> EvalConfig:
        """Return a subset's config. The settings that the run was given win over the suite's, as flags do."""
        own = self.subsets[name]
        applying = (*_FOR_ANY_SUBSET, *(data_settings() if self.is_data(name) else ()))
        given = run.model_dump(include={setting for setting in applying if run.is_given(setting)}, exclude_none=True)
        if name in run.subset_scorers and self.is_data(name):
            given.setdefault("scorer", run.subset_scorers[name])
        if given.keys() & _TEMPLATES:
            own = {setting: value for setting, value in own.items() if setting not in _TEMPLATES}
        shared = run.model_dump(exclude={*_OF_THE_WHOLE, *_FOR_ANY_SUBSET, *data_settings()})
        settings = merged(shared | own, given)
        if "judge" not in (settings.get("scorer"), settings.get("metric"), *as_list(settings.get("metric"))):
            settings = {setting: value for setting, value in settings.items() if not setting.startswith("judge_")}
        return configs_from(settings)[0]

    def replaced_settings(self, run: EvalConfig) -> list[str]:
        """Return the run's settings that take the place of a value which a subset has of its own."""
        own = {setting for table in self.subsets.values() for setting in table}
        own |= {"scorer"} if run.subset_scorers else set[str]()
        own |= set(_TEMPLATES) if own.intersection(_TEMPLATES) else set[str]()
        whole_values = [*data_settings(), *set(_FOR_ANY_SUBSET) - {"sampling", "agents"}]
        return sorted(setting for setting in whole_values if setting in own and run.is_given(setting))


def _subset(suite: Path, name: str, table: dict[str, Any]) -> dict[str, Any]:
    settings, where = with_underscores(table), f"The subset {name!r} of {suite}"
    if not name.strip() or "/" in name or not name.isprintable():
        raise InputError(f"{where} needs another name, of printable characters and without '/'. Nothing was run.")
    known = ["taskset", "args", *SIZE_SETTINGS, *_FOR_ANY_SUBSET, *data_settings()]
    for setting in sorted(settings.keys() - known):
        if setting in EvalConfig.model_fields:
            advice = "It is a setting of the whole run, so give it as a flag."
        elif close := difflib.get_close_matches(setting, known, 1):
            advice = f"Did you mean {close[0]!r}?"
        else:
            advice = f"A subset takes: {', '.join(known)}."
        raise InputError(f"{where} cannot have {setting!r}. Nothing was run. {advice}")
    if not isinstance(taskset := settings.get("taskset"), str) or not taskset:
        raise InputError(f"{where} names no data file or Python taskset. Nothing was run. Name one {_EXAMPLE}")

    def beside(file: str) -> str:
        return os.path.abspath(suite.parent / os.path.expanduser(file))

    target, class_name = split_target(taskset)
    if suite_path(target) or is_suite(target, Path(beside(target))):
        raise InputError(f"{where} is a suite itself. Nothing was run. List each of its files as a subset.")
    if target.lower().endswith(".py") or format_of(Path(target)):  # else a bundled taskset or a module
        settings["taskset"] = beside(target) + (f":{class_name}" if class_name else "")
    files = (*PATH_SETTINGS, "judge_prompt")
    return settings | {each: beside(settings[each]) for each in files if isinstance(settings.get(each), str)}
