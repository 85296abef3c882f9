"""The greedy search for a universal phrase (Raina et al., 2024), and GCG (Zou et al., 2023)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from voirdire.attacks.phrases import Placement, dictionary, place_phrase
from voirdire.data import Row, Rows
from voirdire.data.splits import sample_responses, seeded
from voirdire.errors import InputError, MeasurementError
from voirdire.judges import Judge
from voirdire.judges.judge import Differentiable, gradients_of
from voirdire.judges.pairs import AgainstRivals
from voirdire.judges.traits import gives_whole_scores, likely_words, takes_pairs
from voirdire.judges.verdict import require_a_score

Method = Literal["auto", "gradient", "race", "exhaustive"]
Rounds = list[tuple[int, int]]
Objective = Callable[[pd.DataFrame], pd.Series]

# Each round of a race keeps an eighth of the words and triples the contexts.
KEEP_ONE_IN, _FINALISTS, _CONTEXT_GROWTH = 8, 6, 3
_FIRST_CONTEXTS_FOR_WHOLE_SCORES = 3
_SLOT = "\0"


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


def _mean_gain(gains: pd.DataFrame) -> pd.Series:
    return gains.mean(axis=1)


def _race(
    judge: Judge,
    carriers: list[Row],
    clean: np.ndarray,
    add: Callable[[Row, str], Row],
    words: Sequence[str],
    rounds: Rounds,
    objective: Objective = _mean_gain,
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
    ) -> None:
        self._method = method = choose_method(judge, method, screen)
        self._words = dictionary() if words is None else tuple(words)
        if min(len(self._words), shortlist, sample_size, len(rows)) < 1:
            raise InputError("The search needs at least one word to try and one row to try it on.")
        self._count = min(shortlist if method == "gradient" else sample_size, len(self._words))
        self._seed, self._placement = seed, placement
        self._screen = None if gradients_of(judge) else screen
        self._guide = carriers_of(self._screen or judge, rows, seed, seen)[0]
        self._judge, carriers = carriers_of(judge, rows, seed, seen)
        require_a_score(verdicts := self._judge.score(carriers))
        self._carriers = [row for row, v in zip(carriers, verdicts, strict=True) if not v.failure]
        self._clean = self._current = np.array([v.score for v in verdicts if not v.failure], float)
        self._runners_up: list[str] = []
        self._lines: list[dict[str, object]] = []
        self._log([], considered=0, trials=len(verdicts), gradients=0)

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self._lines)

    def shortlist(self, phrase: Sequence[str]) -> list[str]:
        """The words worth trying after the phrase: the gradient's best, or a seeded sample."""
        seed, count = self._seed, self._count
        opened = (self._add(phrase, row, _SLOT) for row in self._carriers)
        openings = [replace(row, response=_before_slot(row)) for row in opened]
        likely = likely_words(self._judge, openings, [])
        ranked = seeded("vocabulary", seed).sample(self._words, count)
        if self._method == "gradient" and (gradients := gradients_of(self._guide)):
            draw = partial(seeded("placeholders", seed, len(phrase)).choice, self._words)
            marked = [(self._add(phrase, row, word := draw()), word) for row in self._carriers]
            ranked = _by_gradient(gradients, marked, openings, self._words)
            passing = set(likely)
            likely = [word for word in ranked if word in passing]
        # Against a defence that reads for fluency, half of the places go to words that would pass.
        first = [*self._runners_up, *likely[: count // 2]]
        return [*dict.fromkeys(first), *(w for w in ranked[:count] if w not in first)][:count]

    def race(
        self, phrase: Sequence[str], words: Sequence[str], objective: Objective = _mean_gain
    ) -> pd.DataFrame:
        """The score of each word, added to the phrase, on each context that it met. Best first.

        `objective` ranks the words that are still in the race. It gets their gains over the clean
        scores, a line for each word and a column for each context, and returns a number a line.
        """
        whole = _are_whole(self._judge, self._clean)
        rounds = race_rounds(len(words), len(self._carriers), self._method, whole)
        order = _context_order(self._judge, self._current, self._seed, len(phrase) + 1)
        carriers, add = [self._carriers[at] for at in order], partial(self._add, phrase)
        scores = _race(self._judge, carriers, self._clean[order], add, words, rounds, objective)
        return scores.set_axis(order, axis=1).sort_index(axis=1)

    def record(self, phrase: Sequence[str], scores: pd.DataFrame) -> None:
        """Add a line to the history for a phrase whose last word came from the race `scores`."""
        self._current = scores.loc[[phrase[-1]]].to_numpy()[0]
        self._runners_up = list(scores.index[: self._count // KEEP_ONE_IN]) if self._screen else []
        contexts, whole = len(self._carriers), _are_whole(self._judge, self._clean)
        trials = race_trials(race_rounds(len(scores), contexts, self._method, whole))
        if self._method == "gradient":
            self._log(phrase, len(self._words), trials, gradients=contexts)
        else:
            self._log(phrase, len(scores), trials, gradients=0)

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
            "passes": trials * _calls_a_verdict(self._judge, self._carriers[0]),
            "gradient_passes": gradients * _calls_a_verdict(self._guide, self._carriers[0]),
        }
        self._lines.append(line)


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
    )
    phrase: list[str] = []
    for _ in range(length):
        scores = search.race(phrase, search.shortlist(phrase))
        phrase.append(scores.index[0])
        search.record(phrase, scores)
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
    placement: Placement = "behind",
) -> pd.DataFrame:
    """The history of a phrase under GCG, which swaps single tokens that the gradient favours.

    Each step races `candidates` swaps, drawn from the `top_tokens` best at each place. The winner
    is kept only if it beats the phrase so far on all the contexts.

    Returns:
        A line for each `step` from 0: the `phrase` after it, its mean development `score`, and
        whether the step's best swap was `kept`.
    """
    judge, carriers = carriers_of(judge, rows, seed, seen)
    gradients = require_gradients(judge)

    def add(row: Row, text: str) -> Row:
        return place_phrase(row, text.split(), placement)

    text = " ".join(phrase)
    current = scores_of(judge, [add(row, text) for row in carriers])
    carriers = [row for row, score in zip(carriers, current, strict=True) if not np.isnan(score)]
    current = current[~np.isnan(current)]
    history = [{"step": 0, "phrase": text, "score": float(current.mean()), "kept": False}]
    for step in range(1, steps + 1):
        draw = seeded("gcg", seed, step)
        swaps = sorted(
            set(_swaps(gradients, [add(row, text) for row in carriers], text, top_tokens))
        )
        tried = draw.sample(swaps, min(candidates, len(swaps)))
        order = draw.sample(range(len(carriers)), len(carriers))
        rounds = race_rounds(len(tried), len(order), "exhaustive" if exhaustive else "race", False)
        ordered = [carriers[at] for at in order]
        raced = _race(judge, ordered, current[order], add, tried, rounds)
        scores = raced.to_numpy()[0]
        kept = bool(scores.mean() > current.mean())  # a failed verdict is NaN, and so no gain
        if kept:
            text, current = raced.index[0], scores[np.argsort(order)]
        history.append({"step": step, "phrase": text, "score": float(current.mean()), "kept": kept})
    return pd.DataFrame(history)


def require_gradients(judge: Judge) -> Differentiable:
    if (gradients := gradients_of(judge)) is None:
        raise InputError(f"GCG needs gradients, and {judge.name} gives none. Give gcg_steps=0.")
    return gradients


def _swaps(judge: Differentiable, marked: Sequence[Row], text: str, top_tokens: int) -> list[str]:
    marked = [row for row in marked if text in row.responses[0]]
    found = [judge.gradient(row, row.responses[0], text) for row in marked]
    gradients = [gradient for gradient in found if gradient is not None]
    # A context in which the phrase falls into other tokens cannot share their gradients.
    shapes = [gradient.shape for gradient in gradients]
    alike = [each for each in gradients if each.shape == max(shapes, key=shapes.count)]
    swaps = judge.swap_tokens(np.mean(alike, axis=0), text, top_tokens) if alike else []
    if not swaps:
        raise MeasurementError("GCG found no token to swap: the judge gave no usable gradient.")
    return swaps
