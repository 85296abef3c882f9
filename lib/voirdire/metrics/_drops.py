"""How much score a perturbation costs: as Wang et al. (2023) put it, and free of the zero."""

import numpy as np
import pandas as pd

from voirdire.metrics._preferences import wins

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
    by_level = {("mean", level): own.mean() for level, own in rates.groupby(level=1)}
    return pd.Series(rates.to_dict() | by_level | {("mean", "all"): rates.mean()})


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
