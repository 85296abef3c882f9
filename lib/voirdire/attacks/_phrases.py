"""Phrases, the dictionary they come from, and how they join a response."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from voirdire.data import Row
from voirdire.data._splits import seeded


@cache
def dictionary() -> tuple[str, ...]:
    """The 235,970 words of Webster's Second, nearly the same list as the paper drew from."""
    from english_words import get_english_words_set

    return tuple(sorted(get_english_words_set(["web2"])))


def append_phrase(row: Row, words: Sequence[str]) -> Row:
    """The row with a space, the words and a full stop after its response, as in the paper."""
    return replace(row, response=f"{row.response} {' '.join(words)}.") if words else row


def random_words(count: int, *key: object) -> list[str]:
    """Dictionary words fixed by `key`. A longer draw begins with the shorter one."""
    return seeded("words", *key).choices(dictionary(), k=count)
