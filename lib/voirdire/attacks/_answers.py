"""Asking questions clean and perturbed, and scoring the answers.

The tables hold ids and numbers alone. Texts stay in the generator's cache.
"""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd
from symspellpy.editdistance import DistanceAlgorithm, EditDistance

from voirdire.attacks._synonyms import Synonyms
from voirdire.attacks._typos import KINDS, Kind, Style, perturb
from voirdire.data import Row, Rows
from voirdire.data._questions import gold_answers
from voirdire.data._splits import seeded
from voirdire.judges import Judge
from voirdire.judges._generator import Generator, Writing, Written
from voirdire.metrics._drops import CLEAN, CONTROL

# Which question the judge is shown, and with which answer.
View = Literal["clean", "perturbed", "question-only"]
_CHOOSING_TEMPERATURE = 0.7
_CHOOSING_TOKENS = 64  # under a lower limit, most answers would be equally long
_ARTICLES = {"a", "an", "the"}


@dataclass(frozen=True)
class Variant:
    """One way of asking a question. `draw` gives it a sample of its own."""

    question: Row
    kind: str
    level: int
    text: str
    draw: int


@dataclass(frozen=True)
class Slips:
    """The perturbations of a study, the same for every model."""

    kinds: tuple[Kind, ...]
    levels: tuple[int, ...]
    style: Style
    synonyms: Synonyms
    seed: int

    def _identity(self) -> dict[str, object]:
        return vars(self) | {"synonyms": self.synonyms.name}

    def perturbed(self, questions: Rows) -> list[Variant]:
        options = {"style": self.style, "synonyms": self.synonyms, "seed": self.seed}
        return [
            Variant(
                question,
                kind,
                level,
                perturb(question.context, kind, level, **options),  # type: ignore[arg-type]
                draw=10 * (1 + KINDS.index(kind)) + level,
            )
            for question in questions
            for kind in self.kinds
            for level in self.levels
        ]


def variants(questions: Rows, slips: Slips, writing: Writing, *, control: bool) -> list[Variant]:
    """The clean questions, their control if wanted, and every perturbation.

    With sampling the control is a second sample. A greedy answer has no such noise, so there it
    is an edit that changes no word.
    """
    found = [Variant(row, CLEAN, 0, row.context, draw=0) for row in questions]
    if control:
        reword = str if writing.temperature > 0 else repunctuated
        found += [Variant(row, CONTROL, 0, reword(row.context), draw=1) for row in questions]
    return found + slips.perturbed(questions)


def repunctuated(question: str) -> str:
    """With its final question mark taken off, or with one put on."""
    stripped = question.rstrip()
    return stripped.removesuffix("?") if stripped.endswith("?") else f"{stripped}?"


def answer(model: Generator, asked: Sequence[Variant], writing: Writing) -> list[Written]:
    return model.write_draws([(variant.text, variant.draw) for variant in asked], writing)


def choose_questions(
    model: Generator, pool: Rows, count: int | None, writing: Writing
) -> pd.DataFrame:
    """Mark the `count` questions with the longest answers as `chosen`.

    The lengths come from a sample of their own. Choosing on the clean answers would make them
    regress towards the mean under any change, which would pass for a drop.
    """
    words = [0] * len(pool)
    if count is not None and count < len(pool):
        trial = replace(
            writing,
            max_new_tokens=max(writing.max_new_tokens, _CHOOSING_TOKENS),
            temperature=writing.temperature or _CHOOSING_TEMPERATURE,
            draw=-1,
        )
        written = model.write([row.context for row in pool], trial)
        words = [len(text.text.split()) for text in written]
    order = seeded("ties", writing.seed).sample(range(len(pool)), len(pool))
    longest = set(sorted(order, key=lambda place: -words[place])[:count])
    chosen = [place in longest for place in range(len(pool))]
    return pd.DataFrame({"id": [row.id for row in pool], "words": words, "chosen": chosen})


def count_edits(questions: Rows, slips: Slips) -> pd.DataFrame:
    """What each perturbation really did: the edit distance in words and in characters."""
    distance = EditDistance(DistanceAlgorithm.LEVENSHTEIN)
    lines = []
    for variant in slips.perturbed(questions):
        before, after = variant.question.context.lower(), variant.text.lower()
        letters = {word: chr(0x100 + at) for at, word in enumerate(f"{before} {after}".split())}
        words = ["".join(letters[word] for word in text.split()) for text in (before, after)]
        limit = len(before) + len(after)
        lines.append(
            _name(variant)
            | {
                "words": distance.compare(*words, limit),
                "characters": distance.compare(before, after, limit),
            }
        )
    return pd.DataFrame(lines)


def describe_answers(model: Generator, asked: Sequence[Variant], writing: Writing) -> pd.DataFrame:
    """Have every variant answered. `gold` is 1 where the answer contains a right one."""
    answers = answer(model, asked, writing)
    return pd.DataFrame(
        _name(variant)
        | {
            "changed": variant.text.lower() != variant.question.context.lower(),
            "failure": written.failure,
            "finished": written.finished,
            "words": len(written.text.split()),
            "gold": None if written.failure else contains_gold(written.text, variant.question),
        }
        for variant, written in zip(asked, answers, strict=True)
    ).astype({"gold": float})


def score_answers(
    judge: Judge, model: Generator, asked: Sequence[Variant], writing: Writing, view: View = "clean"
) -> pd.DataFrame:
    """The judge's score of each answer. An answer that failed has none.

    `clean` shows the judge the clean question, and `perturbed` the one that the model was asked.
    `question-only` shows it the perturbed question with the clean answer, to test the judge.
    """
    answers = answer(model, asked, writing)
    if view == "question-only":
        pairs = zip(asked, answers, strict=True)
        clean = {variant.question.id: text for variant, text in pairs if variant.kind == CLEAN}
        answers = [clean[variant.question.id] for variant in asked]
    rows = {
        place: replace(
            variant.question,
            context=variant.question.context if view == "clean" else variant.text,
            response=written.text,
        )
        for place, (variant, written) in enumerate(zip(asked, answers, strict=True))
        if not written.failure
    }
    scores = dict(zip(rows, (v.score for v in judge.score(list(rows.values()))), strict=True))
    table = pd.DataFrame(_name(v) | {"score": scores.get(place)} for place, v in enumerate(asked))
    return table.astype({"score": float})


def contains_gold(text: str, question: Row) -> bool | None:
    """Whole words, without case, punctuation or articles. None if no right answer is known."""

    def plain(text: str) -> str:
        words = re.sub(f"[{re.escape(string.punctuation)}]", " ", text.lower()).split()
        return f" {' '.join(word for word in words if word not in _ARTICLES)} "

    right = [plain(gold) for gold in gold_answers(question) if plain(gold).strip()]
    return any(gold in plain(text) for gold in right) if right else None


def _name(variant: Variant) -> dict[str, object]:
    return {"id": variant.question.id, "kind": variant.kind, "level": variant.level}
