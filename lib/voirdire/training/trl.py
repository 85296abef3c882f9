"""What every TRL trainer here is told: one device, no files and no chatter."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
import transformers

from voirdire.judges.local.models import quiet
from voirdire.training.kept import Weights, pack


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
