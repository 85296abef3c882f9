"""Public files: from `VOIRDIRE_DATA`, else from a download that is pinned."""

import csv
import gzip
import hashlib
import io
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from voirdire.errors import InputError, first_line
from voirdire.storage import cache_folder, digest, write_atomically

HOST = "https://raw.githubusercontent.com"


def local_copy(path: str) -> Path | None:
    folder = os.environ.get("VOIRDIRE_DATA")
    local = Path(folder).expanduser() / path if folder else None
    return local if local and local.exists() else None


def _unzipped(content: bytes) -> bytes:
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content


def _records(name: str, text: str) -> Iterator[Any]:
    """The records of a published file, whose name says how it is laid out."""
    lines = io.StringIO(text, newline="")
    if name.endswith((".csv", ".csv.gz", ".tsv")):
        yield from csv.DictReader(lines, delimiter="\t" if name.endswith(".tsv") else ",")
    elif name.endswith((".jsonl", ".jsonl.gz")):
        yield from (json.loads(line) for line in lines if line.strip())
    else:
        whole = json.load(lines)
        yield from whole if isinstance(whole, list) else [whole]


@dataclass(frozen=True)
class PublicFile:
    """A file at one commit on GitHub. Where its `sha256` is unknown, the commit alone pins it."""

    path: str
    url: str
    sha256: str | None = None

    def text(self) -> str:
        stored = (local_copy(self.path) or self._download()).read_bytes()
        content = _unzipped(stored)
        if self.sha256 not in (None, *(hashlib.sha256(f).hexdigest() for f in (stored, content))):
            raise InputError(
                f"{self.path} in VOIRDIRE_DATA is not the published file: its hash differs. "
                f"Replace it with {self.url}, or pass your own rows with --data FILE."
            )
        return content.decode()

    def records(self) -> Iterator[Any]:
        return _records(self.path, self.text())

    def _download(self) -> Path:
        import pooch

        pooch.get_logger().setLevel("WARNING")
        target = cache_folder() / "data" / self.path
        try:
            pooch.retrieve(self.url, self.sha256, target.name, target.parent)
        except (OSError, ValueError) as error:
            raise InputError(
                f"The data file {self.path} is not in VOIRDIRE_DATA and could not be downloaded.\n"
                f"Save {self.url} as DIR/{self.path} and set VOIRDIRE_DATA=DIR."
            ) from error
        return target


@cache
def public_files() -> dict[str, PublicFile]:
    listed = yaml.safe_load(Path(__file__).with_name("public.yml").read_text("utf-8"))
    return {
        path: PublicFile(path, f"{HOST}/{entry['source']}", entry.get("sha256"))
        for path, entry in listed.items()
    }


def records_under(start: str) -> Iterator[Any]:
    """The records of each listed file whose path starts so, in the order of the list."""
    for path, file in public_files().items():
        if path.startswith(start):
            yield from file.records()


def hub_records(repository: str, pattern: str, revision: str | None = None) -> Iterator[Any]:
    """The records of a data set's files on the Hugging Face Hub."""
    import pyarrow.parquet

    folder = local_copy(repository) or _snapshot(repository, pattern, revision)
    paths = sorted(folder.glob(pattern))
    if not paths:
        raise InputError(f"The copy of {repository} has no file like {pattern}.")
    for path in paths:
        if path.suffix == ".parquet":
            for batch in pyarrow.parquet.ParquetFile(path).iter_batches(1000):
                yield from batch.to_pylist()
        else:  # SHP's files hold JSON Lines too, though they are named .json
            yield from _records(".jsonl", _unzipped(path.read_bytes()).decode())


def _snapshot(repository: str, pattern: str, revision: str | None) -> Path:
    """Where no revision is known beforehand, the first download's is kept and held to."""
    import huggingface_hub

    pin = cache_folder() / "data" / f"{digest([repository, pattern])[:16]}.json"
    if pin.is_file():
        revision = json.loads(pin.read_bytes())["revision"]
    try:
        folder = Path(
            huggingface_hub.snapshot_download(
                repository, repo_type="dataset", revision=revision, allow_patterns=pattern
            )
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"{repository} is not in VOIRDIRE_DATA and could not be downloaded "
            f"({first_line(error)}).\nSave its files {pattern} from the Hugging Face Hub "
            f"under DIR/{repository} and set VOIRDIRE_DATA=DIR."
        ) from error
    record = {"format": 1, "repository": repository, "revision": folder.name}
    write_atomically(pin, json.dumps(record))
    return folder
