"""From the answers that policies sampled to comparisons between them, prompt by prompt."""

import pandas as pd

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
