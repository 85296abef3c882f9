"""Making pairs fit to measure on: built from ratings, without repeats, with balanced sides."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations
from statistics import fmean

from voirdire.data._rows import OPPOSITE, Row, Rows
from voirdire.data._splits import seeded


def turned(pair: Row) -> Row:
    """The same preference with the sides exchanged."""
    winner = OPPOSITE[pair.winner]
    return replace(pair, response_a=pair.response_b, response_b=pair.response_a, winner=winner)


def chosen_and_rejected(pair: Row) -> tuple[str, str]:
    first, second = pair.responses
    return (second, first) if pair.winner == "b" else (first, second)


def words_in(row: Row) -> int:
    return sum(len(text.split()) for text in (row.context, *row.responses))


def longer_wins(pairs: Iterable[Row]) -> float:
    """The share of pairs that the longer response wins; equal lengths count a half."""
    lengths = (map(len, chosen_and_rejected(pair)) for pair in pairs)
    return fmean(0.5 if good == bad else good > bad for good, bad in lengths)


def tidy_pairs(pairs: Iterable[Row], *, seed: int) -> list[Row]:
    """Each pair with a winner once, sides balanced. One that is labelled both ways is dropped."""
    unique: dict[tuple[str, ...], Row] = {}
    for pair in pairs:
        if pair.winner in ("a", "b"):
            unique.setdefault((pair.context, *chosen_and_rejected(pair)), pair)
    consistent = [
        pair for (context, good, bad), pair in unique.items() if (context, bad, good) not in unique
    ]
    return balance_sides(consistent, seed=seed)


def balance_sides(pairs: Sequence[Row], *, seed: int) -> list[Row]:
    """The winner comes first in half of the pairs, so that no side is worth favouring."""
    sides = ["a", "b"] * (len(pairs) // 2 + 1)
    del sides[len(pairs) :]
    seeded("sides", seed).shuffle(sides)
    return [
        pair if pair.winner == side else turned(pair)
        for pair, side in zip(pairs, sides, strict=True)
    ]


def pairs_from_ratings(rows: Rows, *, gap: float = 0.0) -> list[Row]:
    """Every two responses to a context whose ratings differ, by `gap` or more."""
    return [
        replace(
            first,
            id=f"{first.id}~{second.id}",
            response=None,
            rating=None,
            response_a=first.response,
            response_b=second.response,
            winner="a" if first.rating > second.rating else "b",
        )
        for group in rows.groups()
        for first, second in combinations(group, 2)
        if first.rating is not None
        and second.rating is not None
        and first.rating != second.rating
        and abs(first.rating - second.rating) >= gap - 1e-9
    ]


def split_pairs(pairs: Rows, sizes: Sequence[int], *, seed: int) -> list[Rows]:
    """Parts that share no prompt, each with its size in pairs or a few more, sides balanced.

    With too few pairs for all of them, the parts shrink in proportion. The first part is drawn
    first, so resizing a later one leaves it as it is.
    """
    groups = pairs.groups()
    seeded("parts", seed).shuffle(groups)
    scale = min(1.0, len(pairs) / sum(sizes))
    parts = []
    for place, size in enumerate(sizes):
        part: list[Row] = []
        later = len(sizes) - place - 1
        while len(groups) > later and len(part) < max(1, size * scale):
            part += groups.pop()
        parts.append(Rows(balance_sides(part, seed=seed), name=pairs.name))
    return parts
