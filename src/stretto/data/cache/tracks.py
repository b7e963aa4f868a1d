"""Analysing the cached waveforms whose tracks the cache lacks."""

from collections.abc import Collection
from pathlib import Path

import torch
from torch import Tensor

from stretto.audio.settings import AudioSettings
from stretto.audio.tracks import CHANNELS, analyse, subframes
from stretto.data.cache.locations import digest
from stretto.data.cache.store import ArrayStore
from stretto.data.prefetch import one_thread_each, prefetch
from stretto.events import counting

# Raise this when a change alters the analysis.
_VERSION = 1


def cached_tracks(folder: Path, keys: Collection[str], waveforms: ArrayStore, audio: AudioSettings) -> ArrayStore:
    """A row for each frame, with its subframes side by side."""
    name = f"tracks-{digest(f'{_VERSION} {audio.hop_length} {audio.waveform_key()}'.encode())[:12]}"
    store = ArrayStore(folder / name, subframes(audio) * CHANNELS, lambda: folder.parent.glob(f"*/{name}"))

    def tracks_of(key: str) -> Tensor:
        return analyse(torch.tensor(waveforms[key][:, 0]), audio).flatten(1)

    store.rebuild = lambda key: tracks_of(key).numpy()
    if all(key in store for key in keys):
        return store
    threads = torch.get_num_threads()
    with store, one_thread_each(threads) as pool:  # one process at a time, so the others find the work done
        missing = [key for key in keys if key not in store]
        analysed = zip(missing, prefetch(pool, tracks_of, missing, 2 * threads), strict=True)
        for key, tracks in counting("finding the pitch of clip", analysed, len(missing)):
            store.add(key, tracks.numpy(), {})
    return store
