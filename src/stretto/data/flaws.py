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
_DRONE_DB, _HIGHER_FLOOR_DB, _SECONDS_WITH_A_PAUSE = 22.5, 19.0, 1.2
_SECONDS_OF_ONE_BREATH, _SHARE_WITH_A_DRONE = 2.2, 0.05  # a few short clips may just be voiced throughout
_START_DB, _LOUDER_START_DB = -18.0, 42.0
# The level at which a clip's end counts as cut, for each usual level. Closely trimmed clips leave less room to tell.
_USUAL_END_DB, _CUT_END_DB = (-45.0, -33.0, -20.0, 0.0), (-21.0, -3.0, -3.0, 15.0)
_CLOSELY_TRIMMED_DB, _ABOVE_THE_MEDIAN_DB = -33.0, 9.0


class Flaw(NamedTuple):
    kind: Kind
    reason: str
    clips: NDArray[np.bool_]


def _noisy(speech: Quality) -> NDArray[np.bool_]:
    floor, pauses, contrast = (np.quantile(speech[name], 0.75) for name in ("floor", "pauses", "contrast"))
    hiss = speech["contrast"] < min(_CONTRAST_DB, contrast - _LESS_CONTRAST_DB)
    music = (speech["floor"] < _FLOOR_DB) & (speech["pauses"] < _PAUSES_DB) & (speech["decay"] < _DECAY_DB)
    loud = speech["pauses"] < _FILLED_PAUSES_DB
    # Low chords, a bass or a hum leave the pauses of the higher bands empty.
    low = (speech["floor"] < min(_DRONE_DB, floor - _HIGHER_FLOOR_DB)) & (speech["speech"] > _SECONDS_WITH_A_PAUSE)
    low &= (speech["speech"] > _SECONDS_OF_ONE_BREATH) | (low.mean() >= _SHARE_WITH_A_DRONE)
    noisy: NDArray[np.bool_] = hiss | low | (music & (floor > _USUAL_FLOOR_DB)) | (loud & (pauses > _USUAL_PAUSES_DB))
    return noisy


def flaws(speech: Quality) -> Iterator[Flaw]:
    """The better quarter of the clips sets what is usual."""
    yield Flaw("clipped", "it is badly clipped", speech["clipped"] >= BADLY_CLIPPED)
    narrow = speech["treble"] < min(NARROW_DB, np.quantile(speech["treble"], 0.75) - _NARROWER_DB)
    yield Flaw("narrow", "its band is narrow, as a telephone's is, unlike the other clips'", narrow)
    yield Flaw("noise", "it has music or noise under the speech, unlike the other clips", noisy := _noisy(speech))
    echo = speech["decay"] < min(ECHO_DB, np.quantile(speech["decay"], 0.75) - _SLOWER_DECAY_DB)
    yield Flaw("echo", "it has a room's echo, unlike the other clips", echo & ~noisy)
    start, end = (np.quantile(speech[edge], 0.25) for edge in ("start", "end"))
    limits = {"start": max(_START_DB, start + _LOUDER_START_DB), "end": np.interp(end, _USUAL_END_DB, _CUT_END_DB)}
    if end > _CLOSELY_TRIMMED_DB:
        limits["end"] = max(limits["end"], np.median(speech["end"]) + _ABOVE_THE_MEDIAN_DB)
    for edge, limit in limits.items():
        yield Flaw("cut", f"it is cut off: it {edge}s in the middle of a sound", (speech[edge] > limit) & ~noisy)
