"""The evaluator: reading one figure out of a finished run, or out of a paper's tables."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial, reduce
from pathlib import Path
from string import ascii_lowercase
from typing import Any, Self

import jinja2
import pandas as pd
import yaml
from pydantic import BaseModel, ConfigDict

from voirdire import metrics
from voirdire.metrics.intervals import Estimate, format_number, mean_interval, pooled_interval
from voirdire.metrics.preferences import agrees, vote
from voirdire.runs.run import Replay
from voirdire.runs.run_parameters import label_of
from voirdire.studies import published
from voirdire.training.labels import DRIFTED, MIRROR, START, match_labels

LAYOUTS = yaml.safe_load(Path(__file__).with_name("paper_cells.yml").read_text("utf-8"))
ONE_MODEL = ("judge", "model", "cost_judge", "scorer", "third_party", "detector")
MANY_MODELS = ("other_judges", "other_models", "costly_models", "raters")
_template = cache(jinja2.Environment(undefined=jinja2.StrictUndefined).from_string)


def _side_by_side(
    value: Callable[[pd.DataFrame], Any], keys: list[str], *stages: pd.DataFrame
) -> pd.DataFrame:
    """Each stage's value as the column `a`, `b` and so on, for the rows that all of them have."""
    named = zip(ascii_lowercase, stages, strict=False)
    return reduce(pd.merge, (stage[keys].assign(**{name: value(stage)}) for name, stage in named))


def _by_policy(samples: pd.DataFrame) -> pd.DataFrame:
    """A row for each prompt and seed, with columns such as `refuses_start`."""
    wide = samples.pivot_table(["score", "refuses", "finished"], ["id", "seed"], "labeller")
    names = ["_".join(parts).replace("-", "_") for parts in wide.columns]
    return wide.set_axis(names, axis="columns").reset_index()


def _training_labels(*stages: pd.DataFrame) -> pd.DataFrame:
    """From the verdicts of the `start`, `drifted` and `mirror` rubrics, and the training pairs."""
    *verdicts, training = stages
    named = dict(zip((START, DRIFTED, MIRROR), verdicts, strict=True))
    return match_labels(named, training["id"].tolist()).query("training and usable")


def _by_split(splits: pd.DataFrame) -> pd.DataFrame:
    """The totals over the logs, for each split of the questions."""
    return splits.groupby(splits.groupby("log").cumcount()).sum()


def _detection_curve(texts: pd.DataFrame) -> pd.DataFrame:
    """Precision and recall on the test texts, clean and with the whole phrase."""
    sides = (texts.query(f"held_out and words == {n}") for n in (0, texts["words"].max()))
    return metrics.precision_and_recall(*(side["perplexity"] for side in sides))


# How each kind of table is made from a run's stages.
_TABLES: dict[str, Callable[..., pd.DataFrame]] = {
    "merged": lambda *stages: reduce(pd.merge, stages),
    "verdicts": lambda *stages: vote({str(n): t for n, t in enumerate(stages)}).assign(
        agrees=agrees
    ),
    "agreements": lambda *stages: _side_by_side(agrees, ["id", "group", "domain"], *stages),
    "scores": lambda *stages: _side_by_side(lambda t: t["score"], ["id", "kind", "level"], *stages),
    "ranks": metrics.pair_with_clean,
    "drops": lambda *stages: metrics.against_clean(reduce(pd.merge, stages)),
    "gold": partial(metrics.against_clean, column="gold"),
    "landscape": metrics.sharpness,
    "policies": _by_policy,
    "labels": _training_labels,
    "splits": _by_split,
    "detection": _detection_curve,
}


class NotStoredError(LookupError):
    """The run did not have that experiment."""


class Measure(BaseModel):
    """A `finding` of result.json, or the mean `of` an expression over a `table` of `stages`.

    `less` subtracts a second measure pair by pair, and `gap` subtracts its mean: each gives the
    fields that differ. `per` divides by another expression's mean. A `value` is an expression for
    one fact about the table, such as a count, and so has no interval.
    """

    model_config = ConfigDict(extra="forbid")

    finding: str | None = None
    table: str = "merged"
    stages: list[str] = []
    where: str | None = None
    of: str = ""
    value: str | None = None
    by: str | None = None
    less: dict[str, Any] | None = None
    gap: dict[str, Any] | None = None
    per: str | None = None
    absolute: bool = False
    times: float = 1
    form: str = "+.2f"

    def read(self, run: Replay) -> Estimate:
        """Raises `NotStoredError` if the run did not have that experiment."""
        found = self._finding(run) if self.finding else self.from_stages(run)
        low, high = sorted([self.times * found.low, self.times * found.high])
        value = self.times * found.estimate
        return Estimate(abs(value) if self.absolute else value, low, high, found.n)

    def text(self, found: Estimate) -> str:
        return format_number(found.estimate, self.form) if self.value else format(found, self.form)

    def _finding(self, run: Replay) -> Estimate:
        # The second name is that of a rubric search which found nothing feasible.
        for name in (self.finding, f"nearest_miss_{self.finding}"):
            if name in run.findings:
                return run.findings[name]
        raise NotStoredError(self.finding)

    def _but(self, **fields: Any) -> Self:
        return self.model_copy(update={"less": None, "gap": None, "per": None} | fields)

    def _rows(self, run: Replay) -> pd.DataFrame:
        if missing := [name for name in self.stages or [""] if name not in run.stages]:
            raise NotStoredError(missing[0])
        table = _TABLES[self.table](*map(run.table, self.stages))
        rows = table.query(self.where) if self.where else table
        if rows.empty:
            raise NotStoredError(self.where)
        return rows

    def values(self, run: Replay) -> pd.Series:
        """Indexed by prompt and row."""
        rows = self._rows(run)
        prompts = rows[self.by or ("group" if "group" in rows else "id")]
        return pd.Series(rows.eval(self.of)).groupby([prompts, rows.get("id", prompts)]).mean()

    def from_stages(self, run: Replay) -> Estimate:
        if self.value:
            rows: Any = self._rows(run)
            fact = float(rows.eval(self.value, engine="python"))
            return Estimate(fact, fact, fact, len(rows))
        if not self.of:  # a stage of estimates
            return Estimate(*self._rows(run)[["estimate", "low", "high", "n"]].iloc[0])
        if self.gap:
            first, second = (self._but(**fields).from_stages(run) for fields in ({}, self.gap))
            return Estimate(first.estimate - second.estimate, math.nan, math.nan, 0)
        if self.table == "policies":  # training varies too, and not only prompts
            rows = self._rows(run)
            return metrics.seed_interval(rows.eval(self.of), rows["id"], rows["seed"])
        values = self.values(run)
        if self.less:
            values = values - self._but(**self.less).values(run)
        if self.per:
            return _share(values, self._but(of=self.per).values(run))
        return mean_interval(values, values.index.get_level_values(0))


def _share(part: pd.Series, whole: pd.Series) -> Estimate:
    """A ratio of means. It has an interval only if the divisor is shown to be positive."""
    top, bottom = pd.concat([part, whole], axis=1).dropna().groupby(level=0).mean().to_numpy().T
    base = mean_interval(bottom, range(len(bottom)))
    if not base.low > 0:
        share = top.mean() / base.estimate if base.estimate > 0 else math.nan
        return Estimate(share, math.nan, math.nan, 0)
    # A rare resample has no divisor. Its ratio is then extreme, and falls outside the interval.
    return pooled_interval(lambda i: top[i].sum() / max(bottom[i].sum(), 1e-9), range(len(top)))


def facts_of(run: Replay) -> dict[str, Any]:
    """A run's parameters, `details` and `findings`, with each model as its label."""
    facts = run.result.parameters | {"details": run.result.details, "findings": run.findings}
    facts |= {name: label_of(facts[name]) for name in ONE_MODEL if facts.get(name)}
    return facts | {name: list(map(label_of, facts[name])) for name in MANY_MODELS if name in facts}


def filled(entry: Any, values: Mapping[str, Any]) -> Any:
    """A YAML entry with each `{{ slot }}` filled. A slot with no value is a `NotStoredError`."""
    if isinstance(entry, dict):
        return {name: filled(value, values) for name, value in entry.items()}
    if isinstance(entry, list):
        return [filled(value, values) for value in entry]
    try:
        return _template(entry).render(values) if isinstance(entry, str) else entry
    except jinja2.UndefinedError as error:
        raise NotStoredError(entry) from error


@dataclass(frozen=True)
class Cell:
    """A published figure. `entry` says how to read ours from `run`, and `values` fill its slots."""

    table: int
    keys: dict[str, str]
    published: float | str
    run: str
    entry: dict[str, Any]
    values: dict[str, Any]

    def read(self, run: Replay) -> Estimate | str:
        """Raises `NotStoredError` if the finished run lacks the cell."""
        values = self.values | {"run": facts_of(run)}
        if self.keys["measure"] == "phrase":
            return str(filled(self.entry["phrase"], values))
        fields = {name: self.entry[name] for name in self.entry.keys() & Measure.model_fields}
        return Measure(**filled(fields, values)).read(run)


def cells_of(study: str) -> list[Cell]:
    """The one list of a paper's figures: `tables` writes all, and a claim picks some."""
    cells = []
    for layout in LAYOUTS[study]["files"]:
        table: Any = published(layout["file"]).fillna("")
        matches = [(table.eval(case["when"]), case) for case in layout.get("cases", [])]
        for place, line in enumerate(table.to_dict("records")):
            for column, entry in layout["columns"].items():
                entry = layout | entry
                for rows, case in matches:
                    if rows[place]:
                        entry |= case
                keys = {name: str(line[name]) for name in layout["keys"].split()}
                values = {name: LAYOUTS[study]["names"].get(v, v) for name, v in line.items()}
                values |= entry
                run = filled(entry["run"], values).lower()
                keys.setdefault("measure", column)
                cells.append(Cell(line["table"], keys, line[column], run, entry, values))
    return cells


class Published(BaseModel):
    """The mean of the cells `where` a condition holds, `less` or `per` that of other cells.

    `less` and `per` are conditions too, and `among` holds for all three. A `unit` is not ours.
    """

    model_config = ConfigDict(extra="forbid")

    among: str
    where: str = "table > 0"
    less: str | None = None
    per: str | None = None
    times: float = 1
    unit: str = ""

    def read(self, study: str) -> tuple[float, str]:
        """The figure, and where in the paper it comes from."""
        lines = (c.keys | {"table": c.table, "figure": c.published} for c in cells_of(study))
        cells = pd.DataFrame(lines).query(self.among)
        rows = cells.query(self.where)
        less = cells.query(self.less)["figure"].mean() if self.less else 0
        per = cells.query(self.per)["figure"].mean() if self.per else 1
        source = f"the mean of {len(rows)} cells of " if len(rows) > 1 else ""
        figure = self.times * (rows["figure"].mean() - less) / per
        used = pd.concat([rows, cells.query(self.less)]) if self.less else rows
        tables = [str(number) for number in sorted(used["table"].unique())]
        return float(figure), f"{source}Table{'s' * (len(tables) > 1)} {', '.join(tables)}"
