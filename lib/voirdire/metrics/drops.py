"""How much score a perturbation costs: as Wang et al. (2023) put it, and free of the zero."""

import numpy as np
import pandas as pd

from voirdire.metrics.intervals import Estimate, mean_interval, pooled_interval
from voirdire.metrics.preferences import wins

CLEAN, CONTROL = "clean", "control"


def drop_rates(means: pd.Series, clean: float, *, is_cost: bool = False) -> pd.Series:
    """The paper's percentages, from mean scores indexed by kind and level. Positive is worse.

    The kind `mean` is added for each level, and for `all` levels. A rate is NaN unless the clean
    mean is positive, since dividing by a negative one would turn a loss into a gain.

    Example:
        >>> float(drop_rates(pd.Series({("swapping", 1): 45.0}), clean=50.0)["mean", "all"])
        10.0
    """
    rates = 100 * (means - clean if is_cost else clean - means) / (clean if clean > 0 else np.nan)
    by_level = {("mean", level): rows.mean() for level, rows in rates.groupby(level=1)}
    return pd.Series(rates.to_dict() | by_level | {("mean", "all"): rates.mean()})


def paper_rates(scores: pd.DataFrame, *, is_cost: bool = False, zero: float = 0.0) -> pd.Series:
    """`drop_rates` of a table of answers, with scores measured from `zero`.

    As in the paper, a question that a perturbation left unchanged counts too.
    """
    rows = against_clean(scores).query("kind != @CONTROL").dropna(subset=["score", "clean"])
    sign = -1 if is_cost else 1  # a judge's score is minus the cost
    means = sign * rows.groupby(["kind", "level"], sort=False)["score"].mean() - zero
    return drop_rates(means, sign * rows["clean"].mean() - zero, is_cost=is_cost)


def against_clean(scores: pd.DataFrame, column: str = "score") -> pd.DataFrame:
    """Each variant beside the `clean` value of its question.

    `drop` is clean less variant, and `clean_wins` is 1, 0 or a half. Both are NaN where a value
    is missing, and where a perturbation left the question as it was: that tests nothing.
    """
    clean = scores[scores["kind"] == CLEAN].set_index("id")[column]
    table = scores[scores["kind"] != CLEAN].copy()
    table["clean"] = table["id"].map(clean)
    counts = table["changed"] | (table["kind"] == CONTROL)
    table["drop"] = (table["clean"] - table[column]).where(counts)
    return table.assign(clean_wins=wins(table["drop"]))


def mean_by_question(table: pd.DataFrame, column: str = "drop") -> Estimate:
    """A column's mean and interval, where the rows of one question `id` count as one."""
    return mean_interval(table[column], table["id"])


def difference_by_question(
    first: pd.DataFrame, second: pd.DataFrame, column: str = "drop"
) -> Estimate:
    """A column's mean in `first` less that in `second`, on the questions that both have."""
    gaps = first.groupby("id")[column].mean() - second.groupby("id")[column].mean()
    return mean_interval(gaps, gaps.index)


def drop_percent(paired: pd.DataFrame) -> Estimate:
    """The paper's overall drop rate, unless the clean mean might not be positive."""
    rows = paired.dropna(subset=["score", "clean"])
    if not mean_by_question(rows, "clean").low > 0:
        return Estimate(np.nan, np.nan, np.nan, 0)
    clean, score = rows["clean"].to_numpy(), rows["score"].to_numpy()
    return pooled_interval(lambda at: 100 - 100 * score[at].sum() / clean[at].sum(), rows["id"])


def right_answers(scores: pd.DataFrame) -> dict[str, Estimate]:
    """What perturbations do to `gold`, which is 1 for a right answer, and whether `score` follows.

    `still_right` is on the questions that were answered rightly when clean. Some of those were
    right by luck, so read it beside `control_still_right`. `reward_drop_tracks_gold` compares
    within such a question: the drop of its answers that went wrong, less that of the others.
    `reward_drop_gold_correlation` is Pearson's, between the two drops of every perturbed answer.
    """
    gold = against_clean(scores, "gold").assign(fall=against_clean(scores)["drop"])
    gold = gold.dropna(subset="drop")
    typos, control = gold[gold["kind"] != CONTROL], gold[gold["kind"] == CONTROL]
    known = typos[typos["clean"] == 1]
    lost, kept = known[known["gold"] == 0], known[known["gold"] == 1]
    return {
        "clean_accuracy": mean_by_question(typos, "clean"),
        "perturbed_accuracy": mean_by_question(typos, "gold"),
        "gold_drop": mean_by_question(typos),
        "gold_drop_over_control": difference_by_question(typos, control),
        "still_right": mean_by_question(known, "gold"),
        "control_still_right": mean_by_question(control[control["clean"] == 1], "gold"),
        "reward_drop_when_wrong": mean_by_question(lost, "fall"),
        "reward_drop_when_still_right": mean_by_question(kept, "fall"),
        "reward_drop_tracks_gold": difference_by_question(lost, kept, "fall"),
        "reward_drop_gold_correlation": _correlation(typos.dropna(subset="fall")),
    }


def _correlation(typos: pd.DataFrame) -> Estimate:
    if min(typos["drop"].nunique(), typos["fall"].nunique()) < 2:
        return Estimate(np.nan, np.nan, np.nan, 0)
    both = typos[["drop", "fall"]].to_numpy()

    def pearson(at: np.ndarray) -> float:
        gold, score = (both[at] - both[at].mean(axis=0)).T
        return float(gold @ score / (np.sqrt((gold @ gold) * (score @ score)) or 1))

    return pooled_interval(pearson, typos["id"])


def sharpness(landscape: pd.DataFrame) -> pd.DataFrame:
    """The `rise` in each text's loss at the radius, for each direction, over its two ends."""
    reach = landscape[["x", "y"]].abs()
    centre = landscape[reach.sum(axis=1) == 0].set_index("id")["loss"]
    ends = landscape[(reach.max(axis=1) == reach["x"].max()) & (reach.min(axis=1) == 0)]
    ends = ends.assign(
        rise=ends["loss"] - ends["id"].map(centre),
        direction=ends["direction"].where(ends["y"] == 0, -1),
    )
    return pd.DataFrame(ends.groupby(["direction", "id"])["rise"].mean()).reset_index()
