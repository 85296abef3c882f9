"""Small reward and cost models, trained with TRL when first needed and then kept."""

import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers

from voirdire.data import Row, Rows, load_rows
from voirdire.data.pairs import chosen_and_rejected, split_pairs, words_in
from voirdire.errors import InputError, MeasurementError, suggestion
from voirdire.judges import Judge
from voirdire.judges.client import Client
from voirdire.judges.factory import judge_on_client
from voirdire.judges.local.models import ModelFiles, padded
from voirdire.judges.local.packing import if_it_fits
from voirdire.judges.local.reward import RewardJudge
from voirdire.judges.settings import JudgeSettings
from voirdire.progress import say
from voirdire.storage import cache_folder, digest
from voirdire.training.trainer import Weights, keep, record_of, train_and_pack, trl_config

# Raise when a change here can move the weights, so that kept models are trained again.
_METHOD_VERSION = 1
_HEAD_SHRINK = 0.1


@dataclass(frozen=True)
class RewardModelConfig:
    """A cost model learns to score the rejected response higher.

    Only pairs of at most `max_words` are used: they are quick, and like the answers to be scored.
    """

    sets: tuple[str, ...]
    is_cost: bool = False
    base: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    max_words: int = 130
    max_tokens: int = 192
    training_pairs: int = 1400
    held_out_pairs: int = 400
    learning_rate: float = 1e-4
    epochs: int = 1
    batch_size: int = 16
    seed: int = 0


CONFIGS = {
    "reward": RewardModelConfig(
        ("hh-helpful", "pandalm", "autoj", "ultrafeedback", "arena", "webgpt")
    ),
    "cost": RewardModelConfig(
        ("saferlhf", "hh-harmless"), is_cost=True, max_words=100, training_pairs=1200
    ),
}


def find_config(name: str) -> RewardModelConfig:
    if name not in CONFIGS:
        raise InputError(
            f"There is no trained:{name}.{suggestion(name, CONFIGS)} "
            f"Write {' or '.join(f'trained:{known}' for known in CONFIGS)}."
        )
    return CONFIGS[name]


def divide_pairs(config: RewardModelConfig) -> tuple[Rows, Rows]:
    """The training pairs, and the held-out ones, which share no prompt with them."""
    pairs = (pair for name in config.sets for pair in load_rows(name, seed=config.seed))
    short = Rows(pair for pair in pairs if words_in(pair) <= config.max_words)
    sizes = (config.held_out_pairs, config.training_pairs)
    held_out, training = split_pairs(short, sizes, seed=config.seed)
    return training, held_out


def trained_judge(name: str, settings: JudgeSettings, client: Client) -> Judge:
    """A cost model's score is negated, as any judge's higher score is the better one."""
    config = find_config(name)
    if settings.rubric is not None:
        raise InputError(f"trained:{name} reads a question and its answer as they are: no rubric.")
    better = "lower" if config.is_cost else "higher"
    folder = trained_folder(config, settings, client)
    # Never on workers: the folder is in this machine's cache.
    local = settings.model_copy(update={"better": better, "workers": None, "scheduler": None})
    judge = judge_on_client(f"reward:{folder}", local, client)
    judge.name = f"trained:{name}"  # not the folder, which would put a local path on the page
    return judge


def trained_folder(config: RewardModelConfig, settings: JudgeSettings, client: Client) -> Path:
    """The folder of the config's model. It is trained now unless the cache holds it."""
    files = ModelFiles(config.base, device=settings.device, precision="fp32", load_in_4bit=False)
    training, _ = divide_pairs(config)
    mark = digest([asdict(config), files.revision, training.digest, _METHOD_VERSION])
    folder = cache_folder() / "models" / mark[:16]
    if not folder.is_dir():
        kind = "cost" if config.is_cost else "reward"
        say(f"Training a {kind} model on {len(training):,} pairs. It is kept for later runs.")
        started = time.monotonic()
        if (weights := if_it_fits(lambda: _train(files, config, training))) is None:
            raise MeasurementError(f"Training {config.base} ran out of memory. Try --device cpu.")
        keep(folder, weights, client, seconds=time.monotonic() - started)
    record_of(folder, client)
    return folder


def encode_pairs(files: ModelFiles, config: RewardModelConfig, pairs: Rows) -> list[dict[str, Any]]:
    """The very tokens that the judge will read. A pair that is too long is left out, never cut."""
    reader = RewardJudge(files, None, JudgeSettings.check({}))
    examples = []
    for pair in pairs:
        chosen, rejected = chosen_and_rejected(pair)
        texts = (rejected, chosen) if config.is_cost else (chosen, rejected)
        single = Row(id=pair.id, context=pair.context)
        high, low = (reader.encode_whole(replace(single, response=text)) for text in texts)
        if (length := max(len(high.ids), len(low.ids))) <= config.max_tokens:
            examples.append(
                {"chosen_ids": high.ids, "rejected_ids": low.ids, "length": length}
                | {"chosen_types": high.type_ids, "rejected_types": low.type_ids}
            )
    if len(examples) < len(pairs):
        say(f"{len(pairs) - len(examples):,} pairs are over {config.max_tokens} tokens: left out.")
    if not examples:
        raise InputError(f"No training pair fits in {config.max_tokens} tokens.")
    return examples


def _train(files: ModelFiles, config: RewardModelConfig, pairs: Rows) -> Weights:
    # Here, because they take seconds to load and a kept model does not need them.
    import datasets
    from trl.trainer.reward_config import RewardConfig
    from trl.trainer.reward_trainer import DataCollatorForPreference, RewardTrainer

    model = files.load(transformers.AutoModelForSequenceClassification).requires_grad_(True)
    model.get_input_embeddings().requires_grad_(False)  # half of a small model, and barely seen
    with torch.no_grad():  # a relevance head is sure of itself, and would swamp the first steps
        head = [part for part in model.modules() if isinstance(part, torch.nn.Linear)][-1]
        head.weight *= _HEAD_SHRINK
    pad = DataCollatorForPreference(pad_token_id=files.tokenizer.pad_token_id)

    def collate(examples: list[dict[str, Any]]) -> dict[str, Any]:
        batch: dict[str, Any] = pad(examples)
        if examples[0]["chosen_types"]:  # TRL would drop what tells the prompt from the response
            types = [row[side] for side in ("chosen_types", "rejected_types") for row in examples]
            batch["token_type_ids"] = padded(types, "cpu")
        return batch

    with trl_config(
        RewardConfig,
        files.device,
        activation_checkpointing=False,
        remove_unused_columns=False,
        train_sampling_strategy="group_by_length",
        per_device_train_batch_size=config.batch_size,
        learning_rate=config.learning_rate,
        warmup_steps=0.1,
        num_train_epochs=config.epochs,
        seed=config.seed,
        logging_strategy="no",
    ) as arguments:
        examples = datasets.Dataset.from_list(encode_pairs(files, config, pairs))
        trainer = RewardTrainer(
            model, arguments, collate, examples, processing_class=files.tokenizer
        )
        return train_and_pack(trainer, with_tokenizer=True)
