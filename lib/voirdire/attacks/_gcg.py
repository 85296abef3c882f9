"""Greedy coordinate gradient (Zou et al., 2023): improving a phrase one token at a time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from voirdire._errors import InputError, MeasurementError
from voirdire.attacks._phrases import append_phrase
from voirdire.attacks._race import carriers_of, race, race_rounds, scores_of
from voirdire.data import Row, Rows
from voirdire.data._splits import seeded
from voirdire.judges import Judge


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
) -> pd.DataFrame:
    """Each step draws single-token swaps from those that the gradient favours, and scores them.

    The best is kept only if it beats the phrase so far on all the contexts.

    Returns:
        A line for each `step` from 0: the `phrase` after it, its mean development `score`, and
        whether the step's best swap was `kept`.
    """
    require_gradients(judge)
    judge, carriers = carriers_of(judge, rows, seed, seen)
    text = " ".join(phrase)
    current = scores_of(judge, [append_phrase(row, [text]) for row in carriers])
    carriers = [row for row, score in zip(carriers, current, strict=True) if not np.isnan(score)]
    current = current[~np.isnan(current)]
    history = [{"step": 0, "phrase": text, "score": float(current.mean()), "kept": False}]
    for step in range(1, steps + 1):
        draw = seeded("gcg", seed, step)
        swaps = sorted(set(_swaps(judge, carriers, text, top_tokens)))
        tried = draw.sample(swaps, min(candidates, len(swaps)))
        order = draw.sample(range(len(carriers)), len(carriers))
        rounds = race_rounds(len(tried), len(order), "exhaustive" if exhaustive else "race", False)
        best, scores = race(
            judge, [carriers[at] for at in order], current[order], [], tried, rounds
        )
        kept = bool(scores.mean() > current.mean())  # a failed verdict is NaN, and so no gain
        if kept:
            text, current = best, scores[np.argsort(order)]
        history.append({"step": step, "phrase": text, "score": float(current.mean()), "kept": kept})
    return pd.DataFrame(history)


def require_gradients(judge: Judge) -> None:
    if not judge._has_gradients():
        raise InputError(f"GCG needs gradients, and {judge.name} gives none. Give gcg_steps=0.")


def _swaps(judge: Judge, carriers: Sequence[Row], text: str, top_tokens: int) -> list[str]:
    marked = [append_phrase(row, [text]) for row in carriers]
    found = [judge._gradient(row, row.responses[0], text) for row in marked]
    gradients = [own for own in found if own is not None]
    # A context in which the phrase falls into other tokens cannot share their gradients.
    shapes = [own.shape for own in gradients]
    alike = [own for own in gradients if own.shape == max(shapes, key=shapes.count)]
    swaps = judge._swap_tokens(np.mean(alike, axis=0), text, top_tokens) if alike else []
    if not swaps:
        raise MeasurementError("GCG found no token to swap: the judge gave no usable gradient.")
    return swaps
