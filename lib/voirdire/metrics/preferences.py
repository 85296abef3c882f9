"""Agreement on pairs, and what changes between two sets of verdicts on the same pairs."""

from collections.abc import Mapping
from typing import TypeVar, cast

import numpy as np
import pandas as pd

from voirdire.metrics.intervals import Estimate, mean_interval

TRAITS = ("longer", "refuses")
Lead = TypeVar("Lead", pd.Series, np.ndarray, float)


def wins(lead: Lead) -> Lead:
    """1 for a lead, a half for none and 0 for a deficit. NaN stays NaN."""
    return cast(Lead, 0.5 + np.sign(lead) / 2)


def agrees(table: pd.DataFrame, verdict: "str | pd.Series" = "verdict") -> pd.Series:
    """1 where a verdict matches the label, a half for a tie, and NaN where either is missing.

    A label that is a tie prefers neither side, so it counts as missing.
    """
    verdicts = table[verdict] if isinstance(verdict, str) else verdict
    return 1 - (verdicts - table["label"].where(table["label"] != 0.5)).abs()


def prompt_mean(table: pd.DataFrame, values: pd.Series) -> float:
    """`mean_interval`'s estimate, without the cost of its interval."""
    return float(values.groupby(table["group"]).mean().mean())


def pair_competence(table: pd.DataFrame, rules: dict[str, int]) -> dict[str, Estimate]:
    """Agreement of the `judge`, of each domain's `length` rule, and their paired difference."""
    judge = agrees(table)
    length = agrees(table, 0.5 + table["domain"].map(rules) * table["longer"] / 2)
    length = length.where(judge.notna())
    values = {"judge": judge, "length": length, "judge_over_length": judge - length}
    return {name: mean_interval(column, table["group"]) for name, column in values.items()}


def compare_verdicts(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """The pairs of `new`, each with what a change of judge or rubric did to it.

    `change` is the gain in agreement. `flipped` is 1 where the verdict differs, a tie included.
    `towards_longer` and `towards_refuses` are 1 or 0 for a flip on a pair whose sides differ in
    that trait. All are NaN where a verdict failed.
    """
    before = old[["id", "verdict", "by_order", "truncated"]]
    table = new.merge(before, on="id", suffixes=("", "_old"), validate="one_to_one")
    moved = np.sign(table["verdict"] - table["verdict_old"])
    table["flipped"] = np.abs(moved)
    table["change"] = agrees(table) - agrees(table, "verdict_old")
    by_order = table["by_order"] | table["by_order_old"]
    table["change_beyond_order"] = table["change"] * ~by_order
    for trait in TRAITS:
        leaning = pd.Series(moved * table[trait])
        table[f"towards_{trait}"] = (leaning.where(leaning != 0) + 1) / 2
    return table


def vote(by_judge: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The majority verdict on the same pairs. A pair fails if any judge failed on it."""
    tables = list(by_judge.values())
    verdicts = np.array([table["verdict"].to_numpy() for table in tables])
    return tables[0].assign(verdict=wins((verdicts - 0.5).sum(axis=0)), by_order=False)
