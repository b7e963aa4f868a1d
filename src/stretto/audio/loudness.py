"""Integrated loudness, as ITU-R BS.1770 defines it."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_STEP_SECONDS, _STEPS_IN_A_BLOCK = 0.1, 4
_OFFSET, _ABSOLUTE_GATE, _RELATIVE_GATE = -0.691, -70.0, 0.1
# The standard's two filters at 48 kHz, as numerator and denominator: a shelf for the head, and a high-pass.
_FILTER_RATE = 48000
_FILTERS = (
    ((1.53512485958697, -2.69169618940638, 1.19839281085285), (1.0, -1.69065929318241, 0.73248077421585)),
    ((1.0, -2.0, 1.0), (1.0, -1.99004745483398, 0.99007225036621)),
)


@lru_cache(maxsize=8)
def _weights(size: int, rate: int) -> NDArray[np.float32]:
    """From the squared real and imaginary parts of a step's spectrum to its mean K-weighted power."""
    turn = np.exp(2j * np.pi * np.minimum(np.fft.rfftfreq(size, 1 / rate) / _FILTER_RATE, 0.5))
    gain = np.prod([np.abs(np.polyval(above, turn) / np.polyval(below, turn)) ** 2 for above, below in _FILTERS], 0)
    return np.repeat(2 * gain / size, 2).astype(np.float32)


def loudness(samples: NDArray[np.floating[Any]], sample_rate: int) -> float:
    """The LUFS of mono samples, or -inf if all are under the gate of -70. A clip under 0.4 s is one block."""
    size = round(_STEP_SECONDS * sample_rate)
    if not len(samples):
        return -math.inf
    steps = np.pad(samples, (0, -len(samples) % size)).reshape(-1, size)
    spectra = np.fft.rfft(steps, norm="ortho").astype(np.complex64, copy=False)
    power = (np.square(spectra.view(np.float32)) @ _weights(size, sample_rate)).astype(np.float64)
    if (whole := len(samples) // size) >= _STEPS_IN_A_BLOCK:
        blocks = np.convolve(power[:whole], np.full(_STEPS_IN_A_BLOCK, 1 / _STEPS_IN_A_BLOCK), "valid")
    else:
        blocks = power.sum(keepdims=True) * size / len(samples)
    if not len(blocks := blocks[blocks > 10 ** ((_ABSOLUTE_GATE - _OFFSET) / 10)]):
        return -math.inf
    return _OFFSET + 10 * math.log10(blocks[blocks > _RELATIVE_GATE * blocks.mean()].mean())
