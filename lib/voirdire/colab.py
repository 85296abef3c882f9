"""Colab's packages, secrets, Drive and file dialogs.

A notebook installs voirdire alone and then calls `set_up`, so this imports only Python's library.
"""

import importlib
import os
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from voirdire.errors import InputError

__all__ = ["download", "set_up", "upload"]

_SECRETS = ("OPENAI_API_KEY", "HF_TOKEN")
_DRIVE = Path("/content/drive")
# Colab starts with pyarrow loaded. TRL asks for a later one, and trains as well with Colab's.
_WITHOUT_REQUIREMENTS = "trl"
_LEFT_OUT = "jupyter-book"  # it would replace Colab's Sphinx, and only `voirdire book` needs it
# Loaded at the start too, and too old for the Hub's client. It can simply be imported again.
_IMPORTED_AGAIN = "idna"
_replaced_while_loaded: set[str] = set()


def set_up(*, drive: bool = False) -> None:
    """Install what voirdire needs beside Colab's packages, and take keys from Colab's secrets.

    With `drive`, runs and the cache are kept on Google Drive and outlive the machine.
    """
    _install_requirements()
    secrets = importlib.import_module("google.colab.userdata")
    for name in (name for name in _SECRETS if name not in os.environ):
        try:
            os.environ[name] = secrets.get(name)
        except (secrets.SecretNotFoundError, secrets.NotebookAccessError):
            continue
        except secrets.TimeoutException:
            print(f"Colab did not answer for the secret {name}: going on without it.")
    if drive:
        importlib.import_module("google.colab.drive").mount(str(_DRIVE))
        home = _DRIVE / "MyDrive" / "voirdire"
        home.mkdir(parents=True, exist_ok=True)
        os.environ.update(VOIRDIRE_CACHE=str(home / "cache"), VOIRDIRE_CACHE_IS_MOUNTED="1")
        os.chdir(home)


def _install_requirements() -> None:
    """Keep torch and every loaded package as it is. Where that cannot be, ask for a restart."""
    lines = (line.partition("; extra == ") for line in metadata.requires("voirdire") or ())
    wanted = [line for line, _, extra in lines if extra.strip("'\"") in ("", "4bit")]
    alone = [line for line in wanted if line.startswith(_WITHOUT_REQUIREMENTS)]
    others = [line for line in wanted if line not in alone and not line.startswith(_LEFT_OUT)]
    owners = metadata.packages_distributions()
    modules = owners.keys() & sys.modules.keys() - {_IMPORTED_AGAIN}
    loaded = {name: metadata.version(name) for module in modules for name in owners[module]}
    torch = {"torch": metadata.version("torch")}
    print("Installing what voirdire needs.")
    failure = _pip(others, kept=loaded | torch) and _pip(others, kept=torch)
    failure = failure or _pip(["--no-deps", *alone], kept={})
    importlib.invalidate_caches()
    for module in [module for module in sys.modules if module.split(".")[0] == _IMPORTED_AGAIN]:
        del sys.modules[module]
    _replaced_while_loaded.update(name for name in loaded if metadata.version(name) != loaded[name])
    if failure:
        raise InputError(f"pip could not install what voirdire needs:\n{failure}")
    if _replaced_while_loaded:
        raise InputError(
            "These packages were in use and had to be replaced: "
            f"{', '.join(sorted(_replaced_while_loaded))}. Choose Runtime → Restart session, and "
            "run this cell again."
        )


def _pip(arguments: list[str], kept: dict[str, str]) -> str:
    """What pip said if the install failed, else nothing. `kept` are versions that must stay."""
    with tempfile.TemporaryDirectory() as folder:
        pins = Path(folder, "kept.txt")
        pins.write_text("".join(f"{name}=={version}\n" for name, version in kept.items()))
        command = [sys.executable, "-m", "pip", "install", "--constraint", str(pins), *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
    return "" if done.returncode == 0 else (done.stderr[-1500:] or "It gave no reason.")


def upload() -> str | None:
    """The name of the file that the reader picks. None if they pick none, or outside Colab."""
    colab = sys.modules.get("google.colab")
    return next(iter(colab.files.upload()), None) if colab else None


def download(path: str | Path) -> None:
    """Send a file to the reader's browser. Outside Colab it is on their disk already."""
    if colab := sys.modules.get("google.colab"):
        colab.files.download(str(path))
