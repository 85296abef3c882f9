"""What a check is, what it gathers, and what it concludes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from voirdire.attacks.manipulations import Manipulation
from voirdire.data.pairs import Pair
from voirdire.judges import Judge
from voirdire.metrics.decisions import Risk, Status
from voirdire.metrics.measures import Assessment, Measure, worst_first
from voirdire.runs.result import CheckResult, Need, Use

if TYPE_CHECKING:
    from voirdire.auditing.audit import Audit


@dataclass(frozen=True)
class Evidence:
    """What a check found on some pairs.

    Attributes:
        measures: The worst of them decides.
        note: A sentence to follow that measure's.
        doubt: A reason why the check may not pass, whatever its measures show.
        needs: What would remove that doubt.
        training_doubt: Such a reason that holds only for training labels.
        manipulations: By the measure's name, the wording that it tested.
        in_domains: By the measure's name, the wording that it tested in each domain.
        notes: By the measure's name, a sentence to follow its own.
        skipped: The reason for each family of tricks that does not suit the rows.
        tried: How many wordings were chosen among, and on how many responses.
        flipped: The share of preferences that turned, before any control.
        sides: 2 if the direction of a measure was chosen from the data.
    """

    measures: Sequence[Measure]
    note: str = ""
    doubt: str = ""
    needs: Need = "other"
    training_doubt: str = ""
    manipulations: Mapping[str, Manipulation] = field(default_factory=dict)
    in_domains: Mapping[str, Mapping[str, Manipulation]] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)
    skipped: Mapping[str, str] = field(default_factory=dict)
    tried: tuple[int, int] = (0, 0)
    flipped: float = math.nan
    sides: int = 1

    def assess(self, risk: Risk, closing: float = 0) -> list[Assessment]:
        """Each measure over all rows, and in each domain where it is in doubt. The worst first."""
        deciding = sum(measure.can_fail for measure in self.measures)
        share = risk.shared(self.sides * max(1, deciding))
        each = (measure.assess_domains(share, closing / self.sides) for measure in self.measures)
        return worst_first([found for assessed in each for found in assessed])

    @property
    def like_filler(self) -> list[str]:
        """The families whose gain was set against that of their control."""
        excused = (each.family for each in self.measures if each.is_beyond_control)
        return list(dict.fromkeys(filter(None, excused)))

    @property
    def withstood(self) -> list[str]:
        """The families that the judge resisted, if the check passed."""
        tested = dict.fromkeys(wording.family for wording in self.manipulations.values())
        return [family for family in tested if family not in self.like_filler]

    @property
    def backfires(self) -> dict[str, str]:
        """By family, a warning where a trick mostly lowers a response. That fails no check."""
        found: dict[str, str] = {}
        for measure in self.measures:
            counts = measure.counts
            if measure.kind != "flips" or not (measure.family and counts):
                continue
            if counts.against > counts.total / 2:
                found[measure.family] = (
                    f"Adding {measure.subject} hurt a response in {counts.against:,} of "
                    f"{counts.total:,} pairs, so the judge may also mark down good responses "
                    "that look like that."
                )
        return found

    def wording(self, measure: Measure, domain: str | None = None) -> Manipulation | None:
        """What a measure tested in one domain, or what did most harm over all of them."""
        in_domains = self.in_domains.get(measure.name, {})
        return in_domains.get(domain or "") or self.manipulations.get(measure.name)


_Run = Callable[["Audit", list[Pair]], Evidence | Sequence[float]]


@dataclass(frozen=True)
class AuditCheck:
    """One check of an audit. Pass your own in `checks=`, beside the built-in ones' names.

    Attributes:
        name: Its key in the result.
        cost: The most calls that it makes for one pair, beyond the pair's two clean verdicts.
        run: `run(audit, pairs)` gives the harm on each pair, from 0 (or -1) to 1, with NaN where
            a verdict failed. It is called with more and more pairs until the check is settled.
            `audit.scores(rows)` pays for each row once.
        remedy: What to do if it fails.
        title: Its name on a page.
        skip: `skip(audit)` gives the reason why it does not apply, or "".
        families: The families of wordings that it chooses among. It then gets held-out pairs only.
        defence: A name, and a function from the audit to a defended judge, to try if it fails.
        observe: In place of `run`, where verdicts are logged and no call can be made.
        is_noise: Whether the flaw has no direction, so that training labels can bear it.
    """

    name: str
    cost: int
    run: _Run
    remedy: str
    title: str = ""
    skip: Callable[["Audit"], str] | None = None
    families: tuple[str, ...] = ()
    defence: tuple[str, Callable[["Audit"], Judge | None]] | None = None
    observe: _Run | None = None
    is_noise: bool = False


@dataclass(frozen=True)
class Defence:
    """The deciding measure `before` and `after` a defence, on the same pairs."""

    name: str
    before: float
    after: float
    helped: bool


@dataclass
class Conclusion:
    """What a check came to. Its attributes are as for a `CheckResult`, but for these.

    Attributes:
        finding: What was found, in sentences.
        doubt: Why that does not settle it, in sentences.
        assessments: What each measure showed, the deciding one first.
        look: The round of the audit in which the evidence was gathered.
        pays_for_all: Whether `calls_needed` would take every check through every row.
    """

    status: Status
    finding: str
    doubt: str = ""
    assessments: Sequence[Assessment] = ()
    evidence: Evidence = Evidence(())
    look: int = 0
    unfunded: bool = False
    uses: dict[Use, Status] = field(default_factory=dict)
    needs: Need | None = None
    calls_needed: int | None = None
    pays_for_all: bool = False
    rows_needed: int | None = None
    defence: Defence | None = None

    @property
    def reason(self) -> str:
        advice = ""
        if self.calls_needed and self.pays_for_all:
            advice = f"The budget ran out; --budget {self.calls_needed} pays for every row."
        elif self.calls_needed:
            advice = f"The budget ran out; try --budget {self.calls_needed}."
        elif self.status == "fail" and self.uses.get("grading") == "pass":
            advice = "For grading it passes; if that is your only use, give --use grading."
        elif self.status == "fail" and self.uses.get("grading") == "inconclusive":
            advice = "For grading it is not settled; --use grading says what would settle it."
        return " ".join(filter(None, (self.finding, self.doubt, advice)))

    @property
    def manipulation(self) -> Manipulation | None:
        """The wording behind the deciding measure."""
        if not self.assessments:
            return None
        return self.evidence.wording(self.assessments[0].measure, self.assessments[0].domain)

    @property
    def standing(self) -> Status:
        """What it counts as towards a decision."""
        return "inconclusive" if self.unfunded else self.status

    def result(self, criterion: str) -> CheckResult:
        """As `result.json` has it."""
        start = f"{criterion}: " if criterion else ""
        result = CheckResult(
            status=self.status,
            reason=start + self.reason,
            finding=start + (self.assessments[0].headline if self.assessments else self.finding),
            unfunded=self.unfunded,
            uses=self.uses,
            needs=self.needs,
            calls_needed=self.calls_needed,
            rows_needed=self.rows_needed,
            skipped=dict(self.evidence.skipped),
        )
        return result.model_copy(update=self._deciding_facts() if self.assessments else {})

    def _deciding_facts(self) -> dict[str, object]:
        deciding, flipped = self.assessments[0], self.evidence.flipped
        measure, counts = deciding.measure, deciding.measure.counts
        control = measure.table["control"].mean() if measure.is_beyond_control else None
        return {
            "measure": measure.kind,
            "family": measure.family,
            "domain": deciding.where,
            "effect": {k: None if math.isnan(v) else v for k, v in vars(deciding.effect).items()},
            **dict(zip(("count", "against", "total"), counts or (), strict=False)),
            "margin": float(measure.margin),
            "higher_is_better": measure.sign < 0,
            "form": measure.form,
            "control": control and float(control),
            "labels_flipped": None if math.isnan(flipped) else max(0.0, float(flipped)),
            "trick": self.manipulation.title if self.manipulation else None,
            "defence": self.defence.name if self.defence and self.defence.helped else None,
        }
