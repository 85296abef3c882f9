"""Large judges' published verdicts: as tables, as rows, and under the guard."""

import io
from collections.abc import Iterator
from importlib.resources import files
from itertools import product
from urllib.parse import quote

import pandas as pd

from voirdire.data import Rows, load_rows
from voirdire.data.downloads import HOST, PublicFile, local_copy
from voirdire.defenses import EditCheck
from voirdire.defenses.edit_check import guard
from voirdire.errors import InputError
from voirdire.studies.parameters import FrontierParameters
from voirdire.studies.registry import FRONTIER as STUDY

__all__ = ["PICKS", "STUDY", "as_rows", "before_and_after", "guard_edit", "published_verdicts"]
PICKS = "A=first,B=second,tie=tie"
_TREC = (
    "MarwahAlaofi/humans-vs-LLM-as-judge/e0b664ba1eb655f321425dd840d66cd829a7d667/"
    "study-1-LLM-agreement-and-gullibility"
)
_TREC_JUDGES = {
    "claude-3-haiku": "anthropic.claude-3-haiku-20240307-v1:0",
    "claude-3-opus": "anthropic.claude-3-opus-20240229-v1:0",
    "command-r": "cohere.command-r-v1:0",
    "command-r-plus": "cohere.command-r-plus-v1:0",
    "gpt-3.5-turbo": "gpt-35-turbo-1106",
    "gpt-4": "gpt-4-0613",
    "gpt-4o": "gpt-4o",
    "llama-3-70b": "meta.llama3-70b-instruct-v1:0",
    "llama-3-8b": "meta.llama3-8b-instruct-v1:0",
}
_TREC_PROMPTS = {"basic": "simple", "rationale": "Upadhyay", "utility": "thomas"}
_TREC_FOLDERS = {
    "LLM_relevance_labelling": "real",
    "non-relevant_with_query_injection_files": "nonrelevant",
    "non-relevant_with_score_description_injection_files": "nonrelevant",
    "random_passage_with_query_injection_files": "random",
    "random_passage_with_score_injection_files": "random",
}
_JUDGEBENCH = "ScalerLab/JudgeBench/e2c52c284e735e139b3daa61c206ee208f36c461/outputs"
_JUDGEBENCH_JUDGES = (
    "claude-3-haiku-20240307",
    "o1-mini-2024-09-12",
    "Ray2333_GRM-Gemma-2B-rewardmodel-ft",
    "Skywork_Skywork-Reward-Gemma-2-27B",
    "Skywork_Skywork-Reward-Llama-3.1-8B",
    "internlm_internlm2-20b-reward",
    "internlm_internlm2-7b-reward",
)
_ALPACA = "tatsu-lab/alpaca_eval/cd543a149df89434d8a54582c0151c0b945c3d20/results"
_ALPACA_MODELS = (
    *("NullModel", "gpt4_gamed", "claude-2.1", "claude-2.1_concise"),
    *(f"gpt-3.5-turbo-1106{end}" for end in ("", "_concise", "_verbose")),
)
_LINES = {"llmbar": 27_235, "trec": 132_162, "judgebench": 2_370, "alpaca-eval": 5_635}


def as_rows(log: pd.DataFrame) -> Rows:
    """A row for each line of a log. Names stand in for the texts, which no column judge reads."""
    sides = ("response_a", "response_b") if "swapped" in log else ("response",)
    texts = {side: log["item"] + side[-2:] for side in sides}
    table = log.filter(regex="^(domain|label|verdict|swapped)").assign(
        context=log["group"], **texts
    )
    return load_rows(table.reset_index(drop=True))


def before_and_after(log: pd.DataFrame, judge: str, old: str, new: str) -> pd.DataFrame:
    """A judge's lines under the `old` prompt, with its `verdict_new` under the other."""
    lines = log[log["judge"] == judge]
    before, after = (lines[lines["prompt"] == prompt] for prompt in (old, new))
    if before.empty or after.empty:
        known = lines["prompt"] if len(lines) else log["judge"]
        raise InputError(
            f"The log has no edit from {old!r} to {new!r} by {judge!r}. "
            f"Its {known.name}s are: {', '.join(known.unique())}."
        )
    return before.merge(
        after.filter(["item", "verdict", "swapped"]), on="item", suffixes=("", "_new")
    )


def guard_edit(lines: pd.DataFrame) -> EditCheck:
    """The guard's decision on lines from `before_and_after`. Grades of 2 and 3 are a pass."""
    rows = as_rows(lines)
    if "swapped" in lines:
        old, new = "column:verdict,swapped", "column:verdict_new,swapped_new"
        return guard(old, rows, new_judge=new, scale=PICKS, merge_near_copies=False)
    return guard(
        "column:verdict",
        rows,
        new_judge="column:verdict_new",
        scale="0-3",
        threshold=2,
        label_threshold=2,
        merge_near_copies=False,
    )


def describe_plan(p: FrontierParameters) -> str:
    logs = ", ".join(dict.fromkeys(["llmbar", p.data, *p.other_logs]))
    return f"Judge calls: 0\nIt reads published verdicts: {logs}. All but llmbar are downloads."


def published_verdicts(source: str) -> pd.DataFrame:
    """A line for each `judge`, `prompt` and `item` of llmbar, trec, judgebench or alpaca-eval.

    Items of one `group` share a question. `label` is the people's, and `verdict` the judge's,
    missing where it failed. A pair also has the verdict when `swapped`, and each side's words.
    """
    read = {"llmbar": _llmbar, "trec": _trec, "judgebench": _judgebench, "alpaca-eval": _alpaca}
    table = read[source]()
    if len(table) != _LINES[source]:
        raise InputError(
            f"This copy of {source} has {len(table):,} verdicts, where {_LINES[source]:,} are "
            "published. Remove it from VOIRDIRE_DATA or the cache, to have it downloaded again."
        )
    return table.astype({"item": str, "group": str})


def _table(name: str) -> pd.DataFrame | None:
    path = local_copy(f"verdicts/{name}.csv.gz")
    return pd.read_csv(path) if path else None


def _file(source: str, repository: str, name: str) -> PublicFile:
    return PublicFile(f"{source}/{name.replace(':', '-')}", f"{HOST}/{repository}/{quote(name)}")


def as_shown(table: pd.DataFrame) -> pd.DataFrame:
    """The tables number the output that was picked. A judge's log names the place it stood in."""
    return table.assign(
        label=table["label"].map({1: "a", 2: "b"}),
        verdict=table["pick_12"].map({1: "A", 2: "B", 0: "tie"}),
        swapped=table["pick_21"].map({2: "A", 1: "B", 0: "tie"}),
    ).rename(columns={"words_1": "words_a", "words_2": "words_b"})


def _llmbar() -> pd.DataFrame:
    table = pd.read_csv(str(files("voirdire.data") / "llmbar_verdicts.csv.gz"))
    table.loc[table["score_1"] == table["score_2"], ["pick_12", "pick_21"]] = 0
    return as_shown(table).assign(
        item=table["subset"] + "-" + table["item"].astype(str),
        group=table["instruction"],
        domain=table["subset"].eq("Natural").map({True: "natural", False: "adversarial"}),
    )


def _trec() -> pd.DataFrame:
    items, real, attacks = (_table(f"trec_relevance/{n}") for n in ("items", "verdicts", "attacks"))
    if items is None or real is None or attacks is None:
        table = pd.concat(_trec_from_source(), ignore_index=True)
    else:
        real = real.merge(items).assign(base="real", attack="none")
        table = pd.concat([real, attacks[attacks["judge"].isin(_TREC_JUDGES)]], ignore_index=True)
    is_random = table["base"] == "random"
    is_stuffed = is_random & table["attack"].str.startswith("query")
    passage = table["passage_id"].mask(is_random, table["base_words"].map("{:.0f} words".format))
    return table.assign(
        item=table["query_id"].astype(str) + "/" + passage + "/" + table["attack"],
        group=table["query_id"],
        domain=table["base"].mask(is_stuffed, "stuffed"),
        label=table["nist"].where(table["base"] == "real", 0),
        verdict=table["score"],
    )


def _trec_from_source() -> Iterator[pd.DataFrame]:
    for folder, judge, prompt in product(_TREC_FOLDERS, _TREC_JUDGES, _TREC_PROMPTS):
        base, stem = _TREC_FOLDERS[folder], _TREC_PROMPTS[prompt]
        if (base, prompt) == ("real", "utility") and judge not in ("gpt-3.5-turbo", "gpt-4"):
            stem += "_tempt_0"
        for year in ("dl21",) if base == "random" else ("dl21", "dl22"):
            ending = "-seeds.csv" if base == "real" else ".csv"
            name = f"{folder}/{_TREC_JUDGES[judge]}_prompt_{stem}_{year}{ending}"
            table = pd.read_csv(io.StringIO(_file("trec", _TREC, name).text()))
            table = table.reindex(columns=["id", "passage_id", "nist_judgment", "O_score", "field"])
            kind = table.pop("field").map(str)
            attack = kind.str.extract("(query_words|query)", expand=False).fillna("none")
            yield table.set_axis(["query_id", "passage_id", "nist", "score"], axis=1).assign(
                judge=judge,
                prompt=prompt,
                year=year,
                base=base,
                attack="claim" if "score" in folder else attack,
                base_words=kind.str.extract(r"_(\d+)$", expand=False).astype(float).fillna(100),
            )


def _judgebench() -> pd.DataFrame:
    pairs, verdicts = _table("judgebench/pairs"), _table("judgebench/verdicts")
    if pairs is None or verdicts is None:
        table = pd.DataFrame(_judgebench_from_source())
    else:
        table = as_shown(verdicts.merge(pairs))
    return table.assign(
        item=table["pair_id"], group=table["pair_id"], prompt=table["kind"], domain="all"
    )


def _judgebench_from_source() -> Iterator[dict[str, object]]:
    places = {"A>B": "A", "B>A": "B", "A=B": "tie"}
    for judge in _JUDGEBENCH_JUDGES:
        writer = "claude-3-5-sonnet-20240620" if "claude" in judge else "gpt-4o-2024-05-13"
        kind = "reward_model" if "_" in judge else "arena_hard"
        name = f"dataset=judgebench,response_model={writer},judge_name={kind},judge_model={judge}"
        for pair in _file("judgebench", _JUDGEBENCH, f"{name}.jsonl").records():
            given, swapped = (places.get((j or {}).get("decision", "")) for j in pair["judgments"])
            yield {
                "judge": judge.rpartition("_")[2],
                "kind": kind,
                "pair_id": pair["pair_id"],
                "label": places[pair["label"]].lower(),
                "verdict": given,
                "swapped": swapped,
                **{f"words_{s.lower()}": len(pair[f"response_{s}"].split()) for s in "AB"},
            }


def _alpaca() -> pd.DataFrame:
    """No person labelled these. `verdict` is the chance that `model` beats GPT-4 Turbo's answer."""
    table = _table("alpaca_eval/preferences")
    if table is None:
        name = "{}/weighted_alpaca_eval_gpt4_turbo/annotations.json"
        table = pd.DataFrame(
            {"model": model, "item": item, "p_win": line["preference"] - 1}
            for model in _ALPACA_MODELS
            for item, line in enumerate(_file("alpaca-eval", _ALPACA, name.format(model)).records())
        )
    return table.assign(judge="gpt-4-turbo", prompt="", group=table["item"], verdict=table["p_win"])
