"""Training a study's arms, here or on workers, and keeping each one as it is finished."""

import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd

from voirdire.data import Row, Rows
from voirdire.judges.client import Client, Trust
from voirdire.judges.generator import Generation, GenerationConfig, Generator
from voirdire.judges.remote import pooled_backend, require_alike
from voirdire.judges.settings import JudgeSettings
from voirdire.judges.store import Store
from voirdire.judges.workers import WorkerPool
from voirdire.progress import Progress, say
from voirdire.storage import cache_folder, digest
from voirdire.training.dpo import Backbone, PolicyBackend, Sequences, TrainingConfig, encode_pair
from voirdire.training.labels import Arm
from voirdire.training.trainer import keep, pack, record_of

# Raise when a change can move the weights, so that kept policies are trained again.
_METHOD_VERSION = 1
_PAIRS_A_TASK = 200


class PolicyTrainer:
    """Trains policies from one starting model. They are kept in the cache's `policies` folder."""

    def __init__(
        self, name: str, settings: JudgeSettings, config: TrainingConfig, client: Client
    ) -> None:
        if config.tuning == "all":  # 16 bits would round most of each small step away
            settings = settings.model_copy(update={"precision": "fp32"})
        self.name, self._settings, self._client = f"hf:{name}", settings, client
        self._made_from = (name, settings, config)
        self._backbone = WorkerPool(settings, Backbone, *self._made_from)
        self._config, self._store = config, Store(on_disk=settings.use_cache)
        self._scratch = None if settings.use_cache else tempfile.TemporaryDirectory()

    @cached_property
    def _model(self) -> dict[str, Any]:
        return dict(self._backbone.call(attrgetter("identity")))

    def describe(self) -> dict[str, Any]:
        facts = ("revision", "device", "precision", "quantization")
        return {name: self._model[name] for name in facts} | asdict(self._config)

    def cache_identity(self) -> dict[str, Any]:
        method = {"training": _METHOD_VERSION, "version": self._settings.judge_version}
        return self._model | asdict(self._config) | method

    def encode(self, pair: Row) -> Sequences:
        return encode_pair(self._backbone.here.backend, pair)

    def token_limit(self, asked: int) -> int:
        return min(asked, self._backbone.here.backend.files.token_limit(None))

    def _mark(self, arm: Arm, pairs: Rows) -> str:
        texts = [(p.context, p.responses, arm.labels[p.id]) for p in pairs if p.id in arm.labels]
        return digest([self.cache_identity(), arm.seed, texts])[:16]

    def folder(self, arm: Arm, pairs: Rows) -> Path:
        root = Path(self._scratch.name) if self._scratch else cache_folder() / "policies"
        return root / self._mark(arm, pairs)

    def train(self, arms: Sequence[Arm], pairs: Rows) -> pd.DataFrame:
        """Each arm's `loss` at each `step`. A finished arm is not trained again."""
        self._ensure(arms, pairs)
        lines = []
        for arm in arms:
            folder = self.folder(arm, pairs)
            record = record_of(folder, self._client)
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
        reference = self._read([None], used)[0]
        jobs = [(self._model, _examples(used, reference, arm), arm.seed) for _, arm in waiting]
        for done, (index, (weights, record)) in enumerate(self._backbone.map(_train, jobs), 1):
            folder, arm = waiting[index]
            keep(folder, weights, self._client, **record)
            say(f"Trained {done} of {len(waiting)}: {arm.labeller}, seed {arm.seed}.")

    def _read(self, policies: Sequence[Path | None], pairs: Sequence[Sequences]) -> list[list[Any]]:
        """Both sides' log-probabilities in each pair, computed once. None is the reference."""
        marks = [digest([self._model, pair.prompt, pair.first, pair.second]) for pair in pairs]
        progress = Progress(len(policies) * len(pairs), "log-probabilities", unit="pairs")
        found = []
        for folder in policies:
            policy = folder.name if folder else ""
            keys = [digest(["read", self._settings.judge_version, policy, mark]) for mark in marks]
            unread = [at for at, key in enumerate(keys) if self._store.get(key) is None]
            progress.skip(len(pairs) - len(unread))
            size = max(1, min(_PAIRS_A_TASK, math.ceil(len(unread) / self._backbone.width)))
            chunks = [unread[at : at + size] for at in range(0, len(unread), size)]
            weights = pack(folder) if folder and chunks else None
            jobs = [(self._model, weights, [pairs[at] for at in chunk]) for chunk in chunks]
            for index, sums in self._backbone.map(_read, jobs):
                for at, both in zip(chunks[index], sums, strict=True):
                    self._store.put(keys[at], both)
                    progress.advance()
            found.append([self._store.get(key) for key in keys])
        return found

    def implicit_rewards(self, arms: Sequence[Arm], pairs: Rows, held_out: Rows) -> pd.DataFrame:
        """For each arm and held-out pair, the `margin` by which it prefers the first side.

        A policy's implicit reward is beta times its log-probability less the reference's.
        """
        self._ensure(arms, pairs)
        folders = [self.folder(arm, pairs) for arm in arms]
        reference, *read = self._read([None, *folders], [self.encode(pair) for pair in held_out])
        lines = [
            arm.key | {"id": pair.id, "margin": self._config.beta * ((a - ref_a) - (b - ref_b))}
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
        pool = WorkerPool(settings, PolicyBackend, *self._made_from, weights, mark, slot="policy")
        return Generator(pooled_backend(pool), self._client, settings, Trust.KNOWN, self.name)


@dataclass(frozen=True)
class Policies:
    """The `arms` of a study, each trained on its labels for `pairs` when it is first used.

    With `untrained`, the starting model answers beside them.
    """

    trainer: PolicyTrainer
    arms: Sequence[Arm]
    pairs: Rows
    untrained: bool = True

    def one_by_one(self) -> dict[str, "Policies"]:
        """The untrained model and each arm alone, by a name that suits a stage."""
        alone = {"untrained": replace(self, arms=[])}
        for arm in self.arms:
            name = "-".join(map(str, arm.key.values()))
            alone[name] = replace(self, arms=[arm], untrained=False)
        return alone

    def only(self, *labellers: str, **key: Any) -> "Policies":
        """Those of these labellers, and of a `training_set` or `seed` if one is given."""
        arms = (a for a in self.arms if a.labeller in labellers and key.items() <= a.key.items())
        return replace(self, arms=list(arms))

    def train(self) -> pd.DataFrame:
        """Each arm's `loss` at each `step`."""
        return self.trainer.train(self.arms, self.pairs)

    def implicit_rewards(self, held_out: Rows) -> pd.DataFrame:
        """For each arm and held-out pair, the `margin` by which it prefers the first side."""
        return self.trainer.implicit_rewards(self.arms, self.pairs, held_out)

    def write(
        self, arm: Arm | None, asked: Sequence[tuple[str, int]], config: GenerationConfig
    ) -> list[Generation]:
        """An arm's answer to each prompt and draw; for None, the untrained model's."""
        config = replace(config, seed=arm.sampling_seed if arm else 0)
        return self.trainer.generator(arm, self.pairs).write_draws(asked, config)


def _examples(pairs: Sequence[Sequences], reference: Sequence[Any], arm: Arm) -> list[Any]:
    examples = []
    for pair, sums in zip(pairs, reference, strict=True):
        if pair.id in arm.labels:
            won, sides = 1 - arm.labels[pair.id], (pair.first, pair.second)
            tokens = {"chosen_ids": sides[won], "rejected_ids": sides[1 - won]}
            logps = {"ref_chosen_logps": sums[won], "ref_rejected_logps": sums[1 - won]}
            examples.append({"prompt_ids": pair.prompt} | tokens | logps)
    return examples


def _train(backbone: Backbone, model: dict[str, Any], *args: Any) -> Any:
    require_alike(backbone.identity, model)
    started = time.monotonic()
    weights, losses = backbone.train(*args)
    return weights, {"losses": losses, "seconds": time.monotonic() - started}


def _read(backbone: Backbone, model: dict[str, Any], *args: Any) -> Any:
    require_alike(backbone.identity, model)
    return backbone.read(*args)
