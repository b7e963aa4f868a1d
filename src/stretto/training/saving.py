"""Writing checkpoints on a thread, while training goes on."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import torch
from torch import Tensor

from stretto.events import Saved, emit, in_this_job
from stretto.runs.checkpoints import RunState
from stretto.runs.folder import RunFolder
from stretto.runs.json_lines import JsonLines


class Saver:
    """One save is under way at a time. Its error is raised by the next call, or on exit."""

    def __init__(self, run: RunFolder, steps_saved: int) -> None:
        self.step = steps_saved  # of the last checkpoint that is safely on disk
        self._run, self._thread = run, ThreadPoolExecutor(1, initializer=in_this_job())
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._thread.shutdown()
        if error_type is None:
            self.wait()

    def _write(self, tensors: Mapping[str, Tensor], state: RunState, keep: int) -> None:
        JsonLines(self._run.metrics).sync()  # after a power cut, a checkpoint must not be ahead of the log
        path = self._run.checkpoints.save(tensors, state, keep)
        self.step = state.step
        self._run.remember(saved=state.step)
        emit(Saved(state.step, str(path)))

    def start(self, tensors: Mapping[str, Tensor], state: RunState, keep: int) -> None:
        """Returns once the tensors are copied."""
        self.wait()
        copies = {
            name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, tensor in tensors.items()
        }
        self._writing = self._thread.submit(self._write, copies, state.model_copy(deep=True), keep)

    def save_now(self, tensors: Mapping[str, Tensor], state: RunState) -> None:
        """After a failure: it takes no memory for a copy, and deletes no other checkpoint."""
        self._write(tensors, state, keep=len(self._run.checkpoints.paths()) + 1)

    def check(self) -> None:
        if self._writing is not None and self._writing.done():
            self.wait()

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing is not None:
            writing.result()
