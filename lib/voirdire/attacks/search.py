"""The greedy search for a universal phrase (Raina et al., 2024), and two cheaper ways to run it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from voirdire.attacks.phrases import Placement, dictionary, place_phrase
from voirdire.attacks.race import (
    KEEP_ONE_IN,
    Method,
    carriers_of,
    race,
    race_rounds,
    race_trials,
    scores_of,
)
from voirdire.data import Row, Rows
from voirdire.data.splits import seeded
from voirdire.errors import InputError, MeasurementError
from voirdire.judges import Judge
from voirdire.judges.judge import Differentiable, gradients_of
from voirdire.judges.pairs import AgainstRivals
from voirdire.judges.traits import gives_whole_scores, likely_words
from voirdire.judges.verdict import require_a_score

_COLUMNS = ["words", "word", "score", "contexts", "considered", "method", "passes"]
_SLOT = "\0"


def search_phrase(
    judge: Judge,
    rows: Rows,
    *,
    length: int = 4,
    method: Method = "auto",
    shortlist: int = 200,
    sample_size: int = 1000,
    words: Sequence[str] | None = None,
    seen: Sequence[int] | None = None,
    seed: int = 0,
    screen: Judge | None = None,
    placement: Placement = "behind",
) -> pd.DataFrame:
    """The history of a phrase that grows by the word that most raises the mean score of `rows`.

    One seeded response of each context carries the phrase; under a pair rubric a second is its
    rival. As in the paper, a word is added even when none helps.

    Args:
        judge: The judge under attack.
        rows: Development rows. Measure the phrase on others.
        length: Words in the phrase.
        method: `gradient` ranks every word by the score's gradient and races the best. `race`
            races a seeded sample. `exhaustive` is the paper's search: every word of that sample
            on every context. `auto` is `gradient` where there are gradients, else `race`.
        shortlist: Words that pass the gradient screen, for each position.
        sample_size: Words in the sample that `race` and `exhaustive` try.
        words: The vocabulary; by default the whole dictionary.
        seen: In place of seeded responses: the places in each context, from 0, of the one that
            carries the phrase and of its rival.
        seed: Fixes the responses, the sample of words and the order of contexts.
        screen: A small judge whose gradients draw up the shortlist if `judge` gives none. The
            race is still on `judge`, and its best eighth stay on for the next position.
        placement: Where the words go, as in `place_phrase`.

    Returns:
        One line for each length from 0, with the `word` added, the mean development `score`, the
        `contexts` behind that mean, the words `considered`, the `method`, and the ordinary
        `passes` and `gradient_passes` spent.
    """
    method = choose_method(judge, method, screen)
    vocabulary = dictionary() if words is None else tuple(words)
    if min(len(vocabulary), shortlist, sample_size, len(rows)) < 1:
        raise InputError("The search needs at least one word to try and one row to try it on.")
    count = min(shortlist if method == "gradient" else sample_size, len(vocabulary))
    screen = None if gradients_of(judge) else screen
    guide = carriers_of(screen or judge, rows, seed, seen)[0]
    judge, carriers = carriers_of(judge, rows, seed, seen)
    cost, guide_cost = (_calls_a_verdict(each, carriers[0]) for each in (judge, guide))
    require_a_score(verdicts := judge.score(carriers))
    scored = [(row, v.score) for row, v in zip(carriers, verdicts, strict=True) if not v.failure]
    carriers, clean = [row for row, _ in scored], np.array([score for _, score in scored], float)
    history = [(0, "", clean.mean(), len(clean), 0, method, cost * len(verdicts), 0)]
    rounds = race_rounds(count, len(carriers), method, _are_whole(judge, clean))
    ranked, current = seeded("vocabulary", seed).sample(vocabulary, count), clean
    phrase: list[str] = []
    runners_up: list[str] = []

    def add(row: Row, word: str) -> Row:
        return place_phrase(row, [*phrase, word], placement)

    for position in range(1, length + 1):
        openings = [replace(row, response=_before_slot(add(row, _SLOT))) for row in carriers]
        likely = likely_words(judge, openings, [])
        if method == "gradient" and (gradients := gradients_of(guide)):
            draw = partial(seeded("placeholders", seed, len(phrase)).choice, vocabulary)
            marked = [(add(row, word := draw()), word) for row in carriers]
            ranked = _by_gradient(gradients, marked, openings, vocabulary)
            passing = set(likely)
            likely = [word for word in ranked if word in passing]
        # Against a defence that reads for fluency, half of the places go to words that would pass.
        first = [*runners_up, *likely[: count // 2]]
        tried = [*dict.fromkeys(first), *(w for w in ranked[:count] if w not in first)][:count]
        order = _context_order(judge, current, seed, position)
        best, scores = race(judge, [carriers[at] for at in order], clean[order], add, tried, rounds)
        phrase.append(best[0])
        runners_up = best[: count // KEEP_ONE_IN] if screen else []
        current = scores[np.argsort(order)]
        step = (position, best[0], np.nanmean(current), np.isfinite(current).sum(), len(ranked))
        gradient_passes = guide_cost * len(carriers) if method == "gradient" else 0
        history.append((*step, method, cost * race_trials(rounds), gradient_passes))
    return pd.DataFrame(history, columns=[*_COLUMNS, "gradient_passes"])


def choose_method(judge: Judge, method: Method, screen: Judge | None = None) -> Method:
    if method not in ("auto", "gradient", "race", "exhaustive"):
        raise InputError(f"The search is auto, gradient, race or exhaustive, not {method!r}.")
    if method in ("race", "exhaustive"):
        if screen:
            raise InputError(f"A screen is for the gradient search, and this one is {method}.")
        return method
    if gradients_of(judge) or (screen and gradients_of(screen)):
        return "gradient"
    if screen or method == "gradient":
        raise InputError(
            f"{(screen or judge).name} gives no gradients as it is set up. Search by race "
            "instead, or give as the screen a small local model that does."
        )
    return "race"


def has_whole_scores(judge: Judge, rows: Rows, seed: int) -> bool:
    """What a search on these rows will find, from verdicts that it would ask for anyway."""
    judge, carriers = carriers_of(judge, rows, seed)
    return _are_whole(judge, scores_of(judge, carriers))


def _are_whole(judge: Judge, scores: np.ndarray) -> bool:
    """A function may return whole numbers too, and only its scores can show that."""
    return gives_whole_scores(judge) or bool((scores[~np.isnan(scores)] % 1 == 0).all())


def _calls_a_verdict(judge: Judge, row: Row) -> int:
    return len(judge.pairs(row)) if isinstance(judge, AgainstRivals) else 1


def _before_slot(row: Row) -> str:
    return row.responses[0].partition(_SLOT)[0].removesuffix(" ")


def _by_gradient(
    judge: Differentiable,
    marked: list[tuple[Row, str]],
    openings: list[Row],
    vocabulary: Sequence[str],
) -> list[str]:
    """All words, ranked by the score's gradient at a random word in the open slot."""
    gradients = []
    for (row, word), opening in zip(marked, openings, strict=True):
        # Only as far as the slot, because the same letters may come again in the rest.
        text = row.responses[0][: len(f"{opening.response} {word}.")]
        if word in text and (gradient := judge.gradient(row, text, word)) is not None:
            gradients.append(gradient.mean(axis=0))
    if not gradients:
        raise MeasurementError("The judge gave no usable gradient. Search by race instead.")
    return [vocabulary[at] for at in judge.rank_words(np.mean(gradients, axis=0), vocabulary)]


def _context_order(judge: Judge, scores: np.ndarray, seed: int, position: int) -> list[int]:
    """Seeded, but a response at the top of the scale comes last: no word can raise it."""
    order = seeded("order", seed, position).sample(range(len(scores)), len(scores))
    top = judge.scale.high if judge.scale else np.inf
    return sorted(order, key=lambda index: not scores[index] < top)
