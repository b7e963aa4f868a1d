"""The text that was read, from a plain file or from subtitles."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import pysubs2
import regex

from stretto.errors import InputError
from stretto.files import read_text
from stretto.recognition.differences import Passage
from stretto.recognition.words import find_words
from stretto.splitting.matching import Match, Matcher
from stretto.splitting.report import LeftOutText

_MAX_BYTES = 10_000_000
_FORMATTED = re.compile(r"\s*(%PDF|\{\\rtf|<\?xml|<!doctype html|<html)", re.IGNORECASE)
_CUE = re.compile(r"^[ \t]*[\d:.,]+ *--> *[\d:.,]+", re.MULTILINE)
# Nobody reads these: a heading's or a list's mark, a rule across the page, a footnote's number, a soft hyphen.
_UNREAD = re.compile(
    r"^[ \t]*(?:#{1,6}|[*>•]) (?=.*\w)|^[ \t]*[-*=_~#][-*=_~# \t]{2,}$|\[\^?\d{1,3}\]|\xad", re.MULTILINE
)
_BROKEN_WORD = regex.compile(r"\b(\p{L}++)-[ \t]*\n[ \t]*(\p{Ll}++)")


def _mend_broken_words(text: str) -> str:
    """The hyphen at a line's end stays, unless the text has the word without it elsewhere."""
    whole = set(regex.findall(r"\p{L}+", text.lower())) if _BROKEN_WORD.search(text) else set()

    def mended(match: regex.Match[str]) -> str:
        hyphen = "" if (match[1] + match[2]).lower() in whole else "-"
        return f"{match[1]}{hyphen}{match[2]}\0"

    # The line still ends, after the word's punctuation, so that lines keep their numbers.
    return re.sub(r"\0(\S*)[ \t]?", lambda match: match[1] + "\n", _BROKEN_WORD.sub(mended, text))


def read_script(path: Path) -> str:
    """Its lines keep their numbers."""
    text = read_text(path, _MAX_BYTES)
    if _FORMATTED.match(text):
        raise InputError(f"{path}: is a formatted document. Save it as plain text, in UTF-8.")
    if _CUE.search(text):  # a blank line ends a cue, and comments may follow it
        cues = pysubs2.SSAFile.from_string(text, "vtt" if text.startswith("WEBVTT") else "srt")
        text = "\n".join(cue.plaintext.partition("\n\n")[0].replace("\n", " ") for cue in cues)
    # A dataset's list cannot hold a pipe, which people also type for the full stop of Indic scripts.
    text = regex.sub(r"(?<=[\p{Devanagari}\p{Bengali}\p{Gurmukhi}] ?)\|", "।", text).replace("|", " ")
    text = _mend_broken_words(_UNREAD.sub("", text))
    if not any(map(str.isalpha, text)):
        raise InputError(f"{path}: holds no words. Give the text that was read, or leave out --text.")
    return text


class Script:
    def __init__(self, text: str, language: str) -> None:
        self.passage = Passage(text, find_words(text, language))
        self.matcher = Matcher(self.passage)

    def left_out(self, matches: Iterable[Match], kept: Iterable[range]) -> Iterator[LeftOutText]:
        text, words = self.passage
        reasons, lines = ["it was not heard"] * len(words), [match.end() for match in re.finditer("\n", text)]
        for match in matches:
            reasons[match.start : match.end] = ["its speech makes no clip"] * (match.end - match.start)
        for span in kept:
            reasons[span.start : span.stop] = [""] * len(span)
        for reason, run in groupby(range(len(words)), reasons.__getitem__):
            if reason:
                part = Passage(text, [words[at] for at in run])
                start, end, *_ = part.words[0]
                yield LeftOutText(1 + bisect_right(lines, end - len(text[start:end].lstrip())), part.written(), reason)
