"""The errors a user is expected to meet. Anything else is a bug of ours."""

import difflib
import os
import re
from collections.abc import Iterable

SECRET_NAME = re.compile(
    r"(key|token|secret|pass(word|wd)?|pwd|auth(orization)?|credentials?|sig(nature)?|^code)$",
    re.IGNORECASE,
)
KEY_SHAPE = re.compile(r"\b(?:sk[-_]|gsk_|hf_|xai-|AIza)[\w-]{16,}")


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


def out_of_room(kind: str, message: str) -> VoirdireError | None:
    """As `out_of_memory`, for a full disk too. It goes by the text, as a kernel reports no more."""
    # The system's words, SQLite's, and those of torch.save, which passes on neither.
    signs = "No space left on device|File too large|quota exceeded|disk is full|file write failed"
    if found := re.search(signs, message):
        return InputError(
            f"The disk is full ({found[0]}). Make room, and run again: what was finished is cached."
        )
    return out_of_memory(kind, message)


def exhausted(error: BaseException) -> VoirdireError | None:
    """The error to show, if another library's error means that the disk or the memory is full."""
    return out_of_room(type(error).__name__, str(error))


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing when none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def without_keys(text: str) -> str:
    """The text with `***` for what looks like a key, or is one of those in the environment."""
    for name, value in os.environ.items():
        if len(value := value.strip()) >= 12 and SECRET_NAME.search(name):
            text = text.replace(value, "***")
    return KEY_SHAPE.sub("***", text)


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote inside one of ours."""
    lines = without_keys(str(error)).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


def named_cause(error: BaseException) -> str:
    return f"{type(error).__name__}: {first_line(error)}"
