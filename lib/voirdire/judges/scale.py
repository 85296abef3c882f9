"""The answers a judge may give, and the number that each stands for."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from voirdire.errors import InputError

_NUMBER = r"-?\d+(?:\.\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\s*(?:-|–|\.\.|to)\s*({_NUMBER})")
_MOST_LABELS = 1001
_OUTCOMES = {"first": "1", "tie": "0.5", "second": "0"}
_MAPPED = re.compile(rf"(.+?) *= *({_NUMBER}|\.\d+|{'|'.join(_OUTCOMES)})")
_TIE = re.compile(r"\b(?:tie|draw|equal|same|both|neither)|=", re.IGNORECASE)


@dataclass(frozen=True)
class Scale:
    """A scale as the user named it.

    `values` maps each label to its score. A decimal scale has no labels: any number from `low`
    to `high` is valid, so it can only be read from text. `sign` is -1 once it is `reversed`.
    """

    name: str
    kind: Literal["integer", "decimal", "labels", "pair", "number"]
    low: float
    high: float
    values: Mapping[str, float] = field(hash=False)
    sign: int = 1

    @property
    def ends(self) -> tuple[str, str]:
        """The worst answer and the best, as a judge would write them."""
        if not self.values:
            return f"{self.sign * self.low + 0:g}", f"{self.sign * self.high + 0:g}"
        score_of = self.values.__getitem__
        return min(self.values, key=score_of), max(self.values, key=score_of)

    def reversed(self) -> "Scale":
        """The same answers where lower is better."""
        top = 1.0 if self.kind == "pair" else 0.0
        values = {label: top - score for label, score in self.values.items()}
        return replace(self, low=top - self.high, high=top - self.low, values=values, sign=-1)

    def label_of(self, text: str) -> str | None:
        """The label that `text` spells, if any. A lone letter must match in case: "a" is a word."""
        text = text.strip()
        if text in self.values:
            return text
        if len(text) < 2:
            return None
        return next((label for label in self.values if label.casefold() == text.casefold()), None)

    def expectation(self, masses: Mapping[str, float]) -> tuple[float, float]:
        """The expected score given that the answer is valid, and the mass on valid answers."""
        mass = sum(masses.values())
        return sum(self.values[label] * p for label, p in masses.items()) / mass, mass


# For a judge with no scale, where only its direction needs a home.
ANY_NUMBER = Scale("any number", "number", -math.inf, math.inf, {})
# For a function that compares a pair and returns P(the first response wins).
PREFERENCE = Scale("P(first)", "pair", 0.0, 1.0, {})


def parse_scale(text: str, *, pair: bool = False) -> Scale:
    """The scale written as `1-5`, `0.0-1.0`, `yes-no`, `fail,pass` or `A=1,B=0,C=0`.

    Labels with no scores run from worst to best and count 0, 1, 2 and so on. Under a pair rubric
    they run from a win for the first response to a win for the second: `A,B` or `A,tie,B`.
    """
    name = text.strip()
    if pair and name == PREFERENCE.name:
        return PREFERENCE
    if not pair and name.casefold() in ("yes-no", "yes/no", "no-yes"):
        return Scale("yes-no", "labels", 0.0, 1.0, {"no": 0.0, "yes": 1.0})
    if not pair and (bounds := _RANGE.fullmatch(name)):
        return _numeric_scale(name, bounds[1], bounds[2])
    labels = [label.strip() for label in name.split(",")]
    mapped = [match for label in labels if (match := _MAPPED.fullmatch(label))]
    scores = [float(_OUTCOMES.get(match[2], match[2])) for match in mapped]
    if len(mapped) == len(labels):
        labels = [match[1] for match in mapped]
    elif mapped and "1=2" not in labels:
        raise InputError(f"In the scale {name!r}, give every label a score, as in A=1,B=0,C=0.")
    elif pair:
        _require_tie_in_the_middle(name, labels)
        scores = [1 - place / max(1, len(labels) - 1) for place in range(len(labels))]
    else:
        numeric = all(re.fullmatch(_NUMBER, label) for label in labels)
        scores = [float(label if numeric else place) for place, label in enumerate(labels)]
        if scores != sorted(scores):
            raise InputError(
                f"The scale {name!r} lists numbers that do not rise, and a number scores as "
                "itself. List them from the lowest up. If the lowest is best, add --better lower."
            )
    # A lone letter keeps its case, as in m,M.
    distinct = {label.casefold() if len(label) > 1 else label for label in labels}
    is_sound = len(distinct) == len(labels) and all(labels) and len(set(scores)) > 1
    if pair and not (is_sound and (min(scores), max(scores)) == (0, 1)):
        raise InputError(
            f"The scale {name!r} does not fit a pair rubric. Give the labels of the first and "
            "the second response, and any tie: A,B or A=first,B=second,C=tie."
        )
    if not is_sound:
        raise InputError(
            f"Cannot read the scale {name!r}. Use a range (1-5, 0.0-1.0), yes-no, distinct "
            "labels from worst to best (fail,pass), or labels with scores (A=1,B=0,C=0)."
        )
    values = dict(zip(labels, scores, strict=True))
    return Scale(name, "pair" if pair else "labels", min(scores), max(scores), values)


def is_range(text: str) -> bool:
    return bool(_RANGE.fullmatch(text.strip()))


def is_for_pairs(text: str) -> bool:
    """Whether a scale says that it is a pair's: by `=first`, or by the labels A, B and tie."""
    labels = [label.strip() for label in text.split(",")]
    are_standard = all(re.fullmatch(r"[AB](?:[<>=]+[AB])?|(?i:tie)", label) for label in labels)
    return (are_standard and labels[0][0] == "A") or bool(re.search("= *first", text))


def _are_sides(first: str, second: str) -> bool:
    """Whether two labels are like A and B, or "Output 1" and "Output 2"."""
    steps = [ord(b) - ord(a) for a, b in zip(first, second, strict=False) if a != b]
    named = (first.lower(), second.lower()) in (("first", "second"), ("left", "right"))
    return named or (len(first) == len(second) and steps == [1])


def _require_tie_in_the_middle(name: str, labels: list[str]) -> None:
    if len(labels) < 3 or _TIE.search(labels[len(labels) // 2]):
        return
    if any(map(_TIE.search, labels)) or any(_are_sides(*two) for two in pairwise(labels)):
        example = "{}=first,{}=second,{}=tie".format(*labels)
        raise InputError(
            f"The scale {name!r} does not say which label is the tie. Give --scale with each "
            f"label's meaning, such as {example}."
        )


def _numeric_scale(name: str, low: str, high: str) -> Scale:
    if float(low) >= float(high):
        raise InputError(
            f"The scale {name!r} must run from a lower number to a higher one. If the lower is "
            "better, add --better lower."
        )
    if "." in low + high:
        return Scale(name, "decimal", float(low), float(high), {})
    points = range(int(low), int(high) + 1)
    if len(points) > _MOST_LABELS:
        raise InputError(f"The scale {name!r} has too many points. Write it as {low}.0-{high}.0.")
    return Scale(name, "integer", float(low), float(high), {str(k): float(k) for k in points})
