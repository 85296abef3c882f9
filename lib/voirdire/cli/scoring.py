"""The commands that work on a file and write no run: `rows`, `score` and `guard`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from voirdire.cli.app import (
    JUNIT_HELP,
    DataOption,
    DryRunOption,
    EncodingOption,
    JudgeOption,
    MapOption,
    SeedOption,
    TimedOption,
    app,
    load,
    print_lines,
)
from voirdire.cli.options import assignments, given, with_flags
from voirdire.errors import MeasurementError
from voirdire.judges import Client
from voirdire.judges.factory import judge_on_client
from voirdire.judges.scoring import columns_of, prompts_for, score_records
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import require_a_score
from voirdire.progress import Progress, say
from voirdire.storage import refusing_unwritable
from voirdire.studies.registry import AUDIT

_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": MeasurementError.exit_code}
_HELP = {name: field.description for name, field in AUDIT.parameters.model_fields.items()}


@app.command("score")
@with_flags(JudgeSettings.model_fields)
def _score(
    judge: JudgeOption,
    data: DataOption,
    column: MapOption = None,
    seed: SeedOption = 0,
    encoding: EncodingOption = None,
    dry_run: DryRunOption = False,
    timed: TimedOption = False,
    **flags: Any,
) -> None:
    """Score rows or pairs: a line of JSON for each, in input order."""
    rows = load(data, column, seed, encoding)
    settings = JudgeSettings.check(given(flags))
    client = Client(settings.budget)
    with redirect_stdout(sys.stderr):  # a user's function may print
        made = judge_on_client(judge, settings, client, columns_of(rows))
    prompts = [prompt for row in rows for prompt in prompts_for(made, row)]
    if dry_run or timed:
        from voirdire.runs.dry_run import TIMED, describe_cost

        TIMED.set(timed)
        print(describe_cost(made, prompts, len(prompts)))
        return
    client.progress = Progress(len(prompts), "score")
    with redirect_stdout(sys.stderr):
        verdicts = made.score(prompts)
    require_a_score(verdicts)
    print_lines(score_records(made, rows, verdicts))
    described, usage = made.describe(), made.usage
    for note in described.get("notes", ()):
        say(note)
    say(client.tally.summary())
    source = (
        f" Scores are read from {described['score_from']}." if "score_from" in described else ""
    )
    tokens = f", {usage.prompt_tokens:,} prompt and {usage.output_tokens:,} output tokens"
    say(f"{usage.calls:,} judge calls{tokens if usage.prompt_tokens else ''}.{source}")


@app.command("rows")
def _rows(
    file: Annotated[str, typer.Argument(metavar="FILE")],
    column: MapOption = None,
    seed: SeedOption = 0,
    encoding: EncodingOption = None,
) -> None:
    """Show a file's rows as they were understood: a line of JSON for each."""
    print_lines(row.to_dict() for row in load(file, column, seed, encoding))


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
