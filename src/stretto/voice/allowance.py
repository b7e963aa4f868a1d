"""A limit on the tensors that building a stored model may make, since a small file can state a vast model."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from stretto.errors import InputError

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)
_FIXED_TABLES = 1 << 24  # such as Fourier bases, which are not stored


class Allowance(TorchFunctionMode):
    """It holds for the calling thread alone. `stored` is the number of values in the model's stored weights."""

    def __init__(self, path: Path, stored: int) -> None:
        super().__init__()
        self._path, self._stored, self._made = path, stored, 0

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func in _FACTORIES:
            size = args[0] if args and isinstance(args[0], Sequence) else [n for n in args if isinstance(n, int)]
            self._made += torch.Size(size).numel()
            if self._made > self._stored + _FIXED_TABLES:
                raise InputError(
                    f"{self._path}: states a far larger model than its {self._stored:,} weights make. It is damaged or"
                    " was not written by Stretto, so get it again from its source."
                )
        return func(*args, **(kwargs or {}))
