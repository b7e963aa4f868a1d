"""Whether a dataset's transcripts are read as they were meant, and notes on what was done to them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import regex

from stretto.data.cache.spelling import Spelt, spell
from stretto.data.clips import Clip, Corpus
from stretto.display import counted, excerpt, listing, printable
from stretto.errors import InputError
from stretto.text.fit import Misfit, why_digits_stay
from stretto.text.languages import (
    UNDETERMINED,
    contradicts,
    guess_language,
    is_mostly_latin,
    language_of,
    reads_words,
    with_language,
)
from stretto.text.settings import TextSettings

# With more of its transcripts misread, the settings are wrong for the dataset, and skipping those would hide it.
_MISREAD_SHARE = 0.2
_EXAMPLES = 3
# Names such as "McDonald" are rarer than this.
_CASED_SHARE = 0.05
_RARE_USES = 2
_CHARACTERS_FOR_RARITY = 20_000
_SYMBOLS_SHOWN = 12
# With the numbers, which every language has words for, these hold a language's usual sounds and letters.
_WORDS = {
    "en": "measure this thing shoe good boy cow bird cat cup yes judge zoo quick box happy father law",
    "de": "schön können müde Glück ich Buch Pferd Straße Leute jung Käse Ring",
    "es": "niño llave perro jamón chico agua cada beso fácil",
    "fr": "peu peur lune jeune chat agneau brun bon vin oui gare fille",
    "it": "figlio gnocchi scena zero pizza gioco cielo porta bello fuoco",
    "nl": "huis deur muur goed lachen jong nieuw koud sjaal zee fiets bad",
    "pt": "filho ninho carro pão mãe chave hoje casa avó gato fim",
}
_NUMBERS = (*range(1, 13), 20, 30, 40, 50, 100, 1000)


def _misfit_notes(clips: Sequence[Clip], misfits: Sequence[Misfit | None]) -> list[str]:
    by_cause = defaultdict[str, list[tuple[Clip, Misfit]]](list)
    for clip, misfit in zip(clips, misfits, strict=True):
        if misfit:
            by_cause[misfit.cause].append((clip, misfit))
    notes = []
    for cause, found in sorted(by_cause.items(), key=lambda item: -len(item[1])):
        examples = ", ".join(f"{printable(clip.id)} {excerpt(m.example or clip.text)}" for clip, m in found[:_EXAMPLES])
        count = f"{len(found):,} of {counted(len(clips), 'transcript')}"
        notes.append(f"In {count} the text {cause}: {examples}. {found[0][1].remedy}.")
    return notes


def refusal(clips: Sequence[Clip], spelt: Spelt) -> str:
    """Why no new voice should be trained on the transcripts as they are read, or ""."""
    settings, texts = spelt.settings, [clip.text for clip in clips]
    harmful = [misfit if misfit and misfit.misread else None for misfit in spelt.misfits]
    if sum(map(bool, harmful)) > _MISREAD_SHARE * len(clips):
        notes = _misfit_notes(clips, harmful)
        return f"text.phonemes = '{settings.phonemes}' does not fit these transcripts.{listing(notes)}"
    language = language_of(settings)
    if settings.phonemes and not settings.language and contradicts(guess := guess_language(texts), language):
        return (
            f"the transcripts look like '{guess}', as in {excerpt(texts[0])}, but text.phonemes is"
            f" '{settings.phonemes}'. Set text.phonemes to their language or, if those phonemes are meant, name the"
            " language with text.language."
        )
    if (
        language == UNDETERMINED
        and is_mostly_latin(" ".join(texts))
        and (why := why_digits_stay(spelt.symbols, settings))
    ):
        return f"the transcripts' digits cannot be spelt out, since {why}."
    return ""


def _counts(counts: Counter[str] | dict[str, int]) -> str:
    shown = [f"'{printable(symbol)}' x{count}" for symbol, count in list(counts.items())[:_SYMBOLS_SHOWN]]
    return ", ".join(shown) + (f", and {len(counts) - len(shown)} more" if len(counts) > len(shown) else "")


def _case_is_sound(texts: Sequence[str]) -> str:
    """An example, if capitals seem to be sounds of their own, as in Buckwalter's Arabic."""
    inner = [word for text in texts for word in regex.findall(r"(?<!\S)\S*?\p{Ll}\p{Lu}\S*", text)]
    if len(inner) > max(_CASED_SHARE * sum(len(text.split()) for text in texts), 1):
        return inner[0]
    forms = Counter(text.lower() for text in set(texts))
    twins = [text for text in texts if forms[text.lower()] > 1 and not text.islower()]
    return twins[0] if len(twins) > _CASED_SHARE * len(texts) else ""


def _character_notes(texts: Sequence[str], spelt: Spelt, given: TextSettings) -> Iterator[str]:
    settings = spelt.settings
    language = language_of(settings)
    if language not in (given.language, UNDETERMINED) and not given.language:
        yield f"The transcripts look like '{language}', and are read so. Set text.language if that is wrong."
    elif given.language and contradicts(guess := guess_language(texts), language):
        yield f"The transcripts look like '{guess}', but are read as '{language}'. Set text.language if that is wrong."
    digits = [bool(re.search("[0-9]", symbols)) for symbols in spelt.symbols]
    if spelled := sum(bool(re.search("[0-9]", text)) and not kept for text, kept in zip(texts, digits, strict=True)):
        done = f"Spelt out the numbers of {counted(spelled, 'transcript')}"
        if not reads_words(settings):
            yield f"{done} in English."
        elif language in ("", "en"):
            yield f"{done} in English. For another language, set text.language."
        else:
            yield f"{done} in '{language}'."
    if why := why_digits_stay(spelt.symbols, settings):
        yield f"The digits of {counted(sum(digits), 'transcript')} stay as they are, since {why}."


def _notes(clips: Sequence[Clip], spelt: Spelt, given: TextSettings) -> list[str]:
    """`given` is the settings before they took the transcripts' language."""
    texts, notes = [clip.text for clip in clips], _misfit_notes(clips, spelt.misfits)
    if not given.phonemes:
        notes += _character_notes(texts, spelt, given)
        if {"standard", "lower"} & set(given.cleaners) and (word := _case_is_sound(texts)):
            notes.append(
                f"Capitals seem to be sounds of their own, as in {excerpt(word)}, and lower case merges them. If they"
                " are, set text.cleaners=[]."
            )
    invisible = {symbol: count for symbol, count in spelt.dropped.items() if not symbol.isprintable()}
    if invisible:
        notes.append(f"Dropped invisible characters: {_counts(invisible)}.")
    if signs := {symbol: count for symbol, count in spelt.dropped.items() if symbol not in invisible}:
        notes.append(f"Dropped signs that are not said: {_counts(signs)}.")
    alphabet = Counter("".join(spelt.symbols))
    rare = {symbol: count for symbol, count in sorted(alphabet.items()) if count <= _RARE_USES}
    if rare and alphabet.total() >= _CHARACTERS_FOR_RARITY:
        notes.append(f"Of {len(alphabet)} symbols, these are too rare to learn: {_counts(rare)}.")
    return notes


def read(corpus: Corpus, folder: Path, given: TextSettings, needed: bool, screen: bool) -> tuple[Spelt, str]:
    """The transcripts in symbols, and why no new voice should be trained on them, or "". The corpus gains notes."""
    texts = [clip.text for clip in corpus.clips]
    if not needed:
        return Spelt(given, [""] * len(texts), [None] * len(texts), Counter()), ""
    spelt = spell(texts, folder, with_language(given, texts))
    predates_the_check = given.reading == "v1" and not screen
    if (unfit := refusal(corpus.clips, spelt)) and not predates_the_check:
        raise InputError(f"{corpus.metadata}: {unfit}")
    corpus.notes += _notes(corpus.clips, spelt, given)
    return spelt, unfit


def common_words(folder: Path, settings: TextSettings) -> dict[str, str]:
    """Words that any voice of the language must be able to say, each with its symbols."""
    if (language := language_of(settings)) in ("", UNDETERMINED):
        return {}
    words = [*_WORDS.get(language, "").split(), *map(str, _NUMBERS)]
    spelt = spell(words, folder, settings)
    return {
        word: symbols for word, symbols, misfit in zip(words, spelt.symbols, spelt.misfits, strict=True) if not misfit
    }
