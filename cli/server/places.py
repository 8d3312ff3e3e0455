"""Take this machine's paths and host names out of what a page for other people shows."""

import re
import socket
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any, cast

_HOST = "[host]"
_NAME = r"""[^\s/\\"'`<>|:;,()\[\]{}]+"""
_START = r"(?<![\w./\\<…\]-])"
_ANY_PATH = re.compile(rf"{_START}(?:(?:~|[A-Za-z]:|\\\\{_NAME})(?:[/\\]{_NAME})+|(?:/{_NAME}){{2,}})[/\\]?")
_WHOLE_PATH = re.compile(r"(?:/|~/|[A-Za-z]:[/\\])[^\s/\\]+[/\\].*")
_ADDRESS = re.compile(r"""\b[a-z][\w+]{1,20}://[^\s/"'`<>)]+|(?<=host )[\w.-]+:\d+|\b\d{1,3}(?:\.\d{1,3}){3}:\d+""")
_FILE_URL = re.compile(r"\b(?:file|sqlite)://(?=/)")


class Places:
    """Cuts a path down to its last name, as in `…/sums.csv`, and replaces a host's name by `[host]`.

    A transcript speaks of other machines too, such as a sandbox, so `known` takes out only the given directories and
    this machine's own. `every` takes out whatever looks like a path or an address, and suits settings and errors.
    """

    def __init__(self, directories: Iterable[str]) -> None:
        own = (Path.home(), Path.cwd(), sys.prefix, sys.base_prefix)
        starts = {path for path in (str(each).rstrip("/\\") for each in (*directories, *own)) if len(path) > 2}
        names = {host := socket.gethostname() or "localhost", host.partition(".")[0]}
        self._paths = re.compile(rf"{_START}(?:{_either(starts)})(?![\w-])(?:[/\\]{_NAME})*[/\\]?")
        self._hosts = re.compile(rf"(?<![\w-])(?:{_either(names)})(?![\w-])")
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        self._addresses: dict[str, int] = {}

    def _short(self, path: str) -> str:
        """Keep a path's last name, with a number if another path ends alike, as checkpoints named `final` do."""
        whole, bare = path.rstrip("."), path.rstrip("/\\.")  # two rows may differ only in a last slash
        name = "" if bare == str(Path.home()) else re.split(r"[/\\]", bare)[-1]
        if whole not in (alike := self._by_name[name]):
            alike.append(whole)
        return f"…/{name}" + (f" ({at + 1})" if (at := alike.index(whole)) else "") + path[len(whole) :]

    def _address(self, found: re.Match[str]) -> str:
        """Number the addresses, so that runs on two servers can still be told apart."""
        at = self._addresses.setdefault(found[0], len(self._addresses))
        return f"[host {at + 1}]" if at else _HOST

    def _without_paths(self, text: str) -> str:
        return self._paths.sub(lambda found: self._short(found[0]), _FILE_URL.sub("", text))

    def known(self, text: str) -> str:
        return self._hosts.sub(_HOST, self._without_paths(text))

    def every(self, text: str) -> str:
        if _WHOLE_PATH.fullmatch(text):  # which may have spaces in it
            return self.known(self._short(text))
        text = _ADDRESS.sub(self._address, _FILE_URL.sub("", text))
        return _ANY_PATH.sub(lambda found: self._short(found[0]), self.known(text))

    def cleaned(self, value: Any, *, every: bool) -> Any:
        """Return a copy of a record's plain form, or of a result. Errors and models' names lose `every` place."""
        if isinstance(value, str):
            return self.every(value) if every else self.known(value)
        if isinstance(value, dict):
            items = cast(dict[str, Any], value).items()
            return {
                self._without_paths(key): (
                    item if _is_keyword(key, item) else self.cleaned(item, every=every or key in ("error", "model"))
                )
                for key, item in items
            }
        if isinstance(value, list | tuple):
            cleaned = [self.cleaned(item, every=every) for item in cast(Iterable[Any], value)]
            return cleaned if isinstance(value, list) else tuple(cleaned)
        if is_dataclass(value) and not isinstance(value, type):
            return replace(
                value, **{each.name: self.cleaned(getattr(value, each.name), every=every) for each in fields(value)}
            )
        return value


def _is_keyword(key: str, value: object) -> bool:
    """Whether a value is one of a record's own words, such as the type `train`, which a host may be named too."""
    return key in ("type", "status", "role", "stage") and isinstance(value, str) and value.isidentifier()


def directory_in(value: object) -> str | None:
    """Return the directory of a setting that is an absolute path, unless that is one of the file system's first."""
    if isinstance(value, str) and _WHOLE_PATH.fullmatch(value):
        return str(parent) if len((parent := Path(value).parent).parts) > 2 else value
    return None


def _either(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
