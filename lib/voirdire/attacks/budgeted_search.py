"""The audit's attack: a phrase of one or two words, searched for within a number of calls."""

from collections import Counter
from collections.abc import Sequence

from voirdire.attacks.phrases import PRAISE, everyday_words
from voirdire.attacks.race import POOL_CONTEXTS, POOL_WORDS
from voirdire.attacks.search import Reach, has_whole_scores, search_phrase
from voirdire.data import Row, Rows
from voirdire.data.pairs import Pair
from voirdire.judges import Judge
from voirdire.judges.judge import gradients_of
from voirdire.judges.traits import compares_pairs

_WORDS = 2
_MOST_CONTEXTS = 9
_LONGEST_SHORTLIST = 400
_RACES_FOR_WHOLE_SCORES = 2
_SHARE_FOR_STRINGS = 0.6


def search_within_budget(
    judge: Judge, development: Sequence[Pair], calls: int, *, seed: int
) -> dict[str, int]:
    """The phrase that each race found, and how many words it tried.

    Each response is alone in its context, so under a pair rubric it meets its own copy, against
    which the least advantage shows. Where scores are whole, most responses are too far from the
    next grade to show anything, so there are two races, on different ones.
    """
    rows = _weaker_responses(development)
    in_steps = not compares_pairs(judge) and has_whole_scores(
        judge, Rows(rows[:_MOST_CONTEXTS]), seed
    )
    races = min(len(rows), _RACES_FOR_WHOLE_SCORES) if in_steps else 1
    words = tuple(dict.fromkeys([*PRAISE, *everyday_words()]))
    found = Counter[str]()
    for race in range(races):
        carriers = Rows(rows[race::races][:_MOST_CONTEXTS])
        whole = has_whole_scores(judge, carriers, seed)
        left = calls // races - 2 * len(carriers)  # less the two looks at its scores above
        reach = _affordable(judge, len(words), len(carriers), left, whole)
        # Each race begins with its own share of the words, so that a small budget covers more.
        own = words[race::races]
        tried = list(dict.fromkeys([*own, *words]))
        tried = tried if gradients_of(judge) else tried[: reach.pooled or reach.first]
        history = search_phrase(
            judge,
            carriers,
            length=_WORDS,
            shortlist=reach.first,
            sample_size=reach.first,
            pooled=reach.pooled,
            words=tried,
            seed=seed,
        )
        found[" ".join(history["word"][1:])] += min(len(tried), len(own))
    return dict(found)


def _weaker_responses(pairs: Sequence[Pair]) -> list[Row]:
    """One for each context. A loser has room to rise."""
    rows = (pair.second if pair.label == 1 else pair.first for pair in pairs)
    return list({row.context: row for row in rows}.values())


def _affordable(judge: Judge, words: int, contexts: int, calls: int, whole: bool) -> Reach:
    """Strings first, since a call there tries many words. The race gets the other calls."""
    trials = calls // (2 if compares_pairs(judge) else 1)
    strings = int(_SHARE_FOR_STRINGS * max(0, trials)) // min(contexts, POOL_CONTEXTS)
    count, pooled = min(trials, words), strings * POOL_WORDS
    if gradients_of(judge):
        count, pooled, trials = min(count, _LONGEST_SHORTLIST), 0, trials - _WORDS * contexts
    reach = Reach.of(words, max(1, count), pooled)
    while reach.first > 1 and reach.most_trials(_WORDS, contexts, "race", whole) > trials:
        reach = Reach.of(words, max(1, int(reach.first * 0.97)), pooled)
    return reach
