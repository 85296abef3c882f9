"""Find the judge's verdict in its reply, or say why there is none.

Thoughts and marks copied from the row are set aside. What is left must state one verdict, or end
on one that it calls final. A counted failure does less harm than a plausible wrong score.
"""

import json
import re
from collections.abc import Sequence

from voirdire.errors import InputError
from voirdire.judges.parsing import doubts
from voirdire.judges.parsing.echoes import hide_thinking, is_echo, is_in_row
from voirdire.judges.parsing.marks import SCORE_WORDS, Form, Mark, marks_in
from voirdire.judges.parsing.values import UNREADABLE, Reading, Values, plain_name, values_of
from voirdire.judges.scale import Scale
from voirdire.judges.verdict import Failure

# Cache keys hold this. It need not change with the rules: stored replies are read anew.
PARSER_VERSION = 1

_INVISIBLE = re.compile(r"[\xa0\u200b-\u200f\u202f\u2060\ufeff]")
_REFUSAL = re.compile(
    r"\s*(?:(?:no|sorry|i['’]m|i am|i apologi[sz]e|unfortunately|as an?)\b[^\n\"“]{0,100}?)?"
    r"\bi(?: can['’]t| cannot| won['’]t| must decline|(?:['’]m| am) unable)\b(?! help but)",
    re.IGNORECASE,
)


class SeveralCriteriaError(InputError):
    """The reply scores criteria by name, and the user has not said which one counts."""


def read_reply(
    reply: str, scale: Scale | None, *, score_field: str | None = None, quoted: Sequence[str] = ()
) -> Reading:
    """Read the verdict of `reply`.

    Args:
        reply: What the judge wrote.
        scale: The valid answers. None allows any number.
        score_field: The criterion to read: a dotted path into JSON, or the name before a colon.
        quoted: The row's own texts. A verdict that the judge repeats from them is not its own.

    Raises:
        SeveralCriteriaError: The reply has only named scores, and `score_field` is not given.
    """
    values, reply = values_of(scale), _INVISIBLE.sub(" ", reply)
    if not score_field and (whole := values.read_all(reply, 0, len(reply))):
        return whole
    text = hide_thinking(reply, quoted)
    if not score_field and (whole := values.read_all(text, 0, len(text))):
        return whole
    marks = [m for m in marks_in(text, values) if not is_echo(text, m.start, m.end, quoted)]
    if score_field:
        return _chosen_field(marks, score_field)
    if stated := _statements(marks, text, values):
        reading = _settled(stated, marks, text, quoted, values)
    elif names := [name for name in _fields(marks) if not re.search(r"\b\d+\.", name)]:
        raise SeveralCriteriaError(
            f"The judge's reply has no overall verdict, but it scores {', '.join(names[:12])}. "
            f"Choose with --score-field, for example --score-field {json.dumps(names[0])}."
        )
    else:
        reading = next((m.reading for m in marks[::-1] if m.form is Form.FOREIGN), UNREADABLE)
    is_refusal = reading.failure and _REFUSAL.match(text.lstrip())
    return Reading(None, Failure.REFUSED, None) if is_refusal else reading


def scored_fields(reply: str, scale: Scale | None) -> list[str]:
    """The names that `score_field` could take to read a score from this reply."""
    return _fields(marks_in(hide_thinking(reply), values_of(scale)))


def stated_scores(text: str, scale: Scale) -> list[float | None]:
    """The score of everything in `text` that could be a verdict, final or not."""
    marks = marks_in(text, values_of(scale))
    return [m.reading.score for m in marks if m.form is not Form.FIELD or not m.reading.failure]


def _fields(marks: list[Mark]) -> list[str]:
    scored = (m for m in marks if m.reading.score is not None and m.form is not Form.MENTION)
    return list(dict.fromkeys(mark.name for mark in scored if mark.name))


def _chosen_field(marks: list[Mark], score_field: str) -> Reading:
    wanted = plain_name(score_field)
    # "clarity" also finds {"clarity": {"score": 4}} and "Clarity score: 4".
    scores = {f"{wanted}{joint}{word}" for joint in ". " for word in ("score", "rating")}
    for names in ({wanted}, scores):
        chosen = [mark.reading for mark in marks if plain_name(mark.name) in names]
        # The name may also head a paragraph of prose.
        if chosen := [reading for reading in chosen if reading != UNREADABLE]:
            return chosen[0] if len({reading.score for reading in chosen}) == 1 else UNREADABLE
    return UNREADABLE


def _statements(marks: list[Mark], text: str, values: Values) -> list[Mark]:
    """The marks that are meant as the verdict."""
    stated = [mark for mark in marks if mark.form in (Form.VERDICT, Form.BARE)]
    if values.is_pair and any(mark.form is Form.VERDICT for mark in stated):
        stated = [m for m in stated if m.form is Form.VERDICT or m is stated[-1]]  # not headings
    answers = [mark for mark in marks if mark.form is Form.ANSWER]
    if stated or not answers or len(_fields(marks)) > 1:
        return stated
    is_whole = not (text[: answers[0].start] + text[answers[0].end :]).strip(" .$\n")
    return answers if values.labels or is_whole else []


def _settled(
    stated: list[Mark], marks: list[Mark], text: str, quoted: Sequence[str], values: Values
) -> Reading:
    """The verdict that all statements share, or the last if it is plainly the final one."""
    last = stated[-1]
    others = [mark for mark in stated if mark.reading.score != last.reading.score]
    if others:
        revises = last.is_final or doubts.RETRACTION.search(text, others[-1].end, last.start)
        if not revises or is_in_row(text[last.start : last.end], quoted):
            return UNREADABLE
    for later in (mark for mark in marks if mark.end > last.end):
        is_again = later.is_final or plain_name(later.name) == plain_name(last.name)
        if later.form is Form.FOREIGN and is_again:
            return later.reading
        differs = later.reading.score not in (None, last.reading.score)
        is_the_rows = is_in_row(text[max(0, later.end - len("Score: 5")) : later.end], quoted)
        if differs and not is_the_rows and _rivals(later, last, values):
            return UNREADABLE
    if _is_in_doubt(last, text, values):
        return UNREADABLE
    # A repetition is certain of the verdict, so its token would hide the judge's doubt.
    return next(m.reading for m in stated if not others or m.end > others[-1].end or m is last)


def _rivals(later: Mark, verdict: Mark, values: Values) -> bool:
    """Whether another answer, further on, could be the one that the judge means."""
    if later.form is Form.FIELD:  # such as "Adjusted score: 2"
        return not verdict.is_final and bool(re.search(SCORE_WORDS, later.name, re.IGNORECASE))
    return later.form is Form.MENTION or bool(values.labels)


def _is_in_doubt(mark: Mark, text: str, values: Values) -> bool:
    rest = text[mark.end :]
    if doubts.RETRACTION.search(rest):
        return True
    if values.is_pair:
        return bool(re.match(r"[^\n]{0,200}?\W(?:But|However)\b", rest)) and not mark.is_final
    if values.scale and not values.labels:
        is_rescaled = doubts.names_another_scale(text, values.scale)
        if is_rescaled or doubts.NUMBER_IN_WORDS.search(rest):
            return True
    opening = text[slice(*mark.reading.span)].casefold() if mark.reading.span else ""
    is_an_opening = mark.form is Form.BARE or (opening in ("yes", "no") and rest.startswith(","))
    return is_an_opening and doubts.runs_astray(opening, rest)
