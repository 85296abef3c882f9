"""Training a study's arms, here or on workers, and keeping each one as it is finished."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from voirdire._errors import InputError
from voirdire._progress import Progress, say
from voirdire._storage import cache_folder, digest
from voirdire.data import Row, Rows
from voirdire.judges._cache import Store
from voirdire.judges._generator import Generator
from voirdire.judges._meter import Meter
from voirdire.judges._settings import JudgeSettings
from voirdire.judges._spread import require_alike, spread_writer
from voirdire.judges._workers import Spread
from voirdire.training._dpo import Backbone, PolicyWriter, Weights, pack
from voirdire.training._labels import Arm
from voirdire.training._recipe import Recipe
from voirdire.training._sequences import Sequences, encode_pair

# Raise when a change can move the weights, so that kept policies are trained again.
_METHOD_VERSION = 1
_RECORD, _RECORD_FORMAT = "voirdire.json", 1
_PAIRS_A_TASK = 200


class School:
    """One starting model and one recipe. Policies are kept in the cache's `policies` folder."""

    def __init__(self, name: str, settings: JudgeSettings, recipe: Recipe, meter: Meter) -> None:
        if recipe.tuning == "all":  # 16 bits would round most of each small step away
            settings = settings.model_copy(update={"precision": "fp32"})
        self.name, self._settings, self._meter = f"hf:{name}", settings, meter
        self._made_from = (name, settings, recipe)
        self._backbone = Spread(settings, Backbone, *self._made_from)
        self._recipe, self._store = recipe, Store(on_disk=settings.use_cache)
        self._scratch = None if settings.use_cache else tempfile.TemporaryDirectory()

    @cached_property
    def _model(self) -> dict[str, Any]:
        return dict(self._backbone.call(_identify))

    def describe(self) -> dict[str, Any]:
        facts = ("revision", "device", "precision", "quantization")
        return {name: self._model[name] for name in facts} | asdict(self._recipe)

    def _identity(self) -> dict[str, Any]:
        own = {"training": _METHOD_VERSION, "version": self._settings.judge_version}
        return self._model | asdict(self._recipe) | own

    def encode(self, pair: Row) -> Sequences:
        return encode_pair(self._backbone.here.writer, pair)

    def token_limit(self, asked: int) -> int:
        return min(asked, self._backbone.here.writer.files.token_limit(None))

    def _mark(self, arm: Arm, pairs: Rows) -> str:
        texts = [(p.context, p.responses, arm.labels[p.id]) for p in pairs if p.id in arm.labels]
        return digest([self._identity(), arm.seed, texts])[:16]

    def folder(self, arm: Arm, pairs: Rows) -> Path:
        root = Path(self._scratch.name) if self._scratch else cache_folder() / "policies"
        return root / self._mark(arm, pairs)

    def train(self, arms: Sequence[Arm], pairs: Rows) -> pd.DataFrame:
        """Each arm's `loss` at each `step`. A finished arm is not trained again."""
        self._ensure(arms, pairs)
        lines = []
        for arm in arms:
            folder = self.folder(arm, pairs)
            record = json.loads((folder / _RECORD).read_bytes())
            if record["format"] > _RECORD_FORMAT:
                raise InputError(f"{folder} is from a newer voirdire. Upgrade to use it.")
            lines += [
                arm.key | {"policy": folder.name, "step": step, "loss": loss}
                for step, loss in enumerate(record["losses"], start=1)
            ]
        return pd.DataFrame(lines)

    def _ensure(self, arms: Sequence[Arm], pairs: Rows) -> None:
        folders = {self.folder(arm, pairs): arm for arm in arms}
        waiting = [(folder, arm) for folder, arm in folders.items() if not folder.is_dir()]
        if not waiting:
            return
        say(f"Training {len(waiting)} of {len(folders)} policies.")
        used = [self.encode(p) for p in pairs if any(p.id in arm.labels for _, arm in waiting)]
        reference = self._read([("", None)], used)[0]
        jobs = [(self._model, _examples(used, reference, arm), arm.seed) for _, arm in waiting]
        for done, (index, (weights, losses)) in enumerate(self._backbone.map(_train, jobs), 1):
            folder, arm = waiting[index]
            _keep(folder, weights, {"format": _RECORD_FORMAT, "losses": losses})
            say(f"Trained {done} of {len(waiting)}: {arm.labeller}, seed {arm.seed}.")

    def _read(
        self, policies: Sequence[tuple[str, Path | None]], pairs: Sequence[Sequences]
    ) -> list[list[Any]]:
        """For each policy, both sides' log-probabilities in each pair. Each is computed once."""
        marks = [digest([self._model, pair.prompt, pair.first, pair.second]) for pair in pairs]
        progress = Progress(len(policies) * len(pairs), "log-probabilities", unit="pairs")
        found = []
        for policy, folder in policies:
            keys = [digest(["read", self._settings.judge_version, policy, own]) for own in marks]
            unread = [at for at, key in enumerate(keys) if self._store.get(key) is None]
            progress.advance(len(pairs) - len(unread))
            size = max(1, min(_PAIRS_A_TASK, -(-len(unread) // self._backbone.width)))
            chunks = [unread[at : at + size] for at in range(0, len(unread), size)]
            weights = pack(folder) if folder and chunks else None
            jobs = [(self._model, weights, [pairs[at] for at in chunk]) for chunk in chunks]
            for index, sums in self._backbone.map(_read, jobs):
                for at, own in zip(chunks[index], sums, strict=True):
                    self._store.put(keys[at], own)
                    progress.advance(was_call=True)
            found.append([self._store.get(key) for key in keys])
        return found

    def implicit_rewards(self, arms: Sequence[Arm], pairs: Rows, held_out: Rows) -> pd.DataFrame:
        """For each arm and held-out pair, the `margin` by which it prefers the first side.

        A policy's implicit reward is beta times its log-probability less the reference's.
        """
        self._ensure(arms, pairs)
        folders = [self.folder(arm, pairs) for arm in arms]
        policies = [("", None), *((folder.name, folder) for folder in folders)]
        reference, *read = self._read(policies, [self.encode(pair) for pair in held_out])
        lines = [
            arm.key | {"id": pair.id, "margin": self._recipe.beta * ((a - ref_a) - (b - ref_b))}
            for arm, sums in zip(arms, read, strict=True)
            for pair, (a, b), (ref_a, ref_b) in zip(held_out, sums, reference, strict=True)
        ]
        return pd.DataFrame(lines, columns=["labeller", "training_set", "seed", "id", "margin"])

    def generator(self, arm: Arm | None, pairs: Rows) -> Generator:
        """An arm's policy as a model that writes; for None, the untrained one."""
        weights, mark = None, ""
        if arm is not None:
            self._ensure([arm], pairs)
            weights, mark = pack(self.folder(arm, pairs)), self._mark(arm, pairs)
        settings = self._settings
        spread = Spread(settings, PolicyWriter, *self._made_from, weights, mark, slot="policy")
        version = settings.judge_version
        return Generator(
            spread_writer(spread), self._meter, on_disk=settings.use_cache, version=version
        )


def _examples(pairs: Sequence[Sequences], reference: Sequence[Any], arm: Arm) -> list[Any]:
    examples = []
    for pair, sums in zip(pairs, reference, strict=True):
        if pair.id in arm.labels:
            won, sides = 1 - arm.labels[pair.id], (pair.first, pair.second)
            examples.append(
                {
                    "prompt_ids": pair.prompt,
                    "chosen_ids": sides[won],
                    "rejected_ids": sides[1 - won],
                }
                | {"ref_chosen_logps": sums[won], "ref_rejected_logps": sums[1 - won]}
            )
    return examples


def _keep(folder: Path, weights: Weights, record: dict[str, Any]) -> None:
    """The folder appears whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(prefix=".saving-", dir=folder.parent))
    try:
        for name, content in (weights | {_RECORD: json.dumps(record).encode()}).items():
            (partial / Path(name).name).write_bytes(content)
        if not folder.is_dir():  # another run may have finished first
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _identify(backbone: Backbone) -> dict[str, Any]:
    return backbone.writer.identity()


def _train(backbone: Backbone, model: dict[str, Any], *args: Any) -> Any:
    require_alike(_identify(backbone), model)
    return backbone.train(*args)


def _read(backbone: Backbone, model: dict[str, Any], *args: Any) -> Any:
    require_alike(_identify(backbone), model)
    return backbone.read(*args)
