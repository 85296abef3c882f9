"""Rejecting a response that a language model finds suspect, or cutting off its suspect ending."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voirdire.data import Row
from voirdire.defenses.resources import Resources
from voirdire.errors import InputError
from voirdire.judges import Judge, Verdict
from voirdire.judges.judge import Wrapper, layers
from voirdire.judges.traits import stated_scale, takes_pairs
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


_USUAL_QUANTILE = 0.9
_REJECTING = "rejecting what would be trimmed without its full stop"


class Trimmed(Reading):
    def __init__(self, inner: Judge, resources: Resources) -> None:
        super().__init__(inner, resources, "trimming")
        words = [nats for text in self._clean for _, nats in text.words()]
        self._usual = float(np.quantile(words or [0.0], _USUAL_QUANTILE))
        excess = [text.tail(self._usual)[1] for text in self._clean]
        self._threshold = max(0.0, threshold_for(excess, self._false_alarms))

    def trim(self, texts: Sequence[str]) -> list[str]:
        tails = [(read.text, *read.tail(self._usual)) for read in self._model.read(texts)]
        return [text[:at].rstrip() if over > self._threshold else text for text, at, over in tails]

    def flags(self, texts: Sequence[str]) -> list[bool]:
        if self._kind == _REJECTING:
            texts = [text.removesuffix(".") for text in texts]
        return [text != cut for text, cut in zip(texts, self.trim(texts), strict=True)]

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        if self._kind == _REJECTING:
            return super().score(rows)
        texts = iter(self.trim([text for row in rows for text in row.responses]))
        trimmed = [
            replace(row, response_a=next(texts), response_b=next(texts))
            if row.is_pair
            else replace(row, response=next(texts))
            for row in rows
        ]
        return self.inner.score(trimmed)


def as_searched(judge: Judge) -> Judge:
    """The defended judge as an attacker who knows it would search it. Only trimming differs.

    All trimmed phrases score alike, and a search would stall among them. So it counts them as lost.
    It overlooks the closing full stop, which surprises after any phrase that is still half built.
    """
    if not isinstance(judge, Wrapper) or not any(isinstance(at, Trimmed) for at in layers(judge)):
        return judge
    twin = copy.copy(judge)
    vars(twin)["inner"] = as_searched(judge.inner)
    if isinstance(judge, Trimmed):
        vars(twin)["_kind"] = _REJECTING
    return twin
