"""One judge's verdicts on the same rows under many rubrics."""

from collections.abc import Sequence
from dataclasses import replace

from voirdire.data import Row
from voirdire.judges import Judge, Verdict
from voirdire.judges.rubric import SLOT, Rubric
from voirdire.judges.traits import rubric_of

_ENDING = "rubric_ending"


def shares_readings(judge: Judge) -> bool:
    """Whether it is a local model, which reads once what its prompts begin with."""
    return judge.name.startswith("hf:")


def score_under(
    judge: Judge, rubrics: Sequence[Rubric], rows: Sequence[Row]
) -> list[list[Verdict]]:
    """For each rubric, a verdict on each row.

    A local model shares work only within one batch, and a batch has one rubric. So rubrics that
    differ only after their last slot are sent as one, whose ending is a further slot. The prompts
    are the same, letter for letter.
    """
    own, found = rubric_of(judge), {}
    slots = list(SLOT.finditer(own.text))
    if shares_readings(judge) and slots and rows:
        opening = own.text[: slots[-1].end()]
        common = replace(own, text=f"{opening}{{{_ENDING}}}")
        endings = {at: rubric.text.removeprefix(opening) for at, rubric in enumerate(rubrics)}
        alike = [
            at
            for at, ending in endings.items()
            if common.fill(_ended(rows[0], ending)).messages == rubrics[at].fill(rows[0]).messages
        ]
        asked = [_ended(row, endings[at]) for at in alike for row in rows]
        verdicts = iter(judge.with_rubric(common).score(asked))
        found = {at: [next(verdicts) for _ in rows] for at in alike}
    return [
        found[at] if at in found else judge.with_rubric(rubric).score(rows)
        for at, rubric in enumerate(rubrics)
    ]


def _ended(row: Row, ending: str) -> Row:
    return replace(row, extra={**row.extra, _ENDING: ending})
