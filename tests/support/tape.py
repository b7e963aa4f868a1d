"""A stand-in for CUDA graphs on the CPU: it replays the recorded operations on the recorded memory, and no Python.

So it has a graph's faults: a number from the host stays frozen, and a tensor that is rebound goes stale.
"""

from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from stretto.ops.common.audit import Audit


@pytest.fixture(autouse=True)
def quick_interpreter():
    """The strict interpreter is also the faster one."""
    if torch.cuda.is_available():
        yield
        return
    from strict_interpreter import strict_interpreter

    with strict_interpreter():
        yield


def _aliases(values):
    """The same memory, safe from later changes of shape and from autograd."""
    with _disable_current_modes():
        return tree_map_only(torch.Tensor, lambda tensor: tensor.data, values)


def _repeat(operation, args, kwargs, outputs):
    for kept, made in zip(tree_leaves(outputs), tree_leaves(operation(*args, **kwargs)), strict=True):
        if torch.is_tensor(kept) and kept.data_ptr() != made.data_ptr():
            kept.copy_(made)


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.actions = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        given = _aliases((args, kwargs or {}))
        result = func(*args, **(kwargs or {}))
        if not (func.is_view or torch.Tag.inplace_view in func.tags or "empty" in func.__name__):
            self.actions.append(partial(_repeat, func, *given, _aliases(result)))
        return result

    def replay(self):
        for action in self.actions:
            action()


class TapeRecorder:
    def warming_up(self):
        return nullcontext()

    def wait(self):
        pass

    def release(self):
        pass

    def record(self, action):
        from triton.runtime.interpreter import InterpretedFunction

        tape, run = _Tape(), InterpretedFunction.run

        def recorded_run(kernel, *args, **kwargs):
            args, kwargs = _aliases((args, kwargs))
            tape.actions.append(partial(run, kernel, *args, **kwargs))
            return run(kernel, *args, **kwargs)

        with patch.object(InterpretedFunction, "run", recorded_run), tape, Audit() as audit:
            result = action()
        if audit.hazards:
            raise RuntimeError(f"not permitted when capturing: {audit.hazards}")
        return tape.replay, result
