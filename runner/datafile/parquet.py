"""Read Parquet with pyarrow, as the rows that the same table would have in JSON."""

import json
from collections import Counter
from collections.abc import Generator
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any, cast

from .compression import check_size, library, open_seekable
from .json_values import Number
from .rows import Fault, Row, Unreadable, shown

_BATCH_ROWS = 256


def parquet_rows(path: Path) -> Generator[Row]:
    arrow, parquet = library("pyarrow", "parquet"), library("pyarrow.parquet", "parquet")
    with open_seekable(path) as file:
        if file.read(24).startswith(b"version https://git-lfs"):
            raise Fault("it is a Git LFS pointer, not the data. Run `git lfs pull`.")
        try:
            table = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            check_size(sum(table.metadata.row_group(n).total_byte_size for n in range(table.num_row_groups)))
            for name, count in Counter[str](table.schema_arrow.names).items():
                if count > 1:
                    raise Fault(f"{count} columns are named {shown(name)}. Rename or delete all but one.")
            number, decompressed = 0, 0
            for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
                check_size(decompressed := decompressed + batch.nbytes)  # the sizes above count a repeated value once
                columns = [_values(arrow, column) for column in batch.columns]
                for values in zip(*columns, strict=True):
                    number += 1
                    if any(value is not None for value in values):
                        yield Row(f"row {number}", dict(zip(batch.schema.names, map(_cell, values), strict=True)))
        except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise Fault(f"it cannot be read as Parquet ({str(error).strip()}). Download it again.") from error


def _values(arrow: Any, column: Any) -> list[Any]:
    # Widened to Python's float, the 0.1 of a 32-bit column would be 0.10000000149.
    if arrow.types.is_float32(column.type):
        column = column.cast(arrow.string()).cast(arrow.float64())
    elif arrow.types.is_timestamp(column.type) and column.type.unit == "ns":
        column = column.cast(arrow.timestamp("us", column.type.tz), safe=False)
    return column.to_pylist(maps_as_pydicts="strict")


def _cell(value: Any) -> Any:
    try:
        return _as_json(value)
    except UnicodeError:
        return Unreadable("holds binary data, such as an image, which cannot be sent.")


def _as_json(value: Any) -> Any:
    match value:
        case None | bool() | str():
            return value
        case int() | float():
            return Number(json.dumps(value))
        case Decimal():
            return Number(f"{value:f}")
        case bytes():
            return value.decode()
        case date() | time():
            return value.isoformat()
        case list():
            return [_as_json(item) for item in cast(list[Any], value)]
        case dict():
            return {str(key): _as_json(item) for key, item in cast(dict[Any, Any], value).items()}
        case _:
            return str(value)
