"""How particular words are said. The entries live in the text settings, so they travel with every copy of a voice."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import regex

from stretto.display import excerpt
from stretto.errors import InputError
from stretto.files import read_text
from stretto.settings import flatten
from stretto.text import ipa
from stretto.text.grammar import grammar_of
from stretto.text.lexicon_file import FORMS, SEPARATOR, other_notation, rows_of
from stretto.text.units import units_of

# The entries are stored in a run's config, whose size is limited.
_MAX_ENTRIES = 5000
_MAX_BYTES = 150_000
_MAX_ENTRY_CHARACTERS = 300
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
# A word goes on over the marks of a number or an address, and over an apostrophe that follows no elided word.
_ELIDED = r"(?<!\w)(?i:[cdjlmnst]|\w*qu|un|\w{0,4}ll)"
_START = regex.compile(
    rf"(?V1)(?:(?<!{_LETTER})|(?!{_LETTER}))(?<![0-9][.,:/](?=[0-9])|[\p{{Sc}}.+−–-](?=[0-9])|[a-z][.@](?=[a-z]))"
    rf"(?:(?<!{_LETTER}['’])|(?<={_ELIDED}['’])(?=\w\w)|(?!\w))(?=\S)"
)
_END = regex.compile(
    rf"(?V1)(?:(?<!{_LETTER})|(?!{_LETTER}))(?!(?<=[0-9])(?:[.,:/–-][0-9]| ?[%°\p{{Sc}}])|(?<=\w)[.@][a-z]{{2}})"
)
_ENDING = regex.compile(rf"(?V1)(?<=\w)['’]({_LETTER}+)")
_PLURAL = regex.compile(rf"(?V1)(?:(?<=[sxzho])e)?s(?!{_LETTER})")
_CONTRACTED = ("it", "he", "she", "let", "that", "there", "here", "what", "who", "where", "how")  # before "'s"
_SPELT = re.compile(r"\b[A-Z](?: [A-Z]\b)+")
# They end in "s", but are no word's plural.
_NO_PLURALS = re.compile(
    "does|goes|this|thus|plus|news|lens|yours|ours|hers|always|perhaps|mais|dans|sans|nous|vous|alors|pues|tres|dies"
    r"|eins|\w*ss"
)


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


def _without_comment(line: str) -> str:
    entry = re.match(r"[^=\t|]+[=\t|\s]+[^=\t|\s].*?(?=\s+#|$)", line.strip(), re.DOTALL) if "#" in line else None
    return entry[0] if entry and SEPARATOR.search(entry[0]) else line


def parse_entry(line: str) -> Entry:
    fields = [
        " ".join(field.split()) for field in SEPARATOR.split(_without_comment(unicodedata.normalize("NFC", line)))
    ]
    fields = [re.sub(r'^"(.+)"$', r"\1", field) for field in fields if field]
    if len(fields) != 2:
        raise ValueError(f"Write {excerpt(line)} as {FORMS}")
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


def _new_entry(line: str, origin: str) -> Entry:
    """A stored entry is never checked for its notation, since its voice must still open."""
    try:
        entry = parse_entry(line)
    except ValueError as error:
        raise InputError(f"{origin}: is not a lexicon's entry. {error}.") from None
    if fault := other_notation(*entry):
        raise InputError(f"{origin}: is not a lexicon's entry. {fault}.")
    return entry


def read_lexicon(path: Path) -> list[str]:
    entries: dict[str, tuple[int, Entry]] = {}
    for number, line in rows_of(path, read_text(path, _MAX_BYTES)):
        entry = _new_entry(line, f"{path}, line {number}")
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
    for number, line in enumerate(path if isinstance(path, list | tuple) else [], 1):
        _new_entry(str(line), f"text.lexicon, entry {number}")
    if not isinstance(path, str | Path):
        return values
    if not path:  # as an unset shell variable gives, which must not lose the stored entries
        return {key: value for key, value in flat.items() if key != "text.lexicon"}
    return flat | {"text.lexicon": read_lexicon(folder / path)}


def _has_unit(after: str, language: str) -> bool:
    """A unit is named only while its amount is still in digits."""
    units = units_of(language or "en")
    return bool(units and re.match(f" {units.pattern}", after))


class _Found(NamedTuple):
    start: int
    end: int
    entry: Entry
    ending: str  # of a plural or a possessive, which `end` includes


def _in_english(saying: str, ending: str) -> str:
    """With its ending. In "A W S", full stops keep the letter from being read as the article."""
    saying = _SPELT.sub(lambda letters: letters[0].replace(" ", ".") if "A" in letters[0] else letters[0], saying)
    if ending == "s" and re.search(r"\b[A-Z]$", saying):
        return f"{saying}'s"
    return saying + "e" * bool(ending == "s" and re.search("([sxz]|[cs]h)$", saying)) + ending


class Lexicon:
    """A word in lower case matches in any case. One with capitals matches as written, or all in capitals.

    Of two entries for one word, the later holds.
    """

    def __init__(self, lines: tuple[str, ...]) -> None:
        entries = {_key(entry.word): entry for entry in map(parse_entry, lines)}
        self._entries = {word.upper(): entry for word, entry in entries.items() if not word.islower()} | entries
        lengths = defaultdict[str, set[int]](set)
        for word in self._entries:
            lengths[word[0].lower()].add(len(word))
        self._lengths = {first: sorted(found, reverse=True) for first, found in lengths.items()}
        self.abbreviations = tuple(
            form for word in self._entries if word.endswith(".") for form in (word, word.upper(), word.capitalize())
        )

    def _at(self, text: str, start: int, language: str) -> _Found | None:
        for length in self._lengths.get(text[start].lower(), []):
            word, end = _key(text[start : start + length]), start + length
            forms = (word, word[0].lower() + word[1:], word.lower())
            entry = next((self._entries[form] for form in forms if form in self._entries), None)
            if entry is None or end > len(text):
                continue
            if ending := _ENDING.match(text, end):
                if ending[1].lower() == "s" and not (entry.word.lower() in _CONTRACTED and not word.isupper()):
                    return _Found(start, ending.end(), entry, "'s")
                # A name takes endings, as in "Nguyen'll" and Turkish "SQL'de". But "can't" and "Don't" are other words.
                if ending[1].lower() in ("s", "t") or (
                    entry.word.islower() and language not in ("tr", "az", "fi", "pl")
                ):
                    continue
            if word.isdigit() and _has_unit(text[end : end + 20], language):
                continue
            if _END.match(text, end):
                return _Found(start, end, entry, "")
            plural = _PLURAL.match(text, end) if grammar_of(language or "en").plural_s else None
            is_noun = word[-1].isalpha() and (length > 2 or (length == 2 and entry.word.isupper()))
            if plural and is_noun and not _NO_PLURALS.fullmatch((word + plural[0]).lower()):
                return _Found(start, plural.end(), entry, "s")
        return None

    def _find(self, text: str, language: str) -> Iterator[_Found]:
        end = 0
        for start in _START.finditer(text) if self._entries else ():
            if start.start() >= end and (found := self._at(text, start.start(), language)):
                end = found.end
                yield found

    def respell(self, sentence: str, language: str, region: str) -> str:
        parts, end = [], 0
        for found in self._find(sentence, language):
            saying, english = found.entry.saying, language in ("", "en")
            if found.entry.is_ipa:
                sounds = ipa.as_espeak_writes(saying.strip("/ "), language, region)
                if found.ending and sounds and language != "fr":
                    sounds += ipa.english_s(sounds) if english else "s"
                saying = ipa.hide(sounds)
            else:
                saying = _in_english(saying, found.ending) if english else saying + found.ending
            ends_sentence = found.entry.word.endswith(".") and found.end == len(sentence)
            parts += [sentence[end : found.start], saying + "." * ends_sentence]
            end = found.end
        return "".join(parts) + sentence[end:]

    def split(self, text: str, language: str) -> list[str]:
        """With the lexicon's words at odd places."""
        edges = [edge for found in self._find(text, language) for edge in (found.start, found.end)]
        return [text[start:end] for start, end in pairwise([0, *edges, len(text)])]


@lru_cache(maxsize=4)
def lexicon_of(lines: tuple[str, ...]) -> Lexicon:
    return Lexicon(lines)
