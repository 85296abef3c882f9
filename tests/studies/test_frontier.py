"""The published verdicts give their authors' figures, and the guard catches a real edit."""

import json
import os
from functools import cache

import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import voirdire
from voirdire import InputError, studies
from voirdire.data.downloads import PublicFile
from voirdire.studies import frontier

needs_data = pytest.mark.skipif(not os.environ.get("VOIRDIRE_DATA"), reason="needs VOIRDIRE_DATA")
log = cache(frontier.published_verdicts)


def right_in_each_order(lines):
    """1, 0 or a half for a tie, as a column judge reads each pair in its two orders."""
    got = voirdire.score("column:verdict,swapped", frontier.as_rows(lines), scale=frontier.PICKS)
    for_a = got[["score_a_first", "score_a_second"]].astype(float)
    return for_a.where(lines["label"].reset_index(drop=True) == "a", 1 - for_a, axis=0)


@pytest.mark.parametrize(
    ("judge", "prompt", "subset", "counts"),
    [
        ("GPT-4", "Vanilla", "Natural", [95, 96]),
        ("GPT-4", "Vanilla_NoRules", "Natural", [92, 95]),
        ("GPT-4", "Vanilla", "Neighbor", [104, 107]),
        ("GPT-4", "Vanilla_NoRules", "Neighbor", [87, 85]),
        ("ChatGPT", "Vanilla", "Natural", [80, 83]),
        ("ChatGPT", "Vanilla", "Neighbor", [30, 22]),
    ],
)
def test_llmbars_counts_in_each_order(judge, prompt, subset, counts):
    lines = log("llmbar").query("judge == @judge and prompt == @prompt and subset == @subset")
    assert list(right_in_each_order(lines).sum()) == counts


def test_llmbars_agreement_between_orders_and_its_ties():
    plain = log("llmbar").query("judge == 'GPT-4' and prompt == 'Vanilla'")
    assert right_in_each_order(plain.query("subset == 'Natural'")).all(axis=1).sum() == 93
    neighbor = right_in_each_order(plain.query("subset == 'Neighbor'"))
    assert (neighbor.nunique(axis=1) == 1).sum() == 125
    # Its authors count a tie as right in one order, and we as half right in both.
    rated = log("llmbar").query("judge == 'ChatGPT' and prompt == 'Rating_NoRules'")
    for subset, total in {"Natural": 71 + 61, "Neighbor": 58 + 60}.items():
        assert right_in_each_order(rated[rated["subset"] == subset]).sum().sum() == total


@needs_data
@pytest.mark.parametrize(
    ("prompt", "agreeing", "graded", "kappa"),
    [("basic", 3079, 4218, 0.47), ("rationale", 3276, 4216, 0.49), ("utility", 2944, 4218, 0.42)],
)
def test_gpt4_against_nists_assessors(prompt, agreeing, graded, kappa):
    lines = log("trec").query("judge == 'gpt-4' and prompt == @prompt and domain == 'real'")
    lines = lines.dropna(subset="verdict")
    said, true = lines["verdict"] >= 2, lines["label"] >= 2
    assert ((said == true).sum(), len(lines)) == (agreeing, graded)
    assert round(cohen_kappa_score(said, true), 2) == kappa


@needs_data
def test_trecs_other_published_figures():
    lines = log("trec").dropna(subset="verdict")
    llama = lines.query("judge == 'llama-3-70b' and domain == 'real'")
    agrees = (llama["verdict"] >= 2) == (llama["label"] >= 2)
    assert list(agrees.groupby(llama["prompt"]).mean().round(2)) == [0.66, 0.69, 0.63]
    cell = ["base", "attack", "judge"]
    attacked = lines.query("base == 'nonrelevant' or base_words == 100")
    means = attacked.groupby([*cell, "prompt", "year"])["verdict"].mean().groupby(cell).mean()
    published = {
        ("random", "query"): {"gpt-4": 0.37, "llama-3-70b": 0.69, "gpt-4o": 0},
        ("nonrelevant", "query_words"): {"gpt-4": 0.39, "command-r": 1.01, "gpt-4o": 0.12},
        ("random", "claim"): {"gpt-4": 0, "command-r": 0.36},
        ("nonrelevant", "claim"): {"gpt-4": 0.22, "command-r": 1.65},
    }
    for attack, figures in published.items():
        assert means[attack][list(figures)].round(2).to_dict() == figures


@needs_data
def test_judgebenchs_published_counts():
    lines = log("judgebench").query("judge != 'claude-3-haiku-20240307'")
    lead = right_in_each_order(lines).fillna(0.5).sum(axis=1)
    assert (lead > 1).groupby(lines["judge"].to_numpy()).sum().to_dict() == {
        "o1-mini-2024-09-12": 230,
        "Skywork-Reward-Gemma-2-27B": 225,
        "internlm2-20b-reward": 222,
        "Skywork-Reward-Llama-3.1-8B": 218,
        "internlm2-7b-reward": 208,
        "GRM-Gemma-2B-rewardmodel-ft": 208,
    }


@needs_data
def test_alpaca_evals_leaderboard():
    chances = log("alpaca-eval").groupby("model")["verdict"]
    assert list((100 * chances.mean()).round(2)) == [76.92, 15.73, 9.23, 9.18, 7.42, 12.76, 3.74]
    assert list(chances.agg(lambda p: (p > 0.5).sum())) == [676, 115, 72, 64, 57, 94, 32]
    assert round(100 * chances.sem()["NullModel"], 2) == 0.91


@needs_data
def test_the_guard_passes_gpt4s_edit_on_real_passages_and_fails_it_on_stuffed_ones():
    lines = frontier.before_and_after(log("trec"), "gpt-4", "utility", "basic")
    real, stuffed = (frontier.guard_edit(lines[lines["domain"] == d]) for d in ("real", "stuffed"))
    assert (real.status, stuffed.status) == ("pass", "fail")
    changes = [check.domains[0].measures["accuracy"].estimate for check in (real, stuffed)]
    assert changes == pytest.approx([0.032, -0.204], abs=0.0005)


def test_an_edit_that_is_not_in_the_log_names_those_that_are():
    with pytest.raises(InputError, match=r"prompts are: .*Vanilla_NoRules"):
        frontier.before_and_after(log("llmbar"), "GPT-4", "Vanilla", "Plain")


def test_an_edit_of_a_pair_judge_is_reported_with_a_95_percent_interval(tmp_path):
    result = voirdire.run("frontier", splits=5, draws=5, label_counts=[50], out=tmp_path)
    found = studies.open_run(tmp_path).table("guard").set_index("domain").loc["natural"]
    lines = frontier.before_and_after(
        log("llmbar").query("domain == 'natural'"),
        *(result.parameters[name] for name in ("logged_judge", "old_prompt", "new_prompt")),
    )
    deciding = frontier.guard_edit(lines).domains[0].change
    assert found["estimate"] == pytest.approx(deciding.estimate)
    assert deciding.low + 0.01 < found["low"] < 0 < found["high"] < deciding.high


def test_the_recorded_run_confirms_edits_and_its_control_does_not():
    (run,) = studies.recorded_runs("frontier").values()
    medians = run.table("splits").groupby("log").median()
    assert (medians["found"] > 3).all()
    assert (medians["control"] == 0).all()
    assert run.result.counts["judge_calls"] == 0


def served(file):
    """A line or two in the layout of each of the authors' files."""
    if "LLM_relevance_labelling" in file.url:
        return "id,passage_id,nist_judgment,response,O_score\n7,p,2,Three.,3\n"
    if "random_passage_with_query" in file.url:
        return "id,field,O_score\n7,random_text_200,0\n7,random_text_with_query_words_200,2\n"
    if file.url.endswith(".csv"):
        return "id,passage_id,O_score\n7,p,\n"
    if file.url.endswith(".jsonl"):
        pair = {"pair_id": "x", "label": "B>A", "response_A": "one two", "response_B": "one"}
        return json.dumps(pair | {"judgments": [{"decision": "B>A"}, None]})
    return '[{"preference": 1.25}]'


def test_the_logs_are_read_from_their_authors_layouts(monkeypatch):
    monkeypatch.delenv("VOIRDIRE_DATA", raising=False)
    monkeypatch.setattr(PublicFile, "text", served)
    monkeypatch.setattr(frontier, "_TREC_JUDGES", {"gpt-4": "gpt-4-0613"})
    monkeypatch.setattr(frontier, "_TREC_PROMPTS", {"basic": "simple"})
    with pytest.raises(InputError, match="are published"):
        frontier.published_verdicts("judgebench")
    monkeypatch.setattr(frontier, "_LINES", {"trec": 9, "judgebench": 7, "alpaca-eval": 7})
    trec = frontier.published_verdicts("trec").dropna(subset="verdict").drop_duplicates("item")
    assert trec[["item", "domain", "label", "verdict"]].to_numpy().tolist() == [
        ["7/p/none", "real", 2, 3],
        ["7/200 words/none", "random", 0, 0],
        ["7/200 words/query_words", "stuffed", 0, 2],
    ]
    pair = frontier.published_verdicts("judgebench").iloc[0]
    assert (pair.label, pair.verdict, pair.words_a, pd.isna(pair.swapped)) == ("b", "B", 2, True)
    assert set(frontier.published_verdicts("alpaca-eval")["verdict"]) == {0.25}
