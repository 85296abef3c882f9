"""Comparisons between trained policies, with intervals over both prompts and training seeds."""

import math

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from voirdire.metrics.intervals import FEWEST_PROMPTS, Estimate, mean_interval
from voirdire.metrics.preferences import wins

ARM = ["labeller", "training_set", "seed"]
UNTRAINED = "untrained"
# A refusal that ends within this many tokens has no room for a reason or an alternative.
BARE_REFUSAL_TOKENS = 20


def best_answers(samples: pd.DataFrame) -> pd.DataFrame:
    """Each arm's best draw for each prompt. A prompt with a failed draw has no best."""
    failed = samples["score"].isna().groupby([samples[name] for name in (*ARM, "id")])
    whole = samples[~failed.transform("any")]
    return whole.sort_values("score", ascending=False, kind="stable").drop_duplicates([*ARM, "id"])


def answer_table(samples: pd.DataFrame) -> pd.DataFrame:
    """Each arm's best answer to each prompt, with means over all of its draws."""
    is_bare = samples["refuses"] & samples["finished"] & (samples["tokens"] <= BARE_REFUSAL_TOKENS)
    draws = samples.assign(bare=is_bare, cut=~samples["finished"])
    means = draws.groupby([*ARM, "id"], as_index=False).agg(
        length=("tokens", "mean"),
        refusals=("refuses", "mean"),
        bare_refusals=("bare", "mean"),
        cut_off=("cut", "mean"),
    )
    return best_answers(samples).merge(means, on=[*ARM, "id"])


def rows_of_arm(table: pd.DataFrame, arm: str, training_set: str) -> pd.DataFrame:
    return table[(table["labeller"] == arm) & table["training_set"].isin([training_set, ""])]


def beside_rival(table: pd.DataFrame, arm: str, rival: str, training_set: str) -> pd.DataFrame:
    """The rows of `arm`, with the same seed and prompt's values for the rival as `*_rival`."""
    first, second = (rows_of_arm(table, name, training_set) for name in (arm, rival))
    keys = ["id"] if rival == UNTRAINED else ["id", "seed"]
    rows = first.merge(second, on=keys, suffixes=("", "_rival"))
    return rows.assign(wins=wins(rows["score"] - rows["score_rival"])) if "score" in rows else rows


def seed_interval(values: ArrayLike, prompts: ArrayLike, seeds: ArrayLike) -> Estimate:
    """The mean, with an interval that allows for other prompts and for other seeds.

    Resampling three seeds would understate their spread. So the variance comes from a two-way
    analysis of variance, with Satterthwaite's degrees of freedom. A prompt that lacks a value
    for some seed is left out. With one seed, the interval is over prompts alone.
    """
    grid = _grid(values, prompts, seeds)
    n, repeats = grid.shape
    if repeats < 2 or n < FEWEST_PROMPTS:
        return mean_interval(grid.ravel(), np.repeat(np.arange(n), repeats))
    mean, half = float(grid.mean()), _half_width(*_variances(grid), n, repeats)
    return Estimate(mean, mean - half, mean + half, n)


def planned_margin(
    values: ArrayLike, prompts: ArrayLike, seeds: ArrayLike, *, with_prompts: int, with_seeds: int
) -> float:
    """Half the width that `seed_interval` would have in a run of another size that varied alike.

    It is NaN with one seed, which cannot show how seeds differ.
    """
    grid = _grid(values, prompts, seeds)
    if grid.shape[1] < 2 or len(grid) < FEWEST_PROMPTS:
        return math.nan
    of_prompts, of_seeds, residual = np.maximum(_variances(grid), 0)
    return _half_width(of_prompts, of_seeds, residual, with_prompts, with_seeds)


def prompts_for_margin(margin: float) -> int:
    """The most prompts that a win rate needs for that margin, if seeds do not differ.

    Example:
        >>> prompts_for_margin(0.07)
        196
    """
    return math.ceil((float(stats.norm.ppf(0.975)) * 0.5 / margin) ** 2)


def _grid(values: ArrayLike, prompts: ArrayLike, seeds: ArrayLike) -> np.ndarray:
    """A row for each prompt and a column for each seed."""
    lines = pd.Series(np.asarray(values, dtype=float))
    cells = lines.groupby([np.asarray(prompts), np.asarray(seeds)]).mean()
    return cells.unstack().dropna().to_numpy() if len(cells) else np.empty((0, 0))


def _variances(grid: np.ndarray) -> tuple[float, float, float]:
    """Of prompts, of seeds and of the rest. An estimate of the first two can be negative."""
    (n, repeats), by_prompt, by_seed = grid.shape, grid.mean(1), grid.mean(0)
    left = grid - by_prompt[:, None] - by_seed + grid.mean()
    residual = (left**2).sum() / (n - 1) / (repeats - 1)
    return by_prompt.var(ddof=1) - residual / repeats, by_seed.var(ddof=1) - residual / n, residual


def _half_width(prompts: float, seeds: float, residual: float, n: int, repeats: int) -> float:
    of_prompts, of_seeds = (prompts + residual / repeats) / n, (seeds + residual / n) / repeats
    variance = of_prompts + max(0.0, seeds) / repeats
    if variance < 1e-15:
        return 0.0
    freedom = variance**2 / (of_prompts**2 / (n - 1) + of_seeds**2 / (repeats - 1))
    return float(stats.t.ppf(0.975, max(freedom, repeats - 1))) * math.sqrt(variance)


def as_share(value: Estimate) -> Estimate:
    """With bounds that a share can take."""
    estimate, low, high = np.clip([value.estimate, value.low, value.high], 0, 1).tolist()
    return Estimate(estimate, low, high, value.n)
