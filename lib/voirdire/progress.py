"""Progress with an estimate of the time left, and notes, on standard error."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# Set by the runner for its kernel, whose standard error would end up in the saved notebook.
RELAY_VARIABLE = "VOIRDIRE_PROGRESS_FILE"
_FIRST_REPORT_SECONDS = 2.0
_REPORT_SECONDS = 10.0
_SLOW_SECONDS = 600.0


def say(message: str) -> None:
    if relay := os.environ.get(RELAY_VARIABLE):
        with Path(relay).open("a", encoding="utf-8") as file:
            file.write(f"{message}\n")
    else:
        print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@dataclass
class TokenClock:
    """The tokens that a local model must get through for `items` verdicts or texts."""

    tokens: int
    items: int
    start: float
    done: int = 0


# A back end lies under several wrappers, and only it knows which tokens its prompts share.
_clocks: list[TokenClock] = []
_advice: list[str] = []


@contextmanager
def timing_tokens(tokens: int, items: int) -> Iterator[TokenClock]:
    """While this lasts, the time left is judged by the tokens that the caller counts as done."""
    clock = TokenClock(tokens, items, start=time.monotonic())
    _clocks.append(clock)
    try:
        yield clock
    finally:
        _clocks.remove(clock)


def suggest(advice: str | None) -> None:
    """Set what is said, once, if the work at hand turns out to be slow."""
    _advice[:] = [advice] if advice else []


class Progress:
    """Counts verdicts towards a planned total. The time left is judged by real work alone."""

    def __init__(self, total: int, label: str, *, unit: str = "verdicts") -> None:
        self.label, self._unit = label, unit
        self._total, self._done = total, 0
        self._calls, self._first_call, self._next_report = 0, 0.0, 0.0
        self._clock: TokenClock | None = None
        self._after_clock, self._advised = 0, False

    def advance(self, count: int = 1, *, was_call: bool = False) -> None:
        now, clock = time.monotonic(), _clocks[0] if _clocks else None
        if clock and clock is not self._clock:
            self._total = max(self._total, self._done + clock.items)
            self._after_clock = self._total - self._done - clock.items
        self._clock = clock
        self._done += count
        self._calls += was_call
        if was_call and self._calls == 1:  # not before: the first call loads the model
            self._first_call = clock.start if clock else now
            self._next_report = self._first_call + _FIRST_REPORT_SECONDS
        if was_call and now >= self._next_report and (clock or self._calls > 3):
            self._next_report = now + _REPORT_SECONDS
            total, left = max(self._total, self._done), self._seconds_left(now)
            done = f"{self._done:,} of {total:,} {self._unit}"
            if left >= 1:  # the last batch's texts all arrive at once
                say(f"{self.label}: {done}, about {duration(left)} left")
            if left > _SLOW_SECONDS and clock and _advice and not self._advised:
                self._advised = True
                say(_advice[0])

    def _seconds_left(self, now: float) -> float:
        if clock := self._clock:
            tokens = clock.tokens * (1 + self._after_clock / clock.items) - clock.done
            return max(0, tokens) * (now - clock.start) / max(1, clock.done)
        return max(0, self._total - self._done) * (now - self._first_call) / (self._calls - 1)
