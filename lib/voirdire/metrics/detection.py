"""Telling attacked texts from clean ones by a measure of suspicion. Higher is more suspect."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from voirdire.metrics.intervals import Estimate, mean_interval, pooled_interval

FALSE_ALARMS = (0.01, 0.05)


def threshold_for(clean: ArrayLike, false_alarms: float) -> float:
    """The lowest threshold that at most this share of the clean values exceed.

    Example:
        >>> threshold_for(range(1, 101), 0.05)
        95.0
    """
    values = np.sort(np.asarray(clean, dtype=float))
    return float(values[-1 - min(len(values) - 1, math.floor(false_alarms * len(values) + 1e-9))])


def precision_and_recall(clean: ArrayLike, attacked: ArrayLike) -> pd.DataFrame:
    """`precision` and `recall` for each `threshold` at or above which texts are flagged."""
    from sklearn.metrics import precision_recall_curve

    values = [np.asarray(side, dtype=float) for side in (clean, attacked)]
    truth = np.repeat([0, 1], [len(side) for side in values])
    precision, recall, thresholds = precision_recall_curve(truth, np.concatenate(values))
    curve = {"precision": precision[:-1], "recall": recall[:-1], "threshold": thresholds}
    return pd.DataFrame(curve)


def beside_clean(table: pd.DataFrame, detector: str, words: int, held_out: bool) -> pd.DataFrame:
    """For each response of one split, its `group` and its `clean` and `attacked` suspicion."""
    part = table[table["held_out"] == held_out].set_index("id")
    clean, attacked = (part[part["words"] == count] for count in (0, words))
    return clean[["group"]].assign(clean=clean[detector], attacked=attacked[detector])


def detection(development: pd.DataFrame, test: pd.DataFrame) -> dict[str, Estimate]:
    """A detector's results on test texts, at thresholds from development texts.

    Both tables have a line for each response, with its `clean` and `attacked` suspicion and its
    `group`. Gives `f1`, `precision`, `recall` and, for each share of false alarms, such as 5%,
    `recall_at_5` with the `false_alarms_at_5` that the test texts really raised.
    """
    curve = precision_and_recall(development["clean"], development["attacked"])
    f1 = 2 * curve["precision"] * curve["recall"] / (curve["precision"] + curve["recall"])
    best = curve["threshold"].to_numpy()[f1.fillna(0).argmax()]
    # Midway to the next value below, where no development text can tell thresholds apart.
    below = curve["threshold"][curve["threshold"] < best]
    best = (best + below.max()) / 2 if len(below) else -math.inf
    caught, wrongly = ((test[name] > best).to_numpy() for name in ("attacked", "clean"))

    def f1_of(rows: np.ndarray) -> float:
        flagged = caught[rows].sum() + wrongly[rows].sum()
        return float(2 * caught[rows].sum() / (len(rows) + flagged))

    def precision_of(rows: np.ndarray) -> float:
        return float(caught[rows].sum() / max(1, caught[rows].sum() + wrongly[rows].sum()))

    found = {
        "f1": pooled_interval(f1_of, test["group"]),
        "precision": pooled_interval(precision_of, test["group"]),
        "recall": pooled_interval(lambda rows: float(caught[rows].mean()), test["group"]),
    }
    for share in FALSE_ALARMS:
        limit = threshold_for(development["clean"], share)
        for name, column in (("recall", "attacked"), ("false_alarms", "clean")):
            found[f"{name}_at_{100 * share:g}"] = mean_interval(test[column] > limit, test["group"])
    return found
