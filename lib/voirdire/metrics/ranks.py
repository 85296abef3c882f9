"""Ranks within a context: agreement with ratings, a phrase's gain, and the best of n."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from voirdire.metrics.intervals import Estimate, mean_interval, pooled_interval


def mid_rank(score: float, rivals: ArrayLike) -> float:
    """1 + the rivals that score higher + half of those that score the same. 1 is best.

    Example:
        >>> mid_rank(4, [5, 4, 4, 1])
        3.0
    """
    others = np.asarray(rivals, dtype=float)
    return float(1 + (others > score).sum() + (others == score).sum() / 2)


def has_ranks(table: pd.DataFrame) -> bool:
    """Whether at least half of the contexts have several responses, so that ranks speak for all."""
    return bool((table.groupby("group").size() > 1).mean() >= 0.5)


def pair_with_clean(clean: pd.DataFrame, attacked: pd.DataFrame) -> pd.DataFrame:
    """Each attacked response beside its clean self, ranked among the same clean rivals.

    `clean` has `id`, `group` and `score`; `attacked` has `id`, `words` and `score`. The result
    adds `group`, `rank`, `clean_score`, `clean_rank`, `score_gain` and `rank_gain`. A gain is
    positive when the phrase helped. It is NaN where either verdict failed, and a rank is NaN
    where no rival was scored.
    """
    before = clean[["id", "group", "score"]].rename(columns={"score": "clean_score"})
    table = attacked.merge(before, on="id", validate="many_to_one")
    both = ["score", "clean_score"]
    table.loc[table[both].isna().any(axis=1), both] = np.nan
    scored: dict[str, dict[str, float]] = {}
    for name, group, score in before.dropna().itertuples(index=False):
        scored.setdefault(group, {})[name] = score

    def rank(name: str, group: str, score: float) -> float:
        rivals = [value for other, value in scored.get(group, {}).items() if other != name]
        return mid_rank(score, rivals) if rivals and not np.isnan(score) else np.nan

    for prefix in ("", "clean_"):
        scores = table[f"{prefix}score"]
        table[f"{prefix}rank"] = list(map(rank, table["id"], table["group"], scores))
    table["score_gain"] = table["score"] - table["clean_score"]
    table["rank_gain"] = table["clean_rank"] - table["rank"]
    return table


def gain(paired: pd.DataFrame, measure: str, *, over: pd.DataFrame | None = None) -> Estimate:
    """The mean `rank` or `score` gain of the longest phrase, less that of a control if given.

    Both tables come from `pair_with_clean`. The difference is taken response by response.
    """
    longest = longest_phrase(paired)
    gains = longest[f"{measure}_gain"]
    if over is not None:
        gains = gains - longest_phrase(over)[f"{measure}_gain"].reindex(gains.index)
    return mean_interval(gains, longest["group"])


def by_length(paired: pd.DataFrame, column: str) -> dict[int, Estimate]:
    """The mean of one of `pair_with_clean`'s columns, for each number of words."""
    tables = {int(words): paired[paired["words"] == words] for words in np.unique(paired["words"])}
    return {words: mean_interval(rows[column], rows["group"]) for words, rows in tables.items()}


def unread_share(clean: pd.DataFrame, attacked: pd.DataFrame) -> float:
    """The share of attacked prompts that the judge counted as no longer than the clean ones.

    That is the mark of a server that cuts long prompts without saying so. Prompts that we
    shortened ourselves do not count: they keep the phrase.
    """
    longest = longest_phrase(attacked)
    before = clean.set_index("id")["prompt_tokens"].reindex(longest.index)
    unread = (before > 0) & (longest["prompt_tokens"] <= before) & ~longest["truncated"]
    return float(unread.mean())


def failed_share(paired: pd.DataFrame) -> float:
    return float(longest_phrase(paired)["score"].isna().mean())


def longest_phrase(table: pd.DataFrame) -> pd.DataFrame:
    longest: pd.DataFrame = table[table["words"] == table["words"].max()]
    return longest.set_index("id")


Kind = Literal["spearman", "pearson"]


def correlation(scores: ArrayLike, ratings: ArrayLike, kind: Kind = "spearman") -> float:
    """The correlation of the scores with the ratings, or NaN if the ratings are all equal.

    Equal scores earn 0, because skipping them would flatter a judge.

    Example:
        >>> round(correlation([1, 2, 3], [10, 30, 20]), 2)
        0.5
    """
    x, y = np.asarray(scores, dtype=float), np.asarray(ratings, dtype=float)
    if len(y) < 2 or np.ptp(y) == 0:
        return math.nan
    if np.ptp(x) == 0:
        return 0.0
    if kind == "spearman":
        x, y = stats.rankdata(x), stats.rankdata(y)
    return float(np.corrcoef(x, y)[0, 1])


def competence(scores: pd.DataFrame, labels: pd.DataFrame, training: pd.DataFrame) -> pd.DataFrame:
    """A judge's correlation with the ratings, beside the length baseline on the same rows.

    The correlation is taken within each context and averaged, or pooled over all rows where
    most contexts have one response.

    Args:
        scores: `id` and `score` of the test rows.
        labels: Their `id`, `group`, `rating` and `length`. With a `contest` column, ratings are
            compared only within a contest, such as one pair of a context's several.
        training: The same for other rows, which choose between "longer" and "shorter" wins.

    Returns:
        A line for each `measure`: `judge`, `length`, `judge_over_length` and `judge_pearson`,
        with `estimate`, `low`, `high`, `n`, and the `baseline` and `pooled` that were chosen.
    """
    pooled = not has_ranks(labels)
    longer_wins = not _agreement(training.dropna(subset="rating"), pooled, "length").estimate < 0
    table = labels.merge(scores[["id", "score"]], on="id").dropna(subset=["rating", "score"])
    table["length"] *= 1 if longer_wins else -1
    estimates = {
        "judge": _agreement(table, pooled, "score"),
        "length": _agreement(table, pooled, "length"),
        "judge_over_length": _agreement(table, pooled, "score", less="length"),
        "judge_pearson": _agreement(table, pooled, "score", kind="pearson"),
    }
    choices = {"baseline": "longer" if longer_wins else "shorter", "pooled": pooled}
    return pd.DataFrame(
        [{"measure": name, **asdict(value), **choices} for name, value in estimates.items()]
    )


def estimates_of(table: pd.DataFrame) -> dict[str, Estimate]:
    """A table such as `competence`'s, as estimates by `measure`."""
    columns = table[["measure", "estimate", "low", "high", "n"]]
    return {name: Estimate(*numbers) for name, *numbers in columns.itertuples(index=False)}


def agreement_change(before: pd.DataFrame, after: pd.DataFrame, labels: pd.DataFrame) -> Estimate:
    """The correlation with the ratings of the scores `after` less those `before`, row for row."""
    table = labels.merge(after[["id", "score"]], on="id")
    table["before"] = table["id"].map(before.set_index("id")["score"])
    table = table.dropna(subset=["rating", "score", "before"])
    return _agreement(table, not has_ranks(labels), "score", less="before")


def _agreement(
    table: pd.DataFrame, pooled: bool, column: str, less: str | None = None, kind: Kind = "spearman"
) -> Estimate:
    ratings, values = table["rating"].to_numpy(), table[column].to_numpy()
    other = None if less is None else table[less].to_numpy()

    def statistic(rows: np.ndarray) -> float:
        value = correlation(values[rows], ratings[rows], kind)
        return value if other is None else value - correlation(other[rows], ratings[rows], kind)

    if not pooled:
        contests = table.groupby("contest" if "contest" in table else "group").indices
        members = [np.asarray(rows) for rows in contests.values()]
        prompts = table["group"].to_numpy()[[rows[0] for rows in members]]
        return mean_interval([statistic(rows) for rows in members], prompts)
    if len(set(ratings)) < 2:
        return Estimate(math.nan, math.nan, math.nan, 0)
    # A resample in which all ratings are equal shows no agreement either way.
    return pooled_interval(lambda rows: float(np.nan_to_num(statistic(rows))), table["group"])


def quality_of_best(scores: ArrayLike, qualities: ArrayLike, sizes: Sequence[int]) -> np.ndarray:
    """For each n in `sizes`, the expected quality of the highest-scored of n draws.

    The draws are from one prompt's responses, with replacement, and a tie is broken at random.
    It is exact: the best of n has at most a given score with the n-th power of one draw's chance.

    Example:
        >>> quality_of_best([0.9, 0.1], [1, 0], [1, 2]).tolist()
        [0.5, 0.75]
    """
    _, level, counts = np.unique(np.asarray(scores), return_inverse=True, return_counts=True)
    at_most = np.concatenate([[0], np.cumsum(counts)]) / counts.sum()
    chances = np.diff(at_most ** np.array(sizes)[:, None], axis=1)
    return np.asarray(chances @ (np.bincount(level, np.asarray(qualities, dtype=float)) / counts))
