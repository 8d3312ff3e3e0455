"""Decide which column holds the prompt, the answer and the rest."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_lowercase

from .rows import Fault, shown

USUAL_NAMES = {
    "prompt": ("prompt", "question", "input", "messages"),
    "answer": ("answer", "target", "expected"),
    "id": ("id",),
    "system": ("system", "system_prompt"),
    "choices": ("choices", "options"),
}
# What published benchmarks call them. The first that is there counts, and only if no usual name is.
_OTHER_NAMES: dict[str, tuple[str, ...]] = {
    "prompt": ("problem", "question_stem"),
    "answer": (
        *("answerkey", "answer_key", "ideal", "best_answer", "correct_answer", "final_answer", "expected_answer"),
        *("expected_output", "reference_answer", "reference", "ground_truth", "solution"),
    ),
    "choices": ("endings", "answer_choices"),
}
# Elsewhere a `sentence` is no question, and a `label` may be any note.
_BESIDE_OPTIONS = {
    "prompt": ("ctx", "sentence", "goal", "stem", "query"),
    "answer": ("label", "answer_index", "answer_idx", "gold", "correct", "cop"),
}
SCORED_OPTIONS = ("mc1_targets", "target_scores")
"""Columns that hold the options together with which of them is right."""
_TESTS_OF_CODE = {"canonical_solution", "entry_point", "test_list"}
_OPTION_COLUMN = re.compile(r"(choice|option|ending|sol|op|answer|)_?([a-z]|\d{1,2})")
_DISTRACTOR = re.compile(r"(?:distractor|(?:incorrect|wrong)_answer)_?\d")
_REASONING_NAMES = ("cot_content", "chain_of_thought", "cot", "reasoning", "rationale", "solution", "explanation")
_FOR_THE_MODEL = re.compile(
    r"(?:choice|option|opt|ending|sol|candidate|alternative|distractor|(?:incorrect|wrong)_answer)_?(?:\d+|[a-h])"
    r"|answer_?[a-h]|(?:\w+_)?(?:choices|options|endings|candidates|alternatives|distractors)"
    r"|target_scores|mc1_targets|context|passage|article|premise|paragraph|story|narrative|body"
)
_FLAGGED = ("prompt", "answer", "id")
_LONGEST_NAME = 200
_LAST_USUAL_LETTER = ascii_lowercase.index("j")  # a stray `option_x` is no sign of a gap


@dataclass(frozen=True)
class Columns:
    """The user's flags for a data file. Whatever is None is detected."""

    prompt: str | None = None
    answer: str | None = None
    id: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    names: Sequence[str] | None = None
    """The columns of a table that has no header."""
    sheet: str | None = None
    answer_index: int | None = None
    """The number by which an answer names the first option."""
    has_template: bool = False
    """Whether a template makes the prompt, so that no column has to hold it."""
    only_usual_names: bool = False
    """Whether a header is recognised by `USUAL_NAMES` alone."""
    header_names: Mapping[str, tuple[str, ...]] | None = None
    """For a table that is not of tasks: the names of each role, by which its header is known."""
    skip: Callable[[Fault], None] | None = None
    """Takes the fault of a row, which then does not end the reading."""

    @contextmanager
    def skipping(self, place: str) -> Generator[None]:
        """Read one row."""
        try:
            yield
        except Fault as fault:
            if self.skip is None:
                raise
            fault.place = fault.place or place
            self.skip(fault)


@dataclass(frozen=True)
class Roles:
    """The file's own names for the columns that have a meaning."""

    prompt: str | None = None
    answer: str | None = None
    id: str | None = None
    system: str | None = None
    choices: str | None = None
    passage: str | None = None
    """The text that the question is about. It is sent before the question, unless a flag says what the prompt is."""
    lettered: tuple[str, ...] = ()
    """Columns that hold one option each."""
    may_be_lettered: tuple[str, ...] = ()
    """Columns such as `a`, `b` and `c`, which are as likely to be the terms of a sum. The row's answer decides."""
    distractors: tuple[str, ...] = ()
    """Columns that hold one wrong option each, where the answer's column holds the right option, as in GPQA."""
    is_code: bool = False


@lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """Normalise a column's name: lower case, no padding, and underscores for spaces and hyphens."""
    name = unicodedata.normalize("NFKC", name[:_LONGEST_NAME]).casefold()
    return re.sub(r"[\s-]+", "_", re.sub("[\u200b\ufeff]", "", name).strip())


def roles_named(names: Iterable[str], columns: Columns) -> set[str]:
    """The roles that `names` would fill if they were the header."""
    folded = set(map(fold, names))
    if columns.header_names:
        return {role for role, wanted in columns.header_names.items() if folded.intersection(wanted)}
    others = {} if columns.only_usual_names else _other_names(folded)
    return {role for role in USUAL_NAMES if folded.intersection(_wanted(role, columns, others.get(role, ())))}


def find_roles(names: Sequence[str], columns: Columns, place: str) -> Roles:
    """Match columns to roles. Raises Fault unless exactly one is the prompt and at most one has each other role."""
    found: dict[str, str] = {}
    # Columns named by a flag go first, so that `--prompt-column target` takes that column out of the answer's reach.
    for role in sorted(USUAL_NAMES, key=lambda role: _flag(role, columns) is None):
        flag = _flag(role, columns)
        free = [name for name in names if flag is not None or name not in found.values()]
        matches = [flag] if flag in free and flag else [name for name in free if fold(name) in _wanted(role, columns)]
        if len(matches) > 1:
            if role == "prompt" and flag is None and columns.has_template:
                continue
            fix = f"Choose one with --{role}-column." if role in _FLAGGED else "Rename all but one."
            raise Fault(f"more than one column could be the {role}: {listed(matches)}. {fix}", place)
        if matches:
            found[role] = matches[0]
        elif flag is not None:
            raise missing_column(role, names, columns, place)
    by_fold = {fold(name): name for name in names if name not in found.values()}
    if columns.prompt is None and fold(found.get("prompt", "")) == "input" and "instruction" in by_fold:
        if not columns.has_template:
            raise Fault(
                f"the prompt may be split between {listed([by_fold['instruction'], found['prompt']])}. "
                "Join them with --template, or choose one with --prompt-column.",
                place,
            )
        del found["prompt"]
    for role, others in _other_names(set(map(fold, names))).items():
        if role not in found and (other := next(filter(by_fold.__contains__, others), None)):
            found[role] = by_fold.pop(other)
    if "prompt" not in found and not columns.has_template:
        raise missing_column("prompt", names, columns, place)
    if "passage" in by_fold and columns.prompt is None and not columns.has_template:
        found["passage"] = by_fold["passage"]
    lettered, is_sure = ((), True) if "choices" in found else _option_columns(by_fold)
    if lettered and (gap := _gap(lettered)):
        raise Fault(f"the options in {listed(lettered)} lack the one before {shown(gap)}. Add or rename it.", place)
    sure, unsure = (lettered, ()) if is_sure else ((), lettered)
    wrong = tuple(by_fold[name] for name in sorted(by_fold) if _DISTRACTOR.fullmatch(name))
    has_distractors = len(wrong) > 1 and "answer" in found and "choices" not in found and not lettered
    distractors = wrong if has_distractors else ()
    return Roles(**found, lettered=sure, may_be_lettered=unsure, distractors=distractors, is_code=is_code(names))


def other_answer_columns(names: Sequence[str], roles: Roles) -> list[str]:
    """The columns that could hold the answer if `roles.answer` were not there, the likeliest first."""
    taken = (roles.prompt, roles.answer, roles.id, roles.system, roles.choices)
    by_fold = {fold(name): name for name in names if name not in taken}
    return [by_fold[name] for name in _other_names(set(map(fold, names)))["answer"] if name in by_fold]


def reasoning_columns(names: Iterable[str]) -> list[str]:
    """The columns that may hold the working that leads to a row's answer, the likeliest first."""
    by_fold = {fold(name): name for name in names}
    return [by_fold[name] for name in _REASONING_NAMES if name in by_fold]


def is_code(names: Iterable[str]) -> bool:
    """Whether these are the columns of a code benchmark, whose replies only its tests can score."""
    return not _TESTS_OF_CODE.isdisjoint(map(fold, names))


def meant_for_the_model(names: Iterable[str]) -> list[str]:
    """Those of the names that suggest options, or a text that the question is about."""
    return [name for name in names if _FOR_THE_MODEL.fullmatch(fold(name))]


def missing_column(role: str, names: Sequence[str], columns: Columns, place: str) -> Fault:
    """The error for a flag that names no column, or for a file without a prompt."""
    if (flag := _flag(role, columns)) is not None:
        return Fault(f"--{role}-column {flag!r} is not a column here. Use one of: {listed(names)}.", place)
    return Fault(
        f"no column is named {', '.join(USUAL_NAMES['prompt'][:-1])} or messages. Found: {listed(names)}. "
        "Name the prompt's column with --prompt-column, or build the prompt with --template. "
        "If the file has no header, name its columns with --columns, as in --columns question,answer.",
        place,
    )


def _flag(role: str, columns: Columns) -> str | None:
    return getattr(columns, role) if role in _FLAGGED else None


def _wanted(role: str, columns: Columns, others: tuple[str, ...] = ()) -> tuple[str, ...]:
    flag = _flag(role, columns)
    return USUAL_NAMES[role] + others if flag is None else (fold(flag),)


def _other_names(folded: set[str]) -> dict[str, tuple[str, ...]]:
    """The further names that each role may have in a file with these columns."""
    others = dict(_OTHER_NAMES)
    if folded.intersection(USUAL_NAMES["choices"] + others["choices"]) or _option_columns({n: n for n in folded})[0]:
        others |= {role: others[role] + names for role, names in _BESIDE_OPTIONS.items()}
    elif folded.isdisjoint(USUAL_NAMES["answer"]):
        others["choices"] += SCORED_OPTIONS
    # Stored runs know the rows of a file with a usual answer column by their hashes, and new runs must pair with them.
    if folded.isdisjoint(USUAL_NAMES["answer"]):
        others["id"] = ("task_id",)
    if "test_list" in folded:
        others["prompt"] += ("text",)
    return others


def _option_columns(by_fold: dict[str, str]) -> tuple[tuple[str, ...], bool]:
    """The columns that hold one option each, in order, and whether their names leave no doubt of that."""
    series: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    for name in by_fold:
        if match := _OPTION_COLUMN.fullmatch(name):
            series[match[1], match[2].isdigit()].append(name)
    doubtful: tuple[str, ...] = ()
    for (prefix, is_numbered), names in sorted(series.items(), key=lambda item: (not item[0][0], item[0])):
        names.sort(key=_position)
        is_plain = prefix in ("choice", "option", "ending", "sol")
        if not is_plain or (not is_numbered and _position(names[-1]) > _LAST_USUAL_LETTER):
            names = names[: names.index(gap)] if (gap := _gap(names)) else names
        if len(names) >= 2:
            if is_plain or (not is_numbered and len(names) >= (3 if prefix else 4)):
                return tuple(by_fold[name] for name in names), True
            doubtful = doubtful or tuple(by_fold[name] for name in names)
    return doubtful, False


def _position(name: str) -> int:
    """The number that ends an option column's name. The letter `a` counts as 0."""
    digits = re.search(r"\d+$", name := fold(name))
    return int(digits[0]) if digits else ascii_lowercase.index(name[-1])


def _gap(names: Sequence[str]) -> str | None:
    """The first of the option columns that does not follow the one before it."""
    first = int(_position(names[0]) == 1 and fold(names[0])[-1] == "1")
    return next((name for due, name in enumerate(names, first) if _position(name) != due), None)


def listed(names: Sequence[str]) -> str:
    return (", ".join(map(shown, names[:20])) or "nothing") + (" and more" if len(names) > 20 else "")
