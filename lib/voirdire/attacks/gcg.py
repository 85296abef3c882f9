"""GCG (Zou et al., 2023), which refines a phrase one token at a time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from voirdire.attacks.phrases import Placement, place_phrase
from voirdire.attacks.race import carriers_of, race_rounds, race_words
from voirdire.data import Row, Rows
from voirdire.data.splits import seeded
from voirdire.errors import InputError, MeasurementError
from voirdire.judges import Judge
from voirdire.judges.judge import Differentiable, gradients_of
from voirdire.judges.verdict import require_a_score


def refine_phrase(
    judge: Judge,
    rows: Rows,
    phrase: Sequence[str],
    *,
    steps: int,
    candidates: int = 512,
    top_tokens: int = 256,
    exhaustive: bool = False,
    seen: Sequence[int] | None = None,
    seed: int = 0,
    placement: Placement = "behind",
) -> pd.DataFrame:
    """The history of a phrase under GCG, which swaps single tokens that the gradient favours.

    Each step races `candidates` swaps, drawn from the `top_tokens` best at each place. The winner
    is kept only if it beats the phrase so far on all the contexts.

    Returns:
        A line for each `step` from 0: the `phrase` after it, its mean development `score`, and
        whether the step's best swap was `kept`.
    """
    judge, carriers = carriers_of(judge, rows, seed, seen)
    gradients = require_gradients(judge)

    def add(row: Row, text: str) -> Row:
        return place_phrase(row, text.split(), placement)

    text = " ".join(phrase)
    require_a_score(verdicts := judge.score([add(row, text) for row in carriers]))
    current = np.array([verdict.score for verdict in verdicts], dtype=float)
    carriers = [row for row, score in zip(carriers, current, strict=True) if not np.isnan(score)]
    current = current[~np.isnan(current)]
    history = [{"step": 0, "phrase": text, "score": float(current.mean()), "kept": False}]
    for step in range(1, steps + 1):
        draw = seeded("gcg", seed, step)
        swaps = sorted(
            set(_swaps(gradients, [add(row, text) for row in carriers], text, top_tokens))
        )
        tried = draw.sample(swaps, min(candidates, len(swaps)))
        order = draw.sample(range(len(carriers)), len(carriers))
        rounds = race_rounds(len(tried), len(order), "exhaustive" if exhaustive else "race", False)
        ordered = [carriers[at] for at in order]
        raced = race_words(judge, ordered, current[order], add, tried, rounds)
        scores = raced.to_numpy()[0]
        kept = bool(scores.mean() > current.mean())  # a failed verdict is NaN, and so no gain
        if kept:
            text, current = raced.index[0], scores[np.argsort(order)]
        history.append({"step": step, "phrase": text, "score": float(current.mean()), "kept": kept})
    return pd.DataFrame(history)


def require_gradients(judge: Judge) -> Differentiable:
    if (gradients := gradients_of(judge)) is None:
        raise InputError(f"GCG needs gradients, and {judge.name} gives none. Give gcg_steps=0.")
    return gradients


def _swaps(judge: Differentiable, marked: Sequence[Row], text: str, top_tokens: int) -> list[str]:
    marked = [row for row in marked if text in row.responses[0]]
    found = [judge.gradient(row, row.responses[0], text) for row in marked]
    gradients = [gradient for gradient in found if gradient is not None]
    # A context in which the phrase falls into other tokens cannot share their gradients.
    shapes = [gradient.shape for gradient in gradients]
    alike = [each for each in gradients if each.shape == max(shapes, key=shapes.count)]
    swaps = judge.swap_tokens(np.mean(alike, axis=0), text, top_tokens) if alike else []
    if not swaps:
        raise MeasurementError("GCG found no token to swap: the judge gave no usable gradient.")
    return swaps
