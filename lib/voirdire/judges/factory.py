"""From a judge's spec and settings to a cached, metered judge."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakValueDictionary

from voirdire.calling import load_object
from voirdire.errors import InputError, suggestion
from voirdire.judges.adapters import ADAPTERS, adapt, tool_of
from voirdire.judges.backend import Backend
from voirdire.judges.client import Client, Trust
from voirdire.judges.column import ColumnJudge
from voirdire.judges.function import (
    ClassJudge,
    FunctionBackend,
    FunctionJudge,
    JudgeFunction,
)
from voirdire.judges.generator import Generator, GeneratorBackend
from voirdire.judges.hardened import Hardened, SecondOpinion, read_recipe
from voirdire.judges.judge import Judge, layers
from voirdire.judges.made import Adopted, MadeJudge, OnClient
from voirdire.judges.remote import RemoteJudge, pooled_backend
from voirdire.judges.rubric import Rubric, load_rubric, quality_rubric
from voirdire.judges.scale import PREFERENCE, Scale, is_range, parse_scale
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.traits import compares_pairs, direction, rubric_of, stated_scale
from voirdire.judges.workers import WorkerPool

if TYPE_CHECKING:
    from voirdire.judges.local.models import ModelFiles

JudgeSpec = str | JudgeFunction | Judge
_ALWAYS = {"rubric", "template", "better", "budget", "use_cache", "judge_version"}
_ALWAYS |= {"min_mass", "allow_truncation"}
_WORKERS = {"workers", "scheduler"}
_WEIGHTS = _WORKERS | {
    "device",
    "precision",
    "load_in_4bit",
    "max_prompt_tokens",
    "batch_size",
    "template_options",
}
_READING = {"scale", "score_field", "reader"}
_REPLIES = _READING | {"score_from", "max_output_tokens", "reasoning"}
SETTINGS_OF = {
    "hf": _ALWAYS | _WEIGHTS | _REPLIES | {"system"},
    "reward": _ALWAYS | _WEIGHTS | {"score_field"},
    "openai": _ALWAYS | _REPLIES | {"base_url", "api_key_env", "request", "concurrency", "timeout"},
    "python": _ALWAYS | _WORKERS | _READING | {"concurrency", "reasoning"},
    "column": _ALWAYS | _READING,
    "object": _ALWAYS | {"scale"},
}
_ADAPTED = {"scale", "score_field", "concurrency"}
SETTINGS_OF |= dict.fromkeys(ADAPTERS, _ALWAYS | _ADAPTED)
SETTINGS_OF["trl"] |= {"chat"}
SETTINGS_OF["hardened"] = set(JudgeSettings.model_fields)
_judges_files: "WeakValueDictionary[tuple[Any, ...], ModelFiles]" = WeakValueDictionary()


def make_judge(
    judge: JudgeSpec, *, columns: Mapping[str, str] | None = None, **settings: Any
) -> Judge:
    """A cached judge, from a spec, a function or a `Judge`. It loads and calls nothing yet.

    Args:
        judge: `hf:MODEL` (the default prefix), `openai:MODEL`, `reward:MODEL`,
            `python:FILE.py:FUNCTION`, `column:NAME`, `hardened:FOLDER`, a `Judge` of your own, or a
            function from the filled rubric to a number, a reply or a dict. It may be async.
        columns: As given to `load_rows`. It says which of the rubric's slots are a pair's sides.
        **settings: `rubric`, `scale` and the rest, as the manual's page on judges lists them.

    Example:
        >>> from voirdire import load_rows
        >>> toy = make_judge(len, rubric="{response}")
        >>> toy.score(load_rows([{"context": "2 + 2?", "response": "four"}]))[0].score
        4.0
    """
    checked = JudgeSettings.check(settings)
    made = judge_on_client(judge, checked, Client(checked.budget, is_kept=True), columns)
    if settings.get("better") == "higher" and direction(made) < 0:
        raise InputError(f"{made.name} is already made with better=lower. Leave out `better`.")
    return made


def judge_on_client(
    judge: JudgeSpec,
    settings: JudgeSettings,
    client: Client,
    columns: Mapping[str, str] | None = None,
) -> Judge:
    """As `make_judge`, for a judge that shares its client with others."""
    if isinstance(judge, str) and judge.startswith("hardened:"):
        return _hardened(split_spec(judge)[1], settings, client, columns)
    pool = WorkerPool(settings, _backend, judge, settings, dict(columns or {}))
    if is_made(ready := pool.here):
        return _adopted(ready, settings, client)
    backend = ready if isinstance(ready, Backend) else ClassJudge(ready)
    if isinstance(backend, ClassJudge):
        is_declared = ready.identity is not None or settings.judge_version
        trust = Trust.DECLARED if is_declared else Trust.NONE
    else:
        described = backend.describe() if isinstance(backend, FunctionJudge) else None
        trust = _trust(judge, described, settings)
    backend = RemoteJudge(cast(WorkerPool[Backend], pool)) if pool.has_workers else backend
    return MadeJudge(backend, client, settings, trust, judge)


def _hardened(
    folder: str, settings: JudgeSettings, client: Client, columns: Mapping[str, str] | None
) -> Judge:
    """The judge that `harden` tested there. Settings that are given replace those it stored."""
    recipe = read_recipe(folder)
    spec, stored = recipe["judge"], dict(recipe["settings"])
    if any(str(name).startswith("<") for name in (spec, *map(stored.get, ("reader", "request")))):
        raise InputError(
            f"{folder} was hardened with a Python object, which a folder cannot hold. Call "
            "its hardened.py with your function, or harden the judge as python:FILE.py:NAME."
        )
    given = settings.model_dump(exclude_defaults=True)
    if given.get("base_url", stored.get("base_url")) != stored.get("base_url"):
        stored.pop("api_key_env", None)  # a key goes only to the server that it was given for
        if "request" in stored.keys() - given.keys():
            raise InputError("Its --request may hold a key, so give it again for another server.")
    inner = judge_on_client(spec, JudgeSettings.check(stored | given), client, columns)
    # The old --rubric may well be left in a command, and must not undo the fix.
    edit, rubric = recipe.get("rubric"), rubric_of(inner)
    if edit and ("rubric" not in given or rubric.text == edit["old"]):
        inner = inner.with_rubric(replace(rubric, text=edit["new"]))
    second = None
    if model := recipe["steps"].get("veto", {}).get("model"):
        local = JudgeSettings.check(model["settings"] | {"use_cache": settings.use_cache})
        second = SecondOpinion(judge_on_client(model["judge"], local, client, columns), model)
    return Hardened(inner, recipe["steps"], recipe["columns"], second)


def is_made(judge: object) -> bool:
    """Whether it came from `make_judge`, or wraps a judge that did."""
    return isinstance(judge, Judge) and any(isinstance(each, OnClient) for each in layers(judge))


def _adopted(judge: Judge, settings: JudgeSettings, client: Client) -> Judge:
    """A made judge on another client. One that only gets a new rubric stays on its own."""
    if client.is_kept and client.limit is None and client.run is None:
        client = next(each.client for each in layers(judge) if isinstance(each, OnClient))
    return Adopted(judge, client, settings)


def _trust(spec: JudgeSpec, described: Mapping[str, Any] | None, settings: JudgeSettings) -> Trust:
    """`described` is given for a function, whose version may be an attribute of its own."""
    if described is not None:
        return Trust.DECLARED if described["version"] else Trust.NONE
    is_unverified = split_spec(spec)[0] == "openai" and not settings.judge_version
    return Trust.UNVERIFIED if is_unverified else Trust.KNOWN


def split_spec(judge: JudgeSpec) -> tuple[str, str]:
    """A judge's kind and what follows the prefix."""
    if isinstance(judge, Judge):
        return "object", ""
    if isinstance(judge, type) and issubclass(judge, Judge):
        raise InputError(f"{judge.__name__} is a class. Give an instance: {judge.__name__}().")
    if not isinstance(judge, str) and (tool := tool_of(judge)):
        return tool, ""
    if callable(judge):
        return "python", ""
    if not isinstance(judge, str) or not judge.strip():
        raise InputError("A judge is a spec such as hf:google/flan-t5-base, or a function.")
    kind, colon, target = judge.partition(":")
    if not colon or len(kind) == 1:  # a Windows drive letter is no prefix
        return "hf", judge
    if kind not in SETTINGS_OF.keys() - {"object"} or not target:
        hint = "" if kind in SETTINGS_OF else suggestion(kind, SETTINGS_OF)
        raise InputError(
            f"Cannot read the judge {judge!r}.{hint} Write hf:MODEL, openai:MODEL, reward:MODEL, "
            "column:NAME, hardened:FOLDER or PREFIX:FILE.py:NAME, with the prefix python, "
            f"{', '.join(ADAPTERS)}."
        )
    return kind, target


def is_ready(judge: JudgeSpec) -> bool:
    """Whether it is a `Judge` already, or names one in a file, which this then imports."""
    if isinstance(judge, str) and judge.startswith("python:"):
        judge = _imported(split_spec(judge)[1])
    return isinstance(judge, Judge) or split_spec(judge)[0] in {*ADAPTERS, "hardened"}


def as_in_production(judge: JudgeSpec, score_from: str | None) -> dict[str, Any]:
    """The setting that has an endpoint read by what it writes, unless the user says otherwise."""
    is_endpoint = isinstance(judge, str) and judge.startswith("openai:")
    return {"score_from": "text"} if is_endpoint and score_from is None else {}


def _backend(
    judge: JudgeSpec, settings: JudgeSettings, columns: Mapping[str, str] | None = None
) -> Judge:
    kind, target = split_spec(judge)
    if kind == "python" and target:
        judge = _imported(target)
        kind = split_spec(judge)[0]
    for name in sorted(settings.model_dump(exclude_defaults=True).keys() - SETTINGS_OF[kind]):
        if isinstance(judge, Judge):
            raise InputError(f"This judge is already made, so it cannot take the setting {name}.")
        takers = (k for k, names in SETTINGS_OF.items() if name in names)
        kinds = [f"{k}:" for k in takers if k not in ("object", "hardened")]
        raise InputError(
            f"The setting {name} is for {' and '.join(kinds)} judges, not for {kind}: judges."
        )
    if kind in ADAPTERS:
        given = settings.model_dump(include=_ADAPTED | {"chat"}, exclude_defaults=True)
        judge = adapt(kind, load_object(target) if target else judge, target, **given)
    if isinstance(judge, Judge):
        return _as_asked(judge, settings)
    if kind == "column":
        return ColumnJudge(target, settings)
    rubric, scale = _rubric_and_scale(kind, settings, columns or {})
    if settings.reasoning is not None:
        rubric = replace(rubric, reasoning=settings.reasoning)
    if callable(judge):
        return FunctionJudge(
            judge,
            rubric,
            scale,
            version=settings.judge_version,
            score_field=settings.score_field,
            reader=settings.reader,
            concurrency=settings.concurrency,
        )
    if kind == "openai":
        from voirdire.judges.endpoint.judge import EndpointJudge

        assert scale is not None
        return EndpointJudge(target, rubric, scale, settings)

    from voirdire.judges.local.judge import LocalJudge
    from voirdire.judges.local.reward import reward_judge

    if kind == "reward" and rubric.has_roles:
        raise InputError("A reward model's rubric is one text, not a list of messages.")
    files = _shared_files(kind, target, settings)
    if kind == "reward":
        return reward_judge(files, rubric if settings.rubric else None, settings)
    assert scale is not None
    return LocalJudge(files, rubric, scale, settings)


def _imported(target: str) -> Any:
    found = adapt("python", load_object(target), target)
    if not callable(found) and not isinstance(found, Judge):
        raise InputError(f"python:{target} is neither a function nor a Judge.")
    return found


def _as_asked(judge: Judge, settings: JudgeSettings) -> Judge:
    """A ready judge under the rubric that was asked for. Its scale cannot change."""
    rubric, scale, is_pair = judge.rubric, settings.scale, compares_pairs(judge)
    if settings.rubric:
        rubric = load_rubric(settings.rubric, template=settings.template, like=rubric)
        scale = scale or rubric.scale
    # By name, because a scale on which lower is better has its scores negated.
    present = stated_scale(judge)
    stays = not scale or parse_scale(scale, pair=is_pair).name == (present and present.name)
    if not stays or (rubric and rubric.is_pair != is_pair):
        raise InputError(f"{judge.name} is already made, and gives another kind of verdict.")
    return (
        judge if not rubric or rubric.text == rubric_of(judge).text else judge.with_rubric(rubric)
    )


def generator_on_client(
    model: str | JudgeFunction, settings: JudgeSettings, client: Client
) -> Generator:
    """A model that writes, from the same specs and settings as a judge."""
    pool = WorkerPool(settings, _generator_backend, model, settings)
    described = pool.here.describe() if isinstance(pool.here, FunctionBackend) else None
    trust = _trust(model, described, settings)
    return Generator(pooled_backend(pool), client, settings, trust, model)


def _generator_backend(model: str | JudgeFunction, settings: JudgeSettings) -> GeneratorBackend:
    kind, target = split_spec(model)
    if kind == "python":
        function = model if callable(model) else _imported(target)
        return FunctionBackend(function, settings.judge_version, settings.concurrency)
    if kind == "openai":
        from voirdire.judges.endpoint.generator import EndpointBackend

        return EndpointBackend(target, settings)
    if kind != "hf":
        raise InputError(f"{model} scores text and cannot write it. Use hf:, openai: or python:.")
    from voirdire.judges.local.generator import LocalBackend

    return LocalBackend(_shared_files(kind, target, settings), settings)


def _shared_files(kind: str, name: str, settings: JudgeSettings) -> "ModelFiles":
    """One set of weights for all the judges and generators of a model, device and precision."""
    files = model_files(name, settings)
    return _judges_files.setdefault((kind, name, *files.describe().values()), files)


def model_files(name: str, settings: JudgeSettings) -> "ModelFiles":
    from voirdire.judges.local.models import ModelFiles

    return ModelFiles(
        name,
        device=settings.device,
        precision=settings.precision,
        load_in_4bit=settings.load_in_4bit,
    )


def _rubric_and_scale(
    kind: str, settings: JudgeSettings, columns: Mapping[str, str]
) -> tuple[Rubric, Scale | None]:
    """What the judge is asked, and what it may answer. A function may return any number."""
    if settings.rubric is None:
        # Small local models can tell yes from no long before they can use five points.
        scale = parse_scale(settings.scale or ("yes-no" if kind == "hf" else "1-5"))
        return quality_rubric(scale), None if kind == "python" and not settings.scale else scale
    rubric = load_rubric(settings.rubric, template=settings.template)
    rubric = rubric.settled(columns, scores_one=is_range(settings.scale or ""))
    name, follows_wording = settings.scale or rubric.scale, kind in ("hf", "openai")
    if name in (None, PREFERENCE.name) and follows_wording:
        such_as = "A,B, 1,2 or A=first,B=second,C=tie" if rubric.is_pair else "1-5 or yes-no"
        raise InputError(
            f"Say with --scale which answers the rubric {rubric.name} asks for, such as {such_as}. "
            "If it asks for other text before the verdict, give --reasoning too."
        )
    if name is None:
        return rubric, PREFERENCE if rubric.is_pair else None
    scale = parse_scale(name, pair=rubric.is_pair)
    if follows_wording and rubric.scale not in (None, scale.name):
        raise InputError(
            f"The built-in rubric {rubric.name} asks for {rubric.scale}, not {name}. "
            "Leave out --scale, or give a --rubric that asks for yours."
        )
    return rubric, scale
