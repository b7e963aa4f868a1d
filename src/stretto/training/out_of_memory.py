"""One exception for a lack of GPU memory, whichever library meets it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

# cuDNN passes over each algorithm whose workspace does not fit, and then reports that it has none.
_SIGNS = ("unable to find an engine", "_ALLOC_FAILED", "out of memory")


@contextmanager
def as_out_of_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or not any(sign in str(error) for sign in _SIGNS):
            raise
        raise torch.OutOfMemoryError(str(error)) from error
