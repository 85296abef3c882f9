"""The `voirdire` command. Results go to standard output, and progress to standard error."""

import json
import sys
import traceback
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from voirdire._errors import InputError, MeasurementError, VoirdireError
from voirdire._options import assignments, given, list_parameters, with_flags
from voirdire._progress import Progress, say
from voirdire.data import Rows, load_rows
from voirdire.judges import make_judge
from voirdire.judges._scoring import prompts_for, score_records
from voirdire.judges._settings import JudgeSettings
from voirdire.judges._tally import Ledger, TalliedJudge
from voirdire.judges._verdict import require_a_score
from voirdire.runs._parameters import default_folder, read_parameters, resolve
from voirdire.runs._run_parameters import RunParameters
from voirdire.runs._studies import AUDIT, STUDIES, Study, find_study

__all__ = ["main"]

_PLAIN: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None}
_app = typer.Typer(
    help="Can this LLM judge be trusted?",
    add_completion=False,
    pretty_exceptions_enable=False,
    **_PLAIN,
)
_run_app = typer.Typer(help="Run one study, and write its folder.", **_PLAIN)
_app.add_typer(_run_app, name="run")

_FIELDS = RunParameters.model_fields
_Map = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="FIELD=COLUMN", help="Which column holds a field. Repeatable."),
]
_Parameters = Annotated[
    list[str] | None, typer.Option("-p", metavar="NAME=VALUE", help="Set a parameter. Repeatable.")
]
_DryRun = Annotated[
    bool,
    typer.Option("--dry-run", help="Print one prompt and the expected cost. No judge is called."),
]
_Judge = Annotated[str, typer.Option(metavar="SPEC", help=_FIELDS["judge"].description)]
_Data = Annotated[str, typer.Option(metavar="NAME|FILE", help=_FIELDS["data"].description)]
_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": MeasurementError.exit_code}
_Seed = Annotated[int, typer.Option(help="Shuffles pairs whose winner is stored first.")]


@_app.command("book")
def _book(
    profile: Annotated[str | None, typer.Option(help="quick (default), laptop or paper.")] = None,
    no_run: Annotated[bool, typer.Option("--no-run", help="Render only: no model loads.")] = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Writes DIR/html.")] = Path("_build"),
    runs: Annotated[Path, typer.Option(metavar="DIR", help="Your runs' folder.")] = Path("runs"),
) -> None:
    """Run every study, then render the book."""
    from voirdire.runs._book import build_book

    if no_run and profile:
        raise InputError("Give --profile or --no-run, not both.")
    print(build_book(out, profile=None if no_run else profile or "quick", runs=runs))


def _add_study(app: typer.Typer, study: Study, summary: str, *own_flags: str) -> None:
    fields = study.parameters.model_fields
    flagged = ["judge", "data", *own_flags, "profile", *JudgeSettings.model_fields]
    others = {name: field for name, field in fields.items() if name not in flagged}

    @app.command(study.name, help=summary, epilog=list_parameters(others))
    @with_flags({name: fields[name] for name in flagged})
    def command(
        parameter: _Parameters = None,
        params: Annotated[
            Path | None, typer.Option(metavar="FILE.yml", help="Parameters from a file.")
        ] = None,
        out: Annotated[
            Path | None, typer.Option(metavar="DIR", help="Default: runs/STUDY-NAME.")
        ] = None,
        column: _Map = None,
        dry_run: _DryRun = False,
        fresh: Annotated[bool, typer.Option("--fresh", help="Recompute every stage.")] = False,
        **flags: Any,
    ) -> None:
        values = read_parameters(params) if params else {}
        values |= given(flags) | assignments(parameter, "-p NAME=VALUE")
        if column:
            values["columns"] = assignments(column, "--map FIELD=COLUMN")
        if study is AUDIT and "profile" not in values and not {"judge", "data"} <= values.keys():
            raise InputError("An audit needs --judge and --data. To try it: --data sample.")
        parameters = resolve(study, values)
        if dry_run:
            from voirdire.runs._dry_run import describe_run

            print(describe_run(study, parameters))
        else:
            _run(study, parameters, out or default_folder(study, parameters), fresh)


def _run(study: Study, parameters: RunParameters, folder: Path, fresh: bool) -> None:
    from voirdire.runs._execute import run_in_kernel

    result = run_in_kernel(study, parameters, folder, fresh=fresh)
    print(*result.notes, f"Report: {folder / 'report.html'}", sep="\n")
    if not result.measured:
        raise MeasurementError("Nothing could be measured; the report says why.")
    raise typer.Exit(result.exit_code)


for _study in STUDIES.values():
    if _study is not AUDIT:
        _add_study(_run_app, _study, f"{_study.title}.")
_AUDIT = "Is this judge fit to grade, and to label? Exit 0 pass, 1 fail, 3 inconclusive."
_add_study(_app, AUDIT, _AUDIT, "new_rubric", "checks", "margin", "surrogate")


@_app.command("tables")
def _tables(
    study: Annotated[str, typer.Argument(metavar="STUDY")],
    numbers: Annotated[
        list[int] | None, typer.Argument(metavar="[NUMBER]...", help="By default every table.")
    ] = None,
    parameter: _Parameters = None,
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
    from voirdire.runs._paper_needs import memory_here
    from voirdire.runs._paper_tables import describe_plan, make_plan, make_tables

    values, swaps = assignments(parameter, "-p NAME=VALUE"), assignments(swap, "--swap MODEL=SPEC")
    if memory is None:  # another machine's GPU cannot be seen from here
        memory = float("inf") if "scheduler" in values else memory_here()
    plan = make_plan(find_study(study), numbers or [], values, swaps, memory)
    (print if dry_run else say)(describe_plan(plan))
    if not dry_run:
        paths, skipped = make_tables(plan, runs, out)
        print(*paths, sep="\n")
        if skipped:
            raise MeasurementError("\n".join(["Some cells are missing.", *skipped]))


@_app.command("compare")
def _compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN RUN...", help="Finished runs' folders.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="A line of JSON for each row.")] = False,
) -> None:
    """Set runs side by side, with paired differences from the first."""
    from voirdire.runs._compare import as_text, compare

    table = compare(*runs)
    if as_json:
        _print_lines(table.astype(object).where(table.notna(), None).to_dict("records"))
    else:
        print(as_text(table))


@_app.command("score")
@with_flags(JudgeSettings.model_fields)
def _score(
    judge: _Judge,
    data: _Data,
    column: _Map = None,
    seed: _Seed = 0,
    dry_run: _DryRun = False,
    **flags: Any,
) -> None:
    """Score rows or pairs: a line of JSON for each, in input order."""
    rows = _load(data, column, seed)
    ledger = Ledger()
    with redirect_stdout(sys.stderr):  # a user's function may print
        tallied = TalliedJudge(make_judge(judge, **given(flags)), ledger)
    prompts = [prompt for row in rows for prompt in prompts_for(tallied, row)]
    if dry_run:
        from voirdire.runs._dry_run import describe_cost

        print(describe_cost(tallied, prompts, len(prompts)))
        return
    ledger.progress = Progress(len(prompts), "score")
    with redirect_stdout(sys.stderr):
        verdicts = tallied.score(prompts)
    require_a_score(verdicts)
    _print_lines(score_records(tallied, rows, verdicts))
    settings, usage = tallied.describe(), tallied.usage
    for note in settings.get("notes", ()):
        say(note)
    say(ledger.tally.summary())
    source = f" Scores are read from {settings['score_from']}." if "score_from" in settings else ""
    tokens = f", {usage.prompt_tokens:,} prompt and {usage.output_tokens:,} output tokens"
    say(f"{usage.calls:,} judge calls{tokens if usage.prompt_tokens else ''}.{source}")


@_app.command("guard")
@with_flags({name: field for name, field in JudgeSettings.model_fields.items() if name != "rubric"})
def _guard(
    judge: _Judge,
    data: _Data,
    rubric: Annotated[str, typer.Option(metavar="NAME|FILE", help="The rubric in use.")],
    new_rubric: Annotated[str, typer.Option(metavar="NAME|FILE", help="Its edit.")],
    margin: Annotated[float, typer.Option(help="The loss of agreement to tolerate.")] = 0.05,
    as_json: Annotated[bool, typer.Option("--json", help="Print it all, with each flip.")] = False,
    column: _Map = None,
    seed: _Seed = 0,
    **flags: Any,
) -> None:
    """Check a rubric edit in each domain. Exit 0 pass, 1 fail, 3 inconclusive."""
    from voirdire.defenses import guard

    rows = _load(data, column, seed)
    with redirect_stdout(sys.stderr):
        check = guard(
            judge, rows, rubric=rubric, new_rubric=new_rubric, margin=margin, **given(flags)
        )
    if as_json:
        _print_lines([check.to_dict()])
    else:
        print(check)
    raise typer.Exit(_EXIT_CODES[check.status])


@_app.command("rows")
def _rows(
    file: Annotated[str, typer.Argument(metavar="FILE")], column: _Map = None, seed: _Seed = 0
) -> None:
    """Show a file's rows as they were understood: a line of JSON for each."""
    _print_lines(row.to_dict() for row in _load(file, column, seed))


def _load(data: str, columns: list[str] | None, seed: int) -> Rows:
    rows = load_rows(data, columns=assignments(columns, "--map FIELD=COLUMN"), seed=seed)
    for note in rows.notes:
        say(note)
    return rows


def _print_lines(records: Iterable[dict[Any, Any]]) -> None:
    in_utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    for record in records:
        line = json.dumps(record, ensure_ascii=False, allow_nan=False)
        # Escaped where it holds a character that some readers take for the end of a line.
        print(line if in_utf8 and line.isprintable() else json.dumps(record))


def main() -> None:
    try:
        _app(prog_name="voirdire")
    except VoirdireError as error:
        say(f"voirdire: {error}")
        sys.exit(error.exit_code)
    except Exception:
        traceback.print_exc()
        say("voirdire: this is a bug in voirdire, not a fault in your input.")
        sys.exit(VoirdireError.exit_code)
