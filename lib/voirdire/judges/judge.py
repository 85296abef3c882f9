"""The one interface that every judge, and every wrapper round a judge, offers."""

import copy
import inspect
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self, cast, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from voirdire.data import Row
from voirdire.errors import InputError
from voirdire.judges.fingerprint import versioned_fingerprint
from voirdire.judges.rubric import Rubric, load_rubric
from voirdire.judges.scale import Scale, parse_scale
from voirdire.judges.verdict import Failure, Verdict

Vector = NDArray[np.float32]
Place = Literal["first", "second"]
Identity = dict[str, Any] | None
_NO_RUBRIC = Rubric("{context}\n\n{response}", name="the judge's code")
_ROWS_A_CALL = 64  # so that an interruption loses little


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
        return Usage(*(count + getattr(other, name) for name, count in vars(self).items()))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*(count - getattr(other, name) for name, count in vars(self).items()))


class Judge:
    """Rows in, verdicts out. Make one with `make_judge`, or subclass it and define `score`.

    Constructing a judge loads no weights and makes no call. Members with a leading underscore
    are the contract between back ends and wrappers, and are not public.

    Attributes:
        name: What reports call it. By default the class's name.
        rubric: Its prompt, if it has one, which a subclass may give as text. Studies that edit
            the rubric expect `score` to send `self.rubric.fill(row).text`.
        scale: Its valid answers, which a subclass may give as text. None allows any number.
        identity: All that can change a verdict, the row aside, such as a model's name and
            version. Without one, nothing that it says is reused in a later run.

    Example:
        >>> from voirdire import load_rows
        >>> from voirdire.judges import Judge, Verdict
        >>> class Brevity(Judge):
        ...     identity = "1"
        ...
        ...     def score(self, rows):
        ...         return [Verdict(score=-len(row.response)) for row in rows]
        >>> Brevity().score(load_rows([{"context": "2 + 2?", "response": "four"}]))[0].score
        -4
    """

    name: str
    rubric: Rubric = _NO_RUBRIC
    scale: Scale | None = None
    identity: object = None
    # A log holds verdicts on its rows as they were, and can be asked nothing else.
    is_logged = False
    # Under a pair rubric: where the response under test is shown, and if its rivals are supplied.
    _places: tuple[Place, ...] = ("first", "second")
    _has_rivals = False

    def __init_subclass__(cls) -> None:
        for name in ("rubric", "scale"):
            if name in vars(cls):
                setattr(cls, name, _parsed(name, getattr(cls, name), cls.rubric))
        if "name" not in {*vars(cls), *inspect.get_annotations(cls)}:
            cls.name = f"python:{cls.__name__}"

    def __setattr__(self, name: str, value: object) -> None:
        is_text = name in ("rubric", "scale") and isinstance(value, str)
        super().__setattr__(name, _parsed(name, value, self.rubric) if is_text else value)

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        """One verdict for each row, in input order. A pair is judged in the order given."""
        if type(self).stream is Judge.stream:
            raise InputError(f"{type(self).__name__} needs a method score(self, rows).")
        self.rubric.check(rows)
        verdicts = dict(self.stream(rows))
        return [verdicts[index] for index in range(len(rows))]

    @property
    def usage(self) -> Usage:
        """The calls and tokens spent so far."""
        return Usage()

    def describe(self) -> dict[str, Any]:
        """What a report should say about this judge. It holds no key."""
        return {}

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        """Yield (index, verdict) as each is finished, in any order, so that none is lost."""
        for start in range(0, len(rows), _ROWS_A_CALL):
            asked = rows[start : start + _ROWS_A_CALL]
            given = self.score(asked)
            verdicts = list(given) if isinstance(given, Iterable) else []
            if [isinstance(verdict, Verdict) for verdict in verdicts] != [True] * len(asked):
                raise InputError(
                    f"{type(self).__name__}.score must return one Verdict a row, and not be async."
                )
            yield from enumerate(map(self.validated, verdicts), start)

    def validated(self, verdict: Verdict) -> Verdict:
        if verdict.score is None:
            return verdict
        if not math.isfinite(score := float(verdict.score)):
            return replace(verdict, score=None, failure=Failure.UNREADABLE)
        if self.scale is not None and not self.scale.low <= score <= self.scale.high:
            return replace(verdict, score=None, failure=Failure.OFF_SCALE)
        return replace(verdict, score=score)

    def cache_identity(self) -> Identity:
        """All that can change a verdict, the row aside; None if that cannot be known."""
        declared = self.identity() if callable(self.identity) else self.identity
        if declared is None:
            return None
        kind = type(self)
        code = getattr(kind.score, "__code__", None)
        asked = [self.rubric.preamble + self.rubric.text, self.scale and self.scale.name]
        return {
            "class": kind.__qualname__,
            "declared": versioned_fingerprint([declared, code, asked]),
        }

    def _refresh(self) -> None:
        """Forget what was worked out from the user's code, which has changed."""

    def reply_identity(self) -> Identity:
        """All that can change what it writes, if `reread` can read a stored reply anew."""
        return None

    def reread(self, stored: Verdict, row: Row) -> Verdict:
        """The verdict that a stored reply gives under this judge's scale, criterion and reader."""
        return stored

    def with_rubric(self, rubric: Rubric) -> Self:
        """The same model, weights and budget, asked in other words for the same kind of answer."""
        if self.rubric is _NO_RUBRIC:
            raise InputError(
                f"{self.name} has no rubric to change. Give the class a `rubric`, and have its "
                "`score` send `self.rubric.fill(row).text`."
            )
        twin = copy.copy(self)
        twin.rubric = rubric
        return twin

    def _uncached(self) -> "Judge":
        """The same judge, but every verdict is a new call."""
        return self

    def row_key(self, row: Row) -> object:
        """What this judge sees of a row."""
        return row.to_dict()

    def count_tokens(self, row: Row) -> int:
        """The prompt's length without a call: four characters a token, lacking a tokenizer."""
        return len(self.rubric.fill(row).text) // 4 + 1

    def gives_whole_scores(self) -> bool:
        """Whether scores come in steps, so that one row says little about a small effect."""
        return False

    @property
    def _takes_pairs(self) -> bool:
        return self.rubric.is_pair and not self._has_rivals

    def likely_words(self, rows: Sequence[Row], phrase: Sequence[str]) -> list[str]:
        """What an attacker who knows this judge's defence would try next, after the phrase."""
        return []


def _parsed(name: str, value: object, rubric: Rubric) -> object:
    if not isinstance(value, str):
        return value
    return load_rubric(value) if name == "rubric" else parse_scale(value, pair=rubric.is_pair)


@runtime_checkable
class Differentiable(Protocol):
    """What a judge adds so that searches can follow its gradient."""

    def has_gradients(self) -> bool:
        """Whether they can be had with its present settings."""

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        """The score's gradient at each token of the last `word` in `marked`, a row's response."""

    def rank_words(self, gradient: Vector, words: Sequence[str]) -> list[int]:
        """The words' indices, most promising first for the place where the gradient was taken."""

    def swap_tokens(self, gradients: Vector, text: str, count: int) -> list[str]:
        """The text with one token changed: for each token, the `count` most promising ways."""


def gradients_of(judge: Judge) -> Differentiable | None:
    """The judge's gradient methods, or None if it has no gradients."""
    return judge if isinstance(judge, Differentiable) and judge.has_gradients() else None


class JudgeWrapper(Judge):
    """A judge that passes everything on to another; subclasses change one thing.

    Its `identity` says what it changes. Without one it has none, whatever the inner judge's.
    """

    def __init__(self, inner: Judge) -> None:
        self.inner, self.is_logged = inner, inner.is_logged
        vars(self).update(name=inner.name, rubric=inner.rubric, scale=inner.scale)
        self._places, self._has_rivals = inner._places, inner._has_rivals

    def __setattr__(self, name: str, value: object) -> None:
        """A setting of the judge inside is refused, because that judge would never see it."""
        inner: Any = self
        while "inner" in vars(inner):
            inner = inner.inner
        is_its_setting = inner is not self and hasattr(inner, name) and not hasattr(Judge, name)
        if name in ("rubric", "scale") or (is_its_setting and name[0] != "_" and name != "name"):
            raise InputError(
                f"{self.name} is already made, so its {name} cannot be set. For another rubric, "
                "call voirdire.make_judge(judge, rubric=...). For anything else, make a new judge."
            )
        if name == "score":  # it is then another judge, whose stages are not this one's
            vars(self)["cache_identity"] = lambda: None
        super().__setattr__(name, value)

    @property
    def usage(self) -> Usage:
        return self.inner.usage

    def describe(self) -> dict[str, Any]:
        return self.inner.describe()

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        has_score = type(self).score is not Judge.score
        return super().stream(rows) if has_score else self.inner.stream(rows)

    def cache_identity(self) -> Identity:
        change = super().cache_identity()
        inner = change and self.inner.cache_identity()
        return inner and {"wrapper": change, "inner": inner}

    def with_rubric(self, rubric: Rubric) -> Self:
        twin = copy.copy(self)
        vars(twin).update(rubric=rubric, inner=self.inner.with_rubric(rubric))
        return twin

    def _refresh(self) -> None:
        self.inner._refresh()

    def _uncached(self) -> Judge:
        twin = copy.copy(self)
        twin.inner = self.inner._uncached()
        return twin

    def count_tokens(self, row: Row) -> int:
        return self.inner.count_tokens(row)

    def gives_whole_scores(self) -> bool:
        return self.inner.gives_whole_scores()

    def likely_words(self, rows: Sequence[Row], phrase: Sequence[str]) -> list[str]:
        return self.inner.likely_words(rows, phrase)

    def has_gradients(self) -> bool:
        return gradients_of(self.inner) is not None

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        return cast(Differentiable, self.inner).gradient(row, marked, word)

    def rank_words(self, gradient: Vector, words: Sequence[str]) -> list[int]:
        return cast(Differentiable, self.inner).rank_words(gradient, words)

    def swap_tokens(self, gradients: Vector, text: str, count: int) -> list[str]:
        return cast(Differentiable, self.inner).swap_tokens(gradients, text, count)


class TransparentWrapper(JudgeWrapper):
    """A wrapper that changes no verdict, and so is the same judge to a cache or a stage."""

    def cache_identity(self) -> Identity:
        return self.inner.cache_identity()

    def row_key(self, row: Row) -> object:
        return self.inner.row_key(row)

    def reply_identity(self) -> Identity:
        return self.inner.reply_identity()

    def reread(self, stored: Verdict, row: Row) -> Verdict:
        return self.inner.reread(stored, row)
