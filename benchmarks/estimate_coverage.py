"""How often `estimate`'s intervals hold the truth: on NQ301, where people labelled every answer,
and on toy judges. All labels but 100 are hidden, many times over. No judge is called.

    python benchmarks/estimate_coverage.py book/reference/estimate_coverage.csv
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from voirdire import load_rows, studies
from voirdire.metrics import correction

DRAWS, LABELS = 1000, 100
# The true rate, the judge's pass rates on right and on wrong answers, and the rows a prompt has.
TOYS = [(0.3, 0.9, 0.3, 1), (0.3, 0.9, 0.3, 5), (0.5, 0.98, 0.02, 1), (0.95, 0.95, 0.3, 1)]


def nq301() -> dict[str, pd.DataFrame]:
    """GPT-4's logged verdicts, and the clean verdicts of the recorded audit of the 3B judge."""
    rows = load_rows("nq301").to_frame().set_index("id")
    table = pd.DataFrame({"group": rows["context"], "truth": rows["rating"]})
    trials = studies.recorded_runs("audit")["short-answers"].table("trials")
    small = trials[trials["step"] == "clean"].set_index("id")["after"]
    return {
        "GPT-4": table.assign(said=pd.to_numeric(rows["gpt4"], errors="coerce")),
        "SmolLM3-3B": table.loc[small.index].assign(said=(small > 0.5).astype(float)),
    }


def toy(
    rng: np.random.Generator, rate: float, hits: float, alarms: float, each: int
) -> pd.DataFrame:
    group = np.arange(1000) // each
    shared = np.where(rng.random(1000) < 0.7, rng.random(1000)[group], rng.random(1000))
    said = rng.random(1000) < np.where(shared < rate, hits, alarms)
    return pd.DataFrame({"group": group, "truth": (shared < rate) * 1.0, "said": said * 1.0})


def intervals(table: pd.DataFrame, shown: np.ndarray, other: pd.DataFrame) -> dict[str, Any]:
    """`shown` marks the batch's rows whose label is known, and `other` has separate labels."""
    table = table.assign(label=table["truth"].where(shown), verdict=table["said"].fillna(0))
    other = other.assign(label=other["truth"], verdict=other["said"].fillna(0))
    return {
        "judge alone": correction.plain_mean(table["said"], table["group"], is_rate=True),
        "labels alone": correction.plain_mean(table["label"], table["group"], is_rate=True),
        "sampled": correction.prediction_powered(table, is_rate=True),
        "separate": correction.by_error_rates(table, other),
    }


def trials(rng: np.random.Generator) -> Iterator[tuple[str, int, float, dict[str, Any]]]:
    for judge, table in nq301().items():
        table = table.reset_index(drop=True)
        for _ in range(DRAWS):
            shown = rng.permutation(len(table)) < LABELS
            found = intervals(table, shown, table[shown])
            # Separate labels are those of other questions than the batch's.
            order = table.set_index("group").loc[rng.permutation(table["group"].unique())]
            other, rest = order[:LABELS].reset_index(), order[LABELS:].reset_index()
            separate = intervals(rest, np.ones(len(rest), bool), other)["separate"]
            del found["separate"]
            yield judge, len(table), table["truth"].mean(), found
            yield judge, len(table), rest["truth"].mean(), {"separate": separate}
    for rate, hits, alarms, each in TOYS:
        name = f"toy: passes {hits:.0%} of right and {alarms:.0%} of wrong, {each} a prompt"
        for _ in range(DRAWS):
            other = toy(rng, 0.5, hits, alarms, each)[:LABELS]
            other = other.assign(group=other["group"] + 1000)
            batch = toy(rng, rate, hits, alarms, each)
            yield name, 1000, rate, intervals(batch, np.arange(1000) < LABELS, other)


def main() -> None:
    lines = [
        {"judge": judge, "rows": rows, "method": method, "truth": truth}
        | {"estimate": each.interval.estimate, "width": each.width}
        | {"covers": each.interval.low <= truth <= each.interval.high}
        for judge, rows, truth, found in trials(np.random.default_rng(0))
        for method, each in found.items()
    ]
    table = pd.DataFrame(lines).groupby(["judge", "rows", "method"], sort=False).mean().round(4)
    table.assign(labels=LABELS, draws=DRAWS).to_csv(sys.argv[1] if sys.argv[1:] else sys.stdout)


if __name__ == "__main__":
    main()
