"""A stage's file: one small table, with the key of all that went into it, and its cost."""

import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voirdire.errors import InputError
from voirdire.judges.client import Client
from voirdire.judges.store import Store
from voirdire.judges.verdict import PASSING_FAILURES

STAGE_FORMAT = 1


@dataclass(frozen=True)
class Stage:
    fingerprint: str
    counts: dict[str, Any]
    table: pd.DataFrame

    @property
    def is_settled(self) -> bool:
        """What the cache would ask again should not be frozen into a stage either."""
        would_retry = any(cause in PASSING_FAILURES for cause in self.counts["failed"])
        return "from_empty_cache" in self.counts and not would_retry


def stage_file(name: str) -> str:
    plain = re.sub(r"[^\w.-]+", "-", name)  # it may hold a model's label
    return f"stages/{plain}.json"


def stage_text(name: str, stage: Stage) -> str:
    """JSON with a row on each line: CSV would turn the id `007` and the word `null` into others."""
    table = stage.table
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"The stage {name} gave a {type(table).__name__}, not a DataFrame.")
    if not table.columns.is_unique or not all(isinstance(key, str) for key in table.columns):
        raise InputError(f"The stage {name} needs a different text as each column's name.")
    head = {
        "format": STAGE_FORMAT,
        "fingerprint": stage.fingerprint,
        "counts": stage.counts,
        "columns": {key: _kind(column) for key, column in table.items()},
    }
    try:
        if _has_labels(table.index):
            labels = _lines(pd.DataFrame(table.index.tolist()))
            head["index"] = {"names": list(table.index.names), "labels": labels}
        rows = ",\n".join(json.dumps(row) for row in _lines(table))
    except TypeError as error:
        raise InputError(
            f"The stage {name} holds a {error}. Store text, numbers, booleans or lists."
        ) from None
    return f'{json.dumps(head)[:-1]}, "rows": [\n{rows}\n]}}\n'


def _kind(column: pd.Series) -> str:
    if column.dtype.kind in "iuf":
        return "float64" if column.dtype.kind == "f" or column.hasnans else "int64"
    return "bool" if column.dtype.kind == "b" and not column.hasnans else "object"


def _has_labels(index: pd.Index) -> bool:
    """False for bare row numbers: from 0 up, or repeated as `concat` leaves them."""
    if any(index.names) or (len(index) and index.dtype.kind != "i"):
        return True
    return index.is_unique and list(index) != list(range(len(index)))


def _lines(table: pd.DataFrame) -> list[list[Any]]:
    return [[_cell(cell) for cell in row] for row in table.astype(object).to_numpy()]


def _cell(cell: Any) -> Any:
    if isinstance(cell, list):
        return [_cell(item) for item in cell]
    if pd.isna(cell) is True:
        return None
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if not isinstance(cell, str | int | float):
        raise TypeError(type(cell).__name__)
    return cell


def read_stage(path: Path) -> Stage | None:
    """The stage, or None if it is missing or damaged."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= STAGE_FORMAT:
            table = pd.DataFrame(stored["rows"], columns=list(stored["columns"]))
            table = table.astype(stored["columns"])
            if index := stored.get("index"):
                levels = pd.DataFrame(index["labels"], columns=range(len(index["names"])))
                table.index = levels.set_index(list(levels)).index.set_names(index["names"])
            return Stage(stored["fingerprint"], stored["counts"], table)
    except (OSError, ValueError, KeyError, TypeError):
        return None
    raise InputError(f"{path} is from a newer voirdire. Upgrade, or choose another --out.")


class Cost:
    """Calls and seconds since the run began, with those that the cache or a stage had saved."""

    def __init__(self, client: Client, *, use_cache: bool) -> None:
        self._client, self._use_cache = client, use_cache
        self._started, self._reused = time.monotonic(), Counter[str]()

    def total(self) -> dict[str, float]:
        client = self._client
        calls = client.usage.calls + client.usage.generations - client.checking_calls
        seconds = time.monotonic() - self._started - client.checking_seconds
        spent = {
            "calls": calls + client.cached_calls,
            "seconds": seconds + client.cached_seconds,
            "untimed_calls": client.untimed_calls,
        }
        return {name: round(amount + self._reused[name], 2) for name, amount in spent.items()}

    @contextmanager
    def of_stage(self, fingerprint: str) -> Iterator[dict[str, Any]]:
        """Yields a dictionary that holds the stage's cost once it is done."""
        before, seen, cost = self.total(), set(self._client.keys_seen), dict[str, Any]()
        yield cost
        cost.update({name: round(now - before[name], 2) for name, now in self.total().items()})
        if keys := self._client.keys_seen - seen:
            Store(on_disk=self._use_cache).put(fingerprint, sorted(keys))

    def add_reused(self, stage: Stage) -> None:
        self._reused.update(stage.counts["from_empty_cache"])
        # So that a later stage which repeats one of its calls does not count it again.
        self._client.keys_seen.update(Store(on_disk=True).get(stage.fingerprint) or ())
