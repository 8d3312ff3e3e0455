"""What an import did, and what it could not."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..errors import InputError


@dataclass(frozen=True)
class Problem:
    """Something in a source that could not be imported. The rest of that source was."""

    path: str
    line: int | None
    reason: str

    def __str__(self) -> str:
        return f"{self.path}{'' if self.line is None else f':{self.line}'}: {self.reason}"


class Note(str):
    """Worth saying, but no fault: a trajectory that is still being written, say."""


@dataclass
class ImportedRun:
    """What an import did to one run."""

    id: str
    source: str
    added: int = 0
    """Episodes that this import recorded."""
    amended: int = 0
    """Episodes that were there, and got scores that arrived since."""
    demoted: int = 0
    """Traces on another model than their episode's, recorded as not trainable."""


@dataclass
class ImportReport:
    """The result of `import_paths` and `import_table`: the runs, what was left out, and remarks that are no faults."""

    runs: list[ImportedRun] = field(default_factory=list[ImportedRun])
    problems: list[Problem] = field(default_factory=list[Problem])
    notes: list[str] = field(default_factory=list[str])

    @cached_property
    def _said(self) -> set[Problem | str]:
        return set()

    def add(self, remark: Problem | str) -> None:
        """Add a problem or a note to the report, unless the report has that remark already.

        Args:
            remark: A `Problem`, which goes to `problems`, or text, which goes to `notes`.

        Example:
            ImportReport().add("The last file is still being written.")
        """
        if remark not in self._said:
            self._said.add(remark)
            self.problems.append(remark) if isinstance(remark, Problem) else self.notes.append(str(remark))


class HalfWrittenError(InputError):
    """The tool has not finished writing a file, or never did."""


def remark_on(path: Path, error: object, line: int | None = None) -> Problem | Note:
    """Make a note of what is half written, and a problem of anything else."""
    if isinstance(error, HalfWrittenError):
        return Note(f"{path}: {error}. Skipped; import again once it is whole.")
    return Problem(str(path), line, str(error))
