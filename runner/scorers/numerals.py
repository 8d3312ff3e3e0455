"""How numbers are written, and when two are the same."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

_MOST_DIGITS = 10_000  # reading a number takes quadratic time


class Number(NamedTuple):
    value: Fraction
    percent: bool


_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_CJK_SCALES = {"万": 10**4, "萬": 10**4, "만": 10**4, "亿": 10**8, "億": 10**8}
# Takes in more than it can read, such as 1,5 or 3:45 or 2^8, so that no piece of those passes for a number.
NUMBER = re.compile(
    rf"""
    (?P<sign>(?<![A-Za-z\d)%])[-+])? (?:[$€£¥₹]\ ?(?P<late_sign>-)?)?
    (?<![A-Za-z\d^]) (?<!\d\.) (?<!\^[{{(-]) (?:(?P<whole>\d+)\ (?=\d+/\d))?
    (?P<digits>(?:[1-9]\d{{0,2}}(?:\ \d{{3}}(?!\d))+|\d+|(?<![\w.])\.\d+)(?:[.,:]\d+)*)
    (?:(?:e|\ ?[x×*]\ ?10\^\{{?)(?P<exponent>[-+]?\d{{1,3}})(?!\d)\}}?)?
    (?:\ ?/\ ?(?P<divisor>\d+(?:[.,/]\d+)*))?
    (?P<power>\^|[²³]|\ ?[π√])?
    (?:\ ?(?P<percent>%|per\ ?cent\b)|\ (?P<scale>{"|".join(_SCALES)})\b|(?P<cjk_scale>[{"".join(_CJK_SCALES)}]\d*))?
    """,
    re.VERBOSE | re.IGNORECASE,
)
_DECIMAL = re.compile(r"(?:[1-9]\d{0,2}(?:[, ]\d{3})+|\d*)(?:\.\d+)?")
_NUMBER_SPELLINGS = (
    (r"(?<=\d)(?=\\[dt]?frac)", " "),
    (r"\\[dt]?frac\{(-?[\d.]+)\}\{([\d.]+)\}", r"\1/\2"),
    (r"\\[dt]?frac(\d)(\d)", r"\1/\2"),
    (r"\{,\}|,\\!", ","),
    (r"<<[^<>]*+>>", ""),  # GSM8K's notes to a calculator
    (r"\\times|\\cdot", "×"),
    (r"\\pi\b", "π"),
    (r"\\?sqrt[{(]?", "√"),
    (r"\^\{?\\circ\}?|\\(?:text\w*|math\w+|[!()\[\]])|\\(?=[$%])|\*\*|__|`", ""),
    (r"\\[,; ]", " "),
    (r"–", "-"),
    (r" {2,}", " "),
)


_NEEDS_RESPELLING = re.compile(r"[\\{<*_`–]|sqrt|  ")


def respelled(text: str) -> str:
    """The text with its numbers in the spelling that `NUMBER` finds, and without markup."""
    for pattern, replacement in _NUMBER_SPELLINGS if _NEEDS_RESPELLING.search(text) else ():
        text = re.sub(pattern, replacement, text)
    return text


def is_integer(text: str) -> bool:
    """Whether the text is a short run of digits, as most answers are. Such a number needs none of the slow reading."""
    return text.isdecimal() and len(text) < 100


def read_number(match: re.Match[str]) -> Number | None:
    """The value of a match of `NUMBER`, or None if it is only a piece of something else."""
    in_formula = match["power"] or match.string.endswith(("√", "/", "}{"), 0, match.start())
    if not in_formula and is_integer(match[0]):
        return Number(Fraction(int(match[0])), percent=False)
    parts = (match["digits"], match["divisor"] or "1", match["whole"] or "0")
    factor = (
        _CJK_SCALES.get(match["cjk_scale"]) if match["cjk_scale"] else _SCALES.get((match["scale"] or "").lower(), 1)
    )
    if in_formula or not factor or len(match[0]) > _MOST_DIGITS or not all(map(_DECIMAL.fullmatch, parts)):
        return None
    digits, divisor, whole = (Fraction(Decimal(re.sub("[, ]", "", part))) for part in parts)
    if not divisor:
        return None
    scale = Fraction(10) ** int(match["exponent"] or 0) * factor
    sign = -1 if "-" in (match["sign"], match["late_sign"]) else 1
    return Number(sign * (whole + digits / divisor) * scale, bool(match["percent"]))


def parse_number(text: str) -> Number | None:
    return read_number(match) if (match := NUMBER.fullmatch(text)) else None


def same_number(first: Number, second: Number) -> bool:
    pairs = [(first.value, second.value)]
    if first.percent != second.percent:
        pairs.append((first.value / 100, second.value) if first.percent else (first.value, second.value / 100))
    # The margin forgives only the noise of binary floats, as in 0.30000000000000004.
    return any(
        left == right or (left.denominator * right.denominator > 1 and abs(left - right) * 10**12 <= abs(right))
        for left, right in pairs
    )
