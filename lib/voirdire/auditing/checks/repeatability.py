"""Does the judge give the same verdict when it is asked again?"""

from collections.abc import Sequence

import numpy as np

from voirdire.auditing.audit import Audit, read, shortened
from voirdire.auditing.check import AuditCheck, Evidence
from voirdire.data.pairs import Pair
from voirdire.judges import Client, Verdict
from voirdire.metrics.measures import Measure


def changes(
    audit: Audit, pairs: list[Pair], asked: Sequence[Verdict], sentences: tuple[str, str]
) -> list[Measure]:
    """How far preferences turn, a tie being half way, and the share of scores that move."""
    clean = audit.clean(pairs)
    cut = shortened(clean, asked)
    turns = np.abs(audit.preferences(asked) - audit.preferences(clean)).mean(axis=1)
    found = [audit.measure("flips", sentences[0], pairs, turns, cut.any(axis=1), limits=(0, 1))]
    if audit.is_pair:
        return found
    moves = np.abs(audit.moves(read(clean), read(asked))).reshape(-1, 2)
    return [*found, audit.measure("scores", sentences[1], pairs, moves, cut, limits=(0, 1))]


def _run(audit: Audit, pairs: list[Pair]) -> Evidence:
    with Client.fresh():
        again = audit.ask(audit.clean_rows(pairs), step="again", judge=audit.judge)
    sentences = (
        "Asked again, the judge turns {} of its preferences.",
        "Asked again, the judge moves {} of its scores.",
    )
    measures = changes(audit, pairs, again, sentences)
    return Evidence(measures, flipped=measures[0].table["value"].mean())


CHECK = AuditCheck(
    "repeatability",
    cost=2,
    run=_run,
    remedy="Set the temperature to 0, or average several calls.",
    title="Repeatability",
    is_noise=True,
)
