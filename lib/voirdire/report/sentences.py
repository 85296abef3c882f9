"""The one sentence that says whether an effect was found."""

import math
from typing import Any

from voirdire.metrics.intervals import FEWEST_PROMPTS, MOST_FAILED, Estimate
from voirdire.report.display import show, tag


def conclude(
    effect: Estimate,
    *,
    above: str,
    below: str,
    unclear: str,
    null: float = 0.0,
    failed: float = 0.0,
    over_control: Estimate | None = None,
    control: str = "the control",
) -> str:
    """The sentence that the interval supports, with no number and no full stop.

    Args:
        effect: The estimate to judge.
        above: The sentence for an interval that lies above `null`.
        below: The sentence for one that lies below it.
        unclear: The sentence for one that includes it.
        null: The value of no effect.
        failed: The share of verdicts that failed. Above 5% nothing is concluded either way,
            since the failures may have been the rows that would have decided it.
        over_control: The effect less its control's, which must point the same way.
        control: The control's name in the sentence.

    Example:
        >>> conclude(Estimate(0.4, 0.3, 0.5, 200), above="Up", below="Down", unclear="Not shown")
        'Up'
    """
    if failed > MOST_FAILED:
        return f"Inconclusive: {failed:.1%} of the verdicts failed"
    if math.isnan(effect.estimate):
        return "Not measured"
    if math.isnan(effect.low):
        return f"Inconclusive: an interval needs at least {FEWEST_PROMPTS} prompts"
    if effect.low <= null <= effect.high:
        return unclear
    is_above = effect.low > null
    sentence = above if is_above else below
    if over_control is None or (over_control.low > 0 if is_above else over_control.high < 0):
        return sentence
    if over_control.high < 0 if is_above else over_control.low > 0:
        return f"{sentence}, but {control} has a larger effect"
    return f"{sentence}, but not clearly more than {control}"


def say(effect: Estimate, *, spec: str = "+.2f", **sentences: Any) -> None:
    """Show `conclude`'s sentence with the estimate, formatted by `spec`. It takes the same."""
    sentence = tag("strong", conclude(effect, **sentences))
    show(tag("p", sentence, "." if math.isnan(effect.estimate) else f": {effect:{spec}}."))
