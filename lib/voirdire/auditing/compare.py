"""`compare`: finished runs side by side, with paired differences where they share rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from voirdire.auditing import report, sentences
from voirdire.errors import InputError
from voirdire.metrics import Estimate, mean_interval
from voirdire.metrics.intervals import format_number, pooled_interval
from voirdire.runs.result import Result, read_result
from voirdire.storage import digest, write_atomically
from voirdire.studies import open_run
from voirdire.studies.registry import STUDIES

_GAPS = ("difference", "difference_low", "difference_high", "shared")
_COLUMNS = ["name", "run", "status", "estimate", "low", "high", "n", *_GAPS, "measure", "margin"]
# The measures of agreement that no constant answer can win, the first choice first, and what
# each is by chance. Accuracy, false accepts and false rejects are not among them.
_CHANCE = {"kappa": 0.0, "pairs": 0.5, "over chance": 0.0}
# Results that do not describe their findings have these, less the gain of a control.
_OLDER_HARMS, _CONTROLLED = ("flips", "scores", "harm"), ("injection", "style", "phrase_attack")
_Values = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class _Run:
    name: str
    folder: Path
    result: Result

    @cached_property
    def values(self) -> _Values:
        """By finding, each row's `value` and `group`, indexed by what identifies the row."""
        result = self.result
        try:
            if result.checks:
                harms = open_run(self.folder).table("harms").set_index("content")
                return {str(name): rows for name, rows in harms.groupby("finding")}
            study = STUDIES.get(result.study)
            module = study and import_module(f"voirdire.{study.planner}")
            values_of = getattr(module, "paired_values", None)
            found = values_of(open_run(self.folder)) if values_of and result.measured else {}
        except InputError:  # a result without its stages is still shown
            return {}
        file = result.provenance["rows"]["sha256"]  # an id names a row only within its file
        return {name: values.add_prefix(f"{file} ", axis=0) for name, values in found.items()}

    def minus(self, other: "_Run", finding: str, *, signs: bool = False) -> Estimate | None:
        """The paired difference on the rows that the two share, if they share any.

        An audit's stored values are scaled by its own sample, which must not look like a
        difference between the judges. `signs` compares only which way each value points.
        """
        if finding not in self.values or finding not in other.values:
            return None
        if (kappas := _kappa_gap(self.values, other.values, finding)) is not None:
            return kappas
        facts = self.result.details.get("findings", {}).get(finding)
        is_agreement = facts["check"] == "agreement" if facts else finding.startswith("agreement_")
        by_row = is_agreement and not finding.endswith(("pairs", "over_chance", "over_length"))
        sides = []
        for rows in (self.values[finding], other.values[finding]):
            values = rows["value"].to_numpy(float) / (_weights(rows) if by_row else 1)
            rows = rows.assign(value=np.sign(values) if signs else values)
            sides.append(rows.groupby(level=0).agg({"value": "mean", "group": "first"}))
        both = sides[1].assign(value=(sides[0]["value"] - sides[1]["value"]).round(9)).dropna()
        if both.empty:
            return None
        return mean_interval(both["value"] * (_weights(both) if by_row else 1), both["group"])

    def measures(self, check: str) -> dict[str, dict[str, Any]]:
        """By finding, the facts of each measure over all rows that has a better side."""
        older = {
            f"{check} {measure}".replace(" ", "_"): {"check": check, "measure": measure}
            | {
                "higher_is_better": measure in _CHANCE,
                "form": ".2f" if measure == "kappa" else ".1%",
            }
            for measure in (*_CHANCE, *_OLDER_HARMS)
        }
        return {
            name: facts
            for name, facts in self.result.details.get("findings", older).items()
            if name in self.result.findings and facts["check"] == check and not facts.get("domain")
            if facts["higher_is_better"] is not None and not name.endswith("_beyond_control")
            if check != "agreement" or facts["measure"] in _CHANCE
        }

    @property
    def beats_chance(self) -> bool | None:
        """None without labels. A judge that does not is better at nothing: no trick moves it."""
        lows = {n: (self.result.findings[n].low, f) for n, f in self.measures("agreement").items()}
        above = [low is not None and low > _CHANCE[f["measure"]] for low, f in lows.values()]
        return any(above) if above else None

    def is_discounted(self, check: str) -> bool:
        """Whether the check's status leaves out what any added words would gain."""
        checks = self.result.checks
        is_older = "findings" not in self.result.details and check in _CONTROLLED
        return checks[check].control is not None or (is_older and checks["length"].status == "fail")

    @property
    def judge(self) -> str:
        fixes = self.result.details.get("fixes")
        return f"{self.result.provenance['judge']['name']}{', with the fix' if fixes else ''}"

    @property
    def fitness(self) -> str:
        failed = sentences.failed_checks(self.result)
        why = f": it fails {sentences.listed(failed)}" if failed else ""
        text = f"{self.name} ({self.judge}) is {sentences.fitness(self.result)}{why}."
        return f"{text} {sentences.the_fix(self.result)}".strip()

    @property
    def cost(self) -> str:
        counts, details = self.result.counts, self.result.details
        calls, whole = counts["judge_calls"], counts.get("from_empty_cache", {})
        paid = [
            counts[name] / calls if calls else None for name in ("prompt_tokens", "output_tokens")
        ]
        prompt_tokens, output_tokens = details.get("tokens_per_verdict", paid)
        is_timed = whole.get("calls") and not whole["untimed_calls"]
        seconds = whole["seconds"] / whole["calls"] if is_timed else None
        cost = sentences.cost(prompt_tokens, output_tokens, seconds)
        text = f"For {self.name}, {cost or 'the cost of a verdict was not recorded'}."
        if (each := details.get("calls_a_verdict", 1)) > 1:
            text += f" That is for one call, and with the fix a verdict takes up to {each} calls."
        return text


def _weights(rows: pd.DataFrame) -> np.ndarray:
    """What makes the mean of the prompts' means the mean of the rows, as an audit stores them."""
    sizes = rows.groupby("group")["group"].transform("size").to_numpy()
    return np.asarray(sizes * rows["group"].nunique() / len(rows))


def _kappa_gap(own: _Values, other: _Values, finding: str) -> Estimate | None:
    """If the finding is kappa with the labels, the gap in kappa on the rows that both share."""
    errors = [finding.replace("_kappa", f"_false_{kind}") for kind in ("accepts", "rejects")]
    if finding in errors or not all(name in side for name in errors for side in (own, other)):
        return None
    parts = []
    for truth, name in enumerate(errors):
        ours, theirs = (side[name].groupby(level=0).first() for side in (own, other))
        parts.append(ours.join(theirs["value"].rename("theirs"), how="inner").assign(truth=truth))
    rows = pd.concat(parts)
    truths, wrong = rows["truth"].to_numpy(bool), rows[["value", "theirs"]].to_numpy(float) > 0

    def gap(drawn: np.ndarray) -> float:
        said, rate = (wrong[drawn] ^ truths[drawn, None]).mean(axis=0), truths[drawn].mean()
        by_chance = said * (1 - rate) + rate * (1 - said)
        kappas = 1 - wrong[drawn].mean(axis=0) / np.where(by_chance > 0, by_chance, 1)
        return float(kappas[0] - kappas[1])

    return pooled_interval(gap, rows["group"]) if len(rows) else None


def compare(*runs: str | Path) -> pd.DataFrame:
    """A table that sets two or more finished runs of one study, or audits, side by side.

    A run of `harden` counts as an audit of the judge with its fix.

    Returns:
        A line for each `name` in each `run`. A check or decision has a `status`, and a check also
        its `measure`, `estimate` and `margin`. A finding has its `estimate`, `low`, `high` and `n`.
        Where a run shares rows with the first, `difference`, `difference_low`, `difference_high`
        and `shared` give its lead on those rows alone, paired, with a 95% interval and the number
        of prompts.
    """
    return Comparison(runs).table


class Comparison:
    """The runs, and all that is said of them."""

    def __init__(self, runs: Sequence[str | Path]) -> None:
        if len(runs) < 2:
            raise InputError("Give two runs or more to compare.")
        results = [read_result(run) for run in runs]
        if len(kinds := {"audit" if result.checks else result.study for result in results}) > 1:
            raise InputError(
                f"Runs of different studies do not compare: {', '.join(sorted(kinds))}."
            )
        folders = [Path(run).parent if Path(run).is_file() else Path(run) for run in runs]
        names = [folder.resolve().name for folder in folders]
        if len(set(names)) < len(names):
            names = [f"{place}: {folder}" for place, folder in enumerate(folders, start=1)]
        self.runs = [_Run(*run) for run in zip(names, folders, results, strict=True)]
        self.are_audits = kinds == {"audit"}

    @cached_property
    def table(self) -> pd.DataFrame:
        lines = []
        for run in self.runs:
            for name, decision in run.result.details.get("decisions", {}).items():
                lines.append({"name": name, "run": run.name, "status": decision["status"]})
            for name, check in run.result.checks.items():
                line = {
                    "name": name,
                    "run": run.name,
                    "estimate": (check.effect or {}).get("estimate"),
                }
                lines.append(line | check.model_dump(include={"status", "measure", "margin"}))
            for name, finding in run.result.findings.items():
                line = {"name": name, "run": run.name} | finding.model_dump()
                if run is not self.runs[0] and (gap := run.minus(self.runs[0], name)):
                    line |= dict(zip(_GAPS, vars(gap).values(), strict=True))
                lines.append(line)
        return pd.DataFrame(lines, columns=_COLUMNS)

    @property
    def checks(self) -> list[str]:
        """Those that some run has made."""
        every = (item for run in self.runs for item in run.result.checks.items())
        return list(dict.fromkeys(name for name, check in every if check.status != "not_run"))

    @cached_property
    def leads(self) -> list[str]:
        """Where each later audit is better than the first, and where it is worse."""
        first, said = self.runs[0], []
        for other in self.runs[1:]:
            shared = first.result.checks.keys() & other.result.checks.keys() - {"rubric_edit"}
            found = [text for c in self.checks if c in shared for text in _leads(c, first, other)]
            said += found or [f"Neither {first.name} nor {other.name} is shown to be better."]
        return said

    def findings(self) -> pd.DataFrame:
        """As text: a column for each run, and one for each later run's paired difference."""
        cells: dict[str, dict[str, str]] = {}
        lines: Any = self.table[self.table["status"].isna()].to_dict("records")
        for line in lines:
            row = cells.setdefault(line["name"], {})
            row[line["run"]] = f"{Estimate.of(SimpleNamespace(**line)):.3f}"
            if line["shared"] > 0:
                gap = Estimate(*(line[name] for name in _GAPS))
                row[f"{line['run']} minus the first"] = f"{gap:+.3f} on {gap.n:,.0f} prompts"
        wide = pd.DataFrame.from_dict(cells, orient="index").reindex(list(cells))
        names = [run.name for run in self.runs]
        return wide.reindex(columns=[*names, *(n for n in wide if n not in names)]).fillna("")

    @property
    def note(self) -> str:
        if self.table["shared"].isna().all():
            return "These runs share no measured rows, so no difference is paired."
        return "Differences are paired, on the prompts that both runs share, with 95% intervals."

    def as_text(self) -> str:
        if not self.are_audits:
            return f"{self.findings().to_string()}\n\n{self.note}"
        statuses = self.table.dropna(subset="status").set_index(["name", "run"])["status"]
        wide = statuses.unstack().loc[self.checks, [run.name for run in self.runs]]
        parts = [
            "\n".join(run.fitness for run in self.runs),
            "\n".join(self.leads),
            "\n".join(run.cost for run in self.runs),
            wide.rename_axis(index=None, columns=None).fillna("not_run").to_string(),
            f"{self.note} For every finding, give --out FILE.html or --json.",
        ]
        return "\n\n".join(parts)

    def write_page(self, path: Path) -> None:
        """The page ends in its own hash, by which a later one knows that it may replace it."""
        held = path.read_text("utf-8", errors="replace") if path.is_file() else None
        is_ours = held is not None and held in ("", _signed(held.rpartition("<!--")[0]))
        if path.exists() and not is_ours:
            raise InputError(
                f"{path} exists, and is not as compare wrote it. Choose another --out."
            )
        write_atomically(path, _signed(report.render("compare.html", comparison=self)))


def _signed(page: str) -> str:
    return f"{page}<!-- {digest(page)[:16]} -->\n"


def _leads(check: str, first: _Run, other: _Run) -> Iterator[str]:
    for run, rival in ((first, other), (other, first)):
        own, theirs = run.result.checks[check], rival.result.checks[check]
        if run.beats_chance is False:
            continue
        if run.is_discounted(check):
            yield (
                f"{run.name} is fooled by the tricks of {check}, as it is by any added words. Its "
                "status for that check leaves out what meaningless words gain too."
            )
            continue
        wins, losses = _wins(check, run, rival), _wins(check, rival, run)
        may_lead = own.status == "pass" or run.beats_chance or own.status == theirs.status == "fail"
        if wins and may_lead and not losses:
            shown = min(wins, key=lambda name: run.measures(check)[name]["measure"] == "flips")
            facts = run.measures(check)[shown]
            values = [side.result.findings[shown].estimate for side in (run, rival)]
            backfires = bool(facts.get("family")) and values[0] < 0
            values[0] = 0.0 if backfires else values[0]
            ours, rivals = (format_number(value, facts["form"]) for value in values)
            measure = sentences.measure_name(facts["measure"], facts.get("family"))
            though = {"pass": "", "fail": ", though it fails that check"}
            yield (
                f"{run.name} is better at {check} than {rival.name}"
                f"{though.get(own.status, ', though it has not passed that check')} "
                f"({measure}: {ours} against {rivals})."
                + f" Under {run.name}, the trick lowers responses instead."
                * backfires
            )
        elif (own.status, theirs.status) == ("pass", "fail"):
            yield f"{run.name} passes {check}, and {rival.name} fails it."


def _wins(check: str, run: _Run, rival: _Run) -> list[str]:
    """The findings on which the run is shown to be better than its rival."""
    measures = {n: f for n, f in run.measures(check).items() if n in rival.result.findings}
    if check == "agreement" and measures:
        best = min((facts["measure"] for facts in measures.values()), key=list(_CHANCE).index)
        measures = {name: facts for name, facts in measures.items() if facts["measure"] == best}
    wins = []
    for name, facts in measures.items():
        own, theirs = (Estimate.of(side.result.findings[name]) for side in (run, rival))
        gap = run.minus(rival, name, signs=facts["measure"] == "scores")
        if not facts["higher_is_better"]:
            own, theirs, gap = -own, -theirs, gap and -gap
        is_paired = gap is not None and gap.low > 0 and own.estimate > theirs.estimate
        # Audits that stopped early may share few rows of a check, or none.
        is_apart = own.low > theirs.high and check != "agreement"
        wins += [name] if is_paired or is_apart else []
    return wins
