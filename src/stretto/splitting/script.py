"""The text that was read, from a plain file or from subtitles."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import regex

from stretto.errors import InputError
from stretto.files import read_text
from stretto.recognition.differences import Passage
from stretto.recognition.words import find_words
from stretto.splitting.asides import SOFT_BREAK, as_said
from stretto.splitting.matching import Match, Matcher
from stretto.splitting.report import LeftOutText
from stretto.splitting.subtitles import subtitle_text

_MAX_BYTES = 10_000_000
_DOCUMENT_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF")  # .docx, .odt and .epub; .doc; .pdf
_FORMATTED = re.compile(r"\s*(\{\\rtf|<\?xml|<!doctype html|<html)", re.IGNORECASE)
# Nobody reads these.
_UNREAD = regex.compile(
    r"""
    ^\d+[.,]\d+\t\d+[.,]\d+\t                                   # the times of Audacity's labels
    | ^[ \t]*(?:\#{1,6}|[*>•])\ (?=.*\w) | ^[ \t]*[-*=_~\#][-*=_~\# \t]{2,}$  # a heading's or a list's mark, a rule
    | \[\^?(?:\d{1,3}|\p{L})\] | (?<=\p{L}{3}|[^\w\s])[⁰¹²³⁴-⁹ᵃ-ᵛᶜᶠⁱⁿ①-⑳§]+ | [†‡¶♪♫]  # a footnote's mark, music
    | [\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]             # invisible
    """,
    regex.VERBOSE | regex.MULTILINE,
)
_EMPHASIS = regex.compile(r"(?<![\s*])\*++|\*++(?=\S)|(?<![\p{L}\p{N}])_++|_++(?![\p{L}\p{N}])")
_WORDS_WITHOUT_A_STOP = 50


def _is_a_document(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():  # a pipe can be read only once
            with path.open("rb") as file:
                return file.read(4) in _DOCUMENT_MARKS
    return False


def _nothing_or_a_space(mark: regex.Match[str]) -> str:
    """A footnote's mark may be all that parts two sentences."""
    return " " * (
        mark.string.endswith(tuple(".,;!?"), 0, mark.start()) and mark.string[mark.end() : mark.end() + 1].isalpha()
    )


def read_script(path: Path) -> str:
    """Its lines keep their numbers."""
    document = InputError(f"{path}: is a formatted document. Save it as plain text, in UTF-8, and give that.")
    if _is_a_document(path):
        raise document
    text = read_text(path, _MAX_BYTES).replace(SOFT_BREAK, " ").replace("\f", " ")
    if (words := subtitle_text(path, text)) is None and _FORMATTED.match(text):
        raise document
    text = regex.sub("[ﬀ-ﬆ]", lambda match: unicodedata.normalize("NFKC", match[0]), text if words is None else words)
    # A dataset's list cannot hold a pipe, which people also type for the full stop of Indic scripts.
    text = regex.sub(r"(?<=[\p{Devanagari}\p{Bengali}\p{Gurmukhi}] ?)\|", "।", text).replace("|", " ")
    text = _UNREAD.sub(_nothing_or_a_space, unicodedata.normalize("NFC", text)).replace("\0", "")
    if not any(map(str.isalpha, text)):
        raise InputError(f"{path}: holds no words. Give the text that was read, or leave out --text.")
    return text


class Script:
    def __init__(self, written: str, heard: Passage, language: str) -> None:
        """`heard` is all that was heard, and settles which of the text's asides were said."""
        text = _EMPHASIS.sub("", as_said(written, heard, language))
        self.passage = Passage(text, words := find_words(text, language))
        self.matcher = Matcher(self.passage)
        # As automatic captions are.
        stops = len(regex.findall(r"\p{Terminal_Punctuation}", text))
        self.lacks_punctuation = stops * _WORDS_WITHOUT_A_STOP < len(words)

    def left_out(self, matches: Iterable[Match], kept: Iterable[range]) -> Iterator[LeftOutText]:
        text, words = self.passage
        reasons, lines = (
            ["it was not heard"] * len(words),
            [match.end() for match in re.finditer(f"[\n{SOFT_BREAK}]", text)],
        )
        for match in matches:
            reasons[match.start : match.end] = ["its speech makes no clip"] * (match.end - match.start)
        for span in kept:
            reasons[span.start : span.stop] = [""] * len(span)
        for reason, run in groupby(range(len(words)), reasons.__getitem__):
            if reason:
                part = Passage(text, [words[at] for at in run])
                start, end, *_ = part.words[0]
                yield LeftOutText(1 + bisect_right(lines, end - len(text[start:end].lstrip())), part.written(), reason)
