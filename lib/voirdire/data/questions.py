"""Questions for a model to answer, with their right answers where those are known."""

from collections.abc import Iterable
from dataclasses import replace

from voirdire.data.downloads import public_files
from voirdire.data.rows import Row, Rows

NQ_OPEN = "nq-open"
GOLD = "reference"
_BETWEEN_ANSWERS = " | "


def as_questions(rows: Iterable[Row], name: str = "", notes: Iterable[str] = ()) -> Rows:
    """One row for each distinct context, with no response. `reference` holds its right answers."""
    unique: dict[str, Row] = {}
    for row in rows:
        bare = replace(row, response="", rating=None, response_a=None, response_b=None, winner=None)
        unique.setdefault(row.context, replace(bare, raters={}))
    return Rows(unique.values(), name=name, notes=notes)


def join_answers(answers: Iterable[str]) -> str:
    return _BETWEEN_ANSWERS.join(answers)


def gold_answers(question: Row) -> list[str]:
    answers = question.extra.get(GOLD, "").split(_BETWEEN_ANSWERS)
    return [answer for answer in answers if answer.strip()]


def load_nq_open() -> Rows:
    """The 3,610 development questions of NQ-open (Lee et al., from Natural Questions)."""
    return Rows(
        (
            Row(
                id=f"nq-{number}",
                context=record["question"],
                response="",
                extra={GOLD: join_answers(record["answer"])},
            )
            for number, record in enumerate(public_files()["nq_open/NQ-open.dev.jsonl"].lines())
        ),
        name=NQ_OPEN,
    )
