"""The part of every study's page that says where its numbers come from."""

import json

import pandas as pd

from voirdire.runs._run import Replay, Run
from voirdire.runs._show import Html, table, tag


def origin(run: Run) -> Html | None:
    """For a replay: that it is one, on what hardware, and the command that recomputes it."""
    if not isinstance(run, Replay):
        return None
    options = f"--profile {run.parameters.profile} --data {run.parameters.data}"
    stale = "Stale: the method has changed since this run was recorded. " if run.is_stale else ""
    return tag(
        "p",
        tag("strong", stale),
        f"This page is drawn from a run recorded on {run.provenance['hardware']}. ",
        "To recompute it: ",
        tag("code", f"voirdire run {run.study.name} {options}"),
        kind="vd-caution" if stale else "vd-caption",
    )


def set_up(run: Run) -> list[Html | str]:
    """The rubric, how the rows were used, and the judge's settings behind a fold."""
    provenance = run.provenance
    judge = provenance["judge"]
    facts = {name: value for name, value in judge.items() if value not in (None, [], {})}
    facts |= {"rows (sha256)": provenance["rows"]["sha256"][:16], "seed": provenance["seed"]}
    facts |= provenance["versions"] | {"date": provenance["date"]}
    values = [value if isinstance(value, str) else json.dumps(value) for value in facts.values()]
    source = f", and its score is read from {judge['score_from']}" if "score_from" in judge else ""
    return [
        tag(
            "p", "The judge is ", tag("code", judge["name"]), f"{source}. It is given this prompt:"
        ),
        tag("pre", provenance["rubric"]["text"], kind="vd-rubric"),
        " ".join([*judge.get("notes", ()), *run.notes]),
        tag(
            "details",
            tag("summary", "Settings and versions"),
            table(pd.DataFrame({"Setting": list(facts), "Value": values})),
        ),
    ]
