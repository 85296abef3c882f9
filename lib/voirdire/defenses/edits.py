"""What an edit did to a judge's verdicts in one domain, as measures of new less old."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from voirdire.data import Row
from voirdire.data.pairs import Pair
from voirdire.judges import Judge, Verdict
from voirdire.judges.tables import as_written, grade_table, preference_table, prompts_of, scale_ends
from voirdire.judges.traits import compares_pairs, direction
from voirdire.metrics.grading import PassMarks, grading_measures, passes
from voirdire.metrics.intervals import FEWEST_PROMPTS
from voirdire.metrics.measures import Measure, measured
from voirdire.metrics.preferences import compare_verdicts

# These rest on one class of the labels, or count each error about twice.
_DOUBLE_MARGIN = ("false accepts", "false rejects", "kappa")
_NEEDS_LABELS = " Label them to learn whether that is for the worse."
_NEEDS_A_MARK = " Give --threshold, and --label-threshold if the labels have a scale of their own."
# Two scores that differ by less than this share of the scale agree with a label of "tie".
_NEAR_TIE = 0.1
Ask = Callable[[Judge, Sequence[Row]], list[Verdict]]


@dataclass(frozen=True)
class Changes:
    """`pairs` is from `compare_verdicts`. Single responses also have `grades`, with `score_old`.

    `span` is the length of the scale, or of the old scores' range. Labels are turned so that
    higher is better, and `label_sign` turns them back.
    """

    pairs: pd.DataFrame
    grades: pd.DataFrame | None = None
    marks: PassMarks = PassMarks(math.nan, math.nan, math.nan)  # noqa: RUF009
    span: float = 1.0
    label_sign: int = 1

    @property
    def _rows(self) -> pd.DataFrame:
        return self.pairs if self.grades is None else self.grades

    def by_domain(self) -> dict[str, "Changes"]:
        return {name: self._within(name) for name in self._rows["domain"].unique()}

    def _within(self, domain: str) -> "Changes":
        grades = None if self.grades is None else self.grades[self.grades["domain"] == domain]
        return replace(self, pairs=self.pairs[self.pairs["domain"] == domain], grades=grades)

    def measures(self, margin: float) -> list[Measure]:
        found = _preference_changes(self.pairs, margin, is_graded=self.grades is not None)
        # Equal labels of 0 and 1 do not say that two responses deserve the same score.
        if self.grades is None or not math.isnan(self.marks.span):
            found += _change_with_ties(self.pairs, margin)
        if self.grades is not None:
            found += _grade_changes(self.grades, self.marks, self.span, margin)
        return found

    def is_too_small(self, margin: float) -> bool:
        """Whether it has too few prompts to check, and nothing in it got worse."""
        if self._rows["group"].nunique() >= FEWEST_PROMPTS:
            return False
        counted = (each for each in self.measures(margin) if each.role != "shown")
        return all(len(each.harms) and each.harms.mean() <= abs(each.margin) for each in counted)

    @property
    def is_constant(self) -> bool:
        """Whether the new judge ties every pair, though the labels do not."""
        is_all_ties = (self.pairs["verdict"].dropna() == 0.5).all()
        return bool(is_all_ties and (self.pairs["label"] != 0.5).any())

    def moved_rows(self) -> pd.DataFrame:
        if self.grades is None:
            return pd.DataFrame(columns=["id", "domain", "label", "old", "new"])
        rows = self.grades.rename(columns={"score_old": "old", "score": "new"})
        rows["label"] = self.label_sign * rows["label"] + 0.0
        moved = rows[(rows["new"] - rows["old"]).abs() > 0]
        return moved[["id", "domain", "label", "old", "new"]].reset_index(drop=True)


def compare_judges(
    judges: tuple[Judge, Judge],
    ask: Ask,
    rows: Sequence[Row],
    pairs: Sequence[Pair],
    prompts: Mapping[str, str],
    thresholds: tuple[float | None, float | None],
    label_sign: int = 1,
) -> Changes:
    """What changes from the old judge to the new, on the rows and on the pairs made of them.

    The rows' ratings and both thresholds are already turned so that higher is better.
    """
    if any(compares_pairs(judge) for judge in judges) or any(row.is_pair for row in rows):
        asked = [as_written(judge, ask(judge, prompts_of(judge, pairs))) for judge in judges]
        return Changes(compare_verdicts(*map(_preferences, judges, (pairs, pairs), asked)))
    preferences, grades = [], []
    for judge in judges:
        verdicts = ask(judge, rows)
        by_id = {row.id: verdict for row, verdict in zip(rows, verdicts, strict=True)}
        sides = [by_id[row.id] for row in prompts_of(judge, pairs)]
        preferences.append(_preferences(judge, pairs, sides))
        grades.append(grade_table(rows, verdicts, prompts))
    (old, new), (ends, new_ends) = grades, map(scale_ends, judges)
    if ends and new_ends and ends != new_ends:
        new["score"] = np.interp(new["score"], new_ends, ends)
    low, high = ends or (old["score"].min(), old["score"].max())
    new = new.assign(score_old=old["score"], truncated=old["truncated"] | new["truncated"])
    marks = PassMarks.of(ends, old, *thresholds, (direction(judges[0]), label_sign))
    span = marks.span if marks.span > 0 else high - low or 1.0
    return Changes(compare_verdicts(*preferences), new, marks, span, label_sign)


def _preferences(judge: Judge, pairs: Sequence[Pair], verdicts: Sequence[Verdict]) -> pd.DataFrame:
    """A judge with fine scores never ties exactly, so where the label is a tie, near is enough."""
    table = preference_table(judge, pairs, verdicts)
    if compares_pairs(judge):
        return table
    scores = pd.Series([verdict.score for verdict in verdicts], dtype=float)
    low, high = scale_ends(judge) or (scores.quantile(0.05), scores.quantile(0.95))
    is_near = np.abs(scores.to_numpy()[::2] - scores.to_numpy()[1::2]) < _NEAR_TIE * (high - low)
    return table.assign(verdict=table["verdict"].mask(is_near & (table["label"] == 0.5), 0.5))


def _preference_changes(pairs: pd.DataFrame, margin: float, *, is_graded: bool) -> list[Measure]:
    """The `loss` of agreement on labelled pairs, and the `flips` among the others.

    Flips are a share of all pairs, so that a few missing labels stop nothing.
    """
    pairs = pairs.assign(truncated=pairs["truncated"] | pairs["truncated_old"])
    labelled = pairs["label"].isin([0, 1])
    unlabelled = pairs["label"].isna() if labelled.any() or is_graded else ~labelled
    found = []
    if labelled.any():
        losses = measured(pairs, -pairs["change"])[labelled.to_numpy()]
        sentence = (
            "The new verdict is worse on {count} of the {total} pairs with a labelled "
            "winner, and better on {against}. The net loss of agreement is {}."
        )
        found.append(Measure("loss", sentence, losses, margin, best=-1, is_counted=True))
    if unlabelled.any():
        flips = measured(pairs, pairs["flipped"].where(unlabelled, 0))
        sentence = "{count} of all {total} pairs flipped and have no labelled winner: {}."
        blocking = partial(Measure, role="blocks", limits=(0, 1), is_counted=True)
        found.append(blocking("flips", sentence + _NEEDS_LABELS, flips, margin))
    return found


def _change_with_ties(pairs: pd.DataFrame, margin: float) -> list[Measure]:
    """The loss on all labelled pairs. It stands beside `loss`, which many ties would dilute."""
    if not (pairs["label"] == 0.5).any():
        return []
    pairs = pairs.assign(truncated=pairs["truncated"] | pairs["truncated_old"])
    pairs = pairs.dropna(subset="label")
    old, new = ((pairs[name] - pairs["label"]).abs() for name in ("verdict_old", "verdict"))
    sentence = (
        "The new verdict is worse on {count} of the {total} labelled pairs, ties included, "
        "and better on {against}. The net loss of agreement is {}, where naming a winner for a "
        "tie is half an error."
    )
    losses = measured(pairs, new - old)
    return [Measure("loss with ties", sentence, losses, margin, best=-1, is_counted=True)]


def _grade_changes(
    grades: pd.DataFrame, marks: PassMarks, span: float, margin: float
) -> list[Measure]:
    """The change in each measure of grading. A shift is a loss where it leaves the labels."""
    old, new = old_and_new(grades)
    labelled, found = old["label"].notna().to_numpy(), []
    if marks.are_known and labelled.any():
        before, after = (grading_measures(table, marks, 0, 0) for table in (old, new))
        found += [
            change_in(before[name], after[name], margin * (2 if name in _DOUBLE_MARGIN else 1))
            for name in ("accuracy", *_DOUBLE_MARGIN)
            if name in before and name in after
        ]
    blocking = partial(Measure, margin=margin, role="blocks", by_row=True)
    moved = (new["score"] - old["score"]).to_numpy() / span
    gap = (old["score"] - old["label"]).to_numpy() / marks.span
    # Labels on a scale of their own are compared as passes and fails, below.
    is_covered = labelled & marks.are_known
    about = "mean shift", "The mean score", " of the scale"
    found += _shifts(*about, old, moved, gap, is_covered, margin)
    if marks.in_doubt:
        sentence = "The mean score moves by {}." + _NEEDS_A_MARK
        size = measured(old, moved * (-1 if np.nansum(moved) < 0 else 1))
        found.append(blocking("shift", sentence, size, best=-1))
    if not math.isnan(marks.score):
        was, now = passes(old["score"], marks.score), passes(new["score"], marks.score)
        truth = passes(old["label"], marks.label) if marks.are_known else np.nan
        about = "pass rate", "The pass rate", ""
        found += _shifts(*about, old, now - was, was - truth, is_covered, margin)
        if not labelled.all():
            flips = measured(old, np.where(labelled, 0, np.abs(now - was)))
            sentence = "{count} of all {total} rows changed between pass and fail and have no label"
            sentence += ": {}." + _NEEDS_LABELS
            found.append(blocking("changed", sentence, flips, limits=(0, 1), is_counted=True))
    return found


def old_and_new(grades: pd.DataFrame) -> list[pd.DataFrame]:
    """Each judge's table of grades. A verdict that one of them lacks is dropped from both."""
    lost = grades["score"].isna() | grades["score_old"].isna()
    return [grades.assign(score=grades[name].mask(lost)) for name in ("score_old", "score")]


def change_in(old: Measure, new: Measure, margin: float) -> Measure:
    table = new.table.assign(value=new.table["value"] - old.table["value"])
    reach = new.sign * abs(new.worst - new.best)
    sentence = f"The change in {new.name} is {{}}."
    if new.is_counted:
        old_count, total = int(old.table["value"].sum()), old.table["value"].count()
        counts = f"from {old_count:,} to {int(new.table['value'].sum()):,} of {total:,} responses"
        sentence = f"The count for {new.name} goes {counts}, a change of {{}}."
    new = replace(new, is_counted=False)
    changed = replace(new, sentence=sentence, table=table, margin=new.sign * margin, rescale=None)
    limit = 2.0 if new.name == "kappa" else 1.0
    return replace(changed, best=-reach, worst=reach, form=f"+{new.form}", limits=(-limit, limit))


def _shifts(
    name: str,
    subject: str,
    unit: str,
    rows: pd.DataFrame,
    moved: np.ndarray,
    gap: np.ndarray,
    is_covered: np.ndarray,
    margin: float,
) -> list[Measure]:
    """`moved` is new less old, and `gap` is old less the label, or NaN with no such label.

    A shift stops a pass on rows that have no gap, unless other measures have them covered.
    """
    shift = partial(Measure, margin=margin, best=-1, by_row=True)
    whole = measured(rows, moved)
    if np.isnan(moved).all():
        return [shift(name, "", whole)]
    sentence = f"{subject} moves by {{}}{unit}."
    found = [shift(name, sentence, whole, role="shown", form="+.1%", is_neutral=True)]
    has_label = ~np.isnan(gap)
    if has_label.any():
        mean, offset = moved[has_label].mean(), gap[has_label].mean()
        away = abs(offset + mean) - abs(offset)
        values = (1 if mean >= 0 else -1) * moved - abs(mean) + away
        sentence = f"{subject} moves {{}}{unit} further from the labels."
        table = measured(rows, values)[has_label | np.isnan(moved)]
        found.append(shift(f"{name} gap", sentence, table))
    if (is_bare := ~(has_label | is_covered | np.isnan(moved))).any():
        values = np.where(has_label | is_covered, 0, moved)
        sign, verb = (1, "rises") if np.nanmean(values) >= 0 else (-1, "falls")
        sentence = f"{subject} {verb} by {{}}{unit}, on rows"
        if rows["label"][is_bare].isna().all():
            sentence += f" that have no label.{_NEEDS_LABELS}"
        else:
            sentence += f" whose labels are not on the judge's scale.{_NEEDS_A_MARK}"
        table = measured(rows, sign * values)
        found.append(shift(f"unlabelled {name}", sentence, table, role="blocks"))
    return found
