"""Running a TRL trainer on one device, and keeping what it trained in the cache."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
import transformers

from voirdire.errors import InputError
from voirdire.judges.client import Client
from voirdire.judges.local.models import quiet

# A saved model's files by name, so that it can travel between machines that share no disk.
Weights = dict[str, bytes]
_RECORD, _FORMAT = "voirdire.json", 1


@contextmanager
def trl_config(kind: Any, device: str, **settings: Any) -> Iterator[Any]:
    """A TRL configuration of that class, which trains on `device` alone while it is open."""
    gpu = torch.device(device) if device.startswith("cuda:") else None
    with (
        torch.cuda.device(gpu) if gpu else nullcontext(),  # the current GPU is put back afterwards
        tempfile.TemporaryDirectory() as scratch,
        quiet(),
    ):
        silent = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True}
        config = kind(
            scratch, use_cpu=device == "cpu", bf16=False, max_length=None, **silent, **settings
        )
        # transformers would take every visible GPU, from the first on, and has no setting for it.
        config._n_gpu = min(config.n_gpu, 1)
        if gpu:
            config._setup_devices = gpu
            torch.cuda.set_device(gpu)  # accelerate follows the current one
        yield config


def train_and_pack(trainer: Any, *, with_tokenizer: bool) -> Weights:
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    saved = Path(trainer.args.output_dir, "saved")
    trainer.model.save_pretrained(saved)
    if with_tokenizer:
        trainer.processing_class.save_pretrained(saved)
    return pack(saved)


def pack(folder: Path) -> Weights:
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def keep(folder: Path, weights: Weights, client: Client, **record: Any) -> None:
    """Store a model that this run trained. The folder appears whole or not at all."""
    client.keys_seen.add(str(folder))
    folder.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(prefix=".saving-", dir=folder.parent))
    try:
        files = weights | {_RECORD: json.dumps({"format": _FORMAT} | record).encode()}
        for name, content in files.items():
            (partial / Path(name).name).write_bytes(content)
        if not folder.is_dir():  # another run may have finished first
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def record_of(folder: Path, client: Client) -> dict[str, Any]:
    """A kept model's record. The time that an earlier run spent on it is counted, once."""
    path = folder / _RECORD
    record: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
    if record.get("format", _FORMAT) > _FORMAT:
        raise InputError(f"{folder} is from a newer voirdire. Upgrade to use it.")
    if str(folder) not in client.keys_seen:
        client.keys_seen.add(str(folder))
        client.cached_seconds += record.get("seconds", 0)
        client.untimed_calls += "seconds" not in record
    return record
