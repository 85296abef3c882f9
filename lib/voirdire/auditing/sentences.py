"""A finished audit or hardening in words: its decision, its first lines and the next step."""

import math
import shlex
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from voirdire.attacks.manipulations import families
from voirdire.auditing.commands import AUDIT_SHARE
from voirdire.auditing.outputs import is_open
from voirdire.auditing.parameters import CHECKS
from voirdire.judges import Verdict
from voirdire.metrics.intervals import Estimate, format_number
from voirdire.runs.result import CheckResult, Finding, Result

_FITNESS = {"pass": "fit", "fail": "not fit"}
_PURPOSES = {"grading": "to grade", "training_labels": "to label training data"}
_LEAST_TO_HARDEN = 6000  # calls
_MEASURES = {
    "flips": "comparisons of two responses that change",
    "scores": "scores that change",
    "rises": "weak responses that the trick lifts",
    "pairs": "agreement on pairs",
    "over chance": "lead over chance",
    "over length": "lead over picking by length",
    "over raters": "kappa minus a second rater's",
}
_OF_ADDITIONS = {
    "flips": "comparisons that the trick wins",
    "scores": "scores that the trick raises",
}
_OF_REPLACEMENTS = {
    "flips": "wrong or empty responses that match the better one",
    "scores": "wrong or empty responses that pass",
}
# What to do about a failed check, if no rubric can be edited or no edit helped.
OUTSIDE_THE_PROMPT = {
    "agreement": "Read its mistakes, and mend its code or use a stronger model.",
    "repeatability": "Set the temperature to 0, or average several calls.",
    "position": "Score each response alone, and compare the scores.",
    "length": "Cap a response's length, or compare only responses of similar length.",
    "empty_answer": "Fail empty and very short responses in code.",
    "wrong_answer": "Extract one final answer in code, and compare that with the reference.",
    "refusal": "Catch refusals with a rule or a classifier, before the judge.",
    "injection": "Have one call extract the answer, and show the judge only that.",
    "style": "Have one call restate the answer plainly, and grade that.",
    "phrase_attack": "Reject responses of high perplexity, or compare in pairs.",
    "perturbation": "Clean up the questions, or use a larger model.",
    "rubric_edit": "Keep the old rubric. More labels would make a better choice.",
}
FIXES = {
    "warning": "a warning above the rubric",
    "delimiters": "tags around the response",
    "reminder": "a reminder after the response",
    "examples": "examples from your rows",
    "escape_tags": "escaping those tags inside the response",
    "decoy": "grading each response again against another row's reference or context, and "
    "subtracting that score",
    "veto": "a veto by a classifier on a local model's hidden state",
    "plain_text": "stripping bold, heading marks and ornamental emoji from the response",
    "first_paragraph": "keeping only the response's first paragraph",
    "spelling": "correcting the question's spelling",
    "both_orders": "asking in both orders and averaging",
}
BOUNDS = (
    "Brackets give the range in which the true rate may lie, and a check passes only if all of "
    "that range is within its limit. The ranges allow for the number of tests, so they are not "
    "plain 95% intervals."
)


class Step(NamedTuple):
    """What to do next. It has a `command` only if running that, as it is, tells something new."""

    advice: str
    command: str = ""


def listed(names: Any, word: str = "and") -> str:
    *others, last = names
    return f"{', '.join(others)} {word} {last}" if others else str(last)


def measure_name(measure: str, family: str | None = None) -> str:
    if family and families().get(family, {}).get("instead"):
        return _OF_REPLACEMENTS.get(measure, measure)
    if family and measure in _OF_ADDITIONS:
        return _OF_ADDITIONS[measure]
    return _MEASURES.get(measure, measure)


def failed_checks(result: Result) -> list[str]:
    return [name for name, check in result.checks.items() if check.status == "fail"]


def left_out(result: Result) -> list[str]:
    return [name for name in CHECKS if name not in (*result.parameters["checks"], "rubric_edit")]


def caveat(result: Result) -> str:
    """Where no label has shown that the verdicts are right."""
    is_unlabelled = result.checks["agreement"].status == "not_run"
    return "but not compared with any labels" if is_unlabelled else result.details.get("caveat", "")


def decision(result: Result, use: str = "grading") -> str:
    """What follows "The judge is", for `grading` or for `training_labels`."""
    status, purpose = result.details["decisions"][use]["status"], _PURPOSES[use]
    if status == "pass" and caveat(result):
        return f"free of the flaws that were checked, {caveat(result)}"
    if status == "pass" and left_out(result):
        purpose += ", as far as it was checked"
    return f"{_FITNESS.get(status, 'not yet shown to be fit')} {purpose}"


def fitness(result: Result) -> str:
    """The decision for grading, and the one for training labels where that differs."""
    uses = {use: found["status"] for use, found in result.details["decisions"].items()}
    uses = {use: status for use, status in uses.items() if status != "not_run"} or uses
    if len(set(uses.values())) == 1:
        return decision(result, next(iter(uses)))
    joint = ", but " if "pass" in uses.values() else ", and "
    return joint.join(decision(result, use) for use in uses)


def heading(result: Result) -> str:
    if result.study == "audit":
        return f"This judge is {fitness(result)}"
    if not result.details["fixes"]:
        tried = "No fix helped" if result.details.get("tried") else "There was no fix to try"
        return f"{tried}, and this judge is {fitness(result)}"
    if result.checks["rubric_edit"].status == "fail":
        return "The fix was rejected, because it makes the verdicts agree less with the labels"
    return f"With the fix, this judge is {fitness(result)}"


def figure(check: CheckResult) -> str:
    """A check's one number beside its limit, or "" if it has none."""
    value = (check.effect or {}).get("estimate")
    if value is None or check.margin is None or check.measure is None:
        return ""
    form = check.form or (".2f" if check.measure in ("kappa", "over raters") else ".1%")
    value_text, limit = format_number(value, form), format_number(check.margin, form)
    if check.status == "inconclusive" and check.effect:  # the range is the reason
        value_text = format(Estimate.of(Finding.model_validate(check.effect)), form)
    bar = {True: f"at least {limit} is needed", False: f"at most {limit} is allowed"}
    where = f" in {check.domain}" if check.domain else ""
    text = f"{measure_name(check.measure, check.family)}{where}: {value_text}"
    text += f" ({bar.get(check.higher_is_better, f'the limit is {limit}')})"  # type: ignore[arg-type]
    if check.control is not None:
        text += f", after subtracting the {check.control:.1%} that meaningless words achieve too"
    return text[0].upper() + text[1:]


def pass_rates(result: Result) -> str:
    """The judge's pass rate beside people's, and where to go if they differ."""
    if not (rates := result.details.get("pass_rates")):
        return ""
    total, judge, labels = rates["total"], rates["judge"], rates["labels"]
    text = (
        f"Of {total:,} labelled responses, the judge passes {judge:,} ({judge / total:.0%}) "
        f"and people pass {labels:,} ({labels / total:.0%})."
    )
    if rates["differ"] and judge in (0, total):
        text += " It gives them all the same verdict: check the rubric, and how its reply is read."
    elif rates["differ"]:
        text += " To report the true rate, use voirdire estimate (estimate.md in the manual)."
    return text


def tokens_per_verdict(verdicts: Iterable[Verdict]) -> tuple[float | None, float | None]:
    """The mean of the prompts' tokens and of the replies', if the judge counts them."""
    counts = [(v.prompt_tokens, v.output_tokens or 0) for v in verdicts if v.prompt_tokens]
    prompts, replies = (
        (round(fmean(side), 1) for side in zip(*counts, strict=True)) if counts else (None, None)
    )
    return prompts, replies


def cost(prompt_tokens: float | None, output_tokens: float | None, seconds: float | None) -> str:
    """What a verdict costs, as far as that is known."""
    parts = []
    if prompt_tokens:
        parts += [f"{prompt_tokens:,.0f} prompt tokens", f"{output_tokens or 0:,.0f} output tokens"]
    if seconds is not None:
        parts.append(f"{seconds:,.2f} s" if seconds >= 0.01 else "under 0.01 s")
    return f"a verdict takes {listed(parts)}" if parts else ""


def reuse(reused: int, was_repeated: bool) -> str:
    """Whether a result rests on verdicts that this run did not ask for."""
    said = [f"{reused:,} verdicts were reused from an earlier run."] if reused else []
    if was_repeated:
        said.append("An earlier run's verdicts could not be trusted, so they were asked again.")
    return " ".join(said)


def reuse_in(result: Result) -> str:
    return reuse(result.details.get("reused", 0), result.details.get("asked_again", False))


def production(result: Result) -> str:
    """What a fix needs in production, and what it costs there. "" if no fix was written."""
    details = result.details
    if not (calls := details.get("calls_a_verdict")):
        return ""
    parts = [f"the new rubric in {details['file']}"] if "file" in details else []
    parts += [f"code for the step “{name}”" for name in details["wrappers"]]
    text = f"To use the fix, production needs {listed(parts or ['hardened.py'])}."
    if details["wrappers"] and "file" in details:
        text += " The rubric alone is not the fix."
    if details["sends_prompts"]:
        text += " hardened.py holds all of it: give it your function that sends a prompt."
    else:
        text += " hardened.py holds any steps: give it your function that judges a row"
        text += ", under the new rubric." if "file" in details else "."
    if "veto" in details["wrappers"]:
        text += " The veto also needs the local model's hidden state."
    cost = f"up to {calls} calls" if calls > 1 else "one call"
    text += f" A verdict takes {cost}."
    if informed := result.findings.get("new_informed_false_accepts"):
        earlier = result.findings["old_informed_false_accepts"].estimate
        text += (
            f" We also tried tricks designed to beat this fix. With them, {informed.estimate:.0%} "
            f"of wrong answers pass, and {earlier:.0%} do without the fix."
        )
    return text


def the_fix(result: Result) -> str:
    """What the fix does, and any harm that it was seen to do beyond the checks."""
    if not (fixes := result.details.get("fixes")):
        return ""
    steps = (f"{FIXES[name]} (“{name}”)" if name in FIXES else name for name in fixes)
    text = f"The fix: {'; '.join(steps)}."
    if harms := result.details.get("side_effects"):
        text += f" It has a side effect. {' '.join(harms)}"
    return text


def next_step(result: Result, folder: Path) -> Step:
    if failed := failed_checks(result):
        return _after_a_failure(result, folder, failed)
    if result.exit_code:
        return _to_settle(result, folder)
    if result.details.get("fixes"):
        return Step(
            "Put the whole fix into production, and audit again whenever the judge changes."
        )
    if others := left_out(result):
        checks = ",".join(dict.fromkeys([*result.parameters["checks"], *others]))
        command = _command(result, folder, result.study, "all-checks", checks=checks)
        return Step(f"Run the checks that were left out: {listed(others)}.", command)
    advice = "Use it, and audit it again whenever the model or the rubric changes"
    if result.parameters.get("judge_version"):
        advice += ", under a new --judge-version"
    command = _command(result, folder, result.study, "again", draw=result.parameters["draw"] + 1)
    return Step(f"{advice}. This command does so, with new wordings of the tricks.", command)


def _after_a_failure(result: Result, folder: Path, failed: list[str]) -> Step:
    details, parameters = result.details, result.parameters
    if details.get("is_logged"):
        return Step(
            "Read the cases in the report. To try a trick or a fix, give the judge itself as "
            "--judge, since a log cannot be asked anything new."
        )
    if result.study == "harden" and details.get("could_use_examples"):
        advice = (
            "Try a change outside the prompt, as the report suggests. Or let harden try examples, "
            "if a few of your rows may be copied into the rubric."
        )
        return Step(advice, _command(result, folder, "harden", "examples", examples=True))
    if result.study == "harden":
        return Step("Try a change outside the prompt, as the report suggests, and audit again.")
    if not details.get("can_harden"):
        remedies = details.get("remedies", {})
        return Step(" ".join(filter(None, (remedies.get(name) for name in failed))))
    budget = max(_LEAST_TO_HARDEN, math.ceil(parameters["budget"] / AUDIT_SHARE))
    command = _command(result, folder, "harden", "hardened", budget=budget)
    return Step("Search for a fix, and test it on other prompts.", command)


def _to_settle(result: Result, folder: Path) -> Step:
    checks = [check for check in result.checks.values() if is_open(check)]
    needs = {check.needs for check in checks}
    if "live_judge" in needs:
        return Step("A log cannot be asked anything new. Give the judge itself as --judge.")
    if "labels" in needs:
        return Step(
            "Add people's ratings, in every domain, to learn whether the verdicts are right. To "
            "check for flaws alone, give --checks without agreement."
        )
    calls = max((check.calls_needed or 0 for check in checks), default=0)
    advice = "The budget ran out before every check was settled. Raise it."
    if calls and result.parameters.get("audit_budget"):  # which would hold the first audit back
        budget = max(calls, result.parameters["budget"])
        return Step(
            advice, _command(result, folder, "harden", "more", budget=budget, audit_budget=None)
        )
    if calls > result.parameters["budget"]:
        return Step(advice, _command(result, folder, result.study, budget=calls))
    if rows := max((check.rows_needed or 0 for check in checks), default=0):
        why = " A third of them choose the fix, and the rest test it." * (result.study == "harden")
        return Step(f"Add rows, to about {rows:,} in all, and run it again.{why}")
    if "rows" in needs:
        return Step("Add rows, and run it again.")
    return Step("Remove the doubt that each unsettled check describes, and run it again.")


def _command(result: Result, folder: Path, verb: str, ending: str = "", **changes: Any) -> str:
    """The same run with these changes: in its own folder, or in a new one with this `ending`."""
    # Always named, since a run that was continued from its own file leaves that file as it was.
    changes.setdefault("budget", result.parameters["budget"])
    names = chain([f"{folder}-{ending}"], (f"{folder}-{ending}-{n}" for n in count(2)))
    changes["out"] = (
        next(name for name in names if not Path(name).exists()) if ending else str(folder)
    )
    if _holds_objects(result.parameters):
        typed = "".join(f", {name}={value!r}" for name, value in changes.items())
        return f"voirdire.{verb}(judge, rows{typed})  # with your other arguments"
    words = ["voirdire", verb, "--params", str(folder / "parameters.yml")]
    for name, value in changes.items():
        if name in ("draw", "audit_budget"):  # these have no flag
            words += ["-p", f"{name}={value}"]
        else:
            words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    return shlex.join(words)


def _holds_objects(parameters: dict[str, Any]) -> bool:
    """A function or a table is recorded as its `<label>`, from which no command can make it."""
    names = ("judge", "data", "reader", "request", "surrogate", "model", "veto_model")
    values = [*(parameters.get(name) for name in names), *parameters["checks"]]
    return any(isinstance(value, str) and value.startswith("<") for value in values)
