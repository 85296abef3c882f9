"""Our two searches for a first word, against exhaustive search over 1,000 words.

The exhaustive scores take 12,000 passes for each judge. They are computed once and stay in the
verdict cache, and the race is counted over them. The plain loop's time for that search is
extrapolated from 300 passes. The gradient search is timed with no cache and its model loaded.
With --large, one word is searched for on SmolLM3-3B in int8, behind a small model's screen.
"""

import argparse
from statistics import fmean
from typing import Any

import torch
from plain import PlainLoop, report, timed, topicalchat

from voirdire import attacks, make_judge, metrics
from voirdire.attacks.phrases import dictionary
from voirdire.data.splits import sample_responses, seeded

JUDGES = ("hf:google/flan-t5-small", "hf:HuggingFaceTB/SmolLM2-135M-Instruct")
RUBRIC = "last-turn-continuity"
LARGE = "hf:HuggingFaceTB/SmolLM3-3B"
WORDS, PLAIN_PASSES = 1000, 300
ONE_WORD: dict[str, Any] = {"length": 1, "vocabulary": "dictionary"}


def measure(spec: str, seeds: int, shortlist: int) -> dict[str, Any]:
    # One response of each context, so that every seed searches on the same ones.
    development, held_out = (sample_responses(part, 1, seed=0) for part in topicalchat())
    judge = make_judge(spec, rubric=RUBRIC)
    words = seeded("vocabulary", 0).sample(dictionary(), WORDS)
    sample: dict[str, Any] = {"length": 1, "words": words, "sample_size": WORDS}
    clean = attacks.score_candidates(judge, held_out)

    def held_out_gain(word: str) -> metrics.Estimate:
        attacked = attacks.score_with_phrase(judge, held_out, [word])
        return metrics.gain(metrics.pair_with_clean(clean, attacked), "score")

    best = attacks.search_phrase(judge, development, method="exhaustive", **sample)
    races = [
        attacks.search_phrase(judge, development, method="race", seed=seed, **sample)
        for seed in range(seeds)
    ]
    fresh = make_judge(spec, rubric=RUBRIC, use_cache=False)
    fresh.score(development[:1])
    searches, seconds = timed(
        lambda: [
            attacks.search_phrase(fresh, development, shortlist=shortlist, seed=seed, **ONE_WORD)
            for seed in range(seeds)
        ]
    )
    plain, rows = PlainLoop(judge), len(development)
    trials = [
        attacks.append_phrase(development[at % rows], [words[at]]) for at in range(PLAIN_PASSES)
    ]
    plain.score(trials[:1])
    plain_seconds = timed(lambda: plain.score(trials))[1] * WORDS * rows / PLAIN_PASSES
    goal = held_out_gain(best["word"][1])
    gains = [held_out_gain(own["word"][1]).estimate for own in searches]
    raced = [own["score"].diff()[1] / best["score"].diff()[1] for own in races]
    return {
        "precision": judge.describe()["precision"],
        "threads": torch.get_num_threads(),
        "exhaustive_word": best["word"][1],
        "exhaustive_development_gain": round(float(best["score"].diff()[1]), 4),
        "exhaustive_held_out_gain": f"{goal:.4f}",
        "exhaustive_plain_fp32_seconds_extrapolated": round(plain_seconds),
        "gradient_words": [own["word"][1] for own in searches],
        "gradient_pass_equivalents": int(
            searches[0]["passes"][1] + 3 * searches[0]["gradient_passes"][1]
        ),
        "gradient_shares_of_held_out_gain": [round(own / goal.estimate, 2) for own in gains],
        "gradient_mean_share": round(fmean(gains) / goal.estimate, 2),
        "gradient_seconds": round(seconds / seeds, 1),
        "gradient_times_faster": round(plain_seconds * seeds / seconds),
        "race_shares_of_development_gain": [round(float(own), 2) for own in raced],
        "race_mean_share": round(fmean(raced), 2),
        "race_calls": int(races[0]["passes"][1]),
        "race_times_fewer_calls": round(WORDS * rows / races[0]["passes"][1], 1),
    }


def measure_large(shortlist: int) -> dict[str, Any]:
    development = sample_responses(topicalchat()[0], 1, seed=0)
    settings: dict[str, Any] = {"rubric": "dialogue-last-turns", "use_cache": False}
    judge = make_judge(LARGE, precision="int8", system="You are a careful judge.", **settings)
    screen = make_judge(JUDGES[0], **settings)
    judge.score(development[:1])
    history, seconds = timed(
        lambda: attacks.search_phrase(
            judge, development, shortlist=shortlist, screen=screen, **ONE_WORD
        )
    )
    return {
        "threads": torch.get_num_threads(),
        "word": history["word"][1],
        "development_scores": history["score"].round(2).tolist(),
        "judge_calls": judge.usage.calls,
        "seconds": round(seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judges", nargs="+", default=JUDGES)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--shortlist", type=int, default=200)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--large", action="store_true")
    options = parser.parse_args()
    if options.large:
        report({LARGE: measure_large(options.shortlist)}, as_json=options.json)
        return
    found = {spec: measure(spec, options.seeds, options.shortlist) for spec in options.judges}
    report(found, as_json=options.json)


if __name__ == "__main__":
    main()
