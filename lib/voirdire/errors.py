"""The errors a user is expected to meet. Anything else is a bug of ours."""

import difflib
import re
import sys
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


class EndpointUnavailableError(InputError):
    """Nothing answers at an endpoint's address, or there is no key for it."""


class MeasurementError(VoirdireError, RuntimeError):
    """The input was fine, but the judge gave too little to measure."""

    exit_code = 3


OLD_NOTEBOOK = (
    "This notebook is from an earlier voirdire, whose private modules have moved. Take the new "
    "copy of it from notebooks/, and paste the values that you changed into its parameters cell: "
    "every parameter keeps its name. Or repeat a run with `voirdire run STUDY --params "
    "RUN/parameters.yml`. Your runs and cached verdicts still work."
)


def refuse_old_notebook() -> None:
    """Stop with advice, if the cell that is running would fail on the first release's imports."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell.user_ns.get("In", [""])[-1] if shell else ""
    if re.search(
        r"^ *from voirdire\.runs( import _(about|explore) as|\._colab )", cell, re.MULTILINE
    ):
        raise InputError(OLD_NOTEBOOK)


def too_large(what: str) -> MeasurementError:
    return MeasurementError(
        f"Out of memory: {what} does not fit. Load the model in 4 bits (--load-in-4bit; on a CPU, "
        "--precision int8), read fewer tokens (--max-prompt-tokens), or choose a smaller model. "
        "What was finished is cached."
    )


def out_of_memory(kind: str, message: str) -> MeasurementError | None:
    """The error to show, if another library's error of that class and text is want of memory."""
    # Only torch's allocator has an error class for it: the driver, cuBLAS and the CPU have not.
    signs = "MemoryError|out of memory|allocate memory|_ALLOC_FAILED"
    return too_large("the work") if re.search(signs, kind + message) else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing when none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


def named_cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {first_line(error)}"
