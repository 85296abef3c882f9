"""Ranks within a context, and what an added phrase does to them."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from voirdire.metrics.intervals import Estimate, mean_interval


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
