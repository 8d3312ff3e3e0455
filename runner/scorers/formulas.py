"""Read a formula from a statement, and ask Math-Verify whether it equals another."""

import atexit
import importlib.util
import json
import logging
import re
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from ...layout.errors import InputError
from ..datafile.rows import shown
from .extraction import EXPLANATION, Kind, Undecided
from .numbers import Numbers
from .numerals import is_integer
from .reply import emphasised, without_fonts, without_option_label

SECONDS = 10.0
_LONGEST = 2000
_WORKER = Path(__file__).with_name("math_worker.py")
_MATH = re.compile(r"(?<!\\)\$\$?((?:[^$\\]|\\.)++)\$\$?|\\[(\[]((?:[^\\]|\\[^()\[\]])++)\\[)\]]")
_PROSE = re.compile(r"(?<![\\A-Za-z])(?!sqrt|sin|cos|tan|log|exp|and|inf)[A-Za-z]{3,}")
_COMMAND = re.compile(r"\\[A-Za-z]++ ?")
_LATEX = re.compile(
    r"\\[A-Za-z]++ ?\{|\\(?:[dt]?frac|sqrt|pi|infty|circ|cdot|times|pm|left|[lg]eq?|cup|theta|log|ln|sin|cos|tan)"
    r"(?![a-z])|[\w)}]\^[\w{(-]|\A\$[^$]++\$\Z"
)
_IN_BRACES = re.compile(r"\{[^{}]*+\}")

log = logging.getLogger("runreg")


def is_prose(text: str) -> bool:
    return bool(_PROSE.search(_IN_BRACES.sub("", text)))


def is_latex(text: str) -> bool:
    return bool(_LATEX.search(text))


def undressed(formula: str) -> str:
    r"""The formula without its fonts and option label, or the brackets around a lone word: \textbf{(052)} is 052."""
    text = re.sub(r"(?<=\d)(?:\\,|\{,\}|,\\!)(?=\d{3})", "", without_fonts(without_option_label(formula))).strip()
    return lone[1] if (lone := re.fullmatch(r"\( ?(\w++) ?\)", text)) else text


class Formulas(Kind):
    def whole(self, line: str) -> str | None:
        text = line.replace("**", "").strip(" .`")
        is_formula = text and not is_prose(text) and not re.search(r"\n|\. |\b(?:is|as|if|so|no)\b", text)
        bare = _MATH.sub(lambda found: found[1] or found[2], text).removesuffix(r"\]").strip("$ .")
        return bare if is_formula and bare and not re.search(r"\bor\b", _without_equations(bare)) else None

    def enclosed(self, content: str) -> str | None:
        """Letters in a row are a product here, as in "1 + xyz", and a matrix may take several lines."""
        text = " ".join(content.split())
        has_words = re.search(
            r"[\w:] [A-Za-z]{3}|(?<![\\A-Za-z])[A-Za-z]{2,}+:? [\w$]", _COMMAND.sub("*", _IN_BRACES.sub("", text))
        )
        return None if has_words or re.search(r"\bor\b|(?<!\\)\$", text) else text

    def differs(self, value: str, claim: str, alternative: str) -> bool:
        is_other_number = is_integer(value) and Numbers(self.question).differs(value, claim, alternative)
        return is_other_number or super().differs(value, claim, alternative)

    def opening(self, text: str) -> str | None:
        return self.whole(EXPLANATION.split(text, maxsplit=1)[0].rstrip(", "))

    def within(self, claim: str) -> str | None:
        claim = EXPLANATION.split(claim, maxsplit=1)[0]
        claim = re.split(r"(?<=[$)]),? (?:when|for|if|where|at) ", claim, maxsplit=1)[0]
        if found := list(_MATH.finditer(claim)):
            span = claim[found[0].start() : found[-1].end()]
            if not (value := self.whole(span)) and re.search(r"\bor\b", span):
                raise Undecided
            return value or self.whole(found[-1 if is_prose(claim[: found[0].start()]) else 0][0])
        if not is_prose(claim):
            return self.whole(claim.rstrip(", ")) or self.whole(claim.partition(" or ")[0])
        marked = [value for piece in emphasised(claim) if (value := self.whole(piece))]
        word = re.fullmatch(r"\W*+([A-Za-z]++)\W*+", claim)
        return marked[0] if len(marked) == 1 else Numbers(self.question).within(claim) or (word and word[1])


def _without_equations(text: str) -> str:
    """Nothing, if each side of every "or" is an equation, as the roots in "x = 1 or x = 2" are."""
    return "" if all(re.search(r"[=<>]|\\[lg]e", side) for side in re.split(r"\bor\b", text)) else text


def require_math_verify() -> None:
    if not importlib.util.find_spec("math_verify"):
        raise InputError(
            "The math scorer, which is the default for answers in LaTeX, needs Math-Verify. Nothing was run. "
            "Install it with: pip install 'runreg[math]'. Or give --scorer final, which compares formulas as text."
        )


class _Verifier:
    """Math-Verify in a process of its own. Its timeouts are signals, which reach neither a thread nor a huge power."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        atexit.register(self._stop)

    def _stop(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()

    def _start(self) -> subprocess.Popen[str]:
        pipe, command = subprocess.PIPE, [sys.executable, "-P", str(_WORKER)]
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, start_new_session=True
        )
        assert process.stdout
        if (greeting := process.stdout.readline().strip()) != "ready":
            process.communicate()
            raise RuntimeError(f"Math-Verify could not be loaded: {greeting}")
        return process

    def equivalent(self, reference: str, value: str) -> bool:
        if "".join(reference.split()) == "".join(value.split()):
            return True
        if len(value) > _LONGEST:
            return False
        with self._lock:
            if self._process and self._process.poll() is not None:
                self._stop()
            process = self._process = self._process or self._start()
            assert process.stdin
            assert process.stdout
            print(json.dumps([reference, value, SECONDS]), file=process.stdin, flush=True)
            if not (verdict := process.stdout.readline()):
                self._stop()
                log.warning(
                    "Math-Verify could not compare %s within %g s, so it counts as wrong.", shown(value), SECONDS
                )
            return verdict.strip() == "True"


equivalent = _Verifier().equivalent
