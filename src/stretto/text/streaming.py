"""Sentences from text that is still arriving, or that is too long to read at once."""

import re
from collections.abc import Iterable, Iterator

import regex

from stretto.text.sentences import split_sentences
from stretto.text.settings import TextSettings

_WINDOW = 2000  # characters that are split at once
_PARAGRAPH_END = re.compile(r"\n[^\S\n]*\n|\u2029")
_FINISHED_LINE = regex.compile(r"\p{Sentence_Terminal}[\p{Pe}\p{Pf}\"']*[^\S\n]*\n\Z")


def _windows(chunks: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """With whether each is the end of its chunk."""
    for chunk in chunks:
        for start in range(0, len(chunk), _WINDOW):
            yield chunk[start : start + _WINDOW], start + _WINDOW >= len(chunk)


def sentences_as_they_come(chunks: Iterable[str], settings: TextSettings) -> Iterator[tuple[str, bool]]:
    """Each sentence as written, and whether a paragraph has ended before it. A single line break is a space.

    The last sentence waits for more text, unless its chunk ends with a full stop and a line break.
    """
    pending, after_paragraph = "", False
    for window, ends_chunk in _windows(chunks):
        *finished, pending = _PARAGRAPH_END.split(pending + window)
        for paragraph in finished:
            for sentence in split_sentences(paragraph, settings):
                yield sentence, after_paragraph
                after_paragraph = False
            after_paragraph = True
        sentences, spaces = split_sentences(pending, settings), pending[len(pending.rstrip()) :]
        waiting = sentences.pop() if sentences and not (ends_chunk and _FINISHED_LINE.search(pending)) else ""
        pending = waiting + ("\n" if "\n" in spaces else spaces[:1])
        for sentence in sentences:
            yield sentence, after_paragraph
            after_paragraph = False
    for sentence in split_sentences(pending, settings):
        yield sentence, after_paragraph
