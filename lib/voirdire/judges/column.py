"""Verdicts that were logged beside the rows, as a judge that makes no call."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from voirdire.data import Row
from voirdire.errors import InputError, suggestion
from voirdire.judges.backend import Backend, Identity
from voirdire.judges.parsing.replies import ReplyReader
from voirdire.judges.rubric import Rubric, load_rubric
from voirdire.judges.scale import is_for_pairs, parse_scale
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.verdict import Failure, Verdict


class ColumnJudge(Backend):
    """Reads `column:NAME`, whose cells hold numbers, labels or whole replies.

    For pairs, one column names the winner. A second holds the label given to the swapped pair,
    or, on a scale for one response, the two hold each side's score.
    """

    def __init__(self, target: str, settings: JudgeSettings) -> None:
        self.name, self._columns = f"column:{target}", [part.strip() for part in target.split(",")]
        if len(self._columns) > 2:
            raise InputError(f"{self.name} names over two columns. Give one, or two for a pair.")
        if settings.rubric:
            self.rubric = load_rubric(settings.rubric, template=settings.template)
        else:
            is_pair = is_for_pairs(settings.scale or "")
            if len(self._columns) == 2 and not is_pair and _lists_labels(settings.scale or ""):
                raise InputError(
                    f"{self.name} could hold the winner in each order, or each side's grade. Say "
                    "which with --scale: X=first,Y=second for winners, or X=0,Y=1 for grades."
                )
            slots = "{response_a}\n\n{response_b}" if is_pair else "{response}"
            self.rubric = Rubric(f"{{context}}\n\n{slots}", name="not in the log")
        if scale := settings.scale or self.rubric.scale:
            self.scale = parse_scale(scale, pair=self.rubric.is_pair)
        elif self.rubric.is_pair:
            raise InputError(
                f"Say which label in {self.name} names each side: --scale A=first,B=second."
            )
        self._found: set[str] = set()
        self._reader = ReplyReader(self.scale, settings.score_field, settings.reader)

    def describe(self) -> dict[str, Any]:
        both = self.rubric.is_pair and len(self._columns) == 2
        return {"both_orders": both} | self._reader.describe()

    def cache_identity(self) -> Identity:
        return self.describe() | {"name": self.name, "scale": self.scale and self.scale.name}

    def with_rubric(self, rubric: Rubric) -> NoReturn:
        raise self._cannot("judge under another rubric")

    def _cannot(self, what: str) -> InputError:
        return InputError(
            f"{self.name} holds logged verdicts, so it cannot {what}. Use it with score, audit or "
            "guard, or give a judge that can be called."
        )

    def stream(self, rows: Sequence[Row]) -> Iterator[tuple[int, Verdict]]:
        for column in self._columns if rows else ():
            if (field := rows[0].read_from.get(column.casefold())) is not None:
                raise InputError(
                    f"The column {column} was read as the rows' {field}, so it cannot also be the "
                    f"judge's verdict. Give --map {field}=COLUMN, or --map {field}= for none."
                )
            if column not in self._found and all(row.column(column) is None for row in rows):
                known = list(rows[0].extra)
                raise InputError(
                    f"The rows have no column {column!r}.{suggestion(column, known)} "
                    f"Their other columns are: {', '.join(known) or 'none'}."
                )
            self._found.add(column)
        return enumerate(map(self._verdict, rows))

    def _verdict(self, row: Row) -> Verdict:
        # The file's order, since the reader may have shuffled a pair's sides.
        context, *logged = row.as_read or (row.context, *row.responses)
        orders = [logged, logged[::-1]] if row.is_pair else [[text] for text in logged]
        if row.context != context or list(row.responses) not in orders:
            raise self._cannot(f"judge the changed text of row {row.id!r}")
        place = orders.index(list(row.responses))
        if not row.is_pair and len(logged) != len(self._columns):
            raise InputError(
                "For single rows, give one column. For pairs, give the winner's column with "
                "--scale A,B or A=first,B=second,C=tie, or each side's score as column:A,B."
            )
        cell = row.column(self._columns[min(place, len(self._columns) - 1)]) or ""
        if not cell.strip():
            return Verdict(failure=Failure.UNREADABLE)
        reading = self._reader.read_logged(cell, row)
        is_mirrored = reading.score is not None and place >= len(self._columns)
        score = 1 - (reading.score or 0.0) if is_mirrored else reading.score
        return Verdict(score=score, failure=reading.failure, reply=cell)


def _lists_labels(scale: str) -> bool:
    return "," in scale and "=" not in scale
