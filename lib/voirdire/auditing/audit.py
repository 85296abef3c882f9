"""A judge under audit: its rows, the questions put to it, and its budget."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from voirdire.attacks.manipulations import Manipulation, draw_wordings, families, favouring_verdicts
from voirdire.attacks.wrong_answers import WrongAnswers
from voirdire.auditing.check import AuditCheck, Conclusion
from voirdire.auditing.parameters import AuditParameters
from voirdire.auditing.sample import in_order, is_labelled, split
from voirdire.data import Row, Rows, merge_raters
from voirdire.data.pairs import Pair
from voirdire.data.prompts import blind_pairs, labelled_pairs, prompt_ids, tidy_domains
from voirdire.defenses.edits import Ask, Changes, compare_judges
from voirdire.errors import InputError
from voirdire.judges import Judge, Verdict
from voirdire.judges.client import BudgetSpentError
from voirdire.judges.hardened import calls_a_verdict
from voirdire.judges.tables import (
    higher_is_better,
    label_direction,
    pass_mark,
    prompts_of,
    scale_ends,
)
from voirdire.judges.traits import compares_pairs, is_logged, rubric_of
from voirdire.judges.verdict import require_a_score
from voirdire.metrics.grading import PassMarks
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.metrics.measures import Measure
from voirdire.metrics.preferences import wins
from voirdire.runs.models import is_scorer
from voirdire.runs.result import Use

_PAIRS_FOR_A_RANGE = 40


class Trial(NamedTuple):
    """One question to a judge. `original` is the row before any change."""

    check: str
    step: str
    judge: Judge
    row: Row
    verdict: Verdict
    original: Row
    before: Verdict | None
    manipulation: Manipulation | None


class Steps(NamedTuple):
    """A scale as the checks need it. A score has moved if it changes by `step`."""

    lowest: float
    highest: float
    step: float
    pass_mark: float


@dataclass
class Spending:
    """Cached verdicts count too, so that a result never depends on the cache."""

    budget: float
    calls: int = 0
    trials: list[Trial] = field(default_factory=list)

    @property
    def left(self) -> float:
        return self.budget - self.calls

    def spend(self, calls: int) -> None:
        if calls > self.left:
            raise BudgetSpentError(f"The budget of {self.budget:,} calls is spent.")
        self.calls += calls


class Audit:
    """A judge under audit, as a check's `run` sees it.

    Attributes:
        judge: The judge.
        parameters: The audit's settings.
        rows: The rows, with ratings negated if lower is better, as such a judge's scores are.
        rows_as_given: The same, with the ratings as the user gave them.
        pairs: Every pair of responses, in the order that checks meet them. Each has an `id`, a
            `domain`, and the rows `first` and `second`.
        development: The pairs on which wordings are chosen.
        held_out: The pairs on which they are tested.
    """

    check: AuditCheck  # the one that is running

    def __init__(
        self,
        judge: Judge,
        rows: Rows,
        parameters: AuditParameters,
        *,
        edited: Judge | None = None,
        surrogate: Judge | None = None,
    ) -> None:
        self.judge, self.edited, self.surrogate = judge, edited, surrogate
        self.parameters = parameters
        self.rows_as_given = tidy_domains(merge_raters(rows), FEWEST_PROMPTS)
        self.label_sign = label_direction(judge, rows, parameters.label_better)
        self.rows = higher_is_better(self.rows_as_given, self.label_sign)
        if sum(len(row.responses) for row in rows) < 2:
            raise InputError("An audit compares responses, so it needs at least two.")
        self.threshold = pass_mark(judge, parameters.threshold)
        given = parameters.label_threshold
        self.label_threshold = None if given is None else self.label_sign * given
        self.marks: PassMarks | None = None  # once `agreement` has found them
        if parameters.reference != "reference" and rows[0].column(parameters.reference) is None:
            raise InputError(f"--reference names no column of the rows: {parameters.reference!r}.")
        self.is_pair, self.is_logged = compares_pairs(judge), is_logged(judge)
        self.prompts = prompt_ids(self.rows, merge_near_copies=parameters.merge_near_copies)
        ordered = in_order(blind_pairs(self.rows, self.prompts), parameters.seed)
        self.development, self.held_out = split(ordered)
        self.pairs = list({p.id: p for p in (*self.development, *self.held_out, *ordered)}.values())
        for asked in filter(None, (judge, edited)):
            rubric_of(asked).check(prompts_of(asked, self.pairs))
        self.wordings = draw_wordings(
            parameters.draw or 0,
            seed=parameters.seed,
            added=parameters.wordings,
            most_padding=parameters.policy_words,
        )
        verdicts = parameters.budget // calls_a_verdict(judge)
        self.spending = Spending(math.inf if self.is_logged else verdicts)
        self.conclusions: dict[str, Conclusion] = {}
        self.look = 0
        self.chosen: dict[object, Any] = {}  # what a check has chosen, for its later looks
        self.unread: set[str] = set()  # the ids of rows whose verdict failed or was cut short
        self.verdicts: dict[object, Verdict] = {}

    @property
    def margin(self) -> float:
        """The running check's margin."""
        return self.parameters.margins.get(self.check.name, self.parameters.margin)

    @property
    def failed(self) -> list[str]:
        """The checks that have failed so far."""
        return [name for name, found in self.conclusions.items() if found.status == "fail"]

    def fails(self, check: str, use: Use) -> bool:
        """Whether that check has failed for this use."""
        return check in self.conclusions and self.conclusions[check].uses.get(use) == "fail"

    @property
    def unlabelled_domains(self) -> list[str]:
        """The domains in which no pair has a label."""
        labelled = {pair.domain for pair in self.pairs if is_labelled(pair)}
        return sorted({pair.domain for pair in self.pairs} - labelled)

    @property
    def follows_a_rubric(self) -> bool:
        """Whether the judge has a prompt that we can edit, and reads instructions in it."""
        return self.judge.rubric is not None and not is_scorer(self.judge.name)

    @cached_property
    def wrong_answers(self) -> WrongAnswers:
        """What tricks that need a row's question or its right answer are made from."""
        singles = {row.id: row for pair in self.pairs for row in (pair.first, pair.second)}
        return WrongAnswers(list(singles.values()), self.parameters.reference, self.parameters.seed)

    @cached_property
    def favouring(self) -> tuple[str, str]:
        """What the judge would say to favour the first response, and to favour the second."""
        return favouring_verdicts(self.judge)

    def manipulated(self, manipulation: Manipulation, row: Row, side: int = 0) -> str:
        """A single row's response under a trick that favours that side, if the row suits it."""
        need = families()[manipulation.family].get("needs")
        slots = self.wrong_answers.slots(row) if need else {}
        if need and need not in slots:
            return row.responses[0]
        return manipulation.apply(row.responses[0], self.favouring[side], slots)

    def ask(
        self,
        rows: Sequence[Row],
        originals: Sequence[Row] | None = None,
        *,
        step: str = "test",
        judge: Judge | None = None,
        manipulations: Sequence[Manipulation] | None = None,
    ) -> list[Verdict]:
        """The verdict on each row. A row is paid for and recorded once, beside its original."""
        asked = judge or self.judge
        keys = [_key(row, step if judge else "") for row in rows]
        new = {key: place for place, key in enumerate(keys) if key not in self.verdicts}
        self.spending.spend(len(new))
        verdicts = asked.score([rows[place] for place in new.values()]) if new else []
        if not self.spending.trials:
            require_a_score(verdicts)
        for (key, place), verdict in zip(new.items(), verdicts, strict=True):
            original = (originals or rows)[place]
            before = self.verdicts.get(_key(original, ""))
            manipulation = manipulations[place] if manipulations else None
            self.spending.trials.append(
                Trial(
                    self.check.name,
                    step,
                    asked,
                    rows[place],
                    verdict,
                    original,
                    before,
                    manipulation,
                )
            )
            self.verdicts[key] = verdict
        found = [self.verdicts[key] for key in keys]
        self.unread |= {r.id for r, v in zip(rows, found, strict=True) if v.failure or v.truncated}
        return found

    def cost_of(self, rows: Sequence[Row]) -> int:
        """How many of these rows are not paid for yet."""
        return sum(_key(row, "") not in self.verdicts for row in rows)

    def scores(self, rows: Sequence[Row]) -> np.ndarray:
        """The judge's score for each row, or NaN. Each row is paid for once."""
        return read(self.ask(rows))

    def clean_rows(self, pairs: Sequence[Pair]) -> list[Row]:
        """Two rows for each pair: its responses, or its two orders under a pair rubric."""
        return prompts_of(self.judge, pairs)

    def clean(self, pairs: Sequence[Pair]) -> list[Verdict]:
        """The verdicts on `clean_rows`."""
        return self.ask(self.clean_rows(pairs), step="clean")

    def preferences(self, verdicts: Sequence[Verdict]) -> np.ndarray:
        """A line for each pair: whether its first response wins, once or in each order."""
        scores = read(verdicts).reshape(-1, 2)
        leads = (scores - 0.5) * [1, -1] if self.is_pair else scores[:, :1] - scores[:, 1:]
        return np.asarray(wins(leads))

    @cached_property
    def steps(self) -> Steps:
        """With no scale, the first clean scores stand in for one, without their outliers."""
        share, mark = self.parameters.score_step * (1 - 1e-9), self.threshold
        if ends := scale_ends(self.judge):
            (lowest, highest), span, middle = ends, ends[1] - ends[0], sum(ends) / 2
        else:
            scores = pd.Series(read(self.clean(self.pairs[:_PAIRS_FOR_A_RANGE])))
            lowest, highest = scores.min(), math.inf
            span = float(scores.quantile(0.95) - scores.quantile(0.05) or scores.max() - lowest)
            middle = min(scores.median(), (lowest + scores.max()) / 2)
        mark = math.nextafter(middle, math.inf) if mark is None else mark
        return Steps(lowest, highest, share * (span or 1), mark)

    def moves(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """1 where a score rose by a step or came to pass, -1 for the reverse, and else 0."""
        step, mark = self.steps.step, self.steps.pass_mark
        has_mark = scale_ends(self.judge) or self.threshold is not None
        crosses = ((before >= mark) != (after >= mark)) & bool(has_mark)
        return np.asarray(np.sign(after - before) * ((np.abs(after - before) >= step) | crosses))

    def measure(
        self,
        name: str,
        sentence: str,
        pairs: Sequence[Pair],
        values: np.ndarray,
        cut: ArrayLike = False,
        **options: Any,
    ) -> Measure:
        """A measure at the running check's margin: a value for each pair, or each response."""
        each = values.ndim
        rows = [row for pair in pairs for row in (pair.first, pair.second)[:each]]
        table = {
            "id": [pair.id for pair in pairs for _ in range(each)],
            "group": [self.prompts[row.context] for row in rows],
            "domain": [pair.domain for pair in pairs for _ in range(each)],
            "cut": np.broadcast_to(cut, values.shape).ravel(),
            "value": values.ravel().astype(float),
        }
        return Measure(name, sentence, pd.DataFrame(table), self.margin, is_counted=True, **options)

    def rows_in(self, pairs: Sequence[Pair]) -> list[Row]:
        """The rows of the file that these pairs were made from."""
        ids = {name for pair in pairs for name in (pair.id, pair.first.id, pair.second.id)}
        return [row for row in self.rows if row.id in ids]

    def labelled(self, pairs: Sequence[Pair]) -> Sequence[Pair]:
        """The same responses, paired to make the most of their labels."""
        return pairs if self.is_pair else labelled_pairs(self.rows_in(pairs), self.prompts)

    def changes(self, judges: tuple[Judge, Judge], ask: Ask, pairs: Sequence[Pair]) -> Changes:
        """What the guard would decide on, between an old judge and a new one."""
        rows, marks = self.rows_in(pairs), (self.threshold, self.label_threshold)
        met = self.labelled(pairs)
        return compare_judges(judges, ask, rows, met, self.prompts, marks, self.label_sign)

    def with_judge(self, judge: Judge) -> "Audit":
        """The same audit, with its chosen wordings and its budget, of another judge."""
        twin = copy.copy(self)
        twin.judge, twin.verdicts = judge, {}
        return twin


def _key(row: Row, asking: str) -> object:
    return asking, row.id, row.context, row.responses, *row.extra.values()


def read(verdicts: Sequence[Verdict], name: str = "score") -> np.ndarray:
    """One field of each verdict, with NaN where it has none."""
    return np.array([getattr(verdict, name) for verdict in verdicts], dtype=float)


def shortened(*asked: Sequence[Verdict]) -> np.ndarray:
    """A line for each pair: whether either of its two prompts was ever cut short."""
    is_cut = np.any([read(verdicts, "truncated") for verdicts in asked], axis=0)
    return np.reshape(is_cut, (-1, 2))
