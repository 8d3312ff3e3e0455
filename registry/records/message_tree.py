"""Store the prompts of many model calls as one tree, in which a history that is sent again is kept once."""

from collections.abc import Callable, Iterable

from .messages import NO_PARENT, Message


def link(message: Message, position: int, parent: int) -> None:
    message.parent = None if parent == position - 1 else parent


class MessageTree:
    """The tree branches where a history was rewritten. A message that is sent again has the same `fingerprint`."""

    def __init__(self, fingerprint: Callable[[Message], object]) -> None:
        self.messages: list[Message] = []
        self._fingerprint = fingerprint
        self._children: dict[tuple[int, object], int] = {}

    def extend(self, messages: Iterable[Message], parent: int = NO_PARENT, *, reuse: bool = True) -> int:
        """Follow or add `messages` below `parent`, and return the position of the last."""
        for message in messages:
            key = (parent, self._fingerprint(message))
            if not reuse or key not in self._children:
                link(message, len(self.messages), parent)
                self._children[key] = len(self.messages)
                self.messages.append(message)
            parent = self._children[key]
        return parent

    def holds(self, messages: Iterable[Message]) -> bool:
        position = NO_PARENT
        for message in messages:
            if (key := (position, self._fingerprint(message))) not in self._children:
                return False
            position = self._children[key]
        return True
