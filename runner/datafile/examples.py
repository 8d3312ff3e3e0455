"""Few-shot examples: the first rows of a file, as earlier turns of the conversation."""

from collections.abc import Callable, Iterable
from pathlib import Path

from ...layout import codec
from ...registry.records import Message, Task
from .rows import Fault, Notices, faults_of
from .tasks import Item

Prompt = str | list[Message]
_QuestionKey = tuple[str, ...]


def _asked(prompt: Prompt) -> Message:
    return next(message for message in reversed(Task(prompt=prompt).messages()) if message.role == "user")


def _question_key(item: Item, prompt: Prompt) -> _QuestionKey:
    """What makes two rows one question, whatever their ids, their spacing, their case or their options' order."""
    asked = _asked(item.question if item.roles.prompt else prompt)
    text = asked.text if isinstance(asked.content, str) else codec.dumps(asked.content).decode()
    question, *options = (" ".join(text.casefold().split()) for text in (text, *item.options.texts))
    return question, *sorted(options)


class Examples:
    def __init__(
        self,
        path: Path,
        items: Iterable[Item],
        count: int,
        prompt_of: Callable[[Item], Prompt],
        reply_of: Callable[[Item], str],
        notices: Notices,
    ) -> None:
        """Keep the first `count` distinct items, and one more to stand in where a task is among them."""
        self._path, self._count, self._notices = path, count, notices
        self._turns: dict[_QuestionKey, tuple[Message, Message]] = {}
        with faults_of(path):
            for item in items:
                if item.worked_answer is None:
                    raise Fault("an example needs an answer. Fill it in, or give --answer-column.", item.row.place)
                reply = Message(role="assistant", content=reply_of(item))
                prompt = prompt_of(item)
                self._turns.setdefault(_question_key(item, prompt), (_asked(prompt), reply))
                if len(self._turns) > count:
                    return
            if len(self._turns) < count:
                raise Fault(f"--few-shot {count} asks for more examples than the {len(self._turns)} that it has.")

    def turns_for(self, item: Item, prompt: Prompt) -> list[Message]:
        """The examples to put before this task, of which none is the task itself."""
        own = _question_key(item, prompt)
        chosen = [turns for key, turns in self._turns.items() if key != own][: self._count]
        if len(chosen) < self._count:
            self._notices.warn(
                f"{self._path} has no example to spare, so a task that is among its {self._count} gets one fewer."
            )
        return [message.model_copy() for turns in chosen for message in turns]
