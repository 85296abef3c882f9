"""Spreading work over Dask. Workers only compute: whoever asks keeps the results."""

import hashlib
import logging
import os
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, cached_property
from typing import Any, Generic, TypeVar

from voirdire.errors import InputError, MeasurementError, first_line
from voirdire.judges.settings import JudgeSettings

Held = TypeVar("Held")
_CONNECT_SECONDS = 15
_WORKER_SECONDS = 120
# On a worker: by slot, the mark of what was made there and the thing itself.
_held: dict[str, tuple[str, Any]] = {}
_open = ExitStack()


class WorkerPool(Generic[Held]):
    """`make(*args)`, here and once on each worker. With no workers, its methods run here.

    What shares a `slot` takes turns: a worker drops one before it makes the next.
    """

    def __init__(
        self, settings: JudgeSettings, make: Callable[..., Held], *args: Any, slot: str = ""
    ) -> None:
        self._settings, self._recipe, self._slot = settings, (make, args), slot
        self.has_workers = bool(settings.workers or settings.scheduler)
        # It arrives without its source, so only this side can say what it is.
        self.sends_a_function = any(map(callable, args))
        # The workers' device need not exist here.
        local = settings.model_copy(update={"device": "auto"}) if settings.scheduler else settings
        self.here = make(*(local if arg is settings else arg for arg in args))

    @cached_property
    def _client(self) -> Any:
        return _connect(self._settings.workers, self._settings.scheduler)

    @cached_property
    def _sent(self) -> Any:
        """As a task's result, so that the scheduler can make it again if its worker dies."""
        client = self._client
        import cloudpickle

        recipe = self._pickled = cloudpickle.dumps(self._recipe)
        self._slot = self._slot or hashlib.sha256(recipe).hexdigest()
        mark = uuid.uuid4().hex  # the same recipe may name a file that has changed since
        with warnings.catch_warnings(action="ignore"):  # Dask advises against large arguments
            return client.submit(_marked, mark, recipe, key=f"recipe-{mark}")

    def send_if_changed(self) -> None:
        """A function reads its globals live, but the workers have a copy of them."""
        if self.sends_a_function and "_sent" in vars(self):
            import cloudpickle

            if cloudpickle.dumps(self._recipe) != self._pickled:
                del self._sent

    @property
    def width(self) -> int:
        return max(1, len(self._client.nthreads())) if self.has_workers else 1

    def call(self, task: Callable[..., Any], *args: Any) -> Any:
        return next(self.map(task, [args]))[1]

    def map(self, task: Callable[..., Any], jobs: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Yield (index, `task(the thing, *job)`) as each job is finished, in any order."""
        if not self.has_workers:
            yield from enumerate(task(self.here, *job) for job in jobs)
            return
        sent = self._sent
        import distributed

        with warnings.catch_warnings(action="ignore"):
            futures = {
                self._client.submit(_work, sent, self._slot, task, _Job(job), pure=False): index
                for index, job in enumerate(jobs)
            }
        try:
            for future in distributed.as_completed(list(futures), loop=self._client.loop):
                yield futures.pop(future), future.result()
        except distributed.KilledWorker:
            raise MeasurementError(
                "One task killed several workers, perhaps for want of memory. Finished work is "
                "kept: run again to resume."
            ) from None
        except (distributed.client.FutureCancelledError, distributed.comm.core.CommClosedError):
            raise MeasurementError(
                "The scheduler went away. Finished work is kept: run again to resume."
            ) from None
        finally:
            if futures and self._client.status == "running":
                self._client.cancel(list(futures))


class _Job:
    """Dask would search a plain tuple for keys and tasks, and rebuild the dataclasses in it."""

    def __init__(self, args: Sequence[Any]) -> None:
        self.args = args


def _marked(mark: str, recipe: bytes) -> tuple[str, bytes]:
    return mark, recipe


def _work(sent: tuple[str, bytes], slot: str, task: Callable[..., Any], job: _Job) -> Any:
    import cloudpickle
    import distributed

    if distributed.get_worker().state.nthreads > 1:
        raise InputError("A model serves one task at a time: start each worker with --nthreads 1.")
    mark, recipe = sent
    if _held.get(slot, ("",))[0] != mark:
        _held.pop(slot, None)
        make, args = cloudpickle.loads(recipe)
        _held[slot] = (mark, make(*args))
    return task(_held[slot][1], *job.args)


@cache
def _connect(workers: int | None, scheduler: str | None) -> Any:
    try:
        import distributed
    except ImportError:
        raise InputError(
            "Workers need Dask, which is not installed. Run `pip install 'dask[distributed]'`, "
            "or leave out --workers and --scheduler."
        ) from None
    logging.getLogger("distributed").setLevel(logging.ERROR)
    closing = ExitStack()
    try:
        with warnings.catch_warnings(action="ignore"):
            target = scheduler or closing.enter_context(_local_cluster(workers or 1))
            client = closing.enter_context(
                distributed.Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
            client.wait_for_workers(workers or 1, timeout=_WORKER_SECONDS)
    except (OSError, ValueError) as error:
        closing.close()
        where = f"the scheduler {scheduler}" if scheduler else "this machine"
        raise InputError(f"Cannot reach workers at {where}: {first_line(error)}") from None
    # Not atexit, by which time the threads that Dask needs to shut down are refused.
    threading._register_atexit(disconnect)  # type: ignore[attr-defined]
    _open.push(closing)
    return client


def disconnect() -> None:
    """Close every client, and stop the workers that were started here."""
    _connect.cache_clear()
    _open.close()


def worker_environments(workers: int, gpus: Sequence[str], cores: int) -> list[dict[str, str]]:
    """One GPU for each worker if there are any, and an equal share of the cores."""
    if gpus and workers > len(gpus):
        raise InputError(f"Each worker takes a GPU, and there are {len(gpus)}: lower --workers.")
    threads = str(max(1, cores // workers))
    shared = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
    return [shared | ({"CUDA_VISIBLE_DEVICES": gpus[at]} if gpus else {}) for at in range(workers)]


def _gpus() -> list[str]:
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else map(str, range(torch.cuda.device_count()))
    return list(names)[: torch.cuda.device_count()]


def _local_cluster(workers: int) -> Any:
    import dask
    import distributed

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
    limits = {"nthreads": 1, "memory_limit": 0, "silence_logs": logging.ERROR}
    nannies = {
        at: {"cls": distributed.Nanny, "options": loopback | limits | {"env": environment}}
        for at, environment in enumerate(worker_environments(workers, _gpus(), os.cpu_count() or 1))
    }
    # Dask would otherwise have workers hand back memory after every tensor, which is slow.
    with dask.config.set({"distributed.nanny.pre-spawn-environ": {"PYTHONHASHSEED": 0}}):
        scheduler = {"cls": distributed.Scheduler, "options": loopback | {"port": 0}}
        return distributed.SpecCluster(nannies, scheduler, silence_logs=logging.ERROR)
