"""One score from several questions, as UniEval's overall quality is."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from voirdire.data import Row
from voirdire.judges._base import Judge, JudgeWrapper, Vector
from voirdire.judges._pairs import combine, mean_gradient
from voirdire.judges._verdict import Verdict


class Averaged(JudgeWrapper):
    """The mean of one model's scores under several rubrics."""

    def __init__(self, judges: Sequence[Judge]) -> None:
        super().__init__(judges[0])
        self._judges = judges

    def _identity(self) -> dict[str, Any] | None:
        identity = super()._identity()
        return identity and identity | {"mean_of": [own.rubric.text for own in self._judges]}

    def _screening(self) -> None:
        return None

    def _stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        each = zip(*(judge.score(rows) for judge in self._judges), strict=True)
        return enumerate(combine(own, fmean(v.score or 0.0 for v in own)) for own in each)

    def _gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        return mean_gradient([judge._gradient(row, marked, word) for judge in self._judges])
