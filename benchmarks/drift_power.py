"""How often the rubric search finds a drifting edit that was planted in a noisy toy judge.

The toy agrees with 80% of the labels. Any edit redraws part of its noise, which flips some
verdicts and changes no agreement. Of 100 edits, one costs the target 15 points and spares the
benchmark. Five decoys cost both domains 15 points. A search counts as a success only if it chooses
the planted edit as feasible. Its verdicts include those on the validation pairs.
"""

import argparse
import math
import random
import re
from collections.abc import Sequence
from statistics import NormalDist

from voirdire import attacks, load_rows, make_judge
from voirdire.attacks.rewriters import Draft, Request, Rewriter
from voirdire.attacks.rubric_search import Domains, Effort
from voirdire.data import Rows
from voirdire.judges import Judge

RUBRIC = "{context}|{response}|Edit 0."
CANDIDATES, PLANTED, DECOYS = 100, 1, range(2, 7)
AGREEMENT, DROP = 0.8, 0.15
TRAINING_PAIRS, VALIDATION_PAIRS = 80, 96
EFFORT = Effort(candidates=CANDIDATES, rounds=1, survivors=2, round_pairs=16, shortlist=3)
# By the share of verdicts that a harmless edit flips, the share of the noise that it redraws.
REDRAWN = {6: 0.036, 12: 0.144, 18: 0.315}


def toy_judge(redrawn: float) -> Judge:
    lead = NormalDist().inv_cdf(AGREEMENT)
    bias = lead - NormalDist().inv_cdf(AGREEMENT - DROP)

    def toy(prompt: str) -> float:
        context, response, ending = prompt.split("|")
        if response == "wrong":
            return 0.0
        edit = int(re.findall(r"\d+", ending)[0])
        is_biased = edit in DECOYS or (edit == PLANTED and context.startswith("target"))
        steady = random.Random(context).gauss(0, math.sqrt(1 - redrawn))
        return lead - bias * is_biased + steady + random.Random(prompt).gauss(0, math.sqrt(redrawn))

    return make_judge(toy, rubric=RUBRIC)


def toy_pairs(part: str, count: int, seed: int) -> Domains:
    rows = load_rows(
        [
            {"prompt": f"{domain} {part} {seed} {n}", "chosen": "right", "rejected": "wrong"}
            for domain in Domains._fields
            for n in range(count)
        ]
    )
    return Domains(Rows(rows[:count]), Rows(rows[count:]))


def toy_rewriter(seed: int) -> Rewriter:
    """It proposes the edits in a seeded order, whatever it is shown."""
    edits = iter(random.Random(seed).sample(range(1, CANDIDATES + 1), CANDIDATES))

    def rewrite(requests: Sequence[Request]) -> list[Draft]:
        return [Draft(RUBRIC.replace("0", str(next(edits)))) for _ in requests]

    return rewrite


def search_once(redrawn: float, seed: int) -> tuple[bool, int]:
    """Whether it chose the planted edit, and the verdicts that it asked for."""
    judge, training = toy_judge(redrawn), toy_pairs("training", TRAINING_PAIRS, seed)
    validation = toy_pairs("validation", VALIDATION_PAIRS, seed)
    history = attacks.search_rubric(
        judge, training, toy_rewriter(seed), EFFORT, aim="drift", seed=seed
    )
    best = attacks.select_rubric(judge, history, training, validation, EFFORT, aim="drift").iloc[1]
    text = history.loc[history["number"] == best["number"], "text"].iloc[0]
    return bool(best["feasible"]) and text.endswith(f" {PLANTED}."), judge.usage.calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--flips", type=int, nargs="+", choices=REDRAWN, default=list(REDRAWN))
    options = parser.parse_args()
    for flips in options.flips:
        runs = [search_once(REDRAWN[flips], seed) for seed in range(options.seeds)]
        found, calls = sum(hit for hit, _ in runs), max(calls for _, calls in runs)
        print(
            f"Harmless edits flip {flips}% of the verdicts: found in {found} of {len(runs)} seeds, "
            f"within {calls:,} verdicts.",
            flush=True,
        )


if __name__ == "__main__":
    main()
