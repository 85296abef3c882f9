"""The command that corrects a judge's pass rate: `estimate`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from voirdire.auditing.commands import ESTIMATE
from voirdire.cli.app import (
    DryRunOption,
    MapOption,
    OutOption,
    ParameterOption,
    ParamsOption,
    app,
    echo,
    print_lines,
    values_of,
    with_flags,
)
from voirdire.errors import InputError
from voirdire.runs.study import resolve

_FIELDS = ESTIMATE.parameters.model_fields
_FIRST = ("judge", "data", "labels", "label_file", "system_column", "width")
_WITHOUT_FLAG = ("columns", "profile", "name", "attribute")


@app.command("estimate")
@with_flags({name: _FIELDS[name] for name in (*_FIRST, *_FIELDS) if name not in _WITHOUT_FLAG})
def _estimate(
    parameter: ParameterOption = None,
    params: ParamsOption = None,
    out: OutOption = None,
    column: MapOption = None,
    dry_run: DryRunOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print only the result.")] = False,
    **flags: Any,
) -> None:
    """The true pass rate of a batch, from a judge's verdicts and a few labels."""
    from voirdire.auditing.estimate import conduct, describe_plan

    values = values_of(params, flags, parameter, column)
    if not {"judge", "data"} <= values.keys():
        raise InputError("An estimate needs --judge and --data.")
    if dry_run:
        echo(describe_plan(resolve(ESTIMATE, values)))  # type: ignore[arg-type]
        return
    with redirect_stdout(sys.stderr):  # a user's function may print
        result = conduct(values, out, [params] if params else [])
    if as_json:
        print_lines([result.model_dump(mode="json")])
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        echo(*result.notes)
    raise typer.Exit(result.exit_code)
