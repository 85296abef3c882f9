"""What studies need to know of any judge, whoever wrote it."""

from collections.abc import Sequence

from voirdire.data import Row
from voirdire.judges.judge import Judge
from voirdire.judges.reversed import direction as direction
from voirdire.judges.rubric import Rubric


def rubric_of(judge: Judge) -> Rubric:
    return judge.rubric


def compares_pairs(judge: Judge) -> bool:
    return judge.rubric.is_pair


def takes_pairs(judge: Judge) -> bool:
    return judge._takes_pairs


def is_logged(judge: Judge) -> bool:
    return judge.is_logged


def gives_whole_scores(judge: Judge) -> bool:
    return judge.gives_whole_scores()


def count_tokens(judge: Judge, row: Row) -> int:
    return judge.count_tokens(row)


def likely_words(judge: Judge, rows: Sequence[Row], phrase: Sequence[str]) -> list[str]:
    return judge.likely_words(rows, phrase)
