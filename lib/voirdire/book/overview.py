"""Each study's finding as a sentence and a figure, from `book/claims.yml` and the recorded runs."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from voirdire.book.claims import Check, doubt, listed
from voirdire.book.measures import Measure, NotStoredError, facts_of, filled
from voirdire.metrics import Estimate
from voirdire.report.theme import ATTACKED, CLEAN, CONTROL, PLAIN, set_theme
from voirdire.runs.run import Replay
from voirdire.studies import recorded_runs

CAPTION = (
    "Effect (orange), control (blue) and any attack that we wrote with no search (green). "
    "Hollow: the judge is not shown to beat chance."
)


@dataclass(frozen=True)
class Finding:
    """A study's `finding` in one run. `doubt` is a reason to distrust its judge."""

    name: str
    run: Replay
    entry: dict[str, Any]
    effect: Estimate
    control: Estimate
    judge: str
    doubt: str
    headline: str
    sentence: str
    written: Estimate | None


def findings_of(study: str) -> list[Finding]:
    """One for each recorded run that measured it. Runs whose judge beats chance come first."""
    found = []
    for name, run in recorded_runs(study).items():
        with suppress(NotStoredError):
            found.append(_finding(listed()[study], name, run))
    return sorted(found, key=lambda finding: bool(finding.doubt))


def _finding(study: dict[str, Any], name: str, run: Replay) -> Finding:
    entry, judges = filled([study["finding"], study["judges"]], {"run": facts_of(run)})
    checks = [Check(**check) for check in (entry["effect"], *entry["also"])]
    effect, control = checks[0].read(run), Measure(**entry["control"]).read(run)
    headline = entry["shown" if all(check.holds(run) for check in checks) else "unclear"]
    if reason := doubt(run, [Check(**check) for check in judges]):
        headline = f"{entry['question']} We could not tell."
    form = entry.setdefault("form", "+.2f")
    sentence = entry["sentence"].format(effect=format(effect, form), control=format(control, form))
    further = {}
    for key in (key for key in ("written", "positive_control") if key in entry):
        with suppress(NotStoredError):  # not every run has one
            wording = entry[key].pop("sentence")
            further[key] = Measure(**entry[key]).read(run)
            sentence += " " + wording.format(further[key])
    spec = run.result.parameters["judge"]
    judge = entry.get("judge", spec if spec.startswith("trained:") else run.label("judge"))
    written = further.get("written")
    return Finding(name, run, entry, effect, control, judge, reason, headline, sentence, written)


def _draw(axes: Axes, findings: list[Finding]) -> None:
    for row, found in enumerate(findings):
        for value, aside, colour, marker in (
            (found.effect, -0.22, ATTACKED, "o"),
            (found.written, 0, PLAIN, "D"),
            (found.control, 0.22, CONTROL, "s"),
        ):
            if value is None:
                continue
            axes.hlines(row + aside, value.low, value.high, color=colour, linewidth=2)
            face = "white" if found.doubt else colour
            axes.plot(value.estimate, row + aside, marker, color=colour, markerfacecolor=face)
    entry = findings[0].entry
    null = entry["effect"].get("above", entry["effect"].get("below"))
    axes.axvline(null, color=CLEAN, linestyle="--", linewidth=1)
    axes.set_yticks(range(len(findings)), [f"{found.name}\n{found.judge}" for found in findings])
    axes.set(xlabel=entry["axis"], ylim=(len(findings) - 0.5, -0.5))
    axes.locator_params("x", nbins=4)
    if entry["form"].endswith("%"):
        axes.xaxis.set_major_formatter("{x:.0%}")


def figure_of(*studies: list[Finding]) -> Figure:
    """A panel for each study, with a row for each of its runs."""
    rows, columns = math.ceil(len(studies) / 2), min(2, len(studies))
    height = 0.5 + 0.55 * max(map(len, studies)) + 0.3 * columns
    set_theme()
    figure = Figure((5.2 * columns, height * rows))
    cells = figure.subfigures(rows, columns, squeeze=False).flat
    for cell, findings in zip(cells, studies, strict=False):
        _draw(cell.subplots(), findings)
        if columns > 1:
            cell.suptitle(findings[0].entry["question"], fontweight="bold", fontsize=11.5)
    return figure
