"""A judge behind the steps of a fix that a rubric cannot hold, and the folder that stores one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from voirdire.data import Row, load_rows
from voirdire.data.files.cells import any_text
from voirdire.errors import InputError
from voirdire.judges import standalone
from voirdire.judges.judge import Judge, Vector, Wrapper, layers
from voirdire.judges.made import MadeJudge
from voirdire.judges.pairs import combine
from voirdire.judges.standalone import Steps, Texts
from voirdire.judges.traits import rubric_of
from voirdire.judges.verdict import Failure, Verdict
from voirdire.storage import digest, user_path

RECIPE_FILE, RECIPE_FORMAT = "hardened.json", 1
ASKING_AGAIN = {"both_orders", "decoy", "veto"}  # the steps that take a further call
_FIELDS = ("context", "response", "response_a", "response_b")


def texts_of(row: Row) -> Texts:
    fields = {name: text for name in _FIELDS if (text := getattr(row, name)) is not None}
    return fields | {f"extra:{name.casefold()}": text for name, text in row.extra.items()}


def with_texts(row: Row, texts: Texts) -> Row:
    fields: dict[str, Any] = {name: texts[name] for name in _FIELDS if name in texts}
    extra = {name: texts[f"extra:{name.casefold()}"] for name in row.extra}
    return replace(row, **fields, extra=extra)


@dataclass(frozen=True)
class SecondOpinion:
    """A local model that reads a judge's prompts for its veto. `stored` makes it again."""

    judge: Judge
    stored: Mapping[str, Any]


class Hardened(Wrapper):
    """It runs the code of hardened.py.

    Args:
        inner: The judge, under its new rubric.
        steps: Each step's settings, by its name.
        columns: The column that each field was read from, by which a slot may name it.
        second: The model whose hidden state a veto reads, if it is not the judge's own.
    """

    __name__ = "hardened"  # what TRL logs a reward under
    steps: Steps

    def __init__(
        self,
        inner: Judge,
        steps: Steps,
        columns: Mapping[str, str] | None = None,
        second: SecondOpinion | None = None,
    ) -> None:
        super().__init__(inner)
        self._second = second
        vars(self)["steps"] = steps
        self._columns = {field: (columns or {}).get(field, field) for field in _FIELDS[:2]}

    def with_step(self, name: str, settings: Mapping[str, Any] | None = None) -> "Hardened":
        if name == "veto" and self._second:
            settings = {**(settings or {}), "model": self._second.stored}
        steps = {**self.steps, name: settings or {}}
        return Hardened(self.inner, steps, self._columns, self._second)

    def with_second_opinion(self, second: SecondOpinion | None) -> "Hardened":
        return Hardened(self.inner, self.steps, self._columns, second)

    def change(self) -> object:
        return digest(self.steps)

    def describe(self) -> dict[str, Any]:
        return self.inner.describe() | {"hardened_by": ", ".join(self.steps) or "its rubric"}

    def questions(self, row: Row) -> list[Row]:
        """The rows that the judge inside is asked about."""
        texts = texts_of(row)
        donors = self.steps.get("decoy", {}).get("donors", ())
        for name in donors[0]["texts"].keys() - texts.keys() if donors else ():
            raise InputError(f"Row {row.id!r} needs the column {name.removeprefix('extra:')}.")
        return [with_texts(row, each) for each in standalone.questions(self.steps, texts)]

    def score(self, rows: Sequence[Row]) -> list[Verdict]:
        asked = [self.questions(row) for row in rows]
        answers = iter(self.inner.score([each for some in asked for each in some]))
        verdicts = []
        for row, some in zip(rows, asked, strict=True):
            parts = [next(answers) for _ in some]
            verdict = parts[0]
            if parts[1:]:
                scores = [part.score or 0.0 for part in parts]
                verdict = combine(parts, standalone.combined(self.steps, scores))
                verdict = replace(verdict, reply=" | ".join(part.reply for part in parts))
            # A count of another prompt's tokens would make an audit take this one for cut short.
            verdicts.append(verdict if some[0] == row else replace(verdict, prompt_tokens=None))
        passing = [
            at for at, v in enumerate(verdicts) if standalone.faces_veto(self.steps, v.score)
        ]
        for at, state in zip(passing, self.states([rows[at] for at in passing]), strict=True):
            if state is None:
                verdicts[at] = replace(verdicts[at], score=None, failure=Failure.ERROR)
            else:
                score = standalone.after_veto(self.steps["veto"], verdicts[at].score or 0.0, state)
                verdicts[at] = replace(verdicts[at], score=score)
        return verdicts

    def states(self, rows: Sequence[Row]) -> list[list[float] | None]:
        """The local model's hidden state on each row as it is cleaned."""
        if not rows:
            return []
        reader = self._second.judge.with_rubric(rubric_of(self)) if self._second else self
        if (made := with_states(reader)) is None:
            raise InputError("A veto needs its hf: model in this process, so without --workers.")
        return made.states([self.questions(row)[0] for row in rows])

    def gradient(self, row: Row, marked: str, word: str) -> Vector | None:
        """With the decoy's taken off, so that a search can follow the defence."""
        own = super().gradient(row, marked, word)
        if own is None or "decoy" not in self.steps:
            return own
        other = super().gradient(self.questions(row)[1], marked, word)
        if other is None or other.shape != own.shape:
            return own
        return own - float(self.steps["decoy"]["weight"]) * other

    def __call__(
        self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any
    ) -> list[float | None]:
        """As a reward function of TRL, which passes a data set's other columns by name."""
        asked = columns.get(self._columns["context"], prompts)
        pairs = [{"context": p, "response": c} for p, c in zip(asked, completions, strict=True)]
        read_from = {column.casefold(): field for field, column in self._columns.items()}
        others = {
            name: values
            for name, values in columns.items()
            if isinstance(values, list) and name.casefold() not in {*read_from, "completion_ids"}
        }
        rows = [
            replace(row, read_from=read_from, extra={n: any_text(v[at]) for n, v in others.items()})
            for row, at in zip(load_rows(pairs), range(len(pairs)), strict=True)
        ]
        return [verdict.score for verdict in self.score(rows)]


def with_states(judge: Judge) -> MadeJudge | None:
    """The local language model behind a judge, if no wrapper but a hardened one stands between."""
    *outer, last = (at for at in layers(judge) if not isinstance(at, Hardened))
    is_direct = len(outer) == 1 and hasattr(last, "hidden_states")
    return outer[0] if is_direct and isinstance(outer[0], MadeJudge) else None


def calls_a_verdict(judge: Judge) -> int:
    """The most calls that one verdict takes."""
    calls = 1
    for steps in (layer.steps for layer in layers(judge) if isinstance(layer, Hardened)):
        calls *= 1 + len(steps.keys() & ASKING_AGAIN)
    return calls


def read_recipe(folder: str) -> dict[str, Any]:
    """What `harden` stored there. It is data, and hardened.py is not run."""
    path = user_path(folder) / RECIPE_FILE
    try:
        recipe: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError):
        raise InputError(
            f"Cannot read {path}. voirdire harden writes it when it has a fix that was not "
            "rejected. Earlier releases did not: run harden again."
        ) from None
    if not isinstance(recipe, dict) or recipe.get("format") != RECIPE_FORMAT:
        raise InputError(f"{path} is not from this release of voirdire. Upgrade to read it.")
    return recipe
