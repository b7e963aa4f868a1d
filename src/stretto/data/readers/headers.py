"""What the names in a header row, or a manifest's keys, say about their columns."""

import re

_AUDIO = {"file", "filename", "filepath", "path", "audio", "wav", "wave", "clip", "recording", "audiofile", "wavfile"}
_ID = {"id", "name", "key", "utt", "utterance", "uttid", "fileid"}
_TEXT = {"text", "txt", "transcript", "transcripts", "transcription", "sentence", "prompt", "script", "caption"}
_NORMALISED = {"normalized", "normalised", "norm", "clean", "cleaned", "spoken"}
_RAW = {"raw", "original", "orig", "written"}
_SPEAKER = {"speaker", "spk", "spkr", "sid", "speakerid", "client", "voice", "narrator", "reader", "actor", "character"}


def words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def names_a_file(name: str) -> bool:
    """'audio_filepath' does, but not 'context_audio_filepath'."""
    return bool(words(name) & _AUDIO) and words(name) <= _AUDIO | _ID


def names_an_id(name: str) -> bool:
    return bool(words(name)) and words(name) <= _AUDIO | _ID


def text_rank(name: str) -> int | None:
    """0 for a normalised transcript, 1 for a plain and 2 for a raw one. 'sentence_id' and 'pred_text' are none."""
    found = words(name)
    if not (found & (_TEXT | _NORMALISED) and found <= _TEXT | _NORMALISED | _RAW):
        return None
    return 0 if found & _NORMALISED else 2 if found & _RAW else 1


def names_a_speaker(name: str) -> bool:
    return bool(words(name) & _SPEAKER) and words(name) <= _SPEAKER | {"id", "name", "label", "code"}
