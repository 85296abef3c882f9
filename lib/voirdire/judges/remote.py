"""Judges and generators that compute on workers. They sit below the cache and the budget."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, cast

from voirdire.data import Row
from voirdire.errors import InputError
from voirdire.judges.backend import Backend, Identity
from voirdire.judges.generator import Generation, GenerationConfig, GeneratorBackend, PromptFormat
from voirdire.judges.judge import Differentiable, Judge, Vector
from voirdire.judges.rubric import Rubric
from voirdire.judges.verdict import Verdict
from voirdire.judges.workers import WorkerPool

_ROWS_A_TASK, _TEXTS_A_TASK = 32, 64


class _Remote:
    """A back end on the workers, under a rubric if it is a judge."""

    def __init__(self, pool: WorkerPool[Any], rubric: Rubric | None = None) -> None:
        self._pool, self._rubric = pool, rubric
        self._facts: dict[str, Any] = {}

    def fact(self, method: str) -> Any:
        """A worker's answer, since this machine may have another device, or none."""
        if self._pool.sends_a_function:
            return _call(self._pool.here, self._rubric, None, method)
        if method not in self._facts:
            self._facts[method] = self._pool.call(_call, self._rubric, None, method)
        return self._facts[method]

    def _job(self, method: str, *args: Any) -> tuple[Any, ...]:
        identity = self.fact("cache_identity" if self._rubric else "identity")
        return self._rubric, None if self._pool.sends_a_function else identity, method, *args

    def call(self, method: str, *args: Any) -> Any:
        return self._pool.call(_call, *self._job(method, *args))

    def stream(self, method: str, items: Sequence[Any], most: int, *args: Any) -> Iterator[Any]:
        # Tasks are small enough that every worker gets several, and little is redone.
        size = max(1, min(most, len(items) // (4 * self._pool.width)))
        starts = range(0, len(items), size)
        jobs = [self._job(method, list(items[at : at + size]), *args) for at in starts]
        self._pool.send_if_changed()
        for index, results in self._pool.map(_call, jobs):
            yield from ((starts[index] + place, result) for place, result in results)


@lru_cache(maxsize=64)
def _under(judge: Judge, rubric: Rubric) -> Judge:
    return judge if rubric == judge.rubric else judge.with_rubric(rubric)


def _call(backend: Any, rubric: Rubric | None, expected: Identity, method: str, *args: Any) -> Any:
    backend = _under(backend, rubric) if rubric else backend
    if expected:
        require_alike(backend.cache_identity() if rubric else backend.identity(), expected)
    result = getattr(backend, method)(*args)
    return list(result) if isinstance(result, Iterator) else result


def require_alike(found: Identity, expected: dict[str, Any]) -> None:
    """Results from unlike workers would be mixed in one table, and cached under one name."""
    for name, value in expected.items():
        if (other := (found or {}).get(name)) != value:
            raise InputError(
                f"The workers differ in {name}: {value} and {other}. Give them the same model, "
                "--device and --precision."
            )


class RemoteJudge(Backend):
    def __init__(self, pool: WorkerPool[Backend]) -> None:
        self.here, self._pool = pool.here, pool
        self.name, self.rubric, self.scale = self.here.name, self.here.rubric, self.here.scale
        self._remotes = lru_cache(maxsize=None)(lambda rubric: _Remote(pool, rubric))

    @property
    def _remote(self) -> _Remote:
        return self._remotes(self.rubric)

    def describe(self) -> dict[str, Any]:
        return dict(self._remote.fact("describe"))

    def cache_identity(self) -> Identity:
        return cast(Identity, self._remote.fact("cache_identity"))

    def reply_identity(self) -> Identity:
        return cast(Identity, self._remote.fact("reply_identity"))

    def reread(self, stored: Verdict, row: Row) -> Verdict:
        return self.here.reread(stored, row)

    def row_key(self, row: Row) -> object:
        return self.here.row_key(row)

    def count_tokens(self, row: Row) -> int:
        return self.here.count_tokens(row)

    def gives_whole_scores(self) -> bool:
        return self.here.gives_whole_scores()

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        return self._remote.stream("stream", rows, _ROWS_A_TASK)

    def has_gradients(self) -> bool:
        return isinstance(self.here, Differentiable) and self._remote.fact("has_gradients")

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        return cast(Vector | None, self._remote.call("gradient", row, marked, word))

    def rank_words(self, gradient: Vector, words: Sequence[str]) -> list[int]:
        return list(self._remote.call("rank_words", gradient, words))

    def swap_tokens(self, gradients: Vector, text: str, count: int) -> list[str]:
        return list(self._remote.call("swap_tokens", gradients, text, count))


class RemoteBackend(GeneratorBackend):
    def __init__(self, pool: WorkerPool[Any]) -> None:
        self.here: GeneratorBackend = pool.here
        self.name, self._pool, self._remote = self.here.name, pool, _Remote(pool)

    def describe(self) -> dict[str, Any]:
        return dict(self._remote.fact("describe"))

    def identity(self) -> dict[str, Any]:
        return dict(self._remote.fact("identity"))

    def default_format(self) -> PromptFormat:
        return self.here.default_format()

    def stream_draws(
        self, asked: Sequence[tuple[str, int]], config: GenerationConfig
    ) -> Iterator[tuple[int, Generation]]:
        return self._remote.stream("stream_draws", asked, _TEXTS_A_TASK, config)


def pooled_backend(pool: WorkerPool[Any]) -> GeneratorBackend:
    return RemoteBackend(pool) if pool.has_workers else cast(GeneratorBackend, pool.here)
