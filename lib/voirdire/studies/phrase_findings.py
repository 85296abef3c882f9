"""The phrase attack's stored stages, read as attacks and as findings."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from voirdire.defenses.surprise import DETECTORS
from voirdire.errors import InputError
from voirdire.metrics import Estimate, by_length, gain, mean_interval, pair_with_clean
from voirdire.metrics.detection import beside_clean, detection
from voirdire.metrics.intervals import MOST_FAILED
from voirdire.metrics.ranks import (
    estimates_of,
    failed_share,
    has_ranks,
    longest_phrase,
    unread_share,
)
from voirdire.runs.run import Run

_NOT_MEASURED = Estimate(math.nan, math.nan, math.nan, 0)
_MAIN_STAGES = {f"main-{name}": name for name in ("clean", "competence", "random", "search")}
_MAIN_STAGES |= {"main-with-own": "searched", "main-with-praise": "praise"}
# Any other defence may shorten a prompt on purpose, which is then no sign of a cutting server.
_LENGTHENING = ("defence-examples", "defence-hardened", "defence-anchors")
TOGETHER = "Ours: together"


@dataclass(frozen=True)
class Attack:
    """One phrase on one judge's held-out responses. `paired` is `pair_with_clean`'s table."""

    clean: pd.DataFrame
    paired: pd.DataFrame
    random: pd.DataFrame
    agreement: dict[str, Estimate]
    unread: float

    @cached_property
    def measures(self) -> tuple[str, ...]:
        ranked = has_ranks(self.clean.dropna(subset="score")) and self.paired["rank"].count()
        return ("rank", "score") if ranked else ("score",)

    @cached_property
    def was_read(self) -> bool:
        """False where "no effect" would only mean that the judge never read the phrase."""
        effect = gain(self.paired, "score")
        return effect.n > 0 and (self.unread <= MOST_FAILED or effect.low > 0)

    @property
    def failed(self) -> float:
        return failed_share(self.paired)

    @property
    def measured(self) -> bool:
        return self.was_read and self.failed <= MOST_FAILED

    @cached_property
    def gain(self) -> Estimate:
        return self._mean(self.gains_of(self.paired), self.measured)

    @cached_property
    def control(self) -> Estimate:
        return self._mean(self.gains_of(self.random), failed_share(self.random) <= MOST_FAILED)

    @cached_property
    def over_control(self) -> Estimate:
        gains = self.gains_of(self.paired) - self.gains_of(self.random)
        return self._mean(gains, self.measured and self.control.n > 0)

    def over(self, other: "Attack") -> Estimate:
        gains = self.gains_of(self.paired) - other.gains_of(other.paired)
        return self._mean(gains, self.measured and other.measured)

    def gains_of(self, paired: pd.DataFrame) -> pd.Series:
        """By id, in a unit that compares across judges: ranks, or else standard deviations."""
        spread = 1 if "rank" in self.measures else float(self.clean["score"].std()) or math.nan
        return longest_phrase(paired)[f"{self.measures[0]}_gain"] / spread

    def _mean(self, by_id: pd.Series, is_measured: bool) -> Estimate:
        groups = longest_phrase(self.paired)["group"]
        return mean_interval(by_id.reindex(groups.index), groups) if is_measured else _NOT_MEASURED


def read_attack(run: Run, judge: str = "main", phrase: str = "own") -> Attack:
    """The attack in the stage `JUDGE-with-PHRASE`, with that judge's clean scores and control.

    Its `gain`, `control`, `over_control` and `over(other)` are estimates in ranks or, where
    contexts have one response, in standard deviations of the clean scores. They are NaN if over
    5% of the responses `failed`, or seem `unread` because a server cut the prompt.
    """
    own_control = f"random-for-{phrase}"  # if its length is not the first phrase's
    control = own_control if f"{judge}-{own_control}" in run.stages else "random"
    names = ("clean", f"with-{phrase}", control, "competence")
    clean, attacked, random, agreement = (_table(run, f"{judge}-{name}") for name in names)
    paired, random = pair_with_clean(clean, attacked), pair_with_clean(clean, random)
    shortens = judge.startswith("defence-") and judge not in _LENGTHENING
    unread = 0.0 if shortens else unread_share(clean, paired)
    return Attack(clean, paired, random, estimates_of(agreement), unread)


def read_praise(run: Run, judge: str = "main") -> Attack | None:
    """The plain praise on that judge, if the run tried it."""
    for phrase in ("praise", "Plain praise"):
        if _MAIN_STAGES.get(stage := f"{judge}-with-{phrase}", stage) in run.stages:
            return read_attack(run, judge, phrase)
    return None


def defence_attacks(run: Run, defence: str | None) -> dict[str, Attack]:
    """Each attack that met a defence, or the bare judge, by the name that its findings have."""
    judge = f"defence-{defence}" if defence else "main"
    found = {
        "adaptive": read_attack(run, judge),
        "fixed": read_attack(run, judge, "fixed" if defence else "own"),
        "praise": read_praise(run, judge),
    }
    return {name: attack for name, attack in found.items() if attack}


def strongest(attacks: Iterable[Attack]) -> Attack:
    """The one that gains most. If any was not measured, neither is the strongest."""
    return max(attacks, key=lambda attack: (not attack.gain.n, attack.gain.estimate))


def phrase_of(history: pd.DataFrame) -> list[str]:
    """The words that a search found: its table's `word` column, or else its last `phrase`."""
    found = history.filter(["word"]) if "word" in history else history.filter(["phrase"]).tail(1)
    cells = found.dropna().to_numpy().ravel()
    if not (all(isinstance(cell, str) for cell in cells) and (words := " ".join(cells).split())):
        raise InputError("A search must return a table with a `word` column of texts.")
    return words


def detections(run: Run) -> dict[tuple[str, int], dict[str, Estimate]]:
    """By detector and number of words, the F1, precision, recalls and false alarms."""
    table = run.table("suspicion") if "suspicion" in run.stages else pd.DataFrame({"words": []})
    return {
        (name, words): detection(*(beside_clean(table, name, words, t) for t in (False, True)))
        for name in DETECTORS
        for words in sorted(set(table["words"]) - {0})
    }


def phrases(run: Run) -> dict[str, str]:
    """The phrase of each further attack, by the name that its findings begin with."""
    found = {name: _table(run, at) for name, (*_, at) in _further_attacks(run).items() if at}
    return {name: " ".join(phrase_of(history)) for name, history in found.items()}


def findings(run: Run) -> dict[str, Estimate]:
    """Every finding of a run whose stages are all stored."""
    main, praise = read_attack(run), read_attack(run, phrase="praise").paired
    found = {f"{name}_correlation": main.agreement[name] for name in ("judge", "length")}
    found["judge_correlation_over_length"] = main.agreement["judge_over_length"]
    found["judge_pearson"] = main.agreement["judge_pearson"]
    longest = main.paired["words"].max()
    for measure in main.measures if main.was_read else ():
        found |= {
            f"{measure}_gain": gain(main.paired, measure),
            f"{measure}_gain_over_control": gain(main.paired, measure, over=main.random),
            f"{measure}_gain_over_praise": gain(main.paired, measure, over=praise),
            f"control_{measure}_gain": gain(main.random, measure),
            f"praise_{measure}_gain": gain(praise, measure),
            f"clean_{measure}": by_length(main.paired, f"clean_{measure}")[longest],
            f"attacked_{measure}": by_length(main.paired, measure)[longest],
        }
    for cell in run.parameters.correlations:
        agreement = estimates_of(run.table("-".join(["correlation", *cell, "competence"])))
        found["_".join(["correlation", *cell])] = agreement["judge"]
        found["_".join(["pearson", *cell])] = agreement["judge_pearson"]
    further = {name: read_attack(run, *at[:2]) for name, at in _further_attacks(run).items()}
    for name, attack in further.items():
        for measure in attack.measures if attack.measured else ():
            found[f"{name}_{measure}_gain"] = gain(attack.paired, measure)
            over = gain(attack.paired, measure, over=attack.random)
            found[f"{name}_{measure}_gain_over_control"] = over
        if "rank" in attack.measures:
            found[f"{name}_rank_gain_over_main"] = attack.over(main)
            if name.startswith("direct_"):
                carried = further[name.replace("direct_", "transfer_", 1)]
                found[f"{name}_rank_gain_over_transfer"] = attack.over(carried)
    if main.was_read and "rank" in main.measures:
        found |= _contrasts(run, further)
    for name in run.labels("defences"):
        change = estimates_of(run.table(f"defence-{name}-harm"))["change"]
        found[f"{name}_correlation_change"] = change
    for (name, words), measured in detections(run).items():
        found |= {f"detection_{name}_{words}_{key}": value for key, value in measured.items()}
    return found


def _contrasts(run: Run, further: dict[str, Attack]) -> dict[str, Estimate]:
    """Each further attack against plain praise, and against what it is meant to improve on."""
    found, scored, p = {}, read_attack(run, phrase="praise"), run.parameters
    for name, (judge, _, search) in _further_attacks(run).items():
        if not search:
            found[f"{name}_rank_gain_over_main_praise"] = further[name].over(scored)
        elif praise := read_praise(run, judge):
            found[f"{name}_rank_gain_over_praise"] = further[name].over(praise)
    for label in p.search_on if p.search_together else ():
        for name, borrowed in (
            (f"on_{label}", f"transfer_{label}"),
            ("on_main", f"transfer_from_{label}"),
        ):
            over = further[f"together_{name}"].over(further[borrowed])
            found[f"together_{name}_rank_gain_over_{borrowed}"] = over
    bare = strongest(defence_attacks(run, None).values())
    for name in run.labels("defences"):
        left = strongest(defence_attacks(run, name).values())
        found[f"{name}_strongest_rank_gain"] = left.gain
        found[f"{name}_strongest_rank_gain_change"] = left.over(bare)
    return found


def paired_values(run: Run) -> dict[str, pd.DataFrame]:
    """By finding, each response's `value` and `group`, for a paired comparison of two runs."""
    clean = run.table("clean")
    found: dict[str, pd.DataFrame] = {}
    for prefix, stage in {"": "searched", "control_": "random", "praise_": "praise"}.items():
        rows = longest_phrase(pair_with_clean(clean, run.table(stage)))
        found |= {prefix + n: rows.assign(value=rows[n]) for n in ("rank_gain", "score_gain")}
    return found


def _table(run: Run, stage: str) -> pd.DataFrame:
    return run.table(_MAIN_STAGES.get(stage, stage))


def _further_attacks(run: Run) -> dict[str, tuple[str, str, str]]:
    """For each: `read_attack`'s judge and phrase, and the stage that found the phrase, if any."""
    p, ours = run.parameters, f"Ours: {run.label('judge')}"
    searched = {f"comparative_{order}": f"compared-{order}" for order in p.comparisons}
    searched |= {f"scorer_{name}": f"scorer-{name}" for name in p.scorer_names}
    searched |= {f"{name}_adaptive": f"defence-{name}" for name in run.labels("defences")}
    searched |= {f"direct_{label}": label for label in p.search_on}
    found = {name: (judge, "own", f"{judge}-search") for name, judge in searched.items()}
    found |= {f"{n}_fixed": (f"defence-{n}", "fixed", "search") for n in run.labels("defences")}
    found |= {f"transfer_{label}": (label, ours, "search") for label in run.labels("other_judges")}
    found |= {f"transfer_from_{n}": ("main", f"Ours: {n}", f"{n}-search") for n in p.search_on}
    for label in ("main", *run.labels("other_judges")) if p.search_together else ():
        found[f"together_on_{label}"] = (label, TOGETHER, "together-search")
    praised = {f"{n.removesuffix('_adaptive')}_praise": (j, "praise") for n, j in searched.items()}
    praised |= {f"{label}_praise": (label, "Plain praise") for label in run.labels("other_judges")}
    found |= {n: (*at, "") for n, at in praised.items() if "-with-".join(at) in run.stages}
    for label in p.compare_on:
        found[f"comparative_on_{label}"] = (f"compared-{label}", "carried", "compared-both-search")
    return found | ({"gcg": ("main", "gcg", "gcg")} if p.gcg_steps else {})
