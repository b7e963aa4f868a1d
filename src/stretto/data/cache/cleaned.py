"""The features of clips whose room is taken out. They are kept beside the recordings' own, which stay as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from stretto.audio.cleaner.network import weights
from stretto.audio.cleaner.room import SURVEY_SECONDS, Room, clean, survey
from stretto.audio.clip_mel import clip_mel
from stretto.audio.settings import AudioSettings
from stretto.audio.tracks import CHANNELS, subframes
from stretto.data.cache.locations import digest
from stretto.data.cache.store import Arrays, ArrayStore
from stretto.data.prefetch import one_thread_each, prefetch
from stretto.errors import InputError
from stretto.events import Log, counting

log = Log(__name__)

# Raise this when a change alters the cleaning, or the analysis of tracks.
_VERSION = 2


class Stores(NamedTuple):
    mels: Arrays  # a cleaned clip's facts also have its room's "change" and count of "tones"
    waveforms: Arrays
    tracks: Arrays


@dataclass(frozen=True)
class _Overlaid:
    recorded: Arrays
    cleaned: ArrayStore
    names: Mapping[str, str]  # the keys in `cleaned`, by the clips' own

    def _find(self, key: str) -> tuple[Arrays, str]:
        return (self.cleaned, self.names[key]) if key in self.names else (self.recorded, key)

    def rows(self, key: str) -> int:
        store, name = self._find(key)
        return store.rows(name)

    def facts(self, key: str) -> dict[str, Any]:
        store, name = self._find(key)
        return store.facts(name)

    def __getitem__(self, key: str) -> NDArray[np.float32]:
        store, name = self._find(key)
        return store[name]


def _surveyed(keys: Sequence[str], waveforms: Arrays, rate: int) -> tuple[str, ...]:
    """In the order of their hashes, which spreads them over the session, whatever the order of its list."""
    ranked = sorted(set(keys))
    ends = np.cumsum([waveforms.rows(key) for key in ranked])
    return tuple(ranked[: int(np.searchsorted(ends, SURVEY_SECONDS * rate)) + 1])


def cached_cleaning(folder: Path, sessions: Sequence[Sequence[str]], recorded: Stores, audio: AudioSettings) -> Stores:
    """`recorded`, but for the clips of these sessions, which are given by their keys."""
    names, sources = dict[str, str](), dict[str, tuple[str, tuple[str, ...]]]()
    for keys in sessions:
        sample = _surveyed(keys, recorded.waveforms, audio.sample_rate)
        room = digest(" ".join(sample).encode())[:12]
        names |= {key: f"{key}-{room}" for key in keys}
        sources |= {names[key]: (key, sample) for key in keys}
    version = digest(f"{_VERSION} {digest(weights())} {audio.model_dump_json()}".encode())[:12]
    widths = {"mels": audio.mel_bands, "waveforms": 1, "tracks": subframes(audio) * CHANNELS}
    mels, waveforms, tracks = stores = [
        ArrayStore(folder / (name := f"cleaned-{kind}-{version}"), width, partial(folder.parent.glob, f"*/{name}"))
        for kind, width in widths.items()
    ]

    @cache
    def room_of(sample: tuple[str, ...]) -> Room:
        return survey([torch.tensor(recorded.waveforms[key][:, 0]) for key in sample], audio.sample_rate)

    def compute(name: str) -> tuple[list[NDArray[np.float32]], dict[str, Any]]:
        key, sample = sources[name]
        cleaned = clean(torch.tensor(recorded.waveforms[key][:, 0]), room := room_of(sample), audio)
        samples = cleaned.samples.numpy()
        facts = recorded.mels.facts(key) | {"samples": len(samples), "change": room.change, "tones": len(room.tones)}
        return [clip_mel(samples, audio), samples[:, None], cleaned.tracks.flatten(1).numpy()], facts

    def missing() -> list[str]:
        return [name for name in sources if not all(name in store for store in stores)]

    for kind, store in enumerate(stores):
        store.rebuild = partial(lambda kind, name: compute(name)[0][kind], kind)
    if missing():
        threads = torch.get_num_threads()
        with mels, waveforms, tracks, one_thread_each(threads) as pool:  # the other processes find the work done
            lacking = missing()
            samples = dict.fromkeys(sources[name][1] for name in lacking)
            list(counting("listening to room", prefetch(pool, room_of, samples, threads), len(samples)))
            results = zip(lacking, prefetch(pool, compute, lacking, 2 * threads), strict=True)
            for name, (arrays, facts) in counting("cleaning clip", results, len(lacking)):
                for store, array in zip(stores, arrays, strict=True):
                    store.add(name, array, facts if store is mels else {})
        try:
            for store in stores:  # more recordings give another survey, and so every clip another key
                store.compact(sources)
        except InputError as error:
            log.warning("The clips as they were cleaned before stay in the cache. %s", error)
    return Stores(*(_Overlaid(own, store, names) for own, store in zip(recorded, stores, strict=True)))
