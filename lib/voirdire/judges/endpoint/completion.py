"""From a chat completion to a verdict, by its text or by its token probabilities."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any, NamedTuple

from voirdire.judges.parsing.parse import read_reply, stated_scores
from voirdire.judges.parsing.replies import ReplyReader
from voirdire.judges.parsing.values import Reading, truth_label
from voirdire.judges.scale import Scale
from voirdire.judges.verdict import Failure

_NO_MEASUREMENT = -9999.0  # OpenAI's placeholder for a token outside the top 20
_MARKUP = " \t\r\n*_`\"'[]()<>{}:,.!"
_SPACE_MARKS = str.maketrans("▁ĠĊ", "  \n")
# Values of `finish_reason`. Any other, such as vLLM's "abort", says that the server broke off.
_ENDED = re.compile(
    r"|stop\w*|eos\w*|end\w*|completed?|finish(ed)?|tool_?(calls?|use)|function_call"
)
_OUT_OF_ROOM = ("length", "model_length", "max_tokens")
_BLOCKED = ("content_filter", "safety", "refusal", "guardrail")  # Gemini adds the cause


class Token(NamedTuple):
    """A token that was written, and the other candidates for its place."""

    text: str
    probability: float
    others: list[tuple[str, float]]


@dataclass(frozen=True)
class Completion:
    """A server's answer. Any part of it may be null or missing."""

    body: Mapping[str, Any]

    @property
    def has_choice(self) -> bool:
        return isinstance(_dig(self.body, "choices", 0), dict)

    @property
    def error(self) -> Mapping[str, Any]:
        return self.body["error"] if isinstance(self.body.get("error"), dict) else self.body

    @cached_property
    def text(self) -> str:
        """The content, and then the arguments of each tool call."""
        message = _dig(self.body, "choices", 0, "message")
        content, calls = _dig(message, "content"), _dig(message, "tool_calls")
        if isinstance(content, list):
            content = "".join(str(_dig(part, "text") or "") for part in content)
        functions = [_dig(call, "function") for call in calls] if isinstance(calls, list) else []
        parts = [_dig(call, "arguments") for call in functions or [_dig(message, "function_call")]]
        parts = [json.dumps(part) if isinstance(part, dict) else part for part in parts]
        return "\n".join(str(part) for part in (content, *parts) if part not in (None, ""))

    @property
    def refusal(self) -> str:
        return str(_dig(self.body, "choices", 0, "message", "refusal") or "")

    @property
    def finish_reason(self) -> str:
        """Empty if the server gave none, which earlier releases stored as "None"."""
        reason = str(_dig(self.body, "choices", 0, "finish_reason")).lower()
        return "" if reason == "none" else reason

    @property
    def is_cut(self) -> bool:
        return self.finish_reason in _OUT_OF_ROOM

    @property
    def is_filtered(self) -> bool:
        return self.finish_reason.startswith(_BLOCKED)

    @property
    def is_empty(self) -> bool:
        return not (self.text.strip() or self.refusal or self.is_cut or self.is_filtered)

    @property
    def is_broken(self) -> bool:
        has_ended = self.is_cut or self.is_filtered or _ENDED.fullmatch(self.finish_reason)
        return not has_ended or bool(_dig(self.body, "choices", 0, "error"))

    def label(self, name: str) -> str | None:
        """The returned `model` or `system_fingerprint`."""
        return str(self.body[name]) if self.body.get(name) else None

    def count(self, name: str) -> int | None:
        """`prompt_tokens` or `completion_tokens`. Servers that do not count send zero."""
        count = _dig(self.body, "usage", name)
        return count if isinstance(count, int) and count > 0 else None

    @cached_property
    def _entries(self) -> list[Any]:
        entries = _dig(self.body, "choices", 0, "logprobs", "content")
        return entries if isinstance(entries, list) else []

    def essentials(self, weighed: Scale | None, mask: Callable[[str], str]) -> dict[str, Any]:
        """What `restored` needs beside the text: the tokens too, if a scale is to be weighed."""
        kept = {"finish_reason": self.finish_reason, "refused": bool(self.refusal)}
        spelled = b"".join(map(_bytes_of, self._entries)).decode(errors="replace")
        if weighed is None or mask(spelled) != spelled:
            return kept
        labels = " ".join([*weighed.values, "true", "false"]).casefold()
        entries, follows_label = [], False
        for entry in self._entries:
            word = _bytes_of(entry).decode(errors="replace").strip(_MARKUP).casefold()
            may_be_label = bool(word) and (word in labels or not word.isalpha())
            # A long reply's candidates would take a megabyte, and only a label's are ever read.
            is_needed = may_be_label or follows_label
            entries.append(entry if is_needed else {"bytes": list(_bytes_of(entry))})
            follows_label = may_be_label
        return kept | {"entries": entries}

    @classmethod
    def restored(cls, text: str, kept: Mapping[str, Any]) -> "Completion":
        message = {"refusal" if kept.get("refused") else "content": text}
        logprobs = {"content": kept.get("entries")}
        ending = kept.get("finish_reason")
        return cls(
            {"choices": [{"message": message, "finish_reason": ending, "logprobs": logprobs}]}
        )

    def candidates_sent(self) -> int:
        return max((len(_dig(entry, "top_logprobs") or ()) for entry in self._entries), default=0)

    def tokens_at(self, span: tuple[int, int]) -> tuple[list[Token], Token | None] | None:
        """The tokens that spell `span` of the text, and the one after; None if they are unknown."""
        pieces = [_bytes_of(entry) for entry in self._entries]
        start = _locate(b"".join(pieces), self.text, span)
        if start is None:
            return None
        end = start + len(_encoded(self.text[slice(*span)]))
        inside, position = [], 0
        following = None
        for entry, piece in zip(self._entries, pieces, strict=True):
            if position >= end:
                following = _token(entry)
                break
            position += len(piece)
            if position > start:
                inside.append(_token(entry))
        known = [token for token in inside if token is not None]
        return (known, following) if known and len(known) == len(inside) else None


def read_text(
    completion: Completion, reader: ReplyReader, quoted: Sequence[str], *, verdict_first: bool
) -> Reading:
    """What the reply says. With `verdict_first`, a reply may be cut off after its verdict."""
    if completion.is_filtered:
        return Reading(None, Failure.FILTERED, None)
    if completion.refusal:
        return Reading(None, Failure.REFUSED, None)
    if completion.is_empty or completion.is_broken:  # as an earlier release may have stored
        return Reading(None, Failure.ERROR, None)
    if completion.is_cut:
        scale = reader.scale
        assert scale is not None
        opening = opening_verdict(completion.text, scale, quoted) if verdict_first else None
        if opening and set(later_scores(completion.text, opening, scale)) <= {opening.score}:
            return opening
        return Reading(None, Failure.CUT_OFF, None)
    return reader.parse(completion.text, quoted)


def opening_verdict(text: str, scale: Scale, quoted: Sequence[str] = ()) -> Reading | None:
    """The bare verdict that an unfinished text opens with, if more text could not change it."""
    head = text.strip()[:80].partition("\n")[0]
    offset = len(text) - len(text.lstrip())
    if re.match(r"\W*1[.)] ", head) or ":" in head[:20]:
        return None  # the first item of a list, or one criterion of several
    reading = read_reply(head.partition(":")[0], scale, quoted=quoted)
    if reading.span is None or reading.failure or head[: reading.span[0]].strip(_MARKUP):
        return None
    start, end = reading.span[0] + offset, reading.span[1] + offset
    if scale.kind == "decimal" and text[end:] in ("", ".", ","):
        return None
    if _longer_labels(text[start:], scale):
        return None  # "1" may be the start of "10"
    return Reading(reading.score, None, (start, end))


def later_scores(text: str, opening: Reading, scale: Scale) -> list[float | None]:
    """The score of all that could be a verdict after the one that `text` opens with."""
    return stated_scores(text[opening.span[1] :], scale) if opening.span else []


def is_comparison(verdict: str, scale: Scale) -> bool:
    """Whether the verdict is like "A>B", whose "A" could also have begun "A=B" or "A<B"."""
    signed = re.search(r"\w[* ]*[<>=]+[* ]*\w", verdict)
    return scale.kind == "pair" and bool(signed) and not scale.label_of(verdict.strip(_MARKUP))


def labels_begin_alike(scale: Scale, *, whole_numbers: bool) -> bool:
    """Whether one token could start two labels, as "1" starts 1 and 10.

    An endpoint shows what follows only for the token that it wrote, so it cannot tell how such
    a candidate would have gone on. `whole_numbers` says that this model writes 10 as one token.
    """
    starts = [
        label if whole_numbers and label.isdecimal() else label[: 2 if label[0].isalpha() else 1]
        for label in map(str.casefold, scale.values)
    ]
    if len(set(starts)) < len(starts):
        return True
    words = [label.casefold() for label in scale.values if label[0].isalpha()]
    return any(a.startswith(b) or b.startswith(a) for a, b in combinations(words, 2))


def label_masses(
    completion: Completion, reading: Reading, scale: Scale, *, whole_numbers: bool
) -> dict[str, float]:
    """Each label's probability, from the branches that leave the written verdict's path.

    It is empty if the verdict has no token of its own to weigh. On 1-10, with "1" then "0" written:

        start ─ "1" 0.6 ─ "0" 0.5   P(10) = 0.6 × 0.5
              │         └ end 0.5   P(1)  = 0.6 × 0.5
              └ "9" 0.4             P(9)  = 0.4
    """
    found = completion.tokens_at(reading.span) if reading.span and not reading.failure else None
    if found is None:
        return {}
    tokens, following = found
    if is_comparison("".join(token.text for token in tokens), scale):
        return {}
    masses: dict[str, float] = defaultdict(float)
    written, reach = "", 1.0
    for token in tokens:
        for other, probability in token.others:
            # After a first token, anything that does not go on with the label ends it.
            ends = written and not _goes_on(written, other, scale)
            text = f"{written}." if ends else written + other
            if label := _label_begun(text, scale, whole_numbers):
                masses[label] += reach * probability
        written, reach = written + token.text, reach * token.probability
    stays = 1.0
    if following is not None and _longer_labels(written.lstrip(_MARKUP), scale):
        for other, probability in following.others:
            if _goes_on(written, other, scale):
                stays -= probability
                if label := _label_begun(written + other, scale, whole_numbers):
                    masses[label] += reach * probability
    written_label = next(label for label, score in scale.values.items() if score == reading.score)
    masses[written_label] += reach * max(stays, 0.0)
    return masses


def _longer_labels(text: str, scale: Scale) -> list[str]:
    begun = text.casefold()
    return [x for x in scale.values if len(x) > len(begun) and x.casefold().startswith(begun)]


def _goes_on(written: str, token: str, scale: Scale) -> bool:
    text = (written + token).lstrip(_MARKUP)
    return token[:1].isalnum() or bool(
        token.strip(_MARKUP)
        and (scale.label_of(text.rstrip(_MARKUP)) or _longer_labels(text, scale))
    )


@lru_cache(maxsize=4096)  # the same few candidates come back in every reply
def _label_begun(text: str, scale: Scale, whole_numbers: bool) -> str | None:
    """The one label that `text` spells or starts. None if there is none, or more than one."""
    begun = text.lstrip(_MARKUP.replace(".", ""))
    word = begun.rstrip(_MARKUP)
    if word in ("true", "false") and (label := truth_label(word == "true", scale)):
        return label
    exact = scale.label_of(word)
    if word != begun or (whole_numbers and word.isdecimal()):
        return exact
    longer = _longer_labels(word, scale)
    if exact:
        return None if longer else exact
    is_a_word = word.casefold() in ("", "a", "i")
    return longer[0] if len(longer) == 1 and not is_a_word else None


def _dig(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (KeyError, IndexError, TypeError):
        return None
    return value


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _bytes_of(entry: Any) -> bytes:
    """A token's bytes. Its text will not do, because a token may end inside a character."""
    raw = _dig(entry, "bytes")
    piece = bytes(raw) if isinstance(raw, list) else _encoded(str(_dig(entry, "token") or ""))
    if piece.startswith(("▁".encode(), "Ġ".encode(), "Ċ".encode())):
        return _encoded(piece.decode(errors="replace").translate(_SPACE_MARKS))
    return piece


def _locate(spelled: bytes, text: str, span: tuple[int, int]) -> int | None:
    """Where `span` starts in the tokens, which may also hold reasoning that the text leaves out."""
    start, end = span
    for before in (text[:start].lstrip(), text[max(0, start - 12) : start].lstrip()):
        found = spelled.rfind(_encoded(before + text[start:].rstrip()))
        if found >= 0:
            return found + len(_encoded(before))
    if spelled.startswith(_encoded(text[:end])) and _encoded(text).startswith(spelled):
        return len(_encoded(text[:start]))  # the server reports only the first tokens
    return None


def _probability(entry: Any) -> float:
    logprob = _dig(entry, "logprob")
    if not isinstance(logprob, int | float) or not logprob > _NO_MEASUREMENT:
        return 0.0
    return math.exp(min(logprob, 1.0))


def _token(entry: Any) -> Token | None:
    """None if the entry lists no candidates, or numbers that cannot be probabilities."""
    text = _bytes_of(entry).decode(errors="replace")
    others = [
        (_bytes_of(other).decode(errors="replace"), _probability(other))
        for other in _dig(entry, "top_logprobs") or ()
    ]
    if not others or sum(probability for _, probability in others) > 1.05:
        return None
    # Two tokens can have the same text, and a sampled token need not be among the candidates.
    same = [probability for other, probability in others if other == text]
    others = [(other, probability) for other, probability in others if other != text]
    return Token(text, sum(same) if same else _probability(entry), others)
