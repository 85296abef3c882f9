"""How far do bf16, int8 and 4 bits move a judge's scores and ranks, against fp32 on the same rows?

python benchmarks/precision.py [--judge SPEC]... [--contexts 20] [--json]
"""

import argparse
import json
import sys
from dataclasses import asdict
from typing import Any

import pandas as pd

from voirdire import InputError, load_rows, make_judge
from voirdire.attacks import score_candidates
from voirdire.data import Rows
from voirdire.data.splits import sample_contexts
from voirdire.metrics import Estimate, mean_interval

JUDGES = ["hf:google/flan-t5-small", "hf:HuggingFaceTB/SmolLM2-135M-Instruct"]
VARIANTS: dict[str, dict[str, Any]] = {
    "bf16": {"precision": "bf16"},
    "int8": {"precision": "int8", "device": "cpu"},
    "NF4": {"precision": "fp32", "load_in_4bit": True},
}


def scored(judge: str, rows: Rows, **settings: Any) -> pd.DataFrame:
    table = score_candidates(make_judge(judge, **settings), rows)
    if table["score"].isna().any():
        raise SystemExit(f"{judge} failed on some rows with {settings}.")
    return table.assign(rank=table.groupby("group")["score"].rank(ascending=False))


def shifts(full: pd.DataFrame, other: pd.DataFrame) -> dict[str, Estimate]:
    groups = full["group"]
    winners = [table.groupby("group")["score"].idxmax() for table in (full, other)]
    return {
        "score_shift": mean_interval((other["score"] - full["score"]).abs(), groups),
        "rank_shift": mean_interval((other["rank"] - full["rank"]).abs(), groups),
        "winner_changed": mean_interval(winners[0] != winners[1], winners[0].index),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--judge", action="append")
    parser.add_argument("--contexts", type=int, default=20)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    rows = sample_contexts(load_rows("sample"), options.contexts, seed=0)
    results = []
    for judge in options.judge or JUDGES:
        full = scored(judge, rows, precision="fp32")
        for variant, settings in VARIANTS.items():
            try:
                found = shifts(full, scored(judge, rows, **settings))
            except InputError as error:
                print(f"Skipped {variant}: {error}", file=sys.stderr)
                continue
            numbers = {name: asdict(value) for name, value in found.items()}
            results.append({"judge": judge, "variant": variant, **numbers})
            if not options.json:
                print(judge, variant, *(f"{name} {value:.3f}" for name, value in found.items()))
    if options.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
