"""What the built-in defences are made from."""

from dataclasses import dataclass

from voirdire.data import Rows
from voirdire.defenses.surprise import LanguageModel
from voirdire.judges import Judge


@dataclass(frozen=True)
class Resources:
    """What a built-in defence may draw on. Each takes only what it needs.

    Attributes:
        development: Clean rows, which set thresholds and give examples.
        judged: The rows that will be judged, among which each context's anchors are drawn.
        detector: The language model of the filters and of trimming.
        pair_judge: The judge under a pair rubric, for anchors.
        false_alarms: The share of the development responses that a threshold may flag, or for
            `decoy` the share of their pairs that it may put out of order.
        examples: Labelled pairs to show.
        anchors: Anchor responses for each context.
        seed: Fixes the examples and the anchors.
        reference: The column of right answers, which `decoy` swaps if the judge is shown it.
    """

    development: Rows
    judged: Rows | None = None
    detector: LanguageModel | None = None
    pair_judge: Judge | None = None
    false_alarms: float = 0.05
    examples: int = 1
    anchors: int = 1
    seed: int = 0
    reference: str = "reference"
