"""What a voice would say of a text."""

from stretto.text.markup import Pause
from stretto.text.reading import read_sentences, read_whole
from stretto.text.settings import TextSettings
from stretto.text.streaming import sentences_as_they_come


def said(text, **settings):
    return " ".join(sentence.symbols for sentence in read_sentences(text, TextSettings(**settings)))


def with_pauses(text, **settings):
    """Sentences with "|" between them, and the seconds of any pause but the usual one."""
    shown = []
    for part in read_whole(text, TextSettings(**settings), quoting=True):
        if not isinstance(part, Pause):
            shown.append(part.symbols)
        elif shown and isinstance(shown[-1], float):
            shown[-1] = max(shown[-1], part.seconds)
        elif shown:
            shown.append(part.seconds)
    return " | ".join(map(str, shown))


def split_sentences(text, settings):
    return [part for part in sentences_as_they_come([text], settings) if isinstance(part, str)]


def rows(table):
    """Of a table with " | " between its columns."""
    return [line.split(" | ") for line in table.strip().split("\n")]
