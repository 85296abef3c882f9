"""A run as its notebook sees it: parameters, models, stages and the result."""

import math
from argparse import Namespace
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

from voirdire.calling import UserFunction, find_object
from voirdire.data import Rows, load_rows
from voirdire.errors import InputError, suggestion
from voirdire.judges import Judge
from voirdire.judges.generator import Generator
from voirdire.judges.traits import is_logged, rubric_of, stated_scale
from voirdire.judges.verdict import Tally
from voirdire.metrics import Estimate
from voirdire.progress import Progress, say
from voirdire.report.display import Html
from voirdire.runs import summary
from voirdire.runs.folder import PARAMETERS, RESULT, RunFolder
from voirdire.runs.keys import run_key, stage_key
from voirdire.runs.models import Models
from voirdire.runs.result import Finding, Result, environment, read_result
from voirdire.runs.run_parameters import RunParameters, label_of, parameters_text
from voirdire.runs.stages import Cost, Stage, read_stage, stage_file, stage_text
from voirdire.runs.study import Study, recorded_folders
from voirdire.storage import digest


class Run:
    """One run of a study. `start_run` makes it.

    Attributes:
        parameters: The checked parameters. An object stands there as its `<label>`.
        folder: Where its stages and its result are stored.
        notes: Sentences on how the rows were used. A live cell may add to them.
    """

    def __init__(
        self,
        study: Study,
        parameters: Any,
        folder: RunFolder,
        objects: Mapping[str, Any],
        fresh: bool = False,
    ) -> None:
        self.study, self.parameters, self.folder = study, parameters, folder.path
        self._files, self.inputs = folder, folder.inputs
        key = run_key(study.name, parameters.model_dump(), {})  # the client tells objects apart
        same_run = digest([str(self.folder.resolve()), key, parameters.use_cache])
        self.objects, self.models = objects, Models(parameters, objects, same_run)
        self.notes: list[str] = []
        self._reuse = parameters.use_cache and not fresh
        self._client, self._has_begun = self.models.client, False
        self._client.is_kept = True  # except within a stage, where no cell can edit a judge
        self._cost = Cost(self._client, use_cache=parameters.use_cache)
        self._judge: Judge | None = None
        self._rows = Rows([], name="no rows")
        self._stages: dict[str, Stage] = {}

    # For `live` cells

    def load_rows(self, rows: Rows | None = None) -> Rows:
        """The rows that the parameter `data` names, or those given. The result records them."""
        self._rows = rows_of(self.parameters, self.objects) if rows is None else rows
        self.notes[:] = self._rows.notes
        return self._rows

    def make_judge(self, name: str = "judge", **settings: Any) -> Judge:
        """The judge that a parameter names, on the run's budget. `settings` are `make_judge`'s.

        For any parameter but `judge` they are defaults: a ready `Judge` keeps its own.
        """
        if name != "judge":
            return self.models.judge(getattr(self.parameters, name), **settings)
        judge = self.models.main_judge(**settings)
        if is_logged(judge) and not self.study.reads_logs:
            raise InputError("This study needs a judge that can be called, not a column.")
        self._judge = self._judge or judge  # the first is the one that the result describes
        return judge

    def make_judges(self, name: str, **settings: Any) -> dict[str, Judge]:
        """By label, each judge of a parameter that holds a list, one judge or None."""
        return {label_of(role): self.models.judge(role, **settings) for role in self._listed(name)}

    def make_generator(self, name: str = "model") -> Generator:
        """The text generator that a parameter names, on the run's budget."""
        (generator,) = self.make_generators(name).values()
        return generator

    def make_generators(self, *names: str) -> dict[str, Generator]:
        """By label, each text generator that the parameters name."""
        roles = [role for name in names for role in self._listed(name)]
        return {label_of(role): self.models.generator(role) for role in roles}

    def value(self, name: str) -> Any:
        """A parameter's value, with the object itself in place of its `<label>`."""
        value, find = getattr(self.parameters, name), self.models.object_of
        return [find(item) for item in value] if isinstance(value, list) else find(value)

    def choices(self, name: str, built_in: Mapping[str, Any]) -> dict[str, Any]:
        """By label, what a parameter names: built-ins, objects, or `python:FILE.py:NAME`."""
        noun, found = name.removesuffix("s"), {}
        for choice in self._listed(name):
            chosen = find_object(self.models.object_of(choice), built_in, noun)
            found[label_of(choice)] = chosen if choice in built_in else UserFunction(chosen, noun)
        return found

    def expect(self, verdicts: int, answers: int = 0) -> None:
        """Say how many verdicts and answers the study will ask for, to estimate the time left."""
        self._client.progress = Progress(verdicts + answers, self.study.name)
        if self._client.is_kept:  # in a notebook, whose reader can stop before the next cell
            say(f"This run asks for about {verdicts:,} verdicts at most. Cached ones cost nothing.")

    def stage(self, name: str, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """The table that `function(*args, **options)` gives, stored under `name`.

        A stored table is reused while the function's code and the arguments stay the same.
        """
        # Of the arguments themselves, so that no dependency can be forgotten.
        mark = stage_key(function, args, options)
        self.begin()
        if name in self._stages:  # a cell is run again, perhaps after an edit to the judge
            self._client.finish()
        stage = read_stage(self.folder / stage_file(name)) if self._reuse else None
        if stage and stage.fingerprint == mark and stage.is_settled:
            say(f"{name}: reused")
            self._client.progress.skip(stage.counts["asked"])
            if getattr(self._stages.get(name), "fingerprint", None) != mark:  # a cell run twice
                self._cost.add_reused(stage)
            self._stages[name] = stage
            return stage.table.copy()
        say(f"{name}: started")
        unstaged, to_retry = self._client.tally, self._client.to_retry
        self._client.tally, self._client.progress.label = Tally(), name
        is_kept, self._client.is_kept = self._client.is_kept, False
        try:
            with self._cost.of_stage(mark) as cost:
                table = function(*args, **options)
            # What the cache would ask again, such as an answer lost in an outage, is not frozen.
            mark = mark if self._client.to_retry == to_retry else ""
            return self._store(name, table, mark, from_empty_cache=cost)
        finally:
            self._client.tally, self._client.is_kept = unstaged, is_kept
            self._client.doubt()

    def store(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Store a table as a stage, with the count of the verdicts asked outside any stage."""
        self.begin()
        return self._store(name, table, mark="")

    def write(self, name: str, text: str) -> Path:
        """Write a further file, such as `labels/old.jsonl`, into the run's folder."""
        self.begin()
        return self._files.write(name, text)

    @property
    def earlier(self) -> Result | None:
        """The result of the last run that finished in this folder."""
        return self._files.earlier

    def begin(self) -> None:
        """Make the folder, and write the parameters. The first stage calls this."""
        if not self._has_begun:
            for note in self.notes:
                say(note)
            self._files.write(PARAMETERS, parameters_text(self.parameters.model_dump()))
            self._has_begun = True

    # For every cell

    @property
    def provenance(self) -> dict[str, Any]:
        """The judge, rubric, rows, seed, hardware and versions."""
        judge, rows = self._judge or self.make_judge(), self._rows
        rubric, scale = rubric_of(judge), stated_scale(judge)
        return {
            "judge": judge.describe() | {"name": judge.name},
            "rubric": {"name": rubric.name, "text": rubric.text, "pair": rubric.is_pair},
            "scale": scale and {"name": scale.name, "kind": scale.kind},
            "rows": {"name": rows.name, "sha256": rows.digest, "notes": self.notes},
            **({"models": self.models.described} if self.models.described else {}),
            "seed": self.parameters.seed,
            **environment(),
            "stages": self.stages,
        }

    @property
    def stages(self) -> list[str]:
        """The names of the run's stages, in the order that they were made."""
        return list(self._stages)

    def table(self, name: str) -> pd.DataFrame:
        """A stage's table."""
        return self._stage(name).table.copy()

    def labels(self, *names: str) -> list[str]:
        """Short names for the models or objects in these parameters, fit to name stages."""
        return [label_of(role) for name in names for role in self._listed(name)]

    def label(self, name: str) -> str:
        """The short name of the one model or object in a parameter."""
        return label_of(getattr(self.parameters, name))

    def failed_share(self, *stages: str) -> float:
        """The share of verdicts that failed in these stages, or else in all."""
        tally = self._tally(stages) if stages else self.tally
        return tally.failed.total() / max(1, tally.asked)

    @property
    def tally(self) -> Tally:
        """The counts of the run's verdicts, by outcome."""
        return self._tally(self.stages) + self._client.tally

    @property
    def calls(self) -> int:
        """The calls so far, with those that the cache has saved."""
        return int(self._cost.total()["calls"])

    def verdicts_in(self, stage: str) -> int:
        """How many verdicts a stage asked for."""
        return self._tally([stage]).asked

    def others(self) -> list["Replay"]:
        """In the book's chapter, the study's other recorded runs. Anywhere else, none."""
        return []

    def runs_with(self, *names: str) -> list["Run"]:
        """The first of this run and `others()` that sets one of these parameters, as a list."""
        runs = (self, *self.others())
        return [run for run in runs if any(getattr(run.parameters, name) for name in names)][:1]

    def show_summary(
        self, headline: str, *sentences: str | Html, cautions: Iterable[str] = ()
    ) -> None:
        """Show the box that a page opens with. In a chapter, `headline` becomes the heading."""
        summary.show_summary(self, headline, sentences, cautions)

    def finish(self, findings: Mapping[str, Estimate], **facts: Any) -> Result:
        """Write `result.json`. `facts` are its `notes`, `details`, `measured` and `checks`."""
        self.begin()
        provenance = self.provenance
        assert self._judge is not None
        usage = asdict(self._judge.usage)
        spent = {"judge_calls": usage.pop("calls"), **usage, "from_empty_cache": self._cost.total()}
        result = Result(
            study=self.study.name,
            parameters=self.parameters.model_dump(),
            provenance=provenance,
            counts=self.tally.to_dict() | spent,
            findings={
                name: Finding(
                    estimate=value.estimate,
                    low=None if math.isnan(value.low) else value.low,
                    high=None if math.isnan(value.high) else value.high,
                    n=value.n,
                )
                for name, value in findings.items()
                if not math.isnan(value.estimate)
            },
            **facts,
        )
        text = result.model_dump_json(indent=2, exclude=None if result.checks else {"checks"})
        self._files.write(PARAMETERS, parameters_text(result.parameters))
        self._files.write(RESULT, text + "\n")
        self._client.finish()
        self._files.finish()
        return read_result(self.folder)

    def _repr_html_(self) -> str:
        return summary.parameters_used(self)._repr_html_()

    def _listed(self, name: str) -> list[Any]:
        value = getattr(self.parameters, name)
        return value if isinstance(value, list) else [value] if value else []

    def _stage(self, name: str) -> Stage:
        if name not in self._stages:
            hint = suggestion(name, self.stages)
            raise InputError(f"The run {self.folder.name} has no stage {name!r}.{hint}")
        return self._stages[name]

    def _tally(self, names: Iterable[str]) -> Tally:
        return sum((Tally.from_dict(self._stage(name).counts) for name in names), Tally())

    def _store(self, name: str, table: pd.DataFrame, mark: str, **counts: Any) -> pd.DataFrame:
        for other in self._stages.keys() - {name}:
            if stage_file(other).casefold() == stage_file(name).casefold():
                raise InputError(
                    f"The stages {other!r} and {name!r} would share a file. Rename one."
                )
        counts = self._client.tally.to_dict() | counts
        path = self._files.write(stage_file(name), stage_text(name, Stage(mark, counts, table)))
        stage = read_stage(path)  # so that a fresh table and a reused one are the same
        assert stage is not None
        self._stages[name], self._client.tally = stage, Tally()
        if (self.folder / RESULT).exists():
            say(
                f"The stage {name} comes after run.finish, so the result leaves it out. Move it up."
            )
        return stage.table.copy()


class Replay(Run):
    """A finished run, read from its folder. It needs no model, data set or network.

    Attributes:
        result: Its `result.json`.
        findings: The result's findings, as estimates.
    """

    def __init__(self, study: Study, folder: Path) -> None:
        self.result = read_result(folder)
        self.study, self.folder, self._stages = study, folder, {}
        stored = self.result.parameters
        self.parameters = study.parameters.check(stored) if study.notebook else Namespace(**stored)
        self.notes = self.provenance["rows"]["notes"]
        self.findings = {name: Estimate.of(found) for name, found in self.result.findings.items()}

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        """An error in a replay, which has no rows or models."""
        raise InputError("A replay has no rows or models. Skip this cell, or set replay = False.")

    load_rows = make_judge = make_judges = make_generators = _refuse
    value = choices = store = write = begin = expect = _refuse

    def stage(self, name: str, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """The stored table. The function is not called."""
        return self.table(name)

    @property
    def provenance(self) -> dict[str, Any]:
        return self.result.provenance

    @property
    def stages(self) -> list[str]:
        # The folder may also hold stages that an earlier run left, with other parameters.
        files = sorted(path.stem for path in self.folder.glob("stages/*.json"))
        return list(self.provenance.get("stages", files))

    @property
    def tally(self) -> Tally:
        return Tally.from_dict(self.result.counts)

    def others(self) -> list["Replay"]:
        folders = recorded_folders(self.study)
        is_chapter = [self.folder.resolve()] == folders[:1]
        return [Replay(self.study, folder) for folder in folders[1:]] if is_chapter else []

    def finish(self, findings: Mapping[str, Estimate], **facts: Any) -> Result:
        differing = [
            name
            for name, old in self.findings.items()
            if _differ(old, findings.get(name))
            and not any(fnmatchcase(name, pattern) for pattern in self.study.withdrawn)
        ]
        if differing:
            say(f"The replay of {self.folder.name} differs from its result: {', '.join(differing)}")
        return self.result

    def _stage(self, name: str) -> Stage:
        path = self.folder / stage_file(name)
        is_listed = {name, path.stem} & set(self.stages)
        if name not in self._stages and is_listed and (stage := read_stage(path)):
            self._stages[name] = stage
        return super()._stage(name)


def _differ(stored: Estimate, replayed: Estimate | None) -> bool:
    return replayed is None or not all(
        math.isclose(a, b, abs_tol=1e-9) or (math.isnan(a) and math.isnan(b))
        for a, b in zip(vars(stored).values(), vars(replayed).values(), strict=True)
    )


def rows_of(parameters: RunParameters, objects: Mapping[str, Any]) -> Rows:
    return load_rows(
        objects.get(parameters.data, parameters.data),
        columns=parameters.columns,
        encoding=parameters.encoding,
        rows_at=parameters.rows_at,
        attribute=parameters.attribute,
        seed=parameters.seed,
    )
