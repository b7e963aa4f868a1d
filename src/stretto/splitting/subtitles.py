"""The words of a subtitle file."""

import html
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pysubs2

from stretto.errors import InputError

_FORMATS = {".ass": "ass", ".ssa": "ssa", ".ttml": "ttml", ".dfxp": "ttml", ".smi": "sami", ".sami": "sami"}
# Subtitles are often saved as .txt.
_MARKS = {"vtt": r"\A\s*WEBVTT", "srt": r"^[ \t]*\d+:[\d:.,]+ *--> *\d+:[\d:.,]+", "ass": r"^Dialogue: \d+,\d+:"}
# pysubs2 would take a line with two words' times for the start of a cue.
_WORD_TIME = re.compile(r"<\d[\d:.]+>")
_TURN = re.compile(r"^\s*[-–—]\s*(?=\D)|>>+")  # marks another speaker


def _new_part(before: Sequence[str], lines: Sequence[str]) -> str:
    text = " ".join(lines)
    shown = (" ".join(before[at:]) for at in range(len(before)))
    return next((text[len(old) :] for old in shown if f"{text} ".startswith(f"{old} ")), text)


def _unrolled(cues: Sequence[list[str]]) -> list[str]:
    """Rolling captions begin each cue with the last lines of the one before."""
    whole, new = [" ".join(lines) for lines in cues], [_new_part(*pair) for pair in pairwise([[], *cues])]
    return new if 3 * sum(map(str.__ne__, whole, new)) > len(cues) else whole


def subtitle_text(path: Path, text: str) -> str | None:
    """A line for each cue, or None if these are no subtitles."""
    marked = (form for form, mark in _MARKS.items() if re.search(mark, text, re.MULTILINE))
    form = next(marked, _FORMATS.get(path.suffix.lower()))
    if form is None:
        return None
    try:
        events = pysubs2.SSAFile.from_string(_WORD_TIME.sub("", text), form).get_text_events()
    except (pysubs2.Pysubs2Error, ValueError, LookupError, ParseError) as error:
        raise InputError(f"{path}: these subtitles cannot be read ({error}). Save them as SubRip or WebVTT.") from None
    # In WebVTT, what follows a blank line is a comment or the next cue's name.
    texts = (event.plaintext.partition("\n\n")[0] if form == "vtt" else event.plaintext for event in events)
    cues = ([" ".join(_TURN.sub(" ", line).split()) for line in html.unescape(each).split("\n")] for each in texts)
    return "\n".join(_unrolled([list(filter(None, lines)) for lines in cues]))
