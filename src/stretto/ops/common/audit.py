"""Counting a step's launches, and finding what a CUDA graph could not capture, on any device."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import FrameType
from typing import Any, Self

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, _get_current_dispatch_mode_stack

_HOST_READ, _HOST_MADE, _SHAPE, _WAITS = "host read", "host-made tensor", "data-dependent shape", "waits for the device"

# Operations that run no kernel.
_FREE = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "lift_fresh"}
_FREE |= {"promote_types"}
_HAZARDS = {
    **dict.fromkeys(["_local_scalar_dense", "equal", "is_nonzero", "allclose"], _HOST_READ),
    **dict.fromkeys(["_pack_padded_sequence", "_pad_packed_sequence"], _HOST_READ),
    **dict.fromkeys(["lift_fresh", "lift_fresh_copy"], _HOST_MADE),
    **dict.fromkeys(["nonzero", "masked_select", "bincount", "_unique2", "unique_consecutive", "unique_dim"], _SHAPE),
    # On a GPU these go through cuSOLVER or MAGMA, or check their result on the host.
    **dict.fromkeys(["_linalg_slogdet", "_linalg_det", "linalg_inv_ex", "_linalg_solve_ex", "linalg_qr"], _WAITS),
    **dict.fromkeys(["linalg_lu_factor_ex", "linalg_cholesky_ex", "_linalg_svd", "_linalg_eigh"], _WAITS),
    **dict.fromkeys(["_linalg_check_errors", "multinomial", "histc"], _WAITS),
}
# On a CPU these never reach the dispatcher.
_PYTHON_HAZARDS = {"tolist": _HOST_READ, "numpy": _HOST_READ, "__array__": _HOST_READ, "cpu": _HOST_READ}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_LIBRARY = str(Path(torch.__file__).parent)


def _source_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith((_LIBRARY, __file__)):
        frame = frame.f_back
    return "autograd" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _hazard(operation: Any, args: Sequence[Any], result: Any) -> str | None:
    name = operation.overloadpacket.__name__
    if name in _INDEXING and any(index is not None and index.dtype == torch.bool for index in args[1]):
        return _SHAPE
    if name == "repeat_interleave" and operation._overloadname == "Tensor":
        return _SHAPE
    if name in ("_to_copy", "copy_"):
        source = args[1] if name == "copy_" else args[0]
        if isinstance(source, Tensor) and source.device.type != result.device.type:
            return _HOST_READ if result.device.type == "cpu" else _HOST_MADE
    return _HAZARDS.get(name)


class _PythonCalls(TorchFunctionMode):
    def __init__(self, audit: "Audit") -> None:
        self._audit = audit

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in _PYTHON_HAZARDS:
            self._audit.note(_PYTHON_HAZARDS[name], name)
        return func(*args, **(kwargs or {}))


class Audit(TorchDispatchMode):
    """Watches the operations run inside it, backward passes included.

    `launches` counts dispatched operations that are not views or bare allocations, plus Triton kernels; `counts` has
    them by name. A library may run one operation as several kernels. `hazards` names each source line once.
    """

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()
        self.hazards: list[str] = []
        self._python_calls = _PythonCalls(self)

    @property
    def launches(self) -> int:
        return self.counts.total()

    def note(self, kind: str, name: str) -> None:
        hazard = f"{kind}: {name} at {_source_line()}"
        if hazard not in self.hazards:
            self.hazards.append(hazard)

    def __enter__(self) -> Self:
        self._python_calls.__enter__()
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        self._python_calls.__exit__(*error)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            result = func(*args, **(kwargs or {}))
            name = func.overloadpacket.__name__
            if kind := _hazard(func, args, result):
                self.note(kind, name)
        if func.namespace not in ("profiler", "prim") and not (
            func.is_view or torch.Tag.inplace_view in func.tags or name in _FREE
        ):
            self.counts[name] += 1
        return result


@contextmanager
def one_launch(name: str) -> Iterator[None]:
    """Counts as a single launch in any audit, which sees nothing of what Triton's interpreter does inside."""
    modes = _get_current_dispatch_mode_stack()
    for mode in modes:
        if isinstance(mode, Audit):
            mode.counts[name] += 1
    with _disable_current_modes() if modes else nullcontext(), torch._C.DisableTorchFunction():
        yield
