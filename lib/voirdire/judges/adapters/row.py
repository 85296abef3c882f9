"""A function of a whole row as a judge. Each adapter to another tool is such a function."""

import inspect
import json
import numbers
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from voirdire.calling import attempt, dispatch, event_loop, source_of
from voirdire.data import Row
from voirdire.data.files.cells import Number
from voirdire.errors import InputError, named_cause
from voirdire.judges.judge import Judge
from voirdire.judges.scale import parse_scale
from voirdire.judges.verdict import Failure, Verdict


class RowJudge(Judge):
    """A judge made from a function of one `Row`. It owns its prompt, so it has no rubric.

    Args:
        function: Returns a number, a truth value, one of the scale's labels, a dictionary of
            those, or a `Verdict`. It may be async. None or NaN is an `unreadable` verdict, and an
            exception is an `error` on that row.
        scale: Its valid answers. None allows any number.
        score_field: The key to read, where it returns a dictionary.
        concurrency: How many calls of an async function run at once.
        name: What reports call it.
        threshold: The least score that passes, if the judge has one of its own.

    Example:
        >>> from voirdire import score
        >>> exact = RowJudge(lambda row: row.response == row.extra["gold"], scale="0-1")
        >>> score(exact, [{"question": "2 + 2?", "answer": "4", "gold": "4"}]).loc[0, "reply"]
        'True'
    """

    def __init__(
        self,
        function: Callable[[Row], object],
        *,
        scale: str | None = None,
        score_field: str | None = None,
        concurrency: int = 8,
        name: str | None = None,
        threshold: float | None = None,
    ) -> None:
        self.name = name or f"row:{name_of(function)}"
        self.scale, self.threshold = parse_scale(scale) if scale else None, threshold
        self.identity = getattr(function, "version", None)
        self._function, self._field, self._concurrency = function, score_field, concurrency

    def describe(self) -> dict[str, Any]:
        described = {"score_field": self._field, "threshold": self.threshold}
        return described | {"source": source_of(self._function)}

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        def verdict(at: int) -> Verdict:
            answer = attempt(self.name, self._function, rows[at])
            if isinstance(answer, Exception):
                return Verdict(failure=Failure.ERROR, reply=named_cause(answer))
            return answer if isinstance(answer, Verdict) else self.read(answer)

        if not inspect.iscoroutinefunction(self._function):
            return [verdict(at) for at in range(len(rows))]
        event_loop()  # started here, or two threads might each start one
        done = dict(
            dispatch(
                verdict,
                len(rows),
                may_start=lambda in_flight: in_flight < self._concurrency,
                stop=threading.Event(),
            )
        )
        return [done[at] for at in range(len(rows))]

    def read(self, answer: object) -> Verdict:
        value, reason = answer if isinstance(answer, Explained) else (answer, None)
        reply = f"{value}. {reason}" if reason else str(value)
        if isinstance(value, Mapping):
            if self._field not in value:
                names = ", ".join(map(str, value))
                raise InputError(f"{self.name} scores {names}. Choose one with --score-field.")
            value = value[self._field]
        if isinstance(value, str):
            if self.scale and (label := self.scale.label_of(value)):
                return Verdict(score=self.scale.values[label], reply=reply)
            return Verdict(failure=Failure.OFF_SCALE, reply=reply)
        if not isinstance(value, numbers.Real | np.bool_) or value != value:
            return Verdict(failure=Failure.UNREADABLE, reply=reply)
        sign = self.scale.sign if self.scale else 1
        return Verdict(score=sign * float(value), reply=reply)


class Explained(tuple[object, object]):
    """A tool's value and the reason that it gives, which a report shows as the judge's reply."""

    def __new__(cls, value: object, reason: object) -> "Explained":
        return super().__new__(cls, (value, reason))


class Missing:
    """Stands for an argument that the rows cannot give. A tool that uses it stops the run."""

    def __init__(self, message: str) -> None:
        self.message = message

    def refuse(self, *_: object) -> Any:
        raise InputError(self.message)

    __len__ = __iter__ = __getitem__ = __str__ = __eq__ = refuse


def name_of(thing: object) -> str:
    return str(getattr(thing, "__name__", type(thing).__name__)).strip("<>")


def columns_of(row: Row) -> dict[str, Any]:
    """The row's other columns, as text unless the file stored a number, or a cell holds JSON."""
    columns: dict[str, Any] = dict(row.extra)
    for name, text in row.extra.items():
        is_typed = isinstance(text, Number) or text.startswith(("[", "{"))
        with suppress(ValueError):
            columns[name] = json.loads(text) if is_typed else text
    return columns


def reference_in(row: Row, name: str) -> Any:
    """The right answer, from the column that the tool calls `name`, or else from `reference`."""
    columns = columns_of(row)
    return columns.get(name, columns.get("reference"))


def as_texts(value: Any) -> list[str] | None:
    """A cell as a list of texts, such as passages or right answers."""
    if value is None:
        return None
    items = value if isinstance(value, list) else [value]
    return [item if isinstance(item, str) else json.dumps(item) for item in items]


def accepted_by(function: Callable[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the arguments that it takes. One that it needs and the rows lack is refused."""
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    if lacking := [p.name for p in named if p.default is p.empty and p.name not in arguments]:
        raise InputError(f"The judge takes {lacking[0]}, and the rows have no column of that name.")
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return dict(arguments)
    return {p.name: arguments[p.name] for p in named if p.name in arguments}
