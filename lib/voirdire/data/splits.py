"""Dividing and sampling rows by prompt, so that no context is on both sides."""

import random

from voirdire.data.rows import Row, Rows
from voirdire.errors import InputError


def seeded(*key: object) -> random.Random:
    """A generator of its own for each purpose, so that one draw never shifts another."""
    return random.Random(repr(key))


def split_by_prompt(rows: Rows, share: float, *, seed: int | None = 0) -> tuple[Rows, Rows]:
    """Two parts of the rows: one with `share` of the contexts, and one with the rest.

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
