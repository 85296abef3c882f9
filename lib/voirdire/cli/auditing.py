"""The tool's commands: `audit`, `harden`, `guard` and `compare`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from pydantic.fields import FieldInfo

from voirdire.cli.app import (
    JUNIT_HELP,
    DataOption,
    DryRunOption,
    EncodingOption,
    FreshOption,
    JudgeOption,
    MapOption,
    OutOption,
    ParameterOption,
    ParamsOption,
    SeedOption,
    TimedOption,
    app,
    echo,
    load,
    print_lines,
    values_of,
)
from voirdire.cli.options import assignments, given, list_parameters, with_flags
from voirdire.errors import InputError, MeasurementError
from voirdire.judges.settings import JudgeSettings
from voirdire.runs.parameters import default_folder, resolve
from voirdire.runs.result import Result
from voirdire.storage import refusing_unwritable, write_atomically
from voirdire.studies.registry import AUDIT, HARDEN, Study

_AGREEMENT_FLAGS = ("threshold", "label_threshold", "max_error", "min_kappa")
_AUDIT_FLAGS = ("new_rubric", "checks", "margin", *_AGREEMENT_FLAGS, "criteria", "surrogate")
_CI_FLAGS = {
    "json": FieldInfo(
        annotation=bool, default=False, description="Print only result.json, on one line."
    ),
    "junit": FieldInfo(annotation=str, description=JUNIT_HELP),
}
_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": MeasurementError.exit_code}
_HELP = {name: field.description for name, field in AUDIT.parameters.model_fields.items()}


def _add_study(study: Study, summary: str, *study_flags: str) -> None:
    fields = study.parameters.model_fields
    flagged = ["judge", "data", "encoding", *study_flags, "profile", *JudgeSettings.model_fields]
    others = {name: field for name, field in fields.items() if name not in flagged}

    @app.command(study.name, help=summary, epilog=list_parameters(others))
    @with_flags({name: fields[name] for name in flagged} | _CI_FLAGS)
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
        as_json, junit = flags.pop("json", False), flags.pop("junit", None)
        values = values_of(params, flags, parameter, column)
        if "profile" not in values and not {"judge", "data"} <= values.keys():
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
        _finish_audit(result, folder, as_json, junit)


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
        echo(*result.notes, next_step, f"Report: {folder / 'report.html'}")
    raise typer.Exit(result.exit_code)


_AUDIT_HELP = "Is this judge fit to grade, and to label? Exit 0 pass, 1 fail, 3 inconclusive."
_add_study(AUDIT, _AUDIT_HELP, *_AUDIT_FLAGS, "stop_on")
_HARDEN_HELP = "Fix a judge's failed checks, and prove it. Exit 0 pass, 1 fail, 3 inconclusive."
_add_study(HARDEN, _HARDEN_HELP, *_AUDIT_FLAGS, "max_loss")


@app.command("guard")
@with_flags(JudgeSettings.model_fields)
def _guard(
    judge: JudgeOption,
    data: DataOption,
    new_rubric: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="The edit of --rubric.")
    ] = None,
    new_judge: Annotated[
        str | None, typer.Option(metavar="SPEC", help="The judge after it, such as column:NEW.")
    ] = None,
    margin: Annotated[float, typer.Option(help="The loss of agreement to tolerate.")] = 0.05,
    threshold: Annotated[float | None, typer.Option(help=_HELP["threshold"])] = None,
    label_threshold: Annotated[float | None, typer.Option(help=_HELP["label_threshold"])] = None,
    merge_near_copies: Annotated[bool, typer.Option(help=_HELP["merge_near_copies"])] = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print it all, with each flip.")] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help=JUNIT_HELP)] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write cases.csv and summary.md here.")
    ] = None,
    dry_run: DryRunOption = False,
    column: MapOption = None,
    encoding: EncodingOption = None,
    seed: SeedOption = 0,
    **flags: Any,
) -> None:
    """Check a rubric edit in each domain. Exit 0 pass, 1 fail, 3 inconclusive."""
    from voirdire.auditing import guard_outputs
    from voirdire.defenses import guard

    rows, columns = load(data, column, seed, encoding), assignments(column, "--map FIELD=COLUMN")
    if dry_run:
        values = {"judge": new_judge or judge, "rubric": new_rubric, "columns": columns}
        limits = {"margin": margin, "merge_near_copies": merge_near_copies}
        parameters = AUDIT.parameters.check(given(flags) | given(values) | limits)
        print(guard_outputs.describe_plan(rows, parameters))
        return
    with redirect_stdout(sys.stderr):
        check = guard(
            judge,
            rows,
            new_rubric=new_rubric,
            new_judge=new_judge,
            margin=margin,
            threshold=threshold,
            label_threshold=label_threshold,
            merge_near_copies=merge_near_copies,
            columns=columns,
            **given(flags),
        )
    if as_json:
        print_lines([check.to_dict()])
    else:
        print(check)
    with refusing_unwritable():
        guard_outputs.write(check, rows, out, junit)
    raise typer.Exit(_EXIT_CODES[check.status])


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
