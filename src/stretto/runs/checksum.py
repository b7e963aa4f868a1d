"""The checksum of a checkpoint or a voice file."""

import hashlib
from collections.abc import Iterable

import torch
from torch import Tensor


def checksum(text: str, tensors: Iterable[tuple[str, Tensor]]) -> str:
    """SHA-256 of `text`, and of each tensor's name, type, shape and bytes. Give CPU tensors, in order of name."""
    digest = hashlib.sha256(text.encode())
    for name, tensor in tensors:
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
