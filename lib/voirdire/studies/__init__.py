"""Each study's parameters, cost and findings."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from voirdire.storage import book_source

if TYPE_CHECKING:
    import pandas as pd

    from voirdire.runs.run import Replay
    from voirdire.studies import dpo, drift, frontier, phrase, treval

__all__ = [
    "dpo",
    "drift",
    "frontier",
    "open_run",
    "phrase",
    "published",
    "recorded_runs",
    "treval",
]


def open_run(folder: str | Path) -> "Replay":
    """A finished run, with its parameters, findings and stage tables."""
    from voirdire.runs.result import read_result
    from voirdire.runs.run import Replay
    from voirdire.runs.run_parameters import RunParameters
    from voirdire.runs.study import Study
    from voirdire.studies.registry import STUDIES

    name = read_result(folder).study
    tool = Study(name, name.capitalize(), "", RunParameters, "")  # such as an audit
    return Replay(STUDIES.get(name, tool), Path(folder))


def recorded_runs(study: str) -> "dict[str, Replay]":
    """By name, a study's recorded runs. The first is its chapter; those with no page are last."""
    from voirdire.runs.study import recorded_folders
    from voirdire.studies.registry import find_study

    shown = recorded_folders(study) or recorded_folders(find_study(study))
    kept = sorted((book_source() / "book" / "reference").glob(f"{study}-laptop-*/result.json"))
    runs = map(open_run, dict.fromkeys([*shown, *(result.parent for result in kept)]))
    return {run.parameters.name.removeprefix("laptop-"): run for run in runs}


def published(name: str) -> "pd.DataFrame":
    """A table of figures that a paper published, from `book/published`."""
    import pandas as pd

    return pd.read_csv(book_source() / "book" / "published" / f"{name}.csv")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `voirdire --help` waits for neither pandas nor torch.
    if name not in __all__:
        raise AttributeError(f"module 'voirdire.studies' has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
