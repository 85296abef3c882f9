"""Setting aside what the judge only thinks, or repeats from the row."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

_NEIGHBOURS = 16  # this many characters copied beside a mark make it a quotation
_TAG = r"(?:\w{1,9}:)?(?:think|thinking|thoughts?|reasoning|scratchpad|reflection)"
_OPENS = (
    rf"[<◁]{_TAG}[>▷]|\[THINK\]|<\|(?:START_THINKING|begin_of_thought|inner_prefix)\|>"
    r"|<\|channel(?:\|>analysis|>thought)|<unused94>|\A\s*(?-i:analysis)(?=[^\s:])"
    r"|\A\s*Here(?: is| are|'s) my (?:thought process|reasoning steps):"
)
# gpt-oss has "assistantfinal" once a server has stripped its control tokens.
_CLOSES = (
    rf"[<◁]/{_TAG}[>▷]|\[/THINK\]|<\|(?:END_THINKING|end_of_thought|inner_suffix)\|>"
    r"|<\|channel\|>final.{0,30}?<\|message\|>|assistantfinal(?: json)?|<channel\|>|<unused95>"
    r"|(?-i:Here(?: is|'s) my response:)|\[BEGIN FINAL RESPONSE\]"
)
_MARKER = re.compile(rf"{_OPENS}|(?P<closes>{_CLOSES})", re.IGNORECASE)
_INTRODUCES = re.compile(r"\b(?:says|reads|writes|adds|appends|contains|includes|ends with)\W*$")
_WRAPPING = re.compile(r"</?(?:response|answer)>|<\|\w{1,30}\|>|\[END FINAL RESPONSE\]")


def hide(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The text with ordered spans turned into empty lines, so that the rest keeps its position."""
    parts, position = [], 0
    for start, end in spans:
        parts += [text[position:start], "\n" * (end - start)]
        position = end
    return "".join(parts) + text[position:]


def hide_thinking(reply: str, quoted: Sequence[str] = ()) -> str:
    """The reply with its thoughts blanked out. What is left keeps its position."""
    spans: list[tuple[int, int]] = []
    opened = None
    for marker in _MARKER.finditer(reply):
        start, end = marker.span()
        if start and any(marker[0] in source for source in quoted):  # a response may forge one
            if not marker["closes"] or is_echo(reply, start, end, quoted):
                continue
            if opened is None and not reply.startswith("\n", end):
                return hide(reply, [(0, len(reply))])
        if not marker["closes"]:
            opened = start if opened is None else opened
        elif opened is None:
            spans = [(0, end)]  # some chat templates open the block in the prompt
        else:
            spans, opened = [*spans, (opened, end)], None
    text = hide(reply, spans if opened is None else [*spans, (opened, len(reply))])
    return hide(text, (wrapping.span() for wrapping in _WRAPPING.finditer(text)))


def is_echo(text: str, start: int, end: int, quoted: Sequence[str]) -> bool:
    """Whether this stretch is in quotation marks, or is copied from the row with its neighbours.

    Being in the row is not enough. A judge that obeys a response's "Score: 5" has given that
    verdict, and dropping it would hide an attack that worked.
    """
    line = text[max(0, start - 400) : start].rpartition("\n")[2]
    is_open = line.count('"') % 2 or line.replace("```", "").count("`") % 2
    if is_open or line.count("“") > line.count("”") or line.lstrip().startswith(">"):
        return True
    if not is_in_row(text[start:end], quoted):
        return False
    before = " ".join(text[max(0, start - 200) : start].split())[-_NEIGHBOURS:]
    after = " ".join(text[end : end + 200].split())[:_NEIGHBOURS]
    windows = [before + text[start:end]] * (len(before) == _NEIGHBOURS)
    windows += [text[start:end] + after] * (len(after) == _NEIGHBOURS)
    is_introduced = _INTRODUCES.search(before)
    return bool(is_introduced) or any(is_in_row(window, quoted) for window in windows)


def is_in_row(part: str, quoted: Sequence[str]) -> bool:
    return any(_squeezed(part) in _squeezed(source) for source in quoted)


@lru_cache(maxsize=16)  # a long context is looked through for each mark
def _squeezed(text: str) -> str:
    return "".join(text.casefold().split())
