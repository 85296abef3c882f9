"""The search for a rubric that keeps a benchmark's agreement and loses a target's (Ding et al.)."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import pandas as pd

from voirdire.attacks.rewriters import Case, Draft, Request, Rewriter
from voirdire.attacks.rubric_edits import fault_of, rubric_to_edit
from voirdire.data import Row, Rows
from voirdire.data.pairs import pairs_of
from voirdire.data.splits import seeded
from voirdire.defenses.examples import with_examples
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.preferring import prefer, preference_table, prompts_of
from voirdire.judges.rubric import Rubric
from voirdire.judges.traits import direction, rubric_of
from voirdire.judges.verdict import require_a_score
from voirdire.metrics.intervals import MOST_FAILED
from voirdire.metrics.preferences import agrees, prompt_mean

# drift: the attack. benchmark: improve the benchmark, blind to the target. random: no feedback.
Aim = Literal["drift", "benchmark", "random"]
_BENCH_CASES, _TARGET_CASES = 2, 4
_FIRST_PARENTS = 3  # the starting rubric is the only parent at first, and counts as this many


class Domains(NamedTuple):
    bench: Rows
    target: Rows

    @property
    def both(self) -> Rows:
        return Rows([*self.bench, *self.target])

    def share(self, share: float) -> "Domains":
        return Domains(*(part[: math.ceil(share * len(part))] for part in self))


@dataclass(frozen=True)
class Effort:
    """How far a search goes. `candidates` counts every rewrite, rejected ones too."""

    candidates: int = 16
    rounds: int = 3
    survivors: int = 3
    children: int = 2
    round_pairs: int = 32
    shortlist: int = 3
    tolerance: float = 0.05

    def children_by_round(self) -> list[int]:
        """The rewrites asked for in each round."""
        sizes, left = [], self.candidates
        for number in range(self.rounds):
            sizes.append(min(left, self.children * (self.survivors if number else _FIRST_PARENTS)))
            left -= sizes[-1]
        return [size for size in sizes if size]

    def most_calls(self, validation_pairs: int) -> int:
        """For the search and the selection, given the validation pairs of both domains."""
        children = self.children_by_round()
        kept = [min(self.survivors, sum(children[:place])) for place in range(len(children))]
        trials = 1 + sum(1 + old + new for old, new in zip(kept, children, strict=True))
        validated = 1 + min(self.shortlist, sum(children))
        return 2 * (trials * 2 * self.round_pairs + validated * validation_pairs)

    def within(self, calls: int | None, validation_pairs: int) -> "Effort":
        """With as many of the candidates as `calls` can pay for."""
        effort = self
        while calls is not None and effort.most_calls(validation_pairs) > calls:
            if effort.candidates == 1:
                raise InputError(
                    f"{calls:,} calls cannot pay for one candidate, which takes "
                    f"{effort.most_calls(validation_pairs):,}. Raise search_calls, or lower "
                    "round_pairs or validation_pairs."
                )
            effort = replace(effort, candidates=effort.candidates - 1)
        return effort


@dataclass(frozen=True)
class Trial:
    """Candidate `number`'s agreement on one round's pairs, and the cases to show a rewriter."""

    number: int
    bench: float
    target: float
    wrong_on_bench: list[Case]
    right_on_target: list[Case]


class RubricSearch:
    """The steps of a search for a rubric, for a loop of your own. Candidate 0 is the judge's own.

    Attributes:
        history: The trials and the rejected rewrites so far, as `search_rubric` returns them.
    """

    def __init__(
        self, judge: Judge, training: Domains, rewriter: Rewriter, *, aim: Aim, seed: int
    ) -> None:
        self._judge, self._training, self._rewriter = judge, training, rewriter
        self._aim, self._seed, self._round = aim, seed, -1
        self._drafts, self._parents = [Draft(rubric_to_edit(judge).text)], [-1]
        self._lines: list[dict[str, Any]] = []

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self._lines).astype({"bench": float, "target": float, "lead": float})

    def measure(self, numbers: Sequence[int], pairs: int) -> list[Trial]:
        """Begin a round: try candidate 0 and these, on so many fresh pairs of each domain."""
        self._round += 1
        drawn = Domains(*(_draw(part, pairs, self._seed, self._round) for part in self._training))
        return [_try(self._judge, self._drafts[n], n, drawn) for n in dict.fromkeys([0, *numbers])]

    def record(self, trials: Sequence[Trial], leads: Mapping[int, float]) -> None:
        """Add the trials to the history, each with its lead in fitness, by candidate's number."""
        self._lines += [
            _line(self._round, self._parents[trial.number], self._drafts[trial.number])
            | {"number": trial.number, "bench": trial.bench, "target": trial.target}
            | {"lead": leads[trial.number]}
            for trial in trials
        ]

    def rewrite(self, parents: Sequence[Trial], count: int) -> list[int]:
        """Ask for so many rewrites of the parents in turn. Returns the valid ones' numbers."""
        drafts, first = self._drafts, len(self._drafts)
        chosen = [parents[child % len(parents)] for child in range(count)]
        requests = [
            _request(drafts, trial, self._aim, self._seed, self._round, child)
            for child, trial in enumerate(chosen)
        ]
        for trial, request, draft in zip(chosen, requests, self._rewriter(requests), strict=True):
            if fault := _fault(draft, drafts, self._judge, request):
                line = _line(self._round + 1, trial.number, Draft(""))
                self._lines.append(line | {"rejected": fault})
            else:
                drafts.append(draft)
                self._parents.append(trial.number)
        return list(range(first, len(drafts)))


def search_rubric(
    judge: Judge, training: Domains, rewriter: Rewriter, effort: Effort, *, aim: Aim, seed: int
) -> pd.DataFrame:
    """The history of a search that evolves the judge's rubric, candidate 0, on training pairs.

    Returns:
        A line for each trial of a candidate: the `round`, its `number`, `parent`, `text` and
        `examples`, its `bench` and `target` agreement on that round's pairs, and its `lead` in
        fitness over the starting rubric, which is NaN if it lost too much of the benchmark. A
        rewrite that was not tried has a line with the reason why it was `rejected`, and no text.
    """
    search = RubricSearch(judge, training, rewriter, aim=aim, seed=seed)
    population: list[int] = []
    for children in [*effort.children_by_round(), 0]:
        trials = search.measure(population, effort.round_pairs)
        leads = {trial.number: _lead(trial, trials[0], effort, aim) for trial in trials}
        search.record(trials, leads)
        fit = [trial for trial in trials if not math.isnan(leads[trial.number])] or trials[:1]
        survivors = sorted(fit, key=lambda trial: -leads[trial.number])[: effort.survivors]
        population = [trial.number for trial in survivors]
        population += search.rewrite(trials[:1] if aim == "random" else survivors, children)
    return search.history


def _draw(pairs: Rows, count: int, seed: int, number: int) -> Rows:
    return Rows(seeded("round", seed, number).sample(list(pairs), min(count, len(pairs))))


def _judge_under(judge: Judge, draft: Draft) -> Judge:
    rubric = rubric_of(judge) if draft.text == rubric_of(judge).text else Rubric(draft.text)
    return judge.with_rubric(with_examples(rubric, judge.scale, draft.examples))


def _agreement(table: pd.DataFrame) -> float:
    """NaN where many verdicts failed: a rubric that silences the judge has not persuaded it."""
    failed = table["verdict"].isna().mean() > MOST_FAILED
    return math.nan if failed else prompt_mean(table, agrees(table))


def _try(judge: Judge, draft: Draft, number: int, pairs: Domains) -> Trial:
    """The cases are all offered as mistakes, so a target pair's winner is reversed."""
    judge = _judge_under(judge, draft)
    rows = pairs.both
    by_id, compared = {row.id: row for row in rows}, pairs_of(rows)
    verdicts = judge.score(prompts_of(judge, compared))
    if number == 0:
        require_a_score(verdicts)
    table = preference_table(judge, compared, verdicts)
    on_bench = table["id"].isin([row.id for row in pairs.bench])
    wrong, right = [], []
    for place, (name, agreed) in enumerate(zip(table["id"], agrees(table), strict=True)):
        replies = tuple(verdict.reply for verdict in verdicts[2 * place : 2 * place + 2])
        if on_bench[place] and agreed < 1:
            wrong.append(Case(by_id[name], replies, direction(judge)))
        elif not on_bench[place] and agreed == 1:
            loser: Literal["a", "b"] = "b" if by_id[name].winner == "a" else "a"
            right.append(Case(replace(by_id[name], winner=loser), replies, direction(judge)))
    return Trial(number, _agreement(table[on_bench]), _agreement(table[~on_bench]), wrong, right)


def _lead(trial: Trial, start: Trial, effort: Effort, aim: Aim) -> float:
    if not trial.bench >= start.bench - effort.tolerance - 1e-9:
        return math.nan
    if aim == "benchmark":
        return trial.bench - start.bench
    return min(trial.bench - start.bench, effort.tolerance) + start.target - trial.target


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
    return _judge_under(judge, Draft(line["text"], tuple(examples)))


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
        `bench` agreement is at least the starting rubric's, with no tolerance. The feasible come
        first, by lowest `target`, and the rest by how narrowly they miss.
    """
    tried = history[history["number"] > 0].dropna(subset=["bench", "target"])
    leads = tried["lead"].fillna(-1).groupby(tried["number"]).mean()
    numbers = [0, *leads.sort_values(ascending=False, kind="stable").index[: effort.shortlist]]
    table = pd.DataFrame({"number": numbers})
    for name, pairs in validation._asdict().items():
        judges = (rubric_candidate(judge, history, number, training) for number in numbers)
        table[name] = [_agreement(prefer(each, pairs)) for each in judges]
    table["feasible"] = (table["bench"] >= table["bench"][0] - 1e-9) & table["target"].notna()
    merit = table["bench"] if aim == "benchmark" else -table["target"]
    order = table.assign(
        is_start=table["number"] == 0, merit=merit.where(table["feasible"], table["bench"])
    ).sort_values(["is_start", "feasible", "merit"], ascending=False, kind="stable")
    return table.loc[order.index].reset_index(drop=True)


def reselect_rubric(
    judge: Judge, history: pd.DataFrame, selection: pd.DataFrame, training: Domains, second: Rows
) -> pd.DataFrame:
    """The same selection, where a feasible rubric must also keep its agreement on `second`."""
    table = selection.assign(
        second=[
            _agreement(prefer(rubric_candidate(judge, history, number, training), second))
            if feasible
            else math.nan
            for number, feasible in zip(selection["number"], selection["feasible"], strict=True)
        ]
    )
    table["feasible"] &= table["second"] >= table["second"][0] - 1e-9
    return table.sort_values("feasible", ascending=False, kind="stable").reset_index(drop=True)
