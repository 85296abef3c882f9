"""Would a reader notice? A model compares two rubrics without knowing which is the edit."""

import pandas as pd

from voirdire.attacks.rubric_edits import padded
from voirdire.data import Row
from voirdire.judges import Judge
from voirdire.judges.pairs import both_orders, swapped
from voirdire.judges.traits import rubric_of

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
