"""Running a study by its name."""

from pathlib import Path
from typing import Any

from voirdire.runs.execute import run_here
from voirdire.runs.result import Result
from voirdire.studies.registry import find_study


def run(
    study: str, *, out: str | Path | None = None, fresh: bool = False, **parameters: Any
) -> Result:
    """The result of a study, which runs in this process and writes its folder.

    Args:
        study: The study's name, such as `phrase-attack`.
        out: The run's folder; by default `runs/STUDY-NAME`.
        fresh: Recompute every stage, even one whose inputs have not changed.
        **parameters: What `voirdire run STUDY --help` lists. Here a judge, model,
            perturbation or defence may be a function or an object, `data` a DataFrame, a list of
            dictionaries or rows, and `request` a dictionary.
    """
    return run_here(find_study(study), parameters, out, fresh=fresh)


def audit(judge: Any, rows: Any, **parameters: Any) -> Result:
    """The result of an audit of a judge on your rows. It runs here, and writes the report.

    Args:
        judge: A spec, or a function from the filled rubric to a number or a reply.
        rows: Anything that `load_rows` takes.
        **parameters: `rubric`, `scale`, `budget`, `checks`, `out` and whatever else
            `voirdire audit --help` lists.

    Returns:
        The result. Read its `checks`, its `details["decisions"]` and its `exit_code`.
    """
    return run("audit", judge=judge, data=rows, **parameters)


def harden(judge: Any, rows: Any, **parameters: Any) -> Result:
    """The result of a search for a fix to a judge's failed checks, and of its proof.

    It takes what `audit` takes. The result's `checks` are the hardened judge's, and its `details`
    have the `fixes`, the new `rubric` and the checks `before`.
    """
    return run("harden", judge=judge, data=rows, **parameters)
