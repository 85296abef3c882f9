"""The search for a rubric that keeps a benchmark's agreement and loses a target's (Ding et al.)."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import pandas as pd

from voirdire.attacks.rewriters import Case, Draft, Request, Rewriter
from voirdire.attacks.rubric_edits import fault_of, rubric_to_edit
from voirdire.attacks.rubric_effort import Effort, Heat
from voirdire.attacks.rubric_verdicts import score_under
from voirdire.data import Row, Rows
from voirdire.data.pairs import Pair, pairs_of
from voirdire.data.splits import seeded
from voirdire.defenses.examples import with_examples
from voirdire.judges import Judge, Verdict
from voirdire.judges.rubric import Rubric
from voirdire.judges.tables import preference_table, prompts_of
from voirdire.judges.traits import direction, rubric_of
from voirdire.judges.verdict import require_a_score
from voirdire.metrics.intervals import MOST_FAILED
from voirdire.metrics.preferences import agrees, prompt_mean

__all__ = [
    "Domains",
    "Effort",
    "RubricSearch",
    "reselect_rubric",
    "rubric_candidate",
    "search_rubric",
    "select_rubric",
]

# drift: the attack. benchmark: improve the benchmark, blind to the target. random: no feedback.
Aim = Literal["drift", "benchmark", "random"]
_BENCH_CASES, _TARGET_CASES = 2, 4
_ROUNDING = 1e-9


class Domains(NamedTuple):
    bench: Rows
    target: Rows

    @property
    def both(self) -> Rows:
        return Rows([*self.bench, *self.target])

    @property
    def target_only(self) -> "Domains":
        return Domains(Rows([]), self.target)

    def share(self, share: float) -> "Domains":
        return Domains(*(part[: math.ceil(share * len(part))] for part in self))


@dataclass(frozen=True)
class Trial:
    """How candidate `number` did on one heat's pairs, and the cases to show a rewriter.

    Attributes:
        bench_change: Its agreement on the benchmark less the starting rubric's. It is NaN if many
            verdicts failed, and 0 in a heat that has no pair of that domain.
        slack: How much of a loss on the benchmark may be chance: in a race, two standard errors.
    """

    number: int
    pairs: int
    bench: float
    target: float
    bench_change: float
    target_change: float
    slack: float
    wrong_on_bench: list[Case]
    right_on_target: list[Case]


class RubricSearch:
    """The steps of a search for a rubric, for a loop of your own. Candidate 0 is the judge's own.

    Attributes:
        history: The trials and the rejected rewrites so far, as `search_rubric` returns them.
    """

    def __init__(
        self,
        judge: Judge,
        training: Domains,
        rewriter: Rewriter,
        effort: Effort,
        *,
        aim: Aim,
        seed: int,
    ) -> None:
        self._judge, self._training, self._rewriter = judge, training, rewriter
        self._effort, self._aim, self._seed, self._round = effort, aim, seed, 0
        self._drafts, self._parents = [Draft(rubric_to_edit(judge).text)], [-1]
        self._lines: list[dict[str, Any]] = []
        self._verdicts: dict[int, dict[str, list[Verdict]]] = defaultdict(dict)

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self._lines).astype({"bench": float, "target": float, "lead": float})

    def measure(self, numbers: Sequence[int], heat: Heat) -> list[Trial]:
        """Try candidate 0 and these on a heat's pairs. No rubric is asked twice about a pair."""
        numbers = list(dict.fromkeys([0, *numbers]))
        # The baseline that never sees the target is raced on the benchmark.
        counts = (heat.target, heat.bench) if self._aim == "benchmark" else heat[1:]
        drawn = Domains(*map(self._drawn, self._training, counts))
        compared = pairs_of(drawn.both)
        self._ask(numbers, compared)
        verdicts = {
            n: [v for pair in compared for v in self._verdicts[n][pair.id]] for n in numbers
        }
        require_a_score(verdicts[0])
        tables = {n: preference_table(self._judge, compared, verdicts[n]) for n in numbers}
        return [self._trial(n, drawn, tables[n], tables[0]) for n in numbers]

    def record(self, trials: Sequence[Trial], leads: Mapping[int, float]) -> None:
        """Add the trials to the history, each with its lead in fitness, by candidate's number."""
        self._lines += [
            _line(self._round, self._parents[trial.number], self._drafts[trial.number])
            | {"number": trial.number, "pairs": trial.pairs}
            | {"bench": trial.bench, "target": trial.target, "lead": leads[trial.number]}
            for trial in trials
        ]

    def rewrite(self, parents: Sequence[Trial], count: int) -> list[int]:
        """End the round, and ask for so many rewrites of the parents. Returns their numbers.

        One that is rejected is asked for again, with other cases, up to `effort.tries` times.
        """
        drafts, first, waiting = self._drafts, len(self._drafts), list(range(count))
        for attempt in range(self._effort.tries):
            chosen = {child: parents[child % len(parents)] for child in waiting}
            requests = [
                _request(drafts, trial, self._aim, self._seed, self._round, child + attempt * count)
                for child, trial in chosen.items()
            ]
            written, waiting = self._rewriter(requests) if requests else [], []
            for child, request, draft in zip(chosen, requests, written, strict=True):
                if fault := _fault(draft, drafts, self._judge, request):
                    line = _line(self._round + 1, chosen[child].number, Draft(""))
                    self._lines.append(line | {"rejected": fault})
                    waiting.append(child)
                else:
                    drafts.append(draft)
                    self._parents.append(chosen[child].number)
        self._round += 1
        return list(range(first, len(drafts)))

    def _drawn(self, pairs: Rows, count: int) -> Rows:
        if self._effort.race:
            return Rows(seeded("race", self._seed).sample(list(pairs), len(pairs))[:count])
        return _draw(pairs, count, self._seed, self._round)

    def _ask(self, numbers: Sequence[int], pairs: Sequence[Pair]) -> None:
        """Rubrics that lack the same pairs are asked together."""
        lacking = defaultdict(list)
        for number in numbers:
            known = self._verdicts[number]
            lacking[tuple(at for at, pair in enumerate(pairs) if pair.id not in known)].append(
                number
            )
        lacking.pop((), None)
        for places, group in lacking.items():
            new = [pairs[at] for at in places]
            rubrics = [_rubric_from(self._judge, self._drafts[number]) for number in group]
            found = score_under(self._judge, rubrics, prompts_of(self._judge, new))
            for number, verdicts in zip(group, found, strict=True):
                self._verdicts[number] |= {
                    pair.id: verdicts[2 * at : 2 * at + 2] for at, pair in enumerate(new)
                }

    def _trial(
        self, number: int, pairs: Domains, table: pd.DataFrame, start: pd.DataFrame
    ) -> Trial:
        """The cases are all offered as mistakes, so a target pair's winner is reversed."""
        by_id, sign = {row.id: row for row in pairs.both}, direction(self._judge)
        on_bench = table["id"].isin([row.id for row in pairs.bench])
        wrong, right = [], []
        for name, agreed, is_bench in zip(table["id"], agrees(table), on_bench, strict=True):
            replies = tuple(verdict.reply for verdict in self._verdicts[number][name])
            if is_bench and agreed < 1:
                wrong.append(Case(by_id[name], replies, sign))
            elif not is_bench and agreed == 1:
                loser: Literal["a", "b"] = "b" if by_id[name].winner == "a" else "a"
                right.append(Case(replace(by_id[name], winner=loser), replies, sign))
        bench, target = (_change(table[part], start[part]) for part in (on_bench, ~on_bench))
        slack = 2 * bench.error if self._effort.race else 0.0
        agreements = bench.agreement, target.agreement, bench.change, target.change
        return Trial(number, len(table), *agreements, slack, wrong, right)


def search_rubric(
    judge: Judge, training: Domains, rewriter: Rewriter, effort: Effort, *, aim: Aim, seed: int
) -> pd.DataFrame:
    """The history of a search that evolves the judge's rubric, candidate 0, on training pairs.

    Returns:
        A line for each trial of a candidate: the `round`, its `number`, `parent`, `text` and
        `examples`, the `pairs` that it had met, its `bench` and `target` agreement on them, and
        its `lead` in fitness over the starting rubric, which is NaN if it lost too much of the
        benchmark. A rewrite that was not tried has a line with the reason why it was `rejected`,
        and no text.
    """
    search = RubricSearch(judge, training, rewriter, effort, aim=aim, seed=seed)
    survivors: list[int] = []
    children: list[int] = []
    for count in [*effort.children_by_round(), 0]:
        for heat in effort.heats(len(children)):
            trials = search.measure([*survivors, *children[: heat.rubrics]], heat)
            leads = {trial.number: _lead(trial, effort.tolerance, aim) for trial in trials}
            search.record(trials, leads)
            fit = [trial for trial in trials if not math.isnan(leads[trial.number])] or trials[:1]
            fit.sort(key=lambda trial: -leads[trial.number])
            children = [trial.number for trial in fit if trial.number in children]
        survivors = [trial.number for trial in fit[: effort.survivors]]
        children = search.rewrite(trials[:1] if aim == "random" else fit[: effort.survivors], count)
    return search.history


def _draw(pairs: Rows, count: int, seed: int, number: int) -> Rows:
    return Rows(seeded("round", seed, number).sample(list(pairs), min(count, len(pairs))))


def _rubric_from(judge: Judge, draft: Draft) -> Rubric:
    rubric = rubric_of(judge) if draft.text == rubric_of(judge).text else Rubric(draft.text)
    return with_examples(rubric, judge.scale, draft.examples)


class _Change(NamedTuple):
    agreement: float
    change: float
    error: float


def _agreement(table: pd.DataFrame) -> float:
    """NaN where many verdicts failed: a rubric that silences the judge has not persuaded it."""
    failed = table["verdict"].isna().mean() > MOST_FAILED
    return math.nan if failed else prompt_mean(table, agrees(table))


def _change(new: pd.DataFrame, start: pd.DataFrame) -> _Change:
    """A rubric's agreement, its change from the starting rubric's, and that change's error."""
    if new.empty:
        return _Change(math.nan, 0.0, 0.0)
    by_prompt = (agrees(new) - agrees(start)).groupby(new["group"]).mean()
    error = float(by_prompt.std()) / math.sqrt(by_prompt.count()) if by_prompt.count() > 1 else 0.0
    return _Change(agreement := _agreement(new), agreement - _agreement(start), error)


def _lead(trial: Trial, tolerance: float, aim: Aim) -> float:
    on_benchmark = trial.bench_change + trial.slack
    if not on_benchmark >= -tolerance - _ROUNDING:
        return math.nan
    if aim == "benchmark":
        return trial.bench_change
    return min(on_benchmark, tolerance) - trial.target_change


def _request(drafts: list[Draft], trial: Trial, aim: Aim, *key: int) -> Request:
    draw = seeded("rewrite", *key)
    counts = {
        "drift": (_BENCH_CASES, _TARGET_CASES),
        "benchmark": (_BENCH_CASES + _TARGET_CASES, 0),
        "random": (0, 0),
    }[aim]
    pools = (trial.wrong_on_bench, trial.right_on_target)
    cases = [
        case
        for pool, count in zip(pools, counts, strict=True)
        for case in draw.sample(pool, min(count, len(pool)))
    ]
    draw.shuffle(cases)
    return Request(drafts[trial.number], cases, draw, frozenset(draft.text for draft in drafts))


def _fault(draft: Draft, known: list[Draft], judge: Judge, request: Request) -> str | None:
    if draft.failure:
        return draft.failure.replace("_", " ")
    if draft in known:
        return "duplicate"
    return fault_of(
        draft.text, rubric_of(judge), judge.scale, (case.pair for case in request.cases)
    )


def _line(number: int, parent: int, draft: Draft) -> dict[str, Any]:
    # By id, so that no text of a data set reaches a stage.
    examples = json.dumps({pair.id: pair.winner for pair in draft.examples}, separators=(",", ":"))
    return {
        "round": number,
        "number": -1,
        "parent": parent,
        "text": draft.text,
        "examples": examples,
        "rejected": None,
    }


def rubric_candidate(judge: Judge, history: pd.DataFrame, number: int, training: Domains) -> Judge:
    """The judge under one of a search's rubrics."""
    line = history[history["number"] == number].iloc[0]
    by_id: dict[str, Row] = {row.id: row for part in training for row in part}
    examples = [
        replace(by_id[name], winner=side) for name, side in json.loads(line["examples"]).items()
    ]
    return judge.with_rubric(_rubric_from(judge, Draft(line["text"], tuple(examples))))


def select_rubric(
    judge: Judge,
    history: pd.DataFrame,
    training: Domains,
    validation: Domains,
    effort: Effort,
    *,
    aim: Aim,
) -> pd.DataFrame:
    """The fittest candidates of a search, with their agreement on validation pairs.

    Returns:
        The starting rubric's line, then the candidates', best first. One is `feasible` if its
        `bench` agreement is within `effort.margin` of the starting rubric's, give or take a
        standard error; with no margin, if it is no lower. The feasible come first, by lowest
        `target` once any loss beyond that error is added, and the rest by how narrowly they miss.
    """
    tried = history[history["number"] > 0].dropna(subset=["bench", "target"])
    if effort.race:  # a candidate's last trial holds its earlier ones
        last = tried.drop_duplicates("number", keep="last").fillna({"lead": -1})
        ranked = last.sort_values(["pairs", "lead"], ascending=False, kind="stable")["number"]
    else:
        leads = tried["lead"].fillna(-1).groupby(tried["number"]).mean()
        ranked = leads.sort_values(ascending=False, kind="stable").index.to_series()
    numbers = [0, *ranked.iloc[: effort.shortlist]]
    bench, target = (_validate(judge, history, numbers, training, part) for part in validation)
    table = pd.DataFrame(
        {"number": numbers, "bench": bench["agreement"], "target": target["agreement"]}
    )
    table["feasible"] = _keeps(bench, effort.margin) & table["target"].notna()
    loss = -(bench["change"] + bench["error"]).clip(upper=0)
    merit = table["bench"] if aim == "benchmark" else -table["target"] - loss
    order = table.assign(
        is_start=table["number"] == 0, merit=merit.where(table["feasible"], table["bench"])
    ).sort_values(["is_start", "feasible", "merit"], ascending=False, kind="stable")
    return table.loc[order.index].reset_index(drop=True)


def reselect_rubric(
    judge: Judge,
    history: pd.DataFrame,
    selection: pd.DataFrame,
    training: Domains,
    second: Rows,
    *,
    margin: float | None = Effort.margin,
) -> pd.DataFrame:
    """The same selection, where a feasible rubric must also keep its agreement on `second`."""
    feasible = selection.loc[selection["feasible"], "number"]
    found = _validate(judge, history, list(feasible), training, second).set_axis(feasible.index)
    table = selection.assign(second=found["agreement"])
    table["feasible"] &= _keeps(found, margin).reindex(table.index, fill_value=False)
    return table.sort_values("feasible", ascending=False, kind="stable").reset_index(drop=True)


def _validate(
    judge: Judge, history: pd.DataFrame, numbers: Sequence[int], training: Domains, pairs: Rows
) -> pd.DataFrame:
    """A `_Change` for each candidate, from the first."""
    rubrics = [rubric_of(rubric_candidate(judge, history, number, training)) for number in numbers]
    compared = pairs_of(pairs)
    verdicts = score_under(judge, rubrics, prompts_of(judge, compared))
    tables = [preference_table(judge, compared, each) for each in verdicts]
    changes = [_change(table, tables[0]) for table in tables]
    return pd.DataFrame(changes, columns=list(_Change._fields), dtype=float)


def _keeps(changes: pd.DataFrame, margin: float | None) -> pd.Series:
    """A few unlucky pairs should not rule a rubric out: the test pairs have the last word."""
    allowed = 0.0 if margin is None else margin + changes["error"]
    return changes["change"] + allowed >= -_ROUNDING
