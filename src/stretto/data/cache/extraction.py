"""Computing the features that the cache lacks."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from stretto.audio.clip_mel import clip_mel
from stretto.audio.parts import MAX_FILE_BYTES, read_source, split_source
from stretto.audio.quality import measure, to_text
from stretto.audio.settings import AudioSettings
from stretto.audio.waveform import UnusableAudioError, load_recording
from stretto.data.cache.hashes import ContentHashes, stamp
from stretto.data.cache.journal import sole_writer
from stretto.data.cache.locations import digest
from stretto.data.cache.store import ArrayStore
from stretto.data.prefetch import one_thread_each, prefetch
from stretto.errors import InputError
from stretto.events import Log, counting

log = Log(__name__)

# Where files are large, fewer are decoded at once.
_BYTES_AT_ONCE = 64_000_000

_Stamps = dict[str, tuple[str, int]]  # by path


class Features(NamedTuple):
    mels: ArrayStore
    waveforms: ArrayStore | None
    keys: dict[str, str]  # by path
    failures: dict[str, str]

    @property
    def stores(self) -> list[ArrayStore]:
        return [self.mels, self.waveforms] if self.waveforms else [self.mels]

    def has(self, key: str) -> bool:
        return bool(key) and all(key in store for store in self.stores)


class _Computed(NamedTuple):
    key: str
    arrays: tuple[NDArray[np.float32], ...]  # the mel and the waveform, or nothing if the cache has them
    facts: dict[str, Any]


def _compute(source: str, settings: AudioSettings, features: Features | None) -> _Computed | str:
    """A clip's features, or the reason why it has none."""
    path = Path(split_source(source)[0])
    try:
        if not path.is_file():
            return f"{path.name}: the file is a broken link, or has gone"
        data = read_source(source)
        key = digest(data)
        if features is not None and features.has(key):
            return _Computed(key, (), {})
        recording = load_recording(data, settings)
    except OSError as error:
        return f"{path.name}: {error.strerror}"
    except UnusableAudioError as error:
        return f"{path.name}: {error}"
    quality = measure(recording.source_samples, recording.source_rate)
    quality["clipped"] = np.maximum(quality["clipped"], recording.clipped)  # of one channel, it may not show in mono
    facts = {
        "samples": len(recording.samples),
        "rate": recording.source_rate,
        "channels": recording.source_channels,
        "quality": to_text(quality),
    }
    mel = clip_mel(recording.samples, settings)
    return _Computed(key, (mel, recording.samples[:, None]), facts)


def _open(folder: Path, settings: AudioSettings, keep_waveforms: bool) -> Features:
    def store(kind: str, key: str, width: int) -> ArrayStore:
        name = f"{kind}-{digest(key.encode())[:12]}"
        return ArrayStore(folder / name, width, lambda: folder.parent.glob(f"*/{name}"))

    waveforms = store("waveforms", settings.waveform_key(), 1) if keep_waveforms else None
    return Features(store("mels", settings.model_dump_json(), settings.mel_bands), waveforms, {}, {})


def _find_cached(stamps: _Stamps, hashes: ContentHashes, features: Features) -> list[str]:
    """Note the keys of the clips that are cached, and return the others."""
    missing = []
    for path, (now, _) in stamps.items():
        if features.has(key := hashes.get(path, now)):
            features.keys[path] = key
        else:
            missing.append(path)
    return missing


def _fill(stamps: _Stamps, hashes: ContentHashes, features: Features, settings: AudioSettings) -> None:
    # Decoding, resampling and the transform all release the GIL.
    largest = max((size for _, size in stamps.values() if size <= MAX_FILE_BYTES), default=0)
    workers = max(min(torch.get_num_threads(), _BYTES_AT_ONCE // max(largest, 1)), 1)
    with features.mels, features.waveforms or nullcontext(), one_thread_each(workers) as pool:
        results = prefetch(pool, lambda path: _compute(path, settings, features), stamps, 4 * workers)
        for path, result in counting("preparing clip", zip(stamps, results, strict=True), len(stamps)):
            if isinstance(result, str):
                features.failures[path] = result
                continue
            for store, array in zip(features.stores, result.arrays, strict=False):
                store.add(result.key, array, result.facts if store is features.mels else {})
            features.keys[path] = result.key
            hashes.put(path, stamps[path][0], result.key)


def _prepare(folder: Path, stamps: _Stamps, settings: AudioSettings, keep_waveforms: bool) -> Features:
    with sole_writer(folder):
        hashes, features = ContentHashes(folder), _open(folder, settings, keep_waveforms)
        if missing := _find_cached(stamps, hashes, features):
            _fill({path: stamps[path] for path in missing}, hashes, features, settings)
            wanted = hashes.save(stamps)
            for store in features.stores:
                try:
                    store.compact(wanted)
                except InputError as error:
                    log.warning("The features of replaced clips stay in the cache. %s", error)
    return features


def _needs_no_writing(missing: Sequence[str], settings: AudioSettings, features: Features) -> bool:
    """Whether each of these clips is unusable, or cached after all. If so, `features` now has them."""
    for path in missing:
        if isinstance(result := _compute(path, settings, features), str):
            features.failures[path] = result
        elif result.arrays:
            return False
        else:
            features.keys[path] = result.key
    return True


def _rebuilding(features: Features, settings: AudioSettings) -> Features:
    paths = {key: path for path, key in features.keys.items()}

    def rebuild(kind: int, key: str) -> NDArray[np.float32]:
        result = _compute(paths[key], settings, None)
        if isinstance(result, str) or result.key != key:
            raise InputError(f"{paths[key]}: has changed or gone, and its cached copy is damaged. Repeat the command.")
        return result.arrays[kind]

    for kind, store in enumerate(features.stores):
        store.rebuild = partial(rebuild, kind)
    return features


def extract_features(folder: Path, paths: Sequence[str], settings: AudioSettings, keep_waveforms: bool) -> Features:
    """`folder` is the dataset's, in the cache. Of several processes, one computes, and the others wait for its work."""
    stamps = {path: stamp(split_source(path)[0]) for path in paths}
    features = _open(folder, settings, keep_waveforms)
    if missing := _find_cached(stamps, ContentHashes(folder), features):
        try:
            features = _prepare(folder, stamps, settings, keep_waveforms)
        except InputError:  # the cache is read-only or full
            if not _needs_no_writing(missing, settings, features):
                raise
    return _rebuilding(features, settings)
