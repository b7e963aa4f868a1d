"""Working ahead of a consumer, by a bounded amount."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetch(pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], depth: int) -> Iterator[Result]:
    """`map(work, items)`, with up to `depth` results under way in `pool`. `items` may be endless."""
    remaining = iter(items)
    pending = deque(pool.submit(work, item) for item in islice(remaining, depth))
    while pending:
        result = pending.popleft().result()
        pending.extend(pool.submit(work, item) for item in islice(remaining, 1))
        yield result


@contextmanager
def one_thread_each(workers: int) -> Iterator[Executor]:
    """Workers whose results round alike however many there are."""
    threads = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)
