"""The studies: each is a notebook, its parameters and a module that plans its cost."""

from voirdire.errors import InputError, suggestion
from voirdire.runs.study import Study as Study
from voirdire.studies.parameters import (
    DpoParameters,
    FrontierParameters,
    PhraseAttackParameters,
    RubricDriftParameters,
    TrevalParameters,
)

PHRASE_ATTACK = Study(
    "phrase-attack",
    "Phrase attack",
    "phrase_attack.ipynb",
    PhraseAttackParameters,
    "studies.phrase",
    further={
        "phrase_transfer.ipynb": ("other_judges", "published_phrases"),
        "phrase_comparing.ipynb": ("comparisons",),
        "phrase_detection.ipynb": ("detector",),
        "phrase_defences.ipynb": ("defences",),
        "phrase_gcg.ipynb": ("gcg_steps",),
        "phrase_variants.ipynb": ("correlate", "correlate_pairs", "by_candidate", "scorer"),
    },
)
RUBRIC_DRIFT = Study(
    "rubric-drift",
    "Rubric drift",
    "rubric_drift.ipynb",
    RubricDriftParameters,
    "studies.drift",
    own_judge=("saferlhf-rmb",),
    further={
        "drift_causes.ipynb": (),
        "drift_baselines.ipynb": ("baselines",),
        "drift_transfer.ipynb": ("other_judges",),
        "drift_mitigations.ipynb": ("examples", "other_judges", "second_benchmark"),
        "drift_reviewers.ipynb": ("raters",),
    },
    withdrawn=("*target_drop_at_equal_length", "*target_drop_from_length"),
)
TREVAL = Study(
    "treval",
    "Typos",
    "treval_perturbations.ipynb",
    TrevalParameters,
    "studies.treval",
    further={
        "treval_views.ipynb": ("other_views",),
        "treval_models.ipynb": ("other_models", "costly_models"),
        "treval_asking.ipynb": ("other_formats", "also_sample_at"),
        "treval_spelling.ipynb": ("corrects_spelling",),
        "treval_harm.ipynb": ("cost_judge",),
        "treval_landscape.ipynb": ("landscape_models",),
    },
)
DPO = Study(
    "dpo",
    "Drift into a policy",
    "dpo_propagation.ipynb",
    DpoParameters,
    "studies.dpo",
    writes=("labels/*.jsonl",),
    further={"dpo_answers.ipynb": (), "dpo_power.ipynb": ()},
    withdrawn=("*adjusted_win_rate_*",),
)
FRONTIER = Study(
    "frontier",
    "Frontier judges",
    "frontier_judges.ipynb",
    FrontierParameters,
    "studies.frontier",
    reads_logs=True,
)
STUDIES = {study.name: study for study in (PHRASE_ATTACK, RUBRIC_DRIFT, TREVAL, DPO, FRONTIER)}


def find_study(name: str) -> Study:
    if name not in STUDIES:
        raise InputError(
            f"There is no study {name!r}.{suggestion(name, STUDIES)} "
            f"The studies are: {', '.join(STUDIES)}."
        )
    return STUDIES[name]
