"""Finding one recording among the clips twice, whatever its format, level or padding."""

from collections import defaultdict

import numpy as np

from stretto.audio.quality import Quality

# The root mean square differences that a copy stays within.
_RHYTHM, _SPECTRUM_DB = 0.008, 1.0
_AT_ONCE = 512


def copies(quality: Quality) -> list[list[int]]:
    """Groups of places in `quality`. Clips are sorted by one measure, so that each meets only its neighbours."""
    order = np.argsort(quality["rhythm"][:, 0], kind="stable")
    rhythm, spectrum = (quality[name][order].astype(np.float32) for name in ("rhythm", "spectrum"))
    # A row of `left` times one of `right` is how far the two clips' squared distance is under the limit.
    squares, ones = np.square(rhythm).sum(1), np.ones(len(order), np.float32)
    left = np.column_stack([2 * rhythm, -ones, _RHYTHM**2 * rhythm.shape[1] - squares])
    right = np.column_stack([rhythm, squares, ones])
    ends = np.searchsorted(rhythm[:, 0], rhythm[:, 0] + 2 * _RHYTHM, "right")
    leaders = np.arange(len(order))
    for start in range(0, len(order), _AT_ONCE):
        ours = slice(start, start + _AT_ONCE)
        near = left[ours] @ right[start : ends[ours][-1]].T > 0
        np.fill_diagonal(near, False)
        for row in np.flatnonzero(near.any(1)):
            if leaders[first := start + row] == first:
                others = start + np.flatnonzero(near[row])
                leaders[others[np.square(spectrum[others] - spectrum[first]).mean(1) < _SPECTRUM_DB**2]] = first
    groups = defaultdict[int, list[int]](list)
    for place in np.flatnonzero(np.bincount(leaders)[leaders] > 1):
        groups[leaders[place]].append(int(order[place]))
    return [sorted(group) for group in groups.values()]
