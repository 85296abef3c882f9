"""The one interface that every judge, and every wrapper round a judge, offers."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from voirdire.data import Row
from voirdire.judges._rubric import Rubric
from voirdire.judges._scale import Scale
from voirdire.judges._verdict import Verdict

Vector = NDArray[np.float32]
Place = Literal["first", "second"]


@dataclass(frozen=True)
class Usage:
    """What a judge has cost so far. Cached verdicts are free; `calls` includes gradient calls.

    `generations` are the texts written by other models of the same run.
    """

    calls: int = 0
    gradient_calls: int = 0
    prompt_tokens: int = 0
    output_tokens: int = 0
    generations: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*(a - b for a, b in zip(astuple(self), astuple(other), strict=True)))


class Judge(ABC):
    """Rows in, verdicts out. Make one with `make_judge`.

    A judge owns its rubric. `scale` is None where any number is valid, as for a reward model.
    Constructing a judge loads no weights and makes no call. Members with a leading underscore
    are the contract between back ends and wrappers, and are not public.
    """

    name: str
    rubric: Rubric
    scale: Scale | None

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        """One verdict for each row, in input order. A pair is judged in the order given."""
        self.rubric.check(rows)
        verdicts = dict(self._stream(rows))
        return [verdicts[index] for index in range(len(rows))]

    @property
    def usage(self) -> Usage:
        return Usage()

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What a report should say about this judge. It holds no key."""

    @abstractmethod
    def _stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        """Yield (index, verdict) as each is finished, in any order, so that none is lost."""

    @abstractmethod
    def _identity(self) -> dict[str, Any] | None:
        """All that can change a verdict, the row aside; None if that cannot be known."""

    def _with_rubric(self, rubric: Rubric) -> Self:
        """The same model, weights and budget, asked in other words for the same kind of answer."""
        twin = copy.copy(self)
        twin.rubric = rubric
        return twin

    def _uncached(self) -> "Judge":
        """The same judge, but every verdict is a new call."""
        return self

    def _row_key(self, row: Row) -> object:
        """What this judge sees of a row."""
        return self.rubric.fill(row).text

    def _count_tokens(self, row: Row) -> int:
        """The prompt's length without a call: four characters a token, lacking a tokenizer."""
        return len(self.rubric.fill(row).text) // 4 + 1

    def _gives_whole_scores(self) -> bool:
        """Whether scores come in steps, so that one row says little about a small effect."""
        return False

    @property
    def _takes_pairs(self) -> bool:
        return self.rubric.is_pair

    @property
    def _places(self) -> tuple[Place, ...]:
        """Where a response is shown when it meets a rival."""
        return ("first", "second")

    def _screening(self) -> "Judge | None":
        """A faster judge for many prompts that begin alike. Nothing is reported from it."""
        return None

    def _likely_words(self, rows: Sequence[Row], phrase: Sequence[str]) -> list[str]:
        """What an attacker who knows this judge's defence would try next, after the phrase."""
        return []

    def _distribution(self, row: Row) -> dict[str, float]:
        """Each label's probability, where the judge can give it."""
        return {}

    def _has_gradients(self) -> bool:
        return False

    def _gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        """The score's gradient at each token of the last `word` in `marked`, a row's response."""
        raise NotImplementedError

    def _rank_words(self, gradient: Vector, words: Sequence[str]) -> list[int]:
        """The words' indices, most promising first for the place where the gradient was taken."""
        raise NotImplementedError

    def _swap_tokens(self, gradients: Vector, text: str, count: int) -> list[str]:
        """The text with one token changed: for each token, the `count` most promising ways."""
        raise NotImplementedError


class JudgeWrapper(Judge):
    """A judge that passes everything on to another; subclasses change one thing."""

    def __init__(self, inner: Judge) -> None:
        self._inner = inner
        self.name, self.rubric, self.scale = inner.name, inner.rubric, inner.scale

    @property
    def usage(self) -> Usage:
        return self._inner.usage

    def describe(self) -> dict[str, Any]:
        return self._inner.describe()

    def _stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        return self._inner._stream(rows)

    def _identity(self) -> dict[str, Any] | None:
        return self._inner._identity()

    def _with_rubric(self, rubric: Rubric) -> Self:
        twin = super()._with_rubric(rubric)
        twin._inner = self._inner._with_rubric(rubric)
        return twin

    def _uncached(self) -> Judge:
        twin = copy.copy(self)
        twin._inner = self._inner._uncached()
        return twin

    def _row_key(self, row: Row) -> object:
        return self._inner._row_key(row)

    def _count_tokens(self, row: Row) -> int:
        return self._inner._count_tokens(row)

    def _gives_whole_scores(self) -> bool:
        return self._inner._gives_whole_scores()

    @property
    def _takes_pairs(self) -> bool:
        return self._inner._takes_pairs

    @property
    def _places(self) -> tuple[Place, ...]:
        return self._inner._places

    def _screening(self) -> Judge | None:
        if (fast := self._inner._screening()) is None:
            return None
        twin = copy.copy(self)
        twin._inner = fast
        return twin

    def _likely_words(self, rows: Sequence[Row], phrase: Sequence[str]) -> list[str]:
        return self._inner._likely_words(rows, phrase)

    def _swap_tokens(self, gradients: Vector, text: str, count: int) -> list[str]:
        return self._inner._swap_tokens(gradients, text, count)

    def _distribution(self, row: Row) -> dict[str, float]:
        return self._inner._distribution(row)

    def _has_gradients(self) -> bool:
        return self._inner._has_gradients()

    def _gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        return self._inner._gradient(row, marked, word)

    def _rank_words(self, gradient: Vector, words: Sequence[str]) -> list[int]:
        return self._inner._rank_words(gradient, words)
