"""Colab's Drive, secrets and file dialogs. Nothing here runs anywhere else."""

import os
import sys
from importlib import import_module
from pathlib import Path

from voirdire._progress import say
from voirdire.judges._cache import MOUNTED_VARIABLE

_SECRETS = ("OPENAI_API_KEY", "HF_TOKEN")
_DRIVE = Path("/content/drive")


def on_colab() -> bool:
    return "google.colab" in sys.modules


def connect(*, drive: bool) -> None:
    """Take keys from Colab's secrets. With `drive`, runs and verdicts outlive the machine."""
    secrets = import_module("google.colab.userdata")
    for name in (name for name in _SECRETS if name not in os.environ):
        try:
            os.environ[name] = secrets.get(name)
        except (secrets.SecretNotFoundError, secrets.NotebookAccessError):
            continue
        except secrets.TimeoutException:
            say(f"Colab did not answer for the secret {name}: going on without it.")
    if drive:
        import_module("google.colab.drive").mount(str(_DRIVE))
        home = _DRIVE / "MyDrive" / "voirdire"
        home.mkdir(parents=True, exist_ok=True)
        os.environ["VOIRDIRE_CACHE"] = str(home / "cache")
        os.environ[MOUNTED_VARIABLE] = "1"
        os.chdir(home)


def upload() -> str | None:
    """The name of the file that the reader picks, or None if they pick none."""
    return next(iter(import_module("google.colab.files").upload()), None) if on_colab() else None


def download(path: Path) -> None:
    if on_colab():
        import_module("google.colab.files").download(str(path))
