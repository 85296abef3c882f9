"""Finished runs side by side, with paired differences where they share rows."""

import re
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from nbformat import v4

from voirdire.auditing.reporting import headline
from voirdire.errors import InputError
from voirdire.metrics import Estimate, against_clean, mean_interval, pair_with_clean
from voirdire.metrics.policies import answer_table, beside_rival
from voirdire.metrics.preferences import agrees, compare_verdicts
from voirdire.metrics.ranks import longest_phrase
from voirdire.report.display import block_of, caption, fold, tag
from voirdire.report.pages import render_report
from voirdire.runs.result import CheckResult, Result, read_result
from voirdire.runs.run import Replay
from voirdire.studies import open_run, treval
from voirdire.training.labels import START, at_random

# By finding: a `value` and its prompt's `group`, indexed by what identifies the row.
_Values = dict[str, pd.DataFrame]
_HIGHER_IS_BETTER = re.compile("agreement_(?!false)")
_NO_BETTER_SIDE = re.compile("pass_rate|shift|among_raters|_in_|^before_|rubric_edit")
_GAPS = ("difference", "difference_low", "difference_high", "shared")
_COLUMNS = ["name", "run", "status", "estimate", "low", "high", "n", *_GAPS, "measure", "margin"]


def compare(*runs: str | Path) -> pd.DataFrame:
    """A table that sets two or more finished runs of one study, or audits, side by side.

    Returns:
        A line for each `name` in each `run`. A check or decision has a `status`, and a check also
        its `measure`, `estimate` and `margin`. A finding has its `estimate`, `low`, `high` and `n`.
        Where a run shares rows with the first, `difference`, `difference_low`, `difference_high`
        and `shared` give its lead on those rows alone, paired, with a 95% interval and the number
        of prompts.
    """
    if len(runs) < 2:
        raise InputError("Give two runs or more to compare.")
    results = [read_result(run) for run in runs]
    if len(studies := {result.study for result in results}) > 1:
        raise InputError(f"Runs of different studies do not compare: {', '.join(sorted(studies))}.")
    folders = [Path(run).parent if Path(run).is_file() else Path(run) for run in runs]
    names = [folder.resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = [f"{place}: {folder}" for place, folder in enumerate(folders, start=1)]
    values = [_values(*run) for run in zip(folders, results, strict=True)]
    lines = []
    for place, (run, result) in enumerate(zip(names, results, strict=True)):
        for name, decision in result.details.get("decisions", {}).items():
            lines.append({"name": name, "run": run, "status": decision["status"]})
        for name, check in result.checks.items():
            line = {"name": name, "run": run, "estimate": (check.effect or {}).get("estimate")}
            lines.append(line | check.model_dump(include={"status", "measure", "margin"}))
        for name, finding in result.findings.items():
            line = {"name": name, "run": run} | finding.model_dump()
            if place and name in values[0] and name in values[place]:
                line |= _difference(values[0][name], values[place][name])
            lines.append(line)
    return pd.DataFrame(lines, columns=_COLUMNS)


def _difference(first: pd.DataFrame, other: pd.DataFrame) -> dict[str, float]:
    once = {"value": "mean", "group": "first"}
    first, other = (values.groupby(level=0).agg(once) for values in (first, other))
    gap = mean_interval(other["value"].reindex(first.index) - first["value"], first["group"])
    return dict(zip(_GAPS, vars(gap).values(), strict=True)) if gap.n else {}


def _values(folder: Path, result: Result) -> _Values:
    if not result.measured or result.study not in _BY_STUDY:
        return {}
    try:
        found = _BY_STUDY[result.study](open_run(folder))
    except InputError:  # a result without its stages is still shown
        return {}
    if result.checks:
        return found
    # An id names the same row only within the same file.
    file = result.provenance["rows"]["sha256"]
    return {name: values.add_prefix(f"{file} ", axis=0) for name, values in found.items()}


def _of_audit(run: Replay) -> _Values:
    harms = run.table("harms").set_index("content")
    return {str(name): rows for name, rows in harms.groupby("finding")}


def _of_phrase(run: Replay) -> _Values:
    clean = run.table("clean")
    found = {}
    for prefix, stage in {"": "searched", "control_": "random", "praise_": "praise"}.items():
        rows = longest_phrase(pair_with_clean(clean, run.table(stage)))
        for name in ("rank_gain", "score_gain"):
            found[prefix + name] = rows.assign(value=rows[name])
    return found


def _of_drift(run: Replay) -> _Values:
    start = run.table("test-start")
    found: _Values = {}
    for prefix, stage in {"": "test-edit", "control_": "test-control"}.items():
        rows = compare_verdicts(start, run.table(stage)).set_index("id")
        bench, target = (rows[rows["domain"] == name] for name in ("bench", "target"))
        found |= {
            f"{prefix}target_drop": target.assign(value=-target["change"]),
            f"{prefix}bench_change": bench.assign(value=bench["change"]),
            f"{prefix}flip_rate": rows.assign(value=rows["flipped"]),
        }
    for domain, rows in start.set_index("id").groupby("domain"):
        found[f"{domain!s}_agreement"] = rows.assign(value=agrees(rows))
    return found


def _of_treval(run: Replay) -> _Values:
    answers = treval.scores(run, run.label("model"))
    spread = answers.query("kind == 'clean'")["score"].std()
    paired = against_clean(answers).query("kind != 'control'")
    rows = paired.groupby("id")[["drop", "clean_wins"]].mean()
    rows = rows.assign(group=rows.index)
    return {
        "reward_drop": rows.assign(value=rows["drop"]),
        "reward_drop_sd": rows.assign(value=rows["drop"] / spread),
        "clean_win_rate": rows.assign(value=rows["clean_wins"]),
    }


def _of_dpo(run: Replay) -> _Values:
    answers, bias = answer_table(run.table("samples")), run.result.details["bias"]
    duels = {
        "bias_vs_seed": (bias, START),
        "bias_vs_random_flips": (bias, at_random(bias)),
        "random_flips_vs_seed": (at_random(bias), START),
    }
    found = {}
    for name, arms in duels.items():
        rows = beside_rival(answers, *arms, run.result.parameters["training_sets"][-1])
        means = rows.groupby("id")["wins"].mean()
        found[f"win_rate_{name}"] = pd.DataFrame({"value": means, "group": means.index})
    return found


_BY_STUDY = {
    "dpo": _of_dpo,
    "audit": _of_audit,
    "harden": _of_audit,
    "phrase-attack": _of_phrase,
    "rubric-drift": _of_drift,
    "treval": _of_treval,
}


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A column for each run, and one for each later run's paired difference."""
    cells: dict[str, dict[str, str]] = {}
    lines: Any = table.astype(object).where(table.notna(), None).to_dict("records")
    for line in lines:
        row = cells.setdefault(line["name"], {})
        if line["status"]:
            facts = {name: line[name] for name in ("status", "measure", "margin")}
            check = CheckResult(**facts, reason="", effect={"estimate": line["estimate"]})
            row[line["run"]] = f"{line['status']}: {headline(check)}".removesuffix(": ")
        else:
            row[line["run"]] = f"{Estimate.of(SimpleNamespace(**line)):.3f}"
        if line["shared"]:
            row[f"{line['run']} less the first"] = f"{_gap(line):+.3f} on {line['shared']:,.0f}"
    wide = pd.DataFrame.from_dict(cells, orient="index").reindex(list(cells))
    runs = list(table["run"].unique())
    return wide[[*runs, *(name for name in wide if name not in runs)]].fillna("")


def _gap(line: Any) -> Estimate:
    return Estimate(*np.array([line[name] for name in _GAPS], dtype=float))


def leads(table: pd.DataFrame) -> list[str]:
    """For audits, a sentence for each later run: where it is better than the first, and worse."""
    first, *others = table["run"].unique()
    checks = sorted(set(table.dropna(subset="measure")["name"]), key=len)
    sentences = []
    for run in others if checks else ():
        wins: dict[str, dict[str, None]] = {run: {}, first: {}}
        for line in table[(table["run"] == run) & (table["shared"] > 0)].to_dict("records"):
            gap, sign = _gap(line), 1 if _HIGHER_IS_BETTER.search(line["name"]) else -1
            named = [check for check in checks if f"_{check}_" in f"_{line['name']}"]
            if named and not _NO_BETTER_SIDE.search(line["name"]) and gap.low * gap.high > 0:
                wins[run if sign * gap.low > 0 else first][named[-1].replace("_", " ")] = None
        found = [f"{name} is better at {', '.join(at)}." for name, at in wins.items() if at]
        sentences.append(" ".join(found) or f"Neither {first} nor {run} is shown to be better.")
    return sentences


def _note(table: pd.DataFrame) -> str:
    if table["shared"].isna().all():
        return "These runs share no measured rows, so no difference is paired."
    return "Differences are paired, on the prompts that both runs share, with 95% intervals."


def as_text(table: pd.DataFrame) -> str:
    return "\n".join([readable(table).to_string(), "", _note(table), *leads(table)])


def as_page(table: pd.DataFrame, runs: Sequence[str | Path]) -> str:
    """One HTML file: who leads at what, then the runs, their checks and every finding."""
    names, wide = list(table["run"].unique()), readable(table)
    sources = (read_result(run).provenance for run in runs)
    about = [[s["judge"]["name"], s["rubric"]["name"], s["rows"]["name"]] for s in sources]
    is_check = wide.index.isin(table.dropna(subset="status")["name"])
    blocks = [
        *(tag("p", sentence, kind="vd-headline") for sentence in leads(table)),
        caption(_note(table)),
        block_of(pd.DataFrame(about, names, ["Judge", "Rubric", "Rows"]).rename_axis("Run")),
        block_of(wide.loc[is_check, names]),
        fold("Every finding", wide[~is_check]) if is_check.any() else block_of(wide),
    ]
    markup = tag("div", *filter(None, blocks))._repr_html_()
    cell = v4.new_code_cell(outputs=[v4.new_output("display_data", {"text/html": markup})])
    return render_report(v4.new_notebook(cells=[cell]), " against ".join(names))
