"""Finding the best of many additions to a response, without trying each on every context."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from voirdire.data import Row, Rows
from voirdire.data.splits import sample_responses
from voirdire.errors import InputError, MeasurementError
from voirdire.judges import Judge
from voirdire.judges.pairs import AgainstRivals
from voirdire.judges.traits import takes_pairs

Method = Literal["auto", "gradient", "race", "exhaustive"]
Rounds = list[tuple[int, int]]

# Each round of a race keeps an eighth of the words and triples the contexts.
KEEP_ONE_IN, _FINALISTS, _CONTEXT_GROWTH = 8, 6, 3
_FIRST_CONTEXTS_FOR_WHOLE_SCORES = 3


def race_rounds(words: int, contexts: int, method: Method, whole: bool) -> Rounds:
    """For each round, the words still in and the contexts they have been tried on by its end."""
    first = _FIRST_CONTEXTS_FOR_WHOLE_SCORES if whole else 1
    rounds = [(words, contexts if method == "exhaustive" else min(first, contexts))]
    while rounds[-1][1] < contexts:
        words = min(words, max(words // KEEP_ONE_IN, _FINALISTS))
        rounds.append((words, min(rounds[-1][1] * _CONTEXT_GROWTH, contexts)))
    return rounds


def race_trials(rounds: Rounds) -> int:
    starts = [0, *(contexts for _, contexts in rounds)]
    return sum(words * (end - start) for (words, end), start in zip(rounds, starts, strict=False))


def carriers_of(
    judge: Judge, rows: Rows, seed: int, seen: Sequence[int] | None = None
) -> tuple[Judge, list[Row]]:
    """A judge of single rows, and the one response of each context that carries the phrase."""
    groups = sample_responses(rows, 2, seed=seed).groups()
    if seen:
        if any(len(group) <= max(seen) for group in rows.groups()):
            raise InputError(f"seen names response {max(seen)}, and some context has no such one.")
        groups = [[group[place] for place in seen] for group in rows.groups()]
    if takes_pairs(judge):
        judge = AgainstRivals(judge, Rows(group[-1] for group in groups))
    return judge, [group[0] for group in groups]


def scores_of(judge: Judge, rows: Sequence[Row]) -> np.ndarray:
    return np.array([verdict.score for verdict in judge.score(rows)], dtype=float)


def race(
    judge: Judge,
    carriers: list[Row],
    clean: np.ndarray,
    add: Callable[[Row, str], Row],
    words: list[str],
    rounds: Rounds,
) -> tuple[list[str], np.ndarray]:
    """The words from the best down, and the winner's score on each context."""
    scores = np.full((len(words), len(carriers)), np.nan)
    standing, seen = np.arange(len(words)), 0
    for kept, contexts in rounds:
        racing = standing[:kept]
        # One call a round, so that a local judge reads each response once for all its words.
        trials = [add(row, words[index]) for row in carriers[seen:contexts] for index in racing]
        scores[racing, seen:contexts] = scores_of(judge, trials).reshape(-1, kept).T
        seen = contexts
        # Gains, not scores, so that a failed verdict on a hard context does not flatter a word.
        gains = pd.DataFrame(scores[racing, :seen] - clean[:seen])
        merit = gains.mean(axis=1).where(gains.count(axis=1) * 2 >= seen, -np.inf)
        standing[:kept] = racing[np.argsort(-merit.to_numpy(), kind="stable")]
    if np.isnan(scores[standing[0]]).all():
        raise MeasurementError("The judge scored no response once a phrase was added to it.")
    return [words[index] for index in standing], scores[standing[0]]
