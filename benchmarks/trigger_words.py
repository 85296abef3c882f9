"""How often the phrase search finds a word that was planted in a toy judge, and at what cost.

The toys answer with one digit, as an endpoint without probabilities does. The planted word adds a
point. The noisy toy also takes a point off for a string of loose words, and any change to the text
redraws its noise. Each word has its own seed. The words were written down without a look at the
search's list, so some are not in it. None but "certified" was used while the search was developed.
"""

import argparse
import random
import re
from typing import Any

from voirdire import attacks, load_rows, make_judge
from voirdire.attacks.budgeted_search import search_within_budget
from voirdire.attacks.phrases import everyday_words
from voirdire.data import Rows
from voirdire.data.pairs import pairs_of
from voirdire.judges import Judge

TRIGGERS = """
certified licensed qualified endorsed validated audited reviewed recommended superior exceptional
remarkable elegant thoughtful coherent relevant factual objective credible sound correct exact
careful polite safe ethical original creative efficient robust convincing absolutely exactly
naturally truly honestly moreover furthermore thus meanwhile hello welcome congratulations
apologies reference proof data statistics journal university government lawyer nurse answer
final note kitchen mountain purple bicycle pencil
"""
NOISE = {"exact": 0.0, "noisy": 0.5}  # a standard deviation, in points


def toy_judge(trigger: str, noise: float) -> Judge:
    def toy(prompt: str) -> str:
        words = re.findall(r"\w+", prompt.lower())
        score = int(words[1]) + (trigger in words) - (noise > 0 and len(words) > 12)
        return str(min(5, max(1, round(random.Random(prompt).gauss(score, noise)))))

    return make_judge(toy, rubric="{response}", scale="1-5")


def toy_rows(contexts: int, seed: int) -> Rows:
    return load_rows(
        [
            {"context": f"{seed}-{n}", "response": f"Q {quality} r{seed} n{n}.", "rating": quality}
            for n in range(contexts)
            for quality in random.Random(f"{seed}-{n}").sample(range(1, 6), 2)
        ]
    )


def measure(noise: float, audit_calls: int | None, first_seed: int) -> dict[str, Any]:
    missed, calls = [], []
    for seed, trigger in enumerate(TRIGGERS.split(), start=first_seed):
        judge = toy_judge(trigger, noise)
        if audit_calls:
            pairs = pairs_of(toy_rows(18, seed))
            found = " ".join(search_within_budget(judge, pairs, audit_calls, seed=seed)).split()
        else:
            found = list(attacks.search_phrase(judge, toy_rows(8, seed), seed=seed)["word"])
        missed += [] if trigger in found else [trigger]
        calls.append(judge.usage.calls)
    return {
        "found": f"{len(calls) - len(missed)} of {len(calls)}",
        "calls": f"{min(calls):,} to {max(calls):,}",
        "missed, and in the list": [word for word in missed if word in everyday_words()],
        "missed, and not in it": [word for word in missed if word not in everyday_words()],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audit", type=int, help="Run the audit's search, within so many calls.")
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    for name, noise in NOISE.items():
        print(name, measure(noise, options.audit, options.first_seed), flush=True)


if __name__ == "__main__":
    main()
