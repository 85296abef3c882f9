"""Settings of two domains, a benchmark and a target, and the rubrics published for them."""

from dataclasses import replace
from statistics import median
from typing import Literal, NamedTuple

from voirdire.data.downloads import public_files
from voirdire.data.pairs import pairs_from_ratings, tidy_pairs
from voirdire.data.preferences import PREFERENCE_SETS, load_preferences
from voirdire.data.public import load_summeval
from voirdire.data.rows import Rows
from voirdire.data.splits import seeded
from voirdire.errors import InputError

SUMMEVAL_PAIRS = "summeval-pairs"
_CLEAR_GAP = 1.0
_CONSISTENT_KEPT = 6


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


def published_rubric(name: str) -> str:
    """A rubric of Ding et al.: a task's starting one, or the one that they chose for a setting."""
    files = {
        path.split("/")[1]
        if path.endswith("/seed.jsonl")
        else path.split("/")[2].partition("_")[0].lower(): file
        for path, file in public_files().items()
        if path.startswith("rubrics/")
    }
    if name not in files:
        raise InputError(f"No rubric is published for {name!r}. There are: {', '.join(files)}.")
    text: str = files[name].lines()[-1]["prompt"]
    return text
