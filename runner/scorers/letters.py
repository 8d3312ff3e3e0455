"""Read the options that a statement chooses. A value is their letters, as in "B" or "A, C"."""

import re
from collections.abc import Iterable

from ..datafile.rows import shown
from .extraction import EXPLANATION, NEGATION, RETHINKING, Kind, Undecided, closing_sentences, unhedged
from .question import Question, alternatives
from .reply import emphasised, plain, unmarked

_OPTION = r"(?i:(?:the )?(?:option|choice|letter|statement|opci[oó]n|answer)s? |选项 ?)"
_ENDS = r"(?![A-Za-zÀ-ɏ\d+#']|[-.][A-Za-z\d])"
_LETTER = re.compile(rf"'?(?P<named>{_OPTION})?(?P<open>[(\[{{] ?)?(?P<letter>[A-Za-z])(?:'(?!\w)|{_ENDS}) ?[)\]}}]?")
_JOINT = re.compile(r" ?(?P<and>,? ?(?:and|und|et|y|e|и)\b|[&+和与及]|(?P<comma>[,;])) ?|(?<=\)) ?(?=\()")
# Before another word, "A", "I" and small letters are words themselves, unless that word carries on from a choice.
_CARRIES_ON = re.compile(r" ?(?:because|since|as|is|or|and|which)\b")
_CARRIES_ON_FROM_A = re.compile(
    r" ?(?:given|based|due|according|considering|assuming|judging|for|in|with|if|when|by|from|on|to|at|after|per|but|so"
    r"|though|although|while|however|then|here|only|alone|too|again|not|rather|instead|the|this|that|it|seems|fits|are"
    r"|obviously|clearly|indeed|simply|mainly|primarily|precisely|thus|therefore|hence|despite|where|whereas|unless"
    r"|porque|ya que|weil|da|denn|car|parce|perché|pois|und|oder|y|o|et|ou)\b"
)
_HAS_VERB = re.compile(r" ?(?:is|are|was|does|would|has|can|fails|seems)")
_LATER_LABEL = re.compile(r"(?:,|;| and| &) (?:\(([A-Z])\)|([A-Z])[.)]) (?!(?:is|are|was|does|would|has)\b)")
_MENTION = re.compile(rf"\b{_OPTION}\(?([A-Z]){_ENDS}|(?<!\w)\(([A-Z])\)|\b(?i:it's|is|be) ([A-Z]){_ENDS}(?! [a-z])")
_ENDORSED = re.compile(r"\b([A-Z])\)? is (?:the |clearly )?(?:only )?(?:correct|right|best|answer)\b")
_LABEL = re.compile(rf"^[ (\[]*+{_OPTION}?([A-Z])(?:[)\]]|[.:](?!\S)| [-–—] )", re.MULTILINE)
_PREFERRED = re.compile(
    r"(?:Option |Choice )?\(?[A-Z]\)? is (?:the )?(?:correct|right|best)(?: \w++)?\.$"
    r"|The (?:best|correct|most \w++) \w++ is (?:option )?\(?[A-Z]\)?\.$"
)
_PREDICATE = re.compile(r"(?!.*\b(?:if|whether|maybe|perhaps)\b).*\b(?:is|are|was|were) (.{1,200})\.", re.IGNORECASE)
# Of the Cyrillic letters that look like ours, only the first has the same place in its alphabet.
_CYRILLIC_A = re.compile(r"(?<=: |.[(*{])\u0410(?=[.)*}]|$)", re.MULTILINE)
_ONE = r"[(\[]?[A-Za-z][)\]]?"
_REFERENCE = re.compile(rf"{_ONE}(?:(?: ?[,;&] ?|,? and |(?<=\)) ?){_ONE})*+[.:]?")
_FEWEST_IN_WORKING = 4
_PYTHON_LIST = re.compile(r"\['[A-Z]'(?:,? '[A-Z]')*+\]")
_CLAUSE_END = re.compile(r"[,;:.!](?!\S)| [-–—] | \(| (?=or |and |because |since )")
_LINK = re.compile(r"^ ?(?:or|and|but|maybe|perhaps)(?: maybe| perhaps| rather)? ")
_DISOWNING = re.compile(r"\b(?:however|though|although|while|whereas|is not|isn't|wrong|incorrect)\b")


def reference_letters(text: str, question: Question, *, compact: bool) -> str:
    """An answer as `Letters` gives values. With `compact`, "AC" is two letters. Raises ValueError if it is none."""
    if _PYTHON_LIST.fullmatch(bare := plain(text)):  # as pandas writes a list to CSV
        return _value(re.findall("[A-Z]", bare))
    if _REFERENCE.fullmatch(bare):
        value = _value(re.findall(r"\b[A-Za-z]\b", bare))
        return (value not in question.options and question.option_worded(bare)) or value  # an option may be "x"
    if (letter := question.option_worded(bare)) or (compact and (letter := _run_of_letters(bare, question))):
        return letter
    reason = " (an index could count from 0 or from 1)" if bare.isdigit() else ""
    raise ValueError(f"the answer {shown(text)} is not a choice letter such as B{reason}")


def requiring_all(question: Question) -> Question:
    """The question with "A, C" as its answer, if its answer lists several of its options. Otherwise it is unchanged."""
    if len(items := alternatives(question.answer)) < 2 or not question.options:
        return question
    try:
        letters = {reference_letters(str(item), question, compact=False) for item in items}
    except ValueError:
        return question
    is_several = len(letters) > 1 and letters <= question.options.keys()
    return Question(_value(letters), question.text) if is_several else question


def _value(letters: Iterable[str]) -> str:
    return ", ".join(sorted({letter.upper() for letter in letters}))


def _run_of_letters(text: str, question: Question) -> str | None:
    letters = list(text.replace(" ", ""))
    is_run = len(letters) > 1 and letters == sorted(set(letters) & set(question.options or "ABCDEFGH"))
    return _value(letters) if is_run else None


def mentioned(text: str) -> set[str]:
    """The letters that the text marks as options, as "(B)" and "option B" do."""
    return {"".join(groups) for groups in _MENTION.findall(text)}


class Letters(Kind):
    is_chosen = True

    def whole(self, line: str) -> str | None:
        text = unmarked(line).rstrip(".,! ")
        if _REFERENCE.fullmatch(text):
            return self._offered(re.findall(r"\b[A-Za-z]\b", text))
        label = _LABEL.match(text)
        if label and self.question.option_worded(text[label.end() :]) == label[1]:
            return label[1]
        return self.question.option_worded(text) or _run_of_letters(text, self.question)

    def alone(self, line: str) -> str | None:
        text = unmarked(line).rstrip(".:! ")
        return self._offered([found["letter"]]) if (found := _LETTER.fullmatch(text)) else None

    def _offered(self, letters: Iterable[str]) -> str | None:
        value = _value(letters)
        return value if value and all(item in (self.question.options or item) for item in value.split(", ")) else None

    def _letter_at(self, text: str, position: int) -> re.Match[str] | None:
        if not (found := _LETTER.match(text, position)):
            return None
        letter, rest = found["letter"], text[found.end() : found.end() + 200]
        is_marked = found["named"] or found["open"] or found[0].endswith(")")
        if is_marked or letter in "BCDEFGHJKLMNOPQRSTUVWXYZ" or not re.match(r"[A-Za-zÀ-ɏ\d]", rest):
            return found
        is_letter = _CARRIES_ON.match(rest) or (letter == "A" and _CARRIES_ON_FROM_A.match(rest))
        return found if is_letter or self.question.option_worded(rest) == letter else None

    def opening(self, text: str) -> str | None:
        text = re.sub("^(?i:both) ", "", unmarked(text))
        if not (found := self._letter_at(text, 0)):
            return self._opening_option(text)
        letters = [found["letter"]]
        while (joint := _JOINT.match(text, found.end())) and (other := self._letter_at(text, joint.end())):
            if _HAS_VERB.match(text, other.end()) and "," in joint[0]:  # "B, and A is wrong"
                break
            letters.append((found := other)["letter"])
        if text.startswith("/", found.end()) and self._letter_at(text[found.end() + 1 :].lstrip(), 0):
            raise Undecided
        # Each option may be given with its text, but "(D) Both (A) and (B)" is one option.
        rest = EXPLANATION.split(text[found.end() :], maxsplit=1)[0]
        if not re.match(r"\W*+(?:(?i:both|all|only|either|neither)\b|[A-Z]\b(?! [a-z]))", rest):
            letters += map("".join, _LATER_LABEL.findall(rest))
        return self._offered(letters)

    def _opening_option(self, text: str) -> str | None:
        """The option whose text is the first clause, as in "Yes, according to the passage", if no other is offered."""
        if not self.question.options or text.endswith("?"):
            return None
        first, *others = _CLAUSE_END.split(text, maxsplit=8)
        if not (value := self.question.option_worded(first)):
            return None
        offered = {self.question.option_worded(_LINK.sub("", clause)) for clause in others}
        # After "No" a negation gives the reason, and after any other option it may rule that option out.
        is_verdict = first.lower() in ("yes", "no", "true", "false")
        is_disowned = not is_verdict and _DISOWNING.search(text, len(first))
        return value if offered <= {value, None} and not is_disowned else None

    def within(self, claim: str) -> str | None:
        if value := self.opening(claim):
            return value
        claim = EXPLANATION.split(claim, maxsplit=1)[0]
        marked = filter(None, map(self.whole, emphasised(claim)))
        if len(found := {*mentioned(unmarked(claim)), *marked}) > 1:
            raise Undecided
        return self._offered(found)

    def prepared(self, text: str) -> str:
        return _CYRILLIC_A.sub("A", text)

    def is_conclusion(self, sentence: str) -> bool:
        return bool(_PREFERRED.match(sentence))

    def concluded(self, sentence: str) -> str | None:
        # After "So", or in bold, a bare "A" or "I" is still more likely a word.
        text = unmarked(sentence)
        labelled = (self.opening(piece) for piece in emphasised(sentence) if _LABEL.match(piece) or self.whole(piece))
        found = {*_ENDORSED.findall(text)} or {*mentioned(text), *filter(None, (self.whole(text), *labelled))}
        return self._offered(found) if len(found) == 1 and not NEGATION.search(text) else None

    def leading(self, sentences: list[str]) -> str | None:
        text = unmarked("\n".join(sentences))
        first = unmarked(sentences[0])
        if not _LABEL.match(first) and (value := self._opening_option(first)):
            others = {
                *(self.question.option_worded(clause) for clause in _CLAUSE_END.split(text.replace("\n", ". "))),
                *mentioned(text),
                *_ENDORSED.findall(text),
            }
            return value if others <= {value, None} and not RETHINKING.search(text) else None
        if len(set(_LABEL.findall(text))) != 1 or not (label := _LABEL.match(first)) or _ENDORSED.search(text):
            return None
        value = None if _HAS_VERB.match(first, label.end()) else self.opening(first)
        return value and unhedged(value, EXPLANATION.split(first, maxsplit=1)[0], self)

    def unstated(self, text: str) -> str | None:
        text = unmarked(text)
        # A reply that breaks off in its working has only begun to go through the options.
        is_cut_off = text[-1:].isalpha() and len(closing_sentences(text)) >= _FEWEST_IN_WORKING
        is_open = is_cut_off or NEGATION.search(text)
        found = set(_ENDORSED.findall(text)) or (set[str]() if is_open else {*_LABEL.findall(text)} or mentioned(text))
        if not found and not is_open:
            return self._worded(text)
        if len(found) != 1 or not (value := self._offered(found)):
            return None
        for pair in re.finditer(r"\b([A-Z])\)?(?:,? (?:or|and) |/)(?:option )?\(?([A-Z])\b(?!(?<=[AI]) [a-z])", text):
            if value in pair.groups():
                return None
        return value

    def _worded(self, text: str) -> str | None:
        """The option of "The capital is Paris.", if the reply ends so and has the text of no other."""
        ending = _PREDICATE.fullmatch("".join(closing_sentences(text)[-1:]))
        value = ending and self.question.option_worded(ending[1])
        return value if value and self.question.options_worded_in(text) <= {value} else None
