"""The symbol of each row of an embedding. Special tokens go by Stretto's names, and an unused row by ""."""

import string
import unicodedata

import regex

from stretto.errors import InputError
from stretto.formats.coqui.versions import Version
from stretto.formats.coqui.weights.checkpoint import CoquiCheckpoint
from stretto.formats.key_map import KeyMap

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_PUNCTUATION = "!'(),-.:;? "
_FIRST_PHONEMES = (
    "abcdefhijklmnopqrstuvwxyzæçðøħŋœǀǁǂǃɐɑɒɓɔɕɖɗɘəɚɛɜɞɟɠɡɢɣɤɥɦɧɨ"
    "ɪɫɬɭɮɯɰɱɲɳɴɵɶɸɹɺɻɽɾʀʁʂʃʄʈʉʊʋʌʍʎʏʐʑʒʔʕʘʙʛʜʝʟʡʢˈˌːˑ˞βθχᵻⱱ"
)
# The default inventory grew twice.
_LATER_PHONEMES = _FIRST_PHONEMES + "ʲ"
_CURRENT_PHONEMES = _LATER_PHONEMES + "\u0303"
_SPECIALS = {"pad": "pad", "eos": "end", "bos": "start", "blank": "blank"}
_KNOWN_CLASSES = ("", "ipaphonemes", "graphemes", "basecharacters", "basevocabulary")


def _alphabet(key_map: KeyMap, name: str, default: str, compose: bool) -> str:
    """`compose` joins a letter and its accent where the file was saved in NFD, which shows in the letter's repeat."""
    key = f"characters.{name}"
    listed = key_map.get(key)
    if isinstance(listed, list):
        if not all(isinstance(s, str) and len(unicodedata.normalize("NFC", s)) == 1 for s in listed):
            raise key_map.invalid(key, "Give text in quotes, or a list of single characters")
        return "".join(unicodedata.normalize("NFC", symbol) if len(symbol) > 1 else symbol for symbol in listed)
    alphabet = key_map.text(key, default)

    def joined(letter: regex.Match[str]) -> str:
        composed = unicodedata.normalize("NFC", letter[0])
        return composed if len(composed) == 1 and alphabet.count(letter[0][0]) > 1 else letter[0]

    return regex.sub(r"\p{L}\p{M}+", joined, alphabet) if compose else alphabet


def _current(key_map: KeyMap, phonemes: bool, compose: bool) -> list[str]:
    if all(key_map.get(key) in (None, {}) for key in key_map.under("characters") if key != "characters"):
        return [*_SPECIALS.values(), *sorted(_CURRENT_PHONEMES if phonemes else _LETTERS), *_PUNCTUATION]
    tokens = {ours: key_map.get(f"characters.{key}") for key, ours in _SPECIALS.items()}
    if not key_map.has("characters.pad"):
        tokens["pad"] = "<PAD>"
    if listed := key_map.get("characters.vocab_dict"):
        if not isinstance(listed, list) or not all(isinstance(symbol, str) for symbol in listed):
            raise key_map.invalid("characters.vocab_dict", "Give a list of symbols")
        names = {str(token): name for name, token in tokens.items() if token}
        return [names.get(symbol, symbol if len(symbol) == 1 else "") for symbol in listed]
    kind = key_map.name("characters.characters_class", "IPAPhonemes" if phonemes else "Graphemes")
    alphabet = _alphabet(key_map, "characters", "", compose)
    if kind.endswith("ipaphonemes"):
        alphabet = _alphabet(key_map, "phonemes", alphabet, compose)
    symbols = list(dict.fromkeys(alphabet) if key_map.flag("characters.is_unique", True) else alphabet)
    if key_map.flag("characters.is_sorted", True):
        symbols.sort()
    return [
        *(name for name, token in tokens.items() if token),
        *symbols,
        *_alphabet(key_map, "punctuations", "", False),
    ]


def _old(key_map: KeyMap, phonemes: bool, default_inventory: str, compose: bool) -> list[str]:
    inventory = _alphabet(
        key_map, "phonemes", "" if key_map.has("characters.characters") else default_inventory, compose
    )
    sounds = sorted(set(inventory) if key_map.flag("characters.unique", True) else inventory)
    if phonemes:
        return ["pad", "end", "start", *sounds, *_alphabet(key_map, "punctuations", _PUNCTUATION, False)]
    return [
        "pad",
        "end",
        "start",
        *_alphabet(key_map, "characters", _LETTERS + _PUNCTUATION, compose),
        *[""] * len(sounds),
    ]


def _fitting(key_map: KeyMap, candidates: list[list[str]], checkpoint: CoquiCheckpoint) -> list[str]:
    name, rows = checkpoint.embedding_rows()
    for candidate in candidates:
        if len(candidate) == rows:
            return candidate
    if len(candidates[0]) < rows == key_map.integer("num_chars", 0):
        return candidates[0] + [""] * (rows - len(candidates[0]))
    raise InputError(
        f"{checkpoint.path}: tensor {name} has {rows} rows, but the characters and use_phonemes of {key_map.path} make"
        f" {len(candidates[0])} symbols. Give the config that was saved beside the checkpoint."
    )


def translate_vocabulary(key_map: KeyMap, version: Version, checkpoint: CoquiCheckpoint | None) -> list[str]:
    phonemes = bool(key_map.settings["text.phonemes"])
    # Weights were made for the alphabet as it stands, unless the file was saved in NFD since.
    forms = [True] if checkpoint is None else [False, True]
    current = [_current(key_map, phonemes, compose) for compose in forms]
    inventories = (_LATER_PHONEMES, _FIRST_PHONEMES)
    old = [_old(key_map, phonemes, inventory, compose) for compose in forms for inventory in inventories]
    candidates = current + old if version is Version.CURRENT else old + current
    if key_map.settings["text.blanks"]:  # a table that has no blank gives it the next id
        candidates = [candidate if "blank" in candidate else [*candidate, "blank"] for candidate in candidates]
    vocabulary = candidates[0] if checkpoint is None else _fitting(key_map, candidates, checkpoint)

    specials = [name for name in vocabulary if len(name) > 1 and name != "pad"]
    key_map.put("text.special_tokens", ["pad", *specials], *(f"characters.{key}" for key in _SPECIALS))
    # A symbol that is listed twice has its later id.
    symbols = "".join(reversed(dict.fromkeys(name for name in reversed(vocabulary) if len(name) == 1)))
    keys = ("characters", "phonemes", "punctuations", "vocab_dict", "is_unique", "unique", "is_sorted")
    note = "symbols that the data adds get rows of their own"
    key_map.put(
        "text.symbols", symbols, "characters.characters_class", *(f"characters.{key}" for key in keys), note=note
    )
    if key_map.name("characters.characters_class", "").rpartition(".")[2] not in _KNOWN_CLASSES:
        note = "symbols take the ids that Coqui's own classes would give them"
        key_map.unsupported(note, "characters.characters_class", changes_model=key_map.has_weights)
    if key_map.flag("characters.is_unique", True) and not key_map.flag("characters.is_sorted", True):
        note = (
            "with is_unique on and is_sorted off, Coqui orders the symbols by chance each time; they are kept as listed"
        )
        key_map.unsupported(note, "characters.is_sorted", changes_model=key_map.has_weights)
    key_map.unneeded("it follows from the symbols", "num_chars")
    return vocabulary
