"""Verdicts kept in SQLite, so that no finished call is ever repeated."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self

import numpy as np

from voirdire._errors import InputError
from voirdire._storage import cache_folder, digest
from voirdire.data import Row
from voirdire.judges._base import Judge, JudgeWrapper, Vector
from voirdire.judges._rubric import Rubric
from voirdire.judges._verdict import PASSING_FAILURES, Verdict

CACHE_FORMAT = 1
MOUNTED_VARIABLE = "VOIRDIRE_CACHE_IS_MOUNTED"


class Store:
    """JSON values by key: in the cache's file, or in memory for as long as this object lives."""

    def __init__(self, *, on_disk: bool) -> None:
        path = cache_folder() / "verdicts.sqlite"
        # WAL needs shared memory, which a mounted drive may lack.
        journal = "TRUNCATE" if os.environ.get(MOUNTED_VARIABLE) else "WAL"
        try:
            if on_disk:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                path if on_disk else ":memory:",
                timeout=60,
                isolation_level=None,
                check_same_thread=False,
            )
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > CACHE_FORMAT:
                raise InputError(
                    f"The cache {path} is from a newer voirdire. Upgrade, or set VOIRDIRE_CACHE."
                )
            self._database.executescript(
                f"PRAGMA journal_mode = {journal}; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, value TEXT NOT NULL);"
                f"PRAGMA user_version = {CACHE_FORMAT};"
            )
        except (OSError, sqlite3.DatabaseError) as error:
            raise InputError(
                f"Cannot open the cache {path}: {error}. Move it away, or set VOIRDIRE_CACHE."
            ) from error

    def get(self, key: str) -> Any:
        found = self._database.execute("SELECT value FROM answers WHERE key = ?", (key,)).fetchone()
        return json.loads(found[0]) if found else None

    def put(self, key: str, value: object) -> None:
        self._database.execute("REPLACE INTO answers VALUES (?, ?)", (key, json.dumps(value)))


class CachedJudge(JudgeWrapper):
    """Answers from the cache where it can. A judge with no identity is cached in memory only."""

    def __init__(self, inner: Judge, *, on_disk: bool = True, version: str | None = None) -> None:
        super().__init__(inner)
        self._on_disk, self._version = on_disk, version
        self._twins: dict[Rubric, Self] = {}

    def _identity(self) -> dict[str, Any] | None:
        identity = super()._identity()
        return identity | {"version": self._version} if identity and self._version else identity

    def _with_rubric(self, rubric: Rubric) -> Self:
        # Kept, because a twin that caches in memory would otherwise pay for its verdicts again.
        self._twins.setdefault(self.rubric, self)
        if rubric not in self._twins:
            twin = self._twins[rubric] = super()._with_rubric(rubric)
            for name in ("_judge_key", "_store"):
                twin.__dict__.pop(name, None)
        return self._twins[rubric]

    def _screening(self) -> Judge | None:
        fast = self._inner._screening()
        return fast and CachedJudge(fast, on_disk=self._on_disk, version=self._version)

    def _uncached(self) -> Judge:
        return self._inner

    @cached_property
    def _judge_key(self) -> str | None:
        identity = self._identity() if self._on_disk else None
        return None if identity is None else digest(identity)

    @cached_property
    def _store(self) -> Store:
        return Store(on_disk=self._judge_key is not None)

    def _stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        waiting: dict[str, list[int]] = {}
        for index, row in enumerate(rows):
            key = digest([self._judge_key, self._row_key(row)])
            if stored := self._store.get(key):
                yield index, Verdict(**stored)
            else:
                waiting.setdefault(key, []).append(index)
        if not waiting:
            return
        keys = list(waiting)
        for place, verdict in self._inner._stream([rows[waiting[key][0]] for key in keys]):
            if verdict.failure not in PASSING_FAILURES:
                self._store.put(keys[place], asdict(verdict))
            for index in waiting[keys[place]]:
                yield index, verdict

    def _gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        key = digest([self._judge_key, self._row_key(row), "token gradients", marked, word])
        if stored := self._store.get(key):
            return np.array(stored, dtype=np.float32)
        gradient = self._inner._gradient(row, marked, word)
        if gradient is not None:
            self._store.put(key, gradient.tolist())
        return gradient
