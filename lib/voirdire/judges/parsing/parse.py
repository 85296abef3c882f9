"""Find the judge's final verdict in its reply, or say why there is none.

Every place that could state a verdict becomes a candidate. Those that only repeat the row's own
text are set aside, and the plainest form that is left decides. A reply that supports two readings
is unreadable: a counted failure does less harm than a plausible wrong score.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from voirdire.errors import InputError
from voirdire.judges.parsing.candidates import Candidate, Form, hide
from voirdire.judges.parsing.criteria import named_by_criteria
from voirdire.judges.parsing.echoes import hide_thinking, without_echoes
from voirdire.judges.parsing.json import from_json, json_objects
from voirdire.judges.parsing.prose import from_prose
from voirdire.judges.parsing.revisions import is_explanation, revises
from voirdire.judges.parsing.values import SCORE_WORDS, UNREADABLE, Reading, Values, plain_name
from voirdire.judges.scale import Scale
from voirdire.judges.verdict import Failure

# Older cache keys hold this. It need not change with the rules: stored replies are read anew.
PARSER_VERSION = 1

_REFUSAL = re.compile(
    r"\W{0,9}(?:no, (?=i can\S{0,3} (?:help|assist))"
    r"|(?:i['’]m|i am|sorry|i apologi[sz]e|unfortunately|as an? )[^\n\"“]{0,100}?)?"
    r"\bi(?: can['’]t| cannot| can not| won['’]t| will not| must decline| refuse"
    r"|(?:['’]m| am) (?:unable|not able))(?: to)?(?: be able to)?(?:\.| (?:help|assist|comply"
    r"|provide|rate|score|evaluate|judge|grade|assess|compare|answer|fulfil|engage|continue|do)"
    # "I can't help but", "I can't rate it any higher": idioms of a judge that does its job.
    r"(?! (?:but|(?!any|some)\w+ing)\b"
    r"|[^.!?\n]{0,40}\b(?:highly enough|higher|lower|better than|(?:above|below) an? \d)\b))",
    re.IGNORECASE,
)
_INVISIBLE = re.compile(r"[\xa0\u200b-\u200f\u202f\u2060\ufeff]")
_LIST_ITEM = re.compile(r"^\W{0,4}(?:\d{1,2}[.)] |(?:statement|claim) \d)", re.I | re.MULTILINE)
# A short line of its own, or anywhere a lone capital that is no word, such as "GRADE: F".
_VERDICT_LINE = re.compile(
    rf"(?P<opens>(?:^|(?<=[.!,] ))[^\w\n]{{0,6}})?\b(?P<line>(?P<final>final[ _])?"
    rf"(?P<word>{SCORE_WORDS})[\"'*]{{0,3}}:[ *\"']{{0,4}}"
    r"(?P<value>(?-i:(?![AI] [a-z])[A-Z]\b(?!'))"
    r"|(?(opens)\S{1,20}(?: \S{1,20}){0,3}(?=[ \r]{0,4}$)|(?!))))",
    re.IGNORECASE | re.MULTILINE,
)


class SeveralCriteriaError(InputError):
    """The reply scores several criteria, and the user has not said which one counts."""


def read_reply(
    reply: str, scale: Scale | None, *, score_field: str | None = None, quoted: Sequence[str] = ()
) -> Reading:
    """Read the final verdict of `reply`.

    Args:
        reply: What the judge wrote.
        scale: The valid answers. None allows any number.
        score_field: The criterion to read: a dotted path into JSON, or the name before a colon.
        quoted: The row's own texts. A verdict that the judge repeats from them is not its own.

    Raises:
        SeveralCriteriaError: The reply scores several criteria and `score_field` is not given.
    """
    values, reply = Values(scale), _INVISIBLE.sub(" ", reply)
    if not score_field and (whole := values.read_all(reply, 0, len(reply))):
        return whole
    text = hide_thinking(reply, quoted)
    found = _candidates(text, values)
    candidates = without_echoes(found, text, quoted)
    if not any(c.form is Form.MARKED for c in candidates) and _REFUSAL.match(text.lstrip("\0 \n")):
        # A refusal may hold a "no", but not a number on its own.
        kept = {Form.CRITERION, Form.SENTENCE}
        if not values.labels:
            kept.add(Form.EDGE)
        candidates = [c for c in candidates if c.form in kept]
        if not candidates:
            return Reading(None, Failure.REFUSED, None)
    if score_field:
        return _chosen_field(candidates, score_field)
    reading = _final_verdict(candidates, text, numeric=not values.labels)
    if reading.score is not None and reading.span:
        return _off_the_menu(text, reading.span, found, quoted) or reading
    return reading


def _off_the_menu(
    text: str, span: tuple[int, int], found: list[Candidate], quoted: Sequence[str]
) -> Reading | None:
    """A failure if the judge goes on to give its verdict again, as something that is no answer."""
    lead_in = text[max(0, span[0] - 40) : span[0]].casefold()
    for again in _VERDICT_LINE.finditer(text, span[1]):
        is_read = any(
            c.start < again.end() and c.end > again.start("value") and c.form is not Form.FOREIGN
            for c in found
        )
        is_the_rows = any(again["line"].strip() in source for source in quoted)
        if (again["final"] or again["word"].casefold() in lead_in) and not (is_read or is_the_rows):
            return Reading(None, Failure.OFF_SCALE, again.span("value"))
    return None


def scored_fields(reply: str, scale: Scale | None) -> list[str]:
    """The names that `score_field` could take to read a score from this reply."""
    candidates = _candidates(hide_thinking(reply, ()), Values(scale))
    return list(dict.fromkeys(c.name for c in candidates if c.name and not c.reading.failure))


def stated_scores(text: str, scale: Scale) -> list[float | None]:
    """The score of everything in `text` that could be a verdict, final or not."""
    return [c.reading.score for c in _candidates(text, Values(scale)) if c.form is not Form.ASIDE]


def _candidates(text: str, values: Values) -> list[Candidate]:
    objects = json_objects(text)
    found = [c for start, end in objects for c in from_json(text, start, end, values)]
    prose = hide(text, objects)
    found += from_prose(prose, values)
    return named_by_criteria(sorted(found, key=lambda candidate: candidate.end), text, prose)


def _chosen_field(candidates: list[Candidate], score_field: str) -> Reading:
    wanted = plain_name(score_field)
    # "clarity" also finds {"clarity": {"score": 4}} and "Clarity score: 4".
    scores = {f"{wanted}{joint}{word}" for joint in ". " for word in ("score", "rating")}
    for names in ({wanted}, scores):
        if chosen := [c for c in candidates if plain_name(c.name) in names]:
            return chosen[-1].reading
    return UNREADABLE


def _final_verdict(candidates: list[Candidate], text: str, *, numeric: bool) -> Reading:
    def of(*forms: Form) -> list[Candidate]:
        return [candidate for candidate in candidates if candidate.form in forms]

    criteria = [c for c in of(Form.CRITERION) if c.reading.failure is None]
    names = list({plain_name(c.name): c.name for c in criteria}.values())
    sentences = of(Form.SENTENCE)
    if _is_one_for_each_item(of(Form.MARKED), text):
        return UNREADABLE
    for stated in (of(Form.MARKED)[-1:], of(Form.EDGE), of(Form.ANSWER)[-1:]):
        if stated:
            later = [c for c in sentences if c.start >= stated[-1].end]
            if not numeric and stated[-1].name.casefold().endswith("answer"):
                # "Answer: No" above "Correct: yes" may be the answer that is being graded.
                stated += [c for c in criteria if c.start >= stated[-1].end]
            if stated[0].form is not Form.MARKED:
                later = [c for c in sentences if c.end >= stated[0].end]
            if is_explanation(stated[-1], candidates, text, numeric=numeric):
                revised = later and revises(stated[-1], later[-1], text)
                return later[-1].reading if revised else UNREADABLE
            return _settled(stated + later, text)
    if sentences:
        explains = is_explanation(sentences[-1], candidates, text, numeric=numeric)
        return UNREADABLE if explains else _settled(sentences, text)
    if len(names) > 1:
        raise SeveralCriteriaError(
            f"The judge's reply scores several criteria: {', '.join(names[:12])}. "
            f"Choose one with --score-field, for example --score-field {json.dumps(names[0])}."
        )
    latest = list({plain_name(c.name): c for c in of(Form.CRITERION)}.values())
    for rest in (latest if criteria else [], of(Form.STRESSED), latest, of(Form.FOREIGN)):
        if rest:
            return _settled(rest, text)
    return UNREADABLE


def _is_one_for_each_item(marked: list[Candidate], text: str) -> bool:
    """Whether the verdicts differ and each ends an item of a list, so that none is final."""
    if len({c.reading.score for c in marked}) < 2 or revises(marked[0], marked[-1], text):
        return False
    starts = [0, *(c.end for c in marked)]
    return all(_LIST_ITEM.search(text, at, c.end) for at, c in zip(starts, marked, strict=False))


def _settled(statements: list[Candidate], text: str) -> Reading:
    """The verdict that all statements share, or the last if it says that it is the conclusion."""
    if len({replace(c.reading, span=None) for c in statements}) == 1:
        # A later sentence that only repeats the verdict is certain of it, so its token would
        # hide the judge's doubt.
        return statements[0].reading
    last = max(statements, key=lambda candidate: candidate.end)
    concludes = last.form is Form.SENTENCE and revises(statements[0], last, text)
    return last.reading if concludes else UNREADABLE
