"""DPO through TRL and PEFT (Rafailov et al., 2023), on one machine."""

import gc
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os.path import commonprefix
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import datasets
import peft
import torch
from transformers.pytorch_utils import Conv1D
from trl.trainer.dpo_config import DPOConfig
from trl.trainer.dpo_trainer import DPOTrainer

from voirdire.data import Row
from voirdire.errors import InputError, MeasurementError
from voirdire.judges.factory import model_files
from voirdire.judges.generator import GenerationConfig
from voirdire.judges.local.generator import LocalBackend
from voirdire.judges.local.models import padded, quiet
from voirdire.judges.local.packing import if_it_fits
from voirdire.judges.settings import JudgeSettings
from voirdire.training.trainer import Weights, train_and_pack, trl_config

States = dict[tuple[int, ...], torch.Tensor]
_MOST_BYTES = 2 * 10**9  # of frozen layers' states; texts beyond these are read anew by each arm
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


@dataclass(frozen=True)
class Sequences:
    """One pair's tokens. Each answer ends with the token that ends a turn."""

    id: str
    prompt: list[int]
    first: list[int]
    second: list[int]

    @property
    def length(self) -> int:
        return len(self.prompt) + max(len(self.first), len(self.second))


def encode_pair(backend: LocalBackend, pair: Row) -> Sequences:
    """Prompt and answer are tokenized together, since a token may span the join.

    The answer begins with the first token that holds any of its text.
    """
    (first, start), (second, other_start) = (
        _encode_side(backend, pair.context, answer) for answer in pair.responses
    )
    start = min(start, other_start)
    return Sequences(pair.id, first[:start], first[start:], second[start:])


def _encode_side(backend: LocalBackend, prompt: str, answer: str) -> tuple[list[int], int]:
    files, is_chat = backend.files, backend.default_format() == "chat"
    prompt, answer = files.as_text(prompt), files.as_text(answer)
    if is_chat:
        opening, text = backend.chat(prompt), backend.chat(prompt, answer).rstrip()
    else:
        opening = GenerationConfig(prompt_format="plain").wrap(prompt)
        text = f"{opening} {answer}"
    tokens = files.tokenizer(
        text, add_special_tokens=not is_chat, return_offsets_mapping=True, verbose=False
    )
    ids, join = list(tokens["input_ids"]), len(commonprefix([opening, text]))
    ends = (end for _, end in tokens["offset_mapping"])
    start = next((place for place, end in enumerate(ends) if end > join), len(ids))
    if not is_chat and ids[-1] != files.tokenizer.eos_token_id:
        ids.append(files.tokenizer.eos_token_id)
    return ids, start


def token_log_probabilities(model: Any, ids: Any, mask: Any, answer_mask: Any) -> Any:
    """Shape (texts, tokens - 1): each answer token's log-probability, and 0 elsewhere.

    On a CPU the vocabulary is much of the cost, so only the answers' positions meet it.
    """
    wanted = answer_mask[:, 1:].bool()
    head = model.get_output_embeddings()
    with head.register_forward_pre_hook(lambda _, inputs: (inputs[0][:, :-1][wanted][None],)):
        logits = model(input_ids=ids, attention_mask=mask, use_cache=False).logits[0]
    found = logits.float().log_softmax(-1).gather(1, ids[:, 1:][wanted][:, None])[:, 0]
    return found.new_zeros(wanted.shape).masked_scatter(wanted, found)


def log_probabilities(model: Any, pairs: Sequence[Sequences]) -> list[tuple[float, float]]:
    """For each pair, the sum of log-probabilities over each answer's tokens."""
    found = []
    for pair in pairs:
        texts = [pair.prompt + pair.first, pair.prompt + pair.second]
        mask = padded([[1] * len(text) for text in texts], model.device)
        answers = mask.clone()
        answers[:, : len(pair.prompt)] = 0
        ids = padded(texts, model.device)
        with torch.no_grad():
            first, second = token_log_probabilities(model, ids, mask, answers).sum(1)
        found.append((float(first), float(second)))
    return found


def _decoder_layers(model: Any) -> Any:
    layers = getattr(model.get_decoder(), "layers", None)
    if layers is None:
        raise InputError("This model's layers cannot be trained apart: give trained_layers=null.")
    return layers


def _remember_lower_layers(model: Any, trained_layers: int, seen: States) -> None:
    """Make `model` keep in `seen` what its frozen layers give, and skip them for a known text.

    It suits whole texts that are padded on the right, where no token reads the padding.
    """
    frozen = _decoder_layers(model)[:-trained_layers]
    if getattr(model.config.get_text_config(), "num_kv_shared_layers", 0):
        return  # the top layers read the keys of lower ones, which must therefore run
    texts: list[tuple[int, ...]] = []

    def note_texts(_module: Any, args: Any, inputs: dict[str, Any]) -> None:
        lengths = inputs["attention_mask"].sum(1).tolist()
        rows = (args[0] if args else inputs["input_ids"]).tolist()
        texts[:] = [tuple(row[:length]) for row, length in zip(rows, lengths, strict=True)]

    def has_room(hidden: torch.Tensor) -> bool:
        is_plain = isinstance(hidden, torch.Tensor) and hidden.dim() == 3
        return is_plain and sum(map(len, seen)) * hidden[0, 0].nbytes < _MOST_BYTES

    def skipping(layer: Any) -> Any:
        ordinary = layer.forward

        def forward(hidden: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
            if not all(text in seen for text in texts):
                hidden = ordinary(hidden, *args, **options)
                if layer is frozen[-1] and has_room(hidden):
                    for text, states in zip(texts, hidden, strict=True):
                        seen.setdefault(text, states[: len(text)].detach().cpu().clone())
            elif layer is frozen[-1]:
                hidden = torch.zeros_like(hidden)
                for row, text in enumerate(texts):
                    hidden[row, : len(text)] = seen[text]
            return hidden

        return forward

    has_tower = model.config.get_text_config() is not model.config  # its decoder sees no ids
    reader = model.base_model if has_tower else model.get_decoder()
    reader.register_forward_pre_hook(note_texts, with_kwargs=True)
    for layer in frozen:
        layer.forward = skipping(layer)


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
            return self.backend.files.load(self.backend.files.language_model_class)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, quiet():
            for name, content in weights.items():
                Path(folder, name).write_bytes(content)
            if self._config.tuning == "all":
                files = model_files(folder, self._settings)
                return files.load(files.language_model_class)
            adapted = peft.PeftModel.from_pretrained(self.load(), folder)
        # Not merged: in 16 bits, most of a small update would be rounded away.
        return adapted.get_base_model().eval().requires_grad_(False)

    def read(self, weights: Weights | None, pairs: Sequence[Sequences]) -> list[Any]:
        """The log-probability of each side of each pair."""
        return log_probabilities(self._remembering(self.load(weights)), pairs)

    def _remembering(self, model: Any) -> Any:
        if self._config.trained_layers:
            _remember_lower_layers(model, self._config.trained_layers, self._seen)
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
        for part in model.modules():  # TRL stops dropout layers, but not a rate kept as a number
            rates = (name for name, value in vars(part).items() if isinstance(value, float))
            vars(part).update({name: 0.0 for name in rates if "drop" in name})
        with trl_config(
            DPOConfig,
            files.device,
            fp16=files.precision == "fp16",
            activation_checkpointing=files.device != "cpu" and not config.trained_layers,
            precompute_ref_log_probs=True,
            router_aux_loss_coef=0.0,  # DPO's loss alone, in a mixture of experts too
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
        """By path, since families name their layers otherwise and a vision tower has the same."""
        config, top = self._config, self._config.trained_layers
        trained = {*(_decoder_layers(model)[-top:] if top else model.get_decoder()).modules()}
        paths = [
            path
            for path, layer in model.named_modules()
            if isinstance(layer, torch.nn.Linear | Conv1D) and layer in trained
            if re.search(r"\.\d+\.", path)
            if config.lora_modules == "all" or re.search("attn|attention", path)
        ]
        if not paths:
            raise InputError(
                f"The trained layers of {self._name} have no attention. Give lora_modules=all."
            )
        return peft.LoraConfig(
            r=config.lora_rank,
            lora_alpha=2 * config.lora_rank,
            target_modules=paths,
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
