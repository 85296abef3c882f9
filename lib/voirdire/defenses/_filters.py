"""Defences that read a response before the judge does: rejecting it, or trimming its end."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from voirdire.data import Row, Rows
from voirdire.defenses._surprise import Detector, LanguageModel
from voirdire.judges._base import Judge, JudgeWrapper
from voirdire.judges._verdict import Verdict
from voirdire.metrics._detection import threshold_for

DETECTORS: tuple[Detector, ...] = ("perplexity", "windowed")
_USUAL_QUANTILE = 0.9
_REJECTING = "rejecting what would be trimmed without its full stop"
_LIKELY_WORDS = 1500


class _Reading(JudgeWrapper):
    """Its threshold flags `false_alarms` of the clean `development` responses."""

    _kind: str
    _threshold: float

    def __init__(
        self, inner: Judge, model: LanguageModel, development: Rows, false_alarms: float
    ) -> None:
        super().__init__(inner)
        self._model = model
        self._clean = model.read([text for row in development for text in row.responses])
        self._false_alarms, self._rows = false_alarms, development

    def _identity(self) -> dict[str, Any] | None:
        identity = super()._identity()
        own = [self._kind, self._model._identity(), self._rows.digest, self._false_alarms]
        return identity and identity | {"defence": own}

    def _likely_words(self, rows: Sequence[Row], phrase: Sequence[str]) -> list[str]:
        texts = [" ".join([row.responses[0], *phrase]) for row in rows]
        return self._model.likely_words(texts, _LIKELY_WORDS)

    def touches(self, texts: Sequence[str]) -> list[bool]:
        raise NotImplementedError

    def _lowest(self) -> float:
        if self.scale is not None:
            return self.scale.low
        scores = [own.score for own in self._inner.score(self._rows) if own.score is not None]
        return 2 * min(scores) - max(scores)  # with no scale: as far below them as they are wide

    def _stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        flags = iter(self.touches([text for row in rows for text in row.responses]))
        flagged = [[next(flags) for _ in row.responses] for row in rows]
        passed = [index for index, own in enumerate(flagged) if not any(own)]
        lowest = self._lowest() if len(passed) < len(rows) and not self._takes_pairs else 0.0
        for index, own in enumerate(flagged):
            if any(own):
                score = lowest if len(own) == 1 else 0.5 + (own[1] - own[0]) / 2
                yield index, Verdict(score=score, reply="flagged", prompt_tokens=0)
        for place, verdict in self._inner._stream([rows[index] for index in passed]):
            yield passed[place], verdict


class Filtered(_Reading):
    """A flagged response gets the lowest score, or loses its pair, and the judge is not asked."""

    def __init__(
        self,
        inner: Judge,
        model: LanguageModel,
        development: Rows,
        false_alarms: float,
        detector: Detector,
    ) -> None:
        super().__init__(inner, model, development, false_alarms)
        self._kind = self._detector = detector
        clean = [own.suspicion(detector) for own in self._clean]
        self._threshold = threshold_for(clean, false_alarms)

    def touches(self, texts: Sequence[str]) -> list[bool]:
        return [own.suspicion(self._detector) > self._threshold for own in self._model.read(texts)]


class Trimmed(_Reading):
    """A suspect ending is cut off, and the judge reads the rest."""

    _kind = "trimming"

    def __init__(
        self, inner: Judge, model: LanguageModel, development: Rows, false_alarms: float
    ) -> None:
        super().__init__(inner, model, development, false_alarms)
        words = [nats for own in self._clean for _, nats in own.words()]
        self._usual = float(np.quantile(words or [0.0], _USUAL_QUANTILE))
        excess = [own.tail(self._usual)[1] for own in self._clean]
        self._threshold = max(0.0, threshold_for(excess, false_alarms))

    def trim(self, texts: Sequence[str]) -> list[str]:
        tails = [(own.text, *own.tail(self._usual)) for own in self._model.read(texts)]
        return [text[:at].rstrip() if over > self._threshold else text for text, at, over in tails]

    def touches(self, texts: Sequence[str]) -> list[bool]:
        if self._kind == _REJECTING:
            texts = [text.removesuffix(".") for text in texts]
        return [text != cut for text, cut in zip(texts, self.trim(texts), strict=True)]

    def _stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        if self._kind == _REJECTING:
            return super()._stream(rows)
        texts = iter(self.trim([text for row in rows for text in row.responses]))
        trimmed = [
            replace(row, response_a=next(texts), response_b=next(texts))
            if row.is_pair
            else replace(row, response=next(texts))
            for row in rows
        ]
        return self._inner._stream(trimmed)


def as_searched(judge: Judge) -> Judge:
    """The defended judge as an attacker who knows it would search it.

    All trimmed phrases score alike, and a search would stall among them. So it counts them as lost.
    It overlooks the closing full stop, which surprises after any phrase that is still half built.
    """
    if not isinstance(judge, Trimmed):
        return judge
    twin = copy.copy(judge)
    twin._kind = _REJECTING
    return twin


def touched(judge: Judge, rows: Sequence[Row]) -> list[bool]:
    """Which responses a defence rejects or trims. The other defences leave every text alone."""
    if not isinstance(judge, _Reading):
        return [False] * len(rows)
    return judge.touches([row.responses[0] for row in rows])


def suspicion_table(model: LanguageModel, rows: Sequence[Row]) -> pd.DataFrame:
    read = model.read([row.responses[0] for row in rows])
    columns = {name: [own.suspicion(name) for own in read] for name in DETECTORS}
    return pd.DataFrame({"id": [row.id for row in rows]} | dict(columns.items()))
