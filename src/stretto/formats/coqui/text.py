"""From text to tokens: cleaners, phonemes, blanks, and start and end tokens."""

import re

from stretto.formats.coqui.versions import Version, is_recent
from stretto.formats.coqui.vocabulary import translate_vocabulary
from stretto.formats.coqui.weights.checkpoint import CoquiCheckpoint
from stretto.formats.key_map import KeyMap

_CLEANERS = {
    "no_cleaners": [],
    "basic_cleaners": ["lower"],
    "basic_german_cleaners": ["lower"],
    "basic_turkish_cleaners": ["lower_tr"],
    "transliteration_cleaners": ["lower"],
    "english_cleaners": ["lower", "times", "numbers", "titles", "ampersands", "marks"],
    "phoneme_cleaners": ["numbers", "titles", "ampersands", "marks"],
    "french_cleaners": ["titles", "lower", "ampersands", "marks"],
    "italian_cleaners": ["lower", "numbers_it", "titles", "ampersands", "marks"],
    "portuguese_cleaners": ["lower", "ampersands", "marks"],
    "multilingual_cleaners": ["lower", "ampersands", "marks"],
    "multilingual_phoneme_cleaners": ["ampersands", "marks"],
}
# Mozilla TTS also put text into ASCII, at this place among the steps.
_ASCII_PLACE = {"transliteration_cleaners": 0, "english_cleaners": 0, "phoneme_cleaners": 1}
_CLEANER_LANGUAGES = {
    "english_cleaners": "en",
    "phoneme_cleaners": "en",
    "basic_german_cleaners": "de",
    "basic_turkish_cleaners": "tr",
    "french_cleaners": "fr",
    "italian_cleaners": "it",
    "portuguese_cleaners": "pt",
}
# What these steps become in each language. In any other, only "marks" does something.
_STEPS_BY_LANGUAGE = {
    "titles": {"en": "titles", "fr": "titles_fr", "it": "titles_it"},
    "ampersands": {"en": "ampersands", "ca": "ampersands_ca", "fr": "ampersands_fr"}
    | dict.fromkeys(("it", "pt"), "ampersands_it"),
}
_MARKS_BY_LANGUAGE = {"ca": "marks_ca", "el": "marks_el"}
_VOICES = {"en": "en-us", "zh-cn": "cmn", "ja-jp": "ja", "ko-kr": "ko", "de-de": "de", "es-es": "es", "it-it": "it"}


def _dataset_languages(key_map: KeyMap) -> list[str]:
    datasets = key_map.get("datasets")
    tables = [table for table in datasets if isinstance(table, dict)] if isinstance(datasets, list) else []
    return [str(table.get("language") or "").partition("-")[0] for table in tables] or [""]


def _steps(name: str, language: str) -> list[str]:
    by_language = {step: variants.get(language) for step, variants in _STEPS_BY_LANGUAGE.items()}
    by_language["marks"] = _MARKS_BY_LANGUAGE.get(language, "marks")
    return [found for step in _CLEANERS[name] if (found := by_language.get(step, step))]


def _cleaners(key_map: KeyMap, version: Version) -> None:
    name = key_map.name("text_cleaner", "") or "no_cleaners"
    if name not in _CLEANERS:
        key_map.put("text.cleaners", ["standard"])
        key_map.put("text.reading", "v2")
        key_map.unsupported(
            "Stretto's standard cleaning replaces it", "text_cleaner", changes_model=key_map.has_weights
        )
        return
    # The latest releases clean by the dataset's language. Before them, each cleaner had its own.
    languages = _dataset_languages(key_map)
    own = _CLEANER_LANGUAGES.get(name, "")
    steps = _steps(name, languages[0] if is_recent(key_map, version) else own)
    if version is Version.MOZILLA and name in _ASCII_PLACE:
        steps.insert(_ASCII_PLACE[name], "ascii")
    key_map.put("text.cleaners", steps, "text_cleaner")
    key_map.put("text.reading", "coqui")
    if is_recent(key_map, version) and any(_steps(name, language) != steps for language in languages):
        key_map.warn("datasets", f"their languages differ, and all text is cleaned as '{languages[0]}'")
    language = languages[0] or ("" if own == "en" else own)
    if not key_map.flag("use_phonemes", False) and re.fullmatch("[a-z]{2,3}", language):
        key_map.put("text.language", language)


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
