"""Verdicts kept in SQLite, so that no finished call is ever repeated."""

import json
import os
import sqlite3
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from voirdire.data import Row
from voirdire.errors import InputError
from voirdire.judges.budget import Budget
from voirdire.judges.judge import Identity, Judge, TransparentWrapper, Vector
from voirdire.judges.rubric import Rubric
from voirdire.judges.verdict import PASSING_FAILURES, RawVerdict, Verdict
from voirdire.judges.watch import Watch
from voirdire.storage import cache_folder, digest

_FORMAT = 1


class Store:
    """JSON values by key: in the cache's file, or in memory for as long as this object lives."""

    def __init__(self, *, on_disk: bool) -> None:
        self._path = path = cache_folder() / "verdicts.sqlite"
        # WAL needs shared memory, which a mounted drive may lack.
        journal = "TRUNCATE" if os.environ.get("VOIRDIRE_CACHE_IS_MOUNTED") else "WAL"
        with self._explaining("open"):
            if on_disk:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                path if on_disk else ":memory:",
                timeout=60,
                isolation_level=None,
                check_same_thread=False,
            )
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > _FORMAT:
                raise InputError(
                    f"The cache {path} is from a newer voirdire. Upgrade, or set VOIRDIRE_CACHE."
                )
            self._database.executescript(
                f"PRAGMA journal_mode = {journal}; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, value TEXT NOT NULL);"
                "CREATE TABLE IF NOT EXISTS times (key TEXT PRIMARY KEY, seconds REAL NOT NULL);"
                f"PRAGMA user_version = {_FORMAT};"
            )

    @contextmanager
    def _explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.DatabaseError, json.JSONDecodeError) as error:
            remedy = "It is damaged: move it away to start an empty one"
            if "locked" in str(error):
                remedy = "Another program holds it: close that"
            elif isinstance(error, OSError | sqlite3.OperationalError):
                remedy = "Its disk may be full or read-only: make room, and a rerun resumes"
            raise InputError(
                f"Cannot {action} the cache {self._path} ({error}). {remedy}. "
                "Or set VOIRDIRE_CACHE to another folder, or give --no-cache."
            ) from error

    def _run(self, statement: str, *values: object) -> Any:
        """The first cell of the result, if it has one."""
        with self._explaining("read" if statement.startswith("SELECT") else "write to"):
            return (self._database.execute(statement, values).fetchone() or [None])[0]

    def get(self, key: str) -> Any:
        found = self._run("SELECT value FROM answers WHERE key = ?", key)
        with self._explaining("read"):
            return found and json.loads(found)

    def put(self, key: str, value: object) -> None:
        self._run("REPLACE INTO answers VALUES (?, ?)", key, json.dumps(value))

    def recall(self, key: str, budget: Budget) -> Any:
        """A call's stored result. The budget learns what that call once cost."""
        if (found := self.get(key)) and key not in budget.keys_seen:
            budget.keys_seen.add(key)
            seconds = self._run("SELECT seconds FROM times WHERE key = ?", key)
            budget.cached_calls += 1
            budget.cached_seconds += seconds or 0.0
            budget.untimed_calls += seconds is None
        return found

    def keep(
        self, results: Iterable[tuple[int, Any]], keys: Sequence[str], budget: Budget
    ) -> Iterator[tuple[int, Any]]:
        """Pass the results on, storing each under its index's key unless a retry could mend it."""
        started = time.monotonic()
        for index, result in results:
            if result.failure not in PASSING_FAILURES:
                seconds = time.monotonic() - started
                self.put(keys[index], asdict(result))
                self._run("REPLACE INTO times VALUES (?, ?)", keys[index], seconds)
                budget.keys_seen.add(keys[index])
            else:
                budget.to_retry += 1
            yield index, result
            started = time.monotonic()

    def as_keyed(self, identity: Identity) -> Identity:
        """The identity as keys hold it.

        Older keys leave out a function's `bound` values. The first function to ask keeps such a
        key, and with it the older verdicts; any other gets a new one.
        """
        if not identity or "bound" not in identity:
            return identity
        short = {name: value for name, value in identity.items() if name != "bound"}
        key = digest(["bound", short])
        if self.get(key) is None:
            self.put(key, identity["bound"])
        return short if self.get(key) == identity["bound"] else identity


class _Keys(NamedTuple):
    store: Store
    verdicts: str
    replies: str | None
    older: str  # where an earlier release may have kept the same verdicts


class CachedJudge(TransparentWrapper):
    """Answers from the cache where it can. A judge with no identity is cached in memory only.

    Where a judge can read a reply anew, the reply is what is kept, so that another scale,
    criterion or reader costs no call. In memory, judges of one `source` and budget share replies.
    """

    def __init__(
        self,
        inner: Judge,
        budget: Budget | None = None,
        *,
        on_disk: bool = True,
        version: str | None = None,
        source: object = None,
    ) -> None:
        super().__init__(inner)
        self._budget = budget or Budget()
        # The watch holds the source, so that no other object can take its id.
        self._shared = source if isinstance(source, str) else id(source)
        if self._shared not in self._budget.watches:
            self._budget.watches[self._shared] = Watch(source)
        self._watch = self._budget.watches[self._shared]
        self._edits = self._watch.edits
        self._on_disk, self._version = on_disk, version
        self._twins: dict[Rubric, Self] = {}

    def cache_identity(self) -> Identity:
        self._notice_edits()
        return self._versioned(self.inner.cache_identity())

    def _notice_edits(self) -> None:
        """A judge outlives the cell that made it, and its function reads its globals live."""
        if (edits := self._watch.edits) != self._edits:
            self._edits = edits
            self._refresh()
            vars(self).pop("_keys", None)

    def _versioned(self, identity: Identity) -> Identity:
        return identity | {"version": self._version} if identity and self._version else identity

    def with_rubric(self, rubric: Rubric) -> Self:
        # Kept, because a twin that caches in memory would otherwise pay for its verdicts again.
        self._twins.setdefault(self.rubric, self)
        if rubric not in self._twins:
            twin = self._twins[rubric] = super().with_rubric(rubric)
            twin.__dict__.pop("_keys", None)
        return self._twins[rubric]

    def _uncached(self) -> Judge:
        return self.inner

    @cached_property
    def _keys(self) -> _Keys:
        identity, replies = self.cache_identity(), self._versioned(self.inner.reply_identity())
        if identity and self._on_disk:
            store = Store(on_disk=True)
            verdicts = digest(store.as_keyed(identity))
        else:
            shared, verdicts = (self._shared, self._edits), uuid.uuid4().hex
            store = self._budget.in_memory.setdefault(shared, Store(on_disk=False))
        if replies is None:  # the first release kept a search's screening verdicts apart
            return _Keys(store, verdicts, None, digest((identity or {}) | {"screen": "prefix"}))
        return _Keys(store, verdicts, digest(["replies", replies]), verdicts)

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        self._notice_edits()
        store, verdicts, replies, older = self._keys
        waiting: dict[str, list[int]] = {}
        for index, row in enumerate(rows):
            seen = self.row_key(row)
            key = digest([replies or verdicts, seen])
            stored = store.recall(key, self._budget)
            stored = stored or store.recall(digest([older, seen]), self._budget)
            if stored:
                kind = RawVerdict if "raw" in stored else Verdict
                yield index, _plain(self.inner.reread(kind(**stored), row))
            else:
                waiting.setdefault(key, []).append(index)
        asked = [rows[indices[0]] for indices in waiting.values()]
        keys = list(waiting)
        results = self._watched(asked) if asked else ()
        for place, verdict in store.keep(results, keys, self._budget):
            yield from ((index, _plain(verdict)) for index in waiting[keys[place]])

    def _watched(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        with self._watch.running():
            yield from self.inner.stream(rows)

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        store, verdicts, *_ = self._keys
        key = digest([verdicts, self.row_key(row), "token gradients", marked, word])
        if stored := store.recall(key, self._budget):
            return np.array(stored, dtype=np.float32)
        gradient = super().gradient(row, marked, word)
        if gradient is not None:
            store.put(key, gradient.tolist())
            self._budget.keys_seen.add(key)
        return gradient


def _plain(verdict: Verdict) -> Verdict:
    return verdict.plain() if isinstance(verdict, RawVerdict) else verdict
