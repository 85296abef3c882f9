"""The errors a user is expected to meet. Anything else is a bug of ours."""

import difflib
from collections.abc import Iterable


class VoirdireError(Exception):
    """An expected error. Its message names the cause and the remedy in a line or two."""

    exit_code = 4

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback. The runner reads the kind back from it."""
        kind = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        return [f"{kind.__name__}: {self}"]


class InputError(VoirdireError, ValueError):
    """A file, parameter, model name or setting is wrong."""

    exit_code = 2


class ModelNotFoundError(InputError):
    """No folder or reachable repository has this name."""


class MeasurementError(VoirdireError, RuntimeError):
    """The input was fine, but the judge gave too little to measure."""

    exit_code = 3


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing when none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__
