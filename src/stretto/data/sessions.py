"""Which clips have a room to take out, and which of them share one. No clip is judged alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stretto.audio.quality import SPEECH, Quality
from stretto.data.clips import Example

# Dry speech falls by 20 dB or more within 60 ms, and stands 38 dB or more above its pauses.
_DECAY_DB, _CONTRAST_DB, _FLOOR_DB = 17.5, 35.0, 31.0
# Noise also makes the falls shallower, but it lowers the contrast with them.
_DECAY_OF_CONTRAST = 0.55
_DOUBT_DB, _SURE_DB = 1.0, 4.0
_SWITCH_COST = 3.0  # in clips that are sure
_OWN_SESSION_SECONDS = 45.0


class Session(NamedTuple):
    examples: list[Example]
    echo: bool
    noise: bool


def room_signs(quality: Quality) -> tuple[bool, bool]:
    """Echo, and noise. Tones make test data, which is taken as it is."""
    speech = quality[quality["sound"] == SPEECH]
    if 2 * len(speech) <= len(quality):
        return False, False
    # Only clips with a pause show the noise alone, so the better ones count.
    floor, contrast = (np.quantile(speech[name], 0.75) for name in ("floor", "contrast"))
    noise = bool(floor < _FLOOR_DB or contrast < _CONTRAST_DB)
    return bool(np.median(speech["decay"]) < min(_DECAY_DB, _DECAY_OF_CONTRAST * contrast if noise else np.inf)), noise


def _worse_stretches(quality: Quality) -> NDArray[np.bool_]:
    """Viterbi's search along the list, since it may hold several days' recordings."""
    margin = np.maximum(_DECAY_DB - quality["decay"], (_CONTRAST_DB - quality["contrast"]) / 2)
    evidence = np.sign(margin) * ((np.abs(margin) - _DOUBT_DB) / (_SURE_DB - _DOUBT_DB)).clip(0, 1)
    leads, lead = [], 0.0  # of the best path that ends in a worse stretch, over the best that does not
    for each in (evidence * (quality["sound"] == SPEECH)).tolist():
        leads.append(lead := min(max(lead, -_SWITCH_COST), _SWITCH_COST) + each)
    worse = [lead > 0]
    for lead in reversed(leads[:-1]):
        worse.append(worse[-1] if abs(lead) <= _SWITCH_COST else lead > 0)
    return np.array(worse[::-1])


def _by_recording(examples: Sequence[Example], recordings: Mapping[str, int]) -> list[list[Example]]:
    """Each long recording has a room of its own. The short ones are too little to learn from, and share one."""
    groups, rest = defaultdict[object, list[Example]](list), list[Example]()
    for example in examples:
        groups[example.path if example.part else recordings.get(example.id)].append(example)
    for name, group in list(groups.items()):
        if name is None or sum(example.seconds for example in group) < _OWN_SESSION_SECONDS:
            rest += groups.pop(name)
    return [group for group in (*groups.values(), rest) if group]


def sessions_to_clean(
    examples: Sequence[Example], quality: Quality, recordings: Mapping[str, int], always: bool
) -> list[Session]:
    """`recordings` numbers, by their ids, the clips that were cut from long recordings."""
    speakers, sessions = defaultdict[str, list[int]](list), list[Session]()
    for place, example in enumerate(examples):
        speakers[example.speaker].append(place)
    for places in map(np.array, speakers.values()):
        worse = _worse_stretches(quality[places])
        for part in filter(len, (places[worse], places[~worse])):
            if any(found := room_signs(quality[part])) or always:
                groups = _by_recording([examples[at] for at in part.tolist()], recordings)
                sessions += [Session(group, *found) for group in groups]
    return sessions
