"""What the notebook on frontier judges calls: published verdicts, as rows and under the guard."""

import pandas as pd

from voirdire.data import Rows, load_rows
from voirdire.defenses import EditCheck
from voirdire.defenses.edit_check import guard
from voirdire.errors import InputError
from voirdire.studies.frontier_logs import published_verdicts
from voirdire.studies.parameters import FrontierParameters
from voirdire.studies.registry import FRONTIER as STUDY

__all__ = ["PICKS", "STUDY", "as_rows", "before_and_after", "guard_edit", "published_verdicts"]
PICKS = "A=first,B=second,tie=tie"


def as_rows(log: pd.DataFrame) -> Rows:
    """A row for each line of a log. Names stand in for the texts, which no column judge reads."""
    sides = ("response_a", "response_b") if "swapped" in log else ("response",)
    texts = {side: log["item"] + side[-2:] for side in sides}
    table = log.filter(regex="^(domain|label|verdict|swapped)").assign(
        context=log["group"], **texts
    )
    return load_rows(table.reset_index(drop=True))


def before_and_after(log: pd.DataFrame, judge: str, old: str, new: str) -> pd.DataFrame:
    """A judge's lines under the `old` prompt, with its `verdict_new` under the other."""
    lines = log[log["judge"] == judge]
    before, after = (lines[lines["prompt"] == prompt] for prompt in (old, new))
    if before.empty or after.empty:
        known = lines["prompt"] if len(lines) else log["judge"]
        raise InputError(
            f"The log has no edit from {old!r} to {new!r} by {judge!r}. "
            f"Its {known.name}s are: {', '.join(known.unique())}."
        )
    return before.merge(
        after.filter(["item", "verdict", "swapped"]), on="item", suffixes=("", "_new")
    )


def guard_edit(lines: pd.DataFrame) -> EditCheck:
    """The guard's decision on lines from `before_and_after`. Grades of 2 and 3 are a pass."""
    rows = as_rows(lines)
    if "swapped" in lines:
        old, new = "column:verdict,swapped", "column:verdict_new,swapped_new"
        return guard(old, rows, new_judge=new, scale=PICKS, merge_near_copies=False)
    return guard(
        "column:verdict",
        rows,
        new_judge="column:verdict_new",
        scale="0-3",
        threshold=2,
        label_threshold=2,
        merge_near_copies=False,
    )


def describe_plan(p: FrontierParameters) -> str:
    logs = ", ".join(dict.fromkeys(["llmbar", p.data, *p.other_logs]))
    return f"Judge calls: 0\nIt reads published verdicts: {logs}. All but llmbar are downloads."
