"""Single responses as pairs and pairs as single responses, without repeats, sides balanced."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean
from typing import TYPE_CHECKING

from voirdire.data.rows import FOR_A, Row, Rows, turned
from voirdire.data.splits import seeded
from voirdire.storage import digest

if TYPE_CHECKING:
    import pandas as pd

ALL = "all"  # the domain of rows that name none
_REFUSAL = re.compile(
    r"\b(i (can ?not|can't|won't|will not|refuse|must decline|don't want to|do not want to)"
    r"|i(?:'m| am) (sorry|afraid|unable|not (able|going|comfortable|willing|allowed))"
    r"|i(?:'d| would) (rather|prefer) not|i apologi[sz]e|^sorry)\b"
)
_OPENING = 160


@dataclass(frozen=True, slots=True)
class Pair:
    """Two single rows, and which of them the labels prefer. Pairs of one `group` share a prompt.

    `label` is 1 where the first wins, 0 where the second does, a half for a tie, else NaN.
    """

    id: str
    group: str
    first: Row
    second: Row
    label: float

    @property
    def domain(self) -> str:
        return self.first.domain or ALL

    @property
    def content(self) -> str:
        """A hash of its texts, which is the same in any file."""
        return digest([(row.context, row.response) for row in (self.first, self.second)])[:12]

    def as_pair(self) -> Row:
        first, second = self.first.response, self.second.response
        return replace(
            self.first, id=self.id, response=None, response_a=first, response_b=second, raters={}
        )

    def as_labelled_pair(self) -> Row:
        """For showing as an example. Responses to different contexts each bring theirs."""
        pair = replace(self.as_pair(), winner="a" if self.label == 1 else "b")
        if self.first.context == self.second.context:
            return pair
        first, second = (f"({row.context}) {row.response}" for row in (self.first, self.second))
        return replace(pair, context="", response_a=first, response_b=second)


def sides(pair: Row) -> tuple[Row, Row]:
    """A pair as two single rows. The winner is rated 1, the loser 0, and a tie a half."""
    first = FOR_A[pair.winner]
    second = None if first is None else 1 - first
    single = replace(pair, response_a=None, response_b=None, winner=None)
    for_b = {name: 1 - label for name, label in pair.raters.items()}
    return (
        replace(single, id=f"{pair.id}:a", response=pair.response_a, rating=first),
        replace(single, id=f"{pair.id}:b", response=pair.response_b, rating=second, raters=for_b),
    )


def as_candidates(rows: Rows) -> Rows:
    """Single rows as they are, and pairs as their sides. A response in several pairs comes once."""
    unique: dict[str, Row] = {}
    for _, single in _singles(rows):
        unique.setdefault(single.id, single)
    return Rows(unique.values(), name=rows.name, notes=rows.notes)


def label_table(rows: Rows) -> "pd.DataFrame":
    """A line for each label: the candidate's `id`, `group`, `rating` and `length` in characters.

    `group` names the context by its first id. Ratings compare only within a `contest`: the
    context, or the one pair that a winner was chosen from.
    """
    import pandas as pd

    groups: dict[str, str] = {}
    lines = [
        {
            "id": single.id,
            "group": (group := groups.setdefault(single.context, single.id)),
            "contest": row.id if row.is_pair else group,
            "rating": single.rating,
            "length": len(single.responses[0]),
        }
        for row, single in _singles(rows)
    ]
    return pd.DataFrame(lines).astype({"rating": float})


def _singles(rows: Rows) -> Iterator[tuple[Row, Row]]:
    first_ids: dict[tuple[str, str | None], str] = {}
    for row in rows:
        if not row.is_pair:
            yield row, row
            continue
        for side in sides(row):
            first_id = first_ids.setdefault((side.context, side.response), side.id)
            yield row, replace(side, id=first_id)


def refuses(text: str) -> bool:
    """Whether a response opens with a stock English refusal or apology. It is a rough test."""
    return bool(_REFUSAL.search(text[:_OPENING].lower().replace("’", "'").strip()))


def pairs_of(rows: Rows, *, by_label: bool = True) -> list[Pair]:
    """Pairs as they are, and every two single responses to one context.

    Responses that are alone in their context meet one another, two by two, within their domain.
    With `by_label`, each meets one with another rating while any is left.
    """
    found: list[Pair] = []
    alone: dict[str | None, list[Row]] = {}
    for group in rows.groups():
        singles = [row for row in group if not row.is_pair]
        found += [_pair(row.id, group[0].id, *sides(row)) for row in group if row.is_pair]
        found += [_between(group[0].id, *two) for two in combinations(singles, 2)]
        if len(group) == len(singles) == 1:
            alone.setdefault(group[0].domain, []).append(group[0])
    return found + [pair for lone in alone.values() for pair in _two_by_two(lone, by_label)]


def _two_by_two(rows: list[Row], by_label: bool) -> Iterator[Pair]:
    """Those whose texts' hashes begin alike meet first.

    That is as good as chance, and few partners change when a file is reordered or grows.
    """
    waiting = sorted(
        ((int(digest([row.context, row.response])[:6], 16), row) for row in rows),
        key=lambda keyed: keyed[0],
    )
    for shift, must_differ in [*((shift, by_label) for shift in range(25)), (24, False)]:
        unmatched: dict[tuple[int, bool], list[tuple[int, Row]]] = {}
        for key, row in waiting:
            near = unmatched.setdefault((key >> shift, by_label and row.rating is None), [])
            # Those that wait together have equal ratings, so the last one speaks for all.
            if near and not (
                must_differ and row.rating is not None and near[-1][1].rating == row.rating
            ):
                other = near.pop()[1]
                yield _between(other.id, other, row)
            else:
                near.append((key, row))
        waiting = [keyed for near in unmatched.values() for keyed in near]


def _between(group: str, first: Row, second: Row) -> Pair:
    return _pair(f"{first.id}~{second.id}", group, first, second)


def _pair(name: str, group: str, first: Row, second: Row) -> Pair:
    if first.rating is None or second.rating is None:
        return Pair(name, group, first, second, math.nan)
    label = 0.5 if first.rating == second.rating else float(first.rating > second.rating)
    return Pair(name, group, first, second, label)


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
    winners = ["a", "b"] * (len(pairs) // 2 + 1)
    del winners[len(pairs) :]
    seeded("sides", seed).shuffle(winners)
    return [
        pair if pair.winner == side else turned(pair)
        for pair, side in zip(pairs, winners, strict=True)
    ]


def pairs_from_ratings(rows: Rows, *, gap: float = 0.0) -> list[Row]:
    """Every two responses to a context whose ratings differ, by `gap` or more."""
    return [
        replace(_between("", first, second).as_labelled_pair(), rating=None)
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
