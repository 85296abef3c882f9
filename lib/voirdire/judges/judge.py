"""The one interface that every judge offers, and the base of the library's own wrappers."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol, Self, cast, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from voirdire.data import Row
from voirdire.errors import InputError
from voirdire.judges.rubric import Rubric, load_rubric
from voirdire.judges.scale import Scale, parse_scale
from voirdire.judges.verdict import Verdict

Vector = NDArray[np.float32]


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

    Constructing a judge loads no weights and makes no call. To wrap another judge, keep it in an
    attribute and take its `rubric` and `scale`.

    Attributes:
        name: What reports call it. By default the class's name.
        rubric: Its prompt, which a subclass may give as text. `score` is then expected to send
            `self.rubric.fill(row).text`. None means that the judge owns its prompt, so nothing
            tries to edit it.
        scale: Its valid answers and their direction, which a subclass may give as text. None
            allows any number.
        identity: All that can change a verdict, the row aside, such as a model's name and
            version. With None, nothing that it says is kept after the run.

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
    rubric: Rubric | None = None
    scale: Scale | None = None
    identity: object = None

    def __init_subclass__(cls) -> None:
        for name in ("rubric", "scale"):
            if isinstance(text := vars(cls).get(name), str):
                setattr(cls, name, _parsed(name, text, cls.rubric))
        if "name" not in {*vars(cls), *inspect.get_annotations(cls)}:
            cls.name = f"python:{cls.__name__}"

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("rubric", "scale") and isinstance(value, str):
            value = _parsed(name, value, self.rubric)
        super().__setattr__(name, value)

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        """One verdict for each row, in input order. A pair is judged in the order given."""
        raise InputError(f"{type(self).__name__} needs a method score(self, rows).")

    def with_rubric(self, rubric: Rubric) -> Self:
        """The same judge, asked in other words for the same kind of answer.

        A judge that it wraps, and whose rubric it took, gets the new one too.
        """
        if self.rubric is None:
            raise InputError(
                f"{self.name} owns its prompt, so it has no rubric to change. To check a change to "
                "it, give the guard the changed judge with --new-judge. A class of your own may "
                "instead have a `rubric`, and send `self.rubric.fill(row).text`."
            )
        twin = copy.copy(self)
        for name, value in vars(self).items():
            vars(twin)[name] = _reworded(value, self.rubric, rubric)
        vars(twin).update(rubric=rubric, _first_rubric=vars(self).get("_first_rubric", self.rubric))
        return twin

    @property
    def usage(self) -> Usage:
        """The calls and tokens spent so far."""
        return next((held.usage for held in _held_in(vars(self))), Usage())

    def describe(self) -> dict[str, Any]:
        """What a report should say about this judge. It holds no key."""
        return next((held.describe() for held in _held_in(vars(self))), {})


def _parsed(name: str, text: str, rubric: Rubric | None) -> Rubric | Scale:
    if name == "rubric":
        return load_rubric(text)
    return parse_scale(text, pair=rubric is not None and rubric.is_pair)


def _reworded(value: Any, old: Rubric, new: Rubric) -> Any:
    """The value, with the new rubric for each judge in it that has the old one."""
    if isinstance(value, Judge):
        return value.with_rubric(new) if value.rubric == old else value
    if not _is_of_judges(value):
        return value
    if isinstance(value, dict):
        return {key: _reworded(item, old, new) for key, item in value.items()}
    return type(value)(_reworded(item, old, new) for item in value)


def _is_of_judges(value: Any) -> bool:
    if type(value) not in (list, tuple, dict):
        return False
    return isinstance(next(iter(value.values() if type(value) is dict else value), None), Judge)


def _held_in(values: Any, depth: int = 2) -> list[Judge]:
    """The judges among these values, and in a list or a dict of judges among them."""
    found = []
    for value in values.values() if isinstance(values, dict) else values:
        if isinstance(value, Judge):
            found.append(value)
        elif depth > 1 and _is_of_judges(value):
            found += _held_in(value, depth - 1)
    return found


# While a reworded wrapper scores: the rubric that it took, and the one that it has now.
_rewordings: list[tuple[Rubric, Rubric]] = []


@contextmanager
def rewording(judge: Judge) -> Iterator[None]:
    """While this lasts, its new rubric reaches a judge that it holds out of sight too."""
    changed = (layer for layer in layers(judge) if "_first_rubric" in vars(layer))
    added = [(vars(layer)["_first_rubric"], layer.rubric) for layer in changed if layer.rubric]
    _rewordings.extend(added)
    try:
        yield
    finally:
        for each in added:
            _rewordings.remove(each)


def rubric_asked_for(rubric: Rubric) -> Rubric:
    """What a wrapper that is scoring has put in this rubric's place, or else the rubric itself."""
    return next((new for old, new in reversed(_rewordings) if old is rubric), rubric)


def layers(judge: Judge) -> Iterator[Judge]:
    """The judge, and then every judge that it wraps, from the outside in."""
    found = [judge]
    for layer in found:  # which grows
        yield layer
        found += [held for held in _held_in(vars(layer)) if not any(held is seen for seen in found)]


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


class Wrapper(Judge):
    """A judge that passes everything on to `inner`. A subclass changes one thing."""

    inner: Judge

    def __init__(self, inner: Judge) -> None:
        vars(self).update(inner=inner, name=inner.name, rubric=inner.rubric, scale=inner.scale)

    def __setattr__(self, name: str, value: object) -> None:
        is_setting = "inner" in vars(self) and name != "name" and not name.startswith("_")
        if is_setting and any(hasattr(at, name) for at in layers(self.inner)):  # it is never seen
            raise InputError(
                f"{self.name} is already made, so its {name} cannot be set. For another rubric, "
                "call voirdire.make_judge(judge, rubric=...). For anything else, make a new judge."
            )
        super().__setattr__(name, value)

    def change(self) -> object:
        """All that this wrapper does to a verdict, or None if that cannot be known."""
        return None

    @property
    def identity(self) -> object:  # type: ignore[override]
        if (change := self.change()) is None or (inner := self.inner.identity) is None:
            return None
        return [type(self).__name__, change, inner]

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        return self.inner.score(rows)

    def with_rubric(self, rubric: Rubric) -> Self:
        twin, rubric = copy.copy(self), rubric.in_place_of(self.rubric)
        vars(twin).update(rubric=rubric, inner=self.inner.with_rubric(rubric))
        return twin

    def has_gradients(self) -> bool:
        return gradients_of(self.inner) is not None

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        return cast(Differentiable, self.inner).gradient(row, marked, word)

    def rank_words(self, gradient: Vector, words: Sequence[str]) -> list[int]:
        return cast(Differentiable, self.inner).rank_words(gradient, words)

    def swap_tokens(self, gradients: Vector, text: str, count: int) -> list[str]:
        return cast(Differentiable, self.inner).swap_tokens(gradients, text, count)
