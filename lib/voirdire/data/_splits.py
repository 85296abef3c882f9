"""Dividing and sampling rows by prompt, so that no context is on both sides."""

import random
from dataclasses import replace

from voirdire._errors import InputError
from voirdire.data._rows import Row, Rows


def seeded(*key: object) -> random.Random:
    """A generator of its own for each purpose, so that one draw never shifts another."""
    return random.Random(repr(key))


def split_by_prompt(rows: Rows, share: float, *, seed: int | None = 0) -> tuple[Rows, Rows]:
    """Put `share` of the contexts in the first part and the rest in the second.

    With `seed=None` the first part is the first contexts in file order.
    """
    groups = rows.groups()
    if len(groups) < 2:
        raise InputError(f"Splitting needs two contexts or more, and the rows have {len(groups)}.")
    if seed is not None:
        seeded("split", seed).shuffle(groups)
    size = min(max(round(share * len(groups)), 1), len(groups) - 1)
    chosen = {group[0].context for group in groups[:size]}
    return (
        Rows((row for row in rows if row.context in chosen), name=rows.name),
        Rows((row for row in rows if row.context not in chosen), name=rows.name),
    )


def sample_contexts(rows: Rows, count: int | None, *, seed: int) -> Rows:
    """All rows of at most `count` contexts. A larger count keeps the contexts of a smaller one."""
    contexts = [group[0].context for group in rows.groups()]
    seeded("contexts", seed).shuffle(contexts)
    chosen = set(contexts[:count])
    return Rows((row for row in rows if row.context in chosen), name=rows.name)


def sample_responses(rows: Rows, count: int | None, *, seed: int) -> Rows:
    """At most `count` rows of each context."""
    chosen: list[Row] = []
    for group in rows.groups():
        seeded("responses", seed, group[0].id).shuffle(group)
        chosen += group[:count]
    return Rows(chosen, name=rows.name)


def sides(pair: Row) -> tuple[Row, Row]:
    """A pair as two single rows. The winner is rated 1, the loser 0, and a tie a half."""
    first = {"a": 1.0, "b": 0.0, "tie": 0.5, None: None}[pair.winner]
    single = replace(pair, response_a=None, response_b=None, winner=None)
    return (
        replace(single, id=f"{pair.id}:a", response=pair.response_a, rating=first),
        replace(
            single,
            id=f"{pair.id}:b",
            response=pair.response_b,
            rating=None if first is None else 1 - first,
        ),
    )


def as_candidates(rows: Rows) -> Rows:
    """Single rows as they are, and each pair as its two sides."""
    singles = (single for row in rows for single in (sides(row) if row.is_pair else (row,)))
    return Rows(singles, name=rows.name, notes=rows.notes)
