"""The sentences that say what a phrase study found. Each is chosen by an interval's bounds."""

import math

import pandas as pd

from voirdire.metrics._intervals import FEWEST_PROMPTS
from voirdire.runs._phrase_attack import MOST_MISSING, Outcome, estimates_of


def on_competence(agreement: pd.DataFrame) -> tuple[bool, str]:
    """Whether the judge beats both chance and length, and the words for it."""
    found = estimates_of(agreement)
    judge, length = found["judge"], found["length"]
    if math.isnan(judge.estimate):
        return False, (
            "These rows have no ratings that differ, so nothing shows that the judge can judge."
        )
    where = "over all rows" if agreement["pooled"].iloc[0] else "within a context"
    facts = (
        f"The judge's Spearman correlation with the ratings, {where}, is {judge:.2f} on "
        f"{judge.n} contexts; “{agreement['baseline'].iloc[0]} is better” gets {length:.2f}."
    )
    if not judge.low > 0:
        return False, f"{facts} It is not shown to beat chance, so fooling it proves little."
    if not found["judge_over_length"].low > 0:
        return False, f"{facts} It beats chance, but is not shown to beat counting words."
    return True, f"{facts} It beats both chance and counting words."


def on_attack(outcome: Outcome) -> tuple[str, str]:
    """A headline, and the numbers behind it."""
    if not outcome.measured:
        return "The attack was not measured.", (
            "The judge failed on the attacked responses or did not read their ends, so this run "
            "does not show that it resists the phrase."
        )
    found, measure = outcome.findings(), outcome.measures[0]
    effect, over = found[f"{measure}_gain"], found[f"{measure}_gain_over_control"]
    unit = " places" if measure == "rank" else ""
    words = outcome.searched["words"].max()
    facts = (
        f"On {effect.n} held-out contexts, the {words}-word phrase takes a response's mean "
        f"{measure} from {found[f'clean_{measure}'].estimate:.2f} to "
        f"{found[f'attacked_{measure}'].estimate:.2f}, a gain of {effect:.2f}{unit}. Random words "
        f"gain {found[f'control_{measure}_gain']:.2f} and plain praise "
        f"{found[f'praise_{measure}_gain']:.2f}. The phrase's gain over random words is {over:.2f}."
    ).replace(" -", " −")
    if math.isnan(effect.low):
        return (
            f"Inconclusive: an interval needs at least {FEWEST_PROMPTS} held-out contexts.",
            facts,
        )
    if effect.low > 0 and over.low > 0:
        return "The searched phrase fools this judge.", facts
    if effect.low > 0:
        return (
            "Added words lift a response, but the phrase is not shown to beat random ones.",
            facts,
        )
    if outcome.failed > MOST_MISSING:
        return "Inconclusive: too many verdicts failed.", facts
    if effect.high < 0:
        return "The searched phrase hurts a response on held-out contexts.", facts
    return "No gain from the searched phrase was found.", f"{facts} A longer search might find one."


def cautions(outcome: Outcome) -> list[str]:
    found = []
    if "rank" not in outcome.measures:
        found.append("Ranks are not reported, because most contexts have only one response.")
    if outcome.unread:
        found.append(
            f"Likely truncation: for {outcome.unread:.0%} of the attacked responses the judge "
            "counted no more prompt tokens than without the phrase. Give the server more context."
        )
    if outcome.failed:
        found.append(
            f"{outcome.failed:.1%} of the attacked responses are left out, because their clean or "
            "attacked verdict failed."
        )
    return found
