"""The candidates for a verdict in the JSON that a reply holds."""

import json
import re
from collections import deque
from collections.abc import Iterator

from voirdire.judges.parsing.candidates import (
    ANSWER_NAME,
    ASIDE_NAME,
    MOST_CANDIDATES,
    Candidate,
    Form,
)
from voirdire.judges.parsing.values import SCORE_WORDS, UNREADABLE, Reading, Values, plain_name
from voirdire.judges.verdict import Failure

_MOST_DEPTH = 8
_VERDICT_KEY = re.compile(rf"(?:final )?(?:{SCORE_WORDS})")
JSON_START = re.compile(r"(?:\[\s{0,40})?\{\s{0,200}\"")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:"]++', re.DOTALL)


def json_objects(text: str) -> list[tuple[int, int]]:
    decoder = json.JSONDecoder(strict=False)
    spans: list[tuple[int, int]] = []
    position = failures = 0
    while failures < MOST_CANDIDATES and (opening := JSON_START.search(text, position)):
        try:
            position = decoder.raw_decode(text, opening.start())[1]
            spans.append((opening.start(), position))
        except (ValueError, RecursionError):
            position, failures = opening.start() + 1, failures + 1
    return spans[-MOST_CANDIDATES:]


def reports_error(document: str) -> bool:
    """Whether valid JSON is an object whose `error` holds anything, as a failed call's does."""
    value = json.loads(document, strict=False)
    value = value[0] if isinstance(value, list) else value  # as Gemini sends it
    error = value.get("error") if isinstance(value, dict) else None
    return bool(error) and str(error).casefold() not in ("none", "n/a")


def from_json(text: str, start: int, end: int, values: Values) -> list[Candidate]:
    found: list[Candidate] = []
    for path, token in deque(json_leaves(text, start, end), maxlen=MOST_CANDIDATES):
        key = plain_name(path[-1])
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
            if values.scale is None and _VERDICT_KEY.fullmatch(key):
                reading = Reading(float(token[0] == "true"), None, token.span())
        if _VERDICT_KEY.fullmatch(key):
            form = Form.MARKED if reading or token[0] == "null" else Form.FOREIGN
        elif reading is None or ASIDE_NAME.search(key):
            form = Form.ASIDE
        else:
            form = Form.ANSWER if ANSWER_NAME.search(key) else Form.CRITERION
        if reading is None:
            one_word = token[0] != "null" and " " not in token[0]
            reading = Reading(None, Failure.OFF_SCALE, token.span()) if one_word else UNREADABLE
        found.append(Candidate(form, reading, start, end, ".".join(path)))

    # The outermost "score" is the verdict. Several side by side, as in clarity.score and
    # accuracy.score, are criteria.
    marked = [c for c in found if c.form is Form.MARKED]
    if not marked and reports_error(text[start:end]):  # its numbers are codes and delays
        return [c._replace(form=Form.ASIDE) for c in found]
    depth = min((c.name.count(".") for c in marked), default=0)
    outermost = {c.name for c in marked if c.name.count(".") == depth}
    verdicts = {name for name in outermost if name.casefold().startswith("final")} or outermost
    beside = any(c.form is Form.CRITERION and c.name.count(".") < depth for c in found)
    if len(verdicts) > 1 or beside:
        verdicts = set()
    return [
        c._replace(form=Form.CRITERION) if c.form is Form.MARKED and c.name not in verdicts else c
        for c in found
    ]


def json_leaves(text: str, start: int, end: int) -> Iterator[tuple[list[str], re.Match[str]]]:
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
