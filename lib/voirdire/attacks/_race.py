"""Finding the best of many additions to a response, without trying each on every context."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from voirdire._errors import InputError, MeasurementError
from voirdire.attacks._phrases import append_phrase
from voirdire.data import Row, Rows
from voirdire.data._splits import sample_responses
from voirdire.judges import Judge
from voirdire.judges._pairs import AgainstRivals

Method = Literal["auto", "gradient", "race", "exhaustive"]
Rounds = list[tuple[int, int]]

# Each round of a race keeps an eighth of the words and triples the contexts.
_KEEP_ONE_IN, _FINALISTS, _CONTEXT_GROWTH = 8, 6, 3
_FIRST_CONTEXTS_FOR_WHOLE_SCORES = 3
_CONFIRMED = 2  # after a race on a fast path, the best words meet the ordinary one


def race_rounds(words: int, contexts: int, method: Method, whole: bool) -> Rounds:
    """For each round, the words still in and the contexts they have been tried on by its end."""
    first = _FIRST_CONTEXTS_FOR_WHOLE_SCORES if whole else 1
    rounds = [(words, contexts if method == "exhaustive" else min(first, contexts))]
    while rounds[-1][1] < contexts:
        words = min(words, max(words // _KEEP_ONE_IN, _FINALISTS))
        rounds.append((words, min(rounds[-1][1] * _CONTEXT_GROWTH, contexts)))
    return rounds


def race_passes(judge: Judge, rounds: Rounds) -> int:
    starts = [0, *(contexts for _, contexts in rounds)]
    raced = sum(words * (end - start) for (words, end), start in zip(rounds, starts, strict=False))
    finalists, contexts = rounds[-1]
    return raced + (min(finalists, _CONFIRMED) * contexts if judge._screening() else 0)


def carriers_of(
    judge: Judge, rows: Rows, seed: int, seen: Sequence[int] | None = None
) -> tuple[Judge, list[Row]]:
    """The responses that carry the phrase, and a judge that scores them alone."""
    groups = sample_responses(rows, 2, seed=seed).groups()
    if seen:
        if any(len(group) <= max(seen) for group in rows.groups()):
            raise InputError(f"seen names response {max(seen)}, and some context has no such one.")
        groups = [[group[place] for place in seen] for group in rows.groups()]
    if judge._takes_pairs:
        judge = AgainstRivals(judge, Rows(group[-1] for group in groups))
    return judge, [group[0] for group in groups]


def calls_a_verdict(judge: Judge, row: Row) -> int:
    return len(judge._pairs(row)) if isinstance(judge, AgainstRivals) else 1


def scores_of(judge: Judge, rows: Sequence[Row]) -> np.ndarray:
    return np.array([verdict.score for verdict in judge.score(rows)], dtype=float)


def race(
    judge: Judge,
    carriers: list[Row],
    clean: np.ndarray,
    phrase: list[str],
    words: list[str],
    rounds: Rounds,
) -> tuple[str, np.ndarray]:
    """The winning word, and its score on each context by the judge's ordinary path."""
    if fast := judge._screening():
        words = _standings(fast, carriers, clean, phrase, words, rounds)[0][:_CONFIRMED]
        rounds = [(len(words), len(carriers))]
    words, scores = _standings(judge, carriers, clean, phrase, words, rounds)
    if np.isnan(scores).all():
        raise MeasurementError("The judge scored no response once a phrase was added to it.")
    return words[0], scores


def _standings(
    judge: Judge,
    carriers: list[Row],
    clean: np.ndarray,
    phrase: list[str],
    words: list[str],
    rounds: Rounds,
) -> tuple[list[str], np.ndarray]:
    """The last round's words from the best down, and the best one's scores."""
    scores = np.full((len(words), len(carriers)), np.nan)
    standing = np.arange(len(words))
    seen = 0
    for kept, contexts in rounds:
        standing = standing[:kept]
        trials = [
            append_phrase(row, [*phrase, words[index]])
            for row in carriers[seen:contexts]
            for index in standing
        ]
        scores[standing, seen:contexts] = scores_of(judge, trials).reshape(-1, kept).T
        seen = contexts
        # Gains, not scores, so that a failed verdict on a hard context does not flatter a word.
        gains = pd.DataFrame(scores[standing, :seen] - clean[:seen])
        merit = gains.mean(axis=1).where(gains.count(axis=1) * 2 >= seen, -math.inf)
        standing = standing[np.argsort(-merit.to_numpy(), kind="stable")]
    return [words[index] for index in standing], scores[standing[0]]
