"""How the answers on a scale are spelled, and what each is worth.

Every repetition in a pattern is bounded, which keeps the time linear in the reply's length.
"""

import math
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from voirdire.judges.scale import Scale
from voirdire.judges.verdict import Failure

_NUMBER = r"(?<![\w.])[-−+]?(?:\d{1,30}(?:[.,]\d{1,30})?|\.\d{1,30})(?:e[-+]?\d{1,3})?(?!\w|[.,]\d)"
_OPEN = r"[ \t*_`\"'“\[({<#$]{0,8}"
CLOSE = r"[*_`\"'”\])}>$]{0,6}"
SIDE = r"(?:response|assistant|answer|output|model|option|summary|candidate)"
SCORE_WORDS = "score|rating|verdict|grade|winner|judge?ment"
# These may also name the answer to the row's own question, as in "Answer: 12".
ANSWER_WORDS = "answer|result|output|choice|label|decision|conclusion|preference|preferred"
PLAIN_WORDS = (
    "final|overall|total|my|the|a|its|our|your|revised|updated|corrected|new|so|thus|therefore"
    "|hence|actually|and|but|is|evaluation"
)
_TERM = r"\({0,3}\d{1,9}(?:\.\d{1,9})?\){0,3}(?: \([^\W\d][^()\n]{0,30}\))?"
_SUM = rf"{_TERM}(?: ?[-−+*×x/÷] ?{_TERM}){{1,20}}"
_OPERATOR = (
    r"[-=–—]{1,2}>|[<>!~]=|[<>]{1,3}|==?|[+*×/÷^±≈~≠≤≥→⇒⟶]|(?:x|plus|minus|times|vs\.?|versus) "
    r"|(?:revised|raised|lowered|changed|updated|adjusted|rounded)(?: up| down)? to "
)
_TRUTH_LABELS = (("no", "yes"), ("false", "true"), ("fail", "pass"))


@dataclass(frozen=True)
class Reading:
    """A score or a failure, and the characters of the reply that state the verdict, if any do."""

    score: float | None
    failure: str | None
    span: tuple[int, int] | None


UNREADABLE = Reading(None, Failure.UNREADABLE, None)


def truth_label(truth: bool, scale: Scale) -> str | None:
    """The label that JSON's true or false stands for, on a scale such as yes-no."""
    labels = {label.casefold(): label for label in scale.values}
    return next((labels[pair[truth]] for pair in _TRUTH_LABELS if set(pair) == set(labels)), None)


class _Patterns(NamedTuple):
    whole: re.Pattern[str]
    named: re.Pattern[str]
    sentences: tuple[re.Pattern[str], ...]
    opening: re.Pattern[str]
    closing: re.Pattern[str]
    own_line: re.Pattern[str]
    stressed: re.Pattern[str]
    alternative: re.Pattern[str]
    unfinished: re.Pattern[str]


def _spelling(label: str, labels: tuple[str, ...]) -> str:
    """A lone letter keeps its case, as "a" is a word, unless it stands where no word would."""
    if len(label) > 1:
        return re.sub(r"\\ |_", "[ _]", re.escape(label))
    exact = f"(?-i:{re.escape(label)})"
    if not label.isalpha() or label.swapcase() in labels:
        return exact
    return (
        rf"{exact}|(?<=output \(){label}(?=\))|(?:(?<=grade: )|(?<=verdict: )){label}(?=\W{{0,3}}$)"
    )


@lru_cache(maxsize=32)
def _patterns(labels: tuple[str, ...], pair: bool) -> _Patterns:
    """The forms of a verdict on these labels, or on numbers if there are none."""
    # Longest first, so that "very good" is not read as "good".
    spellings = [_spelling(label, labels) for label in sorted(labels, key=len, reverse=True)]
    core = rf"(?<![^\W_])(?:{'|'.join(spellings)})(?![^\W_]|\.\d)" if labels else _NUMBER
    side = rf"(?:(?:{SIDE}|a(?= tie))[ _]\(?)?" if pair else ""
    divided = r"(?:/|out of|on a scale (?:of|from) \d{1,9} ?(?:to|-|–))"
    out_of = rf"(?:{CLOSE} ?\(?{divided} ?(?P<top>\d{{1,9}}(?:\.\d{{1,9}})?)|(?P<percent> ?%))?"
    compared = rf"(?:\*{{0,2}} ?(?P<sign><{{1,3}}|>{{1,3}}|==?) ?\*{{0,2}}{side}(?P<other>{core}))?"
    value = f"{side}(?P<value>{core}){compared if pair else '' if labels else out_of}"
    working = "" if labels else rf"(?P<working>(?:{_SUM} ?= ?\*{{0,2}}){{1,3}})?"
    subject = rf"(?:it|this|that|(?:this|the) (?:{SIDE}|reply|text))"
    a_score = r"(?: as| at)?(?: an?)?(?: solid| final| overall)?(?: (?:score|rating|grade) of)?"
    nouns = f"{SCORE_WORDS}|{ANSWER_WORDS}" if labels else SCORE_WORDS
    sentences = [
        rf"(?:\b(?:{PLAIN_WORDS}) |^)(?:{nouns})(?: for {subject})? (?:is|would be|should be):?"
        rf"(?: an?)? {_OPEN}{value}",
        rf"\b(?:rate|rated|score|give|giving|grade|assign|award) {subject}{a_score} {_OPEN}{value}",
        rf"\b(?:I(?:['’]d|['’]ll| would| will)? (?:say|give|rate|assign|choose|pick|prefer|go with)"
        rf"|deserves|earns|merits){a_score} {_OPEN}{value}",
        rf"^[*#]{{0,4}} ?(?:score|rating)(?: of)? {_OPEN}{value}",
        rf"\b(?:it['’]s|it is|this is|make (?:it|that)) an?(?: solid)? {_OPEN}{value}",
        rf"\b(?:so|therefore|thus|actually),? {_OPEN}{value}(?={CLOSE}[.!]?\s{{0,9}}\Z)",
        rf"\A\s{{0,9}}the answer is {_OPEN}{value}(?={CLOSE}[.!]?\s{{0,9}}\Z)",
    ]
    if pair:
        sentences += [
            rf"{value}{CLOSE} (?:is (?:clearly |slightly |much )?(?:the )?"
            rf"(?:better|best|winner|superior|preferred)(?: one| {SIDE})?|wins)\b",
            rf"{value}{CLOSE} should be (?:chosen|preferred|selected)\b",
            rf"\bthe (?:better|best) (?:one|{SIDE})(?: (?:for|in) th\w\w? \w{{1,20}})?"
            rf" is {_OPEN}{value}",
        ]
    elif labels:
        sentences.append(rf"\b{subject} is {_OPEN}{value}(?={CLOSE}(?:[.!]|\s{{0,9}}\Z))")

    def compiled(pattern: str) -> re.Pattern[str]:
        return re.compile(pattern, re.IGNORECASE | re.MULTILINE)

    return _Patterns(
        whole=compiled(rf"{_OPEN}{value}{CLOSE}[.!]?{CLOSE}"),
        named=compiled(
            rf"(?:[:\uff1a=]|(?:(?<=score)|(?<=rating)|(?<=verdict))(?: [-–—](?!\d)|\n))"
            rf"[*_]{{0,3}}\s{{0,9}}{_OPEN}"
            rf"(?:{working}{value}|(?P<word>[\w/]{{1,20}})(?={CLOSE}\.?[ \t]?$))"
        ),
        sentences=tuple(map(compiled, sentences)),
        opening=compiled(rf"(?:```\w{{0,9}}\n)?{_OPEN}{value}"),
        closing=compiled(rf"(?:^|(?<=[.!?] )){_OPEN}{value}{CLOSE}[.!]?{CLOSE}(?:\n```)?\Z"),
        own_line=compiled(rf"^{_OPEN}{value}{CLOSE}[.:]?{CLOSE}[ \t\r]{{0,4}}$"),
        stressed=compiled(rf"(?P<bold>\*\*)?{value}"),
        alternative=compiled(
            rf"{CLOSE}(?:[-–/|]| (?:or|to|and|/|\|) | [-–] (?=\d{{1,9}}(?! ?\w)))"
            rf"{_OPEN}{side}{core}"
        ),
        unfinished=compiled(
            rf"[*>x]{side}{core}|{CLOSE}+(?: (?:points?|pts|stars?))?(?: ?\([^()\n]{{1,40}}\))?"
            rf"(?:,? ?\(?(?:{_OPERATOR}){_OPEN}{side}{core}| \+ "
            r"| ?[-−–] ?\d[^\n=,;]{0,40}= ?\d|,? \(?(?:only )?(?:partially|partly|in part)[.)])"
        ),
    )


class Values:
    """How the answers on one scale are spelled, and what each is worth."""

    def __init__(self, scale: Scale | None) -> None:
        self.scale = scale
        self.pair = scale is not None and scale.kind == "pair"
        self.labels: dict[str, float] = {}
        if scale is not None and scale.kind in ("labels", "pair"):
            numbers = all(_spells(label, score) for label, score in scale.values.items())
            self.labels = dict(scale.values) if self.pair or not numbers else {}
        self.patterns = _patterns(tuple(self.labels), self.pair)

    def read(self, match: re.Match[str]) -> Reading:
        span = match.span("value")
        if self.patterns.alternative.match(match.string, match.end()):
            return UNREADABLE  # "3-4", "yes or no"
        if self.patterns.unfinished.match(match.string, match.end()):
            return UNREADABLE  # "3 + 1", "3 -> 4"
        if self.pair and match["sign"]:
            return self._read_comparison(match)
        if self.labels:
            score = self._score_of(match["value"])
            return UNREADABLE if score is None else Reading(score, None, span)
        if self.scale and re.fullmatch(
            rf"[\d.]+ ?/ ?{self.scale.high:g} ?=\W*", match.groupdict().get("working") or ""
        ):
            return UNREADABLE  # "5/5 = 1" converts a verdict to another scale
        if re.search(r"[1-9]\d{0,2},\d{3}$", match["value"]):
            return UNREADABLE  # a thousand, or one with a decimal comma
        number = float(match["value"].replace(",", ".").replace("−", "-"))
        top = 100.0 if match["percent"] else float(match["top"]) if match["top"] else None
        if self._allows(number, top):
            return Reading(number, None, span)
        return Reading(None, Failure.OFF_SCALE, span)

    def read_all(self, text: str, start: int, end: int) -> Reading | None:
        """The reading of `text[start:end]`, if it holds one answer and nothing else."""
        part = text[start:end]
        first, last = end - len(part.lstrip()), start + len(part.rstrip())
        match = self.patterns.whole.fullmatch(text, first, last)
        return self.read(match) if match else None

    def read_exactly(self, text: str, start: int, end: int) -> Reading:
        """The reading of a stretch that is known to be the verdict."""
        part = text[start:end]
        if (reading := self.read_all(part, 0, len(part))) and reading.span:
            return replace(reading, span=(start + reading.span[0], start + reading.span[1]))
        word = part.strip().strip('"')
        truth = word.lower() in ("true", "false") and self.read_truth(word.lower() == "true")
        # A lone letter may be in the other case here.
        if (score := truth.score if truth else self._score_of(word)) is not None:
            return Reading(score, None, (start, end))
        is_blank = reading or word in ("", "null")
        return UNREADABLE if is_blank else Reading(None, Failure.OFF_SCALE, (start, end))

    def read_truth(self, truth: bool, span: tuple[int, int] | None = None) -> Reading | None:
        label = truth_label(truth, self.scale) if self.scale else None
        return None if label is None else Reading(self.labels[label], None, span)

    def _score_of(self, spelling: str) -> float | None:
        if spelling in self.labels:
            return self.labels[spelling]
        spelled = plain_name(spelling)
        scores = [self.labels[label] for label in self.labels if plain_name(label) == spelled]
        return scores[0] if len(scores) == 1 else None

    def _read_comparison(self, match: re.Match[str]) -> Reading:
        span = match.start("value"), match.end("other")
        left, right = self._score_of(match["value"]), self._score_of(match["other"])
        if {left, right} != {0.0, 1.0}:
            return UNREADABLE
        score = {">": left, "<": right, "=": 0.5}[match["sign"][0]]
        if score in self.labels.values():
            return Reading(score, None, span)
        return Reading(None, Failure.OFF_SCALE, span)

    def _allows(self, number: float, top: float | None) -> bool:
        if self.scale is None:
            return math.isfinite(number)
        if top not in (None, self.scale.high):
            return False
        if self.scale.kind == "decimal":
            return self.scale.low <= number <= self.scale.high
        return number in self.scale.values.values()


def _spells(label: str, score: float) -> bool:
    return bool(re.fullmatch(r"-?\d+(\.\d+)?", label)) and float(label) == score


def plain_name(name: str) -> str:
    """Lower-case words, so that finalScore, final_score and Final Score are one name."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]{3})", " ", name)
    return " ".join(spaced.replace("_", " ").casefold().split())
