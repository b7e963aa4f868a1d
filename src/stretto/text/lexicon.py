"""How particular words are said. The entries live in the text settings, so they travel with every copy of a voice."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import regex

from stretto.display import excerpt
from stretto.errors import InputError
from stretto.files import read_text
from stretto.settings import flatten

# The entries are stored in a run's config, whose size is limited.
_MAX_ENTRIES = 5000
_MAX_BYTES = 150_000
_MAX_ENTRY_CHARACTERS = 300
_SEPARATOR = re.compile("[=\t|]")
_HEADINGS = re.compile(r"(?i)(word|grapheme)s?\|(pron|say|respell|phon|ipa).*")
# An entry in IPA passes through the other steps as one private character: the nth after this one.
FIRST_PLACEHOLDER = 0xF0000
PLACEHOLDER = re.compile("([\U000f0000-\U000ffffd])('s\\b)?")
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_WORD_EDGE = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"


class Entry(NamedTuple):
    word: str
    saying: str  # ordinary words, or IPA between slashes

    @property
    def is_ipa(self) -> bool:
        return self.saying.startswith("/")

    def __str__(self) -> str:
        return f"{self.word} = {self.saying}"


def _key(word: str) -> str:
    return word.replace("’", "'")


def parse_entry(line: str) -> Entry:
    fields = [" ".join(field.split()) for field in _SEPARATOR.split(unicodedata.normalize("NFC", line))]
    fields = [re.sub(r'^"(.+)"$', r"\1", field) for field in fields if field]
    if len(fields) != 2:
        raise ValueError(f"Write {excerpt(line)} as 'WORD = respelling' or 'WORD = /IPA/'")
    if len(line) > _MAX_ENTRY_CHARACTERS:
        raise ValueError(f"Shorten {excerpt(line)} to {_MAX_ENTRY_CHARACTERS} characters")
    entry = Entry(*fields)
    if regex.search(r"[\p{Cc}\p{Co}\p{Cs}\ufffd]", str(entry)):
        raise ValueError(f"Remove the characters that are not text from {excerpt(line)}")
    if (entry.is_ipa or entry.saying.endswith("/")) and not re.fullmatch(r"/[^/]*\w[^/]*/", entry.saying):
        raise ValueError(f"Put the IPA of {excerpt(entry.word)} between two slashes")
    if not entry.is_ipa and re.search("[ˈˌː]", entry.saying):
        raise ValueError(f"{excerpt(entry.saying)} is IPA, so put it between two slashes")
    return entry


def read_lexicon(path: Path) -> list[str]:
    entries: dict[str, tuple[int, Entry]] = {}
    for number, line in enumerate(read_text(path, _MAX_BYTES).split("\n"), 1):
        if not _SEPARATOR.sub("", line).strip() or re.match(r"\s*#(?!\s*[=|]|\t)", line):
            continue
        try:
            entry = parse_entry(line)
        except ValueError as error:
            raise InputError(f"{path}, line {number}: is not a lexicon's entry. {error}.") from None
        if not entries and _HEADINGS.fullmatch(f"{entry.word}|{entry.saying}"):
            continue
        if not entries and _HEADINGS.fullmatch(f"{entry.saying}|{entry.word}"):
            raise InputError(f"{path}: has the words in its second column. Put them first.")
        first, earlier = entries.setdefault(entry.word, (number, entry))
        if earlier != entry:
            raise InputError(f"{path}: lines {first} and {number} both say {excerpt(entry.word)}. Keep one of them.")
    if not 0 < len(entries) <= _MAX_ENTRIES:
        raise InputError(
            f"{path}: has {len(entries):,} entries, and a lexicon holds 1 to {_MAX_ENTRIES:,}. List the words that are"
            " said wrongly, each as 'WORD = respelling'."
        )
    return [str(entry) for _, entry in entries.values()]


def with_lexicon_read(values: Mapping[str, Any], folder: Path = Path()) -> Mapping[str, Any]:
    """The user's settings, with the entries in place of a lexicon's path. Stored settings never name a file to read."""
    flat = flatten(values)
    path = flat.get("text.lexicon")
    if not isinstance(path, str | Path):
        return values
    return flat | {"text.lexicon": read_lexicon(folder / path) if path else []}


class Lexicon:
    """A word in lower case matches in any case. One with capitals matches as written, or all in capitals."""

    def __init__(self, lines: tuple[str, ...]) -> None:
        entries = [parse_entry(line) for line in lines]
        # IPA has a g of its own, which people rarely type.
        self._sounds = {
            FIRST_PLACEHOLDER + n: entry.saying.strip("/ ").replace("g", "ɡ") for n, entry in enumerate(entries)
        }
        self._sayings = {
            _key(entry.word): chr(FIRST_PLACEHOLDER + n) if entry.is_ipa else entry.saying
            for n, entry in enumerate(entries)
        }
        self._sayings = {word.upper(): saying for word, saying in self._sayings.items()} | self._sayings
        words = {form for word in self._sayings for form in (word, word.replace("'", "’"), word[0].upper() + word[1:])}
        words |= {word.title() for word in words if word.islower()}
        self._pattern = regex.compile(rf"(?V1){_WORD_EDGE}(\L<words>){_WORD_EDGE}", words=words) if words else None
        self.abbreviations = tuple(word for word in words if word.endswith("."))

    def _saying(self, match: regex.Match[str]) -> str:
        word = _key(match[0])
        forms = (word, word[0].lower() + word[1:], word.lower())
        saying = next((self._sayings[form] for form in forms if form in self._sayings), match[0])
        ends_sentence = word.endswith(".") and match.end() == len(match.string)
        return f"{saying}." if ends_sentence else saying

    def respell(self, sentence: str) -> str:
        return self._pattern.sub(self._saying, sentence) if self._pattern else sentence

    def split(self, text: str) -> list[str]:
        """With the lexicon's words at odd places."""
        return self._pattern.split(text) if self._pattern else [text]

    def sound(self, phonemes: str) -> str:
        """Put the entries' IPA in their placeholders' stead."""
        return PLACEHOLDER.sub(self._sounded, phonemes) if self._sounds else phonemes

    def _sounded(self, match: re.Match[str]) -> str:
        sounds = self._sounds[ord(match[1])]
        if not match[2]:
            return sounds
        return sounds + (
            "ᵻz" if sounds[-1] in "szʃʒ" else "s" if sounds[-1] in "ptkfθ" else "z"
        )  # English's possessive


@lru_cache(maxsize=4)
def lexicon_of(lines: tuple[str, ...]) -> Lexicon:
    return Lexicon(lines)
