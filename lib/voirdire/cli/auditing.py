"""The tool's commands: `audit`, `harden`, `guard` and `compare`."""

import argparse
import copy
import sys
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from voirdire.auditing import outputs
from voirdire.auditing.commands import AUDIT, HARDEN
from voirdire.cli.app import (
    DataOption,
    DryRunOption,
    EncodingOption,
    FreshOption,
    JudgeOption,
    MapOption,
    OutOption,
    ParameterOption,
    ParamsOption,
    RowsAtOption,
    SeedOption,
    TimedOption,
    app,
    assignments,
    echo,
    given,
    list_parameters,
    load,
    print_lines,
    print_plan,
    values_of,
    with_flags,
)
from voirdire.errors import InputError
from voirdire.judges.settings import JudgeSettings
from voirdire.runs.folder import files_named_in, withdraw
from voirdire.runs.run_parameters import read_parameters
from voirdire.runs.study import Study

_FIELDS = AUDIT.parameters.model_fields
_LABEL_FLAGS = ("threshold", "label_threshold", "label_better")
_AUDIT_FLAGS = (
    "new_rubric",
    "checks",
    "margin",
    *_LABEL_FLAGS,
    "max_error",
    "min_kappa",
    "criteria",
    "surrogate",
    "use",
    "policy_words",
    "reference",
)
_NEW_SETTINGS = (
    "rubric",
    "base_url",
    "api_key_env",
    "request",
    "scale",
    "better",
    "precision",
    "load_in_4bit",
    "judge_version",
)
_JsonOption = Annotated[bool, typer.Option("--json", help="Print only the result, on one line.")]
_JunitOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write the decisions here too, as JUnit XML.")
]


class _Gate(TyperCommand):
    """A command that CI relies on. If it stops, even at a mistyped flag, no old pass is left."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The full parser stops at its first error, so a lenient one finds these.
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        for flag in ("--out", "--junit"):
            parser.add_argument(flag, type=Path, nargs="?")
        parser.add_argument("--help", "--dry-run", "--timed", nargs="?", const=True, dest="looks")
        found = parser.parse_known_args(args)[0]
        ctx.meta["words"] = [*args, *(word.partition("=")[2] for word in args)]
        ctx.meta["out"] = None if found.looks else found.out
        try:
            if found.junit and not found.looks:
                outputs.open_junit(found.junit, f"voirdire {self.name}")
            return super().parse_args(ctx, args)
        except BaseException:
            self._withdraw(ctx)
            raise

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.Exit:
            raise
        except BaseException:
            self._withdraw(ctx)
            raise

    def _withdraw(self, ctx: Any) -> None:
        inputs = list(files_named_in(ctx.meta["words"]))
        for file in [file for file in inputs if file.suffix in (".yml", ".yaml")]:
            with suppress(InputError):
                inputs += files_named_in(read_parameters(file))
        withdraw(ctx.meta["out"], inputs)


def _add(study: Study, summary: str, *own_flags: str) -> None:
    fields = study.parameters.model_fields
    flagged = ["judge", "data", "encoding", "rows_at", *_AUDIT_FLAGS, *own_flags, "profile"]
    flagged += JudgeSettings.model_fields
    others = {name: field for name, field in fields.items() if name not in flagged}

    @app.command(study.name, cls=_Gate, help=summary, epilog=list_parameters(others))
    @with_flags({name: fields[name] for name in flagged})
    def command(
        parameter: ParameterOption = None,
        params: ParamsOption = None,
        out: OutOption = None,
        column: MapOption = None,
        dry_run: DryRunOption = False,
        timed: TimedOption = False,
        fresh: FreshOption = False,
        as_json: _JsonOption = False,
        junit: _JunitOption = None,
        **flags: Any,
    ) -> None:
        values = values_of(params, flags, parameter, column)
        if "profile" not in values and not {"judge", "data"} <= values.keys():
            raise InputError("An audit needs --judge and --data. To try it: --data sample.")
        if dry_run or timed:
            print_plan(study, values, timed=timed)
            return
        from voirdire.auditing import sentences

        conduct = import_module(f"voirdire.{study.planner}").conduct
        with redirect_stdout(sys.stderr):  # a user's function may print
            result = conduct(values | {"fresh": fresh}, out, [params] if params else [])
        if junit:
            outputs.write_junit(junit, f"voirdire {study.name}", result.checks)
        if as_json:
            print_lines([result.model_dump(mode="json")])
        step = sentences.next_step(result, result.folder)
        remarks = [sentences.pass_rates(result), sentences.reuse_in(result)]
        remarks += [sentences.the_fix(result), sentences.production(result)]
        remarks.append(f"Next: {step.advice}")
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            echo(*result.notes, sentences.BOUNDS, "", f"{sentences.heading(result)}.")
            echo(*filter(None, [*remarks, step.command and f"  {step.command}"]))
            echo(f"Report: {result.folder / 'report.html'}")
        raise typer.Exit(result.exit_code)


_EXITS = "Exit 0 pass, 1 fail, 3 inconclusive."
_add(AUDIT, f"Is this judge fit to grade, and to label? {_EXITS}", "stop_on")
_add(HARDEN, f"Fix a judge's failed checks, and test the fix. {_EXITS}", "max_loss", "examples")


def _new_settings() -> dict[str, Any]:
    """Flags such as --new-base-url, for the judge after the change alone."""
    flags = {}
    for name in _NEW_SETTINGS:
        flags[f"new_{name}"] = field = copy.copy(JudgeSettings.model_fields[name])
        field.description = f"The --{name.replace('_', '-')} after the change."
    return flags


@app.command("guard", cls=_Gate, help=f"Check a change of rubric or model, by domain. {_EXITS}")
@with_flags(_new_settings() | JudgeSettings.model_fields)
def _guard(
    judge: JudgeOption,
    data: DataOption,
    new_judge: Annotated[
        str | None, typer.Option(metavar="SPEC", help="The judge after the change.")
    ] = None,
    margin: Annotated[float, typer.Option(help="The loss of agreement to tolerate.")] = 0.05,
    threshold: Annotated[float | None, typer.Option(help=_FIELDS["threshold"].description)] = None,
    label_threshold: Annotated[
        float | None, typer.Option(help=_FIELDS["label_threshold"].description)
    ] = None,
    label_better: Annotated[
        str | None, typer.Option(metavar="higher|lower", help=_FIELDS["label_better"].description)
    ] = None,
    merge_near_copies: Annotated[
        bool, typer.Option(help=_FIELDS["merge_near_copies"].description)
    ] = True,
    as_json: _JsonOption = False,
    junit: _JunitOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For report.html, summary.md and cases.csv.")
    ] = None,
    dry_run: DryRunOption = False,
    column: MapOption = None,
    encoding: EncodingOption = None,
    rows_at: RowsAtOption = None,
    seed: SeedOption = 0,
    **flags: Any,
) -> None:
    from voirdire.auditing.guard import describe_plan, guard, settings_of_both

    shared: dict[str, Any] = {"margin": margin, "merge_near_copies": merge_near_copies}
    shared["columns"] = assignments(column, "--map FIELD=COLUMN")
    if dry_run:
        after = settings_of_both(judge, new_judge or judge, given(flags))[1]
        values = after.model_dump(exclude_defaults=True) | shared | {"judge": new_judge or judge}
        rows = load(data, column, seed, encoding, rows_at)
        echo(describe_plan(rows, AUDIT.parameters.check(values)))
        return
    shared |= {"threshold": threshold, "label_threshold": label_threshold, "seed": seed}
    shared |= {"label_better": label_better, "encoding": encoding, "rows_at": rows_at}
    with redirect_stdout(sys.stderr):
        result = guard(judge, data, new_judge=new_judge, out=out, **shared, **given(flags))
    if junit:
        outputs.write_junit(junit, "voirdire guard", result.checks)
    if as_json:
        print_lines([result.to_dict()])
    else:
        echo(result)
    raise typer.Exit(result.exit_code)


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
    """Which judge is fit, which is better at what, and at what cost? For study runs too."""
    from voirdire.auditing.compare import Comparison

    comparison = Comparison(runs)
    if out:
        comparison.write_page(out)
    if as_json:
        table = comparison.table
        print_lines(table.astype(object).where(table.notna(), None).to_dict("records"))
    else:
        echo(comparison.as_text())
