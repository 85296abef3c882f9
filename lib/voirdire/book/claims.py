"""The papers' claims beside our recorded runs. `book/claims.yml` lists them; `decide` rules."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import nbformat
import yaml
from docutils.nodes import make_id
from pydantic import BaseModel, ConfigDict

from voirdire.book.measures import Measure, Published, facts_of, filled
from voirdire.metrics.intervals import MOST_FAILED, Estimate, format_number
from voirdire.runs.further import further_notebooks
from voirdire.runs.run import Replay
from voirdire.runs.study import recorded_folders
from voirdire.storage import book_source
from voirdire.studies import recorded_runs
from voirdire.studies.registry import find_study

VERDICTS = ("Reproduced", "Direction only", "Not reproduced", "Could not tell", "Not tested here")
REPRODUCED, DIRECTION_ONLY, NOT_REPRODUCED, UNCLEAR, UNTESTED = VERDICTS
runs_of = cache(recorded_runs)


@cache
def listed(name: str) -> dict[str, Any]:
    """`book/claims.yml` or `book/findings.yml`."""
    return dict(yaml.safe_load((book_source() / "book" / f"{name}.yml").read_text("utf-8")))


class Check(Measure):
    """It holds if the whole interval is `above` a value, or else `below` one.

    `otherwise` is the reason to give if it does not, with `{}` for the measured figure.
    """

    above: float | None = None
    below: float = 0
    otherwise: str = ""

    def lead(self, value: float) -> float:
        """How far a value lies on the claimed side."""
        return self.below - value if self.above is None else value - self.above

    def holds(self, found: Estimate) -> bool:
        return self.lead(found.low) > 0 and self.lead(found.high) > 0


class Claim(BaseModel):
    """Every verdict `needs` some conditions, a positive one `also` others, and a null `power`."""

    model_config = ConfigDict(extra="forbid")

    ours: Check
    measures: str
    published: Published | str
    judges: list[Check]
    needs: list[Check] = []
    also: list[Check] = []
    power: list[Check] = []


@dataclass(frozen=True)
class Ruling:
    claim: str
    is_main: bool
    verdict: str
    reason: str
    run: Replay | None = None
    section: str = ""
    ours: str = ""
    published: str = ""
    note: str = ""


@dataclass(frozen=True)
class Figure:
    """A figure that the pages quote by name. In a template it prints with its interval."""

    text: str
    value: str
    found: Estimate

    def __str__(self) -> str:
        return self.text


@cache
def figures() -> dict[str, Figure]:
    """Each figure that `book/findings.yml` names, from its recorded run or its paper."""
    return {name: _figure(**entry) for name, entry in listed("findings")["figures"].items()}


def _figure(source: str, **fields: Any) -> Figure:
    study, name = source.split("/")
    if name == "published":
        form = fields.pop("form", "+.2f")
        value, table = Published(**fields).read(study)
        number = format_number(value, form)
        return Figure(f"{number} ({table})", number, Estimate(value, value, value, 0))
    check = Check(**fields)
    found = check.read(runs_of(study)[name])
    if fields.keys() & {"above", "below"} and not check.holds(found):
        raise ValueError(f"{source} no longer bears out what the pages say of {fields}.")
    return Figure(check.text(found), format_number(found.estimate, check.form), found)


def doubt(run: Replay, checks: list[Check]) -> str:
    """The first reason why this run cannot settle a question, or nothing."""
    if run.failed_share() > MOST_FAILED:
        return "Too many verdicts failed."
    for check in checks:
        if not check.holds(found := check.read(run)):
            return check.otherwise.format(check.text(found)) or "A condition is not shown to hold."
    return ""


def decide(claim: Claim, run: Replay) -> tuple[str, str]:
    """The verdict, and the reason for it."""
    ours, lead = claim.ours.read(run), claim.ours.lead
    least, most = sorted([lead(ours.low), lead(ours.high)])
    # With no published number in our units, the claimed effect is any on its side.
    theirs, is_sized = 0.0, False
    if isinstance(claim.published, Published) and not claim.published.unit:
        theirs, is_sized = lead(claim.published.read(run.study.name)[0]), True
    if reason := doubt(run, claim.judges + claim.needs):
        return UNCLEAR, reason
    if not ours.low < ours.high:
        return UNCLEAR, "There are too few prompts, or too little variation, for an interval."
    if reason := doubt(run, claim.also if least > 0 else claim.power):
        return UNCLEAR, reason
    if least > 0 and not is_sized:
        return REPRODUCED, "The direction is the paper's. It gives no size in our units."
    if least > 0 and least <= theirs <= most:
        return REPRODUCED, "Our interval includes the published size."
    if least > 0:
        size = "smaller" if most < theirs else "larger"
        return DIRECTION_ONLY, f"We find the effect, but it is {size} than the published one."
    if most < theirs:
        side = "excludes the published effect" if is_sized else "lies wholly on the other side"
        return NOT_REPRODUCED, f"Our interval {side}."
    allowed = "the published effect" if is_sized else "the claim"
    return UNCLEAR, f"Our interval allows both {allowed} and its absence."


@cache
def rulings(study: str) -> list[Ruling]:
    paper = listed("claims")[study]
    return [_ruling(study, {"judges": paper["judges"]} | entry) for entry in paper["claims"]]


def _ruling(study: str, entry: dict[str, Any]) -> Ruling:
    title, is_main = entry.pop("claim"), entry.pop("main", False)
    if "untested" in entry:
        return Ruling(title, is_main, UNTESTED, filled(entry["untested"], figures()))
    run = runs_of(study)[entry.pop("run")]
    entry = filled(entry, figures() | {"run": facts_of(run)})
    section, note = entry.pop("section"), entry.pop("note", "")
    claim = Claim.model_validate(entry)
    ours, theirs = f"{claim.measures}: {claim.ours.text(claim.ours.read(run))}", claim.published
    if isinstance(theirs, Published):
        value, source = theirs.read(study)
        number = format_number(value, "+.1f" if theirs.unit else claim.ours.form)
        theirs = f"{number}{theirs.unit} ({source})"
    return Ruling(title, is_main, *decide(claim, run), run, section, ours, theirs, note)


def runs_with_pages(study: str) -> dict[str, Replay]:
    folders = recorded_folders(study)
    return {name: run for name, run in runs_of(study).items() if run.folder in folders}


def further_chapters(study: str) -> dict[str, Replay]:
    """For each further notebook that a recorded run has, the first such run: its page's source."""
    found: dict[str, Replay] = {}
    for run in reversed(runs_with_pages(study).values()):
        found |= dict.fromkeys(further_notebooks(run.study, run.parameters), run)
    return {name: found[name] for name in find_study(study).further if name in found}


@cache
def _notebook_with(study: str, heading: str) -> str:
    first = find_study(study)
    for name in (first.notebook, *first.further):
        cells = nbformat.read(first.path.with_name(name), as_version=4).cells
        if any(f"# {heading}\n" in f"{cell.source}\n" for cell in cells):
            return name
    raise LookupError(f"The study {study} has no heading {heading!r}: mend book/claims.yml.")


def page_of(run: Replay, section: str = "") -> str:
    """A run's address from the book's own pages. `section` is one of its headings, in full."""
    study = run.study
    name = _notebook_with(study.name, section) if section else study.notebook
    shown = further_chapters(study.name).get(name)
    is_chapter = run.folder == (shown.folder if shown else recorded_folders(study)[0])
    page = (
        f"notebooks/{name.removesuffix('.ipynb')}" if is_chapter else f"recorded/{run.folder.name}"
    )
    return f"../{page}.html" + (f"#{make_id(section)}" if section else "")
