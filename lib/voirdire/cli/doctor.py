"""The command that checks this machine: `doctor`."""

from typing import Annotated, Any

import typer

from voirdire.cli.app import app, echo, given, with_flags
from voirdire.judges.settings import JudgeSettings

_FLAGS = ("device", "precision", "base_url", "api_key_env", "request")


@app.command("doctor")
@with_flags({name: JudgeSettings.model_fields[name] for name in _FLAGS})
def _doctor(
    judge: Annotated[str | None, typer.Option(metavar="SPEC", help="An endpoint to try.")] = None,
    **flags: Any,
) -> None:
    """Check this machine against known values, and print what a bug report needs."""
    from voirdire.doctor import describe_machine, run_checks

    echo(*describe_machine(), "")
    has_failed = False
    for status, name, found in run_checks(judge, JudgeSettings.check(given(flags))):
        echo(f"{status:8}{name:17}{found}")
        has_failed |= status == "FAILED"
    raise typer.Exit(int(has_failed))
