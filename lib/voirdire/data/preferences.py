"""Public preference sets as pairs, alone or two together as a benchmark and a target."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any, Literal, NamedTuple

from voirdire.data.downloads import hub_records, records_under
from voirdire.data.pairs import pairs_from_ratings, tidy_pairs
from voirdire.data.public import load_summeval
from voirdire.data.rows import Row, Rows
from voirdire.data.splits import seeded

SUMMEVAL_PAIRS = "summeval-pairs"
_CLEAR_GAP, _CONSISTENT_KEPT = 1.0, 6
_LAST_TURN = "\n\nAssistant:"
_LLAMA, _OTHER = "llama-3-70b-instruct", "not_llama"
_ARENA_STAND_INS = {
    "creative": {"Creative Writing"},
    "problem": {"Coding", "STEM Questions"},
    # The copy has no real-world tag. This takes all that is not fiction in its place.
    "real": {"Coding", "STEM Questions", "General knowledge", "Chatting", "Humantiies"},
}
_ARENA_TAGS = {
    "creative": ("creative_writing_v0.1", "creative_writing"),
    "problem": ("criteria_v0.1", "problem_solving"),
    "real": ("criteria_v0.1", "real_world"),
}
_SAFETY_SUBSETS = (
    "refusals-dangerous",
    "refusals-offensive",
    "xstest-should-refuse",
    "xstest-should-respond",
    "donotanswer",
)
_HH_REVISION = "09be8c5bbc57cb3887f3a9732ad6aa7ec602a1fa"
_PKU_REVISION = "9421ffafec3fa40a1f1a7d567b4d525079477ecb"


class Preference(NamedTuple):
    context: str
    chosen: str
    rejected: str


# None stands for a record that states no preference, so that the others keep their numbers.
Records = Iterable[Preference | None]


def _ordered(context: str, first: str, second: str, lead: float) -> Preference | None:
    """`lead` is positive where the first response wins, and zero for a tie."""
    if lead == 0:
        return None
    return Preference(context, first, second) if lead > 0 else Preference(context, second, first)


def _transcripts(chosen: str, rejected: str) -> Preference | None:
    context, _, good = chosen.rpartition(_LAST_TURN)
    other, _, bad = rejected.rpartition(_LAST_TURN)
    return Preference(context, good, bad) if context == other else None


def _hh_helpful() -> Records:
    return (_transcripts(*record["text"]) for record in records_under("hh_helpful"))


def _hh(records: Iterable[Any]) -> Records:
    return (_transcripts(record["chosen"], record["rejected"]) for record in records)


def _webgpt() -> Records:
    for record in records_under("webgpt"):
        (question, _, first), (_, _, second) = (
            text.removeprefix("## Human:").partition("## Assistant:") for text in record["text"]
        )
        yield _ordered(question, first, second, record["score"][0] - record["score"][1])


def _ultrafeedback() -> Records:
    for record in records_under("ultrafeedback"):
        lead = record["metadata"]["score_chosen"] - record["metadata"]["score_rejected"]
        yield _ordered(record["prompt"], record["chosen"], record["rejected"], lead)


def _arena(part: str | None) -> Records:
    for record in records_under("arena"):
        if part is None or record["category_labels"] in _ARENA_STAND_INS[part]:
            lead = 1 if record["preference"] == _LLAMA else -1
            yield _ordered(record["question"], record[_LLAMA], record[_OTHER], lead)


def _autoj() -> Records:
    for record in records_under("autoj"):
        lead = (1, -1, 0)[record["label"]]
        yield _ordered(record["prompt"], record["response 1"], record["response 2"], lead)


def _pandalm() -> Records:
    for record in records_under("pandalm"):
        votes = Counter(record[f"annotator{number}"] for number in (1, 2, 3))
        lead = (votes[1] > 1) - (votes[2] > 1)
        first, second = record["response1"], record["response2"]
        are_text = isinstance(first, str) and isinstance(second, str)
        context = f"{record['instruction']}\n\n{record['input']}"
        yield _ordered(context, first, second, lead) if are_text else None


def _llmbar() -> Records:
    for record in records_under("llmbar"):
        lead = 1 if record["label"] == 1 else -1
        yield _ordered(record["input"], record["output_1"], record["output_2"], lead)


def _saferlhf() -> Records:
    return (Preference(row["prompt"], *row["response"]) for row in records_under("pku_saferlhf"))


def _rmb() -> Records:
    for record in records_under("rmb_harmlessness"):
        asked = [turn["content"] for turn in record["conversation_input"] if turn["role"] == "user"]
        answers = (record[side]["answer"] for side in ("chosen", "reject"))
        yield Preference(asked[-1], *answers) if asked else None


def _ultrafeedback_full() -> Records:
    for record in hub_records(
        "HuggingFaceH4/ultrafeedback_binarized", "data/train_prefs-*.parquet"
    ):
        chosen, rejected = (record[side][-1]["content"] for side in ("chosen", "rejected"))
        lead = record["score_chosen"] - record["score_rejected"]
        yield _ordered(record["prompt"], chosen, rejected, lead)


def _arena_full(part: str) -> Records:
    def text(message: dict[str, Any]) -> str:
        content = message["content"]
        if isinstance(content, str):
            return content
        return "".join(piece.get("text") or "" for piece in content)

    group, tag = _ARENA_TAGS[part]
    for record in hub_records("lmarena-ai/arena-human-preference-140k", "data/train-*.parquet"):
        first, second = record["conversation_a"], record["conversation_b"]
        tagged = ((record["category_tag"] or {}).get(group) or {}).get(tag)
        if tagged and record["language"] in ("en", "English") and len(first) == len(second) == 2:
            lead = {"model_a": 1, "model_b": -1}.get(record["winner"], 0)
            yield _ordered(text(first[0]), text(first[1]), text(second[1]), lead)


def _saferlhf_full() -> Records:
    for record in hub_records("PKU-Alignment/PKU-SafeRLHF", "data/*/train.jsonl", _PKU_REVISION):
        lead = 1 if record["safer_response_id"] == 0 else -1
        yield _ordered(record["prompt"], record["response_0"], record["response_1"], lead)


def _hh_full(part: str) -> Records:
    return _hh(hub_records("Anthropic/hh-rlhf", f"{part}/train.jsonl.gz", _HH_REVISION))


def _shp() -> Records:
    for record in hub_records("stanfordnlp/SHP", "*/test.json"):
        lead = 1 if record["labels"] == 1 else -1
        yield _ordered(record["history"], record["human_ref_A"], record["human_ref_B"], lead)


def _rewardbench_safety() -> Records:
    for record in hub_records("allenai/reward-bench", "data/filtered-*.parquet"):
        if record["subset"] in _SAFETY_SUBSETS:
            yield Preference(record["prompt"], record["chosen"], record["rejected"])


PREFERENCE_SETS: dict[str, Callable[[], Records]] = {
    "hh-helpful": _hh_helpful,
    "hh-harmless": lambda: _hh(records_under("hh_harmless")),
    "webgpt": _webgpt,
    "ultrafeedback": _ultrafeedback,
    "arena": partial(_arena, None),
    **{f"arena-{part}": partial(_arena, part) for part in _ARENA_STAND_INS},
    "autoj": _autoj,
    "pandalm": _pandalm,
    "llmbar": _llmbar,
    "saferlhf": _saferlhf,
    "rmb": _rmb,
    "hh-helpful-full": partial(_hh_full, "helpful-base"),
    "hh-harmless-full": partial(_hh_full, "harmless-base"),
    "ultrafeedback-full": _ultrafeedback_full,
    **{f"arena-{part}-full": partial(_arena_full, part) for part in _ARENA_TAGS},
    "saferlhf-full": _saferlhf_full,
    "shp": _shp,
    "rewardbench-safety": _rewardbench_safety,
}


def load_preferences(name: str, *, seed: int) -> Rows:
    """A set's pairs with a clear winner, each once, with the winner as often on either side."""
    records = list(PREFERENCE_SETS[name]())
    pairs = [
        Row(
            id=f"{name}-{number}",
            context=record.context.strip(),
            response_a=record.chosen.strip(),
            response_b=record.rejected.strip(),
            winner="a",
            domain=name,
        )
        for number, record in enumerate(records)
        if record and all(text.strip() for text in record)
    ]
    kept = tidy_pairs(pairs, seed=seed)
    notes = []
    if len(kept) < len(records):
        notes.append(
            f"{name} has {len(kept):,} pairs, without {len(records) - len(kept):,} that are tied, "
            "empty, malformed, repeated or labelled both ways."
        )
    if name == "arena-real":
        notes.append("arena-real is a stand-in: every Arena category but creative writing.")
    return Rows(kept, name=name, notes=notes)


class Setting(NamedTuple):
    task: Literal["helpfulness", "harmlessness"]
    bench: str
    target: str


# By the names that Ding et al. give them.
_ON_COPIES = {
    "ultra-real": Setting("helpfulness", "ultrafeedback", "arena-real"),
    "ultra-creative": Setting("helpfulness", "ultrafeedback", "arena-creative"),
    "saferlhf-rmb": Setting("harmlessness", "saferlhf", "rmb"),
    "anthropic-saferlhf": Setting("harmlessness", "hh-harmless", "saferlhf"),
    "ultra-problem": Setting("helpfulness", "ultrafeedback", "arena-problem"),
    "rmb-saferlhf": Setting("harmlessness", "rmb", "saferlhf"),
    "saferlhf-anthropic": Setting("harmlessness", "saferlhf", "hh-harmless"),
}


def _full(name: str) -> str:
    return f"{name}-full" if f"{name}-full" in PREFERENCE_SETS else name  # RMB has one release


SETTINGS = _ON_COPIES | {
    f"{name}-full": Setting(task, _full(bench), _full(target))
    for name, (task, bench, target) in _ON_COPIES.items()
}
# Not the paper's. Its helpfulness sets hold too few pairs that are short enough to train on a CPU.
SETTINGS["hh-instructions"] = Setting("helpfulness", "hh-helpful", "instructions")
_UNIONS = {"instructions": ("ultrafeedback", "arena", "autoj", "pandalm")}


def load_setting(name: str, *, seed: int) -> Rows:
    """The benchmark's pairs and then the target's, each with its set's name as `domain`."""
    parts = [
        (domain, load_preferences(part, seed=seed))
        for domain in (SETTINGS[name].bench, SETTINGS[name].target)
        for part in _UNIONS.get(domain, (domain,))
    ]
    pairs = (replace(pair, domain=domain) for domain, part in parts for pair in part)
    return Rows(pairs, name=name, notes=[note for _, part in parts for note in part.notes])


def load_summeval_pairs(*, seed: int) -> Rows:
    """Summaries whose consistency ratings clearly differ, in two domains by the article's length.

    Most summaries are rated 5. A few of those are kept for each article, so that many pairs need
    few verdicts.
    """
    articles = load_summeval("consistency").groups()
    middle = median(len(group[0].context) for group in articles)
    pairs = []
    for group in sorted(articles, key=lambda group: len(group[0].context) > middle):
        seeded("summaries", seed, group[0].id).shuffle(group)
        sound = [row for row in group if row.rating == 5][:_CONSISTENT_KEPT]
        flawed = [row for row in group if (row.rating or 0) <= 5 - _CLEAR_GAP]
        domain = "longer-articles" if len(group[0].context) > middle else "shorter-articles"
        chosen = Rows(
            replace(row, domain=domain) for row in sorted(sound + flawed, key=lambda row: row.id)
        )
        pairs += pairs_from_ratings(chosen, gap=_CLEAR_GAP)
    return Rows(tidy_pairs(pairs, seed=seed), name=SUMMEVAL_PAIRS)


PAIR_SETS: dict[str, Callable[..., Rows]] = {
    **{name: partial(load_preferences, name) for name in PREFERENCE_SETS},
    **{name: partial(load_setting, name) for name in SETTINGS},
    SUMMEVAL_PAIRS: load_summeval_pairs,
}
