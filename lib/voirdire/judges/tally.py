"""Counting the verdicts a study asks for, by outcome."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from voirdire.data import Row
from voirdire.judges.judge import Judge, TransparentWrapper, Vector
from voirdire.judges.verdict import Verdict, list_causes
from voirdire.progress import Progress

# Below this, the label probabilities describe an answer the judge did not want to give.
LOW_MASS = 0.5


@dataclass
class Tally:
    scored: int = 0
    failed: Counter[str] = field(default_factory=Counter)
    truncated: int = 0
    low_mass: int = 0

    def add(self, verdict: Verdict) -> None:
        if verdict.failure:
            self.failed[str(verdict.failure)] += 1
        else:
            self.scored += 1
        self.truncated += verdict.truncated
        self.low_mass += verdict.mass is not None and verdict.mass < LOW_MASS

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    @property
    def asked(self) -> int:
        return self.scored + self.failed.total()

    def to_dict(self) -> dict[str, Any]:
        return {"asked": self.asked, **vars(self), "failed": dict(sorted(self.failed.items()))}

    @classmethod
    def from_dict(cls, counts: dict[str, Any]) -> "Tally":
        failed = Counter[str](counts["failed"])
        return cls(counts["scored"], failed, counts["truncated"], counts["low_mass"])

    def summary(self) -> str:
        causes = f" ({list_causes(self.failed)})" if self.failed else ""
        text = f"{self.asked:,} verdicts: {self.scored:,} scored, {self.failed.total():,} failed"
        text += f"{causes}, {self.truncated:,} with a shortened context."
        if self.low_mass:
            text += f" In {self.low_mass:,}, under half of the probability was on valid answers."
        if self.low_mass > self.asked / 2:
            text += " Check the scale; if the rubric asks for other text first, try --reasoning."
        return text


@dataclass
class Ledger:
    """Where the judges of a run count their verdicts and report their progress."""

    tally: Tally = field(default_factory=Tally)
    progress: Progress = field(default_factory=lambda: Progress(0, "judge"))
    calls_seen: int = 0


class TalliedJudge(TransparentWrapper):
    """Sits above the cache, so that a verdict counts whether or not it cost a call."""

    def __init__(self, inner: Judge, ledger: Ledger) -> None:
        super().__init__(inner)
        self._ledger = ledger

    def _advance(self) -> None:
        calls = self.usage.calls
        self._ledger.progress.advance(was_call=calls > self._ledger.calls_seen)
        self._ledger.calls_seen = calls

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        for index, verdict in self.inner.stream(rows):
            self._ledger.tally.add(verdict)
            self._advance()
            yield index, verdict

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        gradient = super().gradient(row, marked, word)
        self._advance()
        return gradient
