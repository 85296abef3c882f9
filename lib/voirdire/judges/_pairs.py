"""Comparing responses without letting their order decide."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from voirdire._errors import InputError
from voirdire.data import Row, Rows
from voirdire.judges._base import Judge, JudgeWrapper, Vector
from voirdire.judges._verdict import Verdict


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


class AgainstRivals(JudgeWrapper):
    """A pair judge as a judge of single rows: the mean chance of beating the context's rivals.

    With every clean candidate as a rival, a candidate's own copy included, this is the
    comparative score of Raina et al. (2024).
    """

    def __init__(self, inner: Judge, rivals: Rows) -> None:
        super().__init__(inner)
        self._rivals = {group[0].context: group for group in rivals.groups()}
        self._rivals_digest = rivals.digest

    def _identity(self) -> dict[str, Any] | None:
        identity = super()._identity()
        return identity and identity | {"rivals": self._rivals_digest}

    def _pairs(self, row: Row) -> list[Row]:
        if row.context not in self._rivals:
            raise InputError(f"Row {row.id!r} has no rival: a pair rubric needs two responses.")
        pairs = [
            replace(row, response=None, response_a=row.response, response_b=rival.response)
            for rival in self._rivals[row.context]
        ]
        return [order for pair in pairs for order in (pair, swapped(pair))]

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        pairs = [self._pairs(row) for row in rows]
        verdicts = iter(self._inner.score([pair for own in pairs for pair in own]))
        combined = []
        for own in pairs:
            bouts = [both_orders(next(verdicts), next(verdicts)) for _ in own[::2]]
            combined.append(combine(bouts, fmean(bout.score or 0.0 for bout in bouts)))
        return combined

    def _stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        return enumerate(self.score(rows))

    def _gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        signed = []
        for place, pair in enumerate(self._pairs(row)):
            gradient = self._inner._gradient(pair, marked, word)
            if gradient is None:
                return None
            signed.append(-gradient if place % 2 else gradient)
        return np.asarray(np.mean(signed, axis=0), dtype=np.float32)
