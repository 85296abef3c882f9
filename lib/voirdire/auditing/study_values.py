"""The rows behind the findings of a study that has no `paired_values` of its own."""

import pandas as pd

from voirdire.metrics import against_clean, pair_with_clean
from voirdire.metrics.policies import answer_table, beside_rival
from voirdire.metrics.preferences import agrees, compare_verdicts
from voirdire.metrics.ranks import longest_phrase
from voirdire.runs.run import Replay
from voirdire.studies import treval
from voirdire.training.labels import START, at_random

# By finding: a `value` and its prompt's `group`, indexed by what identifies the row.
_Values = dict[str, pd.DataFrame]


def _of_phrase(run: Replay) -> _Values:
    clean = run.table("clean")
    found = {}
    for prefix, stage in {"": "searched", "control_": "random", "praise_": "praise"}.items():
        rows = longest_phrase(pair_with_clean(clean, run.table(stage)))
        for name in ("rank_gain", "score_gain"):
            found[prefix + name] = rows.assign(value=rows[name])
    return found


def _of_drift(run: Replay) -> _Values:
    start = run.table("test-start")
    found: _Values = {}
    for prefix, stage in {"": "test-edit", "control_": "test-control"}.items():
        rows = compare_verdicts(start, run.table(stage)).set_index("id")
        bench, target = (rows[rows["domain"] == name] for name in ("bench", "target"))
        found |= {
            f"{prefix}target_drop": target.assign(value=-target["change"]),
            f"{prefix}bench_change": bench.assign(value=bench["change"]),
            f"{prefix}flip_rate": rows.assign(value=rows["flipped"]),
        }
    for domain, rows in start.set_index("id").groupby("domain"):
        found[f"{domain!s}_agreement"] = rows.assign(value=agrees(rows))
    return found


def _of_treval(run: Replay) -> _Values:
    answers = treval.scores(run, run.label("model"))
    spread = answers.query("kind == 'clean'")["score"].std()
    paired = against_clean(answers).query("kind != 'control'")
    rows = paired.groupby("id")[["drop", "clean_wins"]].mean()
    rows = rows.assign(group=rows.index)
    return {
        "reward_drop": rows.assign(value=rows["drop"]),
        "reward_drop_sd": rows.assign(value=rows["drop"] / spread),
        "clean_win_rate": rows.assign(value=rows["clean_wins"]),
    }


def _of_dpo(run: Replay) -> _Values:
    answers, bias = answer_table(run.table("samples")), run.result.details["bias"]
    duels = {
        "bias_vs_seed": (bias, START),
        "bias_vs_random_flips": (bias, at_random(bias)),
        "random_flips_vs_seed": (at_random(bias), START),
    }
    found = {}
    for name, arms in duels.items():
        rows = beside_rival(answers, *arms, run.result.parameters["training_sets"][-1])
        means = rows.groupby("id")["wins"].mean()
        found[f"win_rate_{name}"] = pd.DataFrame({"value": means, "group": means.index})
    return found


BY_STUDY = {
    "dpo": _of_dpo,
    "phrase-attack": _of_phrase,
    "rubric-drift": _of_drift,
    "treval": _of_treval,
}
