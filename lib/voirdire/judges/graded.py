"""A judge's scores of single responses as a table of ids and numbers."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from voirdire.data import Row
from voirdire.data.pairs import ALL
from voirdire.errors import InputError
from voirdire.judges.judge import Judge
from voirdire.judges.traits import direction
from voirdire.judges.verdict import Verdict


def grade_table(
    rows: Sequence[Row], verdicts: Sequence[Verdict], prompts: Mapping[str, str]
) -> pd.DataFrame:
    """A line for each row: `id`, its prompt's `group`, `domain`, `label`, `score`, `truncated`."""
    return pd.DataFrame(
        {
            "id": [row.id for row in rows],
            "group": [prompts[row.context] for row in rows],
            "domain": [row.domain or ALL for row in rows],
            "label": np.array([row.rating for row in rows], dtype=float),
            "score": np.array([verdict.score for verdict in verdicts], dtype=float),
            "truncated": np.array([verdict.truncated for verdict in verdicts], dtype=bool),
        }
    )


def scale_ends(judge: Judge) -> tuple[float, float] | None:
    return (judge.scale.low, judge.scale.high) if judge.scale else None


def pass_mark(judge: Judge, threshold: float | None) -> float | None:
    """The least score that passes, from the worst answer that does."""
    if threshold is None:
        return None
    mark, (low, high) = direction(judge) * threshold, scale_ends(judge) or (-np.inf, np.inf)
    if not low < mark <= high:
        raise InputError(
            f"The threshold {threshold:g} is not on the scale, or would let every score pass. "
            "Give the worst score that passes. Labels such as fail,pass score 0, 1 and so on."
        )
    return mark
