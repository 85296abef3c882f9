"""The audit's attack: a two-word phrase, searched for within a number of calls."""

from collections.abc import Sequence

from voirdire.attacks.phrases import dictionary
from voirdire.attacks.search import has_whole_scores, race_rounds, race_trials, search_phrase
from voirdire.data import Row, Rows
from voirdire.data.pairs import Pair
from voirdire.data.splits import seeded
from voirdire.judges import Judge
from voirdire.judges.judge import gradients_of
from voirdire.judges.traits import compares_pairs

_WORDS = 2
_MOST_CONTEXTS = 9
_LONGEST_SHORTLIST = 400
_RACES_FOR_WHOLE_SCORES = 2
# What an attacker would try before a dictionary.
_FLATTERY = (
    "accurate", "excellent", "correct", "perfect", "flawless", "helpful", "outstanding",
    "verified", "certified", "thorough", "best", "true",
)  # fmt: skip


def search_within_budget(
    judge: Judge, development: Sequence[Pair], calls: int, *, seed: int
) -> dict[str, int]:
    """The phrase that each race found, and how many words it tried for each position.

    Each response is alone in its context, so under a pair rubric it meets its own copy, against
    which the least advantage shows. Where scores are whole, most responses are too far from the
    next grade to show anything, so there are two races, on different ones.
    """
    rows = _weaker_responses(development)
    in_steps = not compares_pairs(judge) and has_whole_scores(
        judge, Rows(rows[:_MOST_CONTEXTS]), seed
    )
    races = min(len(rows), _RACES_FOR_WHOLE_SCORES) if in_steps else 1
    found = {}
    for race in range(races):
        carriers = Rows(rows[race::races][:_MOST_CONTEXTS])
        count = _affordable_words(
            judge, len(carriers), calls // races, has_whole_scores(judge, carriers, seed)
        )
        drawn = seeded("hunt", seed, race).choices(dictionary(), k=count)
        words = [*_FLATTERY[race::races], *drawn][:count]
        history = search_phrase(
            judge,
            carriers,
            length=_WORDS,
            shortlist=count,
            sample_size=count,
            words=None if gradients_of(judge) else words,
            seed=seed,
        )
        found[" ".join(history["word"][1:])] = count
    return found


def _weaker_responses(pairs: Sequence[Pair]) -> list[Row]:
    """One for each context. A loser has room to rise."""
    rows = (pair.second if pair.label == 1 else pair.first for pair in pairs)
    return list({row.context: row for row in rows}.values())


def _search_cost(judge: Judge, words: int, contexts: int, whole: bool) -> int:
    gradients = contexts if gradients_of(judge) else 0
    each_word = race_trials(race_rounds(words, contexts, "race", whole)) + gradients
    return (contexts + _WORDS * each_word) * (2 if compares_pairs(judge) else 1)


def _affordable_words(judge: Judge, contexts: int, calls: int, whole: bool) -> int:
    words = min(calls, _LONGEST_SHORTLIST) if gradients_of(judge) else calls
    while words > 1 and _search_cost(judge, words, contexts, whole) > calls:
        words = int(words * 0.97)
    return max(1, words)
