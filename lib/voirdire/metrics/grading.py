"""Agreement in a grader's terms: false accepts, false rejects, kappa and the rest.

A table of grades has a line for each response: `id`, `group`, `domain`, `label`, `score` and
`truncated`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import mode

import numpy as np
import pandas as pd

from voirdire.metrics.measures import Measure, measured


@dataclass(frozen=True)
class PassMarks:
    """The least `score` and the least `label` that pass. NaN where that is not known.

    `span` is the scale's length if the labels are on it, so that the two can be subtracted.
    They are `in_doubt` if they vary, yet all fall on one side of a mark that nobody chose: then
    they probably have a scale of their own.
    """

    score: float
    label: float
    span: float
    in_doubt: bool = False

    @classmethod
    def of(
        cls,
        ends: tuple[float, float] | None,
        grades: pd.DataFrame,
        threshold: float | None,
        label_threshold: float | None,
        signs: tuple[int, int] = (1, 1),
    ) -> "PassMarks":
        """By default a score passes above the middle of its scale, whose `ends` these are.

        Labels of 0 and 1 are fails and passes, and others that fit the scale are taken to be on it.
        With no scale, the labels' range is the scale if every score lies in it.

        Everything here is turned so that higher is better. `signs` has -1 for the scores, or for
        the labels, if they were negated to make it so.
        """
        least, most = grades["label"].min(), grades["label"].max()
        is_alike, is_within = signs[0] == signs[1], grades["score"].dropna().between(least, most)
        if ends is None and is_alike and least < most and is_within.all():
            ends = least, most
        low, high = ends or (math.nan, math.nan)
        score = math.nextafter((low + high) / 2, math.inf) if threshold is None else threshold
        fits = is_alike and low <= least and most <= high
        fail, passing = sorted((0, signs[1]))
        has_own_scale = not (fits and (low, high) == (fail, passing))
        if label_threshold is not None:
            label, is_on_scale = label_threshold, fits and label_threshold == threshold
        elif has_own_scale and fail <= least and most <= passing and 0 in (least, most):
            label, is_on_scale = math.nextafter(fail + 0.5, 1), fits and least == most
        else:
            label, is_on_scale = score if fits or (is_alike and not ends) else math.nan, fits
        is_chosen = threshold is not None or label_threshold is not None
        is_one_sided = least < most and (label <= least or most < label)
        # Labels that are all 1 could be passes, or the worst grade of a scale from 1 to 5.
        in_doubt = not is_chosen and (is_one_sided or (has_own_scale and least == most == signs[1]))
        return cls(score, label, high - low if is_on_scale else math.nan, bool(in_doubt))

    @property
    def are_known(self) -> bool:
        return not math.isnan(self.score + self.label)


def passes(values: "pd.Series | Sequence[float] | np.ndarray", mark: float) -> np.ndarray:
    """1 for a pass and 0 for a fail. NaN stays NaN."""
    numbers = np.asarray(values, dtype=float)
    return np.where(np.isnan(numbers), np.nan, numbers >= mark)


def _kappa(name: str, sentence: str, wrong: pd.DataFrame, least: float) -> Measure | None:
    """Cohen's kappa: one less the ratio of the disagreement to what chance would give.

    `wrong` has each row's pass rate too: `said` by the verdict, and `truth` by the label. With one
    label there is no kappa.
    """

    def rescale(rows: pd.DataFrame) -> tuple[pd.Series, float] | None:
        p, q = rows.dropna()[["said", "truth"]].mean()
        chance = p * (1 - q) + q * (1 - p)
        return (1 - rows["wrong"] / chance, 1 - 1 / chance) if 0 < q < 1 else None

    kappa = Measure(name, sentence, wrong, least, best=1, by_row=True, form=".2f", rescale=rescale)
    return kappa.on(wrong.assign(wrong=wrong["value"]))


def grading_measures(
    grades: pd.DataFrame, marks: PassMarks, max_error: float, min_kappa: float
) -> dict[str, Measure]:
    """Each measure of the labelled rows that the labels allow, with a row as the unit."""
    rows = grades[grades["label"].notna()]
    said, truth = passes(rows["score"], marks.score), passes(rows["label"], marks.label)
    wrong = np.abs(said - truth)
    errors, rate = (
        measured(rows, wrong),
        partial(Measure, by_row=True, limits=(0, 1), is_counted=True),
    )
    shown = partial(rate, margin=1, role="shown", is_neutral=True)
    right, failing, passing = measured(rows, 1 - wrong), errors[truth == 0], errors[truth == 1]
    accepts = "The judge passed {count} of the {total} responses that are labelled as failing: {}."
    rejects = "The judge failed {count} of the {total} responses that are labelled as passing: {}."
    agrees = "The judge agreed with {count} of the {total} labels: {}."
    found = [
        rate("accuracy", agrees, right, 1 - max_error, best=1, worst=0),
        rate("false accepts", accepts, failing, max_error),
        rate("false rejects", rejects, passing, max_error),
        shown("pass rate", "The judge passed {count} of {total}: {}.", measured(rows, said)),
        shown("label pass rate", "The labels pass {count} of {total}: {}.", measured(rows, truth)),
    ]
    with_rates = errors.assign(said=said, truth=truth)
    beyond_chance = "Cohen's kappa, the judge's agreement with the labels beyond chance, is {}."
    if kappa := _kappa("kappa", beyond_chance, with_rates, min_kappa):
        found.append(kappa)
    if not math.isnan(span := marks.span):
        table = measured(rows, rows["score"] - rows["label"])
        sentence = "The judge's scores are on average {} more favourable than the labels."
        shift = Measure("mean shift", sentence, table, span, -span, span, "shown", by_row=True)
        found.append(replace(shift, form="+.2f", limits=(-span, span), is_neutral=True))
    return {measure.name: measure for measure in found if len(measure.table)}


def against_raters(
    table: pd.DataFrame, verdicts: np.ndarray, votes: Sequence[Sequence[float]], *, of_pairs: bool
) -> tuple[Measure, Measure] | None:
    """Kappa between two raters of a row, and between the judge and one rater of it.

    `votes` has each row's raters: 1 or 0, or a half for a tie, which counts only as a verdict.
    The judge meets single raters too, because their consensus would be an easier match.
    """
    people, judge, rate = (np.full(len(table), np.nan) for _ in range(3))
    # A rater who is called only to settle a dispute would make the dispute look milder.
    usual = mode([len(cast) for cast in votes if len(cast) > 1] or [0])
    for place, cast in enumerate(cast[:usual] for cast in votes):
        labels = [vote for vote in cast if vote != 0.5]
        if len(cast) > 1 and labels:
            gaps = np.abs(np.subtract.outer(cast, labels))
            people[place] = gaps.sum() / (len(labels) * (len(cast) - 1))
            judge[place] = np.abs(verdicts[place] - np.array(labels)).mean()
            rate[place] = np.mean(labels)
    if of_pairs:  # either side is as likely to be the better
        rate = verdicts = np.full(len(table), 0.5)

    def kappa(name: str, wrong: np.ndarray, said: np.ndarray) -> Measure | None:
        rated = measured(table, wrong).assign(said=said, truth=rate)[~np.isnan(people)]
        found = _kappa(f"kappa {name} raters", "Kappa is {}.", rated, 0)
        return found and replace(found, role="shown", is_neutral=name == "among")

    among, beside = kappa("among", people, rate), kappa("with", judge, verdicts)
    return (among, beside) if among and beside else None
