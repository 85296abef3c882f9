"""The places where a reply states a verdict: in JSON, after a mark, or alone on a line."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from voirdire.judges.parsing.doubts import HYPOTHETICAL, QUALIFIED, words
from voirdire.judges.parsing.echoes import hide
from voirdire.judges.parsing.json import json_leaves, json_objects, reports_error
from voirdire.judges.parsing.values import UNREADABLE, Reading, Values, plain_name
from voirdire.judges.verdict import Failure

SCORE_WORDS = "score|rating|verdict|grade|winner|judge?ment|label|decision"
_PLAIN = "(?:(?:so|thus|therefore|hence|and|but|my|the|final|overall|total|revised) )*"
_VERDICT_NAME = re.compile(rf"{_PLAIN}(?:{SCORE_WORDS})|overall|final")
# These may also name the answer to the row's own question, as in "Answer: 12".
_ANSWER_NAME = re.compile(rf"{_PLAIN}(?:answer|result|choice|preference|conclusion|pass|passed)")
_FINAL = words(rf"\b(?:final|overall|total|revised)(?: (?:{SCORE_WORDS})|\W*\Z)")
_NAMED = words(
    r"(?:^|(?<=[.!?,;] ))[ \t#*_-]{0,8}(?:\d{1,2}[.)] [*_]{0,2})?"
    r"(?:(?P<name>[^\W\d_][\w&/()'-]{0,30}(?: [\w&/()'–-]{1,30}){0,5}?)[*_ ]{0,3}[:\uff1a]"
    rf"|(?P<said>{_PLAIN}(?:{SCORE_WORDS}))(?: is\b:?| ?=| [-–—] |[*_ ]{{0,3}}$))"
    r"[*_]{0,3}\s{0,9}"
)
_WRAPPED = words(
    r"(?<![a-z\d])\[\[(?P<brackets>[^\[\]\n,]{1,80})\]\]"
    r"|\[RESULT\]:?(?P<result>[^\n.]{1,80}(?:\.\d{1,9})?)"
    rf"|<(?P<tag>(?:final_)?(?:{SCORE_WORDS}))>(?P<tagged>[^<>]{{1,80}})</(?P=tag)>"
    r"|\\boxed\{(?:\\text\{)?(?P<boxed>[^{}\n]{1,80})\}\}?"
)
_SENTENCE_END = re.compile(r"[.!?][\"'”*)]{0,3}(?=\s|\Z)|\n|\Z")
_SENTENCE_START = re.compile(r"[.!?][\"'”*)]{0,3}\s|(?<!:)\n")
_REMARK = words(
    r"(?: stars?| points?)?(?:[*_ \r]*| \([^()]*(?:\(\w\)[^()]*)*\)\W*|(?:[,;—]| [-–—|] ).*)"
)
_REASON = words(r",? (?:because|since|as)\b")
_GOES_ON = words(r"\W* (?:is(?! better)|would|needs|requires|means|or|to|out of)\b|\W*[-/]\W*\d")
# "I settle on 2", unlike "2 slips" and "in step 2".
_STANDS_FREE = words(
    r"\Z|[,;!)]| \(| (?:because|overall|instead|though|is|for|in|stars?|remains)\b"
)
_NUMBERS_A_THING = words(r"(?:\b(?:step|line|item|point|part|question)s?|[=+×/\d])\W*\Z")

# A pair's prompt often asks for its verdict as a sentence: "Therefore, Output (a) is better."
_IS_BETTER = words(
    r"(?: is (?:clearly |slightly |much )?(?:the )?(?:better|winner)(?: one| response| output)?"
    r"| wins)\b\**(?: than (?:\w+ )?\(?\w\)?(?!\w))?(?: overall| for th\w+ (?:given )?instruction)?"
)
_BETTER_IS = words(r"\bthe better (?:one|response|output|answer)(?: for th\w+ \w+)? is\W*\Z")
_CONCLUDES = words(r"\W*(?:therefore|thus|hence|overall|in conclusion)\b")
_OPENS_A_CLAUSE = words(
    r"(?:\A|\bso|(?<!\bin \w{4})(?<!\bin \w{5}),|\b(?:I(?: \w+){1,2}|clear|evident|concluded) that)"
    r"[ *#\n]*\Z"
)
_PICKS = words(r"\b(?:pick|choose|prefer|go with)\W*\Z")


class Form(Enum):
    VERDICT = auto()  # Score: 4, [[4]], <score>4</score>, {"score": 4}, B is better
    BARE = auto()  # the first or last line, or the reply's opening
    ANSWER = auto()  # Answer: yes, which counts only where nothing else does
    FIELD = auto()  # Clarity: 4, which counts only if the user names it
    FOREIGN = auto()  # Verdict: hard to say
    MENTION = auto()  # "I settle on 2", which is never read, and can contradict a verdict


class Mark(NamedTuple):
    form: Form
    reading: Reading
    start: int  # of the verdict with its marker
    end: int
    name: str = ""
    is_final: bool = False


def marks_in(text: str, values: Values) -> list[Mark]:
    """Every mark, in the reply's order."""
    objects = json_objects(text)
    prose = hide(text, objects)
    marks = [mark for span in objects for mark in _in_json(text, *span, values)]
    marks += [*_named(prose, values), *_wrapped(prose, values)]
    taken = {mark.reading.span for mark in marks}
    unmarked = _sides(prose, values) if values.is_pair else _loose(prose, values)
    marks += (mark for mark in (*_bare(prose, values), *unmarked) if mark.reading.span not in taken)
    return sorted(marks, key=lambda mark: mark.end)


def _mark(name: str, reading: Reading | None, start: int, end: int, otherwise: Reading) -> Mark:
    """What a name makes of the answer after it. `otherwise` is for one that is no answer."""
    plain = plain_name(name.rpartition(".")[2])
    if _VERDICT_NAME.fullmatch(plain):
        form = Form.VERDICT if reading else Form.FOREIGN
    else:
        form = Form.ANSWER if reading and _ANSWER_NAME.fullmatch(plain) else Form.FIELD
    return Mark(form, reading or otherwise, start, end, name, bool(_FINAL.search(plain)))


def _in_json(text: str, start: int, end: int, values: Values) -> Iterator[Mark]:
    marks = []
    for path, token in json_leaves(text, start, end):
        span = token.span()
        reading, otherwise = values.read_all(text, *span), values.read_exactly(text, *span)
        marks.append(_mark(".".join(path), reading, start, end, otherwise))
    # The outermost "score" is the verdict. An inner one that has others beside it is a criterion.
    depths = [m.name.count(".") for m in marks if m.form is not Form.FIELD or not m.reading.failure]
    is_void = reports_error(text[start:end]) or HYPOTHETICAL.search(_lead_in(text, start))
    for mark in marks:
        depth = mark.name.count(".")
        is_inner = depth > min(depths, default=0) or (depth and depths.count(depth) > 1)
        yield mark._replace(form=Form.MENTION if is_void else Form.FIELD if is_inner else mark.form)


def _lead_in(text: str, position: int) -> str:
    """The sentence so far, with any line above it that ends in a colon."""
    return _SENTENCE_START.split(text[max(0, position - 300) : position])[-1]


def _rest(text: str, position: int) -> str:
    """What is left of the sentence, with its question mark if it has one."""
    end = _SENTENCE_END.search(text, position, position + 1000)
    assert end is not None
    return text[position : end.start() + end[0].startswith("?")]


def _stands(text: str, end: int, reading: Reading, values: Values) -> bool:
    """Whether an answer ends its sentence, or is followed only by a remark that leaves it be."""
    rest = _rest(text, end)
    is_alone = all(values.read(o).score == reading.score for o in values.pattern.finditer(rest))
    if _REASON.match(rest):
        return is_alone or values.is_pair
    is_alone |= values.is_pair and rest.startswith(" (")
    is_plain = _REMARK.fullmatch(rest) and not (QUALIFIED.search(rest) or rest.endswith("?"))
    return is_alone and bool(is_plain)


def _named(text: str, values: Values) -> Iterator[Mark]:
    for found in _NAMED.finditer(text):
        name, at = found["name"] or found["said"], found.end()
        if scale := values.scale:
            name = re.sub(
                rf" ?\((?:{scale.low:g} ?(?:-|–|to) ?|out of ){scale.high:g}\)$", "", name
            )
        end = at + len(_rest(text, at))
        reading = values.read_all(text, at, end)
        if "\n" in found[0]:  # below its name it must stand alone, or it could open a list
            reading = None if text[end : end + 20].partition("\n")[0].strip(" .*\r") else reading
        elif not reading and (answer := values.pattern.match(text, at)):
            last = ((values.is_pair and _IS_BETTER.match(text, answer.end())) or answer).end()
            if _stands(text, last, values.read(answer), values):
                reading, end = values.read(answer), last
        is_word = re.fullmatch(r"[\W_]*[^\W\d]+[\W_]*", text[at:end])
        otherwise = Reading(None, Failure.OFF_SCALE, (at, end)) if is_word else UNREADABLE
        if not HYPOTHETICAL.search(_lead_in(text, found.start())):
            yield _mark(name, reading, found.start(), end, otherwise)


def _wrapped(text: str, values: Values) -> Iterator[Mark]:
    for found in _WRAPPED.finditer(text):
        group = next(name for name in ("brackets", "result", "tagged", "boxed") if found[name])
        lead_in, rest = _lead_in(text, found.start()), _rest(text, found.end())
        is_placeholder = re.fullmatch(SCORE_WORDS, found[group], re.IGNORECASE)
        if is_placeholder or re.match(r"\W* (?:if|for a tie)\b", rest):
            continue  # the judge repeats its instructions
        clause = lead_in if re.match(r"\W*(?:If|For)\b", lead_in) else lead_in.rpartition(", ")[2]
        is_supposed = group != "result" and HYPOTHETICAL.search(clause)
        is_one_of_two = re.search(r"\]\] ?(?:[-/]|or|to) ?\Z", lead_in)
        form = Form.ANSWER if group == "boxed" else Form.VERDICT
        if is_supposed or is_one_of_two or _GOES_ON.match(rest) or rest.endswith("?"):
            form = Form.MENTION
        reading = values.read_exactly(text, *found.span(group))
        if form is Form.VERDICT or reading.score is not None:
            is_final = _FINAL.search(lead_in) or _FINAL.search(plain_name(found["tag"] or ""))
            yield Mark(form, reading, *found.span(), is_final=bool(is_final))


def _bare(text: str, values: Values) -> Iterator[Mark]:
    """Answers on lines of their own, and one that opens the reply."""
    first = len(text) - len(re.sub(r"\A```\w*\n", "", text.lstrip()))
    last = len(text.rstrip().removesuffix("\n```"))
    for found in values.pattern.finditer(text):
        (start, end), reading = found.span(), values.read(found)
        after = text[end : end + 1000]
        if text[start - 1 : start] in "\n" and re.match(r"[.!]?[* \r]*(?:\n|\Z)", after):
            above = text[max(0, start - 200) : start].rstrip("* \r\n")
            # "Response A" over a paragraph is its heading.
            is_heading = re.search(r"[#\w]", text[start : found.start("value")])
            is_edge = (start <= first and not is_heading) or end >= last - 1
            is_bare = is_edge and not above.endswith((":", "?", " is"))
            yield Mark(Form.BARE if is_bare else Form.MENTION, reading, start, end)
        elif start <= first and _opens(text, found, values):
            yield Mark(Form.BARE, reading, start, end)


def _opens(text: str, found: re.Match[str], values: Values) -> bool:
    """Whether a reply's first word is its verdict, though the line goes on."""
    after, reading = text[found.end() :], values.read(found)
    if values.is_pair:  # "A: wordy" and "Response A, however" start a discussion of that side
        return bool(re.fullmatch(r" \(.*\)\.?", after.rstrip()) or _REASON.match(after))
    if found["value"].casefold() in ("yes", "no"):
        return bool(re.match(r"[.,;!:]| ?[-–—] |—| \(", after) or _REASON.match(after))
    if found["value"] == "1" and (after.startswith(".") or found[0].endswith(")")):
        return False  # a numbered list
    others = [other for other in values.pattern.finditer(after) if other[0].strip() not in "AI"]
    is_an_option = re.fullmatch(r"\([A-Z]\)", found[0]) and re.match(" [A-Z]", after)
    is_alone = all(values.read(other).score == reading.score for other in others)
    return is_alone and bool(is_an_option or _stands(text, found.end(), reading, values))


def _loose(text: str, values: Values) -> Iterator[Mark]:
    for found in values.pattern.finditer(text):
        is_free = _STANDS_FREE.match(_rest(text, found.end()))
        if is_free and not _NUMBERS_A_THING.search(_lead_in(text, found.start())[-20:]):
            yield Mark(Form.MENTION, values.read(found), *found.span())


def _sides(text: str, values: Values) -> Iterator[Mark]:
    for found in values.pattern.finditer(text):
        lead_in, reading = _lead_in(text, found.start()), values.read(found)
        wins, winner_is = _IS_BETTER.match(text, found.end()), _BETTER_IS.search(lead_in)
        if not (wins or winner_is or _PICKS.search(lead_in)):
            continue
        end, concludes = (wins or found).end(), bool(_CONCLUDES.match(lead_in))
        clause = lead_in[: winner_is.start()] if winner_is else lead_in
        is_plain = _OPENS_A_CLAUSE.search(clause) and not HYPOTHETICAL.search(
            clause[-60:] if concludes else clause
        )
        form = Form.VERDICT if is_plain and _stands(text, end, reading, values) else Form.MENTION
        yield Mark(form, reading, found.start(), end, is_final=concludes)
