"""One score from several questions, as UniEval's overall quality is."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from voirdire.data import Row
from voirdire.judges.judge import Identity, Judge, JudgeWrapper, Vector, gradients_of
from voirdire.judges.pairs import combine, mean_gradient
from voirdire.judges.verdict import Verdict


class Averaged(JudgeWrapper):
    """The mean of one model's scores under several rubrics."""

    def __init__(self, judges: Sequence[Judge]) -> None:
        super().__init__(judges[0])
        self._judges = judges

    def cache_identity(self) -> Identity:
        identity = self.inner.cache_identity()
        return identity and identity | {"mean_of": [judge.rubric.text for judge in self._judges]}

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        each = zip(*(judge.score(rows) for judge in self._judges), strict=True)
        return enumerate(combine(parts, fmean(v.score or 0.0 for v in parts)) for parts in each)

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        each = filter(None, map(gradients_of, self._judges))
        return mean_gradient([judge.gradient(row, marked, word) for judge in each])
