"""Find the taskset that a name means: a bundled one, a data file, a Python file or a module."""

import hashlib
import importlib
import importlib.util
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType

from ...layout.errors import InputError
from ...registry.records import Env
from ..bundled import BUNDLED
from ..config.declarations import Rule
from ..config.model import EvalConfig, settings_with
from ..config.targets import data_path, split_target
from ..datafile import FORMATS, file_digest
from ..taskset import Taskset
from .data_taskset import DataTaskset
from .user_code import as_input_error

Given = Taskset | type[Taskset]
_FOR_VERIFIERS = ("extra_env_kwargs", "env")


def find_taskset(config: EvalConfig, given: Given | None = None) -> tuple[Taskset, Env] | None:
    """Load the config's taskset, or construct `given`. None if the name is not ours, and so may be verifiers'."""
    target, name = split_target(str(config.taskset))
    if given is None and (path := data_path(config.taskset)):
        _refuse(config, ("args", *_FOR_VERIFIERS), "a data file")
        taskset = DataTaskset(path, config)
        return taskset, Env(id=config.env_id, version=taskset.dataset.version(), api="v1")
    try:
        given = given or _find_in_code(target, name)
        if given is None:
            return None
        _refuse(config, (*settings_with(Rule.DATA_FILE), *_FOR_VERIFIERS), "a taskset that is written in Python")
        taskset = _instance(given, config)
    except (Exception, SystemExit) as error:
        raise as_input_error(error, f"load {config.taskset}") from error
    file = source_file(type(taskset))
    version = taskset.version or (file and file_digest(file))
    return taskset, Env(
        id=taskset.id or config.env_id, version=str(version) if version else None, api="v1", args=config.args
    )


def import_name(given: Given) -> str:
    """The name by which a config finds this taskset's class again."""
    kind = given if isinstance(given, type) else type(given)
    file = source_file(kind)
    return f"{file}:{kind.__name__}" if file else kind.__name__


def source_file(kind: type) -> Path | None:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return Path(file).absolute() if file and os.path.isfile(file) else None


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Nothing was run.")
    if not os.access(path, os.R_OK):
        raise InputError(f"The file {path} may not be read. Nothing was run.")


def _refuse(config: EvalConfig, settings: tuple[str, ...], what: str) -> None:
    for setting in settings:
        if config.is_given(setting):
            raise InputError(f"--{setting.replace('_', '-')} has no effect on {what}. Nothing was run.")


def _find_in_code(target: str, name: str | None) -> Given | None:
    if target in BUNDLED:
        return _pick(importlib.import_module(BUNDLED[target], "runreg.runner.bundled"), name, target)
    path = Path(target)
    if path.suffix.lower() == ".py":
        _require_file(path)
        return _pick(_load_file(path), name, target)
    if path.suffix and path.is_file():
        raise InputError(f"{path} is neither Python nor a data file ({FORMATS}). Save it as one.")
    module = _load_module(target.replace("-", "_"))
    return module and _pick(module, name, target)


def _load_file(path: Path) -> ModuleType:
    # Under a name of its own, so that `math.py` or `tasks.py` cannot replace a module that is in use.
    name = f"runreg_taskset_{hashlib.sha256(os.fsencode(path.absolute())).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path.absolute())
    if (directory := str(path.absolute().parent)) not in sys.path:
        sys.path.append(directory)  # for its neighbours
    # Compiled here and not imported, which would leave a __pycache__ beside the file.
    exec(compile(path.read_bytes(), module.__file__, "exec", dont_inherit=True), module.__dict__)
    return module


def _load_module(name: str) -> ModuleType | None:
    """Import a module, unless it is missing or its source is for verifiers, whose import would cost seconds."""
    if not all(piece.isidentifier() for piece in name.split(".")):
        return None
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError:
        return None
    if spec is None or spec.origin is None or not os.path.isfile(spec.origin):
        return None
    sources = [
        Path(spec.origin),
        *(file for top in spec.submodule_search_locations or () for file in Path(top).glob("*.py")),
    ]
    texts = [source.read_bytes() for source in sources]
    if any(b"verifiers" in text for text in texts) and not any(b"runreg" in text for text in texts):
        return None
    return importlib.import_module(name)


def _is_taskset(value: object) -> bool:
    return isinstance(value, Taskset) or (
        isinstance(value, type) and issubclass(value, Taskset) and value is not Taskset
    )


def _pick(module: ModuleType, name: str | None, target: str) -> Given:
    found = {key: value for key, value in vars(module).items() if _is_taskset(value)}
    if name:
        if name not in found:
            raise InputError(f"{target} has no taskset {name!r}. It has: {', '.join(found) or 'none'}.")
        return found[name]
    instances = {key: value for key, value in found.items() if isinstance(value, Taskset)}
    own = instances or {key: value for key, value in found.items() if value.__module__ == module.__name__} or found
    if not own:
        raise InputError(f"{target} defines no subclass of `runreg.runner.Taskset`. Nothing was run.")
    runnable = {key: value for key, value in own.items() if value.tasks is not Taskset.tasks} or own
    if len(runnable) > 1:
        raise InputError(
            f"{target} has several tasksets: {', '.join(runnable)}. Name one, as in {target}:{next(iter(runnable))}"
        )
    return next(iter(runnable.values()))


def _instance(given: Given, config: EvalConfig) -> Taskset:
    if isinstance(given, Taskset):
        _refuse(config, ("args",), "a taskset that is already constructed")
        return given
    signature = inspect.signature(given)
    try:
        signature.bind(**config.args)
    except TypeError as error:
        known = ", ".join(f"--args.{name}" for name in signature.parameters) or "no --args"
        raise InputError(f"{given.__name__} {error}. It takes {known}. Nothing was run.") from None
    return given(**config.args)
