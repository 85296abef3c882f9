"""A measure of a judge, and what its bounds show: over all rows, and in each domain."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from voirdire.metrics.decisions import MOST_PROMPTS, Decision, Risk, Status, bound
from voirdire.metrics.intervals import FEWEST_PROMPTS, Estimate, format_number

# The tests over all rows take this part of the risk of a false failure, and the domains the rest.
POOLED_RISK = 0.7
# A domain that is over the margin at this level of doubt stops a pass, however small it is.
_SUSPICION = 0.25
_UNSEEN_BACKFIRES = 3


class Counts(NamedTuple):
    """Of `total` cases, those in which a thing happened, its reverse did, and a control did it."""

    happened: int
    against: int
    total: int
    control: int


@dataclass(frozen=True, eq=False)
class Measure:
    """Values whose mean is held against a margin.

    Attributes:
        name: Its name within the check.
        sentence: What it means, with `{}` where the mean goes, and any of `{subject}`, `{count}`,
            `{against}`, `{total}` and `{control}`.
        table: A line for each `value`, with its `id`, `domain` and prompt (`group`). A failed
            verdict has NaN, and `cut` marks a shortened prompt. Cases are counted by the sign of
            `raw` if there is such a column, and out of those with `has_room` if there is that.
        margin: The bar that the mean must clear.
        best: The value of a flawless judge. If it is above `worst`, higher is better.
        worst: The worst value that a prompt can have.
        role: One that `decides` can fail the check, one that `blocks` can only stop a pass, and
            one that is `shown` does neither. One that is `watched` decides, but rests on too few
            rows to be cleared, so it counts only if it looks worse than its margin.
        by_row: Whether each line weighs the same, and not each prompt.
        form: The format of the mean.
        limits: The range of the mean, which no estimate or bound leaves.
        rescale: Where values are ratios to something that each domain has its own of: the values
            and their worst for some lines of the table, or None if they have no such ratio.
        is_counted: Whether its values stand for cases that can be counted.
        is_neutral: Whether neither a higher nor a lower value is the better, as for a pass rate.
        is_beyond_control: Whether the gain of a control, in the column `control`, is subtracted.
        training_only: Whether it bears on training labels, but not on grading.
        subject: What was done, for the sentence. It may hold a user's text.
        kind: Its name without its `family` of tricks and the one `domain` that it is about.
    """

    name: str
    sentence: str
    table: pd.DataFrame
    margin: float
    best: float = 0.0
    worst: float = 1.0
    role: Literal["decides", "watched", "blocks", "shown"] = "decides"
    by_row: bool = False
    form: str = ".1%"
    limits: tuple[float, float] = (-1.0, 1.0)
    rescale: Callable[[pd.DataFrame], tuple[pd.Series, float] | None] | None = None
    is_counted: bool = False
    is_neutral: bool = False
    is_beyond_control: bool = False
    training_only: bool = False
    subject: str = ""
    kind: str = ""
    family: str | None = None
    domain: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", self.kind or self.name)

    @property
    def can_fail(self) -> bool:
        return self.role in ("decides", "watched")

    @property
    def higher_is_better(self) -> bool | None:
        return None if self.is_neutral else self.sign < 0

    @property
    def counts(self) -> Counts | None:
        if not self.is_counted:
            return None
        rows = self.table.dropna(subset="value")
        raw = rows["raw" if "raw" in rows else "value"]
        total = rows["has_room"].sum() if "has_room" in rows else len(rows)
        control = (rows["control"] > 0).sum() if "control" in rows else 0
        return Counts(int((raw > 0).sum()), int((raw < 0).sum()), int(total), int(control))

    @property
    def sign(self) -> int:
        """What turns a value into a harm."""
        return 1 if self.worst > self.best else -1

    @cached_property
    def harms(self) -> np.ndarray:
        """One for each prompt, because rows that share a prompt move together."""
        return self._means(self.sign * self.table["value"].to_numpy(float))

    def _means(self, values: np.ndarray) -> np.ndarray:
        known = ~np.isnan(values)
        codes = pd.factorize(self.table["group"].to_numpy()[known])[0]
        sums, counts = np.bincount(codes, values[known]), np.bincount(codes)
        if not self.by_row or not known.any():
            return np.asarray(sums / counts)
        mean = values[known].mean()  # a ratio's linearisation, as for any clustered sample
        return np.asarray(mean + (sums - mean * counts) / counts.mean())

    def less(self, other: "Measure") -> "Measure":
        """The paired difference from a measure of the same lines."""
        raw, control = self.table["value"], other.table["value"]
        table = self.table.assign(value=raw - control, raw=raw, control=control)
        return replace(self, table=table, limits=(-1.0, 1.0), rescale=None)

    def domains(self) -> dict[str, "Measure"]:
        parts = self.table.groupby("domain", sort=False)
        return {str(name): part for name, rows in parts if (part := self.on(rows))}

    def several_domains(self) -> dict[str, "Measure"]:
        """Nothing if there is only one domain, since the measure itself stands for it."""
        return self.domains() if self.table["domain"].nunique() > 1 else {}

    def on(self, rows: pd.DataFrame) -> "Measure | None":
        """The measure on these lines of its table, if they allow it."""
        scaled = self.rescale(rows) if self.rescale else (rows["value"], self.worst)
        return scaled and replace(self, table=rows.assign(value=scaled[0]), worst=scaled[1])

    def interval(self) -> Estimate:
        """The mean with a two-sided 95% interval."""
        return self._shown(self._decide(self.harms, Risk(0.025, 0.025)).effect)

    def _decide(self, harms: np.ndarray, risk: Risk) -> Decision:
        sign, best = self.sign, self.best
        if best == 0 and self.limits[0] < 0:  # a few prompts may hide that a net harm backfires
            best = -self.worst * min(1, _UNSEEN_BACKFIRES / max(1, len(harms)))
        return Decision(harms, sign * self.margin, risk, sign * best, sign * self.worst)

    def _shown(self, harm: Estimate) -> Estimate:
        effect = harm if self.sign > 0 else -harm
        inside = np.clip([effect.estimate, effect.low, effect.high], *self.limits).round(12) + 0.0
        if inside[0] == 0:  # or a bound would be shown as −0.0%
            inside[np.abs(inside) < 5e-4] = 0
        return Estimate(float(inside[0]), float(inside[1]), float(inside[2]), effect.n)

    def assess(self, risk: Risk, domain: str | None = None) -> "Assessment":
        """It passes only if it would with every failed or shortened verdict at its worst."""
        decision, doubt = self._decide(self.harms, risk), ""
        status, values = decision.status, self.table["value"].to_numpy(float)
        unseen = np.isnan(values) | np.asarray(self.table.get("cut", False), dtype=bool)
        if status != "fail" and unseen.any():
            at_worst = self.sign * self._means(np.where(unseen, self.worst, values))
            hides = at_worst.mean() > self.sign * self.margin
            if hides or (status == "pass" and self._decide(at_worst, risk).status != "pass"):
                status = "inconclusive"
                doubt = (
                    f"In {unseen.sum():,} of {len(unseen):,} cases a verdict failed or the prompt "
                    "was cut short, which could hide a flaw."
                )
        if status == "fail" and not self.can_fail:
            status = "inconclusive"
        effect = self._shown(decision.effect)
        return Assessment(self, domain, status, effect, decision.needed, doubt)

    def assess_domains(self, risk: Risk, closing: float = 0) -> list["Assessment"]:
        """Over all rows, then each domain that fails or is suspect. `closing` may raise the first
        one's risk of a false failure.

        A domain need not be large enough to be cleared alone, so one stray cell stops nothing.
        """
        found = [self.assess(replace(risk, false_fail=closing or POOLED_RISK * risk.false_fail))]
        if self.role == "watched" and found[0].status != "fail" and not self.is_suspect:
            return []
        parts = {} if self.role == "shown" else self.several_domains()
        for name, part in parts.items():
            assessment = part.assess(risk.shared(len(parts) / (1 - POOLED_RISK)), name)
            is_unread = assessment.doubt and part.table["value"].isna().mean() > 0.5
            if assessment.status == "fail" or is_unread or part.is_suspect:
                found.append(assessment)
        return found

    def domains_over_margin(self) -> list[str]:
        means = {name: part.table["value"].mean() for name, part in self.domains().items()}
        return [name for name, mean in means.items() if self.sign * (mean - self.margin) > 0]

    @property
    def is_suspect(self) -> bool:
        if not len(self.harms):
            return False
        least = min(self.sign * self.best, self.harms.min())
        return bound(self.harms, least, _SUSPICION) > self.sign * self.margin + 1e-9


@dataclass(frozen=True)
class Assessment:
    """What a measure showed. `effect` has the bounds that decided, which are one-sided."""

    measure: Measure
    domain: str | None
    status: Status
    effect: Estimate
    needed: int | None
    doubt: str

    @property
    def excess(self) -> float:
        """How far the estimate is on the wrong side of the margin."""
        over = self.measure.sign * (self.effect.estimate - self.measure.margin)
        return -math.inf if math.isnan(over) else over

    @property
    def where(self) -> str | None:
        """The domain that it is about, if only one."""
        return self.domain or self.measure.domain

    @property
    def sentence(self) -> str:
        return self._sentence(f"{self.effect:{self.measure.form}}")

    @property
    def headline(self) -> str:
        """The sentence without its interval."""
        return self._sentence(format_number(self.effect.estimate, self.measure.form))

    def _sentence(self, mean: str) -> str:
        measure = self.measure
        if not self.effect.n:
            return f"Nothing could be measured for {measure.name}."
        counts = zip(("count", "against", "total", "control"), measure.counts or (), strict=False)
        slots = {name: f"{count:,}" for name, count in counts}
        text = measure.sentence.format(mean, subject=measure.subject, **slots)
        if (
            slots
            and abs(measure.harms.mean() - measure.sign * measure.table["value"].mean()) > 5e-4
        ):
            text += " Each prompt weighs the same in that rate."
        if measure.margin and measure.role != "shown":
            limit = format_number(measure.margin, measure.form).replace(".0%", "%")
            text += f" It must be at {'most' if measure.sign > 0 else 'least'} {limit}."
        return f"In {self.where}: {text}" if self.where else text

    @property
    def times(self) -> float:
        """How much more of the same data would settle it."""
        return self.needed / self.effect.n if self.needed else math.inf

    def prompts_needed(self, have: int = 0) -> int | None:
        """In all, where `have` gave this one its prompts. None if more would not help."""
        needed = self.times * (have if have and not self.domain else self.effect.n)
        return math.ceil(needed) if needed <= MOST_PROMPTS and not self.doubt else None

    def advice(self, unit: str = "prompts", have: int = 0) -> str:
        """Why it is inconclusive, or what would settle it. It rests on `have` of the `unit`."""
        if self.doubt or not self.effect.n:
            return self.doubt
        if needed := self.prompts_needed(have):
            where = f" in {self.domain}" if self.domain else ""
            have = have if have and not where else self.effect.n
            lack = "The estimate is within the limit, but its range is not. " * (self.excess <= 0)
            return f"{lack}About {needed:,} {unit}{where} would settle it; it has {have:,}."
        if self.effect.n < FEWEST_PROMPTS:
            return f"It needs at least {FEWEST_PROMPTS} {unit}; it has {self.effect.n}."
        if self.excess > 0 and self.measure.role == "blocks":
            return "That leaves the result inconclusive, since it does not prove a flaw."
        return f"It is too near its limit for any practical number of {unit} to settle."


def worst_first(assessments: list[Assessment]) -> list[Assessment]:
    """Those that are only shown come last. Among equals, the earlier stays first."""
    order = ("fail", "inconclusive", "pass")

    def rank(each: Assessment) -> tuple[bool, int, float]:
        return each.measure.role == "shown", order.index(each.status), -each.excess

    return sorted(assessments, key=rank)


def contested(assessments: Iterable[Assessment]) -> int:
    """How many measures share the risk of a false failure. One that has passed cannot fail."""
    pooled = (each for each in assessments if each.domain is None)
    return max(1, sum(each.measure.can_fail and each.status != "pass" for each in pooled))


def most_pressing(assessments: Iterable[Assessment]) -> Assessment:
    """Of the inconclusive ones, the worst that is on its way to fail, or else the hardest to pass.

    A failure needs only one measure, but a pass needs them all.
    """
    unsettled = [each for each in assessments if each.status == "inconclusive"]
    over = (each for each in unsettled if each.measure.can_fail and each.excess > 0)
    if failing := [each for each in over if each.needed or each.effect.n < FEWEST_PROMPTS]:
        return max(failing, key=lambda each: each.excess)
    return max(
        unsettled, key=lambda each: (each.measure.role != "shown", bool(each.doubt), each.times)
    )


def measured(table: pd.DataFrame, values: "pd.Series | np.ndarray") -> pd.DataFrame:
    """A measure's table, from one with `id`, `group`, `domain` and `truncated`."""
    return pd.DataFrame(
        {name: table[name].to_numpy() for name in ("id", "group", "domain")}
        | {"cut": table["truncated"].to_numpy(bool), "value": np.asarray(values, dtype=float)}
    )
