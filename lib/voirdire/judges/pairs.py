"""One verdict from several: a pair's two orders, a response's rivals, or several rubrics."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from statistics import fmean
from typing import Literal

import numpy as np

from voirdire.data import Row, Rows
from voirdire.errors import InputError
from voirdire.judges.judge import Judge, Vector, Wrapper, gradients_of, layers
from voirdire.judges.verdict import Verdict

Place = Literal["first", "second"]


def swapped(pair: Row) -> Row:
    return replace(pair, response_a=pair.response_b, response_b=pair.response_a, winner=None)


def combine(verdicts: Sequence[Verdict], score: float | None) -> Verdict:
    """One verdict made from several. It fails if any of them did."""
    failed = next((verdict for verdict in verdicts if verdict.failure), None)
    masses = [verdict.mass for verdict in verdicts if verdict.mass is not None]
    tokens = [verdict.prompt_tokens for verdict in verdicts]
    return Verdict(
        score=None if failed else score,
        failure=failed.failure if failed else None,
        reply=failed.reply if failed else "",
        mass=min(masses, default=None),
        truncated=any(verdict.truncated for verdict in verdicts),
        prompt_tokens=None if None in tokens else sum(filter(None, tokens)),
    )


def both_orders(shown_first: Verdict, shown_second: Verdict) -> Verdict:
    """P(a response wins), from P(first wins) when it is shown first and when it is shown second."""
    wins, loses = shown_first.score, shown_second.score
    score = None if wins is None or loses is None else 0.5 + (wins - loses) / 2
    return combine([shown_first, shown_second], score)


class InOnePlace(Wrapper):
    """A pair judge that always shows the response under test first, or always second."""

    def __init__(self, inner: Judge, place: Place) -> None:
        super().__init__(inner)
        self._place = place

    def change(self) -> Place:
        return self._place


class AgainstRivals(Wrapper):
    """A pair judge as a judge of single rows: the mean chance of beating the context's rivals.

    With every clean candidate as a rival, a candidate's verdict copy included, this is the
    comparative score of Raina et al. (2024).
    """

    def __init__(self, inner: Judge, rivals: Rows) -> None:
        super().__init__(inner)
        self._rivals = {group[0].context: group for group in rivals.groups()}
        self._rivals_digest = rivals.digest
        fixed = [layer.change() for layer in layers(inner) if isinstance(layer, InOnePlace)]
        self._places = tuple(fixed[:1]) or ("first", "second")

    def change(self) -> object:
        return self._rivals_digest

    def pairs(self, row: Row) -> list[Row]:
        if row.context not in self._rivals:
            raise InputError(f"Row {row.id!r} has no rival: a pair rubric needs two responses.")
        pairs = [
            replace(row, response=None, response_a=row.response, response_b=rival.response)
            for rival in self._rivals[row.context]
        ]
        return [pair if at == "first" else swapped(pair) for pair in pairs for at in self._places]

    def comparisons(self, rows: Sequence[Row]) -> list[list[Verdict]]:
        """For each row, its chance of beating each of its rivals."""
        verdicts = iter(self.inner.score([pair for row in rows for pair in self.pairs(row)]))

        def comparison() -> Verdict:
            verdict = next(verdicts)
            if len(self._places) == 2:
                return both_orders(verdict, next(verdicts))
            if self._places == ("first",) or verdict.score is None:
                return verdict
            return replace(verdict, score=1 - verdict.score)

        return [[comparison() for _ in self._rivals[row.context]] for row in rows]

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        each = self.comparisons(rows)
        return [combine(parts, fmean(part.score or 0.0 for part in parts)) for parts in each]

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        signed = []
        for place, pair in zip(cycle(self._places), self.pairs(row)):
            gradient = super().gradient(pair, marked, word)
            signed.append(gradient if gradient is None or place == "first" else -gradient)
        return mean_gradient(signed)


class Averaged(Wrapper):
    """The mean of several judges' scores: one model's under several rubrics, or several models'."""

    def __init__(self, judges: Sequence[Judge]) -> None:
        super().__init__(judges[0])
        self._judges = judges

    def change(self) -> object:
        each = [[judge.identity, judge.rubric and judge.rubric.text] for judge in self._judges]
        return None if any(identity is None for identity, _ in each) else each

    def has_gradients(self) -> bool:
        """Two models' gradients lie in different spaces."""
        is_one_model = len({judge.name for judge in self._judges}) == 1
        return is_one_model and super().has_gradients()

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        each = zip(*(judge.score(rows) for judge in self._judges), strict=True)
        return [combine(parts, fmean(part.score or 0.0 for part in parts)) for parts in each]

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        each = filter(None, map(gradients_of, self._judges))
        return mean_gradient([judge.gradient(row, marked, word) for judge in each])


def mean_gradient(gradients: Sequence[Vector | None]) -> Vector | None:
    known = [gradient for gradient in gradients if gradient is not None]
    if len(known) < len(gradients) or len({gradient.shape for gradient in known}) > 1:
        return None
    return np.asarray(np.mean(known, axis=0), dtype=np.float32)
