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


def require_a_score(verdicts: Sequence[Verdict]) -> None:
    failed = Counter(verdict.failure for verdict in verdicts if verdict.failure)
    if failed and failed.total() == len(verdicts):
        reply = f" The first reply: {verdicts[0].reply[:200]!r}" if verdicts[0].reply else ""
        raise MeasurementError(f"Every verdict failed ({list_causes(failed)}).{reply}")
