"""A text as the sentences, symbols and pauses that a voice speaks. It reads the same whole and in pieces."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import regex
from text_unidecode import unidecode

from stretto.display import counted, excerpt
from stretto.errors import InputError
from stretto.events import Log
from stretto.text.fit import Misfit, find_misfit, unread_letters, why_digits_stay
from stretto.text.intonation import as_statement, closed, falls
from stretto.text.languages import language_of, reads_words, scripts_of
from stretto.text.markup import Pause
from stretto.text.normalise import normalise
from stretto.text.phonemes import Sounds, phonemise
from stretto.text.phrases import cut_into_phrases
from stretto.text.sentences import check_length
from stretto.text.settings import TextSettings
from stretto.text.streaming import BREATH, sentences_as_they_come
from stretto.text.symbols import as_read, decomposed_for, describe, nearest_symbols, stand_ins

log = Log(__name__)

# With more of its words misread, a sentence is in the wrong notation or for the wrong voice.
_MISREAD_SHARE = 1 / 3
_NAME_WORDS = 3  # of a name in Latin letters, such as "OK" or "Visual Studio Code", that stands as a sentence
_REFUSED_SHARE = 0.8  # of a whole text's letters


@dataclass(frozen=True)
class Sentence:
    text: str  # as written, without its markup
    symbols: str  # what the model is given, before any start, end and blank tokens


@dataclass
class _Phrase:
    written: str
    words: str
    goes_on: bool
    refusal: tuple[str, str] | None = None  # why it cannot be said: without any of the text, and in full


@dataclass
class _Reader:
    """Reads a text's sentences, and keeps count of what it could not do."""

    settings: TextSettings
    quoting: bool
    start: str = ""  # of the text
    said: int = 0
    paused: bool = False
    silent: int = 0
    refused: list[str] = field(default_factory=list)
    unread: Counter[str] = field(default_factory=Counter)  # letters, by the message that says why
    dropped: Counter[str] = field(default_factory=Counter)
    lost: Counter[str] = field(default_factory=Counter)
    replaced: dict[str, str] = field(default_factory=dict)
    misfits: dict[str, tuple[int, str, Misfit]] = field(default_factory=dict)

    def read(self, parts: Iterable[str | Pause]) -> list[Sentence | Pause]:
        plan = [each for part in parts for each in ([part] if isinstance(part, Pause) else self._phrases(part))]
        spellings = iter(self._spell([each for each in plan if isinstance(each, _Phrase)]))
        read: list[Sentence | Pause] = []
        for each in plan:
            if isinstance(each, Pause):
                self.paused |= each.written
                read.append(each)
            elif symbols := self._in_alphabet(each, next(spellings)):
                self.said += 1
                read += [Sentence(each.written, symbols), *([BREATH] if each.goes_on else [])]
        return read

    def _phrases(self, written: str) -> list[_Phrase]:
        settings, language = self.settings, language_of(self.settings)
        self.start = self.start or written
        words = normalise(written, settings, self.dropped)
        marks = reads_words(settings) and (not settings.symbols or nearest_symbols(".", settings.symbols).strip())
        if marks:
            words = as_statement(words) if falls(words, language) else closed(words)
        *firsts, last = cut_into_phrases(written, words, language)
        return [
            *(_Phrase(text, closed(said, ",") if marks else said, True) for text, said in firsts),
            _Phrase(*last, False),
        ]

    def _spell(self, phrases: list[_Phrase]) -> list[str]:
        if self.settings.phonemes:
            sounds = phonemise([phrase.words for phrase in phrases], self.settings)
            again = [at for at, phrase in enumerate(phrases) if self._mend(phrase, sounds[at])]
            for at, said in zip(again, phonemise([phrases[at].words for at in again], self.settings), strict=True):
                sounds[at] = said
            return [said.symbols for said in sounds]
        for phrase in phrases:
            unknown = set(re.findall("[0-9]", phrase.words)) - set(self.settings.symbols)
            if unknown and (why := why_digits_stay([phrase.words], self.settings)):
                cause = f"cannot be said, since {why}."
                phrase.refusal = f"Its digits {cause}", f"The digits in {excerpt(phrase.written)} {cause}"
        return [phrase.words for phrase in phrases]

    def _mend(self, phrase: _Phrase, sounds: Sounds) -> bool:
        """Take out the letters that espeak-ng would call by their names. Returns whether the words have changed."""
        if not (misfit := find_misfit(phrase.words, sounds, self.settings)):
            return False
        words, unread = phrase.words, unread_letters(self.settings.phonemes)
        if misfit.misread and self.settings.reading != "coqui":
            left = unread.sub("", words)
            own = "".join(rf"\p{{{script}}}" for script in scripts_of(self.settings.phonemes))
            if misfit.foreign:
                is_name = left == words and misfit.misread < _NAME_WORDS
                hopeless = not (regex.search(f"[{own}]", unread.sub("", phrase.written)) or is_name)
            else:
                names = sounds.named and "Latin" in own and regex.fullmatch(r"\p{Latin}+", sounds.named)
                left = left.translate({ord(letter): unidecode(letter) for letter in sounds.named} if names else {})
                hopeless = not names and not sounds.unknown and misfit.misread > _MISREAD_SHARE * len(words.split())
            in_full = f"The text {misfit}. {misfit.remedy}."
            if hopeless:
                phrase.refusal = f"It {misfit.cause}. {misfit.remedy}.", in_full
                return False
            self.dropped.update(foreign := "".join(unread.findall(words)))
            self.unread[in_full] += len(foreign)
            misfit = (
                misfit._replace(remedy="Say such words in text.lexicon") if misfit.foreign or left != words else misfit
            )
            phrase.words = _tidied(left) if left != words else words
        count, example, _ = self.misfits.get(misfit.cause, (0, phrase.written, misfit))
        self.misfits[misfit.cause] = count + 1, example, misfit
        return phrase.words != words

    def _in_alphabet(self, phrase: _Phrase, spelling: str) -> str:
        """Or "" if nothing of it can be said."""
        settings, spelling = self.settings, as_read(spelling, self.settings)
        if phrase.refusal:
            self.refused.append(phrase.refusal[self.quoting])
            self.unread[phrase.refusal[1]] += sum(map(str.isalpha, phrase.written))
            return ""
        if settings.symbols:
            spelling = decomposed_for(settings.symbols, spelling) if settings.reading == "coqui" else spelling
            nearest = stand_ins([spelling], settings)
            self.lost.update(symbol for symbol in spelling if nearest.get(symbol) == "")
            self.replaced |= {symbol: near for symbol, near in nearest.items() if near}
            spelling = spelling.translate(str.maketrans(nearest))
            spelling = " ".join(spelling.split()) if nearest and reads_words(settings) else spelling
            lost_a_letter = any(symbol.isalpha() and not near for symbol, near in nearest.items())
            spelling = _tidied(spelling) if lost_a_letter and reads_words(settings) else spelling
        self.silent += not any(map(str.isalnum, spelling))
        return spelling if any(map(str.isalnum, spelling)) else ""

    def require_something(self) -> None:
        if self.refused and not self.said:
            raise InputError(self.unread.most_common(1)[0][0])
        if not self.start and not self.paused:
            raise InputError("The text is empty, so it has nothing that this voice can say. Give some words to speak.")
        if self.start and not self.said:
            alphabet = f" Its alphabet is {self.settings.symbols!r}." if self.settings.symbols else " Give some words."
            raise InputError(f"{self.start[:60]!r} has nothing that this voice can say.{alphabet}")

    def report_refusals(self) -> None:
        for cause in self.refused:
            log.warning("Left out a sentence. %s", cause)
        self.refused.clear()

    def report(self) -> None:
        def listed(symbols: Counter[str]) -> str:
            return describe(symbols) if self.quoting else f"{symbols.total():,}, which 'stretto pronounce' names"

        self.report_refusals()
        for cause, (count, example, misfit) in self.misfits.items():
            where = counted(count, "sentence") + (f", such as {excerpt(example)}" if self.quoting else "")
            log.warning("The text %s (%s). %s.", cause, where, misfit.remedy)
        if self.replaced and self.quoting:
            nearest = ", ".join(f"{symbol!r} as {near!r}" for symbol, near in self.replaced.items())
            log.info("This voice was not trained on some symbols, so it reads %s.", nearest)
        if self.lost:
            log.warning("Left out symbols that this voice was not trained on: %s", listed(self.lost))
        if self.dropped:
            log.warning("Left out characters that cannot be said: %s", listed(self.dropped))
        if self.silent:
            log.warning("Left out %s with nothing to say.", counted(self.silent, "sentence"))


def _tidied(words: str) -> str:
    """Without the marks and spaces that a word which was taken out has left behind."""
    words = re.sub(r' ?(?:\( *\)|" *")', "", " ".join(words.split()))
    return re.sub(r"^[,;: ]+", "", re.sub(r"[,;:]? +(?=[,;:.!?])", "", words))


def read_as_it_comes(chunks: Iterable[str], settings: TextSettings, quoting: bool) -> Iterator[Sentence | Pause]:
    """What is left out or may be misread is logged: with examples from the text only if `quoting`.

    InputError, which does quote, says why nothing can be said.
    """
    reader = _Reader(settings, quoting)
    for part in sentences_as_they_come(chunks, settings):
        read = reader.read([part])
        if reader.said:
            reader.report_refusals()
        yield from read
    reader.require_something()
    reader.report()


def read_whole(text: str, settings: TextSettings, quoting: bool) -> list[Sentence | Pause]:
    """As `read_as_it_comes`, with fewer calls of espeak-ng. A text of which little can be said is refused."""
    check_length(text)
    reader = _Reader(settings, quoting)
    read = reader.read(sentences_as_they_come([text], settings))
    reader.require_something()
    if reader.unread.total() > _REFUSED_SHARE * sum(map(str.isalpha, text)):
        raise InputError(reader.unread.most_common(1)[0][0])
    reader.report()
    return read


def read_sentences(text: str, settings: TextSettings) -> list[Sentence]:
    """The sentences that have something to say, in the voice's alphabet if it has one yet."""
    return [each for each in read_whole(text, settings, quoting=True) if isinstance(each, Sentence)]
