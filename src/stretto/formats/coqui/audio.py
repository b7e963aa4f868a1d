"""The features. Coqui's are gain * log(magnitude), then an affine map, perhaps clipped.

Stretto's are natural logarithms, so the clipping becomes their floor and ceiling, and the map the model's scaling.
"""

import math
import os
from pathlib import Path, PureWindowsPath

from stretto.errors import InputError
from stretto.formats.coqui.statistics import read_mel_statistics
from stretto.formats.coqui.versions import Version, is_recent
from stretto.formats.coqui.weights.checkpoint import CoquiCheckpoint
from stretto.formats.key_map import KeyMap

_MAX_LOG_MAGNITUDE = 60.0  # beyond this no sound is clipped, and exp() would soon overflow
_NARROW_RANGE_NEPERS = 50.0  # speech spans about 12


def translate_audio(key_map: KeyMap, version: Version, checkpoint: CoquiCheckpoint | None) -> None:
    table = "" if key_map.has("num_mels") else "audio."
    _framing(key_map, table, version)
    _conditioning(key_map, table, version)
    _scaling(key_map, table, version, checkpoint)
    why = "Stretto's Griffin-Lim has its own rounds, and needs no sharpening"
    key_map.unneeded(why, f"{table}power", f"{table}griffin_lim_iters")
    key_map.unneeded("each clip is resampled from its own rate", f"{table}resample")
    key_map.unneeded("this model uses no pitch", f"{table}pitch_fmin", f"{table}pitch_fmax")
    key_map.unneeded("there is one definition of the features", "audio_processor", f"{table}audio_processor")
    key_map.expect(f"{table}stft_pad_mode", "reflect", "a clip's ends are padded by reflection", changes_model=False)
    key_map.expect(f"{table}do_amp_to_db_mel", True, "mels are always logarithmic")
    if key_map.settings["family"] == "tacotron":
        key_map.expect(f"{table}do_amp_to_db_linear", True, "spectrograms are always logarithmic")
    key_map.unneeded("this model makes no linear spectrogram", f"{table}do_amp_to_db_linear")


def _window_in_whole_hops(key_map: KeyMap, table: str, version: Version) -> int:
    """From August 2019 to November 2023, a window in milliseconds was a multiple of the rounded hop. Else 0."""
    length, shift = f"{table}frame_length_ms", f"{table}frame_shift_ms"
    # Mozilla's configs of before then name one dataset at their top, and have no gradual training.
    earlier = key_map.has("data_path", "meta_file_train") and not key_map.has("gradual_training")
    if earlier or is_recent(key_map, version) or key_map.get(length) is None or key_map.get(shift) is None:
        return 0
    hops = key_map.positive(length, 0) / key_map.positive(shift, 0)
    return int(hops) * key_map.settings["audio.hop_length"] if hops.is_integer() else 0


def _framing(key_map: KeyMap, table: str, version: Version) -> None:
    key_map.copy("audio.sample_rate", f"{table}sample_rate", 22050)
    key_map.copy("audio.mel_bands", f"{table}num_mels", 80)
    key_map.copy("audio.preemphasis", f"{table}preemphasis", 0.0)
    rate, bins = key_map.settings["audio.sample_rate"], f"{table}num_freq"
    if key_map.get(f"{table}fft_size") is None and key_map.get(bins) is not None:
        key_map.put("audio.fft_size", 2 * (key_map.integer(bins, 0) - 1), bins, f"{table}fft_size")
    else:
        key_map.copy("audio.fft_size", f"{table}fft_size", 1024)
        key_map.unneeded("fft_size decides", bins)
    in_samples = key_map.get(f"{table}hop_length") is not None
    for setting, samples, duration, default in [
        ("audio.hop_length", f"{table}hop_length", f"{table}frame_shift_ms", 256),
        ("audio.window_length", f"{table}win_length", f"{table}frame_length_ms", 1024),
    ]:
        if in_samples or key_map.get(duration) is None:
            key_map.copy(setting, samples, default)
            key_map.unneeded("the length in samples decides", duration)
        else:
            whole_hops = _window_in_whole_hops(key_map, table, version) if setting == "audio.window_length" else 0
            key_map.put(setting, whole_hops or int(key_map.positive(duration, 0) / 1000 * rate), duration)
            key_map.unneeded("without a hop_length, the length in milliseconds decides", samples)
    low = f"{table}min_mel_freq" if key_map.has(f"{table}min_mel_freq") else f"{table}mel_fmin"
    high = f"{table}max_mel_freq" if key_map.has(f"{table}max_mel_freq") else f"{table}mel_fmax"
    key_map.copy("audio.mel_min_hz", low, 0.0)
    key_map.copy("audio.mel_max_hz", high, rate / 2)


def _conditioning(key_map: KeyMap, table: str, version: Version) -> None:
    trims, level = f"{table}do_trim_silence", f"{table}trim_db"
    mozilla = version is Version.MOZILLA
    decibels = key_map.number(level, 40 if mozilla else 45) * key_map.flag(trims, not mozilla)
    key_map.put("audio.trim_db", decibels, trims, level)
    key_map.put("audio.trim_margin", False)
    key = f"{table}sound_norm" if key_map.has(f"{table}sound_norm") else f"{table}do_sound_norm"
    key_map.put("audio.peak", 0.95 * key_map.flag(key, False), key)
    key, level = f"{table}do_rms_norm", f"{table}db_level"
    key_map.put("audio.rms_db", key_map.number(level, -27) if key_map.flag(key, False) else 0.0, key, level)
    if key_map.has_weights or key_map.settings["audio.peak"] or key_map.settings["audio.rms_db"]:
        key_map.put("audio.loudness", 0.0)


def _scaling(key_map: KeyMap, table: str, version: Version, checkpoint: CoquiCheckpoint | None) -> None:
    logarithm = [f"{table}{key}" for key in ("spec_gain", "log_func", "signal_norm")]
    gain, base, normalise = logarithm
    statistics = f"{table}stats_path"
    ranges = [f"{table}{key}" for key in ("ref_level_db", "min_level_db", "max_norm", "symmetric_norm", "clip_norm")]
    # Stretto's log features for each unit of Coqui's, before normalisation.
    unit = key_map.choice(base, "np.log10", {"np.log10": math.log(10), "np.log": 1.0}) / key_map.positive(gain, 20)
    key_map.put("audio.floor", 1e-8 if version is Version.CURRENT else 1e-5)
    # Until April 2021, a statistics file turned normalisation on.
    if not key_map.flag(normalise, True) and not (version is Version.MOZILLA and key_map.get(statistics)):
        _put_scaling(key_map, [0.0], [unit], *logarithm)
        key_map.unneeded("signal_norm is off", statistics, *ranges)
    elif key_map.get(statistics):
        _from_statistics(key_map, statistics, unit, logarithm, checkpoint)
        key_map.unneeded("the statistics file replaces the range normalisation", *ranges)
    else:
        _from_range(key_map, ranges, unit, logarithm, oldest=not key_map.has(normalise) and version is Version.MOZILLA)
        key_map.unneeded("there is no statistics file, so the range normalisation applies", statistics)


def _put_scaling(key_map: KeyMap, mean: list[float], deviation: list[float], *keys: str) -> None:
    key_map.put("model.feature_mean", mean, *keys)
    key_map.put("model.feature_deviation", deviation, *keys)


def _from_range(key_map: KeyMap, keys: list[str], unit: float, logarithm: list[str], oldest: bool) -> None:
    reference, least, most, symmetric, clips = keys
    if key_map.number(least, -100) >= 0:
        raise key_map.invalid(least, "Give a level below 0")
    top = key_map.number(reference, 20) * unit
    bottom = top + key_map.number(least, -100) * unit
    middle = (top + bottom) / 2 if key_map.flag(symmetric, not oldest) else bottom
    deviation = (top - middle) / key_map.positive(most, 1 if oldest else 4)
    _put_scaling(key_map, [middle], [deviation], *logarithm, *keys[:-1])
    clipped = key_map.flag(clips, True)
    low, high = (math.exp(min(max(bound, -_MAX_LOG_MAGNITUDE), _MAX_LOG_MAGNITUDE)) for bound in (bottom, top))
    key_map.put("audio.floor", max(float(f"{low:.12g}") * clipped, key_map.settings["audio.floor"]), clips)
    key_map.put("audio.ceiling", float(f"{high:.12g}") * (clipped and top < _MAX_LOG_MAGNITUDE), clips)
    if top - bottom > _NARROW_RANGE_NEPERS:
        key_map.warn(
            logarithm[0], "with range normalisation, this squeezes speech into a sliver of the range; 20 is usual"
        )


def _from_statistics(
    key_map: KeyMap, key: str, unit: float, logarithm: list[str], checkpoint: CoquiCheckpoint | None
) -> None:
    written = key_map.text(key, "")
    folders = [key_map.path.parent, *([] if checkpoint is None else [checkpoint.path.parent])]
    # A relative path may be from the toolkit's working folder, and any path from another machine.
    places = [folders[0] / written, *(folder / PureWindowsPath(written).name for folder in folders), Path(written)]
    found = next(filter(os.path.isfile, places), None)  # Path.is_file raises on a folder of another user's
    if found is not None:
        mean, deviation = read_mel_statistics(found, key_map.settings["audio.mel_bands"])
        _put_scaling(key_map, (mean * unit).tolist(), (deviation * unit).tolist(), key, *logarithm)
    elif checkpoint is None:
        key_map.put("model.scale_each_band", True, key, *logarithm, note="the statistics are taken from DATASET")
        key_map.warn(key, f"{written} is not here, so each band's mean and deviation are taken from DATASET")
    else:
        raise InputError(
            f"{key_map.path}: {key} names {written}, which is not here, and the weights mean nothing without it. Put"
            " that file beside the config."
        )
