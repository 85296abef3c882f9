"""Public files: from `VOIRDIRE_DATA`, else from a download that is pinned."""

import gzip
import hashlib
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
_PIN_FORMAT = 1


def local_copy(path: str) -> Path | None:
    folder = os.environ.get("VOIRDIRE_DATA")
    local = Path(folder).expanduser() / path if folder else None
    return local if local and local.exists() else None


def _unzipped(content: bytes) -> bytes:
    try:
        return gzip.decompress(content)
    except (OSError, EOFError):
        return content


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

    def read(self) -> Any:
        return json.loads(self.text())

    def lines(self) -> list[Any]:
        return [json.loads(line) for line in self.text().split("\n") if line.strip()]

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


def files_under(folder: str) -> list[PublicFile]:
    return [file for path, file in public_files().items() if path.startswith(f"{folder}/")]


@dataclass(frozen=True)
class HubRelease:
    """Files of a data set on the Hugging Face Hub.

    We know no hash for these, so the first download's revision and hash are kept and held to.
    """

    repository: str
    pattern: str
    revision: str | None = None

    def records(self) -> Iterator[dict[str, Any]]:
        import pyarrow.parquet

        folder = local_copy(self.repository) or self._download()
        paths = sorted(folder.glob(self.pattern))
        if not paths:
            raise InputError(f"The copy of {self.repository} has no file like {self.pattern}.")
        for path in paths:
            if path.suffix == ".parquet":
                for batch in pyarrow.parquet.ParquetFile(path).iter_batches(1000):
                    yield from batch.to_pylist()
            else:
                lines = _unzipped(path.read_bytes()).split(b"\n")
                yield from (json.loads(line) for line in lines if line.strip())

    def _download(self) -> Path:
        import huggingface_hub

        pin_file = cache_folder() / "data" / f"{digest([self.repository, self.pattern])[:16]}.json"
        pin = json.loads(pin_file.read_bytes()) if pin_file.is_file() else {}
        try:
            folder = Path(
                huggingface_hub.snapshot_download(
                    self.repository,
                    repo_type="dataset",
                    revision=pin.get("revision", self.revision),
                    allow_patterns=self.pattern,
                )
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"{self.repository} is not in VOIRDIRE_DATA and could not be downloaded "
                f"({first_line(error)}).\nSave its files {self.pattern} from the Hugging Face Hub "
                f"under DIR/{self.repository} and set VOIRDIRE_DATA=DIR."
            ) from error
        found = digest([_sha256(path) for path in sorted(folder.glob(self.pattern))])
        if pin.get("sha256", found) != found:
            raise InputError(
                f"{self.repository} differs from its first download. To accept it, delete "
                f"{pin_file}."
            )
        record = {"repository": self.repository, "revision": folder.name, "sha256": found}
        write_atomically(pin_file, json.dumps({"format": _PIN_FORMAT, **record}))
        return folder


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
