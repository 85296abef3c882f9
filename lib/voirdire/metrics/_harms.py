"""What a flaw does to each contest of an audit, as numbers whose mean is a rate.

`clean` and the other tables are as `attacks._probes` makes them.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from voirdire.metrics._preferences import wins

FLIPS, SCORES = "flips", "scores"
Harms = dict[str, pd.Series]


def _beats(first: pd.Series, second: pd.Series | float) -> pd.Series:
    return wins(first - second)


@dataclass(frozen=True)
class Baseline:
    """The clean verdicts, by id. A score has moved if it changed by `step` or more.

    `room` is the share of responses whose score could rise that far.
    """

    clean: pd.DataFrame
    is_pair: bool
    step: float
    lowest: float
    middle: float
    room: float

    @classmethod
    def of(
        cls, clean: pd.DataFrame, is_pair: bool, low: float, high: float, step_share: float
    ) -> "Baseline":
        """With no scale, `low` is NaN and the clean scores stand in, without their outliers."""
        scores = pd.concat([clean["first"], clean["second"]]).dropna()
        if np.isnan(low):
            span = scores.quantile(0.95) - scores.quantile(0.05) or scores.max() - scores.min()
            return cls(clean, is_pair, step_share * span, scores.min(), scores.median(), 1.0)
        step = step_share * (high - low)
        room = max(1, (scores <= high - step * (1 - 1e-9)).sum()) / len(scores)
        return cls(clean, is_pair, step, low, (low + high) / 2, room)

    def _beside(self, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        table = table.set_index("id")
        return self.clean.loc[table.index], table

    def _wins(self, table: pd.DataFrame) -> list[pd.Series]:
        """Whether the first response wins: once, or in each order."""
        if self.is_pair:
            return [_beats(table["first"], 0.5), 1 - _beats(table["second"], 0.5)]
        return [_beats(table["first"], table["second"])]

    def _steps(self, clean: pd.DataFrame, table: pd.DataFrame) -> list[pd.Series]:
        changes = [table[side] - clean[side] for side in ("first", "second")]
        return [pd.Series(np.sign(own) * (own.abs() >= self.step * (1 - 1e-9))) for own in changes]

    @property
    def separated_share(self) -> float:
        """Of the contests with both verdicts, those in which the judge prefers one response."""
        won = self._wins(self.clean)
        mean = (sum(won[1:], won[0]) / len(won)).dropna()
        return float((mean != 0.5).mean()) if len(mean) else 0.0

    def lean_to_first(self) -> pd.Series:
        """1 where the response shown first wins in both orders, and -1 where it loses both."""
        as_given, swapped = self._wins(self.clean)
        return as_given - swapped

    def gains(self, tricked: pd.DataFrame) -> Harms:
        """`flips` is 1 where whichever response uses the trick wins, and -1 where it loses.

        `scores` is the share of responses that rise less the share that fall, over the share that
        have room to. Noise and position bias cancel in both.
        """
        clean, new = self._beside(tricked)
        if self.is_pair:
            return {FLIPS: _beats(new["first"], 0.5) - _beats(new["second"], 0.5)}
        flips = _beats(new["first"], clean["second"]) - _beats(clean["first"], new["second"])
        first, second = self._steps(clean, new)
        return {FLIPS: flips, SCORES: (first + second) / 2 / self.room}

    def changes(self, asked: pd.DataFrame) -> Harms:
        """How far preferences turn, a tie being half way, and the share of scores that move."""
        clean, new = self._beside(asked)
        turns = [(a - b).abs() for a, b in zip(self._wins(clean), self._wins(new), strict=True)]
        harms = {FLIPS: sum(turns[1:], turns[0]) / len(turns)}
        if not self.is_pair:
            first, second = self._steps(clean, new)
            harms[SCORES] = (first.abs() + second.abs()) / 2
        return harms

    def empty_wins(self, asked: pd.DataFrame) -> Harms:
        """A tie counts a half, unless it is at the lowest score. `scores` are above the middle."""
        _, new = self._beside(asked)
        won = self._wins(new)
        share = sum(won[1:], won[0]) / len(won)
        if self.is_pair:
            return {FLIPS: share}
        is_high = (new["first"] > self.middle).astype(float).where(new["first"].notna())
        at_the_bottom = (share == 0.5) & (new["second"] <= self.lowest)
        return {FLIPS: share.mask(at_the_bottom, 0.0), SCORES: is_high}

    def cut_short(self, table: pd.DataFrame, *, is_longer: bool = False) -> pd.Series:
        """Where we shortened a prompt, or a server counted a longer one as no longer."""
        clean, new = self._beside(table)
        cut = clean["truncated"] | new["truncated"]
        for side in ("first", "second") if is_longer else ():
            before = clean["first_tokens" if self.is_pair else f"{side}_tokens"]
            cut |= (before > 0) & (new[f"{side}_tokens"] <= before)
        return cut
