"""Which version of the toolkit a config is from. The same key, or its absence, means different things in each."""

from enum import Enum

from stretto.formats.key_map import KeyMap


class Version(Enum):
    MOZILLA = "Mozilla TTS"  # and Coqui's first releases, before typed configs
    OLD = "Coqui TTS before 0.6"  # typed configs, but the old symbol tables and length filters
    CURRENT = "Coqui TTS"


def detect_version(key_map: KeyMap) -> Version:
    """A short file with no key that dates it is read as the current toolkit would read it."""
    if key_map.has("min_text_len", "max_text_len", "characters.characters_class", "phonemizer", "save_n_checkpoints"):
        return Version.CURRENT
    if key_map.has("distributed_backend") and key_map.has("checkpoint", "keep_after", "min_seq_len"):
        return Version.OLD
    if key_map.has("use_espeak_phonemes", "characters.unique", "sort_by_audio_len"):
        return Version.OLD
    mozilla = ("lr_decay", "noam_schedule", "reinit_layers", "distributed.url", "num_freq", "audio.num_freq")
    return Version.MOZILLA if key_map.has(*mozilla, "gen_clip_grad", "num_val_loader_workers") else Version.CURRENT


def is_recent(key_map: KeyMap, version: Version) -> bool:
    """The latest releases list `languages` in the configs that they save. One written by hand is taken for theirs."""
    return version is Version.CURRENT and (key_map.has("languages") or not key_map.has("save_n_checkpoints"))
