"""Telling a change of mind from an explanation that mentions another score."""

import re

from voirdire.judges.parsing.candidates import (
    CONDITION,
    ENDS_VERDICT,
    INFERENCE,
    RETRACTION,
    REVISION,
    Candidate,
    Form,
    sentence_before,
)
from voirdire.judges.parsing.json import JSON_START
from voirdire.judges.parsing.values import ANSWER_WORDS, PLAIN_WORDS, SCORE_WORDS, SIDE, plain_name

_FINAL = re.compile(
    r"(?<!\ba )(?<!\ban )\b(?:final|revised|updated|corrected|overall|total|new)[ _]?"
    rf"(?:{SCORE_WORDS}|evaluation)|\bI\b[^,]{{0,30}} a final\b|\bmy final\b"
    r"|(?:^\W{0,9}|\b(?:I|is|but) |['’]s )actually\b|\bI (?:revise|change)\b"
    r"|^\W{0,9}(?:final(?:ly)?|overall|instead|revised|(?:in )?conclusion)\b",
    re.IGNORECASE,
)
_DRAFT = re.compile(r"\b(?:draft|initial|tentative|preliminary|first impression)", re.IGNORECASE)
_OTHER_ANSWER = re.compile(
    r"\ban? (?:better|perfect|ideal|great|stronger|fuller|(?:more |fully )?(?:complete|correct"
    r"|detailed)) (?:answer|response|reply|summary|solution|one) (?:would|could|might|gets|earns"
    r"|deserves|merits|scores|is rated)\b|\bto (?:earn|get|reach|achieve|deserve|merit) an?\b"
    r"|\bthe (?:right|correct|true|expected|actual) (?:answer|solution|result|value)(?: is| was)"
    r"\W{0,9}(?:boxed\W(?:text\W)?)?$",
    re.IGNORECASE,
)
_SUPPOSITION = re.compile(
    r"\b(?:if|unless|otherwise|had it|were it|could|might|with (?:more|better|fewer))\b"
    r"|\ban? (?:better|perfect|ideal) (?:answer|response|reply)\b"
    r"|(?<!\bI )(?<!\bwe )(?<!score )(?<!rating )(?<!verdict )\bwould\b",
    re.IGNORECASE,
)
_MARKER_WORDS = re.compile(
    rf"\b(?:{PLAIN_WORDS}|{SCORE_WORDS}|{ANSWER_WORDS}|{SIDE}|boxed|text|json)\b", re.IGNORECASE
)


def is_explanation(
    chosen: Candidate, candidates: list[Candidate], text: str, *, numeric: bool
) -> bool:
    """Whether `chosen` may only be part of the reasons for another verdict."""
    if chosen.reading.failure:
        return False
    if _OTHER_ANSWER.search(_lead_in(chosen, text)):
        return True
    earlier = [c for c in candidates if c.end <= chosen.start and c.reading.score is not None]
    criteria = [c for c in earlier if c.form is Form.CRITERION]
    opens = len(criteria) == 1 and not re.search(r"\w", text[: criteria[0].start])
    # "Answer: 4" and \boxed{4} are also how a judge solves the row's own question.
    may_solve = chosen.form is Form.ANSWER and numeric
    alone = _stands_alone(chosen, text)
    if alone and not may_solve:
        return False
    forms = {Form.MARKED, Form.EDGE}
    if _is_supposed(chosen, text) or (may_solve and not alone):
        forms |= {Form.SENTENCE, Form.CRITERION, Form.ANSWER, Form.STRESSED}
    elif opens:
        forms.add(Form.CRITERION)
    for rival in reversed([c for c in earlier if c.form in forms]):
        lead_in = _lead_in(rival, text)
        if _DRAFT.search(lead_in) or CONDITION.search(lead_in.rpartition(",")[2]):
            continue
        if rival.reading.score != chosen.reading.score:
            return not revises(rival, chosen, text)
        if _stands_alone(rival, text) or _FINAL.search(lead_in):
            break
    return False


def revises(earlier: Candidate, later: Candidate, text: str) -> bool:
    """Whether the judge says that `later` takes the place of `earlier`."""
    if _is_supposed(later, text):
        return False
    lead_in = _lead_in(later, text)
    if _FINAL.search(lead_in) or RETRACTION.search(text, earlier.end, later.end):
        return True
    if earlier.form in (Form.MARKED, Form.CRITERION):
        # Any explanation has a "so", which is too little to undo a marked verdict.
        *reasons, conclusion = INFERENCE.split(lead_in)
        return bool(reasons) and later.form is Form.MARKED and _only_marks(conclusion)
    return bool(REVISION.search(sentence_before(text, later.end)))


def _lead_in(candidate: Candidate, text: str) -> str:
    """The candidate's sentence up to its value, or up to the JSON that holds the value."""
    span = candidate.reading.span
    in_json = JSON_START.match(text, candidate.start)
    return sentence_before(text, span[0] if span and not in_json else candidate.start)


def _is_supposed(candidate: Candidate, text: str) -> bool:
    clause = re.split(r"\b(?:but|however)\b", _lead_in(candidate, text), flags=re.IGNORECASE)[-1]
    return bool(_SUPPOSITION.search(clause) or _OTHER_ANSWER.search(clause))


def _stands_alone(candidate: Candidate, text: str) -> bool:
    """Whether the verdict is a statement of its own, not a part of some other sentence."""
    lead_in = _lead_in(candidate, text)
    if not _is_supposed(candidate, text):
        lead_in = lead_in.rpartition("\n")[2]
    lead_in = re.sub(r"<[^<>]{1,40}>|\([^()]{1,40}\)", " ", lead_in)
    return _only_marks(lead_in) and bool(ENDS_VERDICT.match(text, candidate.end))


def _only_marks(words: str) -> bool:
    return not re.search(r"[^\W\d_]", _MARKER_WORDS.sub("", plain_name(words)))
