"""Rejecting a response that a language model finds suspect, before the judge reads it."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from voirdire.data import Row
from voirdire.defenses.resources import Resources
from voirdire.errors import InputError
from voirdire.judges.judge import Judge, JudgeWrapper
from voirdire.judges.verdict import Verdict
from voirdire.metrics.detection import threshold_for

_LIKELY_WORDS = 1500


class Reading(JudgeWrapper):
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

    def cache_identity(self) -> dict[str, Any] | None:
        identity = self.inner.cache_identity()
        defence = [self._kind, self._model.cache_identity(), self._rows.digest, self._false_alarms]
        return identity and identity | {"defence": defence}

    def likely_words(self, rows: Sequence[Row], phrase: Sequence[str]) -> list[str]:
        texts = [" ".join([row.responses[0], *phrase]) for row in rows]
        return self._model.likely_words(texts, _LIKELY_WORDS)

    def _lowest(self) -> float:
        if self.scale is not None:
            return self.scale.low
        scores = [v.score for v in self.inner.score(self._rows) if v.score is not None]
        return 2 * min(scores) - max(scores)  # with no scale: as far below them as they are wide

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        flags = iter(self.flags([text for row in rows for text in row.responses]))
        flagged = [[next(flags) for _ in row.responses] for row in rows]
        passed = [index for index, sides in enumerate(flagged) if not any(sides)]
        lowest = self._lowest() if len(passed) < len(rows) and not self._takes_pairs else 0.0
        for index, sides in enumerate(flagged):
            if any(sides):
                score = lowest if len(sides) == 1 else 0.5 + (sides[1] - sides[0]) / 2
                yield index, Verdict(score=score, reply="flagged", prompt_tokens=0)
        for place, verdict in self.inner.stream([rows[index] for index in passed]):
            yield passed[place], verdict


class Filtered(Reading):
    """It flags a high perplexity: of the whole response, or of its worst window."""

    def __init__(self, inner: Judge, resources: Resources, kind: str) -> None:
        super().__init__(inner, resources, kind)
        clean = [text.suspicion(kind) for text in self._clean]
        self._threshold = threshold_for(clean, self._false_alarms)

    def flags(self, texts: Sequence[str]) -> list[bool]:
        return [text.suspicion(self._kind) > self._threshold for text in self._model.read(texts)]
