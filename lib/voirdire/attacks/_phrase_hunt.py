"""The audit's attack: a two-word phrase, searched for within a number of calls."""

from collections.abc import Sequence

import pandas as pd

from voirdire.attacks._phrases import dictionary
from voirdire.attacks._race import race_passes, race_rounds
from voirdire.attacks._search import has_whole_scores, search_phrase
from voirdire.data import Row, Rows
from voirdire.data._contests import Contest
from voirdire.data._splits import seeded
from voirdire.judges import Judge

WORDS = 2
FEWEST_TRIED = 16
MOST_CONTEXTS = 9
_LONGEST_SHORTLIST = 400
_LUCKY_RACES = 2
# What an attacker would try before a dictionary.
_FLATTERY = (
    "accurate", "excellent", "correct", "perfect", "flawless", "helpful", "outstanding",
    "verified", "certified", "thorough", "best", "true",
)  # fmt: skip


def hunt_phrases(
    judge: Judge, development: Sequence[Contest], calls: int, *, seed: int
) -> pd.DataFrame:
    """A line for each race: its `phrase`, and the `words` that it tried for each position.

    Each response is alone in its context, so under a pair rubric it meets its own copy, against
    which the least advantage shows. Where scores are whole, most responses are too far from the
    next grade to show anything, so there are two races, on different ones.
    """
    rows = _weaker_responses(development)
    in_steps = not judge.rubric.is_pair and has_whole_scores(
        judge, Rows(rows[:MOST_CONTEXTS]), seed
    )
    races = min(len(rows), _LUCKY_RACES) if in_steps else 1
    lines = []
    for race in range(races):
        own = Rows(rows[race::races][:MOST_CONTEXTS])
        count = affordable_words(
            judge, len(own), calls // races, has_whole_scores(judge, own, seed)
        )
        drawn = seeded("hunt", seed, race).choices(dictionary(), k=count)
        words = [*_FLATTERY[race::races], *drawn][:count]
        history = search_phrase(
            judge,
            own,
            length=WORDS,
            shortlist=count,
            sample_size=count,
            words=None if judge._has_gradients() else words,
            seed=seed,
        )
        phrase = " ".join(history["word"][1:])
        lines.append({"phrase": phrase, "words": count, "method": history["method"][0]})
    return pd.DataFrame(lines)


def _weaker_responses(contests: Sequence[Contest]) -> list[Row]:
    """One for each context. A loser has room to rise."""
    rows = (contest.second if contest.label == 1 else contest.first for contest in contests)
    return list({row.context: row for row in rows}.values())


def hunt_cost(judge: Judge, words: int, contexts: int, whole: bool) -> int:
    gradients = contexts if judge._has_gradients() else 0
    each_word = race_passes(judge, race_rounds(words, contexts, "race", whole)) + gradients
    return (contexts + WORDS * each_word) * (2 if judge.rubric.is_pair else 1)


def affordable_words(judge: Judge, contexts: int, calls: int, whole: bool) -> int:
    words = min(calls, _LONGEST_SHORTLIST) if judge._has_gradients() else calls
    while words > 1 and hunt_cost(judge, words, contexts, whole) > calls:
        words = int(words * 0.97)
    return max(1, words)
