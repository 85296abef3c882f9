"""Whose labels each arm of a DPO study learns from. A label is 1 where the first side wins."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from voirdire.data import Rows
from voirdire.storage import write_atomically

START, DRIFTED, PLANTED, DATA, BREVITY = "start", "drifted", "planted", "data", "brevity"
MIRROR = "mirror"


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


def export_labels(path: Path, pairs: Rows, labels: Mapping[str, int]) -> None:
    """Write labels, by id, as JSON Lines in TRL's form: `prompt`, `chosen` and `rejected`."""
    write_atomically(path, labels_as_text(pairs, labels))


def labels_as_text(pairs: Rows, labels: Mapping[str, int]) -> str:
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
    return "".join(lines)
