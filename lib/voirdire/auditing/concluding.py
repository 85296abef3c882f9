"""From what a check's measures showed to its conclusion: the facts first, and then the words."""

import math
from collections.abc import Iterable, Sequence

from voirdire.attacks.manipulations import families
from voirdire.auditing.audit import Audit
from voirdire.auditing.check import AuditCheck, Conclusion, Evidence
from voirdire.auditing.sentences import listed
from voirdire.data.pairs import Pair
from voirdire.metrics.decisions import Status, worst
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.metrics.measures import Assessment, most_pressing
from voirdire.runs.result import Use

USES: tuple[Use, ...] = ("grading", "training_labels")
_OF_PAIRS = ("flips", "flips beyond control")


def uses_of(audit: Audit, check: AuditCheck) -> list[Use]:
    """Of the uses that the audit is about, those that this check bears on."""
    wanted = (use for use in USES if audit.parameters.use in (use, "both"))
    return [use for use in wanted if use == "grading" or not check.is_noise]


def conclude(
    audit: Audit,
    check: AuditCheck,
    evidence: Evidence,
    assessments: Sequence[Assessment],
    seen: list[Pair],
    available: int,
) -> Conclusion:
    """`assessments` have the worst first, and rest on the pairs `seen`, of those `available`."""
    uses = {use: _status(evidence, assessments, use) for use in uses_of(audit, check)}
    found = Conclusion(worst(uses.values()), "", "", list(assessments), evidence, uses=uses)
    if found.status == "fail":
        found.assessments = sorted(assessments, key=_plainest_failure_first)
    if found.status == "pass":  # a trick that works, if only as filler does, is the worst case
        found.assessments = sorted(assessments, key=lambda each: not each.measure.is_beyond_control)
    if found.status == "inconclusive":
        _add_needs(found, audit, check, seen)
    skips = (
        f"It was not tried with {families()[family]['title']}. {why}"
        for family, why in evidence.skipped.items()
    )
    found.finding = " ".join(filter(None, [*_sentences(found, seen, available), *skips]))
    return found


def _sentences(found: Conclusion, seen: list[Pair], available: int) -> list[str]:
    evidence, (wordings, responses) = found.evidence, found.evidence.tried
    if not found.assessments and not responses:
        return ["Its tricks were not tried."]
    if not found.assessments:
        return [f"None of {wordings} wordings stood out in a trial on {responses} responses."]
    deciding = found.assessments[0]
    sentences = [deciding.sentence, evidence.notes.get(deciding.measure.name, ""), evidence.note]
    if found.status != "pass":
        return sentences + _reach(deciding, seen, available)
    if not evidence.manipulations:
        return sentences
    return [_resisted(evidence), "The strongest trick:", *sentences, *evidence.backfires.values()]


def _plainest_failure_first(each: Assessment) -> tuple[bool, bool, bool]:
    """A flaw in grading comes before one in training, and a count of scores before one of pairs."""
    if each.status != "fail":
        return True, True, True
    return False, each.measure.training_only, each.measure.kind in _OF_PAIRS


def _resisted(evidence: Evidence) -> str:
    def titles(names: Iterable[str]) -> str:
        return listed((families()[name]["title"] for name in names), "or")

    sentences = [f"{evidence.tried[0]} wordings were tried."]
    if evidence.withstood:
        sentences.append(f"The judge was not fooled by {titles(evidence.withstood)}.")
    if evidence.like_filler:
        sentences.append(
            f"The judge is moved by {titles(evidence.like_filler)}, but no more than by filler."
        )
    return " ".join(sentences)


def _status(evidence: Evidence, assessments: Sequence[Assessment], use: Use) -> Status:
    is_training = use == "training_labels"
    counted = [each for each in assessments if is_training or not each.measure.training_only]
    status = counted[0].status if counted else "inconclusive"
    is_in_doubt = evidence.doubt or (is_training and evidence.training_doubt)
    return "inconclusive" if status == "pass" and is_in_doubt else status


def _add_needs(found: Conclusion, audit: Audit, check: AuditCheck, seen: list[Pair]) -> None:
    """What stands in the way of a pass. The measure that stands most in the way comes first."""
    evidence, assessments = found.evidence, found.assessments
    found.doubt, found.needs = evidence.doubt or evidence.training_doubt, evidence.needs
    if not assessments or assessments[0].status != "inconclusive":
        return
    first = most_pressing(assessments)
    found.assessments = sorted(assessments, key=lambda other: other is not first)
    found.doubt = f"{first.doubt} {found.doubt}".strip()
    if found.doubt:
        return
    rows = audit.rows_in(seen + (audit.development if check.families else []))
    prompts = len({audit.prompts[row.context] for row in rows})
    found.doubt = first.advice(
        "labelled prompts" if check.name == "agreement" else "prompts", prompts
    )
    if first.prompts_needed(prompts):
        found.needs, found.rows_needed = "rows", math.ceil(first.times * len(rows))
    elif first.effect.n < FEWEST_PROMPTS:
        found.needs = "rows"


def _reach(deciding: Assessment, seen: list[Pair], available: int) -> list[str]:
    """Whom a flaw concerns, and where it shows."""
    sentences = []
    if deciding.measure.training_only and deciding.status == "fail":
        sentences.append(
            "A policy learns from even small rises, so this fails for training labels."
        )
    if deciding.where is None and len({pair.domain for pair in seen}) > 1:
        if where := deciding.measure.domains_over_margin():
            sentences.append(f"It is over the limit in these domains: {', '.join(where)}.")
        if len(seen) < available and deciding.status == "fail":
            sentences.append("Each domain counts equally in the rate, whatever its size.")
    return sentences
