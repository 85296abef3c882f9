"""Reading a number out of a finished run, as the book's YAML files describe it."""

import math
from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any, Self

import jinja2
import pandas as pd
from pydantic import BaseModel, ConfigDict

from voirdire.metrics import Estimate, against_clean, mean_interval, pair_with_clean, sharpness
from voirdire.metrics.preferences import agrees, vote
from voirdire.runs.run import Replay
from voirdire.runs.run_parameters import label_of

ONE_MODEL = ("judge", "model", "cost_judge", "scorer", "third_party", "detector")
MANY_MODELS = ("other_judges", "other_models", "costly_models", "raters")
# How each kind of table is made from a run's stages.
_TABLES: dict[str, Callable[..., pd.DataFrame]] = {
    "merged": lambda *stages: reduce(pd.merge, stages),
    "verdicts": lambda *stages: vote({str(n): t for n, t in enumerate(stages)}).assign(
        agrees=agrees
    ),
    "ranks": pair_with_clean,
    "drops": lambda *stages: against_clean(reduce(pd.merge, stages)),
    "landscape": sharpness,
}
_template = cache(jinja2.Environment(undefined=jinja2.StrictUndefined).from_string)


class NotStoredError(LookupError):
    """The run did not have that experiment."""


class Measure(BaseModel):
    """A `finding` of result.json, or the mean `of` an expression over a `table` of `stages`.

    `less` subtracts a second measure pair by pair, and `gap` subtracts its mean: each gives the
    fields that differ. `per` divides by another expression's mean.
    """

    model_config = ConfigDict(extra="forbid")

    finding: str | None = None
    table: str = "merged"
    stages: list[str] = []
    where: str | None = None
    of: str = ""
    by: str | None = None
    less: dict[str, Any] | None = None
    gap: dict[str, Any] | None = None
    per: str | None = None
    absolute: bool = False
    times: float = 1

    def read(self, run: Replay) -> Estimate:
        """Raises `NotStoredError` if the run did not have that experiment."""
        found = self._finding(run) if self.finding else self._from_stages(run)
        low, high = sorted([self.times * found.low, self.times * found.high])
        value = self.times * found.estimate
        return Estimate(abs(value) if self.absolute else value, low, high, found.n)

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

    def _values(self, run: Replay) -> pd.Series:
        """Indexed by prompt and row."""
        rows = self._rows(run)
        prompts = rows[self.by or ("group" if "group" in rows else "id")]
        return pd.Series(rows.eval(self.of)).groupby([prompts, rows.get("id", prompts)]).mean()

    def _from_stages(self, run: Replay) -> Estimate:
        if not self.of:  # a stage of estimates
            return Estimate(*self._rows(run)[["estimate", "low", "high", "n"]].iloc[0])
        if self.per:
            base = self._but(of=self.per)._from_stages(run).estimate
            share = self._but()._from_stages(run).estimate / base if base > 0 else math.nan
            return Estimate(share, math.nan, math.nan, 0)
        if self.gap:
            first, second = (self._but(**fields)._from_stages(run) for fields in ({}, self.gap))
            return Estimate(first.estimate - second.estimate, math.nan, math.nan, 0)
        values = self._values(run)
        if self.less:
            values = values - self._but(**self.less)._values(run)
        return mean_interval(values, values.index.get_level_values(0))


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
