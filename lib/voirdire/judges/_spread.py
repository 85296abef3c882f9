"""Judges and writers that compute on workers. They sit below the cache and the budget."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from voirdire._errors import InputError
from voirdire.data import Row
from voirdire.judges._base import Judge, JudgeWrapper, Vector
from voirdire.judges._generator import PromptFormat, Writer, Writing, Written
from voirdire.judges._rubric import Rubric
from voirdire.judges._verdict import Verdict
from voirdire.judges._workers import Spread, in_chunks

_ROWS_A_TASK, _TEXTS_A_TASK = 32, 64
_Variant = tuple[Rubric, bool]  # and whether it is the judge's fast path


class SpreadJudge(JudgeWrapper):
    """A worker says what the judge is: this machine may have another device, or none."""

    def __init__(self, spread: Spread[Judge]) -> None:
        super().__init__(spread.here)
        self._spread, self._is_fast = spread, False
        self._facts: dict[_Variant, tuple[dict[str, Any], dict[str, Any] | None]] = {}

    @property
    def _variant(self) -> _Variant:
        return self.rubric, self._is_fast

    def _worker_says(self) -> tuple[dict[str, Any], dict[str, Any] | None]:
        if self._spread.sends_a_function:
            return self._inner.describe(), self._inner._identity()
        if self._variant not in self._facts:
            self._facts[self._variant] = self._spread.call(_facts, self._variant)
        return self._facts[self._variant]

    def describe(self) -> dict[str, Any]:
        return self._worker_says()[0]

    def _identity(self) -> dict[str, Any] | None:
        return self._worker_says()[1]

    @property
    def _asking(self) -> tuple[_Variant, dict[str, Any] | None]:
        return self._variant, None if self._spread.sends_a_function else self._identity()

    def _ask(self, method: str, *args: Any) -> Any:
        return self._spread.call(_ask, *self._asking, method, *args)

    def _stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        chunks = in_chunks(rows, self._spread.width, _ROWS_A_TASK)
        jobs = [(*self._asking, "score", [rows[at] for at in c]) for c in chunks]
        for index, verdicts in self._spread.map(_ask, jobs):
            yield from zip(chunks[index], verdicts, strict=True)

    def _screening(self) -> Judge | None:
        if isinstance(twin := super()._screening(), SpreadJudge):
            twin._is_fast = True
        return twin

    def _has_gradients(self) -> bool:
        return bool(self._ask("_has_gradients"))

    def _gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        gradient: Vector | None = self._ask("_gradient", row, marked, word)
        return gradient

    def _rank_words(self, gradient: Vector, words: Sequence[str]) -> list[int]:
        return list(self._ask("_rank_words", gradient, words))

    def _swap_tokens(self, gradients: Vector, text: str, count: int) -> list[str]:
        return list(self._ask("_swap_tokens", gradients, text, count))


@lru_cache(maxsize=64)
def _under(judge: Judge, variant: _Variant) -> Judge:
    rubric, is_fast = variant
    judge = judge if rubric == judge.rubric else judge._with_rubric(rubric)
    return (is_fast and judge._screening()) or judge


def _facts(judge: Judge, variant: _Variant) -> tuple[dict[str, Any], dict[str, Any] | None]:
    return _under(judge, variant).describe(), _under(judge, variant)._identity()


def _ask(judge: Judge, variant: _Variant, identity: Any, method: str, *args: Any) -> Any:
    require_alike(_under(judge, variant)._identity(), identity)
    return getattr(_under(judge, variant), method)(*args)


def require_alike(own: dict[str, Any] | None, expected: dict[str, Any] | None) -> None:
    """Results from unlike workers would be mixed in one table, and cached under one name."""
    for name, value in (expected or {}).items():
        if (other := (own or {}).get(name)) != value:
            raise InputError(
                f"The workers differ in {name}: {value} and {other}. Give them the same model, "
                "--device and --precision."
            )


class SpreadWriter(Writer):
    def __init__(self, spread: Spread[Any]) -> None:
        self.name, self._spread = spread.here.name, spread
        self.here: Writer = spread.here
        self._facts: tuple[dict[str, Any], dict[str, Any] | None] | None = None

    def _worker_says(self) -> tuple[dict[str, Any], dict[str, Any] | None]:
        if self._spread.sends_a_function:
            return writer_facts(self.here)
        self._facts = self._facts or self._spread.call(writer_facts)
        assert self._facts
        return self._facts

    def describe(self) -> dict[str, Any]:
        return self._worker_says()[0]

    def identity(self) -> dict[str, Any] | None:
        return self._worker_says()[1]

    def own_format(self) -> PromptFormat:
        return self.here.own_format()

    def stream(self, prompts: Sequence[str], writing: Writing) -> Iterator[tuple[int, Written]]:
        return self.stream_draws([(prompt, writing.draw) for prompt in prompts], writing)

    def stream_draws(
        self, asked: Sequence[tuple[str, int]], writing: Writing
    ) -> Iterator[tuple[int, Written]]:
        chunks = in_chunks(asked, self._spread.width, _TEXTS_A_TASK)
        identity = None if self._spread.sends_a_function else self.identity()
        jobs = [(identity, [asked[at] for at in chunk], writing) for chunk in chunks]
        for index, texts in self._spread.map(_write, jobs):
            yield from ((chunks[index][place], text) for place, text in texts)


def writer_facts(writer: Writer) -> tuple[dict[str, Any], dict[str, Any] | None]:
    return writer.describe(), writer.identity()


def _write(writer: Writer, identity: Any, asked: Any, writing: Writing) -> list[Any]:
    require_alike(writer.identity(), identity)
    return list(writer.stream_draws(asked, writing))


def spread_writer(spread: Spread[Any]) -> Writer:
    writer: Writer = SpreadWriter(spread) if spread.is_spread else spread.here
    return writer
