"""Running out of memory: try with less, or say what would fit."""

import gc
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

from voirdire.errors import out_of_memory, too_large
from voirdire.progress import say

Item = TypeVar("Item")
Output = TypeVar("Output")


def if_it_fits(work: Callable[[], Output]) -> Output | None:
    """What `work` returns, or None if memory ran out. What it had taken is then free again."""
    try:
        return work()
    except RuntimeError as error:
        if not out_of_memory(type(error).__name__, str(error)):
            raise
    gc.collect()  # only here, after the error has let go of its tensors
    torch.cuda.empty_cache()
    return None


def halved(size: int, unit: str) -> int:
    if size <= 1:
        raise too_large("one prompt")
    say(f"Out of memory: going on with {size // 2:,} {unit} at a time.")
    return size // 2


class Batches:
    """Works through items in batches. A batch that does not fit is halved, and stays so."""

    def __init__(self, size: int) -> None:
        self.size = size

    def run(
        self, work: Callable[[list[Item]], Sequence[Output]], items: Sequence[Item]
    ) -> Iterator[tuple[Item, Output]]:
        done = 0
        while batch := list(items[done : done + self.size]):
            outputs = if_it_fits(lambda: work(batch))
            if outputs is None:
                self.size = halved(len(batch), "prompts")
            else:
                done += len(batch)
                yield from zip(batch, outputs, strict=True)
