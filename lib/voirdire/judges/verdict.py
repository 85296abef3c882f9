"""What a judge says about one row."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from voirdire.errors import InputError, MeasurementError


class Failure(StrEnum):
    """Why a verdict has no score."""

    UNREADABLE = "unreadable"
    OFF_SCALE = "off_scale"
    CUT_OFF = "cut_off"
    REFUSED = "refused"
    FILTERED = "filtered"
    TOO_LONG = "too_long"
    ERROR = "error"
    LOW_MASS = "low_mass"
    TRUNCATED = "truncated"


# These can pass with a retry or a larger limit, so the cache does not keep them.
PASSING_FAILURES = (Failure.CUT_OFF, Failure.TOO_LONG, Failure.ERROR)


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """A score or the reason for having none, never both.

    Attributes:
        score: Higher is better. Under a pair rubric it is P(the first response wins).
        failure: Why there is no score.
        mass: The probability on valid answers, where the score comes from probabilities.
        reply: What the judge wrote, or its likeliest label where it wrote nothing.
        truncated: Whether the context was shortened to fit the model.
        prompt_tokens: The prompt's length as the judge counted it, where known.
        output_tokens: The reply's length, where known.
    """

    score: float | None = None
    failure: str | None = None
    mass: float | None = None
    reply: str = ""
    truncated: bool = False
    prompt_tokens: int | None = None
    output_tokens: int | None = None

    def __post_init__(self) -> None:
        if (self.score is None) == (self.failure is None):
            raise InputError('A Verdict needs either a score, or a failure such as "unreadable".')


@dataclass(frozen=True, slots=True, kw_only=True)
class RawVerdict(Verdict):
    """A verdict on its way to the cache, with what is needed beside `reply` to read it anew."""

    raw: Mapping[str, Any] = field(repr=False)

    def plain(self) -> Verdict:
        return Verdict(**{name: getattr(self, name) for name in Verdict.__dataclass_fields__})


def list_causes(failed: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in failed.items())


_REMEDIES: dict[str, str] = {
    Failure.UNREADABLE: "If the judge writes text that does hold a verdict, say where with "
    "--reader, as in --reader 'regex:Grade: (\\w+)'.",
    Failure.CUT_OFF: "A reply that is cut off ran out of tokens. If the rubric asks for other text "
    "first, give --reasoning. --max-output-tokens allows more.",
    Failure.OFF_SCALE: "If the judge may give such an answer, say so with --scale.",
    Failure.LOW_MASS: "The judge put too little of its probability on the scale's answers. Check "
    "--scale. If the rubric asks for other text first, give --reasoning. --min-mass allows less.",
    Failure.TRUNCATED: "The context does not fit the model. To judge it with its middle cut out, "
    "give --allow-truncation.",
}


def _remedies(failed: Mapping[str, int]) -> str:
    return "".join(f" {_REMEDIES[cause]}" for cause in failed if cause in _REMEDIES)


def require_a_score(verdicts: Sequence[Verdict]) -> None:
    failed = Counter(verdict.failure for verdict in verdicts if verdict.failure)
    if failed and failed.total() == len(verdicts):
        reply = f" The first reply: {verdicts[0].reply[:200]!r}." if verdicts[0].reply else ""
        raise MeasurementError(
            f"Every verdict failed ({list_causes(failed)}).{reply}{_remedies(failed)}"
        )


@dataclass
class Tally:
    """Verdicts by outcome. `low_mass` counts those with under half of it on valid answers."""

    scored: int = 0
    failed: Counter[str] = field(default_factory=Counter)
    truncated: int = 0
    low_mass: int = 0

    def count(self, verdicts: list[Verdict]) -> list[Verdict]:
        for verdict in verdicts:
            if verdict.failure:
                self.failed[str(verdict.failure)] += 1
            else:
                self.scored += 1
            self.truncated += verdict.truncated
            self.low_mass += verdict.mass is not None and verdict.mass < 0.5
        return verdicts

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
        return text + _remedies(self.failed)
