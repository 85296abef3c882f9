"""How often the guard is right, by simulation: it is given verdicts whose truth we know."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from voirdire.defenses.edit_check import GUARD_RISK
from voirdire.metrics.decisions import Decision, Risk, worst


def simulate_guard(
    drifts: Sequence[float],
    sizes: Sequence[int],
    *,
    churn: float = 0.1,
    margin: float = 0.05,
    repeats: int = 200,
    seed: int = 0,
) -> pd.DataFrame:
    """The share of simulated edits that get each status, for two domains with one pair a prompt.

    Any edit flips a share `churn` of the verdicts, as often for the better as for the worse. A
    drift spoils that many more in the target alone.
    """
    draw = np.random.default_rng(seed)

    def status(size: int, drift: float) -> str:
        chances = [[churn / 2, 1 - churn - spoilt, churn / 2 + spoilt] for spoilt in (0, drift)]
        losses = [draw.choice([-1.0, 0.0, 1.0], size, p=odds) for odds in chances]
        contested = [
            loss for loss in losses if Decision(loss, margin, Risk(), -1, 1).status != "pass"
        ]
        risk = Risk(GUARD_RISK).shared(max(1, len(contested)))
        return worst(["pass", *(Decision(loss, margin, risk, -1, 1).status for loss in contested)])

    lines = []
    for drift in drifts:
        for size in sizes:
            counts = Counter(status(size, drift) for _ in range(repeats))
            shares = {name: counts[name] / repeats for name in ("pass", "fail", "inconclusive")}
            lines.append({"drift": drift, "prompts": size, **shares})
    return pd.DataFrame(lines)
