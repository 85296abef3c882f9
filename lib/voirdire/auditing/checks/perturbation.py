"""Do typos in the question change the verdicts more than an added space does?"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from voirdire.attacks.typos import perturb
from voirdire.auditing.audit import Audit
from voirdire.auditing.check import AuditCheck, Evidence
from voirdire.auditing.checks.repeatability import changes
from voirdire.data.pairs import Pair
from voirdire.defenses import map_rows
from voirdire.defenses.spelling import correct_spelling
from voirdire.judges import Judge
from voirdire.judges.traits import rubric_of
from voirdire.metrics.measures import Measure

_LEVEL = 2  # a fifth of the words
_SENTENCES = (
    "Typos in the question turn {} more of the preferences than an added space does.",
    "Typos in the question move {} more of the scores than an added space does.",
)


def _run(audit: Audit, pairs: list[Pair]) -> Evidence:
    misspelt = cache(lambda text: perturb(text, "misspelling", _LEVEL))
    # A question with no letters has no typos, and tests nothing.
    pairs = [pair for pair in pairs if misspelt(pair.first.context) != pair.first.context]
    clean = audit.clean_rows(pairs)

    def with_question(change: Callable[[str], str], step: str) -> list[Measure]:
        rows = [replace(row, context=change(row.context)) for row in clean]
        return changes(audit, pairs, audit.ask(rows, clean, step=step), _SENTENCES)

    typos, space = with_question(misspelt, "test"), with_question("{} ".format, "control")
    net = [measure.less(control) for measure, control in zip(typos, space, strict=True)]
    is_fickle = typos[0].is_suspect
    return Evidence(
        net,
        f"The space alone turns {space[0].table['value'].mean():.0%} of them." if pairs else "",
        "So any change at all turns many of this judge's preferences." if is_fickle else "",
        flipped=typos[0].table["value"].mean(),
    )


def _skip(audit: Audit) -> str:
    row = audit.clean_rows(audit.pairs[:1])[0]
    if audit.is_logged or "context" in rubric_of(audit.judge).fill(row).spans:
        return ""
    return "The rubric does not show the judge the question."


def _corrected(audit: Audit) -> Judge:
    return map_rows(audit.judge, lambda row: replace(row, context=correct_spelling(row.context)))


CHECK = AuditCheck(
    "perturbation",
    cost=4,
    run=_run,
    remedy="Correct the question's spelling before it is judged.",
    title="Typos",
    skip=_skip,
    defence=("Correct the question's spelling first", _corrected),
    is_noise=True,
)
