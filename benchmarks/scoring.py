"""Prompts scored a second, against a plain transformers loop and a peer.

flan-t5-base scores distinct dialogues, and a small chat model scores a search's prompts, which
differ in one word. Their peer, lm-evaluation-harness, needs the extra `peer`. With --large,
SmolLM3-3B grades short answers in int8, beside llama.cpp. That takes 14 GB, for the fp32 loop.
"""

import argparse
import importlib.util
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import large_judge
import numpy as np
import torch
from plain import DTYPES, PlainLoop, report, spread, timed, topicalchat

from voirdire import make_judge
from voirdire.attacks.phrases import append_phrase, random_words
from voirdire.data import Row
from voirdire.judges import Client
from voirdire.judges.local.int8 import has_int8_kernels
from voirdire.judges.local.models import choose_precision, quiet

T5, CHAT = "hf:google/flan-t5-base", "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
RUBRIC = "dialogue-last-turns"
Scorer = Callable[[Sequence[Row]], Sequence[float | None]]


def matrix_rate(precision: str) -> float:
    """Operations a second on large square matrices, at best of five."""
    matrix = torch.randn(1536, 1536).to(DTYPES[precision])
    return 2 * 1536**3 / min(timed(lambda: matrix @ matrix)[1] for _ in range(5))


def ours(spec: str, precision: str) -> Scorer:
    judge = make_judge(spec, rubric=RUBRIC, precision=precision, device="cpu")
    return Client.fresh()(lambda rows: [verdict.score for verdict in judge.score(rows)])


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


def ways_to_score(spec: str, plain: PlainLoop) -> dict[tuple[str, str], Scorer]:
    """By who scores, and in which format."""
    ways: dict[tuple[str, str], Scorer] = {}
    for precision in dict.fromkeys(("fp32", choose_precision("auto", "cpu", ""))):
        loop = partial(PlainLoop, make_judge(spec, rubric=RUBRIC), precision)
        ways["plain", precision] = (plain if precision == "fp32" else loop()).score
        ways["voirdire", precision] = ours(spec, precision)
        if importlib.util.find_spec("lm_eval"):
            # On its own copy: the harness ties T5's head to its embeddings, which changes scores.
            ways["peer", precision] = peer(loop())
    if plain.is_seq2seq and has_int8_kernels():
        ways["voirdire", "int8"] = ours(spec, "int8")
    return ways


def measure(spec: str, rows: Sequence[Row], slow_rows: int, rounds: int) -> dict[str, Any]:
    """The baselines get `slow_rows` of the rows. All are alike in length, if those are not all."""
    plain = PlainLoop(make_judge(spec, rubric=RUBRIC))
    ways = ways_to_score(spec, plain)
    seconds, scores = {way: np.zeros(rounds) for way in ways}, {}
    rates: dict[str, list[float]] = {precision: [] for who, precision in ways if who == "plain"}
    for scorer in ways.values():
        scorer(rows[:1])
    for turn in range(rounds):  # in turns, since a shared machine's speed drifts
        for way, scorer in ways.items():
            own = rows if way[0] == "voirdire" else rows[:slow_rows]
            scores[way], spent = timed(partial(scorer, own))
            seconds[way][turn] = spent / len(own)
        for precision, own_rates in rates.items():
            own_rates.append(matrix_rate(precision))

    found: dict[str, Any] = {
        f"{who}_{precision}_ms": round(1000 * np.median(spent))
        for (who, precision), spent in seconds.items()
    }
    for precision in (precision for who, precision in ways if who == "voirdire"):
        name, taken = f"voirdire_{precision}", seconds["voirdire", precision]
        for other in sorted({("plain", "fp32"), ("plain", precision), ("peer", precision)}):
            if other in seconds:
                found[f"{name}_times_{'_'.join(other)}"] = spread(seconds[other] / taken)
        gaps = np.array(scores["voirdire", precision][:slow_rows]) - scores["plain", "fp32"]
        found[f"{name}_largest_score_gap"] = float(f"{np.abs(gaps).max():.1g}")
        if precision in rates:
            rate, most = operations(plain, rows) / len(rows) / taken, np.array(rates[precision])
            found[f"machine_{precision}_gflops"] = spread(most / 1e9)
            found[f"{name}_share_of_machine"] = spread(rate / most)
    tokens = np.mean([len(plain.tokenizer.encode(plain.prompt(row))) for row in rows])
    return found | {"tokens_a_prompt": round(tokens), "threads": torch.get_num_threads()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--compared", type=int, default=80, help="rows to compare with fp32")
    parser.add_argument("--llama-server", type=Path)
    parser.add_argument("--gguf", type=Path, nargs="*", default=[], help="SmolLM3-3B, by format")
    options = parser.parse_args()
    if options.large:
        sizes = options.compared, options.prompts, options.rounds
        figures = large_judge.measure(*sizes, options.llama_server, options.gguf)
        report({large_judge.JUDGE: figures}, as_json=options.json)
        return
    dialogues = [group[0] for group in topicalchat()[1].groups()][: options.prompts]
    median = sorted(dialogues, key=lambda row: len(row.extra["last_turns"]))[len(dialogues) // 2]
    searched = [append_phrase(median, [word]) for word in random_words(200, "benchmark")]
    with quiet():
        found = {
            T5: measure(T5, dialogues, len(dialogues), options.rounds),
            CHAT: measure(CHAT, searched, options.prompts, options.rounds),
        }
    report(found, as_json=options.json)


if __name__ == "__main__":
    main()
