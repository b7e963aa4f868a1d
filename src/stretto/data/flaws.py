"""Clips that were recorded worse than the rest of their speaker's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stretto.audio.quality import Quality
from stretto.data.clips import Kind

BADLY_CLIPPED = 0.01  # of the samples
NARROW_DB = -23.0
_NARROWER_DB = 15.0
ECHO_DB, _SLOWER_DECAY_DB = 15.0, 7.0
QUIET_DB = -40.0  # of the peak
# Clips without pauses hide their floor, so it counts only where most of them show a low one.
_FLOOR_DB, _PAUSES_DB, _DECAY_DB, _USUAL_FLOOR_DB = 28.0, 35.0, 28.5, 44.0
_FILLED_PAUSES_DB, _USUAL_PAUSES_DB = 21.0, 40.0
_CONTRAST_DB, _LESS_CONTRAST_DB = 27.0, 15.0
_EDGE_DB = -18.0
_LOUDER_EDGE_DB = {"start": 42.0, "end": 34.0}  # speech sets in faster than it dies away


class Flaw(NamedTuple):
    kind: Kind
    reason: str
    clips: NDArray[np.bool_]


def _noisy(speech: Quality) -> NDArray[np.bool_]:
    floor, pauses, contrast = (np.quantile(speech[name], 0.75) for name in ("floor", "pauses", "contrast"))
    hiss = speech["contrast"] < min(_CONTRAST_DB, contrast - _LESS_CONTRAST_DB)
    music = (speech["floor"] < _FLOOR_DB) & (speech["pauses"] < _PAUSES_DB) & (speech["decay"] < _DECAY_DB)
    loud = speech["pauses"] < _FILLED_PAUSES_DB
    noisy: NDArray[np.bool_] = hiss | (music & (floor > _USUAL_FLOOR_DB)) | (loud & (pauses > _USUAL_PAUSES_DB))
    return noisy


def flaws(speech: Quality) -> Iterator[Flaw]:
    """The better quarter of the clips sets what is usual."""
    yield Flaw("clipped", "it is badly clipped", speech["clipped"] >= BADLY_CLIPPED)
    narrow = speech["treble"] < min(NARROW_DB, np.quantile(speech["treble"], 0.75) - _NARROWER_DB)
    yield Flaw("narrow", "its band is narrow, as a telephone's is, unlike the other clips'", narrow)
    yield Flaw("noise", "it has music or noise under the speech, unlike the other clips", noisy := _noisy(speech))
    echo = speech["decay"] < min(ECHO_DB, np.quantile(speech["decay"], 0.75) - _SLOWER_DECAY_DB)
    yield Flaw("echo", "it has a room's echo, unlike the other clips", echo & ~noisy)
    for edge, louder in _LOUDER_EDGE_DB.items():
        cut = speech[edge] > max(_EDGE_DB, np.quantile(speech[edge], 0.25) + louder)
        yield Flaw("cut", f"it is cut off: it {edge}s in the middle of a sound", cut & ~noisy)
