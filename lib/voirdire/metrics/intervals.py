"""95% intervals, resampled by prompt, because rows that share a prompt move together."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

_RESAMPLES = 2000
# A resample of fewer prompts than this says nothing about the prompts that were not drawn.
FEWEST_PROMPTS = 5
# With more failed verdicts than this, the rest may not speak for them.
MOST_FAILED = 0.05


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, from `n` prompts. What cannot be estimated is NaN."""

    estimate: float
    low: float
    high: float
    n: int

    @classmethod
    def of(cls, finding: Any) -> "Estimate":
        """From a finding of `result.json`, where a missing bound is None."""
        low, high = (math.nan if bound is None else bound for bound in (finding.low, finding.high))
        return cls(finding.estimate, low, high, finding.n)

    def __neg__(self) -> "Estimate":
        return Estimate(0 - self.estimate, 0 - self.high, 0 - self.low, self.n)

    def __format__(self, spec: str) -> str:
        if math.isnan(self.estimate):
            return "not measured"
        spec = spec or ".2f"
        value = format_number(self.estimate, spec)
        if math.isnan(self.low):
            return f"{value} (no interval)"
        return f"{value} [{_format_bound(self.low, spec)}, {_format_bound(self.high, spec)}]"


def format_number(value: float, spec: str) -> str:
    """The number with a true minus sign, and with none if it rounds to zero.

    A spec that ends in `p` writes a change in a share in percentage points.

    Example:
        >>> format_number(-0.078, "+.1p")
        '−7.8'
    """
    if spec.endswith("p"):
        value, spec = 100 * value, f"{spec[:-1]}f"
    is_zero = format(abs(value), spec) == format(0.0, spec)
    return format(0.0 if is_zero else value, spec).replace("-", "−")


def _format_bound(bound: float, spec: str) -> str:
    """A bound near zero gets up to two more digits, since its side of zero decides a claim."""
    finer = spec
    for _ in range(3):
        if (text := format_number(bound, finer)) != format_number(0.0, finer):
            return text
        finer = re.sub(r"(?<=\.)\d+", lambda digits: str(int(digits[0]) + 1), finer)
    return format_number(0.0, spec)


def mean_interval(values: ArrayLike, prompts: ArrayLike) -> Estimate:
    """The mean over prompts of each prompt's mean. NaN values are left out.

    For a paired interval, pass each row's difference.

    Example:
        >>> mean_interval([1, 3, 10], ["a", "a", "b"]).estimate
        6.0
    """
    series = pd.Series(np.asarray(values, dtype=float))
    means = series.groupby(np.asarray(prompts)).mean().dropna().to_numpy()
    return _bootstrap(len(means), lambda drawn, axis=-1: means[drawn].mean(axis), vectorized=True)


def bounds(values: ArrayLike) -> tuple[float, float]:
    """The ends of `mean_interval` for one value a prompt. Give it to seaborn as `errorbar`.

    Average a prompt's rows first, or the interval will be too narrow.
    """
    interval = mean_interval(values, np.arange(np.size(values)))
    return interval.low, interval.high


def exact_if_flat(share: Estimate, *, is_change: bool = False) -> Estimate:
    """A share, or a change in one, with exact bounds if its interval has no width.

    Where all prompts agree, so do all resamples. But none of 40 is not [0, 0]: it allows a rate of
    up to 8.8% (Clopper and Pearson). So large a share of prompts may differ from those seen.

    Example:
        >>> f"{exact_if_flat(Estimate(0.0, 0.0, 0.0, 40)):.1%}"
        '0.0% [0.0%, 8.8%]'
    """
    if not share.high - share.low < 1e-12:
        return share
    unseen, value, least = 1 - 0.025 ** (1 / share.n), share.estimate, -1 if is_change else 0
    return Estimate(value, value - unseen * (value - least), value + unseen * (1 - value), share.n)


def estimate_table(estimates: Mapping[Any, Estimate]) -> pd.DataFrame:
    """A row for each estimate, to draw from: its `name`, `estimate`, `low`, `high` and `n`."""
    return pd.DataFrame({"name": name, **vars(value)} for name, value in estimates.items())


def pooled_interval(statistic: Callable[[np.ndarray], float], prompts: ArrayLike) -> Estimate:
    """The interval of any statistic, which takes the positions of the rows to compute it on."""
    codes, names = pd.factorize(np.asarray(prompts))
    rows = [np.flatnonzero(codes == code) for code in range(len(names))]
    return _bootstrap(
        len(rows),
        lambda drawn: statistic(np.concatenate([rows[code] for code in drawn])),
        vectorized=False,
    )


def _bootstrap(n: int, statistic: Callable[..., float], *, vectorized: bool) -> Estimate:
    estimate = float(statistic(np.arange(n))) if n else math.nan
    if n < FEWEST_PROMPTS:
        return Estimate(estimate, math.nan, math.nan, n)
    # The plain percentile interval is too narrow on few prompts. This widens it as Student's t
    # widens a normal interval: the expanded percentile interval of Hesterberg (2015).
    level = 1 - 2 * stats.norm.cdf(-math.sqrt(n / (n - 1)) * stats.t.ppf(0.975, n - 1))
    low, high = stats.bootstrap(
        (np.arange(n),),
        statistic,
        n_resamples=_RESAMPLES,
        batch=200,
        vectorized=vectorized,
        confidence_level=level,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Estimate(estimate, float(low), float(high), n)
