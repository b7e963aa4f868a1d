"""Coqui's scale_stats.npy: a pickled dictionary of arrays, read without importing or calling anything that it names."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stretto.errors import InputError

_MAX_BYTES = 1 << 20
_ARRAY_PARTS = {"_reconstruct", "ndarray", "dtype", "scalar"}


class Inert:
    """Stands in for a pickled object. It only keeps what it was to be built from."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Inert]:
        if module.partition(".")[0] != "numpy" or name not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it holds a pickled {module}.{name}, which is not loaded")
        return Inert


def _numbers(array: Inert) -> NDArray[np.float64]:
    _, _, kind, _, data = array.state
    dtype = np.dtype({"f4": "f4", "f8": "f8"}[kind.arguments[0]]).newbyteorder(kind.state[1])
    return np.frombuffer(data, dtype).astype(np.float64)


def read_mel_statistics(path: Path, bands: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each band's mean and deviation."""
    try:
        with path.open("rb") as file:
            stream = io.BytesIO(file.read(_MAX_BYTES))
        np.lib.format.read_magic(stream)
        np.lib.format.read_array_header_1_0(stream)
        table = _Reader(stream).load().state[4][0]
        mean, deviation = _numbers(table["mel_mean"]), _numbers(table["mel_std"])
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path}: cannot be read as mel_mean and mel_std ({error}). Give the file that compute_statistics.py wrote."
        ) from None
    if not len(mean) == len(deviation) == bands:
        raise InputError(
            f"{path}: mel_mean has {len(mean)} bands, but num_mels is {bands}. Give this config's own file."
        )
    if not (np.isfinite(mean).all() and np.isfinite(deviation).all() and deviation.min() > 0):
        raise InputError(f"{path}: mel_std is zero or not finite in some band. Compute the statistics again.")
    return mean, deviation
