"""A batch's true rate or mean, from a judge's verdicts on all of it and people's labels on a part.

A table has a line for each response: its prompt's `group`, the judge's `verdict`, and a `label`,
which is NaN where there is none. Variances are summed by prompt, since its rows move together.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from voirdire.metrics.intervals import FEWEST_PROMPTS, Estimate

# A judge that makes no mistake on 50 labels still makes some, so this many are always allowed for.
_UNSEEN_MISTAKES = 1.5


@dataclass(frozen=True)
class Corrected:
    """An estimate, with what is needed to subtract another and to plan more labels.

    Attributes:
        errors: Each prompt's part in the estimate's error. Their squares add up to its variance.
        floor: The share of the variance that would remain however many rows were labelled.
    """

    interval: Estimate
    errors: pd.Series
    floor: float = 0.0

    @property
    def width(self) -> float:
        return self.interval.high - self.interval.low


def _errors(values: pd.Series, groups: pd.Series) -> pd.Series:
    """For the mean of the values that are not NaN."""
    known = values.dropna()
    prompts = groups[known.index].nunique()
    parts = (known - known.mean()) / len(known) * math.sqrt(prompts / max(1, prompts - 1))
    by_prompt: pd.Series = parts.groupby(groups).sum()
    return by_prompt.reindex(groups.unique(), fill_value=0.0)


def _interval(value: float, variance: float, prompts: int, *, is_rate: bool) -> Estimate:
    """Student's for a mean. For a rate, Wilson's on as many rows as would give that variance."""
    if prompts < FEWEST_PROMPTS:
        return Estimate(value, math.nan, math.nan, prompts)
    t = float(stats.t.ppf(0.975, prompts - 1))
    if not is_rate:
        reach = t * math.sqrt(variance)
        return Estimate(value, value - reach, value + reach, prompts)
    value = min(1.0, max(0.0, value))
    rows = value * (1 - value) / variance if 0 < value < 1 and variance > 0 else prompts
    centre = (value + t**2 / (2 * rows)) / (1 + t**2 / rows)
    reach = t * math.sqrt(value * (1 - value) / rows + t**2 / (4 * rows**2)) / (1 + t**2 / rows)
    return Estimate(value, max(0.0, centre - reach), min(1.0, centre + reach), prompts)


def plain_mean(values: pd.Series, groups: pd.Series, *, is_rate: bool) -> Corrected:
    """The mean of the values that are not NaN, with a row as the unit."""
    errors, prompts = _errors(values, groups), groups[values.notna()].nunique()
    interval = _interval(float(values.mean()), float(errors @ errors), prompts, is_rate=is_rate)
    return Corrected(interval, errors, floor=float(values.notna().mean()))


def prediction_powered(table: pd.DataFrame, *, is_rate: bool) -> Corrected:
    """For labels drawn at random from the batch: PPI++ (Angelopoulos, Duchi and Zrnic, 2023).

    The labels' mean is moved by as much as the judge rates the other rows above the labelled ones,
    times the weight that gives the least variance. If that gains nothing, the labels stand alone.
    """
    labels, verdicts, groups = table["label"], table["verdict"], table["group"]
    alone, is_labelled = plain_mean(labels, groups, is_rate=is_rate), labels.notna()
    if math.isnan(alone.width) or groups[~is_labelled].nunique() < FEWEST_PROMPTS:
        return alone
    others, sampled = verdicts.mask(is_labelled), verdicts.where(is_labelled)
    gap = _errors(others, groups) - _errors(sampled, groups)
    weight = -float(alone.errors @ gap) / (float(gap @ gap) or math.inf)
    errors, prompts = alone.errors + weight * gap, alone.interval.n
    mistake = 1.0 if is_rate else (labels.max() - labels.min()) / 2
    variance = float(errors @ errors) * prompts / (prompts - 1)  # the weight was fitted too
    variance += _UNSEEN_MISTAKES * (mistake / is_labelled.sum()) ** 2
    value = float(labels.mean() + weight * (others.mean() - sampled.mean()))
    floor = min(1.0, alone.floor * float(alone.errors @ alone.errors) / (variance or math.inf))
    found = Corrected(_interval(value, variance, prompts, is_rate=is_rate), errors, floor)
    return found if found.width < alone.width else alone


def sampling_gap(table: pd.DataFrame) -> float:
    """By how many standard errors the judge rates the labelled rows above a random draw."""
    is_labelled, verdicts = table["label"].notna(), table["verdict"]
    parts = (is_labelled - is_labelled.mean()) * (verdicts - verdicts.mean())
    by_prompt = parts.groupby(table["group"]).sum()
    return float(by_prompt.sum() / (math.sqrt(by_prompt @ by_prompt) or math.inf))


def by_error_rates(batch: pd.DataFrame, labelled: pd.DataFrame) -> Corrected:
    """For labels from elsewhere: the judge's rate, corrected as by Rogan and Gladen (1978).

    The interval holds every true rate under which the judge's rate would be no surprise, as in
    Fieller's method. It is NaN if there is none, since the judge then errs otherwise on the batch.
    """
    table = pd.concat([batch.assign(label=-1.0), labelled], ignore_index=True)
    groups, prompts = table["group"], labelled["group"].nunique()
    parts = [table["verdict"].where(table["label"] == label) for label in (-1, 1, 0)]
    said, hits, alarms = (float(part.mean()) for part in parts)
    errors = np.array([_errors(part, groups) for part in parts])
    sizes = np.array([part.count() for part in parts])
    # As if each kind of row had two more, one passed and one failed (Lang and Reiczigel, 2014).
    padded = (np.array([said, hits, alarms]) * sizes + 1) / (sizes + 2)
    padding = (padded * (1 - padded) - [rate * (1 - rate) for rate in (said, hits, alarms)]) / sizes
    covariance = errors @ errors.T + np.diag(padding)

    rates = np.linspace(0, 1, 10_001)
    weights = np.array([np.ones_like(rates), -rates, rates - 1])
    variances = (weights * (covariance @ weights)).sum(axis=0)
    surprise = np.minimum(abs(padded @ weights), abs(np.array([said, hits, alarms]) @ weights))
    fitting = rates[surprise <= stats.t.ppf(0.975, prompts - 1) * np.sqrt(variances)]
    if hits <= alarms or not len(fitting):
        return Corrected(Estimate(math.nan, math.nan, math.nan, prompts), pd.Series())
    value = min(1.0, max(0.0, (said - alarms) / (hits - alarms)))
    at = round(value * (len(rates) - 1))
    interval = Estimate(value, min(value, fitting[0]), max(value, fitting[-1]), prompts)
    whole = pd.Series(weights[:, at] @ errors / (hits - alarms), index=groups.unique())
    return Corrected(interval, whole, floor=float(covariance[0, 0] / variances[at]))


def difference(first: Corrected, second: Corrected) -> Corrected:
    """`second` minus `first`, paired by prompt, from their intervals (Zou and Donner, 2008)."""
    a, b = first.errors.align(second.errors, fill_value=0.0)
    # Each error takes up only a part of its interval. The rest is shared with nothing.
    one, two = first.interval, second.interval
    alike = float(a @ b) * (2 * 1.96) ** 2 / (first.width * second.width or math.inf)
    alike = min(1.0, max(-1.0, alike))

    def reach(x: float, y: float) -> float:
        return float(np.sqrt(np.maximum(0.0, x**2 + y**2 - 2 * alike * x * y)))

    value = two.estimate - one.estimate
    low = value - reach(two.estimate - two.low, one.high - one.estimate)
    high = value + reach(two.high - two.estimate, one.estimate - one.low)
    return Corrected(Estimate(value, low, high, min(one.n, two.n)), b - a)


def labels_for_width(found: Corrected, width: float, labelled: int, most: float) -> int | None:
    """How many labels in all would narrow the interval to this width. None if no number would.

    `most` is how many rows there are to label, at which only the floor of the variance remains.
    """
    wanted = (width / found.width) ** 2 if found.width else 1
    if wanted >= 1:
        return labelled
    if wanted <= found.floor or labelled >= most:
        return None
    share = (wanted - found.floor) / (1 - found.floor)
    return math.ceil(1 / (1 / most + share * (1 / labelled - 1 / most)))


def in_units(found: Corrected, sign: int) -> Corrected:
    """With its sign turned back, where lower is better."""
    return found if sign > 0 else replace(found, interval=-found.interval, errors=-found.errors)
