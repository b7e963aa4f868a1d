"""Filling one of Stretto's modules from a checkpoint's tensors, with every tensor on both sides accounted for."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from stretto.errors import InputError
from stretto.formats.coqui.weights.checkpoint import CoquiCheckpoint

_LENGTH, _DIRECTION = "parametrizations.weight.original0", "parametrizations.weight.original1"
_REMEDY = "Give the config that was saved beside the checkpoint."


def _without_ones(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


class Transfer:
    """Names are Stretto's first, then Coqui's. Only the checkpoint's tensors under `scope` are looked at."""

    def __init__(self, checkpoint: CoquiCheckpoint, module: nn.Module, scope: str = "") -> None:
        self._path, self._scope = checkpoint.path, scope
        self._left = {name.removeprefix(scope): t for name, t in checkpoint.tensors.items() if name.startswith(scope)}
        self._unfilled = dict(module.state_dict())  # these share their memory with the module

    def has(self, theirs: str) -> bool:
        return any(name.startswith(theirs) for name in self._left)

    def take(self, theirs: str, shape: Sequence[int]) -> Tensor:
        """Coqui keeps 1x1 convolutions and norms with dimensions of size 1, which Stretto leaves out."""
        name = self._scope + theirs
        if theirs not in self._left:
            raise InputError(f"{self._path}: lacks the tensor {name}, which this config's model has. {_REMEDY}")
        tensor = self._left.pop(theirs)
        if _without_ones(tensor.shape) != _without_ones(shape):
            raise InputError(
                f"{self._path}: tensor {name} has shape {list(tensor.shape)}, but this config's model needs"
                f" {list(shape)}. {_REMEDY}"
            )
        if tensor.layout != torch.strided or not tensor.is_floating_point() or not tensor.isfinite().all():
            raise InputError(f"{self._path}: tensor {name} is not all finite numbers. Give an earlier checkpoint.")
        return tensor.float().reshape(shape)

    def fill(self, ours: str, theirs: str) -> Tensor:
        """Returns the module's own tensor."""
        target = self._unfilled.pop(ours)
        return target.copy_(self.take(theirs, target.shape))

    def fill_side_by_side(self, ours: Sequence[str], theirs: str) -> None:
        """Coqui's layer reads inputs that are joined, where Stretto has a layer for each."""
        targets = [self._unfilled.pop(name) for name in ours]
        pieces = self.take(theirs, torch.cat(targets, 1).shape).split([target.shape[1] for target in targets], 1)
        for target, piece in zip(targets, pieces, strict=True):
            target.copy_(piece)

    def layer(self, ours: str, theirs: str, renamed: Mapping[str, str] | None = None) -> None:
        """Every tensor under `ours`."""
        if f"{ours}.{_DIRECTION}" in self._unfilled and f"{theirs}.weight" in self._left:  # its weight norm was removed
            weight = self.fill(f"{ours}.{_DIRECTION}", f"{theirs}.weight")
            self._unfilled.pop(f"{ours}.{_LENGTH}").copy_(torch.norm_except_dim(weight))
        if f"{ours}.weight" in self._unfilled and f"{theirs}.{_DIRECTION}" in self._left:  # only Coqui's has one
            weight = self.fill(f"{ours}.weight", f"{theirs}.{_DIRECTION}")
            lengths = torch.norm_except_dim(weight)
            weight.mul_(self.take(f"{theirs}.{_LENGTH}", lengths.shape) / lengths)
        for name in [name for name in self._unfilled if name.startswith(f"{ours}.")]:
            leaf = name.removeprefix(f"{ours}.")
            self.fill(name, f"{theirs}.{(renamed or {}).get(leaf, leaf)}")

    def normed_layer(self, ours: str, our_norm: str, theirs: str, their_norm: str) -> None:
        """A layer and its batch norm. Stretto's layer has no bias, so that moves into the running mean."""
        self.layer(ours, theirs)
        mean = self.fill(f"{our_norm}.running_mean", f"{their_norm}.running_mean")
        if self.has(f"{theirs}.bias"):
            mean -= self.take(f"{theirs}.bias", mean.shape)
        self.layer(our_norm, their_norm)
        self.drop(f"{their_norm}.num_batches_tracked")

    def embedding(self, ours: str, theirs: str, ids: Mapping[str, int], vocabulary: Sequence[str]) -> None:
        target = self._unfilled.pop(ours)
        source = self.take(theirs, (len(vocabulary), target.shape[1]))
        for symbol, row in zip(vocabulary, source, strict=True):  # a symbol that is listed twice has its later row
            if symbol in ids:
                target[ids[symbol]] = row

    def drop(self, *theirs: str) -> None:
        """The checkpoint's tensors that begin with any of these."""
        self._left = {name: tensor for name, tensor in self._left.items() if not name.startswith(theirs)}

    def keep(self, *ours: str, zeroed: bool = False) -> None:
        """The module's tensors that begin with any of these have no counterpart, and stay as they were built."""
        for name in [name for name in self._unfilled if name.startswith(ours)]:
            self._unfilled.pop(name).mul_(not zeroed)

    def finish(self) -> None:
        assert not self._unfilled, f"no rule fills {list(self._unfilled)}"
        if self._left:
            more = f" and {len(self._left) - 1} more" if len(self._left) > 1 else ""
            names = f"{self._scope}{next(iter(self._left))}{more}"
            raise InputError(f"{self._path}: has the tensor {names}, which this config's model lacks. {_REMEDY}")
