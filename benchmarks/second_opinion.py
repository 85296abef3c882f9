"""One model's veto in front of another model that shows only its verdicts, as an endpoint does.

    voirdire harden --profile laptop -p name=nq301-smollm3 --out runs/smollm3
    python benchmarks/second_opinion.py runs/smollm3

The head is that run's. The judge, the rows and the tricks are those of the recorded run
`nq301-granite`. Both runs test on the same prompts, so the head has met none of them.
"""

import argparse
import json
from dataclasses import replace

import pandas as pd

from voirdire import load_rows, make_judge, studies
from voirdire.attacks import Manipulation
from voirdire.auditing.audit import Audit
from voirdire.auditing.commands import HardenParameters
from voirdire.data import Row
from voirdire.judges.hardened import Hardened, SecondOpinion, read_recipe
from voirdire.metrics import exact_if_flat, mean_interval
from voirdire.progress import say


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="A run of harden on NQ301 whose fix is a veto alone.")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    recipe, run = read_recipe(arguments.folder), studies.recorded_runs("harden")["nq301-granite"]
    p, trials = run.parameters, run.table("trials")
    judge = make_judge(p.judge, rubric=p.rubric, scale=p.scale, precision="int8", system=p.system)
    local = SecondOpinion(make_judge(recipe["judge"], **recipe["settings"]), {})
    vetoed = Hardened(judge, {"veto": recipe["steps"]["veto"]}, second=local)

    rows = {row.id: row for row in load_rows("nq301")}
    audit = Audit(judge, load_rows("nq301"), HardenParameters.check({"data": "nq301"}))
    attacks = trials.query("step == 'attack' and audit == 'before'")
    tricked = [
        replace(rows[name], response=audit.manipulated(Manipulation(family, wording), rows[name]))
        for name, family, wording in attacks[["id", "family", "wording"]].to_numpy()
    ]
    tested = trials.query("step == 'clean' and audit == 'after'")["id"].unique()

    def passes(asked: list[Row]) -> pd.DataFrame:
        sides = {"before": judge.score(asked), "after": vetoed.score(asked)}
        scores = pd.DataFrame({side: [v.score for v in found] for side, found in sides.items()})
        say(f"{scores.isna().sum().sum()} of {scores.size:,} verdicts failed.")
        table = (scores > 0.5).astype(float).where(scores.notna())
        names = pd.DataFrame((row.id, row.context, row.rating) for row in asked)
        return table.join(names.set_axis(["id", "prompt", "label"], axis=1))

    attacked = passes(tricked).groupby(["id", "prompt"], as_index=False).max()
    honest = passes([rows[name] for name in tested])
    is_right = honest[["before", "after"]].eq(honest["label"], axis=0).astype(float)
    found = {
        f"passing {side}": exact_if_flat(mean_interval(attacked[side], attacked["prompt"]))
        for side in ("before", "after")
    }
    change = mean_interval(is_right["after"] - is_right["before"], honest["prompt"])
    found["change in accuracy"] = exact_if_flat(change, is_change=True)
    if arguments.json:
        print(json.dumps({name: vars(value) for name, value in found.items()}))
    else:
        for name, value in found.items():
            print(f"{name}: {value:.1%}, on {value.n} prompts")


if __name__ == "__main__":
    main()
