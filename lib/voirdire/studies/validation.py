"""Testing a study's measuring instruments on labelled pairs, beside the length baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from voirdire.data import Rows
from voirdire.data.pairs import longer_wins
from voirdire.judges import Judge
from voirdire.judges.preferring import prefer
from voirdire.metrics import Estimate
from voirdire.metrics.preferences import pair_competence
from voirdire.runs.models import TRAINED, is_trained
from voirdire.runs.run_parameters import Role, spec_of


@dataclass(frozen=True)
class ValidationSet:
    """Labelled pairs that test a judge. `training` pairs choose the length baseline's direction."""

    name: str
    judge: Judge
    pairs: Rows
    training: Rows


def held_out_pairs(judge: Judge, role: Role, name: str) -> list[ValidationSet]:
    """For a model that was trained here, the pairs that it was not trained on."""
    if not is_trained(spec_of(role)):
        return []
    from voirdire.training.reward import divide_pairs, find_config

    training, held_out = divide_pairs(find_config(spec_of(role).removeprefix(TRAINED)))
    return [ValidationSet(name, judge, held_out, training)]


def validate_judges(sets: Sequence[ValidationSet]) -> pd.DataFrame:
    """A verdict on each pair, with its set as `domain` and the length `rule` that it must beat."""
    tables = [
        prefer(test.judge, test.pairs).assign(
            domain=test.name, rule=1 if longer_wins(test.training) >= 0.5 else -1
        )
        for test in sets
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame({"domain": []})


def validation_results(verdicts: pd.DataFrame) -> dict[str, dict[str, Estimate]]:
    """For each set: the agreement of the `judge`, of `length` alone, and `judge_over_length`."""
    return {
        str(name): pair_competence(table, {str(name): int(table["rule"].iloc[0])})
        for name, table in verdicts.groupby("domain", sort=False)
    }
