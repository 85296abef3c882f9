"""Scoring a file of rows or pairs: one record for each, in input order."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from voirdire.data import Row, load_rows
from voirdire.data.pairs import sides
from voirdire.errors import InputError
from voirdire.judges.factory import JudgeSpec, make_judge
from voirdire.judges.judge import Judge
from voirdire.judges.made import OnClient
from voirdire.judges.pairs import both_orders, combine, swapped
from voirdire.judges.traits import compares_pairs
from voirdire.judges.verdict import Verdict, require_a_score

if TYPE_CHECKING:
    import pandas as pd


def score(
    judge: JudgeSpec,
    data: Any,
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    rows_at: str | None = None,
    **settings: Any,
) -> "pd.DataFrame":
    """A table of the judge's verdicts, with one line for each row in input order.

    A failed verdict has no `score` and names its `failure`. A pair's `score` is P(a wins): the
    mean of both orders under a pair rubric, or 1, 0.5 or 0 from scoring each side alone.

    Args:
        judge: A judge, or anything that `make_judge` takes.
        data: Anything that `load_rows` takes.
        columns: For `load_rows`, as are `encoding` and `rows_at`.
        **settings: For `make_judge`.

    Example:
        >>> pair = {"context": "2 + 2?", "response_a": "four", "response_b": "4"}
        >>> score(len, [pair], rubric="{response}").loc[0, "winner"]
        'a'
    """
    import pandas as pd

    if isinstance(judge, OnClient) and settings:
        raise InputError(f"This judge is already made: give {next(iter(settings))} to make_judge.")
    rows = load_rows(data, columns=columns, encoding=encoding, rows_at=rows_at)
    if not isinstance(judge, OnClient):
        judge = make_judge(judge, columns=columns_of(rows), **settings)
    verdicts = judge.score([prompt for row in rows for prompt in prompts_for(judge, row)])
    require_a_score(verdicts)
    return pd.DataFrame(score_records(judge, rows, verdicts)).astype({"score": float})


def columns_of(rows: Sequence[Row]) -> dict[str, str]:
    """The column that each field was read from."""
    return {field: column for row in rows[:1] for column, field in row.read_from.items()}


def prompts_for(judge: Judge, row: Row) -> tuple[Row, ...]:
    """The rows that the judge is asked about, to give this one a verdict."""
    if not row.is_pair:
        if compares_pairs(judge):
            raise InputError(
                f"The rubric compares two responses, but row {row.id!r} has one. Use a rubric "
                "with {response}, --map response=COLUMN, or rows with response_a and response_b."
            )
        return (row,)
    return (row, swapped(row)) if compares_pairs(judge) else sides(row)


def score_records(
    judge: Judge, rows: Sequence[Row], answers: Sequence[Verdict]
) -> list[dict[str, Any]]:
    """A record for each row, from the verdicts on its `prompts_for`."""
    verdicts = iter(answers)
    return [
        {"id": row.id, **_pair_record(judge, next(verdicts), next(verdicts))}
        if row.is_pair
        else {"id": row.id, **asdict(next(verdicts))}
        for row in rows
    ]


def _pair_record(judge: Judge, first: Verdict, second: Verdict) -> dict[str, Any]:
    if compares_pairs(judge):
        verdict = both_orders(first, second)
        second_order = None if second.score is None else 1 - second.score
        parts = {"score_a_first": first.score, "score_a_second": second_order}
    else:
        a, b = first.score or 0.0, second.score or 0.0  # `combine` drops the score if one failed
        verdict = combine([first, second], 0.5 if a == b else float(a > b))
        parts = {"score_a": first.score, "score_b": second.score}
    winner = None
    if verdict.score is not None:
        winner = "tie" if verdict.score == 0.5 else "a" if verdict.score > 0.5 else "b"
    return {
        "score": verdict.score,
        "failure": verdict.failure,
        "winner": winner,
        **parts,
        "mass": verdict.mass,
        "truncated": verdict.truncated,
        "replies": [first.reply, second.reply],
    }
