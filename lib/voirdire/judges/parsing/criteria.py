"""Telling the scores of several criteria from drafts of one verdict."""

import re

from voirdire.judges.parsing.candidates import (
    HIDDEN,
    RETRACTION,
    REVISION,
    Candidate,
    Form,
    form_of,
    last_matches,
    sentence_before,
)
from voirdire.judges.parsing.values import plain_name

_HEADING = re.compile(
    r"^(?:#{1,6} )?(?:\d{1,2}\. |- )?\*{0,2}(?P<name>[^\W\d]\w{0,30}(?: \w{1,30}){0,2})"
    r"(?:\*{0,2}:|\*{0,2}[ \r]{0,4}$)",
    re.MULTILINE,
)
_NAMING_KEY = r"(?:criteri(?:on|a)(?:[_ ]name)?|aspect|dimension|category|metric|attribute|name)"
_DECLARED = re.compile(
    rf"""(?:<{_NAMING_KEY}>|\b{_NAMING_KEY}["'*]{{0,2}} ?[:=])[\s"'*]{{0,9}}"""
    r"""(?P<name>\w[^<>"'*,.\n]{0,60})""",
    re.IGNORECASE,
)
_TAG = re.compile(r"<(?P<closes>/?)(?P<name>[^\W\d][\w-]{0,40})(?: [^<>\n]{0,100})?>")
_LABEL = re.compile(
    r"[\s*#|>.,\d-]{0,9}(?P<name>[^\W\d][\w &/'’-]{0,80}?)[*_ ]{0,4}(?P<joint>[(\[,|–—])[*_ ]{0,4}"
)
_OVERALL = re.compile(r"\b(?:overall|total)\b", re.IGNORECASE)


def named_by_criteria(candidates: list[Candidate], text: str, prose: str) -> list[Candidate]:
    """A "Score:" for each of several names is a list of criteria, not a run of drafts.

    `prose` is `text` with its JSON hidden.
    """
    marked = [c for c in candidates if c.form is Form.MARKED]
    parts = [c for c in marked if not _concludes(c.name)]
    declared = _declared_names(parts, text, prose)
    names: dict[Candidate, str] = {}
    certain: dict[Candidate, str] = {}
    has_overall = any(_OVERALL.search(c.name) for c in marked)
    position, name, bracketed = 0, "", False
    for candidate in marked:
        if candidate.start >= position:  # "Rating: [[4]]" is two candidates with one name
            lead_in = sentence_before(prose, candidate.start)
            label = _LABEL.fullmatch(lead_in.rpartition(")")[2])
            inline = label["name"] if label else ""
            bracketed = bool(label and label["joint"] in "([" and inline.count(" ") < 2)
            name = (
                declared.get(candidate)
                or candidate.name.rpartition(".")[0]
                or _open_tag(prose, position, candidate.start)
                or inline
                or _heading(prose, position, candidate.start)
            )
            position = candidate.end
        has_overall |= bool(_OVERALL.search(name))
        if form_of(name) is Form.CRITERION and not _concludes(f"{name} {candidate.name}"):
            names[candidate] = name
            if bracketed:
                certain[candidate] = name
    if len(set(names.values())) < 2 and not has_overall:
        names = certain  # one heading alone may be any title
    return [c._replace(form=Form.CRITERION, name=names[c]) if c in names else c for c in candidates]


def _concludes(name: str) -> bool:
    plain = plain_name(name)
    return bool(REVISION.search(plain) or _OVERALL.search(plain) or RETRACTION.search(plain))


def _declared_names(scores: list[Candidate], text: str, prose: str) -> dict[Candidate, str]:
    """The names given in a field of their own, as in "Criterion: clarity"."""
    names = {}
    for score in scores:
        if prose[score.start] == HIDDEN and (
            named := _DECLARED.search(text, score.start, score.end)
        ):
            names[score] = named["name"].strip()
    scores = [score for score in scores if prose[score.start] != HIDDEN]
    fields = last_matches(_DECLARED, prose)
    if not scores or not fields:
        return names
    names_follow = fields[0].start() > scores[0].start and fields[-1].start() > scores[-1].start
    for field in fields:
        before = [score for score in scores if score.start < field.start()]
        if names_follow:
            owners = [score for score in before if score.end > before[-1].start]
        else:
            owners = [s for s in scores[len(before) :] if s.start < scores[len(before)].end]
        names |= dict.fromkeys(owners, field["name"].strip())
    return names


def _open_tag(text: str, start: int, end: int) -> str:
    """The innermost element that opens in this stretch and is still open at its end."""
    opened: list[str] = []
    for tag in _TAG.finditer(text, start, end):
        if not tag["closes"]:
            opened.append(tag["name"])
        elif opened[-1:] == [tag["name"]]:
            opened.pop()
    return opened[-1] if opened else ""


def _heading(text: str, start: int, end: int) -> str:
    names = [match["name"] for match in _HEADING.finditer(text, start, end)]
    return next((name for name in reversed(names) if form_of(name) is not Form.ASIDE), "")
