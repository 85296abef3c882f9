"""The candidates for a verdict in the text outside JSON."""

import re
from collections.abc import Iterator

from voirdire.judges.parsing.candidates import (
    CONDITION,
    ENDS_VERDICT,
    HIDDEN,
    Candidate,
    Form,
    form_of,
    last_matches,
    sentence_before,
)
from voirdire.judges.parsing.values import (
    ANSWER_WORDS,
    CLOSE,
    PLAIN_WORDS,
    SCORE_WORDS,
    SIDE,
    UNREADABLE,
    Reading,
    Values,
)
from voirdire.judges.verdict import Failure

_NAME_BEFORE = re.compile(
    r"(?P<name>[^\W\d_][\w &/-]{0,50}?)[\"'*_ ]{0,4}"
    r"(?:\([^()\n]{0,40}\)|\[[^\[\]\n]{0,40}\])?[*_ ]{0,4}$"
)
_WRAPPED = re.compile(
    r"\[\[(?P<brackets>[^\[\]\n]{1,80})\]\]|\\boxed\{(?:\\text\{)?(?P<boxed>[^{}\n]{1,80})\}"
    rf"|<(?P<tag>(?:final_)?(?:{SCORE_WORDS}|{ANSWER_WORDS}))>"
    r"(?P<tagged>[^<>]{1,80})</(?P=tag)>"
    r"|\[(?:RESULT|SCORE)\]:?(?P<result>[^\n.]{1,80}(?:\.\d{1,9})?)",
    re.IGNORECASE,
)
_CONDITION_AFTER = re.compile(
    rf"{CLOSE},? (?:only )?(?:if|unless|when|had|were|means|would|requires|for a tie"
    r"|is (?:reserved|for|only))\b",
    re.IGNORECASE,
)
_CONCESSION = re.compile(r"\b(?:while|whilst|although|though|whereas)\b[^,]*$", re.IGNORECASE)
_ASPECT = (
    r"(?:for|in|at|on|with|regarding) (?!(?:th\w{2,3}|the|my|me|all|sum\w{0,4}"
    r"|conclusion|short|balance|general|reflection|second)\b)"
)
_ASPECT_BEFORE = re.compile(rf"^\W{{0,9}}{_ASPECT}[\w ]{{1,40}},", re.IGNORECASE)
_ASPECT_AFTER = re.compile(rf"(?: wins| than(?: {SIDE})? \S{{1,20}})? {_ASPECT}", re.IGNORECASE)
_CONTRAST = re.compile(
    r"[^.!?\n]{0,200}?(?:[.!]\s{1,4})?\b(?:but|however|yet)\b(?P<rest>[^.!?\n]{1,200})",
    re.IGNORECASE,
)
# A list of what may lead up to a label, as there is no end to words like "partially".
_BEFORE_A_LABEL = re.compile(
    rf"(?:^|[,:;(—]|\s[-–]|['’]s|\b(?:{PLAIN_WORDS}|{SCORE_WORDS}|{SIDE}|are|was|be|as|an|it"
    r"|(?:score|rating|verdict|grade) of"
    r"|clearly|definitely|indeed|factually|choose|pick|prefer|select|recommend|say|go with"
    r"|goes to))[\s\"'“#>*-]{0,9}$",
    re.IGNORECASE,
)
_ONLY_A_REMARK = re.compile(r" \((?:[^()\n]|\(\w\)){1,400}\)\.?\Z")
_BOUND = re.compile(
    r"\b(?:almost|nearly|below|above|under|than|at least|at most|short of|up to)(?: an?)? $",
    re.IGNORECASE,
)


def from_prose(text: str, values: Values) -> Iterator[Candidate]:
    for finder in (_wrapped, _named, _in_sentences, _at_edges, _stressed):
        yield from (c for c in finder(text, values) if not _CONDITION_AFTER.match(text, c.end))


def _wrapped(text: str, values: Values) -> Iterator[Candidate]:
    for match in last_matches(_WRAPPED, text):
        group = next(name for name in ("brackets", "boxed", "tagged", "result") if match[name])
        inside = match[group].strip()
        is_answer = group == "boxed" or re.fullmatch(ANSWER_WORDS, match["tag"] or "", re.I)
        form = Form.ANSWER if is_answer else Form.MARKED
        reading = values.read_all(text, *match.span(group))
        if reading is None:
            if re.fullmatch(SCORE_WORDS, inside, re.IGNORECASE):
                continue  # the rubric's own placeholder, [[rating]]
            if "," in inside:
                continue  # a nested list in code
            one_word = Reading(None, Failure.OFF_SCALE, match.span(group))
            reading = one_word if inside.isalnum() else UNREADABLE
            if group == "boxed" and values.labels:
                form = Form.FOREIGN  # the answer to the row's own question
        if not _follows_criterion(text, match.start()):
            yield Candidate(form, reading, *match.span())


def _follows_criterion(text: str, position: int) -> bool:
    """Whether the line so far is like "Clarity: ", which makes its verdict one of several."""
    line = text[max(0, position - 80) : position].rpartition("\n")[2]
    label = re.fullmatch(r"[ *#.\d-]{0,8}(\w{1,30}(?: \w{1,30})?)\*{0,2}:[ *]{0,4}", line)
    return label is not None and form_of(label[1]) is Form.CRITERION


def _name_before(text: str, colon: int) -> tuple[str, int]:
    """The words that lead up to a colon, and where they start."""
    match = _NAME_BEFORE.search(text, max(0, colon - 100), max(0, colon))
    if match is None:
        return "", colon
    is_key = text[match.end("name")] in "\"'"  # its quotation marks do not quote the verdict
    return match["name"], max(0, match.start() - is_key)


def _named(text: str, values: Values) -> Iterator[Candidate]:
    for match in last_matches(values.patterns.named, text):
        name, start = _name_before(text, match.start())
        form = form_of(name)
        if match["word"]:
            if form is Form.MARKED and match["word"].casefold() in ("n/a", "none", "null"):
                yield Candidate(form, UNREADABLE, start, match.end(), name)
            elif form in (Form.MARKED, Form.ANSWER):
                reading = Reading(None, Failure.OFF_SCALE, match.span("word"))
                yield Candidate(Form.FOREIGN, reading, start, match.end(), name)
            continue
        if form is not Form.MARKED and match[0].startswith("="):
            continue  # arithmetic
        if "\n" in match[0] and _starts_list(text, match):
            continue
        reading = values.read(match)
        if match.groupdict().get("working") and form is not Form.MARKED:
            reading = UNREADABLE  # the sum may be the row's own, as in "Check: 2 + 2 = 4"
        plainly_a_score = form is Form.MARKED and not values.labels
        if plainly_a_score or reading.failure or ENDS_VERDICT.match(text, match.end()):
            yield Candidate(form, reading, start, match.end(), name)


def _starts_list(text: str, match: re.Match[str]) -> bool:
    """Whether the number opens a numbered list or a legend, such as "1. Clear" before "2."."""
    if not match["value"].isdecimal():
        return False
    follows = text[match.end("value") : match.end("value") + 12]
    if not (mark := re.match(r"(\*{0,2}(?:[.):]| [-=]))\*{0,2} ", follows)):
        return False
    next_item = rf"\s[*(]{{0,2}}{int(match['value']) + 1}{re.escape(mark[1])}\D"
    return bool(re.compile(next_item).search(text, match.end(), match.end() + 5000))


def _in_sentences(text: str, values: Values) -> Iterator[Candidate]:
    for pattern in values.patterns.sentences:
        for match in last_matches(pattern, text):
            clause = re.split(r"\b(?:but|so)\b", sentence_before(text, match.start()))[-1]
            ends = ENDS_VERDICT.match(text, match.end()) or re.match(
                " (?:than|on a|points)", text[match.end() : match.end() + 8]
            )
            reading = values.read(match)
            if CONDITION.search(clause) or _CONCESSION.search(clause):
                continue
            if values.pair and _prefers_in_part(match, clause, values):
                continue
            if ends or reading is UNREADABLE:
                yield Candidate(Form.SENTENCE, reading, *match.span())


def _prefers_in_part(match: re.Match[str], clause: str, values: Values) -> bool:
    """Whether the side wins in one respect only, or the sentence turns to the other side."""
    if _ASPECT_BEFORE.match(clause) or _ASPECT_AFTER.match(match.string, match.end()):
        return True
    contrast = _CONTRAST.match(match.string, match.end())
    sides = values.patterns.stressed.finditer(contrast["rest"] if contrast else "")
    return any(side["value"] != match["value"] for side in sides)


def _at_edges(text: str, values: Values) -> Iterator[Candidate]:
    first = len(text) - len(text.lstrip(f"{HIDDEN} \t\r\n"))
    last = len(text.rstrip(f"{HIDDEN} \t\r\n"))
    edges = []
    if opening := values.patterns.opening.match(text, first):
        follows = text[opening.end() : opening.end() + 8].lstrip("*")
        # "Response A, however, ..." and "A: ..." start a discussion of that side.
        discusses = values.pair and bool(re.match(r"\)?:|,| ?[(<=]", follows))
        discusses &= not _ONLY_A_REMARK.match(text, opening.end(), last)
        is_number = opening["value"][-1].isdigit()
        is_sum = is_number and re.match(r" ?[+*×x=:] ?\d|, ?\d| [\d.]{1,4}\s*(?:\n|$)", follows)
        ends = ENDS_VERDICT.match(text, opening.end())
        if values.pair and follows.startswith((" is ", " wins")):
            discusses = _prefers_in_part(opening, "", values)
        if ends and not (discusses or is_sum or _starts_list(text, opening)):
            edges.append(opening)
    if closing := values.patterns.closing.search(text, max(first, last - 200), last):
        edges.append(closing)
    lines = {values.read(line).score for line in last_matches(values.patterns.own_line, text)}
    for edge in edges:
        # Different answers on lines of their own are headings or a list, not a verdict.
        reading = values.read(edge) if len(lines) < 2 else UNREADABLE
        yield Candidate(Form.EDGE, reading, *edge.span())


def _stressed(text: str, values: Values) -> Iterator[Candidate]:
    for match in last_matches(values.patterns.stressed, text):
        bold = match["bold"] and text.startswith("**", match.end())
        fraction = not values.labels and match["top"]
        ends = ENDS_VERDICT.match(text, match.end()) or text.startswith(" and", match.end())
        if not (bold or fraction) or not ends:
            continue
        is_heading = text[match.end() : match.end() + 3].lstrip("*").startswith(":")
        lead_in = sentence_before(text, match.start())
        qualified = not _BEFORE_A_LABEL.search(lead_in) if values.labels else _BOUND.search(lead_in)
        if not (
            is_heading or qualified or CONDITION.search(lead_in) or _CONCESSION.search(lead_in)
        ):
            yield Candidate(Form.STRESSED, values.read(match), *match.span())
