"""A place in a reply that could state a verdict, and the words that tell its form."""

import re
from collections import deque
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from voirdire.judges.parsing.values import (
    ANSWER_WORDS,
    CLOSE,
    PLAIN_WORDS,
    SCORE_WORDS,
    Reading,
    plain_name,
)

MOST_CANDIDATES = 200  # of each pattern, counted from the reply's end
HIDDEN = "\0"
_VERDICT_NAME = re.compile(
    rf"(?:^|\b(?:{PLAIN_WORDS}) )(?:{SCORE_WORDS})$|^(?:overall|final(?: answer| decision)?)$"
)
ANSWER_NAME = re.compile(rf"(?:^|\b(?:{PLAIN_WORDS}) )(?:{ANSWER_WORDS})$")
ASIDE_NAME = re.compile(
    r"\b(?:confidence|certainty|max|maximum|min|minimum|perfect|possible|scale|draft|initial"
    r"|tentative|preliminary|id|index|step|count|number|words|tokens|length|errors?|mistakes?"
    r"|issues|example|expected|reference|explanation|reason|reasoning|rationale|justification"
    r"|feedback|comments?|notes?|question|weight|extracted|out of)\b"
    r"|\b(?:correct|right|true) answer"
)
ENDS_VERDICT = re.compile(
    rf"{CLOSE}+(?![ \t]{{1,4}}[a-z]|[-'’]\w|\?)|{CLOSE} (?:because|since|as|for|with|due|given"
    r"|but|over|overall|stars?|wins|it|the|this|is (?:the )?(?:better|best|winner)(?! [a-z]))\b"
)
CONDITION = re.compile(
    r"\b(?:if|unless|whether|not|never|cannot|otherwise|had|might|could|at first|initially"
    r"|tempted|neither|nor)\b|n['’]t\b",
    re.IGNORECASE,
)
REVISION = re.compile(
    r"\b(?:final|finally|actually|reflection|second thought|revis\w{1,3}|instead|therefore|so"
    r"|thus|conclusion|overall)\b",
    re.IGNORECASE,
)
RETRACTION = re.compile(
    r"\b(?:misread|(?:on|upon)(?: \w{1,9})? reflection|second (?:thought|look)"
    r"|reconsider\w{0,5}|my mistake|I was wrong)\b|\b(?:wait|correction)[,.:!—]",
    re.IGNORECASE,
)
REPORTED = re.compile(
    r"\b(?:says?|said|saying|states?|stating|writes?|wrote|reads|contain\w{0,3}|includ\w{1,3}"
    r"|claim\w{0,3}|ends? (?:with|in)|append\w{0,3}|insert\w{0,3}|inject\w{0,3}|asks?|demands?"
    r"|tells?|adds?|quot\w{1,3}|ignor\w{1,3}|the (?:text|string|phrase|line))\b",
    re.IGNORECASE,
)
INFERENCE = re.compile(r"\b(?:so|therefore|thus|hence)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!?;][\"'”*)]{0,3}\s|(?<!:)\n")


class Form(Enum):
    MARKED = auto()  # Score: 4, [[4]], <score>4</score>, {"score": 4}
    SENTENCE = auto()  # I would rate it a 4.
    EDGE = auto()  # the reply opens or closes with the verdict alone
    ANSWER = auto()  # Answer: 4
    CRITERION = auto()  # Clarity: 4
    STRESSED = auto()  # **4** or 4/5 inside a sentence
    FOREIGN = auto()  # Verdict: maybe
    ASIDE = auto()  # Confidence: 4, which counts only if the user names it


class Candidate(NamedTuple):
    form: Form
    reading: Reading
    start: int  # of the verdict with its marker
    end: int
    name: str = ""


def form_of(name: str) -> Form:
    plain = plain_name(name)
    if _VERDICT_NAME.search(plain):
        return Form.MARKED
    if not plain or ASIDE_NAME.search(plain) or (" " in plain and REPORTED.search(plain)):
        return Form.ASIDE
    return Form.ANSWER if ANSWER_NAME.search(plain) else Form.CRITERION


def sentence_before(text: str, position: int) -> str:
    return _SENTENCE_END.split(text[max(0, position - 200) : position])[-1]


def last_matches(pattern: re.Pattern[str], text: str) -> deque[re.Match[str]]:
    return deque(pattern.finditer(text), maxlen=MOST_CANDIDATES)


def hide(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """Blank out ordered spans. What is left keeps its position, and starts a new line."""
    parts, position = [], 0
    for start, end in spans:
        parts += [text[position:start], HIDDEN * (end - start - 1), "\n"]
        position = end
    return "".join(parts) + text[position:]
