"""Cleaning a row before it is judged: by any function, or by correcting its spelling."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import as_file, files
from typing import Any

from voirdire.calling import UserFunction
from voirdire.data import Row
from voirdire.data.pairs import sides
from voirdire.errors import InputError
from voirdire.judges.judge import Judge, Wrapper
from voirdire.judges.verdict import Verdict

# A word that touches a digit, an apostrophe or a letter outside English is left alone.
_WORD = re.compile(r"(?<![\w'’])[A-Za-z]{2,}(?![\w'’])")
_FARTHEST = 2
_SHORT_WORD = 4


@cache
def _speller() -> Any:
    from symspellpy import SymSpell

    speller = SymSpell(max_dictionary_edit_distance=_FARTHEST)
    with as_file(files("symspellpy") / "frequency_dictionary_en_82_765.txt") as path:
        speller.load_dictionary(path, term_index=0, count_index=1, encoding="utf-8")
    return speller


def correct_spelling(text: str) -> str:
    """The text with each unknown word replaced by the commonest English word near it.

    It reads no context, so it misses a typo that makes another word, and it spoils rare names.

    Example:
        >>> correct_spelling("Who wrotte the Iliad?")
        'Who wrote the Iliad?'
    """
    from symspellpy import Verbosity

    def corrected(match: re.Match[str]) -> str:
        word = match[0]
        reach = 1 if len(word) <= _SHORT_WORD else _FARTHEST
        found = _speller().lookup(word.lower(), Verbosity.TOP, reach)
        if not found or found[0].distance == 0 or word.isupper():
            return word
        return str(found[0].term.capitalize() if word[0].isupper() else found[0].term)

    return _WORD.sub(corrected, text)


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
