"""Awaitable forms of the recording methods."""

import re
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


def awaitable(method: Callable[_P, _T]) -> Callable[_P, Coroutine[Any, Any, _T]]:
    """Make a form of `method` that waits in a thread. If its caller is cancelled, the write is still made."""

    @wraps(method)
    async def in_a_thread(*arguments: _P.args, **options: _P.kwargs) -> _T:
        import asyncio

        return await asyncio.shield(asyncio.to_thread(method, *arguments, **options))

    if method.__doc__:
        in_a_thread.__doc__ = _awaited(method.__name__, method.__doc__)
    return in_a_thread


def _awaited(name: str, docstring: str) -> str:
    """Return a method's docstring for its awaitable form, with an example that awaits the call."""
    about, heading, example = docstring.partition("Example:")
    opening = f"The awaitable form of `{name}`. A write whose caller is cancelled is still made.\n\n        "
    return opening + about + heading + re.sub(rf"(\w+)\.{name}\(", rf"await \1.a{name}(", example)


def is_in_event_loop() -> bool:
    import asyncio  # not at the top, where every command would pay for it

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
