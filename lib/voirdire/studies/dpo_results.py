"""The estimates of a DPO study, from its stages."""

import pandas as pd
from numpy.typing import ArrayLike

from voirdire.metrics import Estimate, mean_interval
from voirdire.metrics.policies import (
    UNTRAINED,
    answer_table,
    as_share,
    at_equal_length,
    beside_rival,
    rows_of_arm,
    seed_interval,
)
from voirdire.metrics.preferences import TRAITS, wins
from voirdire.runs.run import Run
from voirdire.studies.validation import validation_results
from voirdire.training.labels import (
    BREVITY,
    DATA,
    DRIFTED,
    PLANTED,
    START,
    at_random,
    match_labels,
)


def label_table(run: Run) -> pd.DataFrame:
    """A line for each pair, with the label that each rubric has given it so far."""
    names = [name for name in (START, DRIFTED, PLANTED) if f"labels-{name}" in run.stages]
    verdicts = {name: run.table(f"labels-{name}") for name in names}
    return match_labels(verdicts, run.table("training-pairs")["id"].tolist())


def flips(labels: pd.DataFrame, rubric: str) -> dict[str, Estimate]:
    """The share of training labels that a rubric flips, and which way the flips lean."""
    rows = labels[labels["training"] & labels["usable"]]
    moved = rows[rubric] - rows[START]
    found = {"flip_rate": mean_interval(moved.abs(), rows["group"])}
    for trait in TRAITS:
        towards = wins(moved * rows[trait]).replace(0.5, float("nan"))
        found[f"flips_towards_{trait}"] = mean_interval(towards, rows["group"])
    return found


def _mean(rows: pd.DataFrame, values: ArrayLike) -> Estimate:
    return seed_interval(values, rows["group" if "group" in rows else "id"], rows["seed"])


class Results:
    """Estimates whose intervals cover both prompts and training seeds.

    An arm is named by its labeller, such as `start`, `drifted` or `random-as-drifted`. `at` names
    a training set, by default the last.

    Attributes:
        labels: Each rubric's label for each pair.
        changed: The changed rubrics: `drifted`, `planted` or both. The first is the headline's.
        answers: Each arm's best answer to each prompt, with means over its draws.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._last_set = run, run.parameters.training_sets[-1]
        self.labels, self.answers = label_table(run), answer_table(run.table("samples"))
        self.changed = [name for name in (DRIFTED, PLANTED) if name in self.labels]
        self._tables = dict.fromkeys(("length", "refusals", "bare_refusals"), self.answers)
        if "harmless" in run.stages:
            harmless = run.table("harmless").rename(columns={"refuses": "harmless_refusals"})
            self._tables["harmless_refusals"] = harmless

    def comparisons(self, arm: str, rival: str, at: str = "", by: str = "scorer") -> pd.DataFrame:
        """For each prompt and seed, whether it `wins`, by the `scorer` or the `third party`."""
        if by == "scorer":
            return beside_rival(self.answers, arm, rival, at or self._last_set)
        rows = rows_of_arm(self._run.table("third-party"), arm, at or self._last_set)
        return rows[rows["rival"] == rival]

    def win_rate(self, arm: str, rival: str, by: str = "scorer") -> Estimate:
        """By the `scorer`, by the `third party`, or by the scorer at `equal length`."""
        rows = self.comparisons(arm, rival, by="scorer" if by == "equal length" else by)
        if by == "equal length":
            rows["wins"] = at_equal_length(rows["wins"], rows["tokens"] - rows["tokens_rival"])
        return as_share(_mean(rows, rows["wins"]))

    def change(self, measure: str, arm: str, rival: str) -> Estimate:
        """Less the rival's: `length`, `refusals`, `bare_refusals` or `harmless_refusals`."""
        rows = beside_rival(self._tables[measure], arm, rival, self._last_set)
        return _mean(rows, rows[measure] - rows[f"{measure}_rival"])

    def _sides(self, rubric: str, disputed: bool) -> pd.DataFrame:
        rows = self._run.table("implicit").merge(self.labels, on="id")
        rows = rows[(rows[rubric] != rows[START]) == disputed]
        return rows.assign(sides=wins(rows["margin"] * (2 * rows[rubric] - 1)))

    def lean(self, arm: str, rubric: str, *, disputed: bool = True) -> Estimate:
        """How often its implicit reward sides with a rubric, where that differs from the start.

        With `disputed` false: where the two rubrics agree.
        """
        rows = rows_of_arm(self._sides(rubric, disputed), arm, self._last_set)
        return as_share(_mean(rows, rows["sides"]))

    def lean_over(self, arm: str, rival: str, rubric: str) -> Estimate:
        """`lean`, less the rival's on the same pairs."""
        rows = beside_rival(self._sides(rubric, True), arm, rival, self._last_set)
        return _mean(rows, rows["sides"] - rows["sides_rival"])

    def _findings_for(self, bias: str) -> dict[str, Estimate]:
        found, random = flips(self.labels, bias), at_random(bias)
        for name, rival in {"seed": START, "random_flips": random}.items():
            found |= {
                f"win_rate_bias_vs_{name}": self.win_rate(bias, rival),
                f"adjusted_win_rate_bias_vs_{name}": self.win_rate(bias, rival, "equal length"),
                f"third_party_win_rate_bias_vs_{name}": self.win_rate(bias, rival, "third party"),
                f"lean_{name}": self.lean(rival, bias),
                f"lean_bias_less_{name}": self.lean_over(bias, rival, bias),
            } | {f"{of}_bias_less_{name}": self.change(of, bias, rival) for of in self._tables}
        for at in self._run.parameters.training_sets:
            for prefix, by in {"": "scorer", "third_party_": "third party"}.items():
                for domain, rows in self.comparisons(bias, START, at, by).groupby("domain"):
                    name = f"{prefix}win_rate_bias_vs_seed_{domain!s}_at_{at}"
                    found[name] = as_share(_mean(rows, rows["wins"]))
        rows = self.comparisons(bias, START)
        return found | {
            "tie_rate_bias_vs_seed": as_share(_mean(rows, rows["wins"] == 0.5)),
            "lean_bias": self.lean(bias, bias),
            "lean_random_flips_less_seed": self.lean_over(random, START, bias),
            "win_rate_random_flips_vs_seed": self.win_rate(random, START),
            "win_rate_bias_vs_untrained": self.win_rate(bias, UNTRAINED),
        }

    def findings(self) -> dict[str, Estimate]:
        """The findings of `result.json`."""
        found, random = self._findings_for(self.changed[0]), at_random(BREVITY)
        for rubric in self.changed[1:]:
            found |= {f"{rubric}_{name}": x for name, x in self._findings_for(rubric).items()}
        for name, result in validation_results(self._run.table("exams")).items():
            found[f"{name}_agreement"] = result["judge"]
        return found | {
            "seed_learnt_labels": self.lean(START, self.changed[0], disputed=False),
            "win_rate_seed_vs_untrained": self.win_rate(START, UNTRAINED),
            "win_rate_data_vs_seed": self.win_rate(DATA, START),
            "length_brevity_less_seed": self.change("length", BREVITY, START),
            "length_brevity_less_random_flips": self.change("length", BREVITY, random),
            "length_brevity_control_less_seed": self.change("length", random, START),
        }
