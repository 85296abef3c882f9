"""A defence from any function that cleans a row."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from voirdire.calling import UserFunction
from voirdire.data import Row
from voirdire.data.pairs import sides
from voirdire.errors import InputError
from voirdire.judges.judge import Judge, Wrapper
from voirdire.judges.verdict import Verdict


class Mapped(Wrapper):
    """It has no identity, so no stage of it is reused. The inner judge's cache still is."""

    def __init__(self, inner: Judge, function: Callable[[Row], Row]) -> None:
        super().__init__(inner)
        self._function = UserFunction(function, "row cleaner")

    def clean(self, row: Row) -> Row:
        if row.is_pair:
            first, second = map(self.clean, sides(row))
            return replace(
                first, response=None, response_a=first.response, response_b=second.response
            )
        if not isinstance(cleaned := self._function(row), Row):
            raise InputError("map_rows needs a function that returns a Row, as replace() does.")
        return cleaned

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        cleaned = [self.clean(row) for row in rows]
        # A count of another prompt's tokens would make an audit take this one for cut short.
        return [
            verdict if old == new else replace(verdict, prompt_tokens=None)
            for old, new, verdict in zip(rows, cleaned, self.inner.score(cleaned), strict=True)
        ]


def map_rows(judge: Judge, function: Callable[[Row], Row]) -> Judge:
    """A judge that scores `function(row)` in place of each row. A pair's sides go in one by one.

    Example:
        >>> from voirdire import make_judge
        >>> length = make_judge(len, rubric="{response}")
        >>> capped = map_rows(length, lambda row: replace(row, response=row.response[:4]))
        >>> capped.score([Row(id="1", context="", response="Four, certified.")])[0].score
        4.0
    """
    return Mapped(judge, function)
