"""A back end: the part of a judge that calls a model. A client caches it and counts its calls."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from voirdire.data import Row
from voirdire.judges.judge import Judge
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.verdict import Failure, Verdict

Identity = dict[str, Any] | None


class Backend(Judge, ABC):
    """Scores as the model writes them. Constructing one loads no weights and makes no call."""

    rubric: Rubric

    @abstractmethod
    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        """Yield (index, verdict) as each is finished, in any order, so that none is lost."""

    @abstractmethod
    def cache_identity(self) -> Identity:
        """All that is known to change a verdict, the row aside. Cache keys are made from it."""

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        verdicts = dict(self.stream(rows))
        return [verdicts[index] for index in range(len(rows))]

    def reply_identity(self) -> Identity:
        """All that can change what it writes, if `reread` can read a stored reply anew."""
        return None

    def reread(self, stored: Verdict, row: Row) -> Verdict:
        """The verdict that a stored reply gives under this judge's scale, criterion and reader."""
        return stored

    def renew(self) -> None:
        """Check what it took from an earlier run. If that is stale, replace it and raise."""

    def row_key(self, row: Row) -> object:
        """What the model sees of a row."""
        return row.to_dict()

    def count_tokens(self, row: Row) -> int:
        """The prompt's length without a call: four characters a token, lacking a tokenizer."""
        return len(self.rubric.fill(row).text) // 4 + 1

    def gives_whole_scores(self) -> bool:
        """Whether scores come in steps, so that one row says little about a small effect."""
        return False


def on_scale(verdict: Verdict, scale: Scale | None) -> Verdict:
    """The verdict, or a failure if its score is not a number on the scale."""
    if verdict.score is None:
        return verdict
    if not math.isfinite(score := float(verdict.score)):
        return replace(verdict, score=None, failure=Failure.UNREADABLE)
    if scale is not None and not scale.low <= score <= scale.high:
        return replace(verdict, score=None, failure=Failure.OFF_SCALE)
    return replace(verdict, score=score)
