"""Replaying a step's work as CUDA graphs: one for each shape, all in one memory pool.

With several ranks the work pauses at each gradient exchange, which stays outside the graphs, so a step is two or three
of them. A capture exchanges nothing, and ranks need not capture at the same step.
"""

import gc
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from stretto.data.batches import Batch
from stretto.errors import StrettoError
from stretto.training.gradient_buffer import GradientBuffer
from stretto.training.out_of_memory import as_out_of_memory

Result = TypeVar("Result")


class Figures(NamedTuple):
    names: tuple[tuple[str, str], ...]
    values: Tensor  # (names,)


# It yields each buffer that must be exchanged before it goes on.
Work = Callable[[Batch], Generator[GradientBuffer, None, Figures]]
Exchange = Callable[[GradientBuffer], None]


WITHOUT_GRAPHS = "--set train.graphs=false"


class NoRoomForGraphsError(Exception):
    """The step fits in memory only without a graph."""


def advance(work: Generator[GradientBuffer, None, Figures]) -> GradientBuffer | Figures:
    try:
        return next(work)
    except StopIteration as end:
        return end.value


def run_eagerly(work: Work, batch: Batch, exchange: Exchange) -> Figures:
    running = work(batch)
    while isinstance(pause := advance(running), GradientBuffer):
        exchange(pause)
    return pause


class Recorder(Protocol):
    def warming_up(self) -> AbstractContextManager[None]: ...

    def record(self, action: Callable[[], Result]) -> tuple[Callable[[], None], Result]:
        """A function that repeats the action's operations on the same memory, and the action's result."""

    def wait(self) -> None:
        """Until no replay is running."""

    def release(self) -> None:
        """Free the memory of recordings that are no longer held."""


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Freeing a dead stepper's graph in mid-capture would spoil the capture."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class CudaRecorder:
    def __init__(self) -> None:
        self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        # On the stream that will capture, since cuBLAS makes a workspace for each.
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)

    def record(self, action: Callable[[], Result]) -> tuple[Callable[[], None], Result]:
        graph = torch.cuda.CUDAGraph()
        # The outer context restores the stream if the capture cannot end.
        # "thread_local", because the loaders and NCCL call CUDA from their own threads meanwhile.
        with (
            _no_garbage_collection(),
            self.warming_up(),
            torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"),
        ):
            result = action()
        return graph.replay, result

    def wait(self) -> None:
        torch.cuda.synchronize()

    def release(self) -> None:
        gc.collect()
        torch.cuda.empty_cache()
        self._pool = torch.cuda.graph_pool_handle()


@dataclass(frozen=True)
class _Recording:
    batch: Batch  # outside the pool
    pieces: list[tuple[Callable[[], None], GradientBuffer | Figures]]


def _shapes(batch: Batch) -> Hashable:
    return tuple(tensor.shape for tensor in batch.tensors.values())


class Graphs:
    def __init__(self, recorder: Recorder, dry_run: Callable[[], AbstractContextManager[None]]) -> None:
        """Whatever the work changes inside `dry_run` is undone on leaving it."""
        self._recorder, self._dry_run = recorder, dry_run
        self._stage: Hashable = None
        self._recordings: dict[Hashable, _Recording] = {}
        self._warm: set[Hashable] = set()
        self.expected: Callable[[], Iterable[Batch]] = tuple  # a batch of each shape to come, on the device

    def __len__(self) -> int:
        return len(self._recordings)

    def release(self) -> None:
        """All together, since they share their pool, and not while one may still be running."""
        self._recorder.wait()
        self._recordings.clear()
        self._recorder.release()

    def run(
        self, stage: Hashable, work: Callable[[bool], Work], last: bool, batch: Batch, exchange: Exchange
    ) -> Figures:
        """`stage` stands for all that the work branches on but `last`. A stage that has ended does not come back."""
        if stage != self._stage:
            self.release()
            self._stage, self._warm = stage, set()
            for expected in self.expected():  # now, since a warm-up cannot use the pool and needs as much again
                self._warm_up(work(True), expected)
        key = last, _shapes(batch)
        if key not in self._recordings:
            self.with_room(lambda: self._warm_up(work(True), batch))  # a step's last batch runs every operation
            self._recordings[key] = self._record_in_free_memory(work(last), batch)
        recording = self._recordings[key]
        for fixed, tensor in zip(recording.batch.tensors.values(), batch.tensors.values(), strict=True):
            fixed.copy_(tensor)
        for replay, pause in recording.pieces:
            replay()
            if isinstance(pause, GradientBuffer):
                exchange(pause)
        assert isinstance(pause, Figures)
        return pause._replace(values=pause.values.clone())  # the next graph may use that memory

    def with_room(self, action: Callable[[], Result]) -> Result:
        """Eager work cannot use the pool. If memory runs out, the graphs make room; they need no second warm-up."""
        try:
            with as_out_of_memory():
                return action()
        except torch.OutOfMemoryError:
            if not self._recordings:
                raise
        self.release()
        with as_out_of_memory():
            return action()

    def _warm_up(self, work: Work, batch: Batch) -> None:
        """Compiles kernels and makes FFT plans, which a capture does not allow."""
        if _shapes(batch) not in self._warm:
            with self._dry_run(), self._recorder.warming_up():
                run_eagerly(work, batch, lambda buffer: None)
            self._warm.add(_shapes(batch))

    def _record_in_free_memory(self, work: Work, batch: Batch) -> _Recording:
        # The eager step fits. A capture can need more, since it cannot hand its gaps back to the driver.
        with suppress(torch.OutOfMemoryError):
            return self.with_room(lambda: self._record(work, batch))
        self.release()
        raise NoRoomForGraphsError

    def _record(self, work: Work, batch: Batch) -> _Recording:
        recording = _Recording(batch.map(torch.clone), [])
        running = work(recording.batch)
        with self._dry_run():
            try:
                with as_out_of_memory():
                    while not recording.pieces or isinstance(recording.pieces[-1][1], GradientBuffer):
                        recording.pieces.append(self._recorder.record(lambda: advance(running)))
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                # CUDA's random generator can be left in capture mode, so this process cannot go on without graphs.
                cause = str(error).strip().splitlines()[0][:200]
                raise StrettoError(f"CUDA could not capture the step ({cause}). Use {WITHOUT_GRAPHS}.") from error
        return recording
