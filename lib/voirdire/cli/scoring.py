"""The commands that work on a file and write no run: `rows` and `score`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from voirdire.cli.app import (
    DataOption,
    DryRunOption,
    EncodingOption,
    JudgeOption,
    MapOption,
    RowsAtOption,
    SeedOption,
    TimedOption,
    app,
    echo,
    given,
    load,
    print_lines,
    with_flags,
)
from voirdire.judges import Client
from voirdire.judges.factory import judge_on_client
from voirdire.judges.hardened import calls_a_verdict
from voirdire.judges.scoring import columns_of, prompts_for, score_records
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import require_a_score
from voirdire.progress import Progress, say


@app.command("score")
@with_flags(JudgeSettings.model_fields)
def _score(
    judge: JudgeOption,
    data: DataOption,
    column: MapOption = None,
    seed: SeedOption = 0,
    encoding: EncodingOption = None,
    rows_at: RowsAtOption = None,
    dry_run: DryRunOption = False,
    timed: TimedOption = False,
    **flags: Any,
) -> None:
    """Score rows or pairs: a line of JSON for each, in input order."""
    rows = load(data, column, seed, encoding, rows_at)
    settings = JudgeSettings.check(given(flags))
    client = Client(settings.budget)
    with redirect_stdout(sys.stderr):  # a user's function may print
        made = judge_on_client(judge, settings, client, columns_of(rows))
    prompts = [prompt for row in rows for prompt in prompts_for(made, row)]
    if dry_run or timed:
        from voirdire.runs.dry_run import TIMED, describe_cost

        TIMED.set(timed)
        echo(describe_cost(made, prompts, len(prompts) * calls_a_verdict(made)))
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
    rows_at: RowsAtOption = None,
) -> None:
    """Show a file's rows as they were understood: a line of JSON for each."""
    print_lines(row.to_dict() for row in load(file, column, seed, encoding, rows_at))
