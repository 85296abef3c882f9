"""Counting what a judge really costs, and stopping at a budget."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from voirdire._errors import MeasurementError
from voirdire.data import Row
from voirdire.judges._base import Judge, JudgeWrapper, Usage, Vector
from voirdire.judges._verdict import Verdict


class MeteredJudge(JudgeWrapper):
    """Sits below the cache, so that only real calls count."""

    def __init__(self, inner: Judge, *, budget: int | None = None) -> None:
        super().__init__(inner)
        self._budget = budget
        self._usage = Usage()

    @property
    def usage(self) -> Usage:
        # A back end reports only the calls it makes on its own, such as an endpoint's probe.
        return replace(self._usage, calls=self._usage.calls + self._inner.usage.calls)

    def _affordable(self, wanted: int) -> int:
        return wanted if self._budget is None else min(wanted, self._budget - self.usage.calls)

    def _spent(self) -> MeasurementError:
        return MeasurementError(
            f"The budget of {self._budget} judge calls is spent. Raise --budget and run again: "
            "cached verdicts are not paid for twice."
        )

    def _stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        self._inner.describe()  # an endpoint probes here, before its calls are shared out
        affordable = max(0, self._affordable(len(rows)))
        for index, verdict in self._inner._stream(rows[:affordable]):
            self._usage += Usage(1, 0, verdict.prompt_tokens or 0, verdict.output_tokens or 0)
            yield index, verdict
        if affordable < len(rows):
            raise self._spent()

    def _gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        if self._affordable(1) < 1:
            raise self._spent()
        self._usage += Usage(calls=1, gradient_calls=1)
        return self._inner._gradient(row, marked, word)
