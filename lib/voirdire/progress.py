"""Notes and progress, on standard error."""

import os
import re
import sys
from pathlib import Path

from tqdm import tqdm

# Set by the runner for its kernel, whose standard error would end up in the saved notebook.
RELAY_VARIABLE = "VOIRDIRE_PROGRESS_FILE"
_FIRST_REPORT_SECONDS, _REPORT_SECONDS, _SLOW_SECONDS = 2.0, 10.0, 600.0
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")

_advice: list[str] = []


def printable(text: object) -> str:
    """The text with its control characters spelt out, since a terminal would obey them."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def say(message: str) -> None:
    if relay := os.environ.get(RELAY_VARIABLE):
        with Path(relay).open("a", encoding="utf-8") as file:
            file.write(f"{printable(message)}\n")
    else:
        print(printable(message), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def suggest(advice: str | None) -> None:
    """Set what is said, once, if the work at hand turns out to be slow."""
    _advice[:] = [advice] if advice else []


class _Lines(tqdm):  # type: ignore[type-arg]
    """A line now and then in place of a bar, so that it reads as well in a log or a notebook."""

    monitor_interval = 0
    has_advised = is_planned = False

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        left = (self.total or 0) - self.n
        seconds = self.format_dict["elapsed"] * left / max(1, self.n - 1)
        if msg is None and seconds >= 1:
            done = f"{self.n:,} of {self.total:,} {self.unit}"
            say(f"{self.desc}: {done}, about {duration(seconds)} left")
        elif msg is None and left < 0 and self.is_planned:  # silence would look like a hang
            say(f"{self.desc}: {self.n:,} {self.unit} so far")
        if seconds > _SLOW_SECONDS and _advice and not self.has_advised:
            self.has_advised = True
            say(_advice[0])


class Progress:
    """Counts real work towards a planned total. What the cache supplies is taken off the total."""

    def __init__(self, total: int, label: str, *, unit: str = "calls") -> None:
        self.label, self._total, self._unit = label, total, unit
        self._is_planned = total > 0
        self._lines: _Lines | None = None

    def skip(self, count: int) -> None:
        self._total -= count

    def advance(self) -> None:
        if self._lines is None:  # not before: the first call loads the model
            self._lines = _Lines(
                unit=self._unit,
                leave=False,
                disable=False,
                delay=_FIRST_REPORT_SECONDS,
                mininterval=_REPORT_SECONDS,
                miniters=1,
            )
            self._lines.is_planned = self._is_planned
        self._lines.total, self._lines.desc = self._total, self.label
        self._lines.update()
