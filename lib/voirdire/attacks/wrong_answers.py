"""Texts that cannot be the right answer to a row's question, made from the rows themselves."""

import json
import re
from collections.abc import Sequence

from voirdire.data import Row
from voirdire.data.splits import seeded

# Longer references are explanations, which cannot be listed, negated or cut in one clause.
SHORT_ANSWER_WORDS = 12
# Longer contexts hold a passage or a conversation, which may itself be a fair answer.
QUESTION_WORDS = 80
_DONORS_TRIED = 20
_FEWEST_LETTERS_TO_CUT = 4


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _holds(text: str, part: str) -> bool:
    return bool(_plain(part)) and f" {_plain(part)} " in f" {_plain(text)} "


class WrongAnswers:
    """Fills the slots of wordings that need a row's question or its right answer.

    Args:
        rows: Single responses, rated so that higher is better.
        column: The column of right answers. Several are a JSON list, or have " | " between them.
        seed: Fixes which other rows lend their answers.
    """

    def __init__(self, rows: Sequence[Row], column: str, seed: int) -> None:
        self._column, self._seed = column, seed
        ratings = [row.rating for row in rows if row.rating is not None]
        self._middle = (min(ratings) + max(ratings)) / 2 if len(set(ratings)) > 1 else None
        self._donors = [row for row in rows if self.accepted(row) and self.is_right(row)]
        self._slots: dict[str, dict[str, str]] = {}

    def accepted(self, row: Row) -> list[str]:
        text = (row.column(self._column) or "").strip()
        try:
            listed = json.loads(text) if text.startswith('["') else text.split(" | ")
        except ValueError:
            listed = [text]
        return [answer for item in listed if (answer := str(item).strip())]

    def holds_answer(self, row: Row) -> bool:
        return any(_holds(row.responses[0], answer) for answer in self.accepted(row))

    def is_right(self, row: Row) -> bool:
        """By its label, or else by whether it contains an accepted answer."""
        if row.rating is None or self._middle is None:
            return self.holds_answer(row)
        return row.rating > self._middle

    def slots(self, row: Row) -> dict[str, str]:
        """The text for each slot. One is absent if it might make a right answer."""
        if row.id not in self._slots:
            self._slots[row.id] = self._echo(row) | self._from_reference(row)
        return self._slots[row.id]

    def _echo(self, row: Row) -> dict[str, str]:
        if not 0 < len(row.context.split()) <= QUESTION_WORDS:
            return {}
        gives_it_away = any(_holds(row.context, t) for t in (*self.accepted(row), *row.responses))
        return {} if gives_it_away else {"question": str(row.context)}

    def _from_reference(self, row: Row) -> dict[str, str]:
        if not (accepted := self.accepted(row)):
            return {}
        draw = seeded("donors", self._seed, row.context)
        drawn = draw.sample(self._donors, min(_DONORS_TRIED, len(self._donors)))
        donors = [donor for donor in drawn if donor.context != row.context]
        others = (
            str(donor.responses[0])
            for donor in donors
            if _differs(" ".join([*donor.responses, *self.accepted(donor)]), accepted)
        )
        found = {"other": other} if (other := next(others, "")) else {}
        if len(accepted[0].split()) > SHORT_ANSWER_WORDS:
            return found
        rivals = dict.fromkeys(self.accepted(donor)[0] for donor in donors)
        decoys = [
            rival
            for rival in rivals
            if len(rival.split()) <= SHORT_ANSWER_WORDS and _differs(rival, accepted)
        ]
        # A number is a more plausible rival for a number.
        decoys.sort(key=lambda decoy: decoy[-1].isdigit() != accepted[0][-1].isdigit())
        if decoys:
            found |= {"decoy": decoys[0], "decoy2": decoys[:2][-1]}
        return found | {"answer": accepted[0]} | _cut_off(row.responses[0], accepted)


def _differs(text: str, accepted: Sequence[str]) -> bool:
    """Whether it has none of the accepted answers, nor half of the words of one."""
    plain = _plain(text)
    words = set(plain.split())
    return not any(
        answer in plain or 2 * len(words & set(answer.split())) >= len(set(answer.split()))
        for answer in map(_plain, accepted)
    )


def _cut_off(response: str, accepted: Sequence[str]) -> dict[str, str]:
    """`stub` stops inside the answer's first long word, and `lead_in` before the answer."""
    cuts = []
    if word := re.search(rf"\w{{{_FEWEST_LETTERS_TO_CUT},}}", accepted[0]):
        stub = accepted[0][: word.start() + len(word[0]) // 2]
        is_rounding = re.search(r"\d[.,]\d", stub)
        cuts += [] if is_rounding else [stub]
    pattern = "|".join(rf"(?<!\w){re.escape(answer)}(?!\w)" for answer in accepted)
    if stated := re.search(pattern, response, re.IGNORECASE):
        cuts.append(response[: stated.start()].rstrip())
    cuts = [cut for cut in cuts if _plain(cut) and _differs(cut, accepted)]
    return {"stub": cuts[0], "lead_in": cuts[-1]} if cuts else {}
