"""Replies kept in SQLite, so that no finished call is paid for twice."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from voirdire.errors import InputError
from voirdire.storage import cache_folder, lock_for

_FORMAT = 1


class Store:
    """JSON values by key: in a file of the cache, or in memory for as long as this object lives."""

    def __init__(self, *, on_disk: bool, file: str = "verdicts.sqlite") -> None:
        self._path, self._on_disk = cache_folder() / file, on_disk
        # WAL needs shared memory, which a mounted drive may lack.
        journal = "TRUNCATE" if os.environ.get("VOIRDIRE_CACHE_IS_MOUNTED") else "WAL"
        # A switch to WAL ignores SQLite's timeout, so runs that start together must take turns.
        with self._explaining("open"), lock_for(self._path) if on_disk else nullcontext():
            if on_disk:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                self._path if on_disk else ":memory:",
                timeout=60,
                isolation_level=None,
                check_same_thread=False,
            )
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > _FORMAT:
                raise InputError(
                    f"The cache {self._path} is from a newer voirdire. Upgrade, or set "
                    "VOIRDIRE_CACHE."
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
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_BUSY", "SQLITE_LOCKED"):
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

    def seconds(self, key: str) -> float | None:
        """How long the call under this key took, if that was stored."""
        seconds: float | None = self._run("SELECT seconds FROM times WHERE key = ?", key)
        return seconds

    def put(self, key: str, value: object, seconds: float | None = None) -> None:
        self._run("REPLACE INTO answers VALUES (?, ?)", key, json.dumps(value))
        if seconds is not None:
            self._run("REPLACE INTO times VALUES (?, ?)", key, seconds)

    def delete(self) -> None:
        """Close the store, and remove its file."""
        self._database.close()
        for ending in ("", "-wal", "-shm", "-journal") if self._on_disk else ():
            Path(f"{self._path}{ending}").unlink(missing_ok=True)
