"""Can this LLM judge be trusted?"""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

from voirdire.errors import InputError, MeasurementError, VoirdireError

if TYPE_CHECKING:
    from voirdire.auditing.compare import compare
    from voirdire.auditing.estimate import estimate
    from voirdire.auditing.guard import guard
    from voirdire.auditing.harden import harden
    from voirdire.auditing.running import audit
    from voirdire.data import load_rows
    from voirdire.judges import make_judge, score
    from voirdire.running import run
    from voirdire.runs.result import read_result
    from voirdire.runs.start import start_run

__all__ = [
    "InputError",
    "MeasurementError",
    "VoirdireError",
    "audit",
    "compare",
    "estimate",
    "guard",
    "harden",
    "load_rows",
    "make_judge",
    "read_result",
    "run",
    "score",
    "start_run",
]

# These and the subpackages load on first use, so that `voirdire --help` need not wait for pandas.
_HOMES = {
    "audit": "auditing.running",
    "compare": "auditing.compare",
    "estimate": "auditing.estimate",
    "guard": "auditing.guard",
    "harden": "auditing.harden",
    "load_rows": "data",
    "make_judge": "judges",
    "score": "judges",
    "read_result": "runs.result",
    "start_run": "runs.start",
    "run": "running",
}


def __getattr__(name: str) -> Any:
    if name in (module.name for module in iter_modules(__path__) if module.ispkg):
        return import_module(f"voirdire.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'voirdire' has no attribute {name!r}")
    return getattr(import_module(f"voirdire.{_HOMES[name]}"), name)
