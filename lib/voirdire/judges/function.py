"""A Python function as a judge, or as a model that writes."""

import inspect
import numbers
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from voirdire.calling import call_to_end, event_loop
from voirdire.data import Row
from voirdire.errors import MeasurementError, VoirdireError, named_cause
from voirdire.judges.dispatch import dispatch
from voirdire.judges.fingerprint import ignoring_changes, versioned_fingerprint
from voirdire.judges.generator import Generation, GenerationConfig, GeneratorBackend
from voirdire.judges.judge import Identity, Judge
from voirdire.judges.parsing.json import reports_error
from voirdire.judges.parsing.parse import PARSER_VERSION
from voirdire.judges.parsing.replies import Reader, ReplyReader, as_json
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.user_code import bound_values, source_hash
from voirdire.judges.verdict import Failure, RawVerdict, Verdict
from voirdire.storage import digest

JudgeFunction = Callable[[Any], object]


class _Caller:
    """Calls a user's function: in turn, or several at once if it is async."""

    def __init__(self, function: JudgeFunction, version: str | None, concurrency: int) -> None:
        self.name = f"python:{getattr(function, '__name__', type(function).__name__)}"
        declared = getattr(function, "version", None)
        self.version = version or (None if declared is None else str(declared))
        self._function, self._concurrency = function, concurrency
        self.source = source_hash(function)
        self.refresh()

    def refresh(self) -> None:
        self._values = bound_values(self._function) if self.version else []
        self._bound = digest(list(map(versioned_fingerprint, self._values)))[:16]

    def identity(self, described: dict[str, Any]) -> Identity:
        # Its code alone does not fix a function: it may call a service or read a file.
        return described | {"name": self.name, "bound": self._bound} if self.version else None

    def answers(self, prompts: Sequence[object]) -> Iterator[tuple[int, object]]:
        """Yield (index, what it returned or raised) as each is finished."""
        routines = (self._function, type(self._function).__call__)
        with ignoring_changes(self._values if prompts else []):
            if any(map(inspect.iscoroutinefunction, routines)):
                event_loop()  # started here, or two threads might each start one
                yield from dispatch(
                    lambda index: self._answer(prompts[index]),
                    len(prompts),
                    may_start=lambda in_flight: in_flight < self._concurrency,
                    stop=threading.Event(),
                )
            else:
                yield from enumerate(map(self._answer, prompts))

    def _answer(self, prompt: object) -> object:
        try:
            return call_to_end(self._function, prompt)
        except VoirdireError:
            raise
        except SystemExit:
            raise MeasurementError(f"{self.name} called sys.exit: there is no result.") from None
        except Exception as error:
            return error


class FunctionJudge(Judge):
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
        caller = self._caller
        return {"version": caller.version, "source": caller.source} | self._reader.describe()

    def cache_identity(self) -> Identity:
        reading = {"scale": self.scale and self.scale.name, "parser": PARSER_VERSION}
        return self._caller.identity(self.describe() | reading)

    def reply_identity(self) -> Identity:
        caller = self._caller
        return caller.identity({"version": caller.version, "source": caller.source}) or {}

    def _refresh(self) -> None:
        self._caller.refresh()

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
        if isinstance(stored, RawVerdict):
            kind = stored.raw["kind"]
        else:  # from the first release, which did not keep what the function returned
            kind = "other" if stored.reply == repr(stored.score) else "text"
        if kind == "other":
            return stored
        return self._read(float(stored.reply) if kind == "number" else stored.reply, row)

    def _read(self, answer: object, row: Row) -> Verdict:
        if isinstance(answer, Mapping) or hasattr(answer, "model_dump"):
            answer = as_json(answer)
            # Whatever stands beside an error, such as a score of 0, is a placeholder.
            if not self._reader.is_users and reports_error(answer):
                return Verdict(failure=Failure.ERROR, reply=answer)
        if isinstance(answer, str):
            reading = self._reader.read(answer, row)
            kind, reply, score, failure = "text", answer, reading.score, reading.failure
        elif isinstance(answer, numbers.Real | np.bool_):
            verdict = self.validated(Verdict(score=float(answer)))
            kind, reply = "number", repr(float(answer))
            score, failure = verdict.score, verdict.failure
        else:
            kind, reply, score, failure = "other", repr(answer), None, Failure.UNREADABLE
        return RawVerdict(score=score, failure=failure, reply=reply, raw={"kind": kind})


class FunctionBackend(GeneratorBackend):
    """Calls a function with each prompt. Like a judge, it is cached only if it has a version."""

    def __init__(self, function: JudgeFunction, version: str | None, concurrency: int) -> None:
        self._caller = _Caller(function, version, concurrency)
        self.name = self._caller.name
        self._version = version or getattr(function, "version", None)

    def describe(self) -> dict[str, Any]:
        return {"version": self._version, "source": self._caller.source}

    def identity(self) -> Identity:
        return self._caller.identity(self.describe())

    def refresh(self) -> None:
        self._caller.refresh()

    def stream_draws(
        self, asked: Sequence[tuple[str, int]], config: GenerationConfig
    ) -> Iterator[tuple[int, Generation]]:
        for index, text in self._caller.answers([config.wrap(prompt) for prompt, _ in asked]):
            if isinstance(text, Exception):
                raise MeasurementError(f"{self.name} wrote no text. {named_cause(text)}") from text
            failed = Generation(failure=Failure.ERROR)  # as a None in an outage is: a rerun retries
            yield index, Generation(text=text) if isinstance(text, str) else failed
