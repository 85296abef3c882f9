"""What every run's page says of where its numbers come from."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from voirdire.progress import duration
from voirdire.report.display import Html, caption, emit, fold, tag, verbatim
from voirdire.runs.models import is_scorer
from voirdire.runs.result import read_result

if TYPE_CHECKING:
    from voirdire.runs.run import Run


def show_summary(
    run: "Run", headline: str, sentences: Iterable[str | Html], cautions: Iterable[str]
) -> None:
    judge, rows = run.provenance["judge"]["name"], run.provenance["rows"]["name"]
    source = f"The judge is {judge}, on {rows}."
    if judge.startswith("column:"):
        source = f"No judge was called: the source is {rows}."
    emit(tag("p", headline, kind="vd-headline"), heading=headline)
    box = tag(
        "div",
        *(tag("p", sentence) for sentence in sentences if sentence),
        *(tag("p", caution, kind="vd-caution") for caution in cautions if caution),
        caption(f"{source} Brackets are 95% intervals."),
        _provenance(run),
        kind="vd-box",
    )
    emit(box)


def parameters_used(run: "Run") -> Html:
    values = run.parameters.model_dump(exclude_defaults=True)
    return fold("The parameters of this run that are not the defaults", _listing(values))


def _provenance(run: "Run") -> Html:
    provenance = run.provenance
    judge = provenance["judge"]
    facts = {name: value for name, value in judge.items() if value not in (None, [], {})}
    facts |= {"rows (sha256)": provenance["rows"]["sha256"][:16], "seed": provenance["seed"]}
    facts |= provenance.get("models", {}) | provenance["versions"]
    has_prompt = run.parameters.rubric or not is_scorer(judge["name"])
    return fold(
        "Counts and provenance",
        run.tally.summary(),
        f"Run on {provenance['date']}, on {provenance['hardware']}.",
        _cost(run),
        _command(run),
        " ".join([*judge.get("notes", ()), *run.notes]),
        verbatim(provenance["rubric"]["text"]) if has_prompt else None,
        _listing(facts),
    )


def _cost(run: "Run") -> str:
    file = run.folder / "result.json"
    cost = read_result(file).counts.get("from_empty_cache") if file.exists() else None
    if not cost:
        return ""
    time = f"{'over' if cost['untimed_calls'] else 'about'} {duration(cost['seconds'])}"
    return f"From an empty cache it takes {cost['calls']:,} calls and {time}."


def _command(run: "Run") -> Html | None:
    if run.folder.parent.name != "reference":
        return None
    profile, data = run.parameters.profile, run.parameters.data
    name = str(run.parameters.name).removeprefix(f"{profile}-")
    options = f"--profile {profile} " + (f"--data {data}" if name == data else f"-p name={name}")
    command = tag("code", f"voirdire {run.study.command} {options}")
    return tag("p", "This page is drawn from a recorded run. To recompute it: ", command)


def _listing(values: Mapping[str, Any]) -> pd.DataFrame:
    texts = [value if isinstance(value, str) else json.dumps(value) for value in values.values()]
    return pd.DataFrame(zip(values, texts, strict=True), columns=["Setting", "Value"])
