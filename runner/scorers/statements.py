"""Find the places where a reply states an answer, whatever kind of answer it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Literal, NamedTuple

_MOST_STATEMENTS = 100
_LOOK_AROUND = 120

# "Answer" and "is" in English, in the languages of MGSM, and in some more that MMLU is translated into.
_NOUN = (
    r"(?<![^\W_])(?:answers?(?:\(s\))?|antwort|respuesta|r[ée]ponse|resposta|risposta|antwoord|ответ|відповідь|jibu"
    r"|odpowiedź|cevap|jawaban(?:nya)?|đáp\ án|svar(?:et)?)(?![^\W_])"
    r"|答案|答え|正解|回答|答(?=:)|정답|(?<!\w)답|উত্তর|उत्तर|సమాధానం|คำตอบ|الإجابة|الجواب"
)
_QUALIFIER = (
    r"final[e]?|correct[ae]?|corret+a|sahihi|đúng|here|then|therefore|choice|option|letter"
    r"|to\ (?:th(?:e|is)|your)\ (?:question|problem|puzzle)"
)
_VERB = (
    r"(?:is|are|(?:would|should|must|will|has\ to|seems\ to|appears\ to)\ be|remains|ist|lautet|es|est|é|è|ni|adalah"
    r"|là|to(?=\ [(\dA-Z])|är|er|это|হল[ো]?|है|هي|هو)(?![^\W_])|(?:应该|应|就)?(?:[是为為]|选择?)|は|[은는]|คือ"
)
_MARKS = r"[*_\"'\ ]{0,6}+"
_CUE = re.compile(
    rf"""
    # To rule out most places first halves the search: a cue starts with one of these signs, and not within a word.
    (?=[abcfijmnorsw\#*_"\x80-\U0010ffff]) (?<![a-z](?=[a-z]))
    (?:
    (?:{_NOUN}) (?:,?\ (?:{_QUALIFIER}),?){{0,2}} {_MARKS}
    (?: (?:{_VERB}) (?:{_MARKS}:)? | [:=→⇒] | [-–—](?=\ ) | (?P<heading>(?=\n)) )
    | సమాధానం(?=\ [-$]?\d) | (?P<hashes>^\#\#\#\#(?=\ ?-?\$?[\d.,/]++\ ?$)) | (?P<short>^A:(?=\ ?-?\$?[\d.,/]++%?\Z))
    | ^[*_]{{0,2}}ans(?:\.:?|[*_]{{0,2}}:)
    | (?P<choice>
        (?:^|"|\b(?:my|final)\ ) [*_]{{0,2}} (?:choice|selection) {_MARKS} (?:is\b:?|:)
        | \b(?:correct|right|best)\ (?:option|choice|letter|one|statement)s? {_MARKS} (?:(?:is|are|would\ be)\b:?|:)
        | \bI(?:'d|'ll|\ would|\ will)?\ (?:choose|pick|select|go\ with)\b
        | (?<![不没未能别勿错误])(?<!不应)(?<!不应该)(?<!如果)(?<!若)[选選][择擇]?
          (?=[\ :*(]{{0,4}}(?:[选選][项項]\ ?)?[A-Z](?![a-z]))
        | 故选 | (?:正确|最佳)的?选项(?:应该?)?[是为:] )
    | (?P<correction>
        \b(?:wait|actually|sorry|no|oops|correction)[,:.!\ —–-]{{1,4}}
        (?:it's|it\ is|(?:it|that)\ should\ be|I\ meant?|make\ that)\b | \bcorrection: )
    )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_HEADING = re.compile(r"[#*_ \d.]*+(?:[^\w\s] )?[*_]*+(?:the )?(?:final|correct)?[ _]?", re.IGNORECASE)
_BRACE = re.compile(r"\\(?:boxed|fbox) ?\{|\\[{}]|[{}]")
_TAGGED = re.compile(
    r"<(?:final[_ ]?)?answer>([^<]*+(?:<(?!/?(?:final[_ ]?)?answer>)[^<]*+)*+)(?:</(?:final[_ ]?)?answer>|\Z)"
    r"|<\|begin_of_box\|>([^|]*)<\|end_of_box\|>",
    re.IGNORECASE,
)
_JOINT = re.compile(r"(?:[\s$*]|\\[()\[\]]|\\q?quad|\\text\{|\})*+(,? ?or|,? ?and|,)(?:[\s$*}]|\\[()\[\]]|\\q?quad)*+")
_OPENING = re.compile(r"(?:\s|[*_]++(?=[\s:])|:|```\w*+\n|\$\$\s|\\\[)*+")
_ITEM = re.compile(r" *+(?:[-•*] |\d++[.)] |(?=[*]*+\(?[A-Z][.)] ))")
_SECOND_THOUGHT = r"[ *(]*+(?i:or\b|alternatively|(?:but |however, |though )?(?:it|that) (?:could|might|may) also)"
_IN_OTHER_UNITS = re.compile(r"(?:, |\()or (?:\d[\d.,/]*+|an?|half) (?!if|when|depending|or\b)[a-z]{2}")
# Neither "E. coli" nor "A. Paris or B. Rome" ends at its first point.
_SENTENCE_END = re.compile(
    rf"(?:[!?;]|\.(?!(?<=\b[A-Z]\.) (?:[a-z]|[^.\n]{{1,60}}\b(?:or|and) [B-Z]\. )))[*_\"”]{{0,3}}+"
    rf"(?= |$)(?!{_SECOND_THOUGHT})"
)
_SUPPOSED = re.compile(
    r"""(?:
        \b(?:if|whether|unless|suppose|supposing|assum(?:e|ing)|maybe|perhaps|check|verify|format|form
            |(?:tempt(?:ing|ed)|easy|natural|(?:mistake|error|trap)\ (?:here\ )?(?:is|would\ be))\ to\ \w+
            |(?:might|may|could|\w+n't|not)\ (?:\w+\ ){0,3}?(?:think|say|guess|believe|argue|conclude|expect|mean|sure)
            |(?:some|many|people|others|students|one)\ (?:\w+\ ){0,2}?(?:think|say|believe|argue|claim)s?
            |thought|guessed|at\ first(?:\ glance)?,?(?:\ it\ \w+(?:\ like)?)?
        )(?:\ that)?:?\ ["']?(?:(?:the|my|our|this)\ )?(?:(?:correct|right|final)\ )?
        | \b(?:wrong|incorrect|tempting|naive|common|mistaken|previous|earlier|initial|original|other|another|possible
            |(?:second|next)(?:[\ -]best)?|student's|user's|their|his|her)[\ -]
    )[*_]*+(?:answer\ is[\ $*]*+(?:\\\()?)?\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_PRESENTING = re.compile("check|verify|form|maybe|perhaps", re.IGNORECASE)
_COUNTERFACTUAL = re.compile(
    r"\b(?:if [^.!?]{0,80}?\b(?:were|had|instead)|note(?: that)?\W{1,6}if|otherwise|had [^.!?]{1,60} been)\b"
    r"[^.!?]{0,80}would be[*_ ]*+\0"
    r"|would be[*_ ]*+\0[^.!?\n]{1,20}? (?:only )?if\b",
    re.IGNORECASE,
)
_ANSWERING_NO = re.compile(r"(?:\A|\b(?:so|therefore|thus|hence|answer(?: is)?))\W*+\Z", re.IGNORECASE)
_TAKEN_BACK = re.compile(
    r"[^.!?\n]*?(?:, but no[.!,]|[.,;!?]++[*\s]*+(?:(?:but|wait|no|hmm|actually|however)[,.! —-]++){1,3}"
    r"(?:that|this)(?:'s| is| would be| can't be| cannot be) (?:wrong|incorrect|not right|not correct|a mistake))",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Statement:
    """What follows "the answer is", or stands in a box."""

    line: str
    """Up to the end of its line. The items of a list are joined."""
    start: int = 0
    end: int = 0
    """With `start`, the part of the reply that it takes up."""
    form: Literal["enclosed", "cued", "choice", "loose"] = "cued"
    """A `choice` is introduced as an option is. A `loose` one counts only if it opens with an answer."""
    is_meant: bool = True
    """False for an answer that is supposed, quoted or taken back."""

    @property
    def sentence(self) -> str:
        return self.line if self.form == "enclosed" else first_sentence(self.line)

    @property
    def extents(self) -> list[str]:
        """What the answer may be, if it holds points of its own as "St. Louis" does. The longest is first."""
        ends = () if self.form == "enclosed" else islice(_SENTENCE_END.finditer(self.line), 4)
        return list(dict.fromkeys([self.line, *(self.line[: end.end()] for end in reversed(list(ends)))]))


class _Mark(NamedTuple):
    start: int
    end: int
    content: str | None
    """What it encloses. None for a cue, whose answer follows it."""
    cue: str | None = None


def first_sentence(line: str) -> str:
    return line[: end.end()] if (end := _SENTENCE_END.search(line)) else line


def sentences(text: str) -> list[str]:
    """The sentences that hold more than markup."""
    pieces = (
        line[start:end].strip()
        for line in text.split("\n")
        for start, end in pairwise([0, *(found.end() for found in _SENTENCE_END.finditer(line)), len(line)])
    )
    return [piece for piece in pieces if piece.strip("*_`$-\\[] ")]


def boxes(text: str) -> Iterator[tuple[int, int, str]]:
    r"""The start, end and content of each \boxed{} that is closed and holds no other."""
    opened, last_end = list[re.Match[str]](), 0
    for brace in _BRACE.finditer(text) if "box" in text else ():
        if brace[0] == "}" and opened:
            if (opening := opened.pop())[0] != "{" and opening.start() >= last_end:
                last_end = brace.end()
                yield opening.start(), last_end, text[opening.end() : brace.start()].strip()
        elif brace[0] not in ("}", r"\{", r"\}"):
            opened.append(brace)


def _marks(text: str) -> list[_Mark]:
    found = [_Mark(*box) for box in boxes(text)]
    found += [_Mark(*tag.span(), (tag[1] or tag[2] or "").strip()) for tag in _TAGGED.finditer(text)]
    for cue in _CUE.finditer(text):
        says_no = cue.lastgroup == "correction" and cue[0][:2].lower() == "no"
        if says_no and _ANSWERING_NO.search(text[max(0, cue.start() - _LOOK_AROUND) : cue.start()]):
            continue  # "No, it is not" corrects nothing, and is the answer
        if cue.lastgroup != "heading" or _HEADING.fullmatch(_before(text, cue.start())):
            found.append(_Mark(*cue.span(), None, cue.lastgroup))
    marks: list[_Mark] = []
    for mark in sorted(found, key=lambda mark: mark.start)[-_MOST_STATEMENTS:]:
        last = marks[-1] if marks else None
        both_enclose = last and last.content is not None and mark.content is not None
        if last and both_enclose and (joint := _JOINT.fullmatch(text, last.end, mark.start)):
            marks[-1] = _Mark(last.start, mark.end, f"{last.content} {joint[1].strip()} {mark.content}")
        else:
            marks.append(mark)
    return marks


def _before(text: str, position: int) -> str:
    return text[max(0, position - _LOOK_AROUND) : position].rpartition("\n")[2]


def _first_line(text: str) -> tuple[str, int, bool]:
    """The line that the text opens with, or the list; where that ends; and whether it is a list."""
    start = opening.end() if (opening := _OPENING.match(text)) else 0
    lines, items, end = text[start:].split("\n"), list[str](), start
    for line in lines:
        if not (marker := _ITEM.match(line)):
            break
        items.append(line[marker.end() :].strip())
        end += len(line) + 1
    if len(items) > 1 or (items and not lines[0][0].isdigit()):
        return ", ".join(items), end - 1, len(items) > 1
    rest = "".join(f" {line}" for line in lines[1:3] if re.match(_SECOND_THOUGHT, line))
    return lines[0] + rest, start + len(lines[0]), False


def statements(text: str) -> Iterator[Statement]:
    """The reply's statements, the last first. Each ends where the next begins, so the time taken is linear."""
    marks = _marks(text)
    limits = [*(mark.start for mark in marks[1:]), len(text)]
    for mark, limit in zip(reversed(marks), reversed(limits), strict=False):
        after = text[mark.end : limit]
        if mark.content is not None:
            tail = after.lstrip("$*\\)] ").partition("\n")[0]
            is_hedged = re.match(rf"[,.]?{_SECOND_THOUGHT}", tail) and not _IN_OTHER_UNITS.match(tail)
            other = first_sentence(tail) if is_hedged else ""
            line, end, form = f"{mark.content} {other}".strip(), mark.end, "enclosed"
        else:
            line, length, is_list = _first_line(after)
            end = mark.end + (length if is_list else length - len(line) + len(first_sentence(line)))
            is_loose = (
                is_list
                or (mark.cue == "correction" and len(first_sentence(line).split()) > 3)
                or (mark.start < 8 and _is_working(text[end:limit]))
            )
            form = "choice" if mark.cue == "choice" else "loose" if is_loose else "cued"
        # What leads up to a box, as "$" or "x =" does, is no statement of its own.
        if limit < len(text) and form != "enclosed" and end >= limit and not re.search(r"[^\W_]|[)\]}>]", line):
            continue
        before = _before(text, mark.start)
        around = f"{before}{text[mark.start : mark.end]}\0{after[:_LOOK_AROUND]}" if mark.content is None else ""
        is_supposed = _SUPPOSED.search(before) or (mark is not marks[0] and _COUNTERFACTUAL.search(around))
        if is_supposed and mark.content is not None and mark is marks[-1] and _PRESENTING.match(is_supposed[0]):
            is_supposed = None  # a box that closes a reply is its answer, even after "in the requested format:"
        is_withdrawn = _TAKEN_BACK.match(after.lstrip()[:_LOOK_AROUND])
        yield Statement(line, mark.start, max(end, mark.end), form, not is_supposed and not is_withdrawn)


def _is_working(rest: str) -> bool:
    """Whether what follows the first sentence after a leading "Answer:" still leads up to the answer."""
    is_explanation = re.match(r"\W*+(?:explanation|reason|solution|here|this|that|because|check)", rest, re.IGNORECASE)
    return not is_explanation and bool(re.search(r"=|\b(?:So|Therefore|Thus|Hence)\b", rest))
