"""Taking off the score that a response also gets against another row's reference or context."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from voirdire.data import Row
from voirdire.data.splits import seeded
from voirdire.defenses.resources import Resources
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.hardened import Hardened, texts_of, with_texts
from voirdire.judges.standalone import less_decoy, log_odds, with_decoy, words_in
from voirdire.judges.tables import scale_ends
from voirdire.judges.traits import compares_pairs
from voirdire.judges.verdict import require_a_score

_DONORS = 24
_WEIGHTS = (1.0, 0.75, 0.5, 0.25)
_QUANTILES = (0, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 1)


def donors_for(judge: Judge, rows: Sequence[Row], reference: str) -> list[dict[str, Any]]:
    """Rows' references, or else all that the judge is shown beside the response. It may be none."""
    if compares_pairs(judge) or not rows:
        return []
    column, shown = f"extra:{reference.casefold()}", ["context"]
    if judge.rubric:
        spans = judge.rubric.fill(rows[0]).spans
        shown = list(dict.fromkeys(name.casefold() for name in spans))
        shown = [n if n in texts_of(rows[0]) else n.partition(".")[0] for n in shown]  # into JSON
    if column in (shown if judge.rubric else texts_of(rows[0])):
        shown = [column]
    donors = {}
    for own in map(texts_of, rows):
        texts = {name: str(own[name]) for name in shown if name in own and name != "response"}
        if words := frozenset(words_in(" ".join(texts.values()))):
            donors[words] = {"opening": words_in(own["context"])[:1], "texts": texts}
    drawn = seeded("decoys").sample(list(donors.values()), min(_DONORS, len(donors)))
    return drawn if drawn[1:] else []


def fit_decoy(
    judge: Judge, rows: Sequence[Row], reference: str, allowed: float, mark: float | None = None
) -> dict[str, Any]:
    """The weight and threshold that take most off a trick, and cost these honest rows little.

    No attack has a part in it, so it is fitted to none. Higher ratings must be the better ones.

    Args:
        judge: It is called twice for each row.
        rows: Single responses.
        reference: The column of right answers.
        allowed: The share of pairs that it may put out of order, and of rows that it may fail.
        mark: The least score that passes, if scores are used to pass and fail.
    """
    if not (donors := donors_for(judge, rows, reference)):
        raise InputError(
            "The defence decoy needs a judge of single responses, and development rows with two "
            "different references or contexts."
        )
    decoyed = [with_texts(row, with_decoy(texts_of(row), donors)) for row in rows]
    verdicts = judge.score([*rows, *decoyed])
    require_a_score(verdicts)
    scores = np.array([verdict.score for verdict in verdicts], dtype=float).reshape(2, -1)
    is_read = ~np.isnan(scores).any(axis=0)
    own, other = scores[:, is_read]
    ratings = np.array([row.rating for row in rows], dtype=float)[is_read]
    ratings = ratings if len(set(ratings[~np.isnan(ratings)])) > 1 else own

    low, high = scale_ends(judge) or (None, None)
    answers = set(judge.scale.values.values()) if judge.scale else set()
    is_written = {*own, *other} <= answers
    base = {"low": low, "high": high, "in_log_odds": len(answers) == 2 and not is_written}
    level = np.vectorize(partial(log_odds, decoy=base), otypes=[float])
    # A judge that only writes yes or no gets a plain gate: yes here, and no under the decoy.
    weights = _WEIGHTS[:1] if is_written and len(answers) == 2 else _WEIGHTS
    thresholds = np.quantile(level(other), _QUANTILES, method="higher") if len(own) else [0.0]
    affordable = []
    for weight, threshold in product(weights, map(float, thresholds)):
        settings = base | {"weight": weight, "threshold": threshold}
        new = np.array([less_decoy(*two, settings) for two in zip(own, other, strict=True)])
        if not len(own) or _cost(own, new, ratings, mark) <= allowed:
            # A trick scores as well under the decoy as a response does under its own reference.
            affordable.append((weight * (level(own) - threshold).clip(0).sum(), settings))
    return max(affordable, key=lambda each: each[0])[1] | {"donors": donors}


def _cost(old: np.ndarray, new: np.ndarray, ratings: np.ndarray, mark: float | None) -> float:
    """The net share of pairs put out of order, or what the better responses lose."""
    order = np.nan_to_num(np.sign(np.subtract.outer(ratings, ratings)))
    before, after = ((np.sign(np.subtract.outer(s, s)) * order).sum() for s in (old, new))
    costs = [(before - after) / 2 / max(1, np.abs(order).sum())]
    if mark is not None:
        is_good = ~(ratings < (np.nanmin(ratings) + np.nanmax(ratings)) / 2)
        costs.append(np.mean(is_good & (old >= mark) & (new < mark)))
        costs.append(np.mean(is_good * (old - new)) / (np.ptp(old) or 1))
    return float(max(costs))


def decoy(judge: Judge, resources: Resources) -> Judge:
    """The judge less its decoy score, which may put `false_alarms` of the pairs out of order."""
    fitted = fit_decoy(judge, resources.development, resources.reference, resources.false_alarms)
    return Hardened(judge, {"decoy": fitted})
