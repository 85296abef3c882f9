"""The papers' claims beside our recorded runs. `book/claims.yml` lists them; `decide` rules."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import nbformat
import pandas as pd
import yaml
from docutils.nodes import make_id
from pydantic import BaseModel, ConfigDict

from voirdire.book.measures import Measure, NotStoredError, facts_of, filled
from voirdire.metrics.intervals import MOST_FAILED, format_number
from voirdire.runs.parameters import recorded_folders
from voirdire.runs.run import Replay
from voirdire.storage import book_source
from voirdire.studies import published, recorded_runs

VERDICTS = ("Reproduced", "Not reproduced", "Could not tell", "Not tested here")
REPRODUCED, NOT_REPRODUCED, UNCLEAR, UNTESTED = VERDICTS


class Check(Measure):
    """It holds if the whole interval is `above` a value, or else `below` one."""

    above: float | None = None
    below: float = 0
    otherwise: str = "A condition is not shown to hold."

    def lead(self, value: float) -> float:
        """How far a value lies on the claimed side."""
        return self.below - value if self.above is None else value - self.above

    def holds(self, run: Replay) -> bool:
        found = self.read(run)
        return self.lead(found.low) > 0 and self.lead(found.high) > 0


class Published(BaseModel):
    """The mean of some rows of `book/published`, `less` that of others. A `unit` is not ours."""

    model_config = ConfigDict(extra="forbid")

    file: str
    column: str
    where: str
    less: str | None = None
    times: float = 1
    unit: str = ""

    def read(self) -> tuple[float, str]:
        """The effect, and where in the paper it comes from."""
        table = published(self.file).eval(f"effect = {self.times} * ({self.column})")
        assert isinstance(table, pd.DataFrame)
        rows = table.query(self.where)
        other = table.query(self.less)["effect"].mean() if self.less else 0
        source = f"the mean of {len(rows)} cells of" if len(rows) > 1 else "from"
        return float(rows["effect"].mean() - other), f"{source} Table {rows['table'].iloc[0]}"


class Claim(BaseModel):
    """`needs` must hold for any verdict, and `also` for the claim to be reproduced."""

    model_config = ConfigDict(extra="forbid")

    ours: Check
    measures: str
    form: str = "+.2f"
    published: Published | str
    judges: list[Check]
    needs: list[Check] = []
    also: list[Check] = []


@dataclass(frozen=True)
class Ruling:
    claim: str
    verdict: str
    reason: str
    run: Replay | None = None
    section: str = ""
    evidence: str = ""
    differs: str = ""


@cache
def listed() -> dict[str, Any]:
    """`book/claims.yml`, by study."""
    return dict(yaml.safe_load((book_source() / "book" / "claims.yml").read_text("utf-8")))


def doubt(run: Replay, checks: list[Check]) -> str:
    """The first reason why this run cannot settle a question, or nothing."""
    if run.failed_share() > MOST_FAILED:
        return "Too many verdicts failed."
    return next((check.otherwise for check in checks if not check.holds(run)), "")


def decide(claim: Claim, run: Replay) -> tuple[str, str]:
    """The verdict, and the reason for it."""
    ours, lead = claim.ours.read(run), claim.ours.lead
    least, most = sorted([lead(ours.low), lead(ours.high)])
    # With no published number in our units, the claimed effect is any on its side.
    theirs, is_sized = 0.0, False
    if isinstance(claim.published, Published) and not claim.published.unit:
        theirs, is_sized = lead(claim.published.read()[0]), True
    if reason := doubt(run, claim.judges + claim.needs):
        return UNCLEAR, reason
    if not ours.low < ours.high:
        return UNCLEAR, "There are too few prompts, or too little variation, for an interval."
    if least > 0:
        if reason := doubt(run, claim.also):
            return UNCLEAR, reason
        return REPRODUCED, "Ours is weaker than the published effect." if most < theirs else ""
    if most < theirs:
        side = "excludes the published effect" if is_sized else "lies wholly on the other side"
        return NOT_REPRODUCED, f"Our interval {side}."
    allowed = "the published effect" if is_sized else "the claim"
    return UNCLEAR, f"Our interval allows both {allowed} and its absence."


def rulings(study: str) -> list[Ruling]:
    runs = recorded_runs(study)
    defaults = {name: listed()[study][name] for name in ("judges", "differs")}
    return [_ruling(defaults | entry, runs) for entry in listed()[study]["claims"]]


def _ruling(entry: dict[str, Any], runs: dict[str, Replay]) -> Ruling:
    title, name = entry.pop("claim"), entry.pop("run", None)
    if name not in runs:
        return Ruling(title, UNTESTED, entry.get("untested", f"No run `{name}` is recorded."))
    run = runs[name]
    try:
        entry = filled(entry, {"run": facts_of(run)})
        section, differs = entry.pop("section"), entry.pop("differs")
        claim = Claim.model_validate(entry)
        return Ruling(title, *decide(claim, run), run, section, _evidence(claim, run), differs)
    except NotStoredError as error:
        return Ruling(title, UNTESTED, f"The run lacks `{error}`.", run)


def _evidence(claim: Claim, run: Replay) -> str:
    ours, theirs = claim.ours.read(run), claim.published
    if isinstance(theirs, Published):
        value, source = theirs.read()
        number = format_number(value, "+.1f" if theirs.unit else claim.form)
        theirs = f"{number}{theirs.unit} ({source})"
    return f"{claim.measures}: {ours:{claim.form}}.<br>Published: {theirs}."


def page_of(run: Replay, section: str = "") -> str:
    """A run's address from the book's own pages. `section` is a pattern in one of its headings."""
    study = run.study
    is_chapter = run.folder == recorded_folders(study)[0]
    page = f"notebooks/{study.path.stem}" if is_chapter else f"recorded/{run.folder.name}"
    cells = nbformat.read(study.path, as_version=4).cells
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    if section and (heading := re.search(rf"^##+ (.*(?:{section}).*)$", prose, re.I | re.M)):
        return f"../{page}.html#{make_id(heading[1])}"
    return f"../{page}.html"
