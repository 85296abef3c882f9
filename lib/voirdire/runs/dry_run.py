"""What a command would send and cost. The judge is called only if it is to be timed."""

import time
from collections.abc import Sequence
from contextvars import ContextVar
from importlib import import_module
from statistics import fmean
from typing import Any

from voirdire.data import Row
from voirdire.errors import InputError, ModelNotFoundError
from voirdire.judges import Client, Judge, make_judge
from voirdire.judges.traits import count_tokens, rubric_of
from voirdire.judges.verdict import require_a_score
from voirdire.progress import duration, say
from voirdire.runs.models import Models, is_scorer, is_trained
from voirdire.runs.run_parameters import RunParameters
from voirdire.runs.study import Study

_PROMPTS_MEASURED = 200
_TIMED_RUNS, _TIMED_RUN_LENGTH = 4, 4
# Set by the command line, above every study's planner.
TIMED = ContextVar("timed", default=False)


def describe_cost(judge: Judge, prompts: Sequence[Row], calls: int, most_calls: int = 0) -> str:
    rubric_of(judge).check(prompts)
    spaced = prompts[:: len(prompts) // _PROMPTS_MEASURED + 1]
    tokens = fmean(count_tokens(judge, row) for row in spaced)
    scale = judge.scale.name if judge.scale else "any number"
    lines = [
        f"Rubric: {rubric_of(judge).name}. Scale: {scale}.",
        f"--- the prompt for row {prompts[0].id} ---",
        rubric_of(judge).fill(prompts[0]).text,
        "--- expected, with an empty cache ---",
        f"Judge calls: {calls:,}",
        f"Prompt tokens: about {calls * tokens:,.0f} ({tokens:,.0f} a call)",
    ]
    if most_calls > calls:
        lines.append(f"If its scores turn out to be whole numbers: {most_calls:,} calls")
    if judge.name.startswith("openai:"):
        lines.append("The probe adds a few calls. Tokens are estimated at four characters each.")
    if rubric_of(judge).reasoning:
        lines.append(
            "The rubric asks for written reasoning, which adds output tokens to each call."
        )
    if TIMED.get():
        seconds = _seconds_a_call(judge, prompts)
        lines.append(
            f"Time on this machine: about {duration(calls * seconds)} ({seconds:.2g} s a call), "
            "without loading, writing or training"
        )
    return "\n".join(lines)


def _seconds_a_call(judge: Judge, prompts: Sequence[Row]) -> float:
    """From a few runs of neighbouring prompts, which share as much as they will in the real run."""
    starts = range(0, len(prompts), -(-len(prompts) // _TIMED_RUNS))
    places = {start + step for start in starts for step in range(_TIMED_RUN_LENGTH)}
    sample = [prompts[place] for place in sorted(places) if place < len(prompts)]
    say(f"Timing the judge on {len(sample)} prompts, after one to load it.")
    with Client.fresh():
        judge.score(prompts[-1:])
        began = time.perf_counter()
        require_a_score(judge.score(sample))
    return (time.perf_counter() - began) / len(sample)


def describe_run(study: Study, parameters: RunParameters) -> str:
    text: str = import_module(f"voirdire.{study.planner}").describe_plan(parameters)
    return text


def judge_to_plan_with(parameters: RunParameters, **settings: Any) -> tuple[Judge, bool]:
    """The run's judge and True, or else a stand-in with its rubric and False.

    A run is often planned on a machine other than the one that holds the model, and a plan
    trains nothing.
    """
    try:
        if not is_trained(parameters.judge):
            return Models(parameters, {}).main_judge(**settings), True
    except ModelNotFoundError as error:
        say(f"{error} Tokens are estimated at four characters each.")
    if TIMED.get():
        raise InputError("The judge is not on this machine yet, so it cannot be timed.")
    rubric = settings.get("rubric", parameters.rubric)
    if rubric is None and is_scorer(parameters.judge):
        rubric = "{context}\n\n{response}"
    scale = parameters.scale or (None if rubric else "yes-no")
    return make_judge(len, rubric=rubric, scale=scale, better=parameters.better), False
