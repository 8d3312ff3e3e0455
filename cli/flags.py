"""Turn the flags that `EvalConfig` declares into Typer's. Import it late: it loads the runner."""

from inspect import Parameter, Signature
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from ..runner.config.declarations import Flag, Rule
from ..runner.config.model import EvalConfig, scan_settings, settings_with


def declared_params(command: str) -> list[Any]:
    """The command's parameters for settings, those with a short name first. Each is named `FIELD` or `FIELD__KEY`."""
    may_change = {
        "eval": EvalConfig.model_fields,
        "resume": settings_with(Rule.RESUME),
        "rescore": settings_with(Rule.RESCORE),
        "scan": scan_settings(),
    }[command]
    annotations: dict[str, Any] = {}
    for name, field in EvalConfig.model_fields.items():
        for flag in field.metadata:
            if isinstance(flag, Flag) and _is_offered(flag, command, may_change=name in may_change):
                # One that may not change is accepted only so that a change is refused by name, and a repeat is fine.
                info = _parameter_info(flag, hidden=name not in may_change)
                kind = flag.type or _plain_type(field.annotation)
                annotations[f"{name}__{flag.key}" if flag.key else name] = Annotated[kind | None, info]
    return sorted(_params_of(annotations), key=lambda param: all(len(name) > 2 for name in param.opts))


def _is_offered(flag: Flag, command: str, *, may_change: bool) -> bool:
    is_as_in_eval = command == "scan" and may_change and "eval" in flag.on
    return command in flag.on or is_as_in_eval if flag.on else may_change


def _parameter_info(flag: Flag, *, hidden: bool) -> Any:
    if flag.is_argument:
        return typer.Argument(help=flag.help)
    names = [word for word in flag.usage.split() if word.startswith("-")]
    metavar = next((word for word in flag.usage.split() if word not in names), None)
    return typer.Option(*names, metavar=metavar, help=flag.help, hidden=hidden)


def _plain_type(annotation: Any) -> Any:
    """The type without None, limits or choices, which `EvalConfig` checks for flags and files alike."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return type(arguments[0])  # pyright: ignore[reportUnknownVariableType]
    if origin is list:
        return list[_plain_type(arguments[0])]
    return _plain_type(arguments[0]) if arguments else annotation


def _params_of(annotations: dict[str, Any]) -> list[Any]:
    """Typer builds parameters only from a function's signature, so give it a function that has these."""

    def function() -> None: ...

    parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in annotations.items()
    ]
    function.__signature__, function.__annotations__ = Signature(parameters), annotations  # pyright: ignore[reportFunctionMemberAccess]
    app = typer.Typer(add_completion=False)
    app.command()(function)
    return typer.main.get_command(app).params
