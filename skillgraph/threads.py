"""Share work that releases the interpreter's lock with the cores that are spare."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_SPARE = ThreadPoolExecutor(max(min(os.cpu_count() or 1, 8) - 1, 1), "skillgraph-spare")


def begin(work: Callable[[], T]) -> Callable[[], T]:
    """Offer `work` to another thread. The function returned gives its result, and does it if none has begun.

    So nothing waits in a queue, not even in a forked process, where the other threads are gone.
    """
    future = _SPARE.submit(work)
    return lambda: work() if future.cancel() else future.result()


def share(works: Sequence[Callable[[], T]]) -> list[T]:
    """The results, in order. Other threads work from the end of the list, and the caller from its start."""
    later = [begin(work) for work in works[:0:-1]]
    return [finish() for finish in [*works[:1], *reversed(later)]]
