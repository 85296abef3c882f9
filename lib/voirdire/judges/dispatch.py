"""Making many calls at once, for endpoints and async functions."""

import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import TypeVar

Result = TypeVar("Result")


def dispatch(
    call: Callable[[int], Result],
    count: int,
    *,
    may_start: Callable[[int], bool],
    stop: threading.Event,
) -> Iterator[tuple[int, Result]]:
    """Yield (index, `call(index)`) as each is finished, in any order.

    `may_start` is given the number of calls in flight. Once `stop` is set or a call raises, no
    more start, but those in flight are still yielded, since they are paid for.
    """
    finished: SimpleQueue[tuple[int, Result] | BaseException] = SimpleQueue()

    def work(index: int) -> None:
        try:
            finished.put((index, call(index)))
        except BaseException as error:
            stop.set()
            finished.put(error)

    sent = received = 0
    fatal = None
    try:
        while True:
            while sent < count and may_start(sent - received) and not stop.is_set():
                # Not a pool: Ctrl-C would wait for a pool's threads until they time out.
                threading.Thread(target=work, args=(sent,), daemon=True).start()
                sent += 1
            if received == sent:
                break
            outcome = finished.get()
            received += 1
            if isinstance(outcome, BaseException):
                fatal = fatal or outcome
            else:
                yield outcome
    finally:
        stop.set()
    if fatal:
        raise fatal
