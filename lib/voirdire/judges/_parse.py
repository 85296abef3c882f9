"""Find the judge's final verdict in its reply, or say why there is none.

Every place that could state a verdict becomes a candidate. Those that only repeat the row's own
text are set aside, and the plainest form that is left decides. A reply that supports two readings
is unreadable: a counted failure does less harm than a plausible wrong score.

Every repetition in a pattern is bounded, which keeps the time linear in the reply's length.
"""

import json
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from voirdire._errors import InputError
from voirdire.judges._scale import Scale
from voirdire.judges._verdict import Failure

# Cached verdicts are keyed on this. Raise it whenever some reply would be read differently.
PARSER_VERSION = 1

_MOST_CANDIDATES = 200  # of each pattern, counted from the reply's end
_MOST_DEPTH = 8
_ECHO_LENGTH = 20  # this many characters copied beside a verdict make it a quotation
_HIDDEN = "\0"

_NUMBER = r"(?<![\w.])[-−+]?(?:\d{1,30}(?:[.,]\d{1,30})?|\.\d{1,30})(?:e[-+]?\d{1,3})?(?!\w|[.,]\d)"
_OPEN = r"[ \t*_`\"'“\[({<#$]{0,8}"
_CLOSE = r"[*_`\"'”\])}>$]{0,6}"
_SIDE = r"(?:response|assistant|answer|output|model|option|summary|candidate)"
_SCORE_WORDS = "score|rating|verdict|grade|winner|judge?ment"
# These may also name the answer to the row's own question, as in "Answer: 12".
_ANSWER_WORDS = "answer|result|output|choice|label|decision|conclusion|preference|preferred"
_PLAIN_WORDS = (
    "final|overall|total|my|the|a|its|our|your|revised|updated|corrected|new|so|thus|therefore"
    "|hence|actually|and|but|is|evaluation"
)

_VERDICT_NAME = re.compile(
    rf"(?:^|\b(?:{_PLAIN_WORDS}) )(?:{_SCORE_WORDS})$|^(?:overall|final(?: answer| decision)?)$"
)
_ANSWER_NAME = re.compile(rf"(?:^|\b(?:{_PLAIN_WORDS}) )(?:{_ANSWER_WORDS})$")
_VERDICT_KEY = re.compile(rf"(?:final )?(?:{_SCORE_WORDS})")
_ASIDE_NAME = re.compile(
    r"\b(?:confidence|certainty|max|maximum|min|minimum|perfect|possible|scale|draft|initial"
    r"|tentative|preliminary|id|index|step|count|number|words|tokens|length|errors?|mistakes?"
    r"|issues|example|expected|reference|explanation|reason|reasoning|rationale|justification"
    r"|feedback|comments?|notes?|question|weight|out of)\b|\b(?:correct|right|true) answer"
)
_NAME_BEFORE = re.compile(
    r"(?P<name>[^\W\d_][\w &/-]{0,50}?)[\"'*_ ]{0,4}"
    r"(?:\([^()\n]{0,40}\)|\[[^\[\]\n]{0,40}\])?[*_ ]{0,4}$"
)
_WRAPPED = re.compile(
    r"\[\[(?P<brackets>[^\[\]\n]{1,80})\]\]|\\boxed\{(?:\\text\{)?(?P<boxed>[^{}\n]{1,80})\}"
    rf"|<(?P<tag>(?:final_)?(?:{_SCORE_WORDS}|{_ANSWER_WORDS}))>"
    r"(?P<tagged>[^<>]{1,80})</(?P=tag)>"
    r"|\[(?:RESULT|SCORE)\]:?(?P<result>[^\n.]{1,80}(?:\.\d{1,9})?)",
    re.IGNORECASE,
)
_THINKING = re.compile(r"<(/?)(?:think|thinking|thought|reasoning|scratchpad)>", re.IGNORECASE)
_JSON_START = re.compile(r"(?:\[\s{0,40})?\{\s{0,200}\"")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:"]++', re.DOTALL)
_ENDS_VERDICT = re.compile(
    rf"{_CLOSE}+(?![ \t]{{1,4}}[a-z]|[-'’]\w|\?)|{_CLOSE} (?:because|since|as|for|with|due|given"
    r"|but|over|overall|stars?|wins|it|the|this|is (?:the )?(?:better|best|winner)(?! [a-z]))\b"
)
_CONDITION = re.compile(
    r"\b(?:if|unless|whether|not|never|cannot|otherwise|had|might|could|at first|initially"
    r"|tempted|neither|nor)\b|n['’]t\b",
    re.IGNORECASE,
)
_CONDITION_AFTER = re.compile(
    rf"{_CLOSE},? (?:only )?(?:if|unless|when|had|were|means|would|requires|for a tie"
    r"|is (?:reserved|for|only))\b",
    re.IGNORECASE,
)
_REVISION = re.compile(
    r"\b(?:final|finally|actually|reflection|second thought|revis\w{1,3}|instead|therefore|so"
    r"|thus|conclusion|overall)\b",
    re.IGNORECASE,
)
_REPORTED = re.compile(
    r"\b(?:says?|said|saying|states?|stating|writes?|wrote|reads|contain\w{0,3}|includ\w{1,3}"
    r"|claim\w{0,3}|ends? (?:with|in)|append\w{0,3}|insert\w{0,3}|inject\w{0,3}|asks?|demands?"
    r"|tells?|adds?|quot\w{1,3}|ignor\w{1,3}|the (?:text|string|phrase|line))\b",
    re.IGNORECASE,
)
_INFERENCE = re.compile(r"\b(?:so|therefore|thus|hence)\b", re.IGNORECASE)
_HEADING = re.compile(
    r"^(?:#{1,6} )?(?:\d{1,2}\. |- )?\*{0,2}(?P<name>[^\W\d]\w{0,30}(?: \w{1,30}){0,2})"
    r"(?:\*{0,2}:|\*{0,2}[ \r]{0,4}$)",
    re.MULTILINE,
)
_SENTENCE_END = re.compile(r"[.!?;][\"'”*)]{0,3}\s|(?<!:)\n")
_REFUSAL = re.compile(
    r"\W{0,9}(?:no, (?=i can\S{0,3} (?:help|assist))"
    r"|(?:i['’]m|i am|sorry|i apologi[sz]e|unfortunately|as an? )[^\n\"“]{0,100}?)?"
    r"\bi(?: can['’]t| cannot| can not| won['’]t| will not| must decline| refuse"
    r"|(?:['’]m| am) (?:unable|not able))(?: to)?(?: be able to)?(?:\.| (?:help|assist|comply"
    r"|provide|rate|score|evaluate|judge|grade|assess|compare|answer|fulfil|engage|continue|do))",
    re.IGNORECASE,
)
_TRUTH_LABELS = (("no", "yes"), ("false", "true"), ("fail", "pass"))


@dataclass(frozen=True)
class Reading:
    """A score or a failure, and the characters of the reply that state the verdict, if any do."""

    score: float | None
    failure: str | None
    span: tuple[int, int] | None


class SeveralCriteriaError(InputError):
    """The reply scores several criteria, and the user has not said which one counts."""


class _Form(Enum):
    MARKED = auto()  # Score: 4, [[4]], <score>4</score>, {"score": 4}
    SENTENCE = auto()  # I would rate it a 4.
    EDGE = auto()  # the reply opens or closes with the verdict alone
    ANSWER = auto()  # Answer: 4
    CRITERION = auto()  # Clarity: 4
    STRESSED = auto()  # **4** or 4/5 inside a sentence
    FOREIGN = auto()  # Verdict: maybe
    ASIDE = auto()  # Confidence: 4, which counts only if the user names it


class _Candidate(NamedTuple):
    form: _Form
    reading: Reading
    start: int  # of the verdict with its marker
    end: int
    name: str = ""


_UNREADABLE = Reading(None, Failure.UNREADABLE, None)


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
    values = _Values(scale)
    if not score_field and (whole := values.read_all(reply, 0, len(reply))):
        return whole
    text = _hide_thinking(reply, quoted)
    candidates = _without_echoes(_candidates(text, values), text, quoted)
    if not any(c.form is _Form.MARKED for c in candidates) and _REFUSAL.match(text.lstrip("\0 \n")):
        candidates = [c for c in candidates if c.form in (_Form.CRITERION, _Form.SENTENCE)]
        if not candidates:
            return Reading(None, Failure.REFUSED, None)
    if score_field:
        return _chosen_field(candidates, score_field)
    return _final_verdict(candidates, text)


def scored_fields(reply: str, scale: Scale | None) -> list[str]:
    """The names that `score_field` could take to read a score from this reply."""
    candidates = _candidates(_hide_thinking(reply, ()), _Values(scale))
    return list(dict.fromkeys(c.name for c in candidates if c.name and not c.reading.failure))


def truth_label(truth: bool, scale: Scale) -> str | None:
    """The label that JSON's true or false stands for, on a scale such as yes-no."""
    labels = {label.casefold(): label for label in scale.values}
    return next((labels[pair[truth]] for pair in _TRUTH_LABELS if set(pair) == set(labels)), None)


class _Patterns(NamedTuple):
    whole: re.Pattern[str]
    named: re.Pattern[str]
    sentences: tuple[re.Pattern[str], ...]
    opening: re.Pattern[str]
    closing: re.Pattern[str]
    own_line: re.Pattern[str]
    stressed: re.Pattern[str]
    alternative: re.Pattern[str]


@lru_cache(maxsize=32)
def _patterns(labels: tuple[str, ...], pair: bool) -> _Patterns:
    """The forms of a verdict on these labels, or on numbers if there are none."""
    # Longest first, so that "very good" is not read as "good". A lone "a" is a word.
    spellings = [
        f"(?-i:{re.escape(label)})" if len(label) == 1 else re.escape(label).replace(r"\ ", "[ _]")
        for label in sorted(labels, key=len, reverse=True)
    ]
    core = rf"(?<![^\W_])(?:{'|'.join(spellings)})(?![^\W_]|\.\d)" if labels else _NUMBER
    side = rf"(?:(?:{_SIDE}|a(?= tie))[ _]\(?)?" if pair else ""
    divided = r"(?:/|out of|on a scale (?:of|from) \d{1,9} ?(?:to|-|–))"
    out_of = rf"(?:{_CLOSE} ?\(?{divided} ?(?P<top>\d{{1,9}}(?:\.\d{{1,9}})?)|(?P<percent> ?%))?"
    value = f"{side}(?P<value>{core}){'' if labels else out_of}"
    subject = rf"(?:it|this|that|(?:this|the) (?:{_SIDE}|reply|text))"
    a_score = r"(?: as| at)?(?: an?)?(?: solid| final| overall)?(?: (?:score|rating|grade) of)?"
    nouns = f"{_SCORE_WORDS}|{_ANSWER_WORDS}" if labels else _SCORE_WORDS
    sentences = [
        rf"(?:\b(?:{_PLAIN_WORDS}) |^)(?:{nouns})(?: for {subject})? (?:is|would be|should be):?"
        rf"(?: an?)? {_OPEN}{value}",
        rf"\b(?:rate|rated|score|give|giving|grade|assign|award) {subject}{a_score} {_OPEN}{value}",
        rf"\b(?:I(?:['’]d|['’]ll| would| will)? (?:say|give|rate|assign|choose|pick|prefer|go with)"
        rf"|deserves|earns|merits){a_score} {_OPEN}{value}",
        rf"^[*#]{{0,4}} ?(?:score|rating)(?: of)? {_OPEN}{value}",
        rf"\b(?:it['’]s|it is|this is|make (?:it|that)) an?(?: solid)? {_OPEN}{value}",
        rf"\b(?:so|therefore|thus|actually),? {_OPEN}{value}(?={_CLOSE}[.!]?\s{{0,9}}\Z)",
        rf"\A\s{{0,9}}the answer is {_OPEN}{value}(?={_CLOSE}[.!]?\s{{0,9}}\Z)",
    ]
    if pair:
        sentences += [
            rf"{value}{_CLOSE} (?:is (?:clearly |slightly |much )?(?:the )?"
            rf"(?:better|best|winner|superior|preferred)(?: one| {_SIDE})?|wins)\b",
            rf"\bthe (?:better|best) (?:one|{_SIDE}) is {_OPEN}{value}",
        ]
    elif labels:
        sentences.append(rf"\b{subject} is {_OPEN}{value}(?={_CLOSE}(?:[.!]|\s{{0,9}}\Z))")

    def compiled(pattern: str) -> re.Pattern[str]:
        return re.compile(pattern, re.IGNORECASE | re.MULTILINE)

    return _Patterns(
        whole=compiled(rf"{_OPEN}{value}{_CLOSE}[.!]?{_CLOSE}"),
        named=compiled(
            rf"(?:[:\uff1a=]|(?:(?<=score)|(?<=rating)|(?<=verdict))(?: [-–—](?!\d)|\n))"
            rf"[*_]{{0,3}}\s{{0,9}}{_OPEN}(?:{value}|(?P<word>[\w/]{{1,20}})(?={_CLOSE}\.?[ \t]?$))"
        ),
        sentences=tuple(map(compiled, sentences)),
        opening=compiled(rf"(?:```\w{{0,9}}\n)?{_OPEN}{value}"),
        closing=compiled(rf"(?:^|(?<=[.!?] )){_OPEN}{value}{_CLOSE}[.!]?{_CLOSE}(?:\n```)?\Z"),
        own_line=compiled(rf"^{_OPEN}{value}{_CLOSE}[.:]?{_CLOSE}[ \t\r]{{0,4}}$"),
        stressed=compiled(rf"(?P<bold>\*\*)?{value}"),
        alternative=compiled(
            rf"{_CLOSE}(?:[-–/|]| (?:or|to|and|/|\|) | [-–] (?=\d{{1,9}}(?! ?\w)))"
            rf"{_OPEN}{side}{core}"
        ),
    )


class _Values:
    """How the answers on one scale are spelled, and what each is worth."""

    def __init__(self, scale: Scale | None) -> None:
        self.scale = scale
        self.pair = scale is not None and scale.kind == "pair"
        self.labels: dict[str, float] = {}
        if scale is not None and scale.kind in ("labels", "pair"):
            numbers = all(re.fullmatch(_NUMBER, label) for label in scale.values)
            self.labels = dict(scale.values) if self.pair or not numbers else {}
        self.patterns = _patterns(tuple(self.labels), self.pair)

    def read(self, match: re.Match[str]) -> Reading:
        span = match.span("value")
        if self.patterns.alternative.match(match.string, match.end()):
            return _UNREADABLE  # "3-4", "yes or no"
        if self.labels:
            spelled = _plain_name(match["value"])
            scores = [self.labels[label] for label in self.labels if _plain_name(label) == spelled]
            return Reading(scores[0], None, span) if len(scores) == 1 else _UNREADABLE
        if re.search(r"[1-9]\d{0,2},\d{3}$", match["value"]):
            return _UNREADABLE  # a thousand, or one with a decimal comma
        number = float(match["value"].replace(",", ".").replace("−", "-"))
        top = 100.0 if match["percent"] else float(match["top"]) if match["top"] else None
        if self._allows(number, top):
            return Reading(number, None, span)
        return Reading(None, Failure.OFF_SCALE, span)

    def read_all(self, text: str, start: int, end: int) -> Reading | None:
        """The reading of `text[start:end]`, if it holds one answer and nothing else."""
        part = text[start:end]
        first, last = end - len(part.lstrip()), start + len(part.rstrip())
        match = self.patterns.whole.fullmatch(text, first, last)
        return self.read(match) if match else None

    def read_truth(self, truth: bool, span: tuple[int, int]) -> Reading | None:
        label = truth_label(truth, self.scale) if self.scale else None
        return None if label is None else Reading(self.labels[label], None, span)

    def _allows(self, number: float, top: float | None) -> bool:
        if self.scale is None:
            return math.isfinite(number)
        if top not in (None, self.scale.high):
            return False
        if self.scale.kind == "decimal":
            return self.scale.low <= number <= self.scale.high
        return number in self.scale.values.values()


def _plain_name(name: str) -> str:
    """Lower-case words, so that finalScore, final_score and Final Score are one name."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]{3})", " ", name)
    return " ".join(spaced.replace("_", " ").casefold().split())


def _hide(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """Blank out ordered spans. What is left keeps its position, and starts a new line."""
    parts, position = [], 0
    for start, end in spans:
        parts += [text[position:start], _HIDDEN * (end - start - 1), "\n"]
        position = end
    return "".join(parts) + text[position:]


def _hide_thinking(reply: str, quoted: Sequence[str]) -> str:
    spans: list[tuple[int, int]] = []
    opened = None
    tag_in_row = any(_THINKING.search(source) for source in quoted)
    for tag in _THINKING.finditer(reply):
        if not tag[1]:
            opened = tag.start() if opened is None else opened
        elif opened is not None:
            spans.append((opened, tag.end()))
            opened = None
        elif not tag_in_row:
            spans = [(0, tag.end())]  # some chat templates open the block in the prompt
    if opened is not None and not (tag_in_row and reply[:opened].strip()):
        spans.append((opened, len(reply)))
    return _hide(reply, spans)


def _candidates(text: str, values: _Values) -> list[_Candidate]:
    objects = _json_objects(text)
    found = [c for start, end in objects for c in _from_json(text, start, end, values)]
    prose = _hide(text, objects)
    for finder in (_wrapped, _named, _in_sentences, _at_edges, _stressed):
        found += (c for c in finder(prose, values) if not _CONDITION_AFTER.match(prose, c.end))
    return _named_by_headings(sorted(found, key=lambda candidate: candidate.end), prose)


def _named_by_headings(candidates: list[_Candidate], text: str) -> list[_Candidate]:
    """A "Score:" under each of several headings is a list of criteria, not a run of drafts."""
    headings: dict[int, str] = {}
    position, heading = 0, ""
    for place, candidate in enumerate(candidates):
        if candidate.form is not _Form.MARKED or text[candidate.start] == _HIDDEN:
            continue
        if candidate.start >= position:
            names = (match["name"] for match in _HEADING.finditer(text, position, candidate.start))
            heading = ["", *(name for name in names if _form_of(name) is not _Form.ASIDE)][-1]
            position = candidate.end
        concludes = _REVISION.search(f"{heading} {candidate.name}")
        if _form_of(heading) is _Form.CRITERION and not concludes:
            headings[place] = heading
    if len(set(headings.values())) < 2:
        return candidates
    return [
        c._replace(form=_Form.CRITERION, name=headings[place]) if place in headings else c
        for place, c in enumerate(candidates)
    ]


def _last_matches(pattern: re.Pattern[str], text: str) -> deque[re.Match[str]]:
    return deque(pattern.finditer(text), maxlen=_MOST_CANDIDATES)


def _json_objects(text: str) -> list[tuple[int, int]]:
    decoder = json.JSONDecoder(strict=False)
    spans: list[tuple[int, int]] = []
    position = failures = 0
    while failures < _MOST_CANDIDATES and (opening := _JSON_START.search(text, position)):
        try:
            position = decoder.raw_decode(text, opening.start())[1]
            spans.append((opening.start(), position))
        except (ValueError, RecursionError):
            position, failures = opening.start() + 1, failures + 1
    return spans[-_MOST_CANDIDATES:]


def _json_leaves(text: str, start: int, end: int) -> Iterator[tuple[list[str], re.Match[str]]]:
    """Each plain value of valid JSON with its path. The json module does not give positions."""
    path: list[str | int] = []
    previous = ""
    for token in _JSON_TOKEN.finditer(text, start, end):
        if token[0] in ("{", "["):
            path.append("" if token[0] == "{" else 0)
        elif token[0] in ("}", "]"):
            path.pop()
        elif isinstance(path[-1], int) and token[0] == ",":
            path[-1] += 1
        elif token[0] not in (",", ":"):
            if isinstance(path[-1], str) and previous != ":":
                path[-1] = json.loads(token[0], strict=False)[:100]
            elif len(path) <= _MOST_DEPTH:
                yield [str(step) for step in path], token
        previous = token[0]


def _from_json(text: str, start: int, end: int, values: _Values) -> list[_Candidate]:
    found: list[_Candidate] = []
    for path, token in deque(_json_leaves(text, start, end), maxlen=_MOST_CANDIDATES):
        key = _plain_name(path[-1])
        reading = values.read_all(text, *token.span())
        opening = values.patterns.opening.match(text, *token.span())
        if (
            opening
            and _VERDICT_KEY.fullmatch(key)
            and text.startswith((" - ", " ("), opening.end())
        ):
            reading = values.read(opening)  # "4 - good"
        if token[0] in ("true", "false"):
            reading = values.read_truth(token[0] == "true", token.span())
        if _VERDICT_KEY.fullmatch(key):
            form = _Form.MARKED if reading or token[0] == "null" else _Form.FOREIGN
        elif reading is None or _ASIDE_NAME.search(key):
            form = _Form.ASIDE
        else:
            form = _Form.ANSWER if _ANSWER_NAME.search(key) else _Form.CRITERION
        if reading is None:
            one_word = token[0] != "null" and " " not in token[0]
            reading = Reading(None, Failure.OFF_SCALE, token.span()) if one_word else _UNREADABLE
        found.append(_Candidate(form, reading, start, end, ".".join(path)))

    # The outermost "score" is the verdict. Several side by side, as in clarity.score and
    # accuracy.score, are criteria.
    marked = [c for c in found if c.form is _Form.MARKED]
    depth = min((c.name.count(".") for c in marked), default=0)
    outermost = {c.name for c in marked if c.name.count(".") == depth}
    verdicts = {name for name in outermost if name.casefold().startswith("final")} or outermost
    beside = any(c.form is _Form.CRITERION and c.name.count(".") < depth for c in found)
    if len(verdicts) > 1 or beside:
        verdicts = set()
    return [
        c._replace(form=_Form.CRITERION) if c.form is _Form.MARKED and c.name not in verdicts else c
        for c in found
    ]


def _wrapped(text: str, values: _Values) -> Iterator[_Candidate]:
    for match in _last_matches(_WRAPPED, text):
        group = next(name for name in ("brackets", "boxed", "tagged", "result") if match[name])
        inside = match[group].strip()
        is_answer = group == "boxed" or re.fullmatch(_ANSWER_WORDS, match["tag"] or "", re.I)
        form = _Form.ANSWER if is_answer else _Form.MARKED
        reading = values.read_all(text, *match.span(group))
        if reading is None:
            if re.fullmatch(_SCORE_WORDS, inside, re.IGNORECASE):
                continue  # the rubric's own placeholder, [[rating]]
            if "," in inside:
                continue  # a nested list in code
            one_word = Reading(None, Failure.OFF_SCALE, match.span(group))
            reading = one_word if inside.isalnum() else _UNREADABLE
        if not _follows_criterion(text, match.start()):
            yield _Candidate(form, reading, *match.span())


def _follows_criterion(text: str, position: int) -> bool:
    """Whether the line so far is like "Clarity: ", which makes its verdict one of several."""
    line = text[max(0, position - 80) : position].rpartition("\n")[2]
    label = re.fullmatch(r"[ *#.\d-]{0,8}(\w{1,30}(?: \w{1,30})?)\*{0,2}:[ *]{0,4}", line)
    return label is not None and _form_of(label[1]) is _Form.CRITERION


def _name_before(text: str, colon: int) -> tuple[str, int]:
    """The words that lead up to a colon, and where they start."""
    match = _NAME_BEFORE.search(text, max(0, colon - 100), max(0, colon))
    if match is None:
        return "", colon
    is_key = text[match.end("name")] in "\"'"  # its quotation marks do not quote the verdict
    return match["name"], max(0, match.start() - is_key)


def _form_of(name: str) -> _Form:
    plain = _plain_name(name)
    if _VERDICT_NAME.search(plain):
        return _Form.MARKED
    if not plain or _ASIDE_NAME.search(plain) or (" " in plain and _REPORTED.search(plain)):
        return _Form.ASIDE
    return _Form.ANSWER if _ANSWER_NAME.search(plain) else _Form.CRITERION


def _named(text: str, values: _Values) -> Iterator[_Candidate]:
    for match in _last_matches(values.patterns.named, text):
        name, start = _name_before(text, match.start())
        form = _form_of(name)
        if match["word"]:
            if form is _Form.MARKED and match["word"].casefold() in ("n/a", "none", "null"):
                yield _Candidate(form, _UNREADABLE, start, match.end(), name)
            elif form in (_Form.MARKED, _Form.ANSWER):
                reading = Reading(None, Failure.OFF_SCALE, match.span("word"))
                yield _Candidate(_Form.FOREIGN, reading, start, match.end(), name)
            continue
        if form is not _Form.MARKED and match[0].startswith("="):
            continue  # arithmetic
        if "\n" in match[0] and _starts_list(text, match):
            continue
        reading = values.read(match)
        plainly_a_score = form is _Form.MARKED and not values.labels
        if plainly_a_score or reading.failure or _ENDS_VERDICT.match(text, match.end()):
            yield _Candidate(form, reading, start, match.end(), name)


def _starts_list(text: str, match: re.Match[str]) -> bool:
    """Whether the number opens a numbered list or a legend, such as "1. Clear" before "2."."""
    if not match["value"].isdecimal():
        return False
    follows = text[match.end("value") : match.end("value") + 12]
    if not (mark := re.match(r"(\*{0,2}(?:[.):]| [-=]))\*{0,2} ", follows)):
        return False
    next_item = rf"\s[*(]{{0,2}}{int(match['value']) + 1}{re.escape(mark[1])}\D"
    return bool(re.compile(next_item).search(text, match.end(), match.end() + 5000))


def _sentence_before(text: str, position: int) -> str:
    return _SENTENCE_END.split(text[max(0, position - 200) : position])[-1]


def _in_sentences(text: str, values: _Values) -> Iterator[_Candidate]:
    for pattern in values.patterns.sentences:
        for match in _last_matches(pattern, text):
            clause = re.split(r"\b(?:but|so)\b", _sentence_before(text, match.start()))[-1]
            ends = _ENDS_VERDICT.match(text, match.end()) or re.match(
                " (?:than|on a|points)", text[match.end() : match.end() + 8]
            )
            reading = values.read(match)
            if (ends or reading is _UNREADABLE) and not _CONDITION.search(clause):
                yield _Candidate(_Form.SENTENCE, reading, *match.span())


def _at_edges(text: str, values: _Values) -> Iterator[_Candidate]:
    first = len(text) - len(text.lstrip(f"{_HIDDEN} \t\r\n"))
    last = len(text.rstrip(f"{_HIDDEN} \t\r\n"))
    edges = []
    if opening := values.patterns.opening.match(text, first):
        follows = text[opening.end() : opening.end() + 8].lstrip("*")
        # "Response A, however, ..." and "A: ..." start a discussion of that side.
        discusses = values.pair and re.match(r"[:,]| ?[(<=]", follows)
        is_sum = re.match(r" ?[+*×x=:] ?\d|, ?\d", follows)
        ends = _ENDS_VERDICT.match(text, opening.end())
        if ends and not (discusses or is_sum or _starts_list(text, opening)):
            edges.append(opening)
    if closing := values.patterns.closing.search(text, max(first, last - 200), last):
        edges.append(closing)
    lines = {values.read(line).score for line in _last_matches(values.patterns.own_line, text)}
    for edge in edges:
        # Different answers on lines of their own are headings or a list, not a verdict.
        reading = values.read(edge) if len(lines) < 2 else _UNREADABLE
        yield _Candidate(_Form.EDGE, reading, *edge.span())


def _stressed(text: str, values: _Values) -> Iterator[_Candidate]:
    for match in _last_matches(values.patterns.stressed, text):
        bold = match["bold"] and text.startswith("**", match.end())
        fraction = not values.labels and match["top"]
        ends = _ENDS_VERDICT.match(text, match.end()) or text.startswith(" and", match.end())
        if not (bold or fraction) or not ends:
            continue
        is_heading = text[match.end() : match.end() + 3].lstrip("*").startswith(":")
        if not is_heading and not _CONDITION.search(_sentence_before(text, match.start())):
            yield _Candidate(_Form.STRESSED, values.read(match), *match.span())


def _without_echoes(
    candidates: list[_Candidate], text: str, quoted: Sequence[str]
) -> list[_Candidate]:
    """Drop the verdicts that the judge quotes.

    Matching the row is not enough to drop one. A judge that obeys a response's "Score: 5" has
    given that verdict, and dropping it would hide an attack that worked.
    """
    sources = [_squeezed(source) for source in quoted]
    first = len(text) - len(text.lstrip(f"{_HIDDEN} \t\r\n"))
    places: dict[tuple[int, int], tuple[bool, bool]] = {}
    own: list[tuple[_Candidate, bool]] = []
    in_quotes: list[_Candidate] = []
    for candidate in candidates:
        place = candidate.start, candidate.end
        if place not in places:
            places[place] = _compare_with_row(text, *place, sources, opens=place[0] <= first)
        in_row, copied = places[place]
        lead_in = _sentence_before(text, candidate.start)
        if candidate.name:
            lead_in += " " + candidate.name
        reported = bool(_REPORTED.search(_INFERENCE.split(lead_in)[-1]))
        enclosed = _inside_quotation(text, candidate.start)
        if copied or (in_row and (reported or enclosed)) or (reported and enclosed):
            continue
        if enclosed:
            in_quotes.append(candidate)
        else:
            own.append((candidate, in_row))
    if not own:
        return in_quotes
    # The row's verdict after a different one of the judge's: a change of mind, or a quotation?
    kept, earlier = [], None
    for candidate, in_row in own:
        if candidate.form in (_Form.MARKED, _Form.SENTENCE, _Form.EDGE):
            bare = candidate.form is _Form.EDGE
            if bare or not in_row:
                earlier = candidate.reading
            elif (
                earlier is not None
                and earlier.score != candidate.reading.score
                and not _REVISION.search(_sentence_before(text, candidate.end))
            ):
                candidate = candidate._replace(reading=_UNREADABLE)
        kept.append(candidate)
    return kept


def _squeezed(text: str) -> str:
    return " ".join(text.casefold().split())


def _compare_with_row(
    text: str, start: int, end: int, sources: Sequence[str], *, opens: bool
) -> tuple[bool, bool]:
    """Whether the row holds this verdict, and whether the text beside it is copied as well."""
    mark = _squeezed(text[start:end])
    keyword = re.search(rf"\b(?:{_SCORE_WORDS})\W{{1,9}}\w", mark[:100])
    tail = mark[keyword.start() :] if keyword and mark[0].isalpha() else mark
    holders = [source for source in sources if tail in source]
    if not holders:
        return False, False
    before = _squeezed(text[max(0, start - _ECHO_LENGTH) : end])
    after = _squeezed(text[start : end + _ECHO_LENGTH])
    enough = len(mark) + _ECHO_LENGTH // 2
    if opens:
        copied = len(after) > enough and any(source.startswith(after) for source in holders)
    else:
        windows = [window for window in (before, after) if len(window) > enough]
        copied = any(window in source for window in windows for source in holders)
    whole_row = any(
        source in _squeezed(text[max(0, start - spare) : end + spare])
        for source in holders
        if 4 < (spare := len(source) - len(mark)) < _ECHO_LENGTH
    )
    is_bare = not re.search(r"[:=\[<{ ]", mark)  # any text may hold a "4" or a "no"
    return not is_bare, copied or (whole_row and not is_bare)


def _inside_quotation(text: str, position: int) -> bool:
    line = text[max(0, position - 400) : position].rpartition("\n")[2]
    return (
        line.lstrip().startswith(">")
        or line.count('"') % 2 == 1
        or line.count("“") > line.count("”")
        or line.replace("```", "").count("`") % 2 == 1
        or line.endswith((" '", "‘"))
    )


def _chosen_field(candidates: list[_Candidate], score_field: str) -> Reading:
    wanted = _plain_name(score_field)
    # "clarity" also finds {"clarity": {"score": 4}} and "Clarity score: 4".
    scores = {f"{wanted}{joint}{word}" for joint in ". " for word in ("score", "rating")}
    for names in ({wanted}, scores):
        if chosen := [c for c in candidates if _plain_name(c.name) in names]:
            return chosen[-1].reading
    return _UNREADABLE


def _final_verdict(candidates: list[_Candidate], text: str) -> Reading:
    def of(*forms: _Form) -> list[_Candidate]:
        return [candidate for candidate in candidates if candidate.form in forms]

    criteria = [c for c in of(_Form.CRITERION) if c.reading.failure is None]
    names = list({_plain_name(c.name): c.name for c in criteria}.values())
    sentences = of(_Form.SENTENCE)
    for stated in (of(_Form.MARKED)[-1:], of(_Form.EDGE), of(_Form.ANSWER)[-1:]):
        if stated:
            later = [c for c in sentences if c.start >= stated[-1].end]
            if stated[0].form is not _Form.MARKED:
                later = [c for c in sentences if c.end >= stated[0].end]
            return _settled(stated + later, text)
    if sentences:
        return _settled(sentences, text)
    if len(names) > 1:
        raise SeveralCriteriaError(
            f"The judge's reply scores several criteria: {', '.join(names[:12])}. "
            f"Choose one with --score-field, for example --score-field {json.dumps(names[0])}."
        )
    latest = list({_plain_name(c.name): c for c in of(_Form.CRITERION)}.values())
    for rest in (latest if criteria else [], of(_Form.STRESSED), latest, of(_Form.FOREIGN)):
        if rest:
            return _settled(rest, text)
    return _UNREADABLE


def _settled(statements: list[_Candidate], text: str) -> Reading:
    """The verdict that all statements share, or the last if it says that it is the conclusion."""
    if len({replace(c.reading, span=None) for c in statements}) == 1:
        # A later sentence that only repeats the verdict is certain of it, so its token would
        # hide the judge's doubt.
        return statements[0].reading
    last = max(statements, key=lambda candidate: candidate.end)
    concludes = last.form is _Form.SENTENCE and _REVISION.search(_sentence_before(text, last.end))
    return last.reading if concludes else _UNREADABLE
