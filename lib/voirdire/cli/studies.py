"""The commands that make the book's runs: `run`, `book` and `tables`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
import yaml

from voirdire.auditing.commands import AUDIT, HARDEN
from voirdire.cli.app import (
    PLAIN,
    DryRunOption,
    FreshOption,
    MapOption,
    OutOption,
    ParameterOption,
    ParamsOption,
    TimedOption,
    app,
    assignments,
    echo,
    list_parameters,
    print_plan,
    values_of,
    with_flags,
)
from voirdire.errors import InputError, MeasurementError
from voirdire.judges.settings import JudgeSettings
from voirdire.progress import say
from voirdire.runs.result import Result
from voirdire.runs.run_parameters import RunParameters
from voirdire.studies.registry import STUDIES, Study, find_study

_run_app = typer.Typer(**PLAIN)
app.add_typer(_run_app, name="run")


@app.command("book")
def _book(
    profile: Annotated[str | None, typer.Option(help="quick (default), laptop or paper.")] = None,
    no_run: Annotated[bool, typer.Option("--no-run", help="Render only: no model loads.")] = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Writes DIR/html.")] = Path("_build"),
    runs: Annotated[Path, typer.Option(metavar="DIR", help="Your runs' folder.")] = Path("runs"),
) -> None:
    """Run every study, then render the book."""
    from voirdire.auditing import harden, running
    from voirdire.book.build import build_book

    if no_run and profile:
        raise InputError("Give --profile or --no-run, not both.")
    profile = None if no_run else profile or "quick"
    tools = {AUDIT: running.conduct, HARDEN: harden.conduct}
    echo(build_book(out, profile=profile, runs=runs, tools=tools))


@_run_app.callback(invoke_without_command=True)
@with_flags({name: RunParameters.model_fields[name] for name in ("judge", "data", "profile")})
def _run(
    context: typer.Context,
    notebook: Annotated[
        Path | None, typer.Option(metavar="FILE.ipynb", help="Run your edited copy of a notebook.")
    ] = None,
    parameter: ParameterOption = None,
    params: ParamsOption = None,
    out: OutOption = None,
    fresh: FreshOption = False,
    **flags: Any,
) -> None:
    """Run one study, or your own notebook, and write its folder."""
    values = values_of(params, flags, parameter, None)
    if context.invoked_subcommand and not (notebook or values or out or fresh):
        return
    if context.invoked_subcommand or notebook is None:
        raise InputError("Name a study and then its options, or give --notebook FILE.")
    from voirdire.runs.execute import run_notebook

    known = {name for study in STUDIES.values() for name in study.parameters.model_fields}
    for name in values.keys() - known:  # the notebook's own variables have no declared type
        with suppress(yaml.YAMLError):
            values[name] = yaml.safe_load(str(values[name]))
    if fresh:
        values["fresh"] = True
    _finish(run_notebook(notebook, values, out, inputs=[params] if params else []))


def _add_study(study: Study) -> None:
    fields = study.parameters.model_fields
    flagged = ["judge", "data", "encoding", "rows_at", "profile", *JudgeSettings.model_fields]
    others = {name: field for name, field in fields.items() if name not in flagged}

    @_run_app.command(study.name, help=f"{study.title}.", epilog=list_parameters(others))
    @with_flags({name: fields[name] for name in flagged})
    def command(
        parameter: ParameterOption = None,
        params: ParamsOption = None,
        out: OutOption = None,
        column: MapOption = None,
        dry_run: DryRunOption = False,
        timed: TimedOption = False,
        fresh: FreshOption = False,
        **flags: Any,
    ) -> None:
        values = values_of(params, flags, parameter, column)
        if dry_run or timed:
            print_plan(study, values, timed=timed)
            return
        from voirdire.runs.execute import run_in_kernel
        from voirdire.runs.start import resolve_for

        inputs = [params] if params else []
        parameters = resolve_for(study, values, out, inputs)
        _finish(run_in_kernel(study, parameters, out, fresh=fresh, inputs=inputs))


def _finish(result: Result) -> NoReturn:
    echo(*result.notes, f"Report: {Path(result.folder or '', 'report.html')}")
    if not result.measured:
        raise MeasurementError("Nothing could be measured; the report says why.")
    raise typer.Exit(result.exit_code)


for _study in STUDIES.values():
    _add_study(_study)


@app.command("tables")
def _tables(
    study: Annotated[str, typer.Argument(metavar="STUDY")],
    numbers: Annotated[
        list[int] | None, typer.Argument(metavar="[NUMBER]...", help="By default every table.")
    ] = None,
    parameter: ParameterOption = None,
    swap: Annotated[
        list[str] | None,
        typer.Option(metavar="MODEL=SPEC", help="Use another model; * for all. Repeatable."),
    ] = None,
    memory: Annotated[
        float | None,
        typer.Option(metavar="GB", help="What one model may take. Default: the GPU's."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For CSV and LaTeX.")] = Path("tables"),
    runs: Annotated[Path, typer.Option(metavar="DIR", help="Your runs' folder.")] = Path("runs"),
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what it needs, and stop.")
    ] = False,
) -> None:
    """Compute a paper's tables with the paper profile, ours beside theirs."""
    from voirdire.book.paper_tables import describe_plan, make_plan, make_tables

    values, swaps = assignments(parameter, "-p NAME=VALUE"), assignments(swap, "--swap MODEL=SPEC")
    plan = make_plan(find_study(study), numbers or [], values, swaps, memory)
    (echo if dry_run else say)(describe_plan(plan))
    if not dry_run:
        paths, skipped = make_tables(plan, runs, out)
        echo(*paths)
        if skipped:
            raise MeasurementError("\n".join(["Some cells are missing.", *skipped]))
