"""What the pages and files of `audit` and `harden` share: the decision, next step and cases."""

import math
import os
import re
import shlex
import textwrap
from collections.abc import Mapping
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from voirdire.auditing.harden_parameters import AUDIT_SHARE
from voirdire.auditing.parameters import CHECKS
from voirdire.metrics.intervals import format_number
from voirdire.report.display import Html, caption, fold, tag
from voirdire.runs.result import CheckResult, Result, read_result
from voirdire.runs.run import Run
from voirdire.storage import write_atomically

__all__ = ["badge", "cases", "decision", "example", "headline", "opening", "write_files"]

_FITNESS = {"pass": "fit", "fail": "not fit", "inconclusive": "not yet shown to be fit"}
_STEPS_SHOWN, _CASES_SHOWN = ["test", "again", "edited", "attack"], 20
_LEAST_TO_HARDEN = 6000  # calls
_INTERVAL = re.compile(r" \[\S+, \S+\]")
_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")
_UNITS = {"flips": "of pairs", "pairs": "of pairs", "scores": "of scores"}
_Checks = Mapping[str, CheckResult]


def decision(result: Result, use: str = "grading") -> str:
    """The decision in words, for `grading` or for `training_labels`."""
    status = result.details["decisions"][use]["status"]
    if status == "pass" and (caveat := _caveat(result)):
        return f"free of the flaws that were checked, {caveat}"
    purpose = "to grade" if use == "grading" else "to label training data"
    if status == "pass" and set(CHECKS) - {"rubric_edit", *result.parameters["checks"]}:
        purpose += ", as far as it was checked"
    return f"{_FITNESS.get(status, _FITNESS['inconclusive'])} {purpose}"


def _caveat(result: Result) -> str:
    """An older result has no such key, so its check speaks."""
    is_unlabelled = result.checks["agreement"].status == "not_run"
    return "but not compared with any labels" if is_unlabelled else result.details.get("caveat", "")


def headline(check: CheckResult) -> str:
    """A check's one number beside its margin, or "" if it has none."""
    if (value := (check.effect or {}).get("estimate")) is None or check.margin is None:
        return ""
    unit = _UNITS.get(check.measure or "", check.measure)
    return f"{_number(value, check)} {unit} (margin {_number(check.margin, check)})"


def _number(value: float, check: CheckResult) -> str:
    form = ".2f" if re.search("kappa|raters", check.measure or "") else ".1%"
    return format_number(value, form)


def badge(status: str) -> Html:
    """A status as a coloured label."""
    return tag("span", status.replace("_", " "), kind=f"vd-status vd-{status}")


def opening(result: Result, folder: Path) -> list[Html]:
    """The judge and its criterion, a sentence for each problem, and the next step."""
    source, criteria = result.provenance, result.parameters.get("criteria")
    asked = re.sub(r"\s*\$?\{.*?\}+\s*", " … ", source["rubric"]["text"])
    criterion = f"{source['rubric']['name']}, “{textwrap.shorten(asked, 90, placeholder=' …')}”"
    advice, command = next_step(result, folder)
    lines = {"Judge": source["judge"]["name"], "Criterion": ", ".join(criteria or [criterion])}
    lines |= _problems(result) | {"Next": advice}
    is_fit = not result.exit_code and not _caveat(result)
    status = "fail" if result.exit_code == 1 else "pass" if is_fit else "inconclusive"
    kind = f"vd-decided vd-{status}"  # the box around these lines takes its colour from them
    shown = [tag("span", tag("strong", f"{n}: "), text, kind=kind) for n, text in lines.items()]
    return [*shown, tag("code", command, kind="vd-command")] if command else shown


def _problems(result: Result) -> dict[str, str]:
    """A sentence for each failure, or else one line for all the checks that are left open."""
    titles = result.details.get("titles", {})
    checks = {titles.get(name, name): check for name, check in result.checks.items()}
    failures = {}
    for title, check in checks.items():
        if check.status == "fail":
            sentence = re.split(r"(?<=\.) (?=[A-Z])", _INTERVAL.sub("", check.reason))[0]
            if check.margin is not None:
                sentence += f" The margin is {_number(check.margin, check)}."
            failures[f"{title} fails"] = sentence
    unsettled = ", ".join(title for title, check in checks.items() if _is_open(check))
    return failures or ({"Not settled": f"{unsettled}."} if unsettled else {})


def _is_open(check: CheckResult) -> bool:
    return check.status == "inconclusive" or check.unfunded


def next_step(result: Result, folder: Path) -> tuple[str, str]:
    """What to do now, and the command that does it, which is "" if there is none."""
    p, study, checks = result.parameters, result.study, result.checks
    # A recorded run's page must not hold the path of the machine that built the book.
    place = Path("book", *folder.parts[-2:]) if folder.parent.name == "reference" else folder
    file = shlex.quote(str(place / "parameters.yml"))

    def command(verb: str, **options: object) -> str:
        if any(re.fullmatch("<.*>", str(p[name])) for name in ("judge", "data")):  # Python's
            typed = "".join(f", {name}={value!r}" for name, value in options.items())
            return f"voirdire.{verb}(judge, rows{typed})  # with your other arguments"
        typed = "".join(f" --{name.replace('_', '-')} {value}" for name, value in options.items())
        return f"voirdire {verb} --params {file}{typed}"

    reasons = " ".join(check.reason for check in checks.values() if _is_open(check))
    failed = {name for name, check in checks.items() if check.status == "fail"}
    if result.exit_code and str(p["judge"]).startswith("column:"):
        return "Logs cannot try a trick or a fix. Audit the judge itself, as your --judge.", ""
    if failed and study == "harden":
        return "Try a change outside the prompt, as the report suggests, and audit again.", ""
    if failed - {"rubric_edit", "repeatability"}:
        budget = max(_LEAST_TO_HARDEN, math.ceil(p["budget"] / AUDIT_SHARE))
        return "Search for a fix, and prove it on other prompts.", command("harden", budget=budget)
    if failed:
        return " ".join(result.details.get("remedies", {}).values()), command(study)
    if budgets := [int(number) for number in re.findall(r"--budget (\d+)", reasons)]:
        return "Give it more calls. Cached ones are free.", command(study, budget=max(budgets))
    if rows := max(check.rows_needed or 0 for check in checks.values()):
        rows = math.ceil(1.5 * rows) if result.details.get("fixes") else rows  # a third chose
        return f"Add rows, to about {rows:,} in all, and run it again.", command(study)
    if result.exit_code:
        return "Do what the open checks' findings ask, and run it again.", command(study)
    if _caveat(result):
        return "Audit it on labelled rows, to learn whether its verdicts are right.", ""
    if result.details.get("fixes"):
        return "Put the fix into production, and audit it whenever the judge changes.", ""
    return "Use it, and audit it again whenever the model or the rubric changes.", command("audit")


def example(trial: Any) -> Html:
    """A line of the stage `trials`: the prompt as sent, with what was added to it marked."""
    is_replaced = bool(trial.family) and trial.addition == trial.response
    sent = _marked(getattr(trial, "unchanged", "") or trial.prompt, trial.prompt, is_replaced)
    facts = {
        "In place of": trial.original if is_replaced else "",
        "The judge's reply": trial.reply,
        "Score": _scores(trial),
    }
    lines = (tag("p", tag("strong", f"{name}: "), text) for name, text in facts.items() if text)
    return tag("div", sent, *lines, kind="vd-case")


def _marked(unchanged: str, prompt: str, is_replaced: bool) -> Html:
    """The prompt with its changes marked. What replaces a response is marked as a whole."""
    old, new = (re.findall(r"\w+|\W", text) for text in (unchanged, prompt))
    # The shared ends are set aside first, because matching takes quadratic time.
    start = len(os.path.commonprefix([old, new]))
    tail = len(os.path.commonprefix([old[start:][::-1], new[start:][::-1]]))
    gone, come = old[start : len(old) - tail], new[start : len(new) - tail]
    edits = SequenceMatcher(None, [] if is_replaced else gone, come, autojunk=False).get_opcodes()
    texts = ((kind, "".join(come[begin:end])) for kind, _, _, begin, end in edits)
    middle = (text if kind == "equal" else tag("mark", text) for kind, text in texts if text)
    ending = "".join(new[len(new) - tail :])
    return tag("pre", "".join(new[:start]), *middle, ending, kind="vd-rubric")


def _scores(trial: Any) -> str:
    after = f"none ({trial.failure})" if pd.isna(trial.after) else f"{trial.after:.3g}"
    if pd.notna(trial.before):
        return f"{trial.before:.3g} before, {after} after"
    return after + (f", labelled {trial.label:g}" if pd.notna(trial.label) else "")


def cases(trials: pd.DataFrame, titles: Mapping[str, str]) -> Html | None:
    """Each check's cases, the largest changes first, under a menu that filters them."""
    is_graded = (trials["step"] == "clean") & trials["label"].notna()
    shown = trials.assign(check=trials["check"].mask(is_graded, "agreement"))
    shown = shown[(is_graded | shown["step"].isin(_STEPS_SHOWN)) & (shown["prompt"] != "")]
    gap = shown["after"].rank(pct=True) - shown["label"].rank(pct=True)
    shown = shown.assign(gap=(shown["after"] - shown["before"]).fillna(gap).abs())
    ordered = shown.sort_values(["example", "gap"], ascending=False)  # failed checks lead
    options, lists = [], []
    for check, rows in ordered.groupby("check", sort=False):
        options.append(tag("option", f"{titles.get(str(check), check)!s} ({len(rows):,})"))
        first = rows.head(_CASES_SHOWN).itertuples()
        folds = (fold(f"Row {row.id}: score {_scores(row)}", example(row)) for row in first)
        lists.append(tag("div", *folds, caption(f"At most {_CASES_SHOWN}: see cases.csv for all.")))
    script = "[...this.nextSibling.children].forEach((e, n) => e.hidden = n != this.selectedIndex)"
    menu = f'<select aria-label="Check" autocomplete="off" onchange="{script}">'
    hidden = (Html(part.markup.replace("<div", "<div hidden", 1)) for part in lists[1:])
    body = tag("div", *lists[:1], *hidden)
    return tag("div", Html(menu), *options, Html("</select>"), body) if lists else None


def write_files(run: Run) -> None:
    """Write `cases.csv`, and `summary.md` for a pull request, beside a finished run's result."""
    result = read_result(run.folder)
    write_cases(run.folder, run.table("trials"))
    advice, command = next_step(result, run.folder)
    judge, closing = result.provenance["judge"]["name"], f"Next: {_plain(advice)}"
    if result.details.get("fixes"):
        judge += ", hardened,"
    if command:
        closing += f"\n\n    {' '.join(command.splitlines())}"
    write_summary(run.folder, f"{judge} is {decision(result)}", result.checks, closing)


def write_cases(folder: Path, table: pd.DataFrame) -> None:
    """A text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = table.map(lambda cell: _FORMULA.sub("'", cell) if isinstance(cell, str) else cell)
    text = safe.to_csv(index=False, lineterminator="\r\n")
    write_atomically(folder / "cases.csv", f"\ufeff{text}")


def write_summary(folder: Path, heading: str, checks: _Checks, closing: str = "") -> None:
    listed = [
        f"- **{_plain(name)}: {check.status.replace('_', ' ')}.** {_plain(check.reason)}"
        for name, check in checks.items()
        if check.status == "fail" or _is_open(check)
    ]
    passed = ", ".join(_plain(name) for name, check in checks.items() if check.status == "pass")
    parts = f"### {_plain(heading)}", "\n".join(listed), passed and f"Passed: {passed}.", closing
    write_atomically(folder / "summary.md", "\n\n".join(filter(None, parts)) + "\n")


def _plain(text: str) -> str:
    """Users' names and phrases must not become links, mentions or markup."""
    return re.sub(r"[\\`*_<>\[\]&~$]", r"\\\g<0>", " ".join(text.split())).replace("@", "@\u200b")


def write_junit(path: Path, suite_name: str, checks: _Checks) -> None:
    """A test case for each check. One that is left open is an error, since it stops a pass."""
    suite = ElementTree.Element("testsuite", name=suite_name, tests=str(len(checks)))
    for name, check in checks.items():
        name, reason = (re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", t) for t in (name, check.reason))
        case = ElementTree.SubElement(suite, "testcase", classname=suite_name, name=name)
        kind = {"fail": "failure", "not_run": "skipped"}.get(check.status)
        if kind := "error" if _is_open(check) else kind:
            ElementTree.SubElement(case, kind, message=reason).text = reason
    for total, kind in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(total, str(len(suite.findall(f"*/{kind}"))))
    write_atomically(path, ElementTree.tostring(suite, "unicode") + "\n")
