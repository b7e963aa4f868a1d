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
    squares, reach = np.square(rhythm).sum(1), _RHYTHM**2 * rhythm.shape[1]
    ends = np.searchsorted(rhythm[:, 0], rhythm[:, 0] + 2 * _RHYTHM, "right")
    leaders = np.arange(len(order))
    for start in range(0, len(order), _AT_ONCE):
        ours = slice(start, start + _AT_ONCE)
        theirs = slice(start, ends[ours][-1])
        near = 2 * rhythm[ours] @ rhythm[theirs].T - squares[theirs] > squares[ours, None] - reach
        for row in np.flatnonzero(near.sum(1) > 1):
            if leaders[first := start + row] == first:
                others = start + np.flatnonzero(near[row])
                leaders[others[np.square(spectrum[others] - spectrum[first]).mean(1) < _SPECTRUM_DB**2]] = first
    groups = defaultdict[int, list[int]](list)
    for place in np.flatnonzero(np.bincount(leaders)[leaders] > 1):
        groups[leaders[place]].append(int(order[place]))
    return [sorted(group) for group in groups.values()]
