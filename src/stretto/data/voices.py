"""Whether clips that are to make one voice sound like several people's, by their pitch and their mean spectrum."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stretto.audio.quality import Quality

_LEAST_CLIPS, _LEAST_SHARE = 3, 0.05
# In deviations within a group. One voice, cut in two, gives about 3, and more by chance where clips are few.
_APART, _CHANCE = 5.0, 8.0
_OTHER_PITCH = 1.12
_PITCH_WEIGHT = 40.0  # a tenth in pitch counts as 4 dB in one band
_FOLDERS_APART = 0.5


def _traits(speech: Quality) -> NDArray[np.float64]:
    """(clips, traits)."""
    pitch = speech["pitch"].astype(np.float64)
    pitch[pitch == 0] = np.median(pitch) or 1
    return np.column_stack([_PITCH_WEIGHT * np.log(pitch), speech["spectrum"]])


def _cut(values: NDArray[np.float64], least: int) -> NDArray[np.bool_]:
    """Otsu's: the two groups with the most variance between them."""
    ranked, sizes = np.sort(values - values.mean()), np.arange(1, len(values))
    between = np.square(ranked.cumsum()[:-1]) / (sizes * sizes[::-1])
    return values - values.mean() > ranked[least - 1 + between[least - 1 : len(values) - least].argmax()]


def second_voice(speech: Quality) -> NDArray[np.bool_] | None:
    """The smaller of two groups that differ in pitch and lie far apart, if the clips fall into such."""
    least = max(_LEAST_CLIPS, round(_LEAST_SHARE * len(speech)))
    if len(speech) < 4 * _LEAST_CLIPS:
        return None
    traits = _traits(speech)
    traits -= traits.mean(0)
    for values in (traits @ np.linalg.eigh(traits.T @ traits)[1][:, -1], traits[:, 0]):
        for _ in range(3):  # turn towards the direction that parts the groups best
            if (group := _cut(values, least)).sum() < least:
                return None
            first, second = traits[group], traits[~group]
            within = np.concatenate([first - first.mean(0), second - second.mean(0)])
            scatter = within.T @ within / len(traits)
            scatter += np.diag(scatter.diagonal() + 1e-3) * 20 / (len(traits) + 40)  # few clips would fit any cut
            direction = np.linalg.solve(scatter, gap := first.mean(0) - second.mean(0))
            values = traits @ direction
        ratio = np.exp(abs(np.median(first[:, 0]) - np.median(second[:, 0])) / _PITCH_WEIGHT)
        if ratio > _OTHER_PITCH and (gap @ direction) ** 0.5 > _APART + _CHANCE / len(traits) ** 0.5:
            return group if 2 * group.sum() < len(group) else ~group
    return None


def folders_differ(speech: Quality, folders: Sequence[str]) -> bool:
    """False only where each folder has enough clips to show that it sounds like the whole."""
    _, places, sizes = np.unique(folders, return_inverse=True, return_counts=True)
    if np.median(sizes) < _LEAST_CLIPS:
        return True
    traits, means = _traits(speech), np.zeros((len(sizes), 1 + speech["spectrum"].shape[1]))
    np.add.at(means, places, traits / sizes[places, None])
    variance = np.square(traits - means[places]).sum(0) / (len(traits) - len(sizes)) + 1e-3
    largest = sizes.argmax()
    distances = (np.square(means - means[largest]) / variance).mean(1)
    return bool((distances > _FOLDERS_APART + 2 * (1 / sizes + 1 / sizes[largest])).any())  # the sum is chance's part
