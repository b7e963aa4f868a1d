"""From text to tokens: cleaners, phonemes, blanks, and start and end tokens."""

from stretto.formats.coqui.versions import Version
from stretto.formats.coqui.vocabulary import translate_vocabulary
from stretto.formats.coqui.weights.checkpoint import CoquiCheckpoint
from stretto.formats.key_map import KeyMap

_CLEANERS = {
    "no_cleaners": [],
    "basic_cleaners": ["lower"],
    "basic_german_cleaners": ["lower"],
    "transliteration_cleaners": ["lower"],
    "english_cleaners": ["lower", "times", "numbers", "titles", "ampersands", "marks"],
    "phoneme_cleaners": ["numbers", "titles", "ampersands", "marks"],
    "portuguese_cleaners": ["lower", "marks"],
    "multilingual_cleaners": ["lower", "marks"],
    "multilingual_phoneme_cleaners": ["marks"],
}
# The steps that these share with the others, and what they do besides.
_PARTLY_KNOWN = {
    "french_cleaners": (["lower", "marks"], "French abbreviations are not spelt out"),
    "italian_cleaners": (["lower", "marks"], "Italian numbers and abbreviations are not spelt out"),
    "basic_turkish_cleaners": (["lower"], "a capital I becomes a dotted i"),
}
_VOICES = {"en": "en-us", "zh-cn": "cmn", "ja-jp": "ja", "ko-kr": "ko", "de-de": "de", "es-es": "es", "it-it": "it"}


def _expands_titles(key_map: KeyMap, version: Version) -> bool:
    """The latest releases, whose saved configs list `languages`, do so only for a dataset that is marked English."""
    if version is not Version.CURRENT or (key_map.has("save_n_checkpoints") and not key_map.has("languages")):
        return True
    datasets = key_map.get("datasets")
    tables = [table for table in datasets if isinstance(table, dict)] if isinstance(datasets, list) else []
    return any(str(table.get("language")).partition("-")[0] == "en" for table in tables)


def _cleaners(key_map: KeyMap, version: Version) -> None:
    name = key_map.name("text_cleaner", "") or "no_cleaners"
    if name in _CLEANERS:
        skipped = () if _expands_titles(key_map, version) else ("titles", "ampersands")
        key_map.put("text.cleaners", [step for step in _CLEANERS[name] if step not in skipped], "text_cleaner")
    elif name in _PARTLY_KNOWN:
        key_map.put("text.cleaners", _PARTLY_KNOWN[name][0])
        key_map.unsupported(_PARTLY_KNOWN[name][1], "text_cleaner", changes_model=False)
    else:
        key_map.put("text.cleaners", ["standard"])
        key_map.unsupported(
            "Stretto's standard cleaning replaces it", "text_cleaner", changes_model=key_map.has_weights
        )


def _phonemes(key_map: KeyMap, version: Version) -> None:
    keys = ("phoneme_language", "phonemizer", "use_espeak_phonemes")
    if not key_map.flag("use_phonemes", False):
        key_map.put("text.phonemes", "", "use_phonemes")
        key_map.unneeded("use_phonemes is off", *keys)
        return
    language = key_map.name("phoneme_language", "en-us")
    key_map.put("text.phonemes", _VOICES.get(language, language), "use_phonemes", *keys, note="by espeak-ng")
    key_map.put("text.stress", version is Version.CURRENT)
    phonemizer = key_map.name("phonemizer", "")
    if version is Version.OLD and not key_map.flag("use_espeak_phonemes", True):
        key, other = "use_espeak_phonemes", "gruut"
    elif not phonemizer and language in ("zh-cn", "ja-jp", "ko-kr", "bn", "be"):
        key, other = "phoneme_language", "Coqui's own phonemizer for this language"
    else:
        key, other = "phonemizer", "" if phonemizer == "espeak" else phonemizer
    if other:
        key_map.put("text.stress", False)
        key_map.unsupported(f"phonemes come from espeak-ng, not from {other}", key, changes_model=key_map.has_weights)


def translate_text(key_map: KeyMap, version: Version, checkpoint: CoquiCheckpoint | None) -> list[str]:
    """Returns the symbol of each row of the source's embedding."""
    _cleaners(key_map, version)
    _phonemes(key_map, version)
    key_map.copy("text.blanks", "add_blank", False)
    if version is Version.CURRENT or key_map.settings["text.phonemes"]:
        key_map.copy("text.bos_eos", "enable_eos_bos_chars", False)
    else:
        key_map.put("text.bos_eos", False, "enable_eos_bos_chars", note="that release applied it only to phonemes")
    if version is not Version.CURRENT and key_map.settings["text.blanks"] and key_map.settings["text.bos_eos"]:
        key_map.unsupported(
            "no blank goes outside the start and end tokens", "add_blank", changes_model=key_map.has_weights
        )
    key_map.unneeded("phonemes are cached with the features", "phoneme_cache_path", "compute_input_seq_cache")
    return translate_vocabulary(key_map, version, checkpoint)
