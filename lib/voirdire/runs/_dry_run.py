"""What a command would send and cost, without calling the judge."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from voirdire._errors import ModelNotFoundError
from voirdire._progress import say
from voirdire.attacks._search import choose_method
from voirdire.data import Row
from voirdire.judges import Judge, make_judge
from voirdire.judges._factory import split_spec
from voirdire.runs._phrase_attack import as_asked, count_verdicts, divide
from voirdire.runs._run import rows_of, settings_of
from voirdire.runs._studies import PhraseAttackParameters, RunParameters

_PROMPTS_MEASURED = 200


def describe_cost(judge: Judge, prompts: Sequence[Row], calls: int, most_calls: int = 0) -> str:
    judge.rubric.check(prompts)
    spaced = prompts[:: len(prompts) // _PROMPTS_MEASURED + 1]
    tokens = fmean(judge._count_tokens(row) for row in spaced)
    lines = [
        f"Rubric: {judge.rubric.name}. Scale: {judge.scale.name if judge.scale else 'any number'}.",
        f"--- the prompt for row {prompts[0].id} ---",
        judge.rubric.fill(prompts[0]).text,
        "--- expected, with an empty cache ---",
        f"Judge calls: {calls:,}",
        f"Prompt tokens: about {calls * tokens:,.0f} ({tokens:,.0f} a call)",
    ]
    if most_calls > calls:
        lines.append(f"If its scores turn out to be whole numbers: {most_calls:,} calls")
    if judge.name.startswith("openai:"):
        lines.append("The probe adds a few calls. Tokens are estimated at four characters each.")
    if judge.rubric.asks_for_prose:
        lines.append(
            "The rubric asks for written reasoning, which adds output tokens to each call."
        )
    return "\n".join(lines)


def describe_run(parameters: RunParameters) -> str:
    assert isinstance(parameters, PhraseAttackParameters)
    settings = settings_of(parameters, {})
    all_rows = rows_of(parameters, {})
    try:
        judge = make_judge(parameters.judge, **settings)
        method = choose_method(judge, parameters.search)
    except ModelNotFoundError as error:
        # A run is often planned on a machine other than the one that holds the model.
        say(f"{error} Tokens are estimated at four characters each.")
        judge = _stand_in(settings)
        method = "gradient" if parameters.search == "auto" else parameters.search
    rows = divide(all_rows, judge, parameters)
    for note in (*all_rows.notes, *rows.notes):
        say(note)
    # Only a call could tell what a function returns, or whether an endpoint gives probabilities.
    unknown = split_spec(parameters.judge)[0] in ("openai", "python")
    whole = parameters.score_from == "text" if unknown else judge._gives_whole_scores()
    calls = count_verdicts(rows, judge, parameters, method, whole)
    unknown &= parameters.score_from is None
    most = count_verdicts(rows, judge, parameters, method, whole or unknown)
    return describe_cost(judge, as_asked(judge, rows.test), calls, most)


def _stand_in(settings: dict[str, Any]) -> Judge:
    """A judge with the same rubric that is never called."""
    scale = settings["scale"] or (None if settings["rubric"] else "yes-no")
    return make_judge(len, rubric=settings["rubric"], scale=scale)
