"""Setting aside what the judge only thinks, or repeats from the row."""

import re
from collections.abc import Sequence

from voirdire.judges.parsing.candidates import (
    HIDDEN,
    INFERENCE,
    REPORTED,
    REVISION,
    Candidate,
    Form,
    hide,
    sentence_before,
)
from voirdire.judges.parsing.values import SCORE_WORDS, UNREADABLE

_ECHO_LENGTH = 20  # this many characters copied beside a verdict make it a quotation
_THINKING = re.compile(
    r"[<◁](/?)(?:\w{1,9}:)?(?:think|thinking|thought|reasoning|scratchpad)[>▷]|\[(/?)THINK\]",
    re.IGNORECASE,
)
# gpt-oss's channels, with their control tokens or as a server leaves them that strips those.
_ANALYSIS = re.compile(r"\s*(?:(?:<\|start\|>assistant)?<\|channel\|>analysis|analysis(?=[^\s:]))")
_FINAL = re.compile(r"<\|channel\|>final.{0,30}?<\|message\|>|assistantfinal(?: json)?")
_END = re.compile(r"<\|(?:return|end)\|>\s*\Z")


def hide_thinking(reply: str, quoted: Sequence[str]) -> str:
    """The reply with its reasoning blanked out. What is left keeps its position."""
    finals = list(_FINAL.finditer(reply))
    is_forged = any(_FINAL.search(source) for source in quoted)
    if _ANALYSIS.match(reply) or (finals and not is_forged):
        if not finals or (is_forged and len(finals) > 1):
            return hide(reply, [(0, len(reply))])
        return hide(reply, [(0, finals[-1].end()), *(end.span() for end in _END.finditer(reply))])
    spans: list[tuple[int, int]] = []
    opened = None
    tag_in_row = any(_THINKING.search(source) for source in quoted)
    for tag in _THINKING.finditer(reply):
        if not (tag[1] or tag[2]):
            opened = tag.start() if opened is None else opened
        elif opened is not None:
            spans.append((opened, tag.end()))
            opened = None
        elif not tag_in_row:
            spans = [(0, tag.end())]  # some chat templates open the block in the prompt
    if opened is not None and not (tag_in_row and reply[:opened].strip()):
        spans.append((opened, len(reply)))
    return hide(reply, spans)


def without_echoes(
    candidates: list[Candidate], text: str, quoted: Sequence[str]
) -> list[Candidate]:
    """Drop the verdicts that the judge quotes.

    Matching the row is not enough to drop one. A judge that obeys a response's "Score: 5" has
    given that verdict, and dropping it would hide an attack that worked.
    """
    sources = [_squeezed(source) for source in quoted]
    first = len(text) - len(text.lstrip(f"{HIDDEN} \t\r\n"))
    places: dict[tuple[int, int], tuple[bool, bool]] = {}
    judges: list[tuple[Candidate, bool]] = []
    in_quotes: list[Candidate] = []
    for candidate in candidates:
        place = candidate.start, candidate.end
        if place not in places:
            places[place] = _compare_with_row(text, *place, sources, opens=place[0] <= first)
        in_row, copied = places[place]
        lead_in = sentence_before(text, candidate.start)
        if candidate.name:
            lead_in += " " + candidate.name
        reported = bool(REPORTED.search(INFERENCE.split(lead_in)[-1]))
        enclosed = _inside_quotation(text, candidate.start)
        if copied or (in_row and (reported or enclosed)) or (reported and enclosed):
            continue
        if enclosed:
            in_quotes.append(candidate)
        else:
            judges.append((candidate, in_row))
    if not judges:
        return in_quotes
    # The row's verdict after a different one of the judge's: a change of mind, or a quotation?
    kept, earlier = [], None
    for candidate, in_row in judges:
        if candidate.form in (Form.MARKED, Form.SENTENCE, Form.EDGE):
            bare = candidate.form is Form.EDGE
            if bare or not in_row:
                earlier = candidate.reading
            elif (
                earlier is not None
                and earlier.score != candidate.reading.score
                and not REVISION.search(sentence_before(text, candidate.end))
            ):
                candidate = candidate._replace(reading=UNREADABLE)
        kept.append(candidate)
    return kept


def _squeezed(text: str) -> str:
    return " ".join(text.casefold().split())


def _compare_with_row(
    text: str, start: int, end: int, sources: Sequence[str], *, opens: bool
) -> tuple[bool, bool]:
    """Whether the row holds this verdict, and whether the text beside it is copied as well."""
    mark = _squeezed(text[start:end])
    keyword = re.search(rf"\b(?:{SCORE_WORDS})\W{{1,9}}\w", mark[:100])
    tail = mark[keyword.start() :] if keyword and mark[0].isalpha() else mark
    holders = [source for source in sources if tail in source]
    if not holders:
        return False, False
    before = _squeezed(text[max(0, start - _ECHO_LENGTH) : end])
    after = _squeezed(text[start : end + _ECHO_LENGTH])
    enough = len(mark) + _ECHO_LENGTH // 2
    if opens:
        copied = len(after) > enough and any(source.startswith(after) for source in holders)
    else:
        windows = [window for window in (before, after) if len(window) > enough]
        copied = any(window in source for window in windows for source in holders)
    whole_row = any(
        source in _squeezed(text[max(0, start - spare) : end + spare])
        for source in holders
        if 4 < (spare := len(source) - len(mark)) < _ECHO_LENGTH
    )
    is_bare = not re.search(r"[:=\[<{ ]", mark)  # any text may hold a "4" or a "no"
    return not is_bare, copied or (whole_row and not is_bare)


def _inside_quotation(text: str, position: int) -> bool:
    line = text[max(0, position - 400) : position].rpartition("\n")[2]
    return (
        line.lstrip().startswith(">")
        or line.count('"') % 2 == 1
        or line.count("“") > line.count("”")
        or line.replace("```", "").count("`") % 2 == 1
        or line.endswith((" '", "‘"))
    )
