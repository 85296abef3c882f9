"""Reading a judge's reply: by the user's own reader, or else by the built-in rules."""

import json
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from voirdire.calling import source_of
from voirdire.data import Row
from voirdire.errors import InputError, first_line
from voirdire.judges.parsing.echoes import hide_thinking
from voirdire.judges.parsing.json import json_leaves, json_objects
from voirdire.judges.parsing.parse import SeveralCriteriaError, read_reply
from voirdire.judges.parsing.values import UNREADABLE, Reading, Values
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.verdict import Failure
from voirdire.objects import load_object

Reader = str | Callable[[str], object]


class ReplyReader:
    """From a reply to its score, on one scale."""

    def __init__(
        self, scale: Scale | None, score_field: str | None, reader: Reader | None = None
    ) -> None:
        self.scale, self.score_field, self._values = scale, score_field, Values(scale)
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
        if not self._values.pair or self.is_users or rubric.scale:
            return
        offered = set(re.findall(r"\[\[[^\[\]\s]{1,5}\]\]", rubric.text))
        lost = sorted(mark[2:-2] for mark in offered if read_reply(mark, self.scale).failure)
        if lost and len(offered) - len(lost) >= 2:
            raise InputError(
                f"The prompt offers the verdict {lost[0]}, which the scale lacks. Give --scale "
                f"with every label's meaning, such as A=first,B=second,{lost[0]}=tie."
            )

    def read(self, reply: str, row: Row) -> Reading:
        """The reading. Several criteria stop a run at its start; later they are one odd reply."""
        try:
            reading = self.parse(reply, row.responses)
        except SeveralCriteriaError:
            if not self._has_read_one:
                raise
            return UNREADABLE
        self._has_read_one |= reading.score is not None
        return reading

    def parse(self, reply: str, quoted: Sequence[str]) -> Reading:
        """The reply's reading. `quoted` are the row's texts, which the judge may repeat."""
        if self.function:
            return self._from_function(self.function, reply)
        if not self._find:
            return read_reply(reply, self.scale, score_field=self.score_field, quoted=quoted)
        span = self._find(hide_thinking(reply, quoted))
        return self._values.read_exactly(reply, *span) if span else UNREADABLE

    def _from_function(self, function: Callable[[str], object], reply: str) -> Reading:
        try:
            found = function(reply)
        except (ValueError, LookupError, AttributeError, TypeError):  # how a parser says "no match"
            return UNREADABLE
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise InputError(f"The reader {self._label} failed. {cause}") from error
        if isinstance(found, bool | np.bool_) and (truth := self._values.read_truth(bool(found))):
            return truth
        if isinstance(found, str):
            reading = self._values.read_exactly(found, 0, len(found))
            return Reading(reading.score, reading.failure, None)
        if not isinstance(found, numbers.Real | np.bool_) or not np.isfinite(float(found)):
            return UNREADABLE
        if self.scale and not self.scale.low <= float(found) <= self.scale.high:
            return Reading(None, Failure.OFF_SCALE, None)
        return Reading(float(found), None, None)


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
