"""Read a row's multiple-choice options in the forms that benchmarks publish, and give its answer as a letter."""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

from ...layout.values import as_dict, as_list
from ...registry.records import Message
from .columns import SCORED_OPTIONS, Roles, fold
from .json_values import Number
from .rows import Fault, shown
from .values import cell_text, embedded

_CHOICES_FIX = 'Write 2 to 26 options as a JSON list, like ["Paris", "Rome"].'
_INDEX = re.compile(r"-?[0-9]{1,9}(?=(?:\.0)?$)")  # pandas writes a column of numbers that has gaps as 1.0
INDEX_FIX = "Give --answer-index 0 if the first option is 0, or --answer-index 1 if it is 1"


class AmbiguousIndex(Fault):
    """An answer is an index, and its row alone does not show whether the first option is 0 or 1."""


@dataclass(frozen=True, slots=True)
class Options:
    """A row's options, which the model sees as A, B and so on. Most rows have none."""

    texts: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    """The columns that they come from."""
    labels: tuple[str, ...] = ()
    """What the file itself calls them, if it does."""
    right: tuple[str, ...] = ()
    """The letters of those that the file marks as right."""

    are_numbers: bool = False
    """Whether the file types them as numbers, so that an answer that is a number may be one of them."""
    identifying_texts: tuple[str, ...] | None = None
    """The options as they count in the task's hash, if not as `texts`. Stored runs are paired by that hash."""

    @property
    def identifying(self) -> "Options":
        return self if self.identifying_texts is None else replace(self, texts=self.identifying_texts)

    @property
    def listing(self) -> str:
        return "\n".join(f"{letter}. {text}" for letter, text in zip(ascii_uppercase, self.texts, strict=False))

    def added_to(self, prompt: str | list[Message]) -> str | list[Message]:
        if not self.texts:
            return prompt
        if isinstance(prompt, str):
            return f"{prompt.rstrip()}\n\n{self.listing}"
        prompt = [message.model_copy() for message in prompt]
        last = next(message for message in reversed(prompt) if message.role == "user")
        if isinstance(last.content, list):
            last.content = [*last.content, {"type": "text", "text": self.listing}]
        else:
            last.content = f"{last.text.rstrip()}\n\n{self.listing}"
        return prompt

    def letter_of(self, label: object) -> str | None:
        return ascii_uppercase[self.labels.index(key)] if (key := str(label).upper()) in self.labels else None

    def may_be_index(self, answer: Any) -> bool:
        return bool(self.texts and (index := _INDEX.match(str(answer))) and 0 <= int(index[0]) <= len(self.texts))

    def lettered_answer(self, answer: Any, first_index: int | None, *, is_number: bool = False) -> Any:
        """The answer, with a letter in place of an index or of one of the file's own labels.

        `is_number` is whether the file types the answer as a number.
        """
        if answer is None and self.right:
            return self.right[0] if len(self.right) == 1 else list(self.right)
        if items := as_list(answer):
            return [self.lettered_answer(item, first_index, is_number=is_number) for item in items]
        if not self.texts or not isinstance(answer, str):
            return answer
        if (letter := self.letter_of(answer)) and letter != answer.upper():
            return letter
        if answer in ascii_uppercase[len(self.texts) :] and len(answer) == 1 and answer not in self.texts:
            last = ascii_uppercase[len(self.texts) - 1]
            raise Fault(f"the answer {shown(answer)} names no option: they are A to {last}. Correct the row.")
        if not (index := _INDEX.match(answer)):
            return answer
        if first_index is None:
            if self.may_be_index(answer) and (answer not in self.texts or (is_number and not self.are_numbers)):
                raise AmbiguousIndex(
                    f"the answer {shown(answer)} is an index, which could count from 0 or from 1. {INDEX_FIX}."
                )
            return answer
        if not 0 <= (position := int(index[0]) - first_index) < len(self.texts):
            raise Fault(
                f"the answer {shown(answer)} names no option: with --answer-index {first_index} they are "
                f"{first_index} to {first_index + len(self.texts) - 1}. Correct the flag or the row."
            )
        return ascii_uppercase[position]


_NONE = Options()


def holds_options(value: Any) -> dict[str, Any]:
    """The fields of a question like ARC's, which has a `stem` and `choices`. Empty for any other value."""
    fields = as_dict(embedded(value) if isinstance(value, str) and "stem" in value and "choices" in value else value)
    return fields if {"stem", "choices"} <= fields.keys() else {}


def read_options(cells: dict[str, Any], roles: Roles, answer: Any, first_index: int | None) -> Options:
    labels: list[str] = []
    right: list[str] = []
    if roles.prompt and (nested := holds_options(cells[roles.prompt])):
        columns, (items, labels) = (roles.prompt,), _listed(nested["choices"], f"{roles.prompt}.choices")
    elif roles.choices and fold(roles.choices) in SCORED_OPTIONS:
        columns, (items, right) = (roles.choices,), _scored(cells[roles.choices], roles.choices)
    elif roles.choices:
        columns, (items, labels) = (roles.choices,), _listed(cells[roles.choices], roles.choices)
    elif roles.distractors and isinstance(answer, str):
        return _with_distractors(cells, roles, answer)
    elif not (roles.lettered or roles.may_be_lettered):
        return _NONE
    else:
        unsure = roles.may_be_lettered
        is_chosen = first_index is not None or str(answer).strip("()").upper() in list(ascii_uppercase[: len(unsure)])
        columns = roles.lettered or (unsure if is_chosen else ())
        items = [cells[name] for name in columns]
    where = shown(columns[0]) if len(columns) == 1 else "the option columns"
    texts = [cell_text(item, columns[index % len(columns)]) for index, item in enumerate(items)]
    while texts and texts[-1] is None:
        texts.pop()
    options = [text for text in texts if text is not None]
    if len(options) < len(texts):
        raise Fault(f"an option in {where} is empty, though a later one is not. Fill it in.")
    if len(options) == 1 or len(options) > len(ascii_uppercase):
        raise Fault(f"{where} must give 2 to 26 options, not {len(options)}. Correct the row.")
    are_numbers = any(isinstance(item, Number | int | float) for item in items)
    identifying = _without_own_letters(options, r"\(?{}[.):]\s+")
    # The options "A.D. 70" and "B.C. 44" open with no letters of their own.
    bare = _without_own_letters(options, r"[(\[（]?{}(?:[)\]:）．、：]|\.(?![A-Z]\.))\s*(?=\S)")
    return Options(
        bare,
        columns,
        tuple(labels[: len(bare)]),
        tuple(right),
        are_numbers,
        identifying if identifying != bare else None,
    )


def _without_own_letters(options: list[str], label: str) -> tuple[str, ...]:
    """Drop the letters with which the options open, if all have theirs. `label` is a pattern with {} for the letter."""
    bare: list[str] = []
    for letter, text in zip(ascii_uppercase, options, strict=False):
        if not (own := re.match(label.format(letter), text)):
            return tuple(options)
        bare.append(text[own.end() :])
    return tuple(bare)


def _with_distractors(cells: dict[str, Any], roles: Roles, answer: str) -> Options:
    """The right option among the wrong ones, in an order that is the same on every run and favours no letter."""
    wrong = filter(None, (cell_text(cells[name], name) for name in roles.distractors))
    if len(given := {answer, *wrong}) < 2:
        return _NONE
    question = cells.get(roles.prompt or "")
    seed = [" ".join(question.split()) if isinstance(question, str) else "", *sorted(given)]
    texts = sorted(given, key=lambda text: hashlib.sha256(json.dumps([text, seed]).encode()).digest())
    right = ascii_uppercase[texts.index(answer)]
    return Options(tuple(texts), roles.distractors, right=(right,), identifying_texts=())


def _listed(value: Any, column: str) -> tuple[list[Any], list[str]]:
    """The options in one cell, and their own labels if they have any."""
    value = embedded(value) if isinstance(value, str) else value
    items, fields = as_list(value), as_dict(value)
    if items and all("text" in as_dict(item) for item in items):
        texts, labels = [item["text"] for item in items], [item.get("label") for item in items]
        if labels == [None] * len(items):
            return texts, []
    elif type(value) is list or (type(value) is not dict and cell_text(value, column) is None):
        return items, []
    elif "text" in fields:
        texts, labels = as_list(fields["text"]), as_list(fields.get("label"))
    else:
        texts, labels = list(fields.values()), list(fields)
    labels = [str(label).strip().upper() for label in labels]
    for usual in (ascii_uppercase, range(len(texts)), range(1, len(texts) + 1)):
        if texts and sorted(labels) == sorted(ordered := [str(label) for label in usual[: len(texts)]]):
            return [texts[labels.index(label)] for label in ordered], ordered
    raise Fault(
        f"{shown(column)} is not a list of options. {_CHOICES_FIX} Labels must run from A, 0 or 1, each once. "
        "If it holds something else, rename it."
    )


def _scored(value: Any, column: str) -> tuple[list[Any], list[str]]:
    """The options of TruthfulQA or BIG-bench, and the letters of those that score 1."""
    fields = as_dict(embedded(value) if isinstance(value, str) else value)
    is_in_lists = fields.keys() == {"choices", "labels"}
    texts = as_list(fields["choices"]) if is_in_lists else list(fields)
    scores = as_list(fields["labels"]) if is_in_lists else list(fields.values())
    if len(texts) == len(scores):  # the scores say which is right, so an empty option can go without shifting it
        scores = [score for text, score in zip(texts, scores, strict=True) if text != ""]
        texts = [text for text in texts if text != ""]
    right = [letter for letter, score in zip(ascii_uppercase, scores, strict=False) if str(score) in ("1", "1.0")]
    if len(texts) != len(scores) or (not right and len(texts) <= len(ascii_uppercase)):
        raise Fault(f'{shown(column)} marks no option as right. Write it like {{"Paris": 1, "Rome": 0}}.')
    return texts, right
