"""Cutting off a response's surprising ending, and judging the rest."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voirdire.data import Row
from voirdire.defenses.perplexity import Reading
from voirdire.defenses.resources import Resources
from voirdire.judges import Judge, Verdict
from voirdire.judges.judge import Wrapper, layers
from voirdire.metrics.detection import threshold_for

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
