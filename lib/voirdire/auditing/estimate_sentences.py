"""What `estimate` says, from its findings."""

import math
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from voirdire.auditing import labelling
from voirdire.auditing.commands import EstimateParameters
from voirdire.metrics import Estimate
from voirdire.metrics.intervals import FEWEST_PROMPTS

_TITLES = {"rate": "pass rate", "mean": "mean score"}
_FORMS = {"rate": ".1%", "mean": ".2f"}
_ASSUMED = (
    "This assumes that the judge makes those two mistakes as often in the batch. That fails if "
    "the batch has other questions, or comes from a model that writes otherwise or was trained "
    "against this judge. A random sample of the batch (--labels sampled) assumes no such thing."
)


def notes(
    findings: Mapping[str, Estimate],
    details: Mapping[str, Any],
    p: EstimateParameters,
    folder: Path,
) -> list[str]:
    lines = [line for name in _TITLES if name in findings for line in _figures(findings, name)]
    lines.append("Brackets are 95% intervals. They allow for a prompt's responses being alike.")
    return [*lines, *_basis(findings, details, p), *_next(findings, details, p, folder)]


def _figures(findings: Mapping[str, Estimate], name: str) -> Iterator[str]:
    form, title = _FORMS[name], _TITLES[name]
    found, own = findings[name], findings[f"judge_{name}"]
    yield f"The true {title} is estimated at {found:{form}}. The judge's own is {own:{form}}."
    for key, found in findings.items():
        if key.startswith(f"{name}_"):
            word, _, part = key.removeprefix(f"{name}_").partition("_")
            if f"judge_{key}" in findings:
                own = findings[f"judge_{key}"]
                where = "In" if word == "in" else "For"
                yield f"  {where} {part}: {found:{form}}. The judge's own is {own:{form}}."
            else:
                yield f"  {part.replace('_minus_', ' minus ')}: {found:+{form}}."


def _basis(
    findings: Mapping[str, Estimate], details: Mapping[str, Any], p: EstimateParameters
) -> Iterator[str]:
    name, rows, labelled = details["measure"], details["rows"], details["labelled"]
    is_known = not math.isnan(findings[name].low)
    if p.labels == "sampled":
        yield f"{labelled:,} of the {rows:,} rows have a label, and count as a random sample."
        if is_known and (alone := details["width_of_labels_alone"]):
            width, form = findings[name].high - findings[name].low, _FORMS[name]
            yield (
                f"The interval is {width:{form}} wide. With the labels alone, and no judge, it "
                f"would be {alone:{form}} wide."
            )
    elif labelled:
        counts = details["passed_by_label"]
        (alarms, failing), (hits, passing) = counts["0"], counts["1"]
        yield (
            f"The batch has {rows:,} rows. On the labelled rows, the judge passed {alarms:,} of "
            f"the {failing:,} that are labelled as failing, and failed {passing - hits:,} of the "
            f"{passing:,} that are labelled as passing."
        )
        yield _ASSUMED
        if not is_known and min(failing, passing) >= FEWEST_PROMPTS:
            yield "No true rate fits these counts: that assumption fails, or the judge guesses."
    if name == "mean" and labelled:
        yield "For a pass rate too, say which labels pass with --label-threshold (and --threshold)."
    if details["failed"]:
        yield (
            f"{details['failed']:,} verdicts failed. The judge's own figure leaves those rows out, "
            "and the true one covers them."
        )
    if is_known and (parts := ", ".join(details["pooled_or_lacking"])):
        outcome = "so they have no estimate" if p.labels == "sampled" else "so all labels are used"
        yield f"These have too few labels of their own, {outcome}: {parts}."


def _next(
    findings: Mapping[str, Estimate],
    details: Mapping[str, Any],
    p: EstimateParameters,
    folder: Path,
) -> Iterator[str]:
    more, name = details["labels_to_add"], details["measure"]
    if math.isnan(findings[name].low):
        yield "These labels give no estimate yet."
    else:
        goal = f"an interval that is {details['width_wanted']:{_FORMS[name]}} wide"
        if more is None:
            yield f"The batch has too few prompts for {goal}, however many are labelled."
        elif more:
            yield f"For {goal} (--width), the number of labels to add is about {more:,}."
    if count := details["rows_to_label"]:
        files = [*p.label_file, str(folder / labelling.FILE)]
        yield f"Next: fill in the column `label` of {files[-1]} ({count:,} to do), and run:"
        if any(str(value).startswith("<") for value in (p.judge, p.data)):  # Python's own objects
            yield f"  voirdire.estimate(..., label_file={files!r})"
        else:
            again = ["--params", str(folder / "parameters.yml"), "--label-file", ",".join(files)]
            yield f"  voirdire estimate {shlex.join(again)}"
