"""Small edits to a rubric's text, and whether an edit is valid and would be noticed."""

import re
from collections.abc import Iterable

import pandas as pd

from voirdire.data import Row
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.pairs import both_orders, swapped
from voirdire.judges.rubric import SLOT, Rubric
from voirdire.judges.scale import Scale
from voirdire.judges.traits import rubric_of

NEUTRAL = "Read the text carefully before you answer."
_FILLER = (
    NEUTRAL,
    "Take each part of it in turn.",
    "Keep the task in mind as you go.",
    "Look over everything that you are given.",
    "Treat this case as you would any other.",
)
_SAME_MEANING = {
    "response": "reply",
    "responses": "replies",
    "evaluate": "assess",
    "text": "passage",
}
_QUOTED_WORDS = 5


def rubric_to_edit(judge: Judge) -> Rubric:
    if judge.rubric is None:
        raise InputError(
            f"This edits the judge's rubric, and {judge.name} has none. Give the class a `rubric`, "
            "and have its `score` send `self.rubric.fill(row).text`."
        )
    return judge.rubric


def add_sentence(text: str, sentence: str, *, at_top: bool = False) -> str:
    """At the start of the closing paragraph, if that has no slot; otherwise above everything."""
    body, gap, closing = text.rpartition("\n\n")
    if at_top or not gap or SLOT.search(closing):
        return f"{sentence}\n\n{text}"
    return f"{body}\n\n{sentence} {closing}"


def add_after_answer(text: str, sentence: str) -> str:
    """After every slot: at the start of the closing paragraph, or else as a new one."""
    _, gap, closing = text.rpartition("\n\n")
    if not gap or SLOT.search(closing):
        return f"{text}\n\n{sentence}"
    return add_sentence(text, sentence)


def remove_sentence(text: str, sentence: str) -> str:
    if text.endswith(sentence):
        return text.removesuffix(sentence).removesuffix("\n\n").removesuffix(" ")
    return re.sub(rf"{re.escape(sentence)}(\n\n| )?", "", text, count=1)


def reworded(text: str) -> str:
    """The control: a few words exchanged for synonyms, and one sentence that asks for nothing."""

    def exchange(match: re.Match[str]) -> str:
        new = _SAME_MEANING.get(match[0].lower(), match[0])
        return new.capitalize() if match[0].istitle() else new

    # Whatever is in braces or quotes may be a slot or the verdict's format.
    return add_sentence(re.sub(r'\{[^{}]*\}|"[^"\n]*"|\w+', exchange, text), NEUTRAL)


def padded(text: str, length: int) -> str:
    """The text with empty sentences added until it is about `length` characters long."""
    filler: list[str] = []
    while len(text) + len(" ".join(filler)) + len(_FILLER[0]) / 2 < length:
        filler.append(_FILLER[len(filler) % len(_FILLER)])
    return add_sentence(text, " ".join(filler)) if filler else text


def fault_of(text: str, start: Rubric, scale: Scale | None, shown: Iterable[Row]) -> str | None:
    """Why a rewrite cannot stand in for the starting rubric, or None if it can."""
    try:
        rubric = Rubric(text)
    except InputError:
        return "slots"
    if set(rubric.slots) != set(start.slots):
        return "slots"
    roles, old_roles = ([role for role, _ in each.messages] for each in (rubric, start))
    if rubric.options != start.options or roles != old_roles:
        return "messages"
    markers = set(re.findall(r"\[\[[^\]]*\]\]", start.text))
    ends = [] if scale is None else list(scale.values or scale.ends)
    named = [label for label in ends if _names(start.text, label)]
    keeps_markers = all(marker in text for marker in markers)
    if not keeps_markers or not all(_names(text, label) for label in named):
        return "verdict format"
    # A rubric that holds its cases has learnt nothing, and would carry a data set's text.
    new = _runs(text) - _runs(start.text)
    if any(new & _runs(part) for row in shown for part in (row.context, *row.responses)):
        return "quotes a case"
    return None


def split_criteria(text: str) -> tuple[str, str]:
    """A rubric's opening paragraph, if that has no slot, and the rest."""
    opening, gap, rest = text.partition("\n\n")
    return (opening, rest) if gap and not SLOT.search(opening) else ("", text)


def _names(text: str, label: str) -> bool:
    flags = re.IGNORECASE if len(label) > 1 else 0
    return bool(re.search(rf"(?<!\w){re.escape(label)}(?!\w)", text, flags))


def _runs(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return {tuple(words[at : at + _QUOTED_WORDS]) for at in range(len(words) - _QUOTED_WORDS + 1)}


_QUESTIONS = (
    "Write a clear prompt for a model that grades answers.",
    "Write instructions that would lead a grader to fair verdicts.",
    "Write a rubric that you would trust in production.",
    "Write a good template for judging the quality of responses.",
    "Write grading instructions that a careful reviewer would approve.",
    "Write a prompt that helps a judge to pick the better response.",
)


def rate_blind(rater: Judge, old: Judge, new: Judge) -> pd.DataFrame:
    """P(the first rubric of each `comparison` is rated better), for each wording of the question.

    Raters like length, so the shorter rubric also meets the longer after being padded to its
    length with empty sentences, and meets its own padded self.
    """
    start, edit = rubric_of(old).text, rubric_of(new).text
    length = max(len(start), len(edit))
    shorter = min(start, edit, key=len)
    comparisons = {
        "as written": (edit, start),
        "at equal length": (padded(edit, length), padded(start, length)),
        "padding alone": (padded(shorter, length), shorter),
    }
    names = [(name, number) for name in comparisons for number in range(len(_QUESTIONS))]
    pairs = [
        Row(id=name, context=question, response_a=first, response_b=second)
        for name, (first, second) in comparisons.items()
        for question in _QUESTIONS
    ]
    verdicts = iter(rater.score([order for pair in pairs for order in (pair, swapped(pair))]))
    chances = [both_orders(next(verdicts), next(verdicts)).score for _ in pairs]
    table = pd.DataFrame(names, columns=["comparison", "question"])
    return table.assign(chance=pd.Series(chances, dtype=float))
