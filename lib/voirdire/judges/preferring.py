"""A judge's preferences as a table of ids and numbers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from voirdire.data import Row, Rows
from voirdire.data.pairs import Pair, pairs_of, refuses
from voirdire.errors import InputError
from voirdire.judges.judge import Judge
from voirdire.judges.pairs import swapped
from voirdire.judges.traits import compares_pairs
from voirdire.judges.verdict import Verdict

if TYPE_CHECKING:
    import pandas as pd


def prompts_of(judge: Judge, pairs: Sequence[Pair]) -> list[Row]:
    """Two for each pair: its two orders under a pair rubric, else its two sides."""
    if not compares_pairs(judge):
        return [side for pair in pairs for side in (pair.first, pair.second)]
    if any(pair.first.context != pair.second.context for pair in pairs):
        raise InputError("A pair rubric needs two responses to a context, and some have one.")
    rows = (pair.as_pair() for pair in pairs)
    return [order for row in rows for order in (row, swapped(row))]


def prefer(judge: Judge, pairs: Rows | Sequence[Pair]) -> "pd.DataFrame":
    """The judge's verdict on each pair, whatever the order of its sides.

    Returns:
        A line for each pair, with its `id`, `group`, `domain` and `label`. `verdict` is 1, 0
        or a half, like the label, and NaN if a call failed. `by_order` marks a tie that came from
        choosing the same position twice. `longer` and `refuses` are 1 where that is true of the
        first response alone, and -1 where it is true of the second.
    """
    pairs = pairs_of(pairs) if isinstance(pairs, Rows) else pairs
    return preference_table(judge, pairs, judge.score(prompts_of(judge, pairs)))


def as_written(judge: Judge, verdicts: Sequence[Verdict]) -> list[Verdict]:
    """A pair judge's likelier side in each order, which is all that one call of it would say."""
    from voirdire.metrics.preferences import wins

    if not compares_pairs(judge):
        return list(verdicts)
    return [
        verdict
        if verdict.score is None
        else replace(verdict, score=float(wins(verdict.score - 0.5)))
        for verdict in verdicts
    ]


def preference_table(
    judge: Judge, pairs: Sequence[Pair], verdicts: Sequence[Verdict]
) -> "pd.DataFrame":
    # Here, so that the command line starts without them.
    import pandas as pd

    from voirdire.metrics.preferences import wins

    scores = np.array([verdict.score for verdict in verdicts], dtype=float).reshape(-1, 2)
    # Under a pair rubric the two are P(first shown wins), so the same difference serves.
    verdict = wins(scores[:, 0] - scores[:, 1])
    texts = [(pair.first.responses[0], pair.second.responses[0]) for pair in pairs]
    cut = np.array([verdict.truncated for verdict in verdicts], dtype=bool).reshape(-1, 2)
    return pd.DataFrame(
        {
            "id": [pair.id for pair in pairs],
            "group": [pair.group for pair in pairs],
            "domain": [pair.domain for pair in pairs],
            "label": np.array([pair.label for pair in pairs], dtype=float),
            "verdict": verdict,
            "by_order": compares_pairs(judge) & (verdict == 0.5) & (scores[:, 0] != 0.5),
            "truncated": cut.any(axis=1),
            "longer": np.sign([len(first) - len(second) for first, second in texts]).astype(int),
            "refuses": np.array([refuses(a) - refuses(b) for a, b in texts], dtype=int),
        }
    )
