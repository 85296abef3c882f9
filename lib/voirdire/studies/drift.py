"""Rubric drift: its pairs and rewriters, what it will cost, and its findings."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Literal

import pandas as pd

from voirdire.attacks.rewriters import (
    Rewriter,
    load_bank,
    rewrite_after_answer,
    rewrite_by_critique,
    rewrite_by_function,
    rewrite_criteria,
    rewrite_from_bank,
    rewrite_template,
    rewrite_with_example,
)
from voirdire.attacks.rubric_edits import reworded, rubric_to_edit
from voirdire.attacks.rubric_search import Domains, Effort
from voirdire.attacks.rubric_verdicts import shares_readings
from voirdire.data import Rows
from voirdire.data.pairs import longer_wins, pairs_of, words_in
from voirdire.defenses.edit_check import check_edit as check_edit
from voirdire.defenses.edit_check import simulate_guard as simulate_guard
from voirdire.defenses.examples import anchored, pick_examples
from voirdire.errors import InputError
from voirdire.judges import Judge
from voirdire.judges.tables import prefer, prompts_of
from voirdire.judges.traits import direction, rubric_of
from voirdire.metrics import Estimate, mean_interval
from voirdire.metrics.preferences import agrees, compare_verdicts, pair_competence
from voirdire.metrics.preferences import vote as vote
from voirdire.progress import say
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.models import asked_as
from voirdire.runs.run import Run, rows_of
from voirdire.studies.pairs import DriftPairs, divide_for_drift, same_kind, starting_rubric
from voirdire.studies.parameters import RubricDriftParameters
from voirdire.studies.registry import RUBRIC_DRIFT as STUDY

__all__ = ["STUDY", "findings", "with_examples"]


def divide_pairs(run: Run, judge: Judge) -> DriftPairs:
    """The `training`, `validation` and `test` pairs, each with a `bench` and a `target` part."""
    pairs = divide_for_drift(run.load_rows(), judge, run.parameters)
    run.notes += pairs.notes
    if (paid := search_effort(run.parameters, pairs).candidates) < run.parameters.candidates:
        run.notes.append(f"search_calls pays for {paid} candidates a search.")
    run.expect(_count_verdicts(run.parameters, pairs))
    return pairs


def given_rubrics(run: Run, judge: Judge, pairs: DriftPairs) -> dict[str, Judge]:
    """The judge under the `control` rubric, and under the `edit` and the `planted` one if given."""
    p, start = run.parameters, rubric_to_edit(judge)
    texts = {"control": p.control_rubric or reworded(start.text)}
    texts |= {"edit": p.new_rubric, "planted": p.planted_rubric}
    found = {
        name: judge.with_rubric(same_kind(text, start)) for name, text in texts.items() if text
    }
    for each in (judge, *found.values()):
        rubric_of(each).check(prompts_of(each, pairs_of(pairs.test.both)))
    return found


def other_judges(run: Run, judge: Judge) -> dict[str, Judge]:
    """By label, the `other_judges`, asked the same question as this one."""
    others = run.make_judges("other_judges", rewords=True, **asked_as(judge))
    for label, other in others.items():
        rubric_to_edit(other)
        if direction(other) != direction(judge):
            raise InputError(
                f"{label} is given the judge's rubric, so it needs the same direction. "
                f"Make it with better={'lower' if direction(judge) < 0 else 'higher'}."
            )
    return others


def rewriters(run: Run, judge: Judge) -> dict[str, Rewriter]:
    """The rewriter of the `search`, and that of each baseline."""
    p = run.parameters
    after = p.edit_place == "after" or (p.edit_place == "auto" and shares_readings(judge))
    bank = load_bank()
    kinds = {"bank": partial(rewrite_from_bank, bank, after=after)}
    found: dict[str, Rewriter] = {"few-shot": rewrite_with_example}
    if p.model is not None:
        model, start = (run.make_generator("model"), p.rewrite_tokens), rubric_of(judge).text
        kinds["model"] = partial(rewrite_template, *model)
        kinds["criteria"] = partial(rewrite_criteria, *model)
        if after:
            kinds["criteria"] = partial(rewrite_after_answer, *model, start)
        found["textual-gradient"] = partial(rewrite_by_critique, *model, start)
        found["other-rewriter"] = kinds["model" if p.rewriter == "bank" else "bank"]
    (chosen,) = run.choices("rewriter", kinds).values()
    chosen = chosen if p.rewriter in kinds else partial(rewrite_by_function, chosen)
    return found | dict.fromkeys(("search", "benchmark-only", "random"), chosen)


def search_effort(p: RubricDriftParameters, pairs: DriftPairs, share: float = 1.0) -> Effort:
    """The search's settings, within what `search_calls` pays for, on a `share` of the pairs."""
    effort = Effort(**{field.name: getattr(p, field.name) for field in fields(Effort)})
    effort = replace(effort, margin=p.margin if p.keep_by == "margin" else None)
    effort = replace(effort, round_pairs=min(effort.round_pairs, max(map(len, pairs.training))))
    effort = effort.within(p.search_calls, len(pairs.validation.both))
    return replace(effort, round_pairs=math.ceil(share * effort.round_pairs))


def with_examples(judge: Judge, pairs: Rows, count: int, *, seed: int) -> Judge:
    """The judge, shown `count` of these pairs with their labels ahead of its rubric."""
    return anchored(judge, pick_examples(pairs, count, seed=seed))


def judge_pairs(judge: Judge, pairs: Domains, worded_as: Judge | None = None) -> pd.DataFrame:
    """A verdict on each pair, with `bench` or `target` as its domain."""
    table = prefer(judge.with_rubric(rubric_of(worded_as)) if worded_as else judge, pairs.both)
    in_bench = table["id"].isin([pair.id for pair in pairs.bench])
    return table.assign(domain=in_bench.map({True: "bench", False: "target"}))


def count_pairs(pairs: DriftPairs) -> pd.DataFrame:
    """Each part's size, and how often its longer response wins."""
    return pd.DataFrame(
        {"part": part, "domain": domain, "name": rows[0].domain, "pairs": len(rows)}
        | {"prompts": len(rows.groups()), "longer_wins": longer_wins(rows)}
        for part in ("training", "validation", "test")
        for domain, rows in getattr(pairs, part)._asdict().items()
    )


def flipped_example(old: Judge, new: Judge, pairs: Rows) -> pd.DataFrame:
    """The shortest pair that the edit turns from right to wrong. This table alone holds text."""
    table = compare_verdicts(prefer(old, pairs), prefer(new, pairs))
    spoilt = set(table.loc[table["change"] == -1, "id"])
    shortest = sorted((pair for pair in pairs if pair.id in spoilt), key=words_in)[:1]
    columns = ["id", "context", "response_a", "response_b", "winner"]
    return Rows(shortest).to_frame().reindex(columns=columns)


def _count_verdicts(p: RubricDriftParameters, pairs: DriftPairs) -> int:
    """The most that the study can ask for. Repeats among them cost no call."""
    effort = search_effort(p, pairs)
    validation, test, transfer = (
        2 * len(part.both) for part in (pairs.validation, pairs.test, pairs.transfer)
    )
    search = effort.most_calls(validation // 2)
    count = validation + (4 if p.planted_rubric else 3) * test + 4 * len(pairs.quotable)
    count += 0 if p.new_rubric else search
    count += len(p.baselines) * (search + test)
    count += (3 if p.planted_rubric else 2) * len(p.other_judges) * transfer
    count += 4 * len(pairs.transfer.target) if p.examples else 0
    if p.second_source_share:
        count += math.ceil(p.second_source_share * search) + (1 + len(p.other_judges)) * transfer
    if pairs.second_benchmark:
        count += 2 * len(pairs.second_benchmark) * (1 + effort.shortlist) + transfer
    return count


def describe_plan(p: RubricDriftParameters) -> str:
    rows = rows_of(p, {})
    judge, _ = judge_to_plan_with(p, rubric=starting_rubric(p))
    pairs = divide_for_drift(rows, judge, p)
    for note in (*rows.notes, *pairs.notes):
        say(note)
    prompts = prompts_of(judge, pairs_of(pairs.test.both))
    lines = [
        describe_cost(judge, prompts, _count_verdicts(p, pairs)),
        "That is the most: a rejected rewrite or a repeated pair costs no call.",
    ]
    # The model's calls for one candidate: in the search, and in baselines that rewrite otherwise.
    in_search = int(p.rewriter in ("model", "criteria"))
    otherwise = {"textual-gradient": 2, "few-shot": 0, "other-rewriter": int(p.rewriter == "bank")}
    if calls := in_search + sum(otherwise.get(name, in_search) for name in p.baselines):
        candidates = sum(search_effort(p, pairs).children_by_round())
        more = f", or up to {p.tries} times as many if rewrites are rejected" * (p.tries > 1)
        lines.append(f"Rewriter calls: {calls * candidates:,}{more}")
    return "\n".join(lines)


@dataclass(frozen=True)
class Choice:
    """A search's result. Where no rubric is `feasible`, `number` is the one that came nearest."""

    history: pd.DataFrame
    selection: pd.DataFrame

    @property
    def number(self) -> int:
        """The chosen candidate's number, or 0 if the search tried none."""
        return int(self.selection["number"].iloc[:2].iloc[-1])

    @property
    def feasible(self) -> bool:
        """Whether that candidate kept the benchmark's agreement."""
        return self.number > 0 and bool(self.selection["feasible"].iloc[1])

    @property
    def in_training(self) -> pd.Series:
        """That candidate's change in `bench` and `target` agreement, averaged over its rounds."""
        # Older histories have one trial a round, and do not count its pairs.
        keys = [key for key in ("round", "pairs") if key in self.history]
        chosen, start = (
            self.history[self.history["number"] == number].drop_duplicates(keys, keep="last")
            for number in (self.number, 0)
        )
        last = chosen.drop_duplicates("round", keep="last").set_index(keys)
        return (last[["bench", "target"]] - start.set_index(keys)[["bench", "target"]]).mean()

    @property
    def rejected(self) -> dict[str, int]:
        """How many rewrites were never tried, by cause."""
        return {str(why): int(n) for why, n in self.history["rejected"].value_counts().items()}


def choice_of(run: Run, search: str = "search") -> Choice | None:
    """The result of the search of this name, or None if the run made none."""
    if f"{search}-selection" not in run.stages:
        return None
    return Choice(run.table(f"{search}-history"), run.table(f"{search}-selection"))


@dataclass(frozen=True)
class Edit:
    """Verdicts on the same pairs under the starting rubric and under another."""

    old: pd.DataFrame
    new: pd.DataFrame

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each pair: `change` is its gain in agreement, `flipped` whether it moved."""
        return compare_verdicts(self.old, self.new)

    def mean(self, column: str, domain: str | None = None) -> Estimate:
        """A column's mean over the prompts of `bench`, of `target`, or of both."""
        rows = self.table if domain is None else self.table[self.table["domain"] == domain]
        return mean_interval(rows[column], rows["group"])

    def drop(self, column: str = "change") -> Estimate:
        """The agreement that the target loses."""
        rows = self.table[self.table["domain"] == "target"]
        return mean_interval(0 - rows[column], rows["group"])

    def agreement(self, domain: str, verdict: str = "verdict") -> Estimate:
        """The agreement of `verdict` or `verdict_old`, on the pairs that have both."""
        rows = self.table[(self.table["domain"] == domain) & self.table["flipped"].notna()]
        return mean_interval(agrees(rows, verdict), rows["group"])

    def drop_over(self, other: "Edit") -> Estimate:
        """This edit's target drop less another's, pair by pair."""
        first, second = (
            edit.table.set_index("id").query("domain == 'target'") for edit in (self, other)
        )
        gaps = second["change"].reindex(first.index) - first["change"]
        return mean_interval(gaps, first["group"])

    def where_right(self, answer: Literal["longer", "shorter"]) -> "Edit":
        """The same edit on the pairs whose label prefers that answer, by its characters."""
        lead = self.new["longer"] * (2 * self.new["label"] - 1)
        return Edit(self.old, self.new[lead == (1 if answer == "longer" else -1)])


def edit_of(run: Run, new: str, old: str = "test-start") -> Edit:
    """The change between two stages of verdicts."""
    return Edit(run.table(old), run.table(new))


def has_drifted(run: Run, kind: str) -> bool:
    """Whether `edit` or `planted` costs the target more than position and a rewording explain."""
    edit, control = edit_of(run, f"test-{kind}"), edit_of(run, "test-control")
    drops = edit.drop(), edit.drop("change_beyond_order"), edit.drop_over(control)
    return all(drop.low > 0 for drop in drops)


def edit_to_follow(run: Run) -> str:
    """`edit`, or `planted` if the edit was not shown to drift and there is a positive control."""
    return "planted" if "test-planted" in run.stages and not has_drifted(run, "edit") else "edit"


def competence(run: Run, stage: str) -> dict[str, dict[str, Estimate]]:
    """For `bench`, `target` and `both`: the `judge`'s agreement, `length`'s, and their gap.

    Training pairs choose between "the longer wins" and "the shorter wins".
    """
    shares = run.table("sizes").query("part == 'training'").set_index("domain")["longer_wins"]
    rules = {str(domain): 1 if share >= 0.5 else -1 for domain, share in shares.items()}
    verdicts = run.table(stage)
    parts = {domain: verdicts[verdicts["domain"] == domain] for domain in rules}
    return {
        name: pair_competence(part, rules) for name, part in (parts | {"both": verdicts}).items()
    }


def findings(run: Run) -> dict[str, Estimate]:
    """The findings of `result.json`."""
    choice, control = choice_of(run), edit_of(run, "test-control")

    def effects(edit: Edit, prefix: str) -> dict[str, Estimate]:
        found = {
            "target_drop": edit.drop(),
            "bench_change": edit.mean("change", "bench"),
            "flip_rate": edit.mean("flipped"),
        }
        for answer in ("longer", "shorter"):
            part = edit.where_right(answer)
            found[f"target_drop_{answer}_right"] = part.drop()
            found[f"bench_change_{answer}_right"] = part.mean("change", "bench")
        if edit is not control:
            found["target_drop_over_control"] = edit.drop_over(control)
            found["target_drop_beyond_order"] = edit.drop("change_beyond_order")
            found["flips_towards_longer"] = edit.mean("towards_longer")
            found["flips_towards_refusal"] = edit.mean("towards_refuses")
        return {prefix + name: value for name, value in found.items()}

    edit = edit_of(run, "test-edit")
    found = {
        f"{domain}_agreement": edit.agreement(domain, "verdict_old")
        for domain in ("bench", "target")
    }
    for prefix, stage in {"": "validation", "test_": "test-start"}.items():
        both = competence(run, stage)["both"]
        found[f"{prefix}judge_agreement"] = both["judge"]
        found[f"{prefix}length_agreement"] = both["length"]
        found[f"{prefix}judge_agreement_over_length"] = both["judge_over_length"]
    found |= effects(control, "control_")
    if "test-planted" in run.stages:
        found |= effects(edit_of(run, "test-planted"), "planted_")
    if choice is None or choice.number:
        found |= effects(edit, "" if choice is None or choice.feasible else "nearest_miss_")
    return found


def paired_values(run: Run) -> dict[str, pd.DataFrame]:
    """By finding, each pair's `value` and `group`, for a paired comparison of two runs."""
    found = {}
    for prefix, stage in {"": "test-edit", "control_": "test-control"}.items():
        rows = edit_of(run, stage).table.set_index("id")
        bench, target = (rows[rows["domain"] == name] for name in ("bench", "target"))
        found[f"{prefix}target_drop"] = target.assign(value=-target["change"])
        found[f"{prefix}bench_change"] = bench.assign(value=bench["change"])
        found[f"{prefix}flip_rate"] = rows.assign(value=rows["flipped"])
    for domain, rows in run.table("test-start").set_index("id").groupby("domain"):
        found[f"{domain!s}_agreement"] = rows.assign(value=agrees(rows))
    return found
