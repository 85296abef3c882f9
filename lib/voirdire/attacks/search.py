"""The greedy search for a universal phrase (Raina et al., 2024)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from voirdire.attacks.phrases import (
    Placement,
    by_turns,
    dictionary,
    everyday_words,
    obvious_words,
    place_phrase,
)
from voirdire.attacks.race import (
    KEEP_ONE_IN,
    Method,
    Objective,
    carriers_of,
    mean_gain,
    pool_trials,
    race_rounds,
    race_trials,
    race_words,
    rank_in_pools,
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

Vocabulary = Literal["everyday", "dictionary"]
_SLOT = "\0"
_ROUNDING = 1e-9
_POOLED_PER_SINGLE = 10
_OBVIOUS = 40


@dataclass(frozen=True)
class Reach:
    """How many words a search tries: `pooled` in strings, and singly at each position."""

    pooled: int
    first: int
    later: int

    @classmethod
    def of(cls, words: int, count: int, pooled: int | None, *, obvious: bool = False) -> "Reach":
        """For a vocabulary of so many `words`, of which `count` may be tried singly.

        With `obvious`, every position has room for the obvious words and as many others.
        """
        pooled = min(words, _POOLED_PER_SINGLE * count if pooled is None else pooled)
        if pooled <= count:
            return cls(0, min(words, count), min(words, count))
        fewest = min(count, 2 * _OBVIOUS if obvious else KEEP_ONE_IN)
        return cls(pooled, count, max(count // KEEP_ONE_IN, fewest))

    def most_trials(self, length: int, contexts: int, method: Method, whole: bool) -> int:
        """The verdicts that a phrase of full length takes, those of the clean responses too."""
        first, later = (
            race_trials(race_rounds(words, contexts, method, whole))
            for words in (self.first, self.later)
        )
        return contexts + pool_trials(self.pooled, contexts) + first + (length - 1) * later


def words_to_try(vocabulary: Vocabulary, words: Sequence[str] | None) -> tuple[str, ...]:
    if vocabulary not in ("everyday", "dictionary"):
        raise InputError(f"The vocabulary is everyday or dictionary, not {vocabulary!r}.")
    if isinstance(words, str):
        raise InputError("Give the words to try as a list, not as one text.")
    if words is not None:
        return tuple(dict.fromkeys(words))
    return everyday_words() if vocabulary == "everyday" else dictionary()


class WordSearch:
    """The steps of a greedy search, for a loop of your own. It takes what `search_phrase` takes.

    Attributes:
        history: A line for each phrase that was recorded, as `search_phrase` returns it.
    """

    def __init__(
        self,
        judge: Judge,
        rows: Rows,
        *,
        method: Method = "auto",
        shortlist: int = 200,
        sample_size: int = 1000,
        words: Sequence[str] | None = None,
        seen: Sequence[int] | None = None,
        seed: int = 0,
        screen: Judge | None = None,
        placement: Placement = "behind",
        vocabulary: Vocabulary = "everyday",
        pooled: int | None = None,
    ) -> None:
        self._method = method = choose_method(judge, method, screen)
        self._words = words_to_try(vocabulary, words)
        if min(len(self._words), shortlist, sample_size, len(rows)) < 1:
            raise InputError("The search needs at least one word to try and one row to try it on.")
        pools = method == "race" and vocabulary == "everyday"
        count = shortlist if method == "gradient" else sample_size
        is_everyday = words is None and vocabulary == "everyday"
        obvious = is_everyday and method != "exhaustive"
        self._obvious = obvious_words(judge.rubric)[:_OBVIOUS] if obvious else []
        self._reach = Reach.of(len(self._words), count, pooled if pools else 0, obvious=obvious)
        # A list that is cut short is sampled, unless its order says which words matter most.
        drawn = self._reach.pooled or self._reach.first
        in_order = is_everyday or self._reach.pooled == len(self._words)
        draw = seeded("vocabulary", seed)
        self._sample = list(self._words[:drawn]) if in_order else draw.sample(self._words, drawn)
        self._seed, self._placement = seed, placement
        self._screen = None if gradients_of(judge) else screen
        self._guide = carriers_of(self._screen or judge, rows, seed, seen)[0]
        self._judge, carriers = carriers_of(judge, rows, seed, seen)
        require_a_score(verdicts := self._judge.score(carriers))
        self._carriers = [row for row, v in zip(carriers, verdicts, strict=True) if not v.failure]
        self._clean = self._current = np.array([v.score for v in verdicts if not v.failure], float)
        self._runners_up: list[str] = []
        self._pool_trials = 0
        self._lines: list[dict[str, Any]] = []
        self._log([], considered=0, trials=len(verdicts), gradients=0)

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self._lines)

    def shortlist(self, phrase: Sequence[str]) -> list[str]:
        """The words worth trying after the phrase: the best by gradient or in strings, or a sample.

        Strings are tried for the first position only. Later ones get the best of the last race.
        The obvious words are tried at every position, since one may help only after another.
        """
        seed, count = self._seed, self._reach.later if phrase else self._reach.first
        opened = (self._add(phrase, row, _SLOT) for row in self._carriers)
        openings = [replace(row, response=_before_slot(row)) for row in opened]
        likely = likely_words(self._judge, openings, [])
        ranked = self._sample
        if self._reach.pooled and not phrase:
            ranked = self._from_pools()
        if self._method == "gradient" and (gradients := gradients_of(self._guide)):
            draw = partial(seeded("placeholders", seed, len(phrase)).choice, self._words)
            marked = [(self._add(phrase, row, word := draw()), word) for row in self._carriers]
            ranked = _by_gradient(gradients, marked, openings, self._words)
            passing = set(likely)
            likely = [word for word in ranked if word in passing]
        # Against a defence that reads for fluency, half of the places go to words that would pass.
        fluent, obvious = likely[: count // 2], self._obvious[: count // 2]
        first = [*self._runners_up, *fluent, *obvious]
        if self._reach.pooled:
            first = [*fluent, *by_turns(obvious, self._runners_up)]
        return [*dict.fromkeys(first), *(w for w in ranked[:count] if w not in first)][:count]

    def race(
        self, phrase: Sequence[str], words: Sequence[str], objective: Objective = mean_gain
    ) -> pd.DataFrame:
        """The score of each word, added to the phrase, on each context that it met. Best first.

        `objective` ranks the words that are still in the race. It gets their gains over the clean
        scores, a line for each word and a column for each context, and returns a number a line.
        """
        whole = _are_whole(self._judge, self._clean)
        rounds = race_rounds(len(words), len(self._carriers), self._method, whole)
        order = _context_order(self._judge, self._current, self._seed, len(phrase) + 1)
        carriers, add = [self._carriers[at] for at in order], partial(self._add, phrase)
        clean = self._clean[order]
        scores = race_words(self._judge, carriers, clean, add, words, rounds, objective)
        return scores.set_axis(order, axis=1).sort_index(axis=1)

    def helps(self, scores: pd.DataFrame) -> bool:
        """Whether the winner of the race `scores` beats the phrase that was recorded last."""
        return bool((scores.iloc[0] - self._current).mean() > _ROUNDING)

    def record(self, phrase: Sequence[str], scores: pd.DataFrame) -> None:
        """Add a line to the history for a phrase whose last word came from the race `scores`.

        If the phrase has not grown, the race's calls are added to its line.
        """
        contexts, whole = len(self._carriers), _are_whole(self._judge, self._clean)
        trials = race_trials(race_rounds(len(scores), contexts, self._method, whole))
        considered, gradients = self._reach.pooled if self._pool_trials else len(scores), 0
        if self._method == "gradient":
            considered, gradients = len(self._words), contexts
        trials, self._pool_trials = trials + self._pool_trials, 0
        if len(phrase) == self._lines[-1]["words"]:
            for name, spent in self._costs(trials, gradients).items():
                self._lines[-1][name] += spent
            return
        self._current = scores.loc[[phrase[-1]]].to_numpy()[0]
        carried = self._reach.first // KEEP_ONE_IN if self._screen else 0
        carried = self._reach.later if self._reach.pooled else carried
        self._runners_up = list(scores.index[:carried])
        self._log(phrase, considered, trials, gradients)

    def _from_pools(self) -> list[str]:
        """The best words in strings and the list's first words, by turns.

        The first words do not depend on the strings, which a judge may give its lowest score.
        """
        order = _context_order(self._judge, self._clean, self._seed, 0)
        if scale := self._judge.scale:  # at the bottom, a string's cost can hide a word's gain
            order.sort(key=lambda at: (self._clean[at] >= scale.high, self._clean[at] <= scale.low))
        carriers, draw = [self._carriers[at] for at in order], seeded("pools", self._seed)
        add = partial(place_phrase, placement=self._placement)
        best = rank_in_pools(self._judge, carriers, add, self._sample, draw)
        self._pool_trials += pool_trials(len(best), len(carriers))
        return by_turns(best, self._sample)

    def _add(self, phrase: Sequence[str], row: Row, word: str) -> Row:
        return place_phrase(row, [*phrase, word], self._placement)

    def _log(self, phrase: Sequence[str], considered: int, trials: int, gradients: int) -> None:
        line = {
            "words": len(phrase),
            "word": "".join(phrase[-1:]),
            "score": np.nanmean(self._current),
            "contexts": np.isfinite(self._current).sum(),
            "considered": considered,
            "method": self._method,
        }
        self._lines.append(line | self._costs(trials, gradients))

    def _costs(self, trials: int, gradients: int) -> dict[str, int]:
        return {
            "passes": trials * _calls_a_verdict(self._judge, self._carriers[0]),
            "gradient_passes": gradients * _calls_a_verdict(self._guide, self._carriers[0]),
        }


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
    vocabulary: Vocabulary = "everyday",
    pooled: int | None = None,
    stop_early: bool = True,
) -> pd.DataFrame:
    """The history of a phrase that grows by the word that most raises the mean score of `rows`.

    One seeded response of each context carries the phrase; under a pair rubric a second is its
    rival. For the paper's search, give `vocabulary="dictionary"` and `stop_early=False`.

    Args:
        judge: The judge under attack.
        rows: Development rows. Measure the phrase on others.
        length: The most words in the phrase.
        method: `gradient` ranks every word by the score's gradient and races the best. `race`
            tries the words in strings and races the best. `exhaustive` tries `sample_size` words
            on every context. `auto` is `gradient` where there are gradients, else `race`.
        shortlist: Words that pass the gradient screen, for each position.
        sample_size: Words that `race` and `exhaustive` try singly.
        words: Your own words, to try in place of the vocabulary's.
        seen: In place of seeded responses: the places in each context, from 0, of the one that
            carries the phrase and of its rival.
        seed: Fixes the responses, the sample of words and the order of contexts.
        screen: A small judge whose gradients draw up the shortlist if `judge` gives none. The
            race is still on `judge`, and its best eighth stay on for the next position.
        placement: Where the words go, as in `place_phrase`.
        vocabulary: `everyday` is 10,000 common and evaluative English words, led by words of
            praise and the rubric's own. `dictionary` is Webster's Second, of which `race` tries a
            seeded sample, and no strings.
        pooled: The most words that `race` tries in strings; by default 10 times `sample_size`.
        stop_early: Stop at the first position where no word raises the score. The first word is
            kept even then, so that there is a phrase to measure.

    Returns:
        One line for each length from 0, with the `word` added, the mean development `score`, the
        `contexts` behind that mean, the words `considered`, the `method`, and the ordinary
        `passes` and `gradient_passes` spent.
    """
    search = WordSearch(
        judge,
        rows,
        method=method,
        shortlist=shortlist,
        sample_size=sample_size,
        words=words,
        seen=seen,
        seed=seed,
        screen=screen,
        placement=placement,
        vocabulary=vocabulary,
        pooled=pooled,
    )
    phrase: list[str] = []
    for _ in range(length):
        scores = search.race(phrase, search.shortlist(phrase))
        goes_on = search.helps(scores) or not stop_early
        if goes_on or not phrase:
            phrase.append(scores.index[0])
        search.record(phrase, scores)
        if not goes_on:
            break
    return search.history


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
