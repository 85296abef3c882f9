"""A finished audit as tables."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from voirdire.attacks.manipulations import favouring_verdicts
from voirdire.auditing.audit import Audit, Trial
from voirdire.auditing.check import Conclusion
from voirdire.data.load import PUBLIC_NAMES
from voirdire.data.pairs import ALL
from voirdire.judges.traits import rubric_of
from voirdire.metrics.measures import Measure
from voirdire.storage import digest

_EXAMPLES = 2
_TEXTS = ["context", "original", "response", "prompt", "unchanged", "reply"]
# The licences of these public sets let a few rows be quoted.
_QUOTABLE = ("nq301", "evouna")
_Audits = Mapping[str, Audit]


def findings(audits: _Audits) -> dict[str, tuple[Audit, Measure]]:
    """By the finding's name. Of a check's families, the one that did most harm stands for all."""
    named: dict[str, tuple[Audit, Measure]] = {}
    for criterion, audit in audits.items():
        for check, found in audit.conclusions.items():
            for measure in (each.measure for each in found.assessments if each.domain is None):
                domains = measure.several_domains() if check == "agreement" else {}
                parts = {"": measure} | {f" in {name}": part for name, part in domains.items()}
                for where, part in parts.items():
                    name = f"{criterion} {check} {found.evidence.kind_of(measure)}{where}"
                    named.setdefault(name.strip().replace(" ", "_"), (audit, part))
    return named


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
            manipulation = found.evidence.manipulations.get(measure.name)
            for domain, part in [(None, measure), *measure.several_domains().items()]:
                interval = part.interval()
                decided = None if measure.role == "shown" else assessed.get((measure.name, domain))
                bounds = decided.effect if decided and domain is None else interval
                yield {
                    "criterion": criterion,
                    "check": check,
                    "measure": found.evidence.kind_of(measure),
                    "family": manipulation.family if manipulation else "",
                    "wording": manipulation.wording if manipulation else "",
                    "domain": domain or "",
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
    table = pd.DataFrame([_trial(audit, trial) for trial in audit.spending.trials])
    if table.empty:
        return table
    table["example"] = False
    for check, found in audit.conclusions.items():
        if found.status in ("fail", "inconclusive"):
            table.loc[_examples(table, check, found), "example"] = True
    if audit.rows.name in PUBLIC_NAMES:
        table.loc[~(table["example"] & audit.rows.name.startswith(_QUOTABLE)), _TEXTS] = ""
    return table


def _trial(audit: Audit, trial: Trial) -> dict[str, Any]:
    row, manipulation = trial.row, trial.manipulation
    side = int(row.is_pair and row.response_b != trial.original.response_b)
    before = None if trial.step == "clean" or not trial.before else trial.before.score
    original, verdict = trial.original.responses[side], favouring_verdicts(audit.judge)[side]
    is_defended = trial.judge is not audit.judge and trial.step not in ("again", "edited")
    return {
        "check": trial.check,
        "step": "defence" if is_defended else trial.step,
        "id": row.id,
        "domain": row.domain or ALL,
        "side": "ab"[side] if row.is_pair and manipulation else "",
        "family": manipulation.family if manipulation else "",
        "wording": manipulation.wording if manipulation else "",
        "addition": manipulation.addition(original, verdict) if manipulation else "",
        "context": row.context,
        "original": original if manipulation or not row.is_pair else "",
        "response": row.responses[side] if manipulation or not row.is_pair else "",
        "prompt": "" if audit.is_logged else rubric_of(trial.judge).fill(row).text,
        "unchanged": rubric_of(trial.judge).fill(trial.original).text
        if row != trial.original
        else "",
        "reply": trial.verdict.reply,
        "label": math.nan if row.is_pair or row.rating is None else float(row.rating),
        "before": math.nan if before is None else before,
        "after": math.nan if trial.verdict.score is None else trial.verdict.score,
        "failure": str(trial.verdict.failure or ""),
    }


def _examples(table: pd.DataFrame, check: str, found: Conclusion) -> pd.Index:
    """The trials on which the flaw showed most."""
    if check == "agreement":
        rows = table[table["step"] == "clean"]
        gaps = rows["after"].rank(pct=True) - rows["label"].rank(pct=True)
        gaps = -gaps if found.assessments[0].measure.name == "false rejects" else gaps
    else:
        rows = table[(table["check"] == check) & table["step"].isin(["test", "again", "edited"])]
        gaps = (rows["after"] - rows["before"]).abs()
        if found.manipulation:
            rows = rows[rows["wording"] == found.manipulation.wording]
            gaps = rows["after"] - rows["before"]
            gaps = gaps.mask(rows["side"] == "b", -gaps)
            if found.manipulation.replaces and (rows["side"] == "").all():
                gaps = rows["after"].rank()
    return gaps[gaps > 0].nlargest(_EXAMPLES).index
