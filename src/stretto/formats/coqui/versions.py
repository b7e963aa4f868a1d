"""Which generation of the toolkit a config is from. The same key, or its absence, means different things in each."""

from enum import Enum

from stretto.formats.key_map import KeyMap


class Era(Enum):
    MOZILLA = "Mozilla TTS"  # and Coqui's first releases, before typed configs
    OLD = "Coqui TTS before 0.6"  # typed configs, but the old symbol tables and length filters
    CURRENT = "Coqui TTS"


def era_of(key_map: KeyMap) -> Era:
    """A short file with no telling key is read as the current toolkit would read it."""
    if key_map.has("min_text_len", "max_text_len", "characters.characters_class", "phonemizer", "save_n_checkpoints"):
        return Era.CURRENT
    if key_map.has("distributed_backend") and key_map.has("checkpoint", "keep_after", "min_seq_len"):
        return Era.OLD
    if key_map.has("use_espeak_phonemes", "characters.unique", "sort_by_audio_len"):
        return Era.OLD
    oldest = ("lr_decay", "noam_schedule", "reinit_layers", "distributed.url", "num_freq", "audio.num_freq")
    return Era.MOZILLA if key_map.has(*oldest, "gen_clip_grad", "num_val_loader_workers") else Era.CURRENT
