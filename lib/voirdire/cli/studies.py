"""The commands that make and read runs: `run`, `audit`, `harden`, `compare`, `book`, `tables`."""

import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
import yaml
from pydantic.fields import FieldInfo

from voirdire.cli.app import (
    JUNIT_HELP,
    PLAIN,
    DryRunOption,
    MapOption,
    TimedOption,
    app,
    print_lines,
)
from voirdire.cli.options import assignments, given, list_parameters, with_flags
from voirdire.errors import InputError, MeasurementError
from voirdire.judges.settings import JudgeSettings
from voirdire.progress import say
from voirdire.runs.parameters import default_folder, read_parameters, resolve
from voirdire.runs.result import Result
from voirdire.runs.run_parameters import RunParameters
from voirdire.storage import refusing_unwritable, write_atomically
from voirdire.studies.registry import AUDIT, HARDEN, STUDIES, Study, find_study

_run_app = typer.Typer(**PLAIN)
app.add_typer(_run_app, name="run")
_ParameterOption = Annotated[
    list[str] | None, typer.Option("-p", metavar="NAME=VALUE", help="Set a parameter. Repeatable.")
]
_ParamsOption = Annotated[
    Path | None, typer.Option(metavar="FILE.yml", help="Parameters from a file.")
]
_OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The run's folder, by default in runs/.")
]
_FreshOption = Annotated[bool, typer.Option("--fresh", help="Recompute every stage.")]
_AGREEMENT_FLAGS = ("threshold", "label_threshold", "max_error", "min_kappa")
_AUDIT_FLAGS = ("new_rubric", "checks", "margin", *_AGREEMENT_FLAGS, "criteria", "surrogate")
_CI_FLAGS = {
    "json": FieldInfo(
        annotation=bool, default=False, description="Print only result.json, on one line."
    ),
    "junit": FieldInfo(annotation=str, description=JUNIT_HELP),
}


@app.command("book")
def _book(
    profile: Annotated[str | None, typer.Option(help="quick (default), laptop or paper.")] = None,
    no_run: Annotated[bool, typer.Option("--no-run", help="Render only: no model loads.")] = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Writes DIR/html.")] = Path("_build"),
    runs: Annotated[Path, typer.Option(metavar="DIR", help="Your runs' folder.")] = Path("runs"),
) -> None:
    """Run every study, then render the book."""
    from voirdire.book.build import build_book

    if no_run and profile:
        raise InputError("Give --profile or --no-run, not both.")
    print(build_book(out, profile=None if no_run else profile or "quick", runs=runs))


@_run_app.callback(invoke_without_command=True)
@with_flags({name: RunParameters.model_fields[name] for name in ("judge", "data", "profile")})
def _run(
    context: typer.Context,
    notebook: Annotated[
        Path | None, typer.Option(metavar="FILE.ipynb", help="Run your edited copy of a notebook.")
    ] = None,
    parameter: _ParameterOption = None,
    params: _ParamsOption = None,
    out: _OutOption = None,
    fresh: _FreshOption = False,
    **flags: Any,
) -> None:
    """Run one study, or your own notebook, and write its folder."""
    values = _values(params, flags, parameter)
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
    folder = out or Path("runs", notebook.stem)
    _finish(run_notebook(notebook, values, folder, notebook.stem), folder)


def _add_study(app: typer.Typer, study: Study, summary: str, *study_flags: str) -> None:
    fields, is_audit = study.parameters.model_fields, study in (AUDIT, HARDEN)
    flagged = ["judge", "data", "encoding", *study_flags, "profile", *JudgeSettings.model_fields]
    others = {name: field for name, field in fields.items() if name not in flagged}

    @app.command(study.name, help=summary, epilog=list_parameters(others))
    @with_flags({name: fields[name] for name in flagged} | (_CI_FLAGS if is_audit else {}))
    def command(
        parameter: _ParameterOption = None,
        params: _ParamsOption = None,
        out: _OutOption = None,
        column: MapOption = None,
        dry_run: DryRunOption = False,
        timed: TimedOption = False,
        fresh: _FreshOption = False,
        **flags: Any,
    ) -> None:
        as_json, junit = flags.pop("json", False), flags.pop("junit", None)
        values = _values(params, flags, parameter)
        if column:
            values["columns"] = assignments(column, "--map FIELD=COLUMN")
        if is_audit and "profile" not in values and not {"judge", "data"} <= values.keys():
            raise InputError("An audit needs --judge and --data. To try it: --data sample.")
        parameters = resolve(study, values)
        if dry_run or timed:
            from voirdire.runs.dry_run import TIMED, describe_run

            TIMED.set(timed)
            print(describe_run(study, parameters))
            return
        from voirdire.runs.execute import run_in_kernel

        folder = out or default_folder(study, parameters)
        result = run_in_kernel(study, parameters, folder, fresh=fresh)
        if is_audit:
            _finish_audit(result, folder, as_json, junit)
        _finish(result, folder)


def _values(file: Path | None, flags: dict[str, Any], pairs: list[str] | None) -> dict[str, Any]:
    from_file = read_parameters(file) if file else {}
    return from_file | given(flags) | assignments(pairs, "-p NAME=VALUE")


def _finish(result: Result, folder: Path, *advice: str) -> NoReturn:
    print(*result.notes, *advice, f"Report: {folder / 'report.html'}", sep="\n")
    if not result.measured:
        raise MeasurementError("Nothing could be measured; the report says why.")
    raise typer.Exit(result.exit_code)


def _finish_audit(result: Result, folder: Path, as_json: bool, junit: str | None) -> NoReturn:
    from voirdire.auditing import reporting

    if junit:
        with refusing_unwritable():
            reporting.write_junit(Path(junit), f"voirdire {result.study}", result.checks)
    if as_json:
        print_lines([result.model_dump(mode="json")])
    advice, command = reporting.next_step(result, folder)
    next_step = f"\nNext: {advice}\n  {command}" if command else f"\nNext: {advice}"
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        _finish(result, folder, next_step)


for _study in STUDIES.values():
    if _study is not AUDIT:
        _add_study(_run_app, _study, f"{_study.title}.")
_AUDIT_HELP = "Is this judge fit to grade, and to label? Exit 0 pass, 1 fail, 3 inconclusive."
_add_study(app, AUDIT, _AUDIT_HELP, *_AUDIT_FLAGS, "stop_on")
_HARDEN_HELP = "Fix a judge's failed checks, and prove it. Exit 0 pass, 1 fail, 3 inconclusive."
_add_study(app, HARDEN, _HARDEN_HELP, *_AUDIT_FLAGS, "max_loss")


@app.command("compare")
def _compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN RUN...", help="Finished runs' folders.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="A line of JSON for each row.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a page here too.")
    ] = None,
) -> None:
    """Set runs side by side, with paired differences from the first."""
    from voirdire.auditing.compare import as_page, as_text, compare

    table = compare(*runs)
    if out:
        with refusing_unwritable():
            write_atomically(out, as_page(table, runs))
    if as_json:
        print_lines(table.astype(object).where(table.notna(), None).to_dict("records"))
    else:
        print(as_text(table))


@app.command("tables")
def _tables(
    study: Annotated[str, typer.Argument(metavar="STUDY")],
    numbers: Annotated[
        list[int] | None, typer.Argument(metavar="[NUMBER]...", help="By default every table.")
    ] = None,
    parameter: _ParameterOption = None,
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
    (print if dry_run else say)(describe_plan(plan))
    if not dry_run:
        paths, skipped = make_tables(plan, runs, out)
        print(*paths, sep="\n")
        if skipped:
            raise MeasurementError("\n".join(["Some cells are missing.", *skipped]))
