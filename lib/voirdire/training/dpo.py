"""DPO through TRL and PEFT (Rafailov et al., 2023), on one machine."""

import gc
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import datasets
import peft
import torch
import transformers
from trl.trainer.dpo_config import DPOConfig
from trl.trainer.dpo_trainer import DPOTrainer

from voirdire.errors import InputError, MeasurementError
from voirdire.judges.factory import model_files
from voirdire.judges.local.generator import LocalBackend
from voirdire.judges.local.memory import if_it_fits
from voirdire.judges.local.models import quiet
from voirdire.judges.settings import JudgeSettings
from voirdire.training.frozen import States, decoder_layers, remember_lower_layers
from voirdire.training.kept import Weights
from voirdire.training.sequences import Sequences, log_probabilities, token_log_probabilities
from voirdire.training.trl import train_and_pack, trl_config

_ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
_FEED_FORWARD = ["gate_proj", "up_proj", "down_proj"]
_GPU_PAIRS_AT_ONCE = (4, 2, 1)


@dataclass(frozen=True)
class TrainingConfig:
    """`trained_layers` counts from the top, and None means every layer."""

    tuning: Literal["lora", "qlora", "all"] = "lora"
    trained_layers: int | None = None
    lora_rank: int = 16
    lora_modules: Literal["attention", "all"] = "attention"
    beta: float = 0.1
    learning_rate: float = 1e-4
    epochs: int = 1
    pairs_per_step: int = 32


class _PreparedTrainer(DPOTrainer):
    """Takes tokens and reference log-probabilities as given: every arm shares them."""

    def _prepare_dataset(self, dataset: Any, *args: Any, **options: Any) -> Any:
        return dataset

    def _precompute_ref_logps(self, dataset: Any, *args: Any, **options: Any) -> Any:
        return dataset

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **options: Any) -> Any:
        if self.args.use_cpu:
            model = _PlainHead(model)
        return super().compute_loss(model, inputs, *args, **options)


class _PlainHead:
    """Gives TRL its log-probabilities. Its own head is made for a GPU, and slow on a CPU."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def __call__(self, *, input_ids: Any, attention_mask: Any, labels: Any, **_: Any) -> Any:
        found = token_log_probabilities(self._model, input_ids, attention_mask, labels >= 0)
        unlogged = torch.zeros_like(found)
        return SimpleNamespace(
            log_probs=found, entropy=unlogged, mean_logits=unlogged, is_top1=unlogged.bool()
        )


class Backbone:
    """The starting model. Each task loads it afresh, so that no arm inherits from another."""

    def __init__(self, name: str, settings: JudgeSettings, config: TrainingConfig) -> None:
        self._name, self._settings, self._config = name, settings, config
        self.backend = LocalBackend(model_files(name, settings), settings)
        self._seen: States = {}
        if self.backend.files.config.is_encoder_decoder:
            raise InputError(f"A policy must be a decoder-only model, and {name} is not one.")

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Taken once, since a chat template may read the clock."""
        return self.backend.identity()

    def load(self, weights: Weights | None = None) -> Any:
        if weights is None:
            gc.collect()  # the last arm's model refers to itself, and would stay in memory
            return self.backend.files.load(transformers.AutoModelForCausalLM)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, quiet():
            for name, content in weights.items():
                Path(folder, name).write_bytes(content)
            if self._config.tuning == "all":
                files = model_files(folder, self._settings)
                return files.load(transformers.AutoModelForCausalLM)
            adapted = peft.PeftModel.from_pretrained(self.load(), folder)
        # Not merged: in 16 bits, most of a small update would be rounded away.
        return adapted.get_base_model().eval().requires_grad_(False)

    def read(self, weights: Weights | None, pairs: Sequence[Sequences]) -> list[Any]:
        """The log-probability of each side of each pair."""
        return log_probabilities(self._remembering(self.load(weights)), pairs)

    def _remembering(self, model: Any) -> Any:
        if self._config.trained_layers:
            remember_lower_layers(model, self._config.trained_layers, self._seen)
        return model

    def train(self, examples: list[dict[str, Any]], seed: int) -> tuple[Weights, list[float]]:
        """The trained weights, and the loss at each step. A step is split until it fits."""
        sizes = (1,) if self.backend.files.device == "cpu" else _GPU_PAIRS_AT_ONCE
        for at_once in (size for size in sizes if self._config.pairs_per_step % size == 0):
            if trained := if_it_fits(partial(self._train, examples, seed, at_once)):
                return trained
        raise MeasurementError(
            f"Training {self._name} ran out of memory on a single pair. Try tuning=qlora, a lower "
            "max_pair_tokens or a smaller model. Finished policies are kept."
        )

    def _train(self, examples: list[Any], seed: int, at_once: int) -> tuple[Weights, list[float]]:
        config, files = self._config, self.backend.files
        model = self._remembering(self.load())
        model.requires_grad_(config.tuning == "all")
        with trl_config(
            DPOConfig,
            files.device,
            fp16=files.precision == "fp16",
            activation_checkpointing=files.device != "cpu" and not config.trained_layers,
            precompute_ref_log_probs=True,
            pad_to_multiple_of=None,
            beta=config.beta,
            learning_rate=config.learning_rate,
            lr_scheduler_type="cosine",
            warmup_steps=0.03,
            num_train_epochs=config.epochs,
            per_device_train_batch_size=at_once,
            gradient_accumulation_steps=config.pairs_per_step // at_once,
            seed=seed,
            logging_steps=1,
            logging_nan_inf_filter=False,
        ) as arguments:
            trainer = _PreparedTrainer(
                model,
                args=arguments,
                train_dataset=datasets.Dataset.from_list(examples),
                processing_class=files.tokenizer,
                peft_config=None if config.tuning == "all" else self._lora(model),
            )
            weights = train_and_pack(trainer, with_tokenizer=config.tuning == "all")
        losses = [line["loss"] for line in trainer.state.log_history if "loss" in line]
        if not torch.tensor(losses).isfinite().all():
            raise MeasurementError("The loss overflowed. Lower learning_rate, or use fp32.")
        return weights, losses

    def _lora(self, model: Any) -> peft.LoraConfig:
        config, top = self._config, None
        if config.trained_layers:
            top = list(range(len(decoder_layers(model))))[-config.trained_layers :]
        names = {name.rpartition(".")[2] for name, _ in model.named_modules()}
        modules = _ATTENTION + (_FEED_FORWARD if config.lora_modules == "all" else [])
        return peft.LoraConfig(
            r=config.lora_rank,
            lora_alpha=2 * config.lora_rank,
            target_modules=modules if names >= set(modules) else None,  # else PEFT chooses
            layers_to_transform=top,
            task_type="CAUSAL_LM",
        )


class PolicyBackend(LocalBackend):
    """The backbone with one arm's weights. `mark` tells its texts from any other arm's."""

    def __init__(
        self,
        name: str,
        settings: JudgeSettings,
        config: TrainingConfig,
        weights: Weights | None,
        mark: str,
    ) -> None:
        self._backbone = Backbone(name, settings, config)
        super().__init__(self._backbone.backend.files, settings)
        self._weights, self._mark = weights, mark

    @property
    def model(self) -> Any:
        return self.files.held(lambda: self._backbone.load(self._weights))

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"policy": self._mark}
