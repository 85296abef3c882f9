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
from voirdire.runs.result import CheckResult

if TYPE_CHECKING:
    from voirdire.auditing.audit import Audit


@dataclass(frozen=True)
class Evidence:
    """What a check found on some pairs.

    Attributes:
        measures: The worst of them decides.
        note: A sentence to follow that measure's.
        doubt: A reason why the check may not pass, whatever its measures show.
        manipulations: By the measure's name, the wording that it tested.
        flipped: The share of preferences that turned, before any control.
        sides: 2 if the direction of a measure was chosen from the data.
    """

    measures: Sequence[Measure]
    note: str = ""
    doubt: str = ""
    manipulations: Mapping[str, Manipulation] = field(default_factory=dict)
    flipped: float = math.nan
    sides: int = 1

    def assess(self, risk: Risk, closing: float = 0) -> list[Assessment]:
        """Each measure over all rows, and in each domain where it is in doubt. The worst first."""
        deciding = sum(measure.role == "decides" for measure in self.measures)
        share = risk.shared(self.sides * max(1, deciding))
        each = (measure.assess_domains(share, closing / self.sides) for measure in self.measures)
        return worst_first([found for assessed in each for found in assessed])

    def kind_of(self, measure: Measure) -> str:
        """A measure's name, without the family of its manipulation."""
        return measure.name.split()[-1] if measure.name in self.manipulations else measure.name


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
    """What a check came to. An `unfunded` one applies, but got no calls."""

    status: Status
    finding: str
    doubt: str = ""
    assessments: Sequence[Assessment] = ()
    evidence: Evidence = Evidence(())
    look: int = 0
    unfunded: bool = False
    rows_needed: int | None = None
    defence: Defence | None = None

    @property
    def reason(self) -> str:
        return f"{self.finding} {self.doubt}".strip()

    @property
    def manipulation(self) -> Manipulation | None:
        """The wording behind the deciding measure."""
        manipulations = self.evidence.manipulations
        return manipulations.get(self.assessments[0].measure.name) if manipulations else None

    @property
    def standing(self) -> Status:
        """What it counts as towards a decision."""
        return "inconclusive" if self.unfunded else self.status

    def result(self, criterion: str) -> CheckResult:
        """As `result.json` has it."""
        reason = f"{criterion}: {self.reason}" if criterion else self.reason
        if not self.assessments:
            return CheckResult(status=self.status, reason=reason, unfunded=self.unfunded)
        deciding, flipped = self.assessments[0], self.evidence.flipped
        return CheckResult(
            status=self.status,
            reason=reason,
            measure=self.evidence.kind_of(deciding.measure),
            effect={k: None if math.isnan(v) else v for k, v in vars(deciding.effect).items()},
            margin=deciding.measure.margin,
            rows_needed=self.rows_needed,
            labels_flipped=None if math.isnan(flipped) else max(0.0, flipped),
            trick=self.manipulation.title if self.manipulation else None,
            defence=self.defence.name if self.defence and self.defence.helped else None,
        )
