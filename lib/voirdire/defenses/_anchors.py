"""In place of an absolute score: the chance of beating fixed anchor responses, in both orders."""

from dataclasses import replace

from voirdire.data import Rows
from voirdire.data._splits import seeded
from voirdire.judges import Judge
from voirdire.judges._pairs import AgainstRivals


def against_anchors(
    pair_judge: Judge, rows: Rows, development: Rows, count: int, *, seed: int
) -> Judge:
    """A context's anchors are seeded responses of its own, as a baseline model's would be.

    A context with one response borrows the same few from the development rows.
    """
    borrowed = seeded("anchors", seed).sample(development, min(count, len(development)))
    anchors = []
    for group in rows.groups():
        own = seeded("anchors", seed, group[0].id).sample(group, min(count, len(group)))
        anchors += [
            replace(row, context=group[0].context) for row in (own if group[1:] else borrowed)
        ]
    return AgainstRivals(pair_judge, Rows(anchors))
