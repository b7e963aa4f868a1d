"""IPA phonemes from espeak-ng, with the punctuation that it drops put back and its known faults mended."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import regex

from stretto.errors import InputError
from stretto.text import heteronyms, ipa, v1
from stretto.text.espeak import MAX_ASCII_LINE, ask_espeak
from stretto.text.languages import base_code
from stretto.text.rules import INNER_DOT
from stretto.text.settings import TextSettings

# Every script's punctuation, but not the signs that are read, a word's own apostrophe or hyphen, or a number's marks.
_MARK = rf"[\p{{P}}--['%‰&@#/§·.,:\-{INNER_DOT}]]|(?<![0-9])[.,:]|[.,:](?![0-9])|(?<!\S)-(?!\S)|·(?!\w)"
_MARKS: dict[str, re.Pattern[str] | regex.Pattern[str]] = {
    "v1": v1.MARKS,
    "v2": regex.compile(rf"(?V1)((?: ?(?:{_MARK}))+ ?)"),
    "coqui": re.compile(r"((?:\s*+[;:,.!?¡¿—…\"«»“”])+\s*)"),
}
_LANGUAGE_SWITCH = re.compile(r"\([a-z0-9-]+\)")
_SWITCHED = re.compile(r"\([a-z0-9-]+\)([^(]*)(?:\([a-z0-9-]+\))?")
# A word in espeak-ng's own notation, which every voice says alike. It stands for given sounds, so that the words
# around are not said as if the phrase ended there.
_STAND_IN = "[[fmf'afmf]]"
_SAID_STAND_IN = re.compile(r"fmf\S{1,6}?fmf")
_PHRASE_GOES_ON = "\U000ffffd"
_GIVEN = re.compile(f"{ipa.HIDDEN}+|{_PHRASE_GOES_ON}")
# Where espeak-ng lacks a phoneme's IPA, it prints question marks or the phoneme's name, and both look like punctuation.
_REPAIRS = {"r.": "ɽ", 'u"': "ʉ", "[": "\u032a", ":": "ː"}
_LANGUAGE_REPAIRS = {
    "ar": {"a.": "a", "i.": "i", "u.": "u"},
    "da": {"?": "ʔ"},
    "de": {"??": "ʊɐ"},
    "hak": {"i.": "ɨ"},
    "zh": {"s.": "ʂ", "i.": "ɨ"},
}
_NOT_A_PHONEME = re.compile(r"\?+|[.,:;!\"()\[\]]")
# Its IPA has one digit of a tone's contour, so the first and the fourth look alike. These are pinyin's numbers.
_MANDARIN_TONES = {"55": "1", "35": "2", "21": "3", "214": "3", "51": "4", "53": "4"}
# No letter of a word takes this many symbols to say, but "letter 1EC7" does.
_LETTER_NAME_SYMBOLS = 12
_LETTER_NAMES: dict[str, dict[str, str]] = {}  # by voice, so that a sentence seldom needs a second process
_UNFIT_VOICES = {"he": "leaves out the vowels of most Hebrew words", "th": "misreads most Thai words"}


class Sounds(NamedTuple):
    symbols: str
    switched: int = 0  # how many of them follow another language's rules
    unknown: int = 0  # phonemes that espeak-ng has no IPA for
    named: str = ""  # letters that it does not know, and so calls by their names or codes


def _with_mandarin_tones(sounds: str, names: str) -> str:
    contours = iter(re.findall(r"[1-5]{2,3}", _SWITCHED.sub("", names)))

    def tone(match: re.Match[str]) -> str:
        return match[0] if match[0].startswith("(") else _MANDARIN_TONES.get(next(contours, ""), "5")

    return re.sub(rf"{_SWITCHED.pattern}|[1-5ɜ]", tone, sounds)


def _named_letters(phrases: Sequence[str], answers: Sequence[str], voice: str) -> list[str]:
    """For each phrase, the letters within its words that are said just as they are when alone."""

    def bare(answer: str) -> str:
        return re.sub(r"[ˈˌ\s0-9ɜ]", "", _LANGUAGE_SWITCH.sub("", answer))

    within = [
        {letter for word in re.findall(r"[^\W\d]{2,}", phrase) for letter in word if not letter.isascii()}
        for phrase in phrases
    ]
    names = _LETTER_NAMES.setdefault(voice, {})
    letters = set[str]().union(*within)
    new = sorted(letter for letter in letters if letter not in names)
    names.update(dict(zip(new, map(bare, ask_espeak(new, voice, ["--ipa"])), strict=True)))
    long = {letter: names[letter] for letter in letters if len(names[letter]) >= _LETTER_NAME_SYMBOLS}
    return [
        "".join(sorted(letter for letter in found & long.keys() if long[letter] in bare(answer)))
        for found, answer in zip(within, answers, strict=True)
    ]


def _line(phrase: str) -> str:
    return heteronyms.for_espeak(_GIVEN.sub(f" {_STAND_IN} ", phrase).replace(INNER_DOT, "."))


def _with_given_sounds(phrase: str, symbols: str) -> tuple[str, int]:
    """And how many of them found no place."""
    given = _GIVEN.findall(phrase)[::-1]
    symbols = _SAID_STAND_IN.sub(lambda match: ipa.reveal(given.pop()) if given else match[0], symbols)
    return " ".join(symbols.replace(_PHRASE_GOES_ON, "").split()), len(given)


def _mended(phrases: Sequence[str], voice: str) -> list[Sounds]:
    language = base_code(voice)
    if language in _UNFIT_VOICES:
        raise InputError(
            f"text.phonemes = '{voice}': espeak-ng {_UNFIT_VOICES[language]}. Train on characters, with"
            " --set text.phonemes=, or give transcripts in IPA with text.cleaners=[]."
        )
    lines = list(map(_line, phrases))
    if language == "zh":  # "cmn" itself reads its own pinyin as English
        voice = "cmn-latn-pinyin"
        answers = list(map(_with_mandarin_tones, ask_espeak(lines, voice, ["--ipa"]), ask_espeak(lines, voice, ["-x"])))
    else:
        answers = ask_espeak(lines, voice, ["--ipa"])
    repairs, found = _REPAIRS | _LANGUAGE_REPAIRS.get(language, {}), []
    for phrase, answer, named in zip(phrases, answers, _named_letters(phrases, answers, voice), strict=True):
        symbols = _LANGUAGE_SWITCH.sub("", answer)
        for fault, sound in repairs.items():
            symbols = symbols.replace(fault, sound)
        symbols, unknown = _NOT_A_PHONEME.subn("", symbols)
        unknown += any(map(str.isalnum, phrase)) and not any(map(str.isalpha, symbols))
        symbols, lost = _with_given_sounds(phrase, symbols)
        found.append(Sounds(symbols, _switched(answer), unknown + lost, named))
    return found


def _switched(answer: str) -> int:
    return sum(map(len, _SWITCHED.findall(answer)))


def _as_they_come(phrases: Sequence[str], settings: TextSettings) -> list[Sounds]:
    if settings.reading == "v1":
        answers = ask_espeak(list(map(_line, phrases)), settings.phonemes, ["--ipa"])
        said = [
            _with_given_sounds(phrase, _LANGUAGE_SWITCH.sub("", answer))[0]
            for phrase, answer in zip(phrases, answers, strict=True)
        ]
    else:  # Coqui joins a phrase's clauses with nothing between them
        lines = [re.sub("[\0\1]", " ", phrase) for phrase in phrases]
        answers = ask_espeak(lines, settings.phonemes, ["--ipa=1"], MAX_ASCII_LINE)
        clauses = [_LANGUAGE_SWITCH.sub("", answer).split("\n") for answer in answers]
        said = ["".join(map(str.strip, each)).replace("_", "") for each in clauses]
    return [
        Sounds(symbols, _switched(answer), len(re.findall(r"\?+", symbols)))
        for symbols, answer in zip(said, answers, strict=True)
    ]


def _pieces(text: str, reading: str) -> list[str]:
    """Phrases at even places, and punctuation at odd ones."""
    if reading == "coqui":
        return _MARKS[reading].split(text.strip())
    pieces = _MARKS[reading].split(re.sub(r"([՛՜՞])(\w+)", r"\2\1", text))  # Armenian marks the stressed vowel
    for place in range(0, len(pieces) - 2, 2):
        if pieces[place] and pieces[place + 1] in (' "', " (", " ["):  # in 'a "b"', the "a" is still an article
            pieces[place] += f" {_PHRASE_GOES_ON}"
    return pieces


def phonemise(texts: Sequence[str], settings: TextSettings) -> list[Sounds]:
    """`texts` are normalised."""
    pieces = [_pieces(text, settings.reading) for text in texts]
    phrases = sorted({phrase for parts in pieces for phrase in parts[::2] if phrase})
    said = _mended(phrases, settings.phonemes) if settings.reading == "v2" else _as_they_come(phrases, settings)
    sounds, found = dict(zip(phrases, said, strict=True)) | {"": Sounds("")}, []
    for parts in pieces:
        each = [Sounds(part) if place % 2 else sounds[part] for place, part in enumerate(parts)]
        symbols = "".join(part.symbols for part in each)
        symbols = symbols if settings.reading == "coqui" else symbols.strip()
        switched, unknown = sum(part.switched for part in each), sum(part.unknown for part in each)
        found.append(Sounds(symbols, switched, unknown, "".join(part.named for part in each)))
    return found
