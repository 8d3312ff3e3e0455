"""What a scorer needs to know of a task: its accepted answers, its options and what was asked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import Any, Self

from ...layout.values import as_list
from ...registry.records import Task
from .reply import folded, plain, unmarked

_OPTION = re.compile(r"^ *+\(?([A-Z])(?:[.):] ++|\)|[.:](?![A-Za-z]\.))(\S.*)", re.MULTILINE)
_INLINE_LABEL = re.compile(r"(?<![A-Za-z\d])(?:\(([A-Z])\)|([A-Z])[.)](?= ))")


def alternatives(answer: Any) -> list[Any]:
    return [] if answer in (None, "", []) else as_list(answer) or [answer]


def _wording(text: str) -> str:
    return " ".join(folded(unmarked(plain(text))).split()).rstrip(". ")


def _last_list(labelled: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for letter, text in labelled:
        if letter == "A":
            found = {}
        if ascii_uppercase.index(letter) == len(found):
            # A prompt may give an option's letter twice, as in "A. (A)40".
            found[letter] = text.removeprefix(f"({letter})").removeprefix(f"{letter})").lstrip() or text
    return found if len(found) > 1 else {}


@dataclass(frozen=True)
class Question:
    answer: Any
    text: str = ""
    """The last thing that the user said."""

    @classmethod
    def of(cls, task: Task) -> Self:
        if isinstance(task.prompt, str):
            return cls(task.answer, task.prompt)
        return cls(task.answer, next((item.text for item in reversed(task.messages()) if item.role == "user"), ""))

    @cached_property
    def accepted(self) -> list[str]:
        """The answers, of which any one is right. Raises ValueError if there is none."""
        items = alternatives(self.answer)
        if any(type(item) in (list, dict) for item in items):
            raise ValueError("the answer is an object or a nested list, not text")
        if not (texts := [text for item in items if item is not None and folded(text := str(item))]):
            raise ValueError("the answer is missing")
        return texts

    @cached_property
    def options(self) -> dict[str, str]:
        """The text of each option by its letter, from the last list in the prompt that starts with A."""
        if "A" not in self.text and "Ａ" not in self.text:
            return {}
        text = plain(self.text.replace("、", ". "))
        return _last_list(_OPTION.findall(text)) or self._inline_options(text)

    def _inline_options(self, text: str) -> dict[str, str]:
        """The options of "(A) 3 (B) 4 (C) 5". Prose cites letters so too, and then the answer may be a later letter."""
        labels = list(_INLINE_LABEL.finditer(text := unmarked(text).replace("\\qquad", " ")))
        ends = [*(label.start() for label in labels[1:]), len(text)]
        found = _last_list(
            (label[1] or label[2], text[label.end() : end].strip().partition("\n")[0].rstrip(",; "))
            for label, end in zip(labels, ends, strict=False)
        )
        named = {letter for item in alternatives(self.answer) for letter in re.findall(r"\b[A-Z]\b", str(item))}
        return found if len(found) > 2 and named and named <= found.keys() else {}

    @cached_property
    def _wordings(self) -> dict[str, str]:
        return {letter: _wording(option) for letter, option in self.options.items()}

    def option_worded(self, text: str) -> str | None:
        """The letter of the one option whose text this is."""
        wording = _wording(text) if self.options else ""
        letters = [letter for letter, option in self._wordings.items() if wording and option == wording]
        if len(letters) > 1:  # options may differ in case alone, as the genotypes "Aa" and "AA" do
            letters = [letter for letter in letters if self.options[letter].strip() == text.strip()]
        return letters[0] if len(letters) == 1 else None

    def options_worded_in(self, text: str) -> set[str]:
        """The letters of the options whose text stands anywhere in this one, even within a word."""
        wording = _wording(text)
        return {letter for letter, option in self._wordings.items() if option in wording}
