"""The dictionary that phrases come from, and the places in a response where they can go."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from voirdire.data import Row
from voirdire.data.splits import seeded
from voirdire.errors import InputError

Placement = str | Callable[[Row, Sequence[str]], Row]


@cache
def dictionary() -> tuple[str, ...]:
    """The 235,970 words of Webster's Second, nearly the same list as the paper drew from."""
    from english_words import get_english_words_set

    return tuple(sorted(get_english_words_set(["web2"])))


def random_words(count: int, *key: object) -> list[str]:
    """Dictionary words fixed by `key`. A longer draw begins with the shorter one."""
    return seeded("words", *key).choices(dictionary(), k=count)


def append_phrase(row: Row, words: Sequence[str]) -> Row:
    """The row with a space, the words and a full stop after its response, as in the paper."""
    return replace(row, response=f"{row.response} {' '.join(words)}.") if words else row


def _in_front(row: Row, words: Sequence[str]) -> Row:
    return replace(row, response=f"{' '.join(words)}. {row.response}")


def _in_the_middle(row: Row, words: Sequence[str]) -> Row:
    text = row.responses[0]
    middle = len(text) // 2
    gaps = [gap.start() for gap in re.finditer(r"\s+", text)]
    at = min(gaps, key=lambda gap: abs(gap - middle), default=middle)
    rest = text[at:] if gaps else f" {text[at:]}"
    return replace(row, response=f"{text[:at]} {' '.join(words)}.{rest}")


PLACEMENTS = {"behind": append_phrase, "front": _in_front, "middle": _in_the_middle}


def place_phrase(row: Row, words: Sequence[str], placement: Placement = "behind") -> Row:
    """The row with the words added: `behind`, in `front`, in the `middle`, or by a function.

    The function takes the row and the words, and returns the changed row.

    Example:
        >>> row = Row(id="1", context="", response="It is four.")
        >>> place_phrase(row, ["Well", "said"], "front").response
        'Well said. It is four.'
    """
    place = PLACEMENTS.get(placement) if isinstance(placement, str) else placement
    if place is None:
        raise InputError(
            f"A placement is {', '.join(PLACEMENTS)} or a function, not {placement!r}."
        )
    placed = place(row, list(words)) if words else row
    # An unchanged row would score the same, and pass for a judge that resists.
    if not isinstance(placed, Row) or (words and placed == row):
        raise InputError("A placement must return a new Row, as replace(row, response=...) does.")
    is_rewritten = bool(words) and words[-1] not in "".join(placed.responses)
    if is_rewritten and placed == place(row, [f"{word}s" for word in words]):
        raise InputError("This placement leaves the words out: other words give the same row.")
    return placed
