"""How Piper's own espeak-ng writes sounds, and how they become those that a voice was trained on."""

import re
import string
from typing import NamedTuple

from stretto.errors import InputError
from stretto.text.espeak import _espeak
from stretto.text.languages import base_code
from stretto.text.settings import TextSettings

PAD, START, END = "_^$"
# All that espeak-ng may print: IPA's letters, modifiers and accents, and ASCII where it has no IPA for a phoneme.
SYMBOLS = "".join(
    [string.ascii_letters, string.digits, string.punctuation, "æçðøħŋœβεθχᵊᵐᵑᵝᵻⁿⱱ"]
    + [chr(code) for code in (*range(0x250, 0x2E5), *range(0x300, 0x363))]
)
_PIPERS_VERSION = (1, 52)
# The languages in which Piper's reading, after the rules below, is that of espeak-ng 1.51 in all but a few symbols.
_AGREEING = (
    "af am ar az bg bn bs cs cv cy da de el en eo es et eu fa fi fr ga gd gn gu haw hi hr ht hu hy ia id io is it ka kk"
    " kl kn ko ku ky la lb lt lv mi mk ml mr mt nb ne nl om pa pap pl pt qu quc ro ru si sk sl sr sv sw ta te tk tn"
    " tr tt ug ur uz vi yue"
)
_UNREADABLE = {"zh": "writes Mandarin's first and fourth tones alike", "ja": "cannot read kanji or Japanese commas"}


class Rule(NamedTuple):
    """Each of `symbols` is `said` so, where its neighbours match. "{}" stands for the symbol itself."""

    symbols: str
    said: str
    before: str = "."
    after: str = "."
    after_next: str = "."


_VOWELS = "aeiouyæøœɐɑɒɔəɛɜɨɪɯɵʉʊʌʏ"
_NOT_LAST, _OBSTRUENT, _TILDE = "[^$]", "[pbtdkɡfvʃ]", "\u0303"
_BEFORE_CONSONANT, _WORD_ENDS = f"[^{_VOWELS}ˈˌjw .,;:?!$]", "[ .,;:?!$]"
# Piper prints no stop after a heading, or for another script's. Voices are trained on sentences that have one.
_ENDINGS = [Rule(END, ".{}", before="[^.?! ]"), Rule(" ", "", after="[$]"), Rule(START, "", before="[^_]")]
# As `phonemes.py` mends what espeak-ng prints. A mark that ends the text is a real one.
_REPAIRS = [
    Rule("r", "ɽ", after="[.]", after_next=_NOT_LAST),
    Rule(".", "", before="[raiu]", after="[^ $]"),
    Rule(".", "", before="r", after=_NOT_LAST),
    Rule("u", "ʉ", after='"'),
    Rule('"', ""),
    Rule("[", "\u032a"),
    Rule(":", "ː", after="[^ $]"),
]
_LANGUAGE_REPAIRS = {"da": [Rule("?", "ʔ", after=_NOT_LAST)]}
# From espeak-ng 1.52 to 1.51. The first marks a glide between two vowels.
_TO_OLDER = [Rule("ʲ", "", before=f"[{_VOWELS}ː{_TILDE}]")]
_PORTUGUESE = [
    Rule("e", "eɪ", after=_TILDE, after_next="[nmŋ]"),
    Rule(_TILDE, "", before="[eio]", after="[nmŋɲ]"),
    Rule("n", "ŋ", before=_TILDE, after=f"[^{_VOWELS}ˈˌj]"),
    Rule("nm", "ŋ", before="ɪ", after=_WORD_ENDS),
    Rule("ɾ", "ɾə", after=_BEFORE_CONSONANT),
    Rule("ɪ", "j", before=_TILDE, after=_TILDE),
    Rule(_TILDE, "", before="ɪ"),
    Rule("ʊ", "w", before="o"),
]
_ROLLED = [Rule("ɾ", "r", before=f"[^{_VOWELS}ː]"), Rule("ɾ", "r", after=_BEFORE_CONSONANT)]
_TO_OLDER_BY_VOICE = {
    "de": [Rule("ʏ", "y"), Rule("r", "ɾ", before="[pbtdkɡ]")],
    "en-gb-scotland": [Rule("ʲ", "ʲ", before="e")],
    "it": [*_ROLLED, Rule("ɾ", "r", after=_WORD_ENDS)],
    "pt": [
        *_PORTUGUESE,
        Rule("o", "u", before="[^ˈ]", after=_TILDE, after_next="[nmɲ]"),
        Rule("ɾ", "ɹ", before=_OBSTRUENT),
        Rule("ɾ", "ɹ", after=_WORD_ENDS),
    ],
    "pt-br": [
        *_PORTUGUESE,
        Rule("ɾ", "r", before=_OBSTRUENT),
        Rule("ɐ", "æ", after=f"[^{_TILDE}]"),
        Rule("ɪ", "y", before=f"[^{_VOWELS}{_TILDE}]", after="[ .,;:?!$ʲsz]"),
    ],
    "ro": _ROLLED[:1],
    "ru-lv": [Rule("l", "ʎ", after="ʲ"), Rule("ʲ", "", before="l")],
    "sv": [Rule("ɧ", "sx"), Rule("ɳ", "rn"), Rule("ɖ", "rd"), Rule("ɭ", "rl"), Rule("ʈ", "t")],
    "vi": [Rule(f"{_VOWELS.replace('ɜ', '')}ː-", "{}1", after=f"[^{_VOWELS}ːˈˌ0-9-]")],  # the level tone
}


def is_older(espeak_version: str) -> bool:
    """Than Piper's. The version is as the program prints it."""
    return tuple(map(int, re.findall(r"\d+", espeak_version)[:2])) < _PIPERS_VERSION


def why_misread(settings: TextSettings, older: bool) -> str:
    """What Piper would get wrong in this voice's language, or ""."""
    if (language := base_code(settings.phonemes)) in _UNREADABLE:
        return f"Piper's espeak-ng {_UNREADABLE[language]}"
    if older and language not in _AGREEING.split():
        return (
            f"Piper's espeak-ng 1.52 is not known to read '{settings.phonemes}' as the older one that trained this"
            " voice did (a voice that is trained with 1.52 exports)"
        )
    return ""


def voice_file(voice: str) -> str:
    """Such as "gmw/en" for "en-gb". The program also finds a voice by its language, but Piper only by its file."""

    def files(option: str) -> list[str]:
        rows = [line.split() for line in _espeak([option]).stdout.splitlines()[1:]]
        return [row[4].replace("\\", "/") for row in rows if len(row) > 4 and not row[4].startswith(("mb", "!v"))]

    name = voice.lower().partition("+")[0]
    named = [file for file in files("--voices") if name in (file.lower(), file.lower().rpartition("/")[2])]
    if not (found := named or files(f"--voices={name}")):
        raise InputError(f"text.phonemes = '{voice}': this espeak-ng lacks it. Install the one that trained the voice.")
    return found[0]


def rules_for(settings: TextSettings, file: str, older: bool) -> list[Rule]:
    """For a voice on the phonemes of espeak-ng's `file`. The first rule that fits a symbol counts."""
    language, rules = base_code(file), list(_ENDINGS)
    if settings.reading == "v2":
        rules += _REPAIRS + _LANGUAGE_REPAIRS.get(language, [])
    if older:
        accent = file.lower().rpartition("/")[2]
        rules += _TO_OLDER_BY_VOICE.get(accent, _TO_OLDER_BY_VOICE.get(language, [])) + _TO_OLDER
    return [rule._replace(symbols=each, said=rule.said.format(each)) for rule in rules for each in rule.symbols]
