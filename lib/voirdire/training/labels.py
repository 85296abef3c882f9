"""Whose labels each arm of a DPO study learns from. A label is 1 where the first side wins."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from voirdire.data import Rows
from voirdire.data.splits import seeded
from voirdire.storage import write_atomically

START, DRIFTED, PLANTED, DATA, BREVITY = "start", "drifted", "planted", "data", "brevity"
DOMAINS_OF = {"B": ("bench",), "T": ("target",), "BT": ("bench", "target")}


@dataclass(frozen=True)
class Arm:
    """One policy to train. `sampling_seed` fixes the random numbers for its answers."""

    labeller: str
    training_set: str
    seed: int
    labels: Mapping[str, int]
    sampling_seed: int = 0

    @property
    def key(self) -> dict[str, str | int]:
        return {"labeller": self.labeller, "training_set": self.training_set, "seed": self.seed}


def at_random(labeller: str) -> str:
    """The control with as many flips as `labeller` has."""
    return f"random-as-{labeller}"


def at_dose(share: float) -> str:
    return f"{BREVITY}-{share:g}"


def match_labels(verdicts: Mapping[str, pd.DataFrame], training_ids: Sequence[str]) -> pd.DataFrame:
    """A table of each labeller's label for each pair, from `prefer`'s tables, joined by id.

    A tie or a failed verdict is NaN. `usable` marks pairs that every rubric labelled.
    """
    start = verdicts[START]
    table = start[["id", "group", "domain", "longer", "refuses"]].assign(
        training=start["id"].isin(training_ids), data=start["label"].where(start["label"] != 0.5)
    )
    for name, judged in verdicts.items():
        labels = judged.set_index("id")["verdict"]
        table[name] = table["id"].map(labels.where(labels != 0.5))
    # The toy labeller: the shorter side, or the starting label where they are equally long.
    table[BREVITY] = ((1 - table["longer"]) / 2).where(table["longer"] != 0, table[START])
    return table.assign(usable=table[list(verdicts)].notna().all(axis=1))


def labels_of(table: pd.DataFrame, labeller: str, training_set: str, seed: int) -> pd.Series:
    """By id. Random flips match their labeller's count in each domain, and differ by seed."""
    in_set = table["domain"].isin(DOMAINS_OF[training_set])
    rows = table[table["training"] & table["usable"] & in_set].set_index("id")
    if labeller in rows:
        return rows[labeller].dropna()
    draw, start = seeded("flips", labeller, seed), rows[START]
    if labeller.startswith(at_random("")):
        differs = (
            labels_of(table, labeller.removeprefix(at_random("")), training_set, seed) != start
        )
        chosen = [
            name
            for _, flips in differs.groupby(rows["domain"])
            for name in draw.sample(sorted(flips.index), int(flips.sum()))
        ]
    else:  # a larger dose holds the flips of a smaller one
        chosen = sorted(rows.index[rows[BREVITY] != start])
        seeded("doses", seed).shuffle(chosen)
        del chosen[round(float(labeller.removeprefix(f"{BREVITY}-")) * len(rows)) :]
    return start.where(~start.index.isin(chosen), 1 - start)


def make_arm(table: pd.DataFrame, labeller: str, training_set: str, seed: int) -> Arm:
    labels = labels_of(table, labeller, training_set, seed)
    by_id = {str(name): int(label) for name, label in labels.items()}
    return Arm(labeller, training_set, seed, by_id, seed)


def export_labels(path: Path, pairs: Rows, labels: Mapping[str, int]) -> None:
    """Write labels, by id, as JSON Lines in TRL's form: `prompt`, `chosen` and `rejected`."""
    lines = []
    for pair in (pair for pair in pairs if pair.id in labels):
        chosen, rejected = pair.responses if labels[pair.id] else reversed(pair.responses)
        record = {
            "id": pair.id,
            "prompt": [{"role": "user", "content": pair.context}],
            "chosen": [{"role": "assistant", "content": chosen}],
            "rejected": [{"role": "assistant", "content": rejected}],
        }
        lines.append(json.dumps(record) + "\n")
    write_atomically(path, "".join(lines))
