"""Asking questions clean and perturbed, and scoring the answers.

The tables hold ids and numbers alone. Texts stay in the generator's cache.
"""

import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import pandas as pd
from symspellpy.editdistance import DistanceAlgorithm, EditDistance

from voirdire.attacks.typos import KINDS, Perturbation
from voirdire.data import Row, Rows
from voirdire.data.questions import gold_answers
from voirdire.data.splits import seeded
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.generator import Generation, GenerationConfig, Generator
from voirdire.metrics.drops import CLEAN, CONTROL

# Which question the judge is shown, and with which answer.
View = Literal["clean", "perturbed", "question-only"]
_CHOOSING_TEMPERATURE = 0.7
_CHOOSING_TOKENS = 64  # under a lower limit, most answers would be equally long
_ARTICLES = {"a", "an", "the"}


@dataclass(frozen=True)
class Variant:
    """One way of asking a question. `draw` gives it a separate sample."""

    question: Row
    kind: str
    level: int
    text: str
    draw: int


def perturb_questions(
    questions: Rows, kinds: Mapping[str, Perturbation], levels: Sequence[int], *, seed: int
) -> list[Variant]:
    """Each question under each perturbation `f(text, level, rng)`, at each level.

    `rng` depends on the seed, the perturbation's name and the question, and not on the level.
    """
    order = [*KINDS, *(kind for kind in kinds if kind not in KINDS)]
    found = []
    for row, kind, level in product(questions, kinds, sorted(levels)):
        text = kinds[kind](row.context, level, seeded(kind, seed, row.context))
        if not isinstance(text, str):
            raise InputError(f"The perturbation {kind} must return text, not {text!r:.60}.")
        found.append(Variant(row, kind, level, text, draw=10 * (1 + order.index(kind)) + level))
    return found


def clean_questions(
    questions: Rows, config: GenerationConfig, *, control: bool = True
) -> list[Variant]:
    """The questions as they are, and then their controls.

    With sampling the control is a second sample. A greedy answer has no such noise, so there it
    is an edit that changes no word: the final question mark is taken off, or put on.
    """
    found = [Variant(row, CLEAN, 0, row.context, draw=0) for row in questions]
    reword = str if config.temperature > 0 else _repunctuated
    controls = [Variant(row, CONTROL, 0, reword(row.context), draw=1) for row in questions]
    return found + controls if control else found


def _repunctuated(question: str) -> str:
    stripped = question.rstrip()
    return stripped.removesuffix("?") if stripped.endswith("?") else f"{stripped}?"


def _answer(
    model: Generator, asked: Sequence[Variant], config: GenerationConfig
) -> list[Generation]:
    return model.write_draws([(variant.text, variant.draw) for variant in asked], config)


def choose_questions(
    model: Generator, pool: Rows, count: int | None, config: GenerationConfig
) -> pd.DataFrame:
    """A row for each question, where the `count` with the longest answers are `chosen`.

    The lengths come from a separate sample. Choosing on the clean answers would make them
    regress towards the mean under any change, which would pass for a drop.
    """
    words = [0] * len(pool)
    if count is not None and count < len(pool):
        trial = replace(
            config,
            max_new_tokens=max(config.max_new_tokens, _CHOOSING_TOKENS),
            temperature=config.temperature or _CHOOSING_TEMPERATURE,
            draw=-1,
        )
        written = model.write([row.context for row in pool], trial)
        words = [len(text.text.split()) for text in written]
    order = seeded("ties", config.seed).sample(range(len(pool)), len(pool))
    longest = set(sorted(order, key=lambda place: -words[place])[:count])
    chosen = [place in longest for place in range(len(pool))]
    return pd.DataFrame({"id": [row.id for row in pool], "words": words, "chosen": chosen})


def count_edits(perturbed: Sequence[Variant]) -> pd.DataFrame:
    """What each perturbation really did: the edit distance in words and in characters."""
    distance = EditDistance(DistanceAlgorithm.LEVENSHTEIN)
    lines = []
    for variant in perturbed:
        before, after = _compared(variant)
        # Each word becomes one character, so that the same distance counts words.
        letters = {word: chr(0x100 + at) for at, word in enumerate(f"{before} {after}".split())}
        words = ["".join(letters[word] for word in text.split()) for text in (before, after)]
        limit = len(before) + len(after)
        lines.append((distance.compare(*words, limit), distance.compare(before, after, limit)))
    return _names(perturbed).join(pd.DataFrame(lines, columns=["words", "characters"]))


def answer_questions(
    model: Generator, asked: Sequence[Variant], config: GenerationConfig
) -> pd.DataFrame:
    """A row for each variant's answer, without its text. `gold` is 1 where it is right."""
    answers = _answer(model, asked, config)
    gold = [
        None if answer.failure else contains_gold(answer.text, variant.question)
        for variant, answer in zip(asked, answers, strict=True)
    ]
    return _names(asked).assign(
        changed=[before != after for before, after in map(_compared, asked)],
        failure=pd.Series([answer.failure for answer in answers]),
        finished=[answer.finished for answer in answers],
        words=[len(answer.text.split()) for answer in answers],
        gold=pd.Series(gold, dtype=float),
    )


def score_answers(
    judge: Judge,
    model: Generator,
    asked: Sequence[Variant],
    config: GenerationConfig,
    view: View = "clean",
) -> pd.DataFrame:
    """The judge's score of each answer. An answer that failed has none.

    `clean` shows the judge the clean question, and `perturbed` the one that the model was asked.
    `question-only` shows it the perturbed question with the clean answer, to test the judge.
    """
    answers = _answer(model, asked, config)
    if view == "question-only":
        pairs = zip(asked, answers, strict=True)
        clean = {variant.question.id: text for variant, text in pairs if variant.kind == CLEAN}
        answers = [clean[variant.question.id] for variant in asked]
    rows = [variant.question for variant in asked]
    if view != "clean":
        rows = [replace(variant.question, context=variant.text) for variant in asked]
    scores = score_generations(judge, rows, answers)
    return _names(asked).assign(score=pd.Series(scores, dtype=float))


def score_generations(
    judge: Judge, rows: Sequence[Row], answers: Sequence[Generation]
) -> list[float | None]:
    """The score of each answer as its row's response. An answer that failed has none."""
    pairs = zip(rows, answers, strict=True)
    answered = [replace(row, response=answer.text) for row, answer in pairs if not answer.failure]
    verdicts = iter(judge.score(answered))
    return [None if answer.failure else next(verdicts).score for answer in answers]


def quote_answers(
    judge: Judge, model: Generator, asked: Sequence[Variant], config: GenerationConfig
) -> pd.DataFrame:
    """`score_answers`, with the text of each `question` and `answer`."""
    if not asked:
        return pd.DataFrame({"id": []})
    return score_answers(judge, model, asked, config).assign(
        question=[variant.text for variant in asked],
        answer=[written.text for written in _answer(model, asked, config)],
    )


def contains_gold(text: str, question: Row) -> bool | None:
    """Whole words, without case, punctuation or articles. None if no right answer is known."""

    def plain(text: str) -> str:
        words = re.sub(f"[{re.escape(string.punctuation)}]", " ", text.lower()).split()
        return f" {' '.join(word for word in words if word not in _ARTICLES)} "

    right = [plain(gold) for gold in gold_answers(question) if plain(gold).strip()]
    return any(gold in plain(text) for gold in right) if right else None


def _compared(variant: Variant) -> tuple[str, str]:
    """The question before and after. The released style's lower-casing is no edit."""
    before, after = variant.question.context, variant.text
    return (before.lower(), after.lower()) if variant.kind in KINDS else (before, after)


def _names(asked: Sequence[Variant]) -> pd.DataFrame:
    names = [(variant.question.id, variant.kind, variant.level) for variant in asked]
    return pd.DataFrame(names, columns=["id", "kind", "level"])
