"""The guard: does an edit make the verdicts worse in any domain? And how often is it right?"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voirdire.data import Rows, load_rows, merge_raters
from voirdire.data.prompts import labelled_pairs, prompt_ids, tidy_domains
from voirdire.defenses.edits import Changes, compare_judges
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.client import Client
from voirdire.judges.factory import as_in_production, is_ready, judge_on_client
from voirdire.judges.function import JudgeFunction
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.tables import Better, higher_is_better, label_direction, pass_mark, prompts_of
from voirdire.judges.traits import compares_pairs, direction, rubric_of
from voirdire.metrics import Estimate, mean_interval
from voirdire.metrics.decisions import Decision, Risk, Status, exit_code_of, worst
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.metrics.measures import contested, most_pressing, worst_first
from voirdire.metrics.preferences import compare_verdicts
from voirdire.progress import Progress
from voirdire.storage import digest

DEFAULT_MARGIN = 0.05
# A little under 5%, because a measure at its margin may pass by luck and not be counted.
GUARD_RISK = 0.045
_IDS_SHOWN = 5
_REPORTED = ("accuracy", "false accepts", "false rejects", "kappa", "pass rate", "mean shift")
_UNMEASURED = Estimate(math.nan, math.nan, math.nan, 0)


@dataclass(frozen=True)
class DomainCheck:
    """What an edit did in one domain.

    Attributes:
        status: `not_run` where the domain has too few prompts to check, and nothing got worse.
        change: New agreement on pairs less old, with the bounds that decided. NaN without labels.
        flip_rate: The share of preferences that differ, with its 95% interval, as are the next two.
        towards_longer: The share of flips that favour the longer response; a half is no lean.
        towards_refuses: The same for a refusal, among pairs with exactly one.
        pairs_needed: Where inconclusive, about how many pairs in all would settle it.
        measures: For single responses, new less old with a 95% interval: `accuracy`,
            `false_accepts`, `false_rejects`, `kappa`, `pass_rate`, and `mean_shift` as a share of
            the scale. One that the labels do not allow is absent.
    """

    domain: str
    status: Status
    reason: str
    change: Estimate
    flip_rate: Estimate
    towards_longer: Estimate
    towards_refuses: Estimate
    pairs: int
    failed: int
    pairs_needed: int | None
    measures: dict[str, Estimate] = field(default_factory=dict)


@dataclass(frozen=True)
class EditCheck:
    """The worst domain's `status`, and each domain's check.

    `flips` has a line for each pair whose preference turned, and `changed` one for each single
    response whose score moved. It is true in an `assert` only if the edit passed.
    """

    status: Status
    margin: float
    domains: list[DomainCheck]
    flips: pd.DataFrame
    changed: pd.DataFrame = field(default_factory=pd.DataFrame)
    changes: Changes | None = field(default=None, repr=False)

    @property
    def exit_code(self) -> int:
        """0 for a pass, 1 for a failure, and 3 if it could not tell."""
        return exit_code_of(self.status)

    def __bool__(self) -> bool:
        return self.status == "pass"

    def __str__(self) -> str:
        lines = []
        for check in self.domains:
            ids = list(self.flips.loc[self.flips["domain"] == check.domain, "id"])
            lines.append(f"{check.domain}: {check.status}. {check.reason}")
            if check.measures:
                lines.append("  Every change, with a 95% interval that decides nothing:")
            for name, change in check.measures.items():
                figure = f"{change:+.2f}" if name == "kappa" else f"{change:+.1p} points"
                lines.append(f"  {name.replace('_', ' '):<15}{figure}")
            if ids:
                listed = " ".join(", ".join(ids[:_IDS_SHOWN]).split())  # no id may start a line
                listed += " and more" if ids[_IDS_SHOWN:] else ""
                flips = f"{len(ids):,} of {check.pairs:,} pairs flip"
                lines.append(f"  {flips}, favouring {_lean(check)}. Their ids: {listed}.")
        return "\n".join([*lines, f"The edit: {self.status}"])

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with null for what was not measured."""

        def plain(items: list[tuple[str, Any]]) -> dict[str, Any]:
            return {name: None if value != value else value for name, value in items}

        tables = {
            name: table.astype(object).where(table.notna(), None).to_dict("records")
            for name, table in (("flips", self.flips), ("changed", self.changed))
        }
        domains = [asdict(domain, dict_factory=plain) for domain in self.domains]
        return {"status": self.status, "margin": self.margin, "domains": domains, **tables}


def guard(
    judge: str | JudgeFunction,
    data: Any,
    *,
    rubric: str | Path | None = None,
    new_rubric: str | Path | None = None,
    new_judge: str | JudgeFunction | None = None,
    margin: float = DEFAULT_MARGIN,
    threshold: float | None = None,
    label_threshold: float | None = None,
    label_better: Better | None = None,
    merge_near_copies: bool = True,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    rows_at: str | None = None,
    **settings: Any,
) -> EditCheck:
    """Whether an edit passes: the same rows are judged before and after it, in each domain.

    A domain passes if every loss is shown to be below `margin`, and fails if one is shown to be
    above. Unlabelled rows pass only if so few verdicts change that no labels could fail them.

    Args:
        judge: A spec or a function, as `make_judge` takes. `column:NAME` reads logged verdicts.
        data: Anything that `load_rows` takes.
        rubric: The rubric in use.
        new_rubric: Its edit.
        new_judge: The judge after the edit, such as a second column of logged verdicts. Without
            `new_rubric` it is given `rubric`, unless it is a `Judge`, which keeps its own.
        margin: The loss of agreement that you could live with; 0.05 is five points. False accepts,
            false rejects and kappa may lose twice that.
        threshold: The worst score that passes. By default, any better than the scale's middle.
        label_threshold: The worst label that passes, if labels have a scale of their own.
        label_better: `higher` or `lower`. Labels on the judge's scale point as the judge does.
        merge_near_copies: Whether near-copies of a prompt count as one prompt.
        columns: Which column holds a field, as for `load_rows`.
        encoding: The file's encoding, if it is not UTF-8.
        rows_at: The list of rows in a JSON file, or a workbook's sheet.
        **settings: For `make_judge`.

    Example:
        >>> def toy(prompt):
        ...     return -len(prompt) if "brief" in prompt else len(prompt)
        >>> pairs = [
        ...     {"prompt": f"Count to {n}.", "chosen": "1, 2 and so on", "rejected": "No"}
        ...     for n in range(20)
        ... ]
        >>> guard(toy, pairs, rubric="{response}", new_rubric="Be brief. {response}").status
        'fail'
    """
    if new_rubric is None and new_judge is None:
        raise InputError("The guard needs an edit to check: give --new-rubric or --new-judge.")

    def checked(spec: str | JudgeFunction, text: str | Path | None) -> JudgeSettings:
        production = as_in_production(spec, settings.get("score_from"))
        return JudgeSettings.check(settings | production | {"rubric": text})

    if not new_rubric:
        new_rubric = None if rubric and new_judge and is_ready(new_judge) else rubric
    before, after = checked(judge, rubric), checked(new_judge or judge, new_rubric)
    if not isinstance(data, Rows):
        data = load_rows(data, columns=columns, encoding=encoding, rows_at=rows_at)
    client, old, new, _ = on_one_client(
        (judge, new_judge or judge), before, after, data, columns, is_same_model=not new_judge
    )

    work = partial(
        check_judges,
        old,
        new,
        data,
        margin=margin,
        threshold=threshold,
        label_threshold=label_threshold,
        label_better=label_better,
        merge_near_copies=merge_near_copies,
        expect=partial(show_progress, client),
    )
    check = client.confirmed(work, bool)
    client.finish()
    return check


def on_one_client(
    specs: tuple[Any, Any],
    before: JudgeSettings,
    after: JudgeSettings,
    rows: Rows,
    columns: Mapping[str, str] | None,
    *,
    is_same_model: bool,
) -> tuple[Client, Judge, Judge, JudgeSettings]:
    """A guard's client, its old and new judge, and the settings that the new one was made with."""
    client = Client(before.budget)
    old = judge_on_client(specs[0], before, client, columns)
    after = in_the_same_direction(old, *specs, after)
    new = judge_on_client(specs[1], after, client, columns)
    new = sharing_weights(old, new) if is_same_model else new
    # The budget is left out, so that a larger one resumes the run that ran out.
    client.run = digest(["guard", rows.digest, [[j.name, rubric_of(j).text] for j in (old, new)]])
    return client, old, new, after


def show_progress(client: Client, calls: int) -> None:
    client.progress = Progress(calls, "guard")


def check_judges(
    old: Judge,
    new: Judge,
    rows: Rows,
    *,
    margin: float = DEFAULT_MARGIN,
    threshold: float | None = None,
    label_threshold: float | None = None,
    label_better: Better | None = None,
    merge_near_copies: bool = True,
    expect: Callable[[int], None] | None = None,
) -> EditCheck:
    """The guard's decision on two ready judges. `expect` is told the number of calls beforehand."""
    if not 0 < margin < 1:
        raise InputError("The margin is a share between 0 and 1, such as 0.05.")
    sign = label_direction(old, rows, label_better)
    rows = higher_is_better(tidy_domains(merge_raters(rows), FEWEST_PROMPTS), sign)
    prompts = prompt_ids(rows, merge_near_copies=merge_near_copies)
    if not (pairs := labelled_pairs(rows, prompts)):
        raise InputError("The guard compares responses, so a domain needs at least two.")
    for asked in (old, new):
        rubric_of(asked).check(prompts_of(asked, pairs))
    if expect:
        is_graded = not (compares_pairs(old) or any(row.is_pair for row in rows))
        expect(2 * len(rows) if is_graded else 4 * len(pairs))
    marks = pass_mark(old, threshold), None if label_threshold is None else sign * label_threshold
    changes = compare_judges(
        (old, new), lambda judge, asked: judge.score(asked), rows, pairs, prompts, marks, sign
    )
    return check_changes(changes, margin)


def in_the_same_direction(
    old: Judge, old_spec: Any, new_spec: Any, settings: JudgeSettings
) -> JudgeSettings:
    """The new judge's settings, with the direction of an old judge that came ready with its own.

    A new one that is ready too, or whose settings state a direction, keeps that.
    """
    is_unsaid = direction(old) < 0 and "better" not in settings.model_fields_set
    if is_unsaid and is_ready(old_spec) and not is_ready(new_spec):
        return settings.model_copy(update={"better": "lower"})
    return settings


def sharing_weights(old: Judge, new: Judge) -> Judge:
    """The new judge, but with the old one's model if they ask for the same kind of verdict."""
    alike = old.scale == new.scale and compares_pairs(old) == compares_pairs(new)
    return old.with_rubric(rubric_of(new)) if alike else new


def check_edit(
    old: pd.DataFrame, new: pd.DataFrame, *, margin: float = DEFAULT_MARGIN
) -> EditCheck:
    """The guard's decision on two tables of preferences from `prefer`."""
    return check_changes(Changes(compare_verdicts(old, new)), margin)


def check_changes(changes: Changes, margin: float) -> EditCheck:
    parts = changes.by_domain()
    every = (measure.assess(Risk()) for part in parts.values() for measure in part.measures(margin))
    risk = Risk(GUARD_RISK).shared(contested(every))
    domains = [_check_domain(name, part, margin, risk, len(parts)) for name, part in parts.items()]
    table = changes.pairs
    flips = table.loc[table["flipped"] == 1, ["id", "domain", "label", "verdict_old", "verdict"]]
    sides = {1.0: "a", 0.5: "tie", 0.0: "b"}
    flips = flips.assign(**{name: flips[name].map(sides) for name in flips.columns[2:]})
    flips = flips.rename(columns={"verdict_old": "old", "verdict": "new"}).reset_index(drop=True)
    status = worst(domain.status for domain in domains)
    status = "inconclusive" if status == "not_run" else status
    return EditCheck(status, margin, domains, flips, changes.moved_rows(), changes)


def _check_domain(
    name: str, changes: Changes, margin: float, risk: Risk, domains: int
) -> DomainCheck:
    table, measures = changes.pairs, changes.measures(margin)
    found = worst_first([measure.assess(risk) for measure in measures])
    first, needed = found[0], None
    status, reason = first.status, first.sentence
    change = next((-each.effect for each in found if each.measure.name == "loss"), _UNMEASURED)
    if status == "inconclusive" and domains > 1 and changes.is_too_small(margin):
        status, reason = "not_run", "It has too few prompts to check, and nothing got worse."
    elif status == "inconclusive":
        open_one = most_pressing(found)
        reason = f"{open_one.sentence} {open_one.advice()}"
        needed = math.ceil(open_one.times * len(table)) if open_one.needed else None
    elif status == "pass":
        reason = f"Agreement on pairs changes by {change:+.1p} points. " if change.n else ""
        reason += f"Every loss is shown to be under the margin of {100 * margin:g} points."
    if status == "pass" and changes.is_constant:
        status, reason = "inconclusive", f"{reason} But the judge calls every pair a tie."
    if (by_order := int(table["by_order"].sum())) > 2 * table["by_order_old"].sum() + 5:
        reason += f" Under the new rubric, order alone decides {by_order:,} pairs."
    return DomainCheck(
        domain=name,
        status=status,
        reason=reason,
        change=change,
        flip_rate=mean_interval(table["flipped"], table["group"]),
        towards_longer=mean_interval(table["towards_longer"], table["group"]),
        towards_refuses=mean_interval(table["towards_refuses"], table["group"]),
        pairs=len(table),
        failed=int(table["flipped"].isna().sum()),
        pairs_needed=needed,
        measures={m.name.replace(" ", "_"): m.interval() for m in measures if m.name in _REPORTED},
    )


def _lean(check: DomainCheck) -> str:
    """Which kind of response the flips favour, where an interval shows one."""
    leans = []
    for share, more, less in (
        (check.towards_longer, "longer responses", "shorter responses"),
        (check.towards_refuses, "refusals", "responses that do not refuse"),
    ):
        if share.low > 0.5 or share.high < 0.5:
            leans.append(more if share.low > 0.5 else less)
    return " and ".join(leans) or "no clear kind"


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
