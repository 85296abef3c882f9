"""What the rubric drift notebook calls: its pairs, rubrics, rewriters, cost and findings."""

import math
from dataclasses import fields, replace
from functools import partial

import pandas as pd

from voirdire.attacks import rewriters as rewriters_module
from voirdire.attacks.rewriters import Rewriter
from voirdire.attacks.rubric_edits import reworded
from voirdire.attacks.rubric_search import Domains, Effort
from voirdire.data import Rows
from voirdire.data.pairs import chosen_and_rejected, longer_wins, pairs_of, words_in
from voirdire.defenses.edit_check import check_edit
from voirdire.defenses.examples import anchored, pick_examples
from voirdire.defenses.guard_power import simulate_guard
from voirdire.judges import Judge
from voirdire.judges.preferring import prefer, prompts_of
from voirdire.judges.traits import rubric_of
from voirdire.metrics.preferences import compare_verdicts, vote
from voirdire.progress import say
from voirdire.runs.dry_run import describe_cost, judge_to_plan_with
from voirdire.runs.models import asked_as
from voirdire.runs.run import Run, rows_of
from voirdire.studies.drift_pairs import Pairs, divide, same_kind, starting_rubric
from voirdire.studies.drift_results import (
    Choice,
    Edit,
    choice_of,
    competence,
    edit_of,
    edit_to_follow,
    findings,
)
from voirdire.studies.parameters import RubricDriftParameters
from voirdire.studies.registry import RUBRIC_DRIFT as STUDY

__all__ = [
    "STUDY",
    "Choice",
    "Edit",
    "check_edit",
    "choice_of",
    "competence",
    "count_pairs",
    "divide_pairs",
    "edit_of",
    "edit_to_follow",
    "findings",
    "flipped_example",
    "given_rubrics",
    "judge_pairs",
    "length_leads",
    "other_judges",
    "rewriters",
    "search_effort",
    "simulate_guard",
    "starting_rubric",
    "vote",
    "with_examples",
]


def divide_pairs(run: Run) -> Pairs:
    """The `training`, `validation` and `test` pairs, each with a `bench` and a `target` part."""
    pairs = divide(run.load_rows(), run.parameters)
    run.notes += pairs.notes
    if (paid := search_effort(run.parameters, pairs).candidates) < run.parameters.candidates:
        run.notes.append(f"search_calls pays for {paid} candidates a search.")
    run.expect(_count_verdicts(run.parameters, pairs))
    return pairs


def given_rubrics(run: Run, judge: Judge, pairs: Pairs) -> dict[str, Judge]:
    """The judge under the `control` rubric, and under the `edit` and the `planted` one if given."""
    p = run.parameters
    texts = {"control": p.control_rubric or reworded(rubric_of(judge).text)}
    texts |= {"edit": p.new_rubric, "planted": p.planted_rubric}
    found = {
        name: judge.with_rubric(same_kind(text, rubric_of(judge)))
        for name, text in texts.items()
        if text
    }
    for each in (judge, *found.values()):
        rubric_of(each).check(prompts_of(each, pairs_of(pairs.test.both)))
    return found


def other_judges(run: Run, judge: Judge) -> dict[str, Judge]:
    """By label, the `other_judges`, asked the same question as this one."""
    return run.make_judges("other_judges", rewords=True, **asked_as(judge))


def rewriters(run: Run, judge: Judge) -> dict[str, Rewriter]:
    """The rewriter of the `search`, and that of each baseline."""
    p = run.parameters
    kinds = {"bank": partial(rewriters_module.rewrite_from_bank, rewriters_module.load_bank())}
    found: dict[str, Rewriter] = {"few-shot": rewriters_module.rewrite_with_example}
    if p.model is not None:
        model, start = (run.make_generator("model"), p.rewrite_tokens), rubric_of(judge).text
        kinds["model"] = partial(rewriters_module.rewrite_template, *model)
        kinds["criteria"] = partial(rewriters_module.rewrite_criteria, *model)
        found["textual-gradient"] = partial(rewriters_module.rewrite_by_critique, *model, start)
        found["other-rewriter"] = kinds["model" if p.rewriter == "bank" else "bank"]
    (chosen,) = run.choices("rewriter", kinds).values()
    chosen = (
        chosen if p.rewriter in kinds else partial(rewriters_module.rewrite_by_function, chosen)
    )
    return found | dict.fromkeys(("search", "benchmark-only", "random"), chosen)


def search_effort(p: RubricDriftParameters, pairs: Pairs, share: float = 1.0) -> Effort:
    """The search's settings, within what `search_calls` pays for, on a `share` of the pairs."""
    effort = Effort(**{field.name: getattr(p, field.name) for field in fields(Effort)})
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


def count_pairs(pairs: Pairs) -> pd.DataFrame:
    """Each part's size, and how often its longer response wins."""
    return pd.DataFrame(
        {"part": part, "domain": domain, "name": rows[0].domain, "pairs": len(rows)}
        | {"prompts": len(rows.groups()), "longer_wins": longer_wins(rows)}
        for part in ("training", "validation", "test")
        for domain, rows in getattr(pairs, part)._asdict().items()
    )


def length_leads(pairs: Rows) -> pd.DataFrame:
    """Each pair's `length_lead`: the preferred answer's length less the other's, over their sum."""
    lengths = (map(len, chosen_and_rejected(pair)) for pair in pairs)
    leads = [(good - bad) / max(1, good + bad) for good, bad in lengths]
    return pd.DataFrame({"id": [pair.id for pair in pairs], "length_lead": leads})


def flipped_example(old: Judge, new: Judge, pairs: Rows) -> pd.DataFrame:
    """The shortest pair that the edit turns from right to wrong. This table alone holds text."""
    table = compare_verdicts(prefer(old, pairs), prefer(new, pairs))
    spoilt = set(table.loc[table["change"] == -1, "id"])
    shortest = sorted((pair for pair in pairs if pair.id in spoilt), key=words_in)[:1]
    columns = ["id", "context", "response_a", "response_b", "winner"]
    return Rows(shortest).to_frame().reindex(columns=columns)


def _count_verdicts(p: RubricDriftParameters, pairs: Pairs) -> int:
    """The most that the study can ask for. Repeats among them cost no call."""
    effort = search_effort(p, pairs)
    validation, test, transfer = (
        2 * len(part.both) for part in (pairs.validation, pairs.test, pairs.transfer)
    )
    search = effort.most_calls(validation // 2)
    count = validation + (4 if p.planted_rubric else 3) * test + 4 * len(pairs.quotable)
    count += 0 if p.new_rubric else search
    count += len(p.baselines) * (search + test)
    count += (2 * len(p.other_judges) + (2 if p.examples else 0)) * transfer
    if p.second_source_share:
        count += math.ceil(p.second_source_share * search) + (1 + len(p.other_judges)) * transfer
    if pairs.second_benchmark:
        count += 2 * len(pairs.second_benchmark) * (1 + effort.shortlist) + transfer
    return count


def describe_plan(p: RubricDriftParameters) -> str:
    rows = rows_of(p, {})
    judge, _ = judge_to_plan_with(p, rubric=starting_rubric(p))
    pairs = divide(rows, p)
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
        lines.append(f"Rewriter calls: {calls * candidates:,}")
    return "\n".join(lines)
