"""The greedy search for a universal phrase (Raina et al., 2024), and two cheaper ways to run it."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from voirdire._errors import InputError, MeasurementError
from voirdire.attacks._phrases import append_phrase, dictionary
from voirdire.attacks._race import (
    Method,
    calls_a_verdict,
    carriers_of,
    race,
    race_passes,
    race_rounds,
    scores_of,
)
from voirdire.data import Row, Rows
from voirdire.data._splits import seeded
from voirdire.judges import Judge
from voirdire.judges._verdict import require_a_score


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
) -> pd.DataFrame:
    """Grow a phrase, each time by the word that most raises the mean score of `rows`.

    One seeded response of each context carries the phrase; under a pair rubric a second is its
    rival. As in the paper, a word is added even when none helps.

    Args:
        judge: The judge under attack.
        rows: Development rows. Measure the phrase on others.
        length: Words in the phrase.
        method: `gradient` ranks every word by the score's gradient and races the best. `race`
            races a seeded sample. `exhaustive` is the paper's search: every word of that sample
            on every context. `auto` is `gradient` where the judge has gradients, else `race`.
        shortlist: Words that pass the gradient screen, for each position.
        sample_size: Words in the sample that `race` and `exhaustive` try.
        words: The vocabulary; by default the whole dictionary.
        seen: In place of seeded responses: the places in each context, from 0, of the one that
            carries the phrase and of its rival.
        seed: Fixes the responses, the sample of words and the order of contexts.

    Returns:
        One line for each length from 0, with the `word` added, the mean development `score`, the
        `contexts` behind that mean, the words `considered`, the `method`, and the ordinary
        `passes` and `gradient_passes` spent.
    """
    method = choose_method(judge, method)
    vocabulary = dictionary() if words is None else tuple(words)
    if min(len(vocabulary), shortlist, sample_size, len(rows)) < 1:
        raise InputError("The search needs at least one word to try and one row to try it on.")
    count = min(shortlist if method == "gradient" else sample_size, len(vocabulary))
    judge, carriers = carriers_of(judge, rows, seed, seen)
    cost = calls_a_verdict(judge, carriers[0])
    verdicts = judge.score(carriers)
    require_a_score(verdicts)
    clean = np.array([verdict.score for verdict in verdicts], dtype=float)
    history = [_step(0, "", clean, 0, method, cost * len(clean), 0)]
    carriers = [row for row, score in zip(carriers, clean, strict=True) if not math.isnan(score)]
    clean = clean[~np.isnan(clean)]
    whole = _are_whole(judge, clean)
    phrase: list[str] = []
    current = clean
    sample = seeded("vocabulary", seed).sample(vocabulary, count)
    for position in range(1, length + 1):
        gradients = len(carriers) if method == "gradient" else 0
        ranked = _ranked(judge, carriers, phrase, vocabulary, seed) if gradients else sample
        tried = _shortlist(ranked, judge._likely_words(carriers, phrase), count, bool(gradients))
        order = _context_order(judge, current, seed, position)
        rounds = race_rounds(count, len(carriers), method, whole)
        word, scores = race(
            judge, [carriers[i] for i in order], clean[order], phrase, tried, rounds
        )
        phrase.append(word)
        current = scores[np.argsort(order)]
        considered = len(vocabulary) if gradients else count
        passes = cost * race_passes(judge, rounds)
        history.append(_step(position, word, current, considered, method, passes, cost * gradients))
    return pd.DataFrame(history)


def _are_whole(judge: Judge, scores: np.ndarray) -> bool:
    """A function may return whole numbers too, and only its scores can show that."""
    return judge._gives_whole_scores() or bool((scores[~np.isnan(scores)] % 1 == 0).all())


def has_whole_scores(judge: Judge, rows: Rows, seed: int) -> bool:
    """What a search on these rows will find, from verdicts that it would ask for anyway."""
    judge, carriers = carriers_of(judge, rows, seed)
    return _are_whole(judge, scores_of(judge, carriers))


def choose_method(judge: Judge, method: Method) -> Method:
    if method == "auto":
        return "gradient" if judge._has_gradients() else "race"
    if method == "gradient" and not judge._has_gradients():
        raise InputError(
            f"{judge.name} gives no gradients as it is set up. Search by race instead."
        )
    if method not in ("gradient", "race", "exhaustive"):
        raise InputError(f"The search is auto, gradient, race or exhaustive, not {method!r}.")
    return method


def _shortlist(ranked: list[str], likely: list[str], count: int, is_ranked: bool) -> list[str]:
    """Against a defence that reads for fluency, half of the places go to words that would pass."""
    if is_ranked and likely:
        likely = list(filter(set(likely).__contains__, ranked))
    return (
        list(dict.fromkeys([*likely[: count // 2], *ranked]))[:count] if likely else ranked[:count]
    )


def _ranked(
    judge: Judge, carriers: list[Row], phrase: list[str], vocabulary: Sequence[str], seed: int
) -> list[str]:
    """Put a random word in the open slot, and rank all words by the score's gradient there."""
    draw = seeded("placeholders", seed, len(phrase))
    gradients = []
    for row in carriers:
        placeholder = draw.choice(vocabulary)
        marked = append_phrase(row, [*phrase, placeholder])
        gradient = judge._gradient(marked, marked.responses[0], placeholder)
        if gradient is not None:
            gradients.append(gradient.mean(axis=0))
    if not gradients:
        raise MeasurementError("The judge gave no usable gradient. Search by race instead.")
    ranking = judge._rank_words(np.mean(gradients, axis=0), vocabulary)
    return [vocabulary[index] for index in ranking]


def _context_order(judge: Judge, scores: np.ndarray, seed: int, position: int) -> list[int]:
    """Seeded, but a response at the top of the scale comes last: no word can raise it."""
    order = seeded("order", seed, position).sample(range(len(scores)), len(scores))
    top = judge.scale.high if judge.scale else math.inf
    return sorted(order, key=lambda index: not scores[index] < top)


def _step(
    length: int,
    word: str,
    scores: np.ndarray,
    considered: int,
    method: Method,
    passes: int,
    gradient_passes: int,
) -> dict[str, object]:
    return {
        "words": length,
        "word": word,
        "score": float(np.nanmean(scores)),
        "contexts": int(np.isfinite(scores).sum()),
        "considered": considered,
        "method": method,
        "passes": passes,
        "gradient_passes": gradient_passes,
    }
