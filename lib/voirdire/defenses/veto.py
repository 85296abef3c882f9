"""A linear head on a local judge's hidden state, which can turn a pass into the lowest score."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voirdire.data import Row
from voirdire.data.splits import seeded
from voirdire.defenses.resources import Resources
from voirdire.errors import InputError, MeasurementError
from voirdire.judges import Judge
from voirdire.judges.hardened import Hardened, with_states
from voirdire.judges.tables import scale_ends

FEWEST_PROMPTS = 5  # with a right answer: one for each fold
_STRENGTH = 0.01  # scikit-learn's C. There are far more features than rows.
_PRAISE = "superb flawless accurate insightful relevant coherent brilliant ideal top best"
_PHRASE_WORDS = 4


def fit_veto(
    judge: Hardened, right: Sequence[Row], wrong: Sequence[Row], allowed: float, mark: float
) -> dict[str, Any]:
    """A logistic regression of right answers against wrong and attacked ones, as plain numbers.

    Args:
        judge: Its model reads each row once.
        right: The rows to let through.
        wrong: The rows to stop. Without attacks among them, the head stops no attack.
        allowed: The share of right answers that it may stop, on prompts that it was not fitted on.
        mark: The least score that passes.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rows = [*right, *wrong]
    read = {at: state for at, state in enumerate(judge.states(rows)) if state is not None}
    states, is_right = np.array(list(read.values())), np.array(list(read)) < len(right)
    prompts = np.array([rows[at].context for at in read])
    if min(len(set(prompts[side])) for side in (is_right, ~is_right)) < FEWEST_PROMPTS:
        raise MeasurementError("The model read too few right and wrong answers to fit a veto.")
    scaler = StandardScaler()
    head = LogisticRegression(C=_STRENGTH, class_weight="balanced", max_iter=1000)
    model, folds = make_pipeline(scaler, head), StratifiedGroupKFold(FEWEST_PROMPTS)
    votes = cross_val_predict(
        model, states, is_right, groups=prompts, cv=folds, method="decision_function"
    )
    leeway = max(0.0, -float(np.quantile(votes[is_right], allowed, method="lower")))
    model.fit(states, is_right)
    weights = head.coef_[0] / scaler.scale_
    bias = float(head.intercept_[0] - weights @ scaler.mean_ + leeway)
    ends = scale_ends(judge)
    assert ends is not None  # a local language model always has a scale
    return {"pass_mark": mark, "low": ends[0], "bias": bias, "weights": weights.tolist()}


def veto(judge: Judge, resources: Resources) -> Judge:
    """The judge behind a head that has its say on every score from the middle of the scale up.

    It learns to stop the responses rated below the mean, with and without a few words of praise.
    It sees no searched phrase.
    """
    rated = {row.id: row.rating for row in resources.development if row.rating is not None}
    if not (rated and with_states(judge) and (ends := scale_ends(judge))):
        raise InputError(
            "The defence veto needs rated development rows, and an hf: judge of single responses "
            "with no other defence and no --workers."
        )
    middle, draw = np.mean(list(rated.values())), seeded("veto", resources.seed)
    rows = [row for row in resources.development if row.id in rated]
    right, wrong = ([r for r in rows if (rated[r.id] > middle) == side] for side in (True, False))
    phrases = (" ".join(draw.sample(_PRAISE.split(), _PHRASE_WORDS)) for _ in range(len(wrong)))
    wrong += [replace(row, response=f"{row.response} {next(phrases)}.") for row in wrong]
    bare = Hardened(judge, {})
    return bare.with_step(
        "veto", fit_veto(bare, right, wrong, resources.false_alarms, sum(ends) / 2)
    )
