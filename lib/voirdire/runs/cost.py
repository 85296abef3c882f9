"""What a run would cost from an empty cache, however much of it this attempt had to pay for."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from voirdire.judges.client import Client
from voirdire.judges.store import Store
from voirdire.runs.stages import Stage


class Cost:
    """Calls and seconds since the run began, with those that the cache or a stage had saved."""

    def __init__(self, client: Client, *, use_cache: bool) -> None:
        self._client, self._use_cache = client, use_cache
        self._started, self._reused = time.monotonic(), Counter[str]()

    def total(self) -> dict[str, float]:
        client = self._client
        spent = {
            "calls": client.usage.calls + client.usage.generations + client.cached_calls,
            "seconds": time.monotonic() - self._started + client.cached_seconds,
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
