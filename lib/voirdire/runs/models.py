"""Making a run's judges and generators, with one budget and one count between them."""

from collections.abc import Mapping
from typing import Any

from voirdire.judges import Judge
from voirdire.judges.client import Client
from voirdire.judges.factory import (
    SETTINGS_OF,
    generator_on_client,
    is_ready,
    judge_on_client,
    split_spec,
)
from voirdire.judges.generator import Generator
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.traits import direction, rubric_of, stated_scale
from voirdire.runs.run_parameters import Role, RunParameters, spec_of

TRAINED = "trained:"
# These say where and how models run, so they go to every model of a run that can use them.
_SHARED = {"device", "precision", "load_in_4bit", "batch_size", "use_cache", "judge_version"}
_SHARED |= {"base_url", "api_key_env", "concurrency", "timeout", "workers", "scheduler"}
_SHARED |= {"min_mass", "allow_truncation"}


class Models:
    """`objects` holds what a parameter cannot spell, such as a function."""

    def __init__(
        self, parameters: RunParameters, objects: Mapping[str, Any], run: str | None = None
    ) -> None:
        self._parameters, self._objects = parameters, objects
        self.client = Client(parameters.budget, run=run)
        self.described: dict[str, dict[str, Any]] = {}
        names = JudgeSettings.model_fields
        self._given = {name: self.object_of(getattr(parameters, name)) for name in names}

    def object_of(self, value: Any) -> Any:
        """The object that a `<label>` stands for. Any other value is itself."""
        return self._objects.get(value, value) if isinstance(value, str) else value

    def main_judge(self, **overrides: Any) -> Judge:
        spec = self._spec(self._parameters.judge)
        # A setting that only another model can use is not a mistake in the judge's.
        others = {name for role in self._parameters.roles() for name in _usable(self._spec(role))}
        unused = (_SHARED if isinstance(spec, Judge) else _SHARED & others) - _usable(spec)
        settings = {name: value for name, value in self._given.items() if name not in unused}
        return self._judge(spec, settings | overrides)

    def judge(self, role: Role, *, rewords: bool = False, **defaults: Any) -> Judge:
        """Its own settings beat `defaults`, as a ready judge's do unless the study `rewords`."""
        spec = self._spec(role)
        for_ready = {"rubric", "scale", "better"} if rewords else set()
        takes = for_ready if defaults and is_ready(spec) else _usable(spec)
        usable = {name: value for name, value in defaults.items() if name in takes}
        own = self._settings(role)
        if "rubric" in own:  # a direction goes with the question that it was stated for
            usable.pop("better", None)
        judge = self._judge(spec, usable | own)
        self.described[judge.name] = judge.describe()
        return judge

    def generator(self, role: Role) -> Generator:
        generator = generator_on_client(self._spec(role), self.settings_of(role), self.client)
        self.described[generator.name] = generator.backend.describe()
        return generator

    def settings_of(self, role: Role, **overrides: Any) -> JudgeSettings:
        return JudgeSettings.check(self._settings(role) | overrides)

    def _spec(self, role: Role) -> Any:
        return self.object_of(spec_of(role))

    def _settings(self, role: Role) -> dict[str, Any]:
        chosen = {} if isinstance(role, str) else dict(role)
        chosen = {name: value for name, value in chosen.items() if name in self._given}
        shared = {name: self._given[name] for name in _SHARED & _usable(self._spec(role))}
        if shared.get("precision") == "int8":  # few models have it, so each must ask
            del shared["precision"]
        if "base_url" in chosen:  # the run's key was named for another server
            shared.pop("api_key_env", None)
        return shared | chosen

    def _judge(self, spec: Any, settings: dict[str, Any]) -> Judge:
        checked = JudgeSettings.check(settings)
        if is_trained(spec):
            from voirdire.training.reward import trained_judge

            return trained_judge(spec.removeprefix(TRAINED), checked, self.client)
        return judge_on_client(spec, checked, self.client, self._parameters.columns)


def asked_as(judge: Judge) -> dict[str, Any]:
    """The settings that put another model the same question."""
    lower = {"better": "lower"} if direction(judge) < 0 else {}
    scale, rubric = stated_scale(judge), rubric_of(judge)
    asked = {"rubric": rubric.text, "scale": scale and scale.name} | lower
    if rubric.reasoning and rubric.name.startswith("published:"):
        return asked | {"rubric": rubric.name}  # --reasoning would also switch thinking on
    return asked | ({"reasoning": True} if rubric.reasoning else {})


def is_trained(spec: Any) -> bool:
    return isinstance(spec, str) and spec.startswith(TRAINED)


def is_scorer(spec: str) -> bool:
    """A reward model, which gives a number and follows no wording."""
    return spec.startswith(("reward:", TRAINED))


def _usable(spec: Any) -> set[str]:
    return SETTINGS_OF["reward" if is_trained(spec) else split_spec(spec)[0]]
