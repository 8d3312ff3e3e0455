"""Find any of a growing set of texts, at a cost that stops growing with the set."""

from collections.abc import Callable, Iterator
from typing import AnyStr, Generic

_START = 6
_MOST_SOUGHT_IN_TURN = 128  # for more texts than this, one pass in Python is quicker than a pass in C for each


class TextSearch(Generic[AnyStr]):
    """Each text has at least six characters. Threads may search while another adds."""

    def __init__(self) -> None:
        self._texts: list[AnyStr] = []
        self._known: set[AnyStr] = set()
        self._lengths: dict[AnyStr, list[int]] = {}
        """The lengths of the texts, by how they start."""

    def __len__(self) -> int:
        return len(self._texts)

    def add(self, text: AnyStr) -> None:
        if text not in self._known:
            if len(text) not in (lengths := self._lengths.setdefault(text[:_START], [])):
                lengths.append(len(text))
            self._texts.append(text)
            self._known.add(text)

    def finds_any(self, within: AnyStr) -> bool:
        if len(self._texts) <= _MOST_SOUGHT_IN_TURN:
            for text in self._texts:  # noqa: SIM110  (every episode comes here, and a loop is quicker than `any`)
                if text in within:
                    return True
            return False
        return any(self._places(within))

    def replace(self: "TextSearch[str]", within: str, replacement: Callable[[str], str]) -> str:
        """Replace each text that is not part of a longer one. Return `within` itself if it holds none."""
        pieces: list[str] = []
        done = 0
        for start, end in sorted(self._places(within), key=lambda place: (place[0], -place[1])):
            if end > done:
                pieces += within[done:start], replacement(within[start:end])
                done = end
        return "".join([*pieces, within[done:]]) if pieces else within

    def _places(self, within: AnyStr) -> Iterator[tuple[int, int]]:
        if len(self._texts) <= _MOST_SOUGHT_IN_TURN:
            for text in self._texts:
                end = 0
                while (start := within.find(text, end)) >= 0:
                    yield start, (end := start + len(text))
            return
        for start in range(len(within) - _START + 1):
            for length in self._lengths.get(within[start : start + _START], ()):
                if start + length <= len(within) and within[start : start + length] in self._known:
                    yield start, start + length
