"""Read CSV and TSV: find the delimiter and the header, then check each row against them."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, islice

from .cells import Lines, split_row
from .columns import USUAL_NAMES, Columns, Roles, find_roles, fold, missing_column, roles_named
from .rows import Fault, Row, shown

_DELIMITERS = ",;\t|"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t| ]*$', re.IGNORECASE)
_HEADER_WITHIN_LINES = 50


@dataclass(frozen=True)
class _Header:
    """A candidate for the header: a row near the top of the file, as one delimiter splits it."""

    first_line: int
    last_line: int
    delimiter: str
    names: list[str]
    roles: set[str]
    is_given: bool = False
    """Whether --columns names the columns, and the file does not."""

    @property
    def width(self) -> int:
        return sum(map(bool, self.names))

    @property
    def place(self) -> str:
        return "--columns" if self.is_given else f"line {self.first_line}"


def table_rows(text: Iterator[str], columns: Columns, usual_delimiter: str, *, is_grid: bool = False) -> Iterator[Row]:
    """The rows under the header. `is_grid` is for a worksheet, whose cells cannot slip, so a row has any length."""
    lines = enumerate(text, 1)
    head = list(islice(dropwhile(lambda line: not line[1].strip(), lines), 1 + _HEADER_WITHIN_LINES))
    delimiters = usual_delimiter + _DELIMITERS.replace(usual_delimiter, "")
    if head and (declared := _SEP_LINE.match(head[0][1])):
        delimiters, head = declared[1], head[1:]
    if columns.delimiter is not None:
        delimiters = _named_delimiter(columns.delimiter)
    if header := _given_header(head, delimiters, columns) if columns.names else _header(head, delimiters, columns):
        below = chain((line for line in head if line[0] > header.last_line), lines)
        yield from _body(below, header, columns, is_grid)


def _named_delimiter(given: str) -> str:
    delimiter = _DELIMITER_NAMES.get(given.lower(), given)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise Fault(f"--delimiter {given!r} cannot separate cells. Give one character, such as ';', or the word tab.")
    return delimiter


def _given_header(head: list[tuple[int, str]], delimiters: str, columns: Columns) -> _Header:
    """The header that --columns gives, with the delimiter that splits the first row into as many cells."""
    names = [name.strip() for name in columns.names or ()]

    def misfit(delimiter: str) -> tuple[bool, bool]:
        try:
            count = len(split_row(*head[0], iter(head[1:]), delimiter)) if head else 0
        except Fault:
            count = 0
        return count != len(names), count < 2

    return _Header(0, 0, min(delimiters, key=misfit), names, roles_named(names, columns), is_given=True)


def _header(head: list[tuple[int, str]], delimiters: str, columns: Columns) -> _Header | None:
    # The usual names go first, since a title or a value may well be one of the others.
    with suppress(Fault):
        return _find_header(head, delimiters, replace(columns, only_usual_names=True, has_template=False))
    return _find_header(head, delimiters, columns)


def _find_header(head: list[tuple[int, str]], delimiters: str, columns: Columns) -> _Header | None:
    """The first row that names a prompt column, unless a fuller one shows that it was a title. None if all is blank."""
    header: _Header | None = None
    above: list[_Header] = []
    faults: list[Fault] = []
    after_blank = False
    index = 0
    while index < len(head):
        choices = header.delimiter if header and header.width > 1 else delimiters
        try:
            row = _best_reading(head, index, choices, columns)
        except Fault as fault:
            faults.append(fault)
            index += 1
            continue
        index += row.last_line - row.first_line + 1
        if "prompt" in row.roles:
            if header:
                follows = row.first_line == header.last_line + 1 and row.delimiter == header.delimiter
                if row.width > header.width and (follows or len(row.roles) > len(header.roles)):
                    header = row
            # Under rows as wide as itself, a lone "input" is more likely a value than a column's name.
            elif len(row.roles) > 1 or after_blank or all(other.width < row.width for other in above):
                header = row
        after_blank = not row.width
        if row.width:
            above.append(row)
    if header is None and faults and (not above or faults[0].place == f"line {head[0][0]}"):
        raise faults[0]
    if header is None and above:
        usual_width = Counter(row.width for row in above[1:] or above).most_common(1)[0][0]
        likeliest = next(row for row in above if row.width >= usual_width)
        if columns.has_template and columns.prompt is None:
            return likeliest
        raise missing_column("prompt", [name for name in likeliest.names if name], columns, likeliest.place)
    return header


def _best_reading(head: list[tuple[int, str]], index: int, delimiters: str, columns: Columns) -> _Header:
    """The row at `index`, split by the delimiter that makes it most like a header. Raises Fault if none can."""
    number, line = head[index]
    if not line.strip(_DELIMITERS + ' "\n'):
        return _Header(number, number, delimiters[0], [], set())
    readings: list[_Header] = []
    faults: list[Fault] = []
    for delimiter in delimiters:
        rest = iter(head[index + 1 :])
        try:
            names = [cell.strip() for cell in split_row(number, line, rest, delimiter)]
        except Fault as fault:
            faults.append(fault)
            continue
        last_line = head[-1][0] - sum(1 for _ in rest)
        readings.append(_Header(number, last_line, delimiter, names, roles_named(names, columns)))
    if not readings:
        raise faults[0]
    return max(readings, key=lambda row: ("prompt" in row.roles, len(row.roles), row.last_line, len(row.names)))


def _body(lines: Lines, header: _Header, columns: Columns, is_grid: bool) -> Iterator[Row]:
    names = _column_names(header)
    roles = Roles() if columns.header_names else find_roles(names, columns, header.place)
    prompt_index = names.index(roles.prompt) if roles.prompt else 0
    header_words = {*map(fold, names), *USUAL_NAMES["prompt"]}
    first: tuple[int, int] | None = None
    for number, line in lines:
        with columns.skipping(place := f"line {number}"):
            cells = split_row(number, line, lines, header.delimiter)
            if not any(map(str.strip, cells)):
                continue
            if is_grid:
                names += [f"column {index + 1}" for index in range(len(names), len(cells))]
                cells += [""] * (len(names) - len(cells))
            else:
                if len(cells) < len(names):
                    raise _too_few_cells(place, len(cells), names, header)
                if any(map(str.strip, cells[len(names) :])):
                    raise _too_many_cells(number, len(cells), header)
                # Empty cells past the header are harmless only if every row has them. Otherwise something pushed them.
                first = first or (len(cells), number)
                if len(cells) != first[0] and (longer := max(first, (len(cells), number)))[0] > len(header.names):
                    raise _too_many_cells(longer[1], longer[0], header)
            if header.is_given and len(names) > 2 and not any(map(str.strip, cells[1:])):
                raise Fault("only the first cell is filled, as in a title. Delete the row, or fill it in.", place)
            under_header = cells[: min(len(names), len(header.names))]
            if fold(cells[prompt_index]) in header_words and _repeats_header(under_header, header, columns, place):
                continue
            yield Row(place, dict(zip(names, chain(cells, [""] * len(names)), strict=False)), header.place)


def _column_names(header: _Header) -> list[str]:
    last = max(index for index, name in enumerate(header.names) if name or header.is_given)
    names = [name or f"column {number}" for number, name in enumerate(header.names[: last + 1], 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise Fault(f"{count} columns are named {shown(name)}. Rename or delete all but one.", header.place)
    return names


def _repeats_header(cells: list[str], header: _Header, columns: Columns, place: str) -> bool:
    """True for the header again, as in files joined end to end. Raises Fault for a different header."""
    roles = roles_named(cells, columns)
    if header.width == 1:
        return False
    if list(map(fold, cells)) == list(map(fold, header.names[: len(cells)])):
        return True
    if {"prompt", "answer"} <= roles:
        if header.is_given:
            raise Fault("this row looks like a header, and --columns is for a file with none. Leave it out.", place)
        raise Fault(f"this row and {header.place} both look like the header. Keep one row of column names.", place)
    return False


def _too_few_cells(place: str, count: int, names: list[str], header: _Header) -> Fault:
    return Fault(
        f"the row ends before the column {shown(names[count])}: it has {count} of the {len(names)} cells that "
        f"{_naming(header)} names, and which are missing cannot be told. Add the missing cells, even empty ones, put "
        "a cell that holds a line break in double quotes, or delete the line if it is not a task.",
        place,
    )


def _naming(header: _Header) -> str:
    return header.place if header.is_given else f"the header on {header.place}"


def _too_many_cells(number: int, count: int, header: _Header) -> Fault:
    fix = f"Put each cell that holds {header.delimiter!r} in double quotes, or give every column a name"
    if header.width == 1:
        fix += ". If each whole line is a prompt, pass --delimiter tab"
    return Fault(f"the row has {count} cells, but {_naming(header)} names {header.width}. {fix}.", f"line {number}")
