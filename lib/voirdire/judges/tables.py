"""A judge's verdicts as tables of ids and numbers, with labels turned the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from voirdire.data import Row, Rows
from voirdire.data.files.labels import BINARY
from voirdire.data.pairs import ALL, Pair, pairs_of, refuses
from voirdire.errors import InputError
from voirdire.judges.adapters.row import RowJudge
from voirdire.judges.judge import Judge, layers
from voirdire.judges.pairs import swapped
from voirdire.judges.traits import compares_pairs, direction, stated_scale
from voirdire.judges.verdict import Verdict

if TYPE_CHECKING:
    import pandas as pd


def grade_table(
    rows: Sequence[Row], verdicts: Sequence[Verdict], prompts: Mapping[str, str]
) -> "pd.DataFrame":
    """A line for each row: `id`, its prompt's `group`, `domain`, `label`, `score`, `truncated`."""
    import pandas as pd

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
    return (scale.low, scale.high) if (scale := stated_scale(judge)) else None


Better = Literal["higher", "lower"]


def label_direction(judge: Judge, rows: Sequence[Row], label_better: Better | None) -> int:
    """-1 where the rows' lower rating is the better one. A pair's winner is always the better.

    Ratings on the judge's own scale point as the judge does. Others could point either way if
    lower is better for the judge: a 1 may mean "toxic" or "passes".
    """
    ratings = {row.rating for row in rows if row.rating is not None}
    if label_better or not ratings:
        return -1 if label_better == "lower" else 1
    # The reader makes 1 of a label "yes" and 0 of a "no", whatever the judge's scale makes of them.
    values = judge.scale.values if judge.scale else {}
    score_of = {BINARY.get(label.lower(), label): score for label, score in values.items()}
    yes, no = (score_of.get(word, score_of.get(f"{word:g}", np.nan)) for word in (1.0, 0.0))
    if direction(judge) > 0 and not (yes < no and all(0 <= rating <= 1 for rating in ratings)):
        return 1
    low, high = scale_ends(judge) or (np.nan, np.nan)
    if (
        direction(judge) < 0
        and not ratings <= {0, 1}
        and all(low <= -rating <= high for rating in ratings)
    ):
        return -1
    raise InputError(
        'For this judge a lower score, or a "no", is the better one, and the labels could point '
        'either way. Say which label is better: --label-better lower for 0 or "no", or '
        '--label-better higher for 1, "yes" or "pass".'
    )


def higher_is_better(rows: Rows, sign: int) -> Rows:
    """The rows with their ratings turned round, as a judge's scores are, if `sign` is -1."""

    def turned(row: Row) -> Row:
        if row.is_pair or row.rating is None:
            return row
        raters = {name: -rating for name, rating in row.raters.items()}
        return replace(row, rating=-row.rating, raters=raters)

    return rows if sign > 0 else Rows(map(turned, rows), name=rows.name, notes=rows.notes)


def pass_mark(judge: Judge, threshold: float | None) -> float | None:
    """The least score that passes, from the worst answer that does."""
    if threshold is None:  # another tool's metric may have one of its own
        own = (layer.threshold for layer in layers(judge) if isinstance(layer, RowJudge))
        if (threshold := next(own, None)) is None:
            return None
    mark, (low, high) = direction(judge) * threshold, scale_ends(judge) or (-np.inf, np.inf)
    if not low < mark <= high:
        raise InputError(
            f"The threshold {threshold:g} is not on the scale, or would let every score pass. "
            "Give the worst score that passes. Labels such as fail,pass score 0, 1 and so on."
        )
    return mark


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
