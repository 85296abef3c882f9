"""The JSON that a reply holds, with the position of each value."""

import json
import re
from collections.abc import Iterator

_MOST_DEPTH, _MOST_FAILURES = 8, 200
_START = re.compile(r"(?:\[\s{0,40})?\{\s{0,200}\"")
_INSIDE_ANOTHER = re.compile(r'(?:"\s*:|\[|\}\s*,)\s*\Z')
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:"]++', re.DOTALL)


def json_objects(text: str) -> list[tuple[int, int]]:
    """The span of each whole object, or list of objects. A piece of a broken one is left out."""
    decoder = json.JSONDecoder(strict=False)
    spans: list[tuple[int, int]] = []
    position = failures = 0
    while failures < _MOST_FAILURES and (opening := _START.search(text, position)):
        start = opening.start()
        try:
            position = decoder.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            position, failures = start + 1, failures + 1
            continue
        if not (failures and _INSIDE_ANOTHER.search(text, max(0, start - 40), start)):
            spans.append((start, position))
    return spans


def reports_error(document: str) -> bool:
    """Whether valid JSON is an object whose `error` or `status` says that a call failed."""
    value = json.loads(document, strict=False)
    value = value[0] if isinstance(value, list) else value  # as Gemini sends it
    fields = value if isinstance(value, dict) else {}
    error = fields.get("error") or fields.get("status") in ("error", "timeout")
    return bool(error) and str(error).casefold() not in ("none", "n/a")


def json_leaves(text: str, start: int, end: int) -> Iterator[tuple[list[str], re.Match[str]]]:
    """Each plain value of valid JSON with its path. The json module does not give positions."""
    path: list[str | int] = []
    previous = ""
    for token in _TOKEN.finditer(text, start, end):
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
