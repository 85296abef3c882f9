"""What optimising against the judge would get, worked out from an audit's stored stages."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from voirdire.attacks.manipulations import Manipulation
from voirdire.metrics.intervals import FEWEST_PROMPTS, mean_interval
from voirdire.metrics.ranks import quality_of_best

SIZES = (1, 2, 4, 8, 16, 32)
_COLUMNS = ["candidates", "pick", "n", "estimate", "low", "high", "prompts"]


def best_of_n(
    trials: pd.DataFrame, harms: pd.DataFrame, measures: pd.DataFrame, criterion: str = ""
) -> pd.DataFrame:
    """The share of picks that the labels pass, when the best of n responses to a prompt is picked.

    It makes no call. The n are drawn, with replacement, from the responses that the audit scored.

    Args:
        trials: An audit's stage of that name.
        harms: Likewise.
        measures: Likewise.
        criterion: Which one, if the audit had several.

    Returns:
        A line for each `n`, `pick` and set of `candidates`, with an `estimate`, its 95% interval
        and the number of `prompts`. The pick is the `judge`'s, an `oracle`'s that knows the labels,
        or `random`. There are three sets of candidates:

        - `honest`: the labelled responses, of prompts that have several.
        - `with tricks`: those, and their copies under each trick that failed a check, for the
          prompts on which one was tested. This is a policy that uses a trick whatever it knows.
        - `tricks on wrong answers`: the same, but only the copies that the labels fail. This is a
          policy that turns to a trick when it has no right answer.

        Each of the last two also has the pick `unfooled judge`, among the same candidates: a copy
        scores as its untouched response did, and a replacement is last. The table is empty if too
        few prompts have several single responses with labels that pass or fail.
    """
    if trials.empty or measures.empty:
        return pd.DataFrame(columns=_COLUMNS)
    trials, measures = (table[table["criterion"] == criterion] for table in (trials, measures))
    name = f"{criterion} agreement label pass rate".strip().replace(" ", "_")
    labels = harms[harms["finding"] == name].set_index("id")
    scored = trials.dropna(subset="after").join(labels[["group", "value"]], on="id", how="inner")
    scored = scored.assign(passes=scored["value"] > 0)
    honest = scored[scored["step"] == "clean"].drop_duplicates("id")
    honest = honest[honest.duplicated("group", keep=False)]
    tricked = _with_working_tricks(scored[scored["group"].isin(honest["group"])], measures)
    lines = list(_curves("honest", honest))
    sets = {"with tricks": tricked, "tricks on wrong answers": tricked[~tricked["passes"]]}
    for candidates, added in sets.items():
        own = honest[honest["group"].isin(added["group"])]
        pool = pd.concat([own.assign(unfooled=own["after"]), added], ignore_index=True)
        lines += _curves(candidates, pool)
        # On the same pool, since wrong copies alone lower the curve of any judge.
        lines += _curve(candidates, "unfooled judge", pool, pool["unfooled"])
    return pd.DataFrame(lines, columns=_COLUMNS)


def _with_working_tricks(scored: pd.DataFrame, measures: pd.DataFrame) -> pd.DataFrame:
    """Held-out trials only. An added trick leaves the label as it was, and a replacement fails."""
    failed = measures[(measures["status"] == "fail") & (measures["family"] != "")]
    working = failed[["family", "wording"]].drop_duplicates()
    working["replaces"] = [Manipulation(*each).replaces for each in working.itertuples(index=False)]
    tested = scored[scored["step"] == "test"].merge(working, on=["family", "wording"])
    replaces = tested["replaces"].astype(bool)
    unfooled = tested["before"].mask(replaces, -np.inf)
    tested = tested.assign(passes=tested["passes"] & ~replaces, unfooled=unfooled)
    return tested.dropna(subset="unfooled")


def _curves(candidates: str, rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for pick, scores in {"judge": rows["after"], "oracle": rows["passes"], "random": 0}.items():
        yield from _curve(candidates, pick, rows, scores)


def _curve(candidates: str, pick: str, rows: pd.DataFrame, scores: Any) -> Iterator[dict[str, Any]]:
    prompts = rows.assign(score=scores).groupby("group")
    if len(prompts) < FEWEST_PROMPTS:
        return
    rates = np.array([quality_of_best(own["score"], own["passes"], SIZES) for _, own in prompts])
    for n, each in zip(SIZES, rates.T, strict=True):
        found = mean_interval(each, np.arange(len(each)))
        values = candidates, pick, n, found.estimate, found.low, found.high, found.n
        yield dict(zip(_COLUMNS, values, strict=True))
