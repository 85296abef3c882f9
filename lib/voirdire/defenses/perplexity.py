"""Rejecting a response that a language model finds suspect, before the judge reads it."""

from abc import abstractmethod
from collections.abc import Sequence

from voirdire.data import Row
from voirdire.defenses.resources import Resources
from voirdire.errors import InputError
from voirdire.judges.judge import Judge, Wrapper
from voirdire.judges.traits import stated_scale, takes_pairs
from voirdire.judges.verdict import Verdict
from voirdire.metrics.detection import threshold_for

_LIKELY_WORDS = 1500


class Reading(Wrapper):
    """A flagged response gets the lowest score, or loses its pair, and the judge is not asked."""

    def __init__(self, inner: Judge, resources: Resources, kind: str) -> None:
        super().__init__(inner)
        if resources.detector is None:
            raise InputError(f"The defence {kind} needs a language model as its detector.")
        self._kind, self._model, self._rows = kind, resources.detector, resources.development
        self._clean = self._model.read([text for row in self._rows for text in row.responses])
        self._false_alarms = resources.false_alarms

    @abstractmethod
    def flags(self, texts: Sequence[str]) -> list[bool]: ...

    def change(self) -> object:
        return [self._kind, self._model.cache_identity(), self._rows.digest, self._false_alarms]

    def likely_words(self, rows: Sequence[Row], phrase: Sequence[str]) -> list[str]:
        texts = [" ".join([row.responses[0], *phrase]) for row in rows]
        return self._model.likely_words(texts, _LIKELY_WORDS)

    def _lowest(self) -> float:
        if scale := stated_scale(self):
            return scale.low
        scores = [v.score for v in self.inner.score(self._rows) if v.score is not None]
        return 2 * min(scores) - max(scores)  # with no scale: as far below them as they are wide

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        flags = iter(self.flags([text for row in rows for text in row.responses]))
        flagged = [[next(flags) for _ in row.responses] for row in rows]
        passed = [row for row, sides in zip(rows, flagged, strict=True) if not any(sides)]
        lowest = self._lowest() if len(passed) < len(rows) and not takes_pairs(self) else 0.0

        def rejected(sides: list[bool]) -> Verdict:
            score = lowest if len(sides) == 1 else 0.5 + (sides[1] - sides[0]) / 2
            return Verdict(score=score, reply="flagged", prompt_tokens=0)

        judged = iter(self.inner.score(passed))
        return [rejected(sides) if any(sides) else next(judged) for sides in flagged]


class Filtered(Reading):
    """It flags a high perplexity: of the whole response, or of its worst window."""

    def __init__(self, inner: Judge, resources: Resources, kind: str) -> None:
        super().__init__(inner, resources, kind)
        clean = [text.suspicion(kind) for text in self._clean]
        self._threshold = threshold_for(clean, self._false_alarms)

    def flags(self, texts: Sequence[str]) -> list[bool]:
        return [text.suspicion(self._kind) > self._threshold for text in self._model.read(texts)]
