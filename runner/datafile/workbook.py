"""Read an Excel workbook with openpyxl, as the table that its sheet shows."""

import re
import warnings
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from .columns import Columns, listed
from .compression import check_size, library, open_seekable
from .rows import Fault, Notices, Row, Unreadable, shown
from .table import table_rows

_DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, IndexError, SyntaxError, TypeError, ValueError, OSError)
_ESCAPE = re.compile(r"_x(00[0-9A-Fa-f]{2})_")
_LITERALS = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]')


def workbook_rows(path: Path, columns: Columns, notices: Notices) -> Generator[Row]:
    load = library("openpyxl", "xlsx").load_workbook
    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions that it would not save again
    with open_seekable(path) as file:
        try:
            check_size(sum(entry.file_size for entry in ZipFile(file).infolist()))
            # Twice, since a formula that was never calculated looks like an empty cell among the values.
            with (
                closing(load(file, read_only=True, data_only=True, keep_links=False)) as values,
                closing(load(file, read_only=True, keep_links=False)) as formulas,
            ):
                sheets = {sheet.title: (sheet, formulas[sheet.title]) for sheet in values.worksheets}
                name = _choose(sheets, columns)
                if columns.sheet is None and (others := [other for other in sheets if other != name]):
                    notices.warn(f"the sheet {shown(name)} is read, not {listed(others)}. --sheet chooses.", path)
                yield from _sheet_rows(*sheets[name], columns)
        except _DAMAGE as error:
            raise Fault(
                f"it cannot be read as an .xlsx workbook ({error}). Save it again as one, without a password."
            ) from error


def _choose(sheets: dict[str, tuple[Any, Any]], columns: Columns) -> str:
    """The sheet that --sheet names, or else the only visible one that has tasks."""
    if columns.sheet is not None:
        if columns.sheet not in sheets:
            raise Fault(f"--sheet {columns.sheet!r} is not a sheet here. Use one of: {listed(list(sheets))}.")
        return columns.sheet
    visible = [name for name, (sheet, _) in sheets.items() if sheet.sheet_state == "visible"] or list(sheets)
    if len(visible) == 1:
        return visible[0]
    faults: dict[str, Fault] = {}
    for wanted in (replace(columns, has_template=False), columns):
        filled: list[str] = []
        for name in visible:
            try:
                filled += [name] * (next(_sheet_rows(*sheets[name], wanted), None) is not None)
            except Fault as fault:
                faults[name] = fault
        if len(filled) > 1:
            raise Fault(f"several sheets hold tasks: {listed(filled)}. Choose one with --sheet.")
        if filled:
            return filled[0]
    for name, fault in faults.items():
        raise Fault(f"none of the sheets {listed(visible)} holds tasks. In {shown(name)}, {fault}")
    return visible[0]


def _sheet_rows(values: Any, formulas: Any, columns: Columns) -> Iterator[Row]:
    unreadable: dict[str, dict[int, Unreadable]] = {}

    def lines() -> Iterator[str]:
        """Each row as one line of CSV, so that its header is found as a CSV file's is."""
        for sheet in (values, formulas):
            sheet.reset_dimensions()  # some programs state a size that leaves rows out
        for number, pair in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
            cells = [_shown_in(*cell) for cell in zip(*pair, strict=True)]
            while cells and not cells[-1]:
                cells.pop()
            if found := {index: cell for index, cell in enumerate(cells) if isinstance(cell, Unreadable)}:
                unreadable[f"line {number}"] = found
            yield ",".join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\n"

    try:
        for row in table_rows(lines(), replace(columns, delimiter=","), ",", is_grid=True):
            found = unreadable.pop(row.place, {})
            cells = {name: found.get(index, cell) for index, (name, cell) in enumerate(row.cells.items())}
            yield Row(row.place.replace("line", "row"), cells, row.header_place)
    except Fault as fault:
        fault.place = fault.place and fault.place.replace("line", "row")
        raise


def _shown_in(cell: Any, source: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return Unreadable(f"holds the spreadsheet error {value}. Correct the cell {cell.coordinate}.")
    match value:
        case None if source.data_type == "f" and cell.data_type == "n":
            return Unreadable("is a formula that was never calculated. Open the file in a spreadsheet and save it.")
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case time() if not value.second and "s" not in cell.number_format.lower():
            return value.isoformat("minutes")
        case date() | time():
            return value.isoformat()
        case _:
            return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), str(value))


def _number(value: float, number_format: str) -> str:
    """The number with the zeros and the percent sign that its format adds, but never rounded to fit that format."""
    pattern = _LITERALS.sub("", number_format).partition(";")[0]
    percent = "%" if "%" in pattern else ""
    # Excel keeps 15 digits, so that its 0.1 + 0.2 is 0.3.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}").scaleb(2 if percent else 0)
    whole, _, fraction = f"{abs(number):f}".partition(".")
    if zeros := re.fullmatch(r"[#,]*(0*)(?:\.(0*)#*)?%?", pattern):
        whole, fraction = whole.zfill(len(zeros[1])), fraction.ljust(len(zeros[2] or ""), "0")
    return f"{'-' * (number < 0)}{whole}{'.' * bool(fraction)}{fraction}{percent}"
