"""A text as the sentences and symbols that a voice speaks."""

import re
from collections import Counter
from dataclasses import dataclass

from stretto.display import counted, excerpt
from stretto.errors import InputError
from stretto.events import Log
from stretto.text.fit import find_misfit, unread_letters, why_digits_stay
from stretto.text.lexicon import lexicon_of
from stretto.text.normalise import normalise
from stretto.text.phonemes import phonemise
from stretto.text.sentences import check_length, split_sentences
from stretto.text.settings import TextSettings
from stretto.text.symbols import as_read, decomposed_for, describe, nearest_symbols

log = Log(__name__)

# A foreign name is left out with a warning. More than this share of the words means the wrong voice.
_MISREAD_SHARE = 1 / 3


@dataclass(frozen=True)
class Sentence:
    text: str  # as written
    symbols: str  # what the model is given, before any start, end and blank tokens


def _phonemes(texts: list[str], settings: TextSettings, dropped: Counter[str]) -> list[str]:
    sounds = phonemise(texts, settings)
    found = [(text, find_misfit(text, said, settings)) for text, said in zip(texts, sounds, strict=True)]
    misfits = [(text, misfit) for text, misfit in found if misfit]
    if settings.reading == "v2" and any(misfit.misread for _, misfit in misfits):
        if sum(misfit.misread for _, misfit in misfits) > _MISREAD_SHARE * sum(len(text.split()) for text in texts):
            worst = max((misfit for _, misfit in misfits), key=lambda misfit: misfit.misread)
            raise InputError(f"The text {worst}. {worst.remedy}.")
        unread = unread_letters(settings.phonemes)
        dropped.update("".join(run for text in texts for run in unread.findall(text)))
        sounds = phonemise([" ".join(unread.sub(" ", text).split()) for text in texts], settings)
    counts = Counter(misfit.cause for _, misfit in misfits)
    for text, misfit in {misfit.cause: (text, misfit) for text, misfit in reversed(misfits)}.values():
        where = f"{counted(counts[misfit.cause], 'sentence')}, such as {excerpt(text)}"
        log.warning("The text %s (%s). %s.", misfit.cause, where, misfit.remedy)
    return [lexicon_of(settings.lexicon).sound(said.symbols) for said in sounds]


def _in_alphabet(spellings: list[str], settings: TextSettings) -> list[str]:
    alphabet = settings.symbols
    if settings.reading == "coqui":
        spellings = [decomposed_for(alphabet, spelling) for spelling in spellings]
    unknown = Counter(symbol for spelling in spellings for symbol in spelling if symbol not in alphabet)
    nearest = {symbol: nearest_symbols(symbol, alphabet) if settings.reading == "v2" else "" for symbol in unknown}
    fitted = [spelling.translate(str.maketrans(nearest)) for spelling in spellings]
    if any(symbol.isalnum() for spelling in fitted for symbol in spelling):
        if marks := [f"{symbol!r} as {near!r}" for symbol, near in nearest.items() if near and not symbol.isalpha()]:
            log.info("This voice was not trained on some marks, so it reads %s.", ", ".join(marks))
        if lost := Counter({symbol: count for symbol, count in unknown.items() if not nearest[symbol]}):
            log.warning("Left out symbols that this voice was not trained on: %s", describe(lost))
    return fitted


def read_sentences(text: str, settings: TextSettings) -> list[Sentence]:
    """The sentences that have something to say, in the voice's alphabet if it has one yet.

    What is left out or may be misread is logged. InputError says why nothing, or too little, can be said.
    """
    check_length(text)
    written, dropped = split_sentences(text, settings), Counter[str]()
    spellings = [normalise(sentence, settings, dropped) for sentence in written]
    if settings.phonemes:
        spellings = _phonemes(spellings, settings, dropped)
    elif (why := why_digits_stay(spellings, settings)) and set(re.findall("[0-9]", "".join(spellings))) - set(
        settings.symbols
    ):
        raise InputError(f"The digits in {excerpt(text)} cannot be said, since {why}.")
    spellings = [as_read(spelling, settings) for spelling in spellings]
    if settings.symbols:
        spellings = _in_alphabet(spellings, settings)
    sentences = [Sentence(*pair) for pair in zip(written, spellings, strict=True) if any(map(str.isalnum, pair[1]))]
    if not sentences:
        alphabet = f" Its alphabet is {settings.symbols!r}." if settings.symbols else " Give some words."
        raise InputError(f"{text[:60]!r} has nothing that this voice can say.{alphabet}")
    if dropped:
        log.warning("Left out characters that cannot be said: %s", describe(dropped))
    if silent := len(written) - len(sentences):
        log.warning("Left out %s with nothing to say.", counted(silent, "sentence"))
    return sentences
