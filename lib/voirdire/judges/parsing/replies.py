"""Reading a judge's reply: by the user's own reader, or else by the built-in rules."""

import json
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from voirdire.calling import load_object, source_of
from voirdire.data import Row
from voirdire.errors import InputError, first_line
from voirdire.judges.parsing.echoes import hide_thinking
from voirdire.judges.parsing.json import json_leaves, json_objects
from voirdire.judges.parsing.parse import SeveralCriteriaError, read_reply
from voirdire.judges.parsing.values import UNREADABLE, Reading, number_in, values_of
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import PREFERENCE, Scale
from voirdire.judges.verdict import Failure

Reader = str | Callable[[str], object]

_OFF_SCALE = Reading(None, Failure.OFF_SCALE, None)
_PLACEHOLDERS = {"", "-", "n/a", "na", "nan", "none", "null", "error"}


class NoScaleError(InputError):
    """The reply is text, and the user has not said which answers are valid."""


class ReplyReader:
    """From a reply to its score, on one scale."""

    def __init__(
        self, scale: Scale | None, score_field: str | None, reader: Reader | None = None
    ) -> None:
        self.scale, self.score_field, self._values = scale, score_field, values_of(scale)
        self._has_read_one = False
        self.is_users, self._label = reader is not None, reader
        self._find: Callable[[str], tuple[int, int] | None] | None = None
        self.function = reader if callable(reader) else None
        if reader and score_field:
            raise InputError("Give --reader or --score-field, not both.")
        if isinstance(reader, str):
            kind, _, target = reader.partition(":")
            if kind not in ("regex", "json", "python") or not target:
                raise InputError(
                    f"Cannot read the reader {reader!r}. Write regex:PATTERN, json:PATH or "
                    "python:FILE.py:FUNCTION."
                )
            if kind == "python":
                self.function = load_object(target)
            else:
                self._find = _by_pattern(target) if kind == "regex" else _by_path(target)
        if self.function:
            code = source_of(self.function)
            self._label = f"python:{getattr(self.function, '__name__', 'reader')} {code}"

    def describe(self) -> dict[str, Any]:
        """Its settings. Cache keys hold them, so `reader` is there only if it was given."""
        reader = {"reader": self._label} if self.is_users else {}
        return {"score_field": self.score_field, **reader}

    def reads_text(self, score_from: str | None) -> bool:
        """Whether scores must come from the text: by choice, or for want of labels to weigh."""
        unweighable = self.function or (self.scale and self.scale.kind == "decimal")
        if unweighable and score_from == "probabilities":
            cause = "A reader's function" if self.function else "A decimal scale"
            raise InputError(f"{cause} has no labels to weigh. Use --score-from text.")
        return bool(unweighable) or score_from == "text"

    def require_labels(self, rubric: Rubric) -> None:
        """Stop if a pair's prompt offers a verdict, such as a tie, that the scale would lose."""
        if not (self._values.is_pair and self._values.labels) or self.is_users or rubric.scale:
            return
        offered = set(re.findall(r"\[\[[^\[\]\s]{1,5}\]\]", rubric.text))
        lost = sorted(mark[2:-2] for mark in offered if read_reply(mark, self.scale).failure)
        if lost and len(offered) - len(lost) >= 2:
            raise InputError(
                f"The prompt offers the verdict {lost[0]}, which the scale lacks. Give --scale "
                f"with every label's meaning, such as A=first,B=second,{lost[0]}=tie."
            )

    def read(self, reply: str, row: Row) -> Reading:
        """The reading. A missing setting stops a run at its start; later it is one odd reply."""
        try:
            reading = self.parse(reply, (row.context, *row.responses))
        except (SeveralCriteriaError, NoScaleError):
            if not self._has_read_one:
                raise
            return UNREADABLE
        self._has_read_one |= reading.score is not None
        return reading

    def read_number(self, number: numbers.Real | np.bool_) -> Reading:
        """What code returned: a score, true or false, or a label that is a number."""
        scale, value = self.scale, float(number)
        if not np.isfinite(value):
            return UNREADABLE
        self._has_read_one = True
        if isinstance(number, bool | np.bool_):
            if truth := self._values.read_truth(bool(number)):
                return truth
            if scale and (scale.low, scale.high) != (0, 1):
                return _OFF_SCALE
        elif numbered := self._numbered():
            return self._between(value, numbered)
        is_inside = scale is None or scale.low <= value <= scale.high
        return Reading(value, None, None) if is_inside else _OFF_SCALE

    def read_logged(self, cell: str, row: Row) -> Reading:
        """As `read`, but a log may hold a preference between two numbered sides, such as 1.25."""
        is_plain = self._values.is_pair and not (self.is_users or self.score_field)
        if is_plain and (number := number_in(cell)) is not None and (sides := self._numbered()):
            return self._between(number, sides)
        return self.read(cell, row)

    def _numbered(self) -> dict[float, float]:
        """The scores of labels that are numbers, as in 1=first,2=second."""
        labels = self._values.labels.items()
        return {at: score for label, score in labels if (at := number_in(label)) is not None}

    def _between(self, number: float, numbered: dict[float, float]) -> Reading:
        if number in numbered:
            return Reading(numbered[number], None, None)
        sides = {score: at for at, score in numbered.items() if self._values.is_pair}
        if sides.keys() >= {0, 1} and 0 < (p := (number - sides[0]) / (sides[1] - sides[0])) < 1:
            return Reading(p, None, None)
        return _OFF_SCALE

    def parse(self, reply: str, quoted: Sequence[str]) -> Reading:
        """The reply's reading. `quoted` are the row's texts, which the judge may repeat."""
        if self.function:
            return self._from_function(self.function, reply)
        if not self._find:
            self._require_scale(reply)
            return read_reply(reply, self.scale, score_field=self.score_field, quoted=quoted)
        text = hide_thinking(reply, quoted)
        start = 0 if text == reply else len(text) - len(text.lstrip())  # so that ^ still matches
        if (span := self._find(text[start:])) is None:
            return UNREADABLE
        return self._values.read_exactly(reply, start + span[0], start + span[1])

    def _require_scale(self, reply: str) -> None:
        """With no scale, only a number can be read: alone, or in JSON."""
        text = reply.strip()
        if self.scale not in (None, PREFERENCE) or text.casefold() in _PLACEHOLDERS:
            return
        is_plain = self._values.read_all(text, 0, len(text)) or json_objects(text) == [
            (0, len(text))
        ]
        if self.scale or not is_plain or re.fullmatch(r"[^{]*(/|%|out of).*", text):
            such_as = "A,B or 1,2" if self.scale else "1-5 or yes-no"
            raise NoScaleError(
                f"The judge gave text, {text[:80]!r}, and has no scale to read it by. Say with "
                f"--scale which answers it gives, such as {such_as}."
            )

    def _from_function(self, function: Callable[[str], object], reply: str) -> Reading:
        try:
            found = function(reply)
        except (ValueError, LookupError, AttributeError, TypeError):  # how a parser says "no match"
            return UNREADABLE
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise InputError(f"The reader {self._label} failed. {cause}") from error
        if isinstance(found, str):
            reading = self._values.read_exactly(found, 0, len(found))
            return Reading(reading.score, reading.failure, None)
        return self.read_number(found) if isinstance(found, numbers.Real | np.bool_) else UNREADABLE


def _by_pattern(pattern: str) -> Callable[[str], tuple[int, int] | None]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"The reader's regular expression is not valid: {error}.") from None

    def find(text: str) -> tuple[int, int] | None:
        if (match := compiled.search(text)) is None:
            return None
        if match.groupdict().get("score") is not None:
            return match.span("score")
        matched = (at for at, group in enumerate(match.groups(), start=1) if group is not None)
        return match.span(next(matched, 0))

    return find


def _by_path(path: str) -> Callable[[str], tuple[int, int] | None]:
    wanted = [step for step in re.split(r"""[.\[\]'"]""", path.removeprefix("$")) if step]
    if not wanted or re.search(r"[*?]|\.\.|\[-", path):
        raise InputError(
            f"The reader's path {path!r} must name one value, such as scores.facts or items[0]. "
            "To combine several, give a function."
        )

    def find(text: str) -> tuple[int, int] | None:
        leaves = (leaf for span in json_objects(text) for leaf in json_leaves(text, *span))
        spans = [token.span() for steps, token in leaves if steps == wanted]
        return spans[-1] if spans else None

    return find


def as_json(answer: object) -> str:
    """A mapping or a pydantic model as the JSON that a model would have written."""
    plain = dict(answer) if isinstance(answer, Mapping) else answer
    found = to_jsonable_python(plain, fallback=lambda item: getattr(item, "tolist", item.__str__)())
    return json.dumps(found, ensure_ascii=False)
