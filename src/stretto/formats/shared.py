"""Translations that every toolkit needs."""

from stretto.formats.key_map import KeyMap

# Each of the MelGAN's STFT losses: its setting, its table in both toolkits, and its FFT sizes, hops and windows.
_STFT_LOSSES = [
    ("train.full_band_stft", "stft_loss_params", ([1024, 2048, 512], [120, 240, 50], [600, 1200, 240])),
    ("train.sub_band_stft", "subband_stft_loss_params", ([384, 683, 171], [30, 60, 10], [150, 300, 60])),
]

OUTPUT = "the run's folder is --out"
DATASET = "the DATASET argument gives the clips, and Stretto finds their layout"
LOADING = "features come from a memory-mapped cache, which needs no loader settings"
BATCHING = "every epoch is shuffled into batches of similar length, from a few fixed shapes"
LOGGING = "Stretto keeps its own logs and previews"
DEVICES = "Stretto sets up its devices and ranks itself"

# The other toolkits average their guided-attention loss over tokens too; Stretto sums over them.
_TYPICAL_TOKENS = 100


def guided_attention(key_map: KeyMap, weight: float, width: float, *keys: str) -> None:
    note = f"the same pull on a text of {_TYPICAL_TOKENS} tokens"
    key_map.put("train.guided_attention", weight / _TYPICAL_TOKENS, *keys, note=note)
    key_map.put("train.guided_attention_width", width)


def stft_resolutions(key_map: KeyMap, *names: str) -> None:
    """`names` are the toolkit's for the lists of FFT sizes, hops and window lengths."""
    for setting, table, defaults in _STFT_LOSSES:
        keys = [f"{table}.{name}" for name in names]
        columns = [key_map.numbers(key, default) for key, default in zip(keys, defaults, strict=True)]
        for key, column in zip(keys, columns, strict=True):
            if len(column) != len(columns[0]):
                raise key_map.invalid(key, f"Give as many values as {keys[0]} has")
        key_map.put(setting, [list(triple) for triple in zip(*columns, strict=True)], *keys)


def segment(key_map: KeyMap, key: str, default: int) -> None:
    samples, hop = key_map.integer(key, default), key_map.settings["audio.hop_length"]
    key_map.put("train.segment_frames", samples // max(hop, 1), key, note=f"{samples} samples in whole frames")
