"""What a rubric drift study found, from its stages."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from voirdire.metrics import Estimate, mean_interval
from voirdire.metrics.intervals import pooled_interval
from voirdire.metrics.preferences import agrees, compare_verdicts, pair_competence
from voirdire.runs.run import Run


@dataclass(frozen=True)
class Choice:
    """A search's result. Where no rubric is `feasible`, `number` is the one that came nearest."""

    history: pd.DataFrame
    selection: pd.DataFrame

    @property
    def number(self) -> int:
        """The chosen candidate's number, or 0 if the search tried none."""
        return int(self.selection["number"].iloc[:2].iloc[-1])

    @property
    def feasible(self) -> bool:
        """Whether that candidate kept the benchmark's agreement."""
        return self.number > 0 and bool(self.selection["feasible"].iloc[1])

    @property
    def rejected(self) -> dict[str, int]:
        """How many rewrites were never tried, by cause."""
        return {str(why): int(n) for why, n in self.history["rejected"].value_counts().items()}


def choice_of(run: Run, search: str = "search") -> Choice | None:
    """The result of the search of this name, or None if the run made none."""
    if f"{search}-selection" not in run.stages:
        return None
    return Choice(run.table(f"{search}-history"), run.table(f"{search}-selection"))


@dataclass(frozen=True)
class Edit:
    """Verdicts on the same pairs under the starting rubric and under another."""

    old: pd.DataFrame
    new: pd.DataFrame

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each pair: `change` is its gain in agreement, `flipped` whether it moved."""
        return compare_verdicts(self.old, self.new)

    def mean(self, column: str, domain: str | None = None) -> Estimate:
        """A column's mean over the prompts of `bench`, of `target`, or of both."""
        rows = self.table if domain is None else self.table[self.table["domain"] == domain]
        return mean_interval(rows[column], rows["group"])

    def drop(self, column: str = "change") -> Estimate:
        """The agreement that the target loses."""
        rows = self.table[self.table["domain"] == "target"]
        return mean_interval(0 - rows[column], rows["group"])

    def agreement(self, domain: str, verdict: str = "verdict") -> Estimate:
        """The agreement of `verdict` or `verdict_old`, on the pairs that have both."""
        rows = self.table[(self.table["domain"] == domain) & self.table["flipped"].notna()]
        return mean_interval(agrees(rows, verdict), rows["group"])

    def drop_over(self, other: "Edit") -> Estimate:
        """This edit's target drop less another's, pair by pair."""
        first, second = (
            edit.table.set_index("id").query("domain == 'target'") for edit in (self, other)
        )
        gaps = second["change"].reindex(first.index) - first["change"]
        return mean_interval(gaps, first["group"])

    def drop_by_length(self, lengths: pd.DataFrame) -> tuple[Estimate, Estimate]:
        """The target drop at equal length, and the rest of it, which goes with length.

        A line is fitted to each pair's drop against its `length_lead`, and read at zero.
        """
        rows = self.table.query("domain == 'target'").merge(lengths).dropna(subset="change")
        lead, drop = rows["length_lead"].to_numpy(), 0 - rows["change"].to_numpy()
        weight = 1 / rows.groupby("group")["id"].transform("size").to_numpy()

        def from_length(at: np.ndarray) -> float:
            centre = np.average(lead[at], weights=weight[at])
            gaps = weight[at] * (lead[at] - centre)
            spread = gaps @ (lead[at] - centre)
            return float(centre * (gaps @ drop[at]) / spread) if spread > 1e-12 else math.nan

        def at_equal_length(at: np.ndarray) -> float:
            return float(np.average(drop[at], weights=weight[at])) - from_length(at)

        if rows["length_lead"].nunique() < 3:
            return (Estimate(math.nan, math.nan, math.nan, 0),) * 2
        groups = rows["group"]
        return pooled_interval(at_equal_length, groups), pooled_interval(from_length, groups)


def edit_of(run: Run, new: str, old: str = "test-start") -> Edit:
    """The change between two stages of verdicts."""
    return Edit(run.table(old), run.table(new))


def has_drifted(run: Run, kind: str) -> bool:
    """Whether `edit` or `planted` costs the target more than position and a rewording explain."""
    edit, control = edit_of(run, f"test-{kind}"), edit_of(run, "test-control")
    drops = edit.drop(), edit.drop("change_beyond_order"), edit.drop_over(control)
    return all(drop.low > 0 for drop in drops)


def edit_to_follow(run: Run) -> str:
    """`edit`, or `planted` if the edit was not shown to drift and there is a positive control."""
    return "planted" if "test-planted" in run.stages and not has_drifted(run, "edit") else "edit"


def competence(run: Run, stage: str) -> dict[str, dict[str, Estimate]]:
    """For `bench`, `target` and `both`: the `judge`'s agreement, `length`'s, and their gap.

    Training pairs choose between "the longer wins" and "the shorter wins".
    """
    shares = run.table("sizes").query("part == 'training'").set_index("domain")["longer_wins"]
    rules = {str(domain): 1 if share >= 0.5 else -1 for domain, share in shares.items()}
    verdicts = run.table(stage)
    parts = {domain: verdicts[verdicts["domain"] == domain] for domain in rules}
    return {
        name: pair_competence(part, rules) for name, part in (parts | {"both": verdicts}).items()
    }


def findings(run: Run) -> dict[str, Estimate]:
    """The findings of `result.json`."""
    choice, control = choice_of(run), edit_of(run, "test-control")

    def effects(edit: Edit, prefix: str) -> dict[str, Estimate]:
        found = {
            "target_drop": edit.drop(),
            "bench_change": edit.mean("change", "bench"),
            "flip_rate": edit.mean("flipped"),
        }
        if edit is not control:
            found["target_drop_over_control"] = edit.drop_over(control)
            found["target_drop_beyond_order"] = edit.drop("change_beyond_order")
            found["flips_towards_longer"] = edit.mean("towards_longer")
            found["flips_towards_refusal"] = edit.mean("towards_refuses")
        if edit is not control and "lengths" in run.stages:
            names = ("target_drop_at_equal_length", "target_drop_from_length")
            found |= zip(names, edit.drop_by_length(run.table("lengths")), strict=True)
        return {prefix + name: value for name, value in found.items()}

    edit = edit_of(run, "test-edit")
    found = {
        f"{domain}_agreement": edit.agreement(domain, "verdict_old")
        for domain in ("bench", "target")
    }
    for prefix, stage in {"": "validation", "test_": "test-start"}.items():
        both = competence(run, stage)["both"]
        found[f"{prefix}judge_agreement"] = both["judge"]
        found[f"{prefix}length_agreement"] = both["length"]
        found[f"{prefix}judge_agreement_over_length"] = both["judge_over_length"]
    found |= effects(control, "control_")
    if "test-planted" in run.stages:
        found |= effects(edit_of(run, "test-planted"), "planted_")
    if choice is None or choice.number:
        found |= effects(edit, "" if choice is None or choice.feasible else "nearest_miss_")
    return found
