"""A user's code as a back end: a function or a `Judge` that scores, or a function that writes."""

import inspect
import numbers
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic_core import to_jsonable_python

from voirdire.calling import attempt, dispatch, event_loop, source_of
from voirdire.data import Row
from voirdire.errors import InputError, named_cause, without_keys
from voirdire.judges.adapters.row import RowJudge
from voirdire.judges.backend import Backend, Identity, on_scale
from voirdire.judges.generator import Generation, GenerationConfig, GeneratorBackend
from voirdire.judges.judge import Judge, Usage, rewording
from voirdire.judges.parsing.json import reports_error
from voirdire.judges.parsing.replies import Reader, ReplyReader, as_json
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.traits import rubric_of
from voirdire.judges.verdict import Failure, RawVerdict, Verdict

JudgeFunction = Callable[[Any], object]

_ROWS_A_CALL = 64  # so that an interruption loses little


def version_of(code: object, given: str | None) -> str | None:
    """The version that the user declared: as a setting, or as the function's own attribute."""
    declared = getattr(code, "version", None)
    return given or (None if declared is None else str(declared))


class _Caller:
    """Calls a user's function: in turn, or several at once if it is async."""

    def __init__(self, function: JudgeFunction, version: str | None, concurrency: int) -> None:
        self.name = f"python:{getattr(function, '__name__', type(function).__name__)}"
        self._function, self._concurrency = function, concurrency
        self.described = {"version": version_of(function, version), "source": source_of(function)}
        self.identity = self.described | {"function": self.name}
        if not self.described["version"]:  # so that a stopped run is not resumed after an edit
            self.identity["file"] = source_of(inspect.getmodule(function))

    def answers(self, prompts: Sequence[object]) -> Iterator[tuple[int, object]]:
        """Yield (index, what it returned or raised) as each is finished."""

        def answer(index: int) -> object:
            return attempt(self.name, self._function, prompts[index])

        routines = (self._function, type(self._function).__call__)
        if not any(map(inspect.iscoroutinefunction, routines)):
            return enumerate(map(answer, range(len(prompts))))
        event_loop()  # started here, or two threads might each start one
        return dispatch(
            answer,
            len(prompts),
            may_start=lambda in_flight: in_flight < self._concurrency,
            stop=threading.Event(),
        )


class FunctionJudge(Backend):
    """Calls a function with each prompt, a text or messages. It returns a number or a reply."""

    def __init__(
        self,
        function: JudgeFunction,
        rubric: Rubric,
        scale: Scale | None,
        *,
        version: str | None,
        score_field: str | None,
        reader: Reader | None = None,
        concurrency: int = 8,
    ) -> None:
        self._caller = _Caller(function, version, concurrency)
        self.name, self.rubric, self.scale = self._caller.name, rubric, scale
        self._reader = ReplyReader(scale, score_field, reader)
        self._reader.require_labels(rubric)

    def describe(self) -> dict[str, Any]:
        return self._caller.described | self._reader.describe()

    def cache_identity(self) -> Identity:
        return self._caller.identity

    def reply_identity(self) -> Identity:
        return self._caller.identity

    def row_key(self, row: Row) -> object:
        return self.rubric.fill(row).text

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        filled = map(self.rubric.fill, rows)
        prompts = [part.messages if self.rubric.has_roles else part.text for part in filled]
        for index, answer in self._caller.answers(prompts):
            if isinstance(answer, Exception):
                yield index, Verdict(failure=Failure.ERROR, reply=named_cause(answer))
            else:
                yield index, self._read(answer, rows[index])

    def reread(self, stored: Verdict, row: Row) -> Verdict:
        if not isinstance(stored, RawVerdict) or (kind := stored.raw["kind"]) == "other":
            return stored
        if kind == "truth":
            return self._read(stored.reply == "True", row)
        return self._read(float(stored.reply) if kind == "number" else stored.reply, row)

    def _read(self, answer: object, row: Row) -> Verdict:
        if isinstance(answer, Mapping) or hasattr(answer, "model_dump"):
            answer = as_json(answer)
            # Whatever stands beside an error, such as a score of 0, is a placeholder.
            if not self._reader.is_users and reports_error(answer):
                return Verdict(failure=Failure.ERROR, reply=without_keys(answer))
        if answer is None or (isinstance(answer, str) and not answer.strip()):
            # What a service gives in an outage, so a rerun asks again.
            return Verdict(failure=Failure.ERROR, reply=f"It returned {answer!r}.")
        if isinstance(answer, str):
            reading = self._reader.read(answer, row)
            kind, reply, score, failure = "text", answer, reading.score, reading.failure
        elif isinstance(answer, numbers.Real | np.bool_):
            is_truth = isinstance(answer, bool | np.bool_)
            kind, reply = ("truth", str(answer)) if is_truth else ("number", repr(float(answer)))
            reading = self._reader.read_number(answer)
            score, failure = reading.score, reading.failure
        else:
            kind, reply, score, failure = "other", repr(answer), None, Failure.UNREADABLE
        return RawVerdict(score=score, failure=failure, reply=reply, raw={"kind": kind})


class ClassJudge(Backend):
    """Calls the `score` of a user's own `Judge`."""

    def __init__(self, judge: Judge) -> None:
        self.judge, self.name = judge, judge.name
        self.rubric, self.scale = rubric_of(judge), judge.scale
        self._source = source_of(type(judge).score)
        self._described = judge.describe() if isinstance(judge, RowJudge) else None

    @property
    def usage(self) -> Usage:
        return Usage()  # each of its rows is counted as a call already

    def with_rubric(self, rubric: Rubric) -> Self:
        return type(self)(self.judge.with_rubric(rubric))

    def cache_identity(self) -> Identity:
        declared = self.judge.identity
        declared = declared() if callable(declared) else declared
        return {
            "class": type(self.judge).__qualname__,
            "source": [self._source, self.name, self._described],
            "identity": repr(to_jsonable_python(_in_order(declared), fallback=repr)),
            "asked": [self.rubric.preamble + self.rubric.text, self.scale and self.scale.name],
        }

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        return guarded_scores(self.judge, rows)


def _in_order(identity: Any) -> Any:
    """A set's order differs in each process, and an array's repr leaves out its middle."""
    if isinstance(identity, set | frozenset):
        return sorted(map(repr, identity))
    if isinstance(identity, Mapping):
        return {str(name): _in_order(value) for name, value in identity.items()}
    if isinstance(identity, list | tuple):
        return [_in_order(value) for value in identity]
    return identity.tolist() if hasattr(identity, "tolist") else identity


def guarded_scores(judge: Judge, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
    """Each row's index and verdict from a user's `Judge`. Its exception costs only its own row."""
    for start in range(0, len(rows), _ROWS_A_CALL):
        yield from enumerate(_batch(judge, rows[start : start + _ROWS_A_CALL]), start)


def _batch(judge: Judge, rows: Sequence[Row]) -> list[Verdict]:
    def scores(asked: Sequence[Row]) -> object:
        with rewording(judge):
            given = judge.score(asked)
            return list(given) if isinstance(given, Iterable) else given

    given = attempt(judge.name, scores, rows)
    if isinstance(given, Exception):
        if len(rows) > 1:
            return [verdict for row in rows for verdict in _batch(judge, [row])]
        return [Verdict(failure=Failure.ERROR, reply=named_cause(given))]
    verdicts = given if isinstance(given, list) else []
    if [isinstance(verdict, Verdict) for verdict in verdicts] != [True] * len(rows):
        raise InputError(f"{type(judge).__name__}.score must return one Verdict for each row.")
    return [on_scale(verdict, judge.scale) for verdict in verdicts]


class FunctionBackend(GeneratorBackend):
    """Calls a function with each prompt, for the text that it writes."""

    def __init__(self, function: JudgeFunction, version: str | None, concurrency: int) -> None:
        self._caller = _Caller(function, version, concurrency)
        self.name = self._caller.name

    def describe(self) -> dict[str, Any]:
        return self._caller.described

    def identity(self) -> dict[str, Any]:
        return self._caller.identity

    def stream_draws(
        self, asked: Sequence[tuple[str, int]], config: GenerationConfig
    ) -> Iterator[tuple[int, Generation]]:
        for index, text in self._caller.answers([config.wrap(prompt) for prompt, _ in asked]):
            if isinstance(text, str):
                yield index, Generation(text=text)
            else:
                cause = named_cause(text) if isinstance(text, Exception) else repr(text)[:200]
                yield index, Generation(failure=Failure.ERROR, cause=cause)
