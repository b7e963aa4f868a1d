"""Running two independent pieces of a step at once, each on half of a CPU's threads.

A small model's operations are too short to divide among threads, and all but one thread waits while Python runs.
Which lane takes a piece never changes its result, so a run still resumes exactly.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from typing import TypeVar

import torch

Result = TypeVar("Result")


class Lanes:
    """One lane: everything runs in turn, on the calling thread."""

    count = 1

    def run(self, action: Callable[[], Result]) -> Result:
        """The other two methods may only be called inside `action`."""
        return action()

    def ahead(self, action: Callable[[], Result]) -> Callable[[], Result]:
        """Starts `action`, which must draw no random numbers. The function that is returned waits for its result."""
        result = action()
        return lambda: result

    def share(self, actions: Sequence[Callable[[], Result]]) -> list[Result]:
        """Each action's result. They must not depend on each other, nor draw random numbers. Give the longest first."""
        return [action() for action in actions]


ONE_LANE = Lanes()
_CURRENT = ContextVar[Lanes]("lanes", default=ONE_LANE)


def current_lanes() -> Lanes:
    """Those that run the calling thread's work."""
    return _CURRENT.get()


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # a thread's first call would replace its count by the process's
    torch.set_num_threads(count)


class TwoLanes(Lanes):
    """Both are threads of their own, so that the caller keeps its count of threads for all but the step."""

    count = 2

    def __init__(self) -> None:
        self.threads = torch.get_num_threads()
        self._first, self._second = ThreadPoolExecutor(1, "lane"), ThreadPoolExecutor(1, "lane")
        for lane in (self._first, self._second):
            lane.submit(_use_threads, self.threads // 2).result()  # equal, as a sum's rounding follows the count
        torch.set_num_threads(self.threads)  # which threads that start later take

    def run(self, action: Callable[[], Result]) -> Result:
        context = copy_context()
        context.run(_CURRENT.set, self)
        try:
            return self._first.submit(context.run, action).result()
        except BaseException:
            for lane in (self._first, self._second):  # nothing may still be changing the model
                lane.submit(int).result()
            raise

    def ahead(self, action: Callable[[], Result]) -> Callable[[], Result]:
        return self._second.submit(copy_context().run, action).result

    def share(self, actions: Sequence[Callable[[], Result]]) -> list[Result]:
        waiting, results = deque(enumerate(actions)), dict[int, Result]()

        def take() -> tuple[int, Callable[[], Result]] | None:
            with suppress(IndexError):
                return waiting.popleft()
            return None

        def work() -> None:
            for place, action in iter(take, None):
                results[place] = action()

        # An action may share out work of its own, which the second lane joins if it is free in time.
        helper = self._second.submit(copy_context().run, work)
        work()
        if not helper.cancel():
            helper.result()
        return [results[place] for place in range(len(actions))]
