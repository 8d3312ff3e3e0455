"""Validate a caller's dict straight into the plain form in which a record is stored, without building its model.

The schema is derived from the models' fields, so a new field needs no code here. It takes a part of a record only if
that part is in its stored form already. Any other part, such as a provider's usage or an SDK's message, goes through
its model, which alone knows how to read other forms and how to word a refusal.
"""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Union, cast, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, ConfigDict, Field, Strict, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from ...layout.root import FORMAT_VERSION
from .base import Fields, Record, Time, in_utc, rfc3339
from .episode import Episode
from .trace import Trace

# For these fields the models do more than check a type. Only values that they would leave as they are pass here.
_NARROWED: dict[str, Any] = {"format_version": Literal[FORMAT_VERSION], "content": str, "service_tier": Literal["flex"]}
_STORED_TIME = Annotated[datetime, Strict(False), AfterValidator(lambda moment: rfc3339(in_utc(moment)))]


def stored_fields(given: Fields) -> Fields | None:
    """Return what `Episode.from_dict(given).to_dict()` would hold, but for its computed rewards.

    Return None if the episode or one of its traces needs its model, either to be read or to be refused.
    """
    try:
        return _validator()(given)
    except ValidationError:
        return None


@cache
def _validator() -> Callable[[Any], Fields]:
    return TypeAdapter(_typed_dict(Episode)).validator.validate_python


@cache
def _typed_dict(kind: type[Record]) -> Any:
    hints, keys = get_type_hints(kind, include_extras=True), dict[str, Any]()
    for name, field in kind.model_fields.items():
        hint = _NARROWED.get(name) or _stored_type(hints[name])
        default = field.get_default(call_default_factory=True)
        if field.is_required():
            keys[name] = hint
        elif default is None:
            keys[name] = NotRequired[hint]
        elif isinstance(default, Record | dict | list):
            stored: Any = default.to_dict() if isinstance(default, Record) else cast(Any, default)
            keys[name] = NotRequired[Annotated[hint, Field(default_factory=stored.copy)]]
        else:
            keys[name] = NotRequired[Annotated[hint, Field(default=default)]]
    return with_config(ConfigDict(extra="forbid", strict=True))(TypedDict(kind.__name__, keys))  # pyright: ignore


def _stored_type(hint: Any) -> Any:
    """Return the type that a field has in the stored form, which leaves out a field that is None."""
    if hint == Time:
        return _STORED_TIME
    if get_origin(hint) in (Union, UnionType):
        members = tuple(_stored_type(member) for member in get_args(hint) if member is not NoneType)
        return Union[members]  # noqa: UP007
    if get_origin(hint) is list and isinstance(item := get_args(hint)[0], type) and issubclass(item, Record):
        return list[_stored_type(item)]
    if hint is Trace:
        return _typed_dict(Trace)
    if isinstance(hint, type) and issubclass(hint, Record):
        through_model = Annotated[Any, AfterValidator(lambda given: hint.from_dict(given).to_dict())]
        return Annotated[_typed_dict(hint) | through_model, Field(union_mode="left_to_right")]
    return cast(Any, hint)
