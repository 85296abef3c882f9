"""What a reader needs to know to repeat a run: software and hardware."""

import os
import platform
import sys
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

_PACKAGES = (
    "voirdire", "torch", "transformers", "bitsandbytes", "trl", "peft", "openai", "numpy", "scipy",
)  # fmt: skip


def environment() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    versions |= {name: _version(name) for name in _PACKAGES if name in sys.modules}
    return {"date": f"{datetime.now(UTC):%Y-%m-%d}", "hardware": hardware(), "versions": versions}


@cache
def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"


def hardware() -> str:
    cpu, cpuinfo = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.is_file() else ():
        if line.startswith("model name"):
            cpu = line.partition(":")[2].strip()
    torch = sys.modules.get("torch")
    gpu = f", {torch.cuda.get_device_name()}" if torch and torch.cuda.is_initialized() else ""
    return f"{os.cpu_count()} cores of {cpu}{gpu}"
