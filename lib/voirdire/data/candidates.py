"""Rows of either kind as single responses to be scored, and their labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from voirdire.data.rows import FOR_A, Row, Rows

if TYPE_CHECKING:
    import pandas as pd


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
