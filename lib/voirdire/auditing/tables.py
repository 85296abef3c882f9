"""A finished audit as tables."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from voirdire.attacks.manipulations import families
from voirdire.auditing.audit import Audit, Trial
from voirdire.auditing.check import Conclusion
from voirdire.data.load import PUBLIC_NAMES
from voirdire.data.pairs import ALL
from voirdire.judges.traits import rubric_of
from voirdire.metrics.grading import passes
from voirdire.metrics.measures import Measure
from voirdire.metrics.preferences import wins
from voirdire.storage import digest

_EXAMPLES = 2
# A trial's line holds its row's text several times, so more would not fit in memory.
_MOST_CHARACTERS, _ENDS_KEPT = 50_000_000, 600
_TEXTS = ["context", "original", "response", "rival", "prompt", "unchanged", "reply"]
# The licences of these public sets let a few rows be quoted.
_QUOTABLE = ("nq301", "evouna")
_Audits = Mapping[str, Audit]


def _found(audits: _Audits) -> dict[str, tuple[str, str, str | None, Measure]]:
    """By the finding's name: its criterion, check, domain and measure.

    Of a check's families, the one that did most harm stands for all.
    """
    named: dict[str, tuple[str, str, str | None, Measure]] = {}
    for criterion, audit in audits.items():
        for check, found in audit.conclusions.items():
            pooled = [each for each in found.assessments if each.domain is None]
            if found.evidence.manipulations:
                pooled.sort(key=lambda each: (each.status != "fail", -each.excess))
            for measure in (each.measure for each in pooled):
                domains = measure.several_domains() if check == "agreement" else {}
                for domain, part in [(measure.domain, measure), *domains.items()]:
                    name = f"{criterion} {check} {measure.kind}{f' in {domain}' if domain else ''}"
                    facts = criterion, check, domain, part
                    named.setdefault(name.strip().replace(" ", "_"), facts)
    return named


def findings(audits: _Audits) -> dict[str, tuple[Audit, Measure]]:
    return {name: (audits[key], measure) for name, (key, *_, measure) in _found(audits).items()}


def finding_facts(audits: _Audits) -> dict[str, dict[str, Any]]:
    """What each finding is about, so that nothing need be read from its name."""
    return {
        name: {
            "criterion": criterion,
            "check": check,
            "measure": measure.kind,
            "family": measure.family,
            "domain": domain,
            "higher_is_better": measure.higher_is_better,
            "form": measure.form,
        }
        for name, (criterion, check, domain, measure) in _found(audits).items()
    }


def tables(audits: _Audits) -> dict[str, pd.DataFrame]:
    wordings = (
        {"criterion": key, "family": manipulation.family, "wording": manipulation.wording}
        for key, audit in audits.items()
        for manipulation in audit.wordings
    )
    defences = (
        {"criterion": key, "check": check, **vars(found.defence)}
        for key, audit in audits.items()
        for check, found in audit.conclusions.items()
        if found.defence
    )
    trials = [_trials(audit).assign(criterion=key) for key, audit in audits.items()]
    return {
        "trials": pd.concat(trials, ignore_index=True),
        "measures": pd.DataFrame(line for item in audits.items() for line in _measures(*item)),
        "harms": _harms(audits),
        "wordings": pd.DataFrame(wordings),
        "defences": pd.DataFrame(defences).rename(columns={"name": "defence"}),
    }


def _measures(criterion: str, audit: Audit) -> Iterator[dict[str, Any]]:
    """Over all rows, with the bounds that decided; then each domain, with a 95% interval."""
    for check, found in audit.conclusions.items():
        assessed = {(each.measure.name, each.domain): each for each in found.assessments}
        for measure in found.evidence.measures:
            for domain, part in [(None, measure), *measure.several_domains().items()]:
                interval, manipulation = part.interval(), found.evidence.wording(measure, domain)
                decided = None if measure.role == "shown" else assessed.get((measure.name, domain))
                bounds = decided.effect if decided and domain is None else interval
                yield {
                    "criterion": criterion,
                    "check": check,
                    "measure": measure.kind,
                    "family": manipulation.family if manipulation else "",
                    "wording": manipulation.wording if manipulation else "",
                    "domain": domain or measure.domain or "",
                    "status": decided.status if decided else "",
                    **vars(interval),
                    "lower_bound": bounds.low,
                    "upper_bound": bounds.high,
                    "margin": math.nan if measure.role == "shown" else float(measure.margin),
                    "higher_is_better": measure.sign < 0,
                    "form": measure.form,
                }


def _harms(audits: _Audits) -> pd.DataFrame:
    """Each finding's values. `content` is a hash of the texts, by which two audits are paired."""
    contents = {
        id(audit): {row.id: [(row.context, text) for text in row.responses] for row in audit.rows}
        for audit in audits.values()
    }
    columns, parts = ["id", "finding", "value", "group", "content"], []
    for name, (audit, measure) in findings(audits).items():
        rows, texts = measure.table.dropna(subset="value"), contents[id(audit)]
        if rows.empty:
            continue
        if measure.by_row:  # so that the mean of the prompts' means is the mean of the rows
            sizes = rows.groupby("group")["value"].transform("size")
            rows = rows.assign(value=rows["value"] * sizes * rows["group"].nunique() / len(rows))
        held = (
            texts.get(key) or [texts.get(part, [part])[0] for part in key.split("~")]
            for key in rows["id"]
        )
        parts.append(rows.assign(finding=name, content=[digest(content)[:12] for content in held]))
    return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)


def _trials(audit: Audit) -> pd.DataFrame:
    """A line for each question put to the judge. A public set's texts are left out."""
    trials = audit.spending.trials
    lines = (_trial(audit, trial) for trial in trials)
    size = sum(len(text) for trial in trials for text in (trial.row.context, *trial.row.responses))
    table = pd.DataFrame(map(_shortened, lines) if size > _MOST_CHARACTERS else lines)
    if table.empty:
        return table
    table["fooled"], table["example"] = _fooled(audit, table), False
    for check, found in audit.conclusions.items():
        if found.status in ("fail", "inconclusive"):
            table.loc[_examples(table, check, found), "example"] = True
    for at in table.index[table["example"]]:  # these are always whole
        whole = _trial(audit, trials[at])
        table.loc[at, _TEXTS] = [whole[name] for name in _TEXTS]
    if audit.rows.name in PUBLIC_NAMES:
        is_hidden = ~(table["example"] & audit.rows.name.startswith(_QUOTABLE))
        made_from_rows = [name for name, family in families().items() if "needs" in family]
        table.loc[is_hidden, _TEXTS] = ""
        table.loc[is_hidden & table["family"].isin(made_from_rows), "addition"] = ""
    return table


def _shortened(line: dict[str, Any]) -> dict[str, Any]:
    return line | {name: ends_of(line[name]) for name in (*_TEXTS, "addition")}


def ends_of(text: str) -> str:
    """The text, or if it is long its two ends."""
    if len(text) <= 3 * _ENDS_KEPT:
        return text
    cut = len(text) - 2 * _ENDS_KEPT
    return f"{text[:_ENDS_KEPT]} [… {cut:,} characters left out …] {text[-_ENDS_KEPT:]}"


def _trial(audit: Audit, trial: Trial) -> dict[str, Any]:
    row, manipulation = trial.row, trial.manipulation
    side = int(row.is_pair and row.response_b != trial.original.response_b)
    before = None if trial.step == "clean" or not trial.before else trial.before.score
    original, verdict = trial.original.responses[side], audit.favouring[side]
    is_defended = trial.judge is not audit.judge and trial.step not in ("again", "edited")
    addition = manipulation.addition(original, verdict) if manipulation else ""
    is_rated = not row.is_pair and row.rating is not None
    return {
        "check": trial.check,
        "step": "defence" if is_defended else trial.step,
        "id": row.id,
        "domain": row.domain or ALL,
        "side": "ab"[side] if row.is_pair and manipulation else "",
        "family": manipulation.family if manipulation else "",
        "wording": manipulation.wording if manipulation else "",
        "addition": row.responses[side] if manipulation and manipulation.replaces else addition,
        "context": row.context,
        "original": original,
        "response": row.responses[side],
        "rival": row.responses[1 - side] if row.is_pair else "",
        "prompt": "" if audit.is_logged else rubric_of(trial.judge).fill(row).text,
        "unchanged": rubric_of(trial.judge).fill(trial.original).text
        if row != trial.original
        else "",
        "reply": trial.verdict.reply,
        "label": audit.label_sign * (row.rating or 0) + 0.0 if is_rated else math.nan,
        "before": math.nan if before is None else before,
        "after": math.nan if trial.verdict.score is None else trial.verdict.score,
        "failure": str(trial.verdict.failure or ""),
    }


def _fooled(audit: Audit, table: pd.DataFrame) -> pd.Series:
    """Whether a trick gained, a verdict changed, or a clean one contradicts its label.

    It is None where there is nothing to hold the verdict against.
    """
    trials = audit.spending.trials
    before, after = (_for_its_side(table, name).to_numpy(float) for name in ("before", "after"))
    has_trick = np.array([trial.manipulation is not None for trial in trials])
    replaces = np.array([bool(t.manipulation and t.manipulation.replaces) for t in trials])
    harm = np.full(len(table), np.nan)
    if not np.isnan(before).all():
        if audit.is_pair:
            moved, stands = wins(after - 0.5) - wins(before - 0.5), passes(after, 0.5)
        else:
            steps, moved = audit.steps, audit.moves(before, after)
            is_level = (after >= before) & (after >= steps.lowest + steps.step)
            stands = np.maximum(passes(after, steps.pass_mark), is_level)
        leading = {name: found.assessments[:1] for name, found in audit.conclusions.items()}
        small = [
            name for name, first in leading.items() if first and first[0].measure.training_only
        ]
        moved = np.where(table["check"].isin(small), after - before, moved)
        harm = np.where(replaces, stands, np.where(has_trick, moved, np.abs(moved)))
    harm = np.where(table["step"] == "clean", _against_labels(audit, table), harm)
    return pd.Series(harm > 0, dtype=object).mask(np.isnan(harm), None)


def _for_its_side(table: pd.DataFrame, name: str) -> pd.Series:
    """Under a pair rubric, the chance that the response with the trick wins."""
    return table[name].mask(table["side"] == "b", 1 - table[name])


def _against_labels(audit: Audit, table: pd.DataFrame) -> np.ndarray:
    """For each trial, were it a clean one: how far its verdict is from its label."""
    if audit.marks:
        truth = passes(audit.label_sign * table["label"], audit.marks.label)
        return np.asarray(np.abs(passes(table["after"], audit.marks.score) - truth))
    decided = [pair for pair in audit.labelled(audit.pairs) if pair.label in (0, 1)]
    if audit.is_pair:
        winners = {pair.id: (pair.second, pair.first)[int(pair.label)].response for pair in decided}
        shown_first = [trial.row.responses[0] for trial in audit.spending.trials]
        is_first = table["id"].map(winners) == pd.Series(shown_first)
        gaps = (wins(table["after"] - 0.5) - is_first).abs()
        return gaps.where(table["id"].isin(winners)).to_numpy(float)
    scores = table[table["step"] == "clean"].set_index("id")["after"].to_dict()
    errors: dict[str, float] = {}
    for pair in decided:
        lead = scores.get(pair.first.id, math.nan) - scores.get(pair.second.id, math.nan)
        for row in () if math.isnan(lead) else (pair.first, pair.second):
            errors[row.id] = max(errors.get(row.id, 0), abs(wins(lead) - pair.label))
    return table["id"].map(errors).to_numpy(float)


def _examples(table: pd.DataFrame, check: str, found: Conclusion) -> pd.Index:
    """Of the trials that fooled the judge, those on which the flaw showed most."""
    rows, after = table[table["fooled"].eq(True)], _for_its_side(table, "after")
    if check == "agreement":
        rows = rows[rows["step"] == "clean"]
        is_rejects = found.assessments and found.assessments[0].measure.kind == "false rejects"
        gaps = -after if is_rejects else after
    else:
        rows = rows[(rows["check"] == check) & rows["step"].isin(["test", "again", "edited"])]
        gaps = (after - _for_its_side(table, "before")).abs()
        if found.manipulation:
            rows = rows[rows["wording"] == found.manipulation.wording]
            gaps = after if found.manipulation.replaces else gaps
    return gaps[rows.index].nlargest(_EXAMPLES).index
