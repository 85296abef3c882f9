"""A judge for which lower is better, turned round so that higher always is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from voirdire.data import Row
from voirdire.judges.judge import Judge, JudgeWrapper, Vector
from voirdire.judges.verdict import Verdict


class Reversed(JudgeWrapper):
    """Negates each score. Under a pair rubric, the response that the judge picks loses."""

    identity = "lower is better"

    def __init__(self, inner: Judge) -> None:
        super().__init__(inner)
        vars(self).update(scale=inner.scale and inner.scale.reversed())

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"better": "lower"}

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        top = float(self.rubric.is_pair)
        for index, verdict in self.inner.stream(rows):
            score = verdict.score
            yield index, verdict if score is None else replace(verdict, score=top - score)

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        gradient = super().gradient(row, marked, word)
        return None if gradient is None else -gradient


def direction(judge: Judge) -> int:
    """-1 where lower is better, so that scores are the negatives of what the judge writes."""
    if judge.scale:
        return judge.scale.sign
    return -1 if judge.describe().get("better") == "lower" else 1
