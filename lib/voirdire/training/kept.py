"""Trained models in the cache, each in a folder with a record of its training."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from voirdire.errors import InputError
from voirdire.judges.client import Client

# A saved model's files by name, so that it can travel between machines that share no disk.
Weights = dict[str, bytes]
_RECORD, _FORMAT = "voirdire.json", 1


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
