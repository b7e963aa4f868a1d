"""The collective calls. Every rank must make the same calls in the same order.

Only tensors and JSON pass between ranks, so nothing that a peer sends can run as code.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import torch
from pydantic import BaseModel, TypeAdapter
from torch import Tensor
from torch import distributed as dist

from stretto.errors import StrettoError
from stretto.ranks.place import Place
from stretto.ranks.watchdog import Watchdog

Value = TypeVar("Value")

_adapter = cache(TypeAdapter)


def _fields(value: object) -> dict[str, Any]:
    if not isinstance(value, BaseModel):
        raise TypeError(f"Ranks exchange only plain data, and {type(value).__name__} is not.")
    return value.model_dump()


def _as(kind: Any, plain: Any) -> Any:
    return plain if kind is None else _adapter(kind).validate_python(plain)


class Ranks:
    """The collectives for a single process, where they have nothing to exchange. `Group` is the same for several."""

    rank, world_size, local_rank = 0, 1, 0

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def all_gather(self, value: Value, kind: Any = None) -> list[Value]:
        """Every rank's value, on every rank. It arrives as JSON has it, unless `kind` gives its type."""
        return [value]

    def broadcast(self, value: Value | None, kind: Any = None) -> Value:
        """Rank 0's value, on every rank."""
        return cast(Value, value)

    def all_reduce_max(self, numbers: Sequence[float]) -> list[float]:
        """Each number's maximum over the ranks. It runs on the CPU, and so waits for no GPU."""
        return list(numbers)

    def barrier(self) -> None:
        self.all_reduce_max([0])

    def all_reduce_(self, tensor: Tensor) -> None:
        """Sum over the ranks, in place."""

    def broadcast_(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite each tensor with rank 0's."""

    def expect_progress(self, seconds: float) -> None:
        """From now on, end the job if no rank enters a collective call for this long."""


ALONE = Ranks()


class Group(Ranks):
    def __init__(self, place: Place, watchdog: Watchdog) -> None:
        self.rank, self.world_size, self.local_rank = place.rank, place.world_size, place.local_rank
        self._watchdog = watchdog

    @contextmanager
    def _collective(self) -> Iterator[None]:
        self._watchdog.collectives += 1
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise StrettoError(self._watchdog.explain(error)) from None

    def _exchange(self, value: object) -> list[Any]:
        text = json.dumps(value, default=_fields).encode()
        size = int(self.all_reduce_max([len(text)])[0])
        own = torch.frombuffer(bytearray(text.ljust(size)), dtype=torch.uint8)
        texts = [torch.empty_like(own) for _ in range(self.world_size)]
        with self._collective():
            dist.all_gather(texts, own)
        return [json.loads(each.numpy().tobytes()) for each in texts]

    def all_gather(self, value: Value, kind: Any = None) -> list[Value]:
        return [_as(kind, each) for each in self._exchange(value)]

    def broadcast(self, value: Value | None, kind: Any = None) -> Value:
        return _as(kind, self._exchange(value if self.leads else None)[0])

    def all_reduce_max(self, numbers: Sequence[float]) -> list[float]:
        tensor = torch.tensor(numbers, dtype=torch.float64)
        with self._collective():
            dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return tensor.tolist()

    def all_reduce_(self, tensor: Tensor) -> None:
        with self._collective():
            dist.all_reduce(tensor)

    @torch.no_grad()
    def broadcast_(self, tensors: Iterable[Tensor]) -> None:
        with self._collective():
            for tensor in tensors:
                received = tensor.detach().contiguous()
                dist.broadcast(received, 0)
                tensor.copy_(received)

    def expect_progress(self, seconds: float) -> None:
        self._watchdog.stall_seconds = seconds
