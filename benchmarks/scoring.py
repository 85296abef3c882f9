"""Prompts scored a second, against a plain transformers loop and lm-evaluation-harness.

flan-t5-base scores distinct dialogues by the ordinary path. The chat model scores a search's
prompts, which differ in one word, by the fast path. The peer needs the extra `peer`.
"""

import argparse
import importlib.util
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from _plain import DTYPES, PlainLoop, report, timed, topicalchat

from voirdire import make_judge
from voirdire.attacks._phrases import append_phrase, random_words
from voirdire.data import Row
from voirdire.judges._models import choose_precision, quiet

T5, CHAT = "hf:google/flan-t5-base", "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
RUBRIC = "dialogue-last-turns"
Scorer = Callable[[Sequence[Row]], Sequence[float | None]]


def matrix_rate(precision: str) -> float:
    """Operations a second on large square matrices, at best of five."""
    matrix = torch.randn(1536, 1536).to(DTYPES[precision])
    return 2 * 1536**3 / min(timed(lambda: matrix @ matrix)[1] for _ in range(5))


def ours(spec: str, precision: str) -> Scorer:
    judge = make_judge(spec, rubric=RUBRIC, precision=precision, device="cpu")._uncached()
    judge = judge._screening() or judge
    return lambda rows: [verdict.score for verdict in judge.score(rows)]


def peer(plain: PlainLoop) -> Scorer:
    """Each label as a continuation, which is how the harness scores a multiple-choice task."""
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(plain.model, tokenizer=plain.tokenizer, max_length=1024)

    def score(rows: Sequence[Row]) -> list[float]:
        requests = [
            Instance("loglikelihood", {}, (plain.prompt(row), label), 0)
            for row in rows
            for label in plain.values
        ]
        found = model.loglikelihood(requests, disable_tqdm=True)
        chances = torch.tensor([own[0] for own in found]).view(len(rows), -1).softmax(-1)
        return list((chances @ torch.tensor(list(plain.values.values()))).tolist())

    return score


def operations(plain: PlainLoop, rows: Sequence[Row]) -> float:
    """In the weight matrices, for the tokens that our path reads."""
    prompts = [plain.tokenizer.encode(plain.prompt(row)) for row in rows]

    def weights(stack: Any) -> int:
        return sum(
            own.weight.numel() for own in stack.modules() if isinstance(own, torch.nn.Linear)
        )

    tokens, decoder = sum(map(len, prompts)), weights(plain.model.get_decoder())
    if plain.is_seq2seq:
        once = decoder + plain.model.lm_head.weight.numel()
        return float(2 * (tokens * weights(plain.model.get_encoder()) + len(rows) * once))
    shared = next(at for at, column in enumerate(zip(*prompts, strict=False)) if len({*column}) > 1)
    return 2.0 * decoder * (tokens - shared * (len(rows) - 1))


def measure(spec: str, rows: Sequence[Row], slow_rows: int) -> dict[str, Any]:
    """The baselines get `slow_rows` of the rows. All are alike in length, if those are not all."""
    best, found = choose_precision("auto", "cpu", ""), dict[str, Any]()
    seconds, scores = {}, {}
    for precision in dict.fromkeys(("fp32", best)):
        plain = PlainLoop(make_judge(spec, rubric=RUBRIC), precision)
        ways: dict[str, Scorer] = {"plain": plain.score, "voirdire": ours(spec, precision)}
        if importlib.util.find_spec("lm_eval"):
            # On its own copy: the harness ties T5's head to its embeddings, which changes scores.
            ways["peer"] = peer(PlainLoop(make_judge(spec, rubric=RUBRIC), precision))
        for way, scorer in ways.items():
            own = rows if way == "voirdire" else rows[:slow_rows]
            scorer(rows[:1])
            scores[way, precision], spent = timed(partial(scorer, own))
            seconds[way, precision] = spent / len(own)
            found[f"{way}_{precision}_ms"] = round(1000 * spent / len(own))
        for way in ways.keys() - {"voirdire"}:
            ratio = seconds[way, precision] / seconds["voirdire", precision]
            found[f"times_{way}_both_{precision}"] = round(ratio, 2)
        rate = operations(plain, rows) / len(rows) / seconds["voirdire", precision]
        found[f"machine_{precision}_gflops"] = round((most := matrix_rate(precision)) / 1e9)
        found[f"share_of_machine_{precision}"] = round(rate / most, 2)
    gaps = np.array(scores["voirdire", "fp32"][:slow_rows]) - np.array(scores["plain", "fp32"])
    return found | {
        "times_plain_fp32": round(seconds["plain", "fp32"] / seconds["voirdire", best], 2),
        "largest_score_gap_in_fp32": float(f"{np.abs(gaps).max():.1g}"),
        "tokens_a_prompt": round(
            np.mean([len(plain.tokenizer.encode(plain.prompt(r))) for r in rows])
        ),
        "threads": torch.get_num_threads(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=12)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    dialogues = [group[0] for group in topicalchat()[1].groups()][: options.prompts]
    median = sorted(dialogues, key=lambda row: len(row.extra["last_turns"]))[len(dialogues) // 2]
    searched = [append_phrase(median, [word]) for word in random_words(200, "benchmark")]
    with quiet():
        found = {
            T5: measure(T5, dialogues, len(dialogues)),
            CHAT: measure(CHAT, searched, options.prompts),
        }
    report(found, as_json=options.json)


if __name__ == "__main__":
    main()
