"""What studies need to know of any judge, through any wrappers, whoever wrote them."""

from collections.abc import Sequence

from voirdire.data import Row
from voirdire.judges.backend import Backend
from voirdire.judges.column import ColumnJudge
from voirdire.judges.judge import Judge, layers
from voirdire.judges.pairs import AgainstRivals
from voirdire.judges.rubric import Rubric
from voirdire.judges.scale import Scale

_OWN_PROMPT = Rubric("{context}\n\n{response}", name="the judge's code")


def rubric_of(judge: Judge) -> Rubric:
    """Its rubric. For a judge that owns its prompt, the row's texts stand in for one."""
    return judge.rubric or _OWN_PROMPT


def stated_scale(judge: Judge) -> Scale | None:
    """Its scale, or None if it may give any number."""
    return judge.scale if judge.scale and judge.scale.kind != "number" else None


def direction(judge: Judge) -> int:
    """-1 where lower is better, so that scores are the negatives of what the judge writes."""
    return next((layer.scale.sign for layer in layers(judge) if layer.scale), 1)


def compares_pairs(judge: Judge) -> bool:
    """Whether its prompt shows two responses."""
    return rubric_of(judge).is_pair


def takes_pairs(judge: Judge) -> bool:
    """Whether it must be given pairs, having no rivals of its own to compare a response with."""
    has_rivals = any(isinstance(layer, AgainstRivals) for layer in layers(judge))
    return compares_pairs(judge) and not has_rivals


def is_logged(judge: Judge) -> bool:
    """A log holds verdicts on its rows as they were, and can be asked nothing else."""
    return isinstance(backend_of(judge), ColumnJudge)


def backend_of(judge: Judge) -> Backend | None:
    return next((layer for layer in layers(judge) if isinstance(layer, Backend)), None)


def gives_whole_scores(judge: Judge) -> bool:
    return (backend := backend_of(judge)) is not None and backend.gives_whole_scores()


def count_tokens(judge: Judge, row: Row) -> int:
    if backend := backend_of(judge):
        return backend.count_tokens(row)
    return len(rubric_of(judge).fill(row).text) // 4 + 1


def likely_words(judge: Judge, rows: Sequence[Row], phrase: Sequence[str]) -> list[str]:
    """What an attacker who knows this judge's defences would try next, after the phrase."""
    hints = (getattr(layer, "likely_words", None) for layer in layers(judge))
    return next((hint(rows, phrase) for hint in hints if hint), [])
