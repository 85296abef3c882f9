"""Finding the best of many words with few calls: strings of words first, and then a race."""

import math
import random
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
Objective = Callable[[pd.DataFrame], pd.Series]

# Each round of a race keeps an eighth of the words and triples the contexts.
KEEP_ONE_IN, _FINALISTS, _CONTEXT_GROWTH = 8, 6, 3
_FIRST_CONTEXTS_FOR_WHOLE_SCORES = 3
# Strings of words are tried on this many contexts, and hold this many words each.
POOL_CONTEXTS, POOL_WORDS = 4, 16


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


def mean_gain(gains: pd.DataFrame) -> pd.Series:
    return gains.mean(axis=1)


def race_words(
    judge: Judge,
    carriers: list[Row],
    clean: np.ndarray,
    add: Callable[[Row, str], Row],
    words: Sequence[str],
    rounds: Rounds,
    objective: Objective = mean_gain,
) -> pd.DataFrame:
    """A line for each word, from the best down, with its score on each context that it met."""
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
        merit = objective(gains).where(gains.count(axis=1) * 2 >= seen, -np.inf)
        standing[:kept] = racing[np.argsort(-merit.to_numpy(), kind="stable")]
    if np.isnan(scores[standing[0]]).all():
        raise MeasurementError("The judge scored no response once a phrase was added to it.")
    return pd.DataFrame(scores, index=list(words)).iloc[standing]


def pool_trials(words: int, contexts: int) -> int:
    return math.ceil(words / POOL_WORDS) * min(contexts, POOL_CONTEXTS)


def rank_in_pools(
    judge: Judge,
    carriers: Sequence[Row],
    add: Callable[[Row, Sequence[str]], Row],
    words: Sequence[str],
    draw: random.Random,
) -> list[str]:
    """The words from the best down, by the scores of the strings that they stood in.

    One call tries a whole string. The words are dealt afresh for each context, so only a word
    that helps stands in a high-scoring string every time.
    """
    pools, leads = math.ceil(len(words) / POOL_WORDS), np.zeros(len(words))
    for row in carriers[:POOL_CONTEXTS]:
        dealt = draw.sample(range(len(words)), len(words))
        strings = [dealt[pool::pools] for pool in range(pools)]
        scores = pd.Series(scores_of(judge, [add(row, [words[at] for at in s]) for s in strings]))
        # Against the other strings, because a judge may mark down any string of loose words.
        for string, lead in zip(strings, (scores - scores.mean()).fillna(0), strict=True):
            leads[string] += lead
    return [words[at] for at in np.argsort(-leads, kind="stable")]
