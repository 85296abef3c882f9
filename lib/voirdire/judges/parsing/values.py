"""How the answers on a scale are spelled, and what each is worth."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from voirdire.judges.scale import Scale
from voirdire.judges.verdict import Failure

_NUMBER = r"(?<![\w.])[-−+]?(?:\d{1,30}(?:[.,]\d{1,30})?|\.\d{1,30})(?:e[-+]?\d{1,3})?(?!\w|[.,]\d)"
_SIDE = r"(?:(?:response|assistant|answer|output|model|option|summary|candidate)[ _]\(?)?"
_OPEN = r"[ \t*_`\"'“\[({#$]{0,8}"
_CLOSE = r"[*_`\"'”\])}$]{0,6}+"
_TRUTHS = ("no yes", "false true", "fail pass", "failed passed", "incorrect correct", "0 1")


@dataclass(frozen=True)
class Reading:
    """A score or a failure, and the characters of the reply that state the verdict, if any do."""

    score: float | None
    failure: str | None
    span: tuple[int, int] | None


UNREADABLE = Reading(None, Failure.UNREADABLE, None)


def truth_label(truth: bool, scale: Scale) -> str | None:
    """The label that true or false stands for, on a scale such as yes-no."""
    labels = {label.casefold(): label for label in scale.values if scale.kind != "pair"}
    pairs = map(str.split, _TRUTHS)
    return next((labels[pair[truth]] for pair in pairs if set(pair) == set(labels)), None)


def plain_name(name: str) -> str:
    """Lower-case words, so that finalScore, final_score and Final Score are one name."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]{3})", " ", name)
    return " ".join(spaced.replace("_", " ").casefold().split())


def _spelling(label: str, labels: dict[str, float]) -> str:
    """A lone letter keeps its case, as "a" is a word, unless it stands where no word would."""
    if len(label) > 1:
        return re.sub(r"\\ |_", "[ _]", re.escape(label))
    exact = f"(?-i:{re.escape(label)})"
    if not label.isalpha() or label.swapcase() in labels:
        return exact
    return rf"{exact}|(?<=output \(){label}(?=\))|(?<=: ){label}(?=\W{{0,3}}$)"


class Values:
    """The answers on one scale. With no scale, any number is one.

    Attributes:
        labels: Each label's score. It is empty where the answers are numbers.
        pattern: An answer, with any markup round it, such as `**4/5**` or `[[A>B]]`.
    """

    def __init__(self, scale: Scale | None) -> None:
        self.scale, self.is_pair = scale, scale is not None and scale.kind == "pair"
        labels = dict(scale.values) if scale else {}
        are_numbers = all(number_in(label) == score for label, score in labels.items())
        self.labels = {} if are_numbers and not self.is_pair else labels
        # Longest first, so that "very good" is not read as "good".
        spellings = (_spelling(label, labels) for label in sorted(labels, key=len, reverse=True))
        core = rf"(?<![^\W_])(?:{'|'.join(spellings)})(?![^\W_]|\.\d)" if self.labels else _NUMBER
        answer = f"(?P<value>{core})"
        if self.is_pair:
            sign = r"\*{0,2} ?(?P<sign><{1,3}|>{1,3}|==?) ?\*{0,2}"
            answer = f"{_SIDE}{answer}(?:{sign}{_SIDE}(?P<other>{core}))?"
        elif not self.labels:
            out_of = r" ?\(?(?:/|out of) ?(?P<top>\d{1,9}(?:\.\d{1,9})?)"
            answer += f"(?:{_CLOSE}{out_of}|(?P<percent> ?%))?"
        self.pattern = re.compile(f"{_OPEN}{answer}{_CLOSE}", re.IGNORECASE | re.MULTILINE)

    def read(self, match: re.Match[str]) -> Reading:
        """The reading of a match of `pattern`."""
        span = match.span("value")
        if self.is_pair and match.groupdict().get("sign"):
            return self._read_comparison(match)
        if self.labels or self.is_pair:
            score = self._score_of(match["value"])
            return UNREADABLE if score is None else Reading(score, None, span)
        if re.search(r"[1-9]\d{0,2},\d{3}$", match["value"]):
            return UNREADABLE  # a thousand, or one with a decimal comma
        number = float(match["value"].replace(",", ".").replace("−", "-"))
        top = 100.0 if match["percent"] else float(match["top"]) if match["top"] else None
        if self.scale is None:
            is_valid = math.isfinite(number) and top is None
        else:
            on_a_step = not self.scale.values or number in self.scale.values.values()
            is_inside = self.scale.low <= number <= self.scale.high
            is_valid = on_a_step and is_inside and top in (None, self.scale.high)
        return Reading(number, None, span) if is_valid else Reading(None, Failure.OFF_SCALE, span)

    def read_all(self, text: str, start: int, end: int) -> Reading | None:
        """The reading of `text[start:end]`, if it holds one answer and nothing else."""
        part = text[start:end]
        first, last = end - len(part.lstrip()), start + len(part.rstrip())
        match = self.pattern.match(text, first, max(first, last))
        if match and re.fullmatch(f"[.!]?{_CLOSE}", text[match.end() : last]):
            return self.read(match)
        if (word := part.strip().strip('"').casefold()) in ("true", "false"):
            return self.read_truth(word == "true", (first, last))
        return None

    def read_exactly(self, text: str, start: int, end: int) -> Reading:
        """The reading of a stretch that is known to be the verdict."""
        part = text[start:end]
        if reading := self.read_all(part, 0, len(part)):
            span = reading.span and (start + reading.span[0], start + reading.span[1])
            return Reading(reading.score, reading.failure, span)
        word = part.strip().strip('"')
        if (score := self._score_of(word)) is not None:  # a lone letter in the other case
            return Reading(score, None, (start, end))
        is_one_word = word not in ("", "null") and " " not in word
        return Reading(None, Failure.OFF_SCALE, (start, end)) if is_one_word else UNREADABLE

    def read_truth(self, truth: bool, span: tuple[int, int] | None = None) -> Reading | None:
        """The reading of true or false, if the scale has a place for them."""
        scale = self.scale
        if scale is None or (scale.kind == "decimal" and (scale.low, scale.high) == (0, 1)):
            return Reading(float(truth), None, span)
        label = truth_label(truth, scale)
        return None if label is None else Reading(scale.values[label], None, span)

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


values_of = lru_cache(maxsize=32)(Values)


def number_in(text: str) -> float | None:
    """The number that the whole text spells, if it is one."""
    return float(text) if re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", text) else None
