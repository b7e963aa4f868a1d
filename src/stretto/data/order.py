"""Whether transcripts have slipped against their clips. Long texts go with long clips, unless they have."""

import statistics
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

_SHIFTS = (1, -1, 2, -2, 3, -3)
_LEAST_CLIPS, _CLIPS_FOR_A_CORRELATION = 6, 24
_LEAST_SPREAD = 0.05  # of the logarithms
_ERRORS = (0.25, 0.7)  # the bounds of a matching pair's, in units of that spread
_STRAYS = 0.1
# Natural logarithms of the odds. A stretch may lie anywhere, so it needs more than one that runs to the list's end.
_SURE, _SURE_ANYWHERE, _LIKELY = 8.0, 8.0, 4.0
_UNRELATED, _VARIED, _SENTENCE = 0.3, 0.15, 20


class Slip(NamedTuple):
    first: int
    last: int
    earliest: int  # that `first` is likely to be
    latest: int
    shift: int  # a clip's transcript stands this many rows above it


def _fits(sounds: Values, texts: Values, error: float) -> Values:
    """The log odds that each pair belongs together, against a pairing by chance, whose variance is 2."""
    squares = np.square(sounds - texts)
    return np.log(_STRAYS + (1 - _STRAYS) * 2**0.5 / error * np.exp(squares / 4 - squares / (2 * error**2)))


def find_slip(seconds: Values, symbols: Values) -> Slip | None:
    """The likeliest stretch of rows whose clips fit a neighbour's transcript better than their own."""
    logs = np.log([seconds, symbols])
    if (count := len(seconds)) < _LEAST_CLIPS or logs.std(1).min() < _LEAST_SPREAD:
        return None
    sounds, texts = (logs - logs.mean(1, keepdims=True)) / logs.std(1, keepdims=True)
    moved = {shift: np.roll(texts, shift) for shift in (0, *_SHIFTS)}
    error = float(np.clip(min(np.median(np.abs(sounds - each)) for each in moved.values()) / 0.6745, *_ERRORS))
    own, best, slip = _fits(sounds, texts, error), 0.0, None
    for shift in _SHIFTS:
        gains = _fits(sounds, moved[shift], error)
        gains[: max(shift, 0)] = gains[count + min(shift, 0) :] = 0  # these have no such neighbour
        sums = np.concatenate([[0], np.cumsum(gains - own)])
        rises = sums - np.minimum.accumulate(sums) - _SURE_ANYWHERE - np.log(count)
        rises[-1] += _SURE_ANYWHERE + np.log(count) - _SURE
        if rises[end := int(rises.argmax())] > best:
            # The rows whose own transcript was lost fit nothing, and come just before those that fit their neighbour's.
            starts = np.cumsum(gains[:end][::-1])[::-1]
            starts = np.append(starts, np.zeros(abs(shift)))[max(shift, 0) :][:end] + (np.cumsum(own) - own)[:end]
            likely = np.flatnonzero(starts > starts.max() - _LIKELY)
            best, slip = rises[end], Slip(int(starts.argmax()), end - 1, int(likely[0]), int(likely[-1]), shift)
    return slip


def are_unrelated(seconds: Values, symbols: Values) -> bool:
    """As when a spreadsheet has sorted one column alone."""
    logs = np.log([seconds, symbols])
    ranks = logs.argsort(1).argsort(1)
    if len(seconds) < _CLIPS_FOR_A_CORRELATION or logs.std(1).min() < _VARIED or np.median(symbols) < _SENTENCE:
        return False
    return bool(statistics.correlation(*ranks.tolist()) < _UNRELATED)
