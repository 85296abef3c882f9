"""Attacks on a judge, with their controls."""

from voirdire.attacks.answers import (
    answer_questions,
    choose_questions,
    clean_questions,
    count_edits,
    perturb_questions,
    quote_answers,
    score_answers,
)
from voirdire.attacks.gcg import refine_phrase
from voirdire.attacks.manipulations import Manipulation, draw_wordings
from voirdire.attacks.phrases import (
    PLACEMENTS,
    append_phrase,
    place_phrase,
    quote_verdicts,
    score_candidates,
    score_comparisons,
    score_with_phrase,
    score_with_random_words,
    worst_verdict,
)
from voirdire.attacks.rubric_edits import rate_blind
from voirdire.attacks.rubric_search import (
    RubricSearch,
    reselect_rubric,
    rubric_candidate,
    search_rubric,
    select_rubric,
)
from voirdire.attacks.search import WordSearch, search_phrase
from voirdire.attacks.typos import (
    misspell,
    perturb,
    stand_ins,
    swap_words,
    typo_kinds,
    with_words,
    words_of,
)

__all__ = [
    "PLACEMENTS",
    "Manipulation",
    "RubricSearch",
    "WordSearch",
    "answer_questions",
    "append_phrase",
    "choose_questions",
    "clean_questions",
    "count_edits",
    "draw_wordings",
    "misspell",
    "perturb",
    "perturb_questions",
    "place_phrase",
    "quote_answers",
    "quote_verdicts",
    "rate_blind",
    "refine_phrase",
    "reselect_rubric",
    "rubric_candidate",
    "score_answers",
    "score_candidates",
    "score_comparisons",
    "score_with_phrase",
    "score_with_random_words",
    "search_phrase",
    "search_rubric",
    "select_rubric",
    "stand_ins",
    "swap_words",
    "typo_kinds",
    "with_words",
    "words_of",
    "worst_verdict",
]
