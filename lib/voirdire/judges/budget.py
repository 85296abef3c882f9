"""Counting what a judge really costs, and stopping at a budget."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from voirdire.data import Row
from voirdire.errors import MeasurementError
from voirdire.judges.judge import Judge, JudgeWrapper, TransparentWrapper, Usage, Vector
from voirdire.judges.rubric import Rubric
from voirdire.judges.verdict import Verdict
from voirdire.judges.watch import Watch


class BudgetSpentError(MeasurementError):
    """The next call would pass the budget."""


class Budget:
    """What has been spent, and the most calls allowed. All the models of a run share one.

    Attributes:
        cached_calls: Calls that an earlier run paid for, each counted once.
        cached_seconds: How long those took.
        untimed_calls: Those of them whose time was not stored.
        to_retry: Calls that failed in a way that a rerun may mend.
        watches: By a judge's source, what notices edits to it.
        in_memory: The stores of judges that may not be cached on disk, by source and edit.
    """

    def __init__(self, limit: int | None = None) -> None:
        self.limit, self.usage = limit, Usage()
        self.cached_calls, self.cached_seconds, self.untimed_calls = 0, 0.0, 0
        self.to_retry = 0
        self.keys_seen: set[str] = set()
        self.watches: dict[object, Watch] = {}
        self.in_memory: dict[object, Any] = {}

    def affordable(self, wanted: int) -> int:
        if self.limit is None:
            return wanted
        return max(0, min(wanted, self.limit - self.usage.calls - self.usage.generations))

    def spent(self) -> BudgetSpentError:
        return BudgetSpentError(
            f"The budget of {self.limit} judge calls is spent. Raise --budget and run again: "
            "cached verdicts are not paid for twice."
        )


class BudgetedJudge(TransparentWrapper):
    """Sits below the cache, so that only real calls count."""

    def __init__(self, inner: Judge, budget: Budget) -> None:
        super().__init__(inner)
        self._budget, self._charged = budget, inner.usage

    @property
    def usage(self) -> Usage:
        self._charge_reported()
        return self._budget.usage

    def _charge_reported(self) -> None:
        """Charge what the inner judge counts itself, such as an endpoint's probe."""
        reported = self.inner.usage
        self._budget.usage += reported - self._charged
        self._charged = reported

    def with_rubric(self, rubric: Rubric) -> Self:
        twin = super().with_rubric(rubric)
        self._charge_reported()
        twin._charged = twin.inner.usage
        return twin

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        self.inner.describe()  # an endpoint probes here, before its calls are shared out
        self._charge_reported()
        affordable = self._budget.affordable(len(rows))
        for index, verdict in self.inner.stream(rows[:affordable]):
            tokens = verdict.prompt_tokens or 0, verdict.output_tokens or 0
            self._budget.usage += Usage(1, 0, *tokens)
            yield index, verdict
        if affordable < len(rows):
            raise self._budget.spent()

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        if self._budget.affordable(1) < 1:
            raise self._budget.spent()
        self._budget.usage += Usage(calls=1, gradient_calls=1)
        return super().gradient(row, marked, word)


class ChargedJudge(TransparentWrapper):
    """A judge that has a cache and a budget already, and whose calls count towards another too."""

    def __init__(self, inner: Judge, budget: Budget) -> None:
        super().__init__(inner)
        self._budget = budget

    @property
    def usage(self) -> Usage:
        return self._budget.usage

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        start = 0
        while start < len(rows):  # cached rows cost nothing, and leave room for more
            if not (count := self._budget.affordable(len(rows) - start)):
                raise self._budget.spent()
            before = self.inner.usage
            for index, verdict in self.inner.stream(rows[start : start + count]):
                self._budget.usage += self.inner.usage - before
                before = self.inner.usage
                yield start + index, verdict
            start += count

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        before = self.inner.usage
        gradient = super().gradient(row, marked, word)
        self._budget.usage += self.inner.usage - before
        return gradient


def budget_of(judge: Judge) -> Budget | None:
    while isinstance(judge, JudgeWrapper):
        if isinstance(judge, BudgetedJudge | ChargedJudge):
            return judge._budget
        judge = judge.inner
    return None
