"""A samples file, which has one line for each document and filter."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ....layout.scratch import Scratch
from ....layout.values import MAX_BYTES
from ...errors import InputError
from ...ingest import Problem
from ..foreign import Fields, as_number, parse_object

PLACEHOLDER = -1
_TRUTH = {"True": 1.0, "False": 0.0}


def number(value: object) -> float | None:
    """Read a number or a truth value. The tool saves some of them as text."""
    if not isinstance(value, str):
        return as_number(value)
    with suppress(ValueError):
        return float(value)
    return _TRUTH.get(value)


def is_length(metric: str) -> bool:
    """Whether a metric is named after a context length, as RULER's are. A document is scored under its own length."""
    return metric.isdigit()


def has_score(row: Fields, metric: str) -> bool:
    """Whether a line has a metric. RULER writes -1 under a length that is not the document's."""
    return metric in row and not (is_length(metric) and number(row[metric]) == PLACEHOLDER)


class Place(NamedTuple):
    """Where a document's lines lie."""

    doc_id: int
    line: int
    offsets: tuple[int, ...] = ()
    reward: float | None = None


class SampleFile:
    def __init__(self, path: Path, filters: list[str], rewards: Sequence[tuple[str, str]] = ()) -> None:
        """Each `Place` gets the value of the first of `rewards`, each a metric and a filter, that its document has."""
        self.path, self._filters, self._rewards = path, filters, rewards
        self.problems: list[Problem] = []
        self.documents = 0
        self.whole_documents = 0
        """Those with a line for each filter."""
        self._places = Scratch[Place]()
        with path.open("rb") as file:
            offset = 0
            for line, data in enumerate(iter(lambda: file.readline(MAX_BYTES), b""), 1):
                if len(data) == MAX_BYTES:
                    raise InputError(f"Line {line} of {path.name} is over the limit of {MAX_BYTES // 2**20} MiB.")
                if data.strip():
                    self._note(data, line, offset)
                offset += len(data)

    def _note(self, data: bytes, line: int, offset: int) -> None:
        try:
            row = parse_object(data, "The line")
            if type(doc_id := row.get("doc_id")) is not int:
                raise InputError("The line has no `doc_id`.")
        except InputError as error:
            self.problems.append(Problem(str(self.path), line, f"{error} It was left out."))
            return
        place = self._places.get(key := f"{doc_id:020}") or Place(doc_id, line)
        own_filter = row.get("filter", self._filters[len(place.offsets) % len(self._filters)])
        for metric, wanted_filter in self._rewards:
            if wanted_filter == own_filter and has_score(row, metric):
                place = place._replace(reward=number(row[metric]))
                break
        self.whole_documents += len(place.offsets) + 1 == len(self._filters)
        self.documents += not place.offsets
        self._places[key] = place._replace(offsets=(*place.offsets, offset))

    def places(self) -> Iterator[Place]:
        return (place for _, place in self._places.items())

    def rows(self, place: Place) -> dict[str, Fields]:
        """Read a document's line for each filter. Older releases name no filter, but write them in order."""
        lines: list[Fields] = []
        with self.path.open("rb") as file:
            for offset in place.offsets:
                file.seek(offset)
                lines.append(parse_object(file.readline(), "The line"))
        rows = {str(row.get("filter", name)): row for name, row in zip(self._filters, lines, strict=False)}
        if len(lines) != len(self._filters) or rows.keys() != set(self._filters):
            wanted = f"one line for each of the filters {', '.join(self._filters)}"
            raise InputError(f"The document {place.doc_id} does not have {wanted}. It was left out.")
        return rows
