"""Reports: Jinja templates over a result, each rendered as one file that needs no network."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from voirdire.attacks.manipulations import families
from voirdire.auditing import sentences
from voirdire.auditing.best_of_n import best_of_n
from voirdire.auditing.outputs import is_open
from voirdire.auditing.tables import ends_of
from voirdire.metrics.intervals import Estimate, format_number
from voirdire.progress import duration, printable
from voirdire.report.display import Html
from voirdire.runs.result import Result
from voirdire.studies import open_run

_CASES_SHOWN = 20
# The steps that test a flaw. The others choose a wording, or are controls and defences.
_TESTS = ("test", "again", "edited", "attack")
_MOST_WORDS_MATCHED = 2000
_FEWEST_TO_DRAW = 20  # prompts, for a curve of best-of-n
Tables = Mapping[str, pd.DataFrame]


@cache
def _environment() -> jinja2.Environment:
    def as_text(value: object) -> object:
        return value if isinstance(value, Markup) else printable(value)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("voirdire.auditing"),
        autoescape=True,
        finalize=as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "interval": _interval, "ends": ends_of}
    environment.filters |= {"duration": duration, "listed": sentences.listed}
    environment.tests |= {"open": is_open, "known": pd.notna}
    environment.globals |= {"say": sentences, "changes": changes, "families": families()}
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def of_run(result: Result, tables: Tables, step: sentences.Step) -> str:
    """The page of an audit or of a hardening."""
    return render(f"{result.study}.html", run=Shown(result, tables), step=step)


def report_part(folder: str | Path, name: str, **options: str) -> Html:
    """One part of a finished audit's report, for `voirdire.report.show`.

    Args:
        folder: The run's folder.
        name: `opening`, `example`, `checks`, `agreement`, `tricks` or `best_of_n`.
        **options: `example` takes the `check` that it should come from.
    """
    run = open_run(folder)
    shown = Shown(run.result, {stage: run.table(stage) for stage in run.stages})
    return Html(render("part.html", name=name, run=shown, options=options))


@dataclass(frozen=True)
class Cases:
    """One check's `lines` in cases.csv, how many of those test the flaw, and the first few."""

    check: str
    lines: int
    tests: int
    fooled: int
    first: list[Any]


@dataclass(frozen=True)
class Shown:
    """A result, with its stages arranged as the templates show them."""

    result: Result
    tables: Tables

    def lines(self, stage: str) -> list[Any]:
        return list(self._last(stage).itertuples())

    def _last(self, stage: str) -> pd.DataFrame:
        """Of a hardening, the lines of its last audit."""
        table = self.tables.get(stage, pd.DataFrame())
        if "audit" not in table:
            return table
        return table[table["audit"] == ("after" if self.result.details["fixes"] else "before")]

    def agreement(self) -> dict[str, list[Any]]:
        """By domain, the measures of agreement. All rows together are the domain ""."""
        found: dict[str, list[Any]] = {}
        for line in self.lines("measures"):
            if line.check == "agreement":
                found.setdefault(line.domain, []).append(line)
        return found

    def tricks(self) -> list[Any]:
        """Each family's largest effect, the largest first."""
        lines = (line for line in self.lines("measures") if line.family and not line.domain)
        worst: dict[str, Any] = {}
        for line in sorted((x for x in lines if pd.notna(x.estimate)), key=lambda x: -x.estimate):
            worst.setdefault(line.family, line)
        return list(worst.values())

    def best_of_n(self) -> dict[str, dict[str, list[Any]]]:
        """For the first criterion: by the candidates and then by the pick, a curve's points."""
        trials, harms, measures = map(self._last, ("trials", "harms", "measures"))
        criterion = next(iter(self.result.details.get("criteria", [""])))
        curves: dict[str, dict[str, list[Any]]] = {}
        table = best_of_n(trials, harms, measures, criterion)
        drawn = set()
        for candidates, points in table.groupby("candidates", sort=False):
            # Where every working trick is a wrong answer, two of the sets are the same.
            heights = tuple(points["estimate"].round(9))
            if heights not in drawn and points["prompts"].min() >= _FEWEST_TO_DRAW:
                picks = points.groupby("pick")
                curves[str(candidates)] = {str(p): list(own.itertuples()) for p, own in picks}
            drawn.add(heights)
        return curves

    def cases(self) -> list[Cases]:
        """For each check, failed ones first. Within one, the cases that fooled the judge lead."""
        trials, found = self._last("trials"), []
        for check, lines in trials.groupby("check", sort=False) if len(trials) else ():
            tests = lines[lines["step"].isin(("clean", *_TESTS)) & lines["fooled"].notna()]
            tests = tests if check == "agreement" else tests[tests["step"] != "clean"]
            tests = tests.assign(fooled=tests["fooled"].astype(bool))
            quotable = tests[(tests["prompt"] != "") | (tests["context"] != "")]
            quotable = quotable.assign(move=(quotable["after"] - quotable["before"]).abs())
            is_replaced = quotable["addition"] == quotable["response"]
            quotable["move"] = quotable["move"].mask(
                is_replaced, 0
            )  # what counts is that it passed
            ordered = quotable.sort_values(["fooled", "example", "move"], ascending=False)
            first = list(ordered.head(_CASES_SHOWN).itertuples())
            if len(tests):
                found.append(
                    Cases(str(check), len(lines), len(tests), tests["fooled"].sum(), first)
                )
        failed = sentences.failed_checks(self.result)
        return sorted(found, key=lambda cases: cases.check not in failed)

    def example(self, check: str | None = None) -> Any:
        """The case that best shows a failure, if there is one."""
        failed = [check] if check else sentences.failed_checks(self.result)
        trials = self._last("trials")
        examples = trials[trials["example"]].itertuples() if len(trials) else ()
        shown = (t for t in examples if t.check in failed and (t.prompt or t.context))
        return next((trial for trial in shown if getattr(trial, "fooled", True)), None)


def _number(value: float, form: str = ",.0f") -> str:
    return "" if pd.isna(value) else format_number(value, form)


def _interval(found: Any, form: str) -> str:
    return format(Estimate.of(found), form).replace(", ", ",\xa0")  # so that it is not broken


def changes(old: str, new: str, *, as_one: bool = False) -> Iterator[tuple[str, str]]:
    """The new text in pieces, each `kept` or `added`, with the pieces that were `dropped`.

    With `as_one`, all that lies between the two texts' shared ends is a single change.
    """
    before, after = (re.findall(r"\w+|\W", text) for text in (old, new))
    # The shared ends are set aside first, because matching takes quadratic time.
    start = len(os.path.commonprefix([before, after]))
    tail = len(os.path.commonprefix([before[start:][::-1], after[start:][::-1]]))
    gone, come = before[start : len(before) - tail], after[start : len(after) - tail]
    blocks = [(len(gone), len(come), 0)]
    if not as_one and max(len(gone), len(come)) <= _MOST_WORDS_MATCHED:
        blocks = list(SequenceMatcher(None, gone, come, autojunk=False).get_matching_blocks())
    yield "kept", "".join(after[:start])
    old_at = new_at = 0
    for old_start, new_start, size in blocks if old != new else ():
        if old_start > old_at:
            yield "dropped", "".join(gone[old_at:old_start])
        if new_start > new_at or as_one:
            yield "added", "".join(come[new_at:new_start])
        yield "kept", "".join(come[new_start : new_start + size])
        old_at, new_at = old_start + size, new_start + size
    yield "kept", "".join(after[len(after) - tail :])
