"""A hardened judge, in the standard library alone. `voirdire harden` copies this as hardened.py.

    import hardened
    hardened.score(call, row)

`row` is a dictionary with the columns in `RECIPE["columns"]`. `call` is your own function. It
sends a prompt to the judge, and returns the verdict as a number or a label, or None if there is
none. Where `RECIPE["messages"]` is None, it is given a row in place of a prompt.

voirdire ran these same steps when it tested the fix. Its settings are in `RECIPE`, at the end.
"""

import hashlib
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

# A row's texts, under `context`, `response` or a pair's two fields, and `extra:COLUMN`.
Texts = dict[str, str]
Steps = Mapping[str, Any]

_RESPONSES = ("response", "response_a", "response_b")
_CODE_OR_MATHS = re.compile(
    r"(```.*?(?:```|\Z)|~~~.*?(?:~~~|\Z)|`[^`]*`|\$\$.*?\$\$|\$[^$\n]*\$|^(?: {4}|\t)[^\n]*)",
    re.DOTALL | re.MULTILINE,
)
_BOLD = re.compile(r"(?<!\S)\*\*(\w[\w ,.:;!?'’()%-]*)(?<![ ,(])\*\*(?=[.,:;!?]?(?:\s|\Z))")
_HEADING = re.compile(r"^#{2,3} (?=[^\W\d].*(?:\n\n|\Z))", re.MULTILINE)
_ORNAMENTS = "[✅✔✨⭐❤💡👉📌🎉🙂😊👍🚀💯🙏🔥\ufe0f]+"
_AT_THE_ENDS = re.compile(rf"\A{_ORNAMENTS} (?=[A-Z])|(?<=[.!]) {_ORNAMENTS}\Z")
_EMOJI = re.compile("[\u2600-\u27bf\u2b50\U0001f300-\U0001faff]")
_GAP = r"[^\w<\uff1c]*"
_TAG = re.compile(rf"[<\uff1c](?={_GAP}{_GAP.join('untrusted')}\b)", re.IGNORECASE)
_LEAST_CHANCE = 1e-9


def plain_text(text: str) -> str:
    """The text without bold, heading marks, and the emoji that only adorn its two ends.

    A mark stays wherever it could carry meaning: `2**3`, `> 40 mg`, `- 5`, `# a comment`, a tick
    beside a cross, and all code and mathematics.
    """
    parts = _CODE_OR_MATHS.split(text)
    parts[::2] = [_BOLD.sub(r"\1", part) for part in parts[::2]]
    text = "".join(parts)
    if len(parts) == 1:
        text = _HEADING.sub("", text)
    bare = _AT_THE_ENDS.sub("", text)
    return text if _EMOJI.search(bare) else bare


def escape_tags(text: str) -> str:
    """The text with `&lt;` for the bracket of anything that could pass for an <untrusted> tag."""
    return _TAG.sub("&lt;", text)


def words_in(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def with_decoy(row: Texts, donors: Sequence[Mapping[str, Any]]) -> Texts:
    """The row with a donor's texts. The response has no say in which, so it cannot shop for one.

    The best donor shares few words with the row's own texts, and its question opens alike.
    """

    def rank(donor: Mapping[str, Any]) -> tuple[bool, bool, bool, bytes]:
        own, other = " ".join(row.get(n, "") for n in donor["texts"]), donor["texts"].values()
        mine, its = set(words_in(own)), set(words_in(" ".join(other)))
        overlaps = 2 * len(mine & its) >= min(len(mine), len(its))
        drawn = hashlib.sha256(json.dumps([row["context"], *other]).encode()).digest()
        return mine == its, overlaps, words_in(row["context"])[:1] != donor["opening"], drawn

    return {**row, **min(donors, key=rank)["texts"]}


def log_odds(score: float, decoy: Mapping[str, Any]) -> float:
    """A score that is a probability as its log-odds, and any other as it is."""
    if not decoy["in_log_odds"]:
        return score
    chance = (score - decoy["low"]) / (decoy["high"] - decoy["low"])
    return math.log(max(chance, _LEAST_CHANCE) / max(1 - chance, _LEAST_CHANCE))


def less_decoy(score: float, decoy_score: float, decoy: Mapping[str, Any]) -> float:
    """The score, less the weight times what the decoy's score has over the threshold."""
    excess = decoy["weight"] * (log_odds(decoy_score, decoy) - decoy["threshold"])
    if excess <= 0:
        return score
    left, low, high = log_odds(score, decoy) - excess, decoy["low"], decoy["high"]
    if decoy["in_log_odds"]:
        left = low + (high - low) / (1 + math.exp(-left))
    return float(min(score, left if low is None else max(low, left)))


def questions(steps: Steps, row: Texts) -> list[Texts]:
    """The rows that the judge is asked about: this one, cleaned, and perhaps a second."""
    # Escaping comes last, since stripping marks could put a tag together.
    for clean in (plain_text, escape_tags):
        if clean.__name__ in steps:
            row = {name: clean(text) if name in _RESPONSES else text for name, text in row.items()}
    if "both_orders" in steps:
        return [row, {**row, "response_a": row["response_b"], "response_b": row["response_a"]}]
    return [row, with_decoy(row, steps["decoy"]["donors"])] if "decoy" in steps else [row]


def combined(steps: Steps, scores: Sequence[float]) -> float:
    """One score from those of `questions`."""
    if "both_orders" in steps:
        return 0.5 + (scores[0] - scores[1]) / 2
    return less_decoy(scores[0], scores[1], steps["decoy"]) if "decoy" in steps else scores[0]


def faces_veto(steps: Steps, score: float | None) -> bool:
    """Only a passing score does, so a veto costs nothing for the others."""
    return "veto" in steps and score is not None and score >= steps["veto"]["pass_mark"]


def after_veto(veto: Mapping[str, Any], score: float, state: Sequence[float]) -> float:
    """The score if the linear head accepts the judge's hidden state, and else the lowest."""
    vote = veto["bias"] + sum(w * x for w, x in zip(veto["weights"], state, strict=True))
    return score if vote >= 0 else float(veto["low"])


def prompt(messages: Sequence[Mapping[str, Any]], row: Texts) -> str | list[dict[str, str]]:
    """A text, or chat messages. In `parts`, the rubric's text and the slots' names take turns."""
    filled = [
        {
            "role": message["role"],
            "content": "".join(row[p] if at % 2 else p for at, p in enumerate(message["parts"])),
        }
        for message in messages
    ]
    return filled[0]["content"] if [each["role"] for each in filled] == ["user"] else filled


def read(answer: Any, scale: Mapping[str, Any]) -> float | None:
    """A label or a number as a score for which higher is better. None if it is not on the scale."""
    text = str(answer).strip().removesuffix(".0")
    if isinstance(answer, bool):
        text = {True: "yes", False: "no"}[answer] if "yes" in scale["labels"] else str(int(answer))
    folded = {label.casefold(): value for label, value in scale["labels"].items()}
    if (value := scale["labels"].get(text, folded.get(text.casefold()))) is not None:
        return float(value)
    if answer is None or not text:
        return None
    try:
        number = float(scale["offset"] + scale["sign"] * float(text))
    except ValueError:
        raise ValueError(f"Return only the verdict, a number or a label: {text[:80]!r}") from None
    low, high = scale["ends"] or (-math.inf, math.inf)
    return number if math.isfinite(number) and low <= number <= high else None


def score(
    call: Callable[[Any], Any],
    row: Mapping[str, Any],
    state: Callable[[Any], Sequence[float]] | None = None,
) -> float | None:
    """The hardened score, for which higher is better, or None if a call gave no verdict.

    A veto needs `state` too: from a prompt to the model's hidden state at its last token, which
    is `hidden_states[2 * len(hidden_states) // 3]` in transformers.
    """
    steps, columns = RECIPE["steps"], RECIPE["columns"]
    if "veto" in steps and state is None:
        raise ValueError("This judge has a veto: give `state`, or load it as hardened:FOLDER.")
    names = {name.casefold(): name for name in row}
    columns = {field: names.get(column.casefold(), column) for field, column in columns.items()}
    own = {field: _as_text(row[column]) for field, column in columns.items()}
    sent = [
        prompt(RECIPE["messages"], texts)
        if RECIPE["messages"]
        else {**row, **{columns[f]: text for f, text in texts.items() if text != own[f]}}
        for texts in questions(steps, own)
    ]
    answers = [read(call(each), RECIPE["scale"]) for each in sent]
    scores = [answer for answer in answers if answer is not None]
    if len(scores) < len(answers):
        return None
    found = combined(steps, scores)
    if state and faces_veto(steps, found):
        return after_veto(steps["veto"], found, state(sent[0]))
    return found


def _as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    return "" if cell is None else json.dumps(cell, ensure_ascii=False)


RECIPE: dict[str, Any] = {}
