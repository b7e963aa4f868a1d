"""Sentences and pauses from a text that may still be arriving. Where its pieces are cut changes nothing.

The text is taken in stretches, which end at a line's end or where a sentence may. Each decision looks at a set part of
the text, and waits until that has come.
"""

import re
from collections.abc import Iterable, Iterator

import regex

from stretto.text.languages import reads_words
from stretto.text.markup import PARAGRAPH, TERMINAL_CODE, Page, Pause
from stretto.text.sentences import cut_at_sentence_ends, ends_before
from stretto.text.settings import TextSettings

BREATH = Pause(0.15, exact=True)  # where a sentence that is too long has been cut
_LONGEST = 1000  # characters, of a stretch and of what waits for its sentence's end
_LONGEST_WORD = 30
_CLOSER = r"[\p{Pe}\p{Pf}\"'“*_]"
_MAY_END = regex.compile(
    rf"(?V1)\n|(?<=[\p{{Sentence_Terminal}};…]{_CLOSER}{{0,8}})[ \t]"
    rf"|(?<=[\p{{Sentence_Terminal}}--[.?!]]{_CLOSER}{{0,8}})(?=[\p{{L}}\p{{N}}\p{{Ps}}\p{{Pi}}])"
)
_FIRST_LETTER = regex.compile(r"(?=[\p{L}\n])")
_NEXT_START = regex.compile(r"[\p{L}\p{N}\n]")
_NEXT_WORD = regex.compile(r"\w\W")
_UNCLOSED = re.compile(r"\[[^\[\]]*$|\]\([^()]*$|<[/!?A-Za-z][^<>]*$")
_FINISHED = regex.compile(rf"(?r)\p{{Sentence_Terminal}}{_CLOSER}*\s*$")
# What is left of an argument's bytes that were not text, and the plane that hides sounds.
_NOT_TEXT = re.compile("[\ud800-\udfff\U000f0000-\U000fffff]")


class _Arriving:
    def __init__(self, chunks: Iterable[str]) -> None:
        self._windows = (chunk[at : at + _LONGEST] for chunk in chunks for at in range(0, len(chunk), _LONGEST))
        self.text = ""

    def until(self, pattern: regex.Pattern[str], start: int, limit: int) -> int:
        """Where the first match from `start` ends; with none, `limit` or the text's end."""
        while not (found := pattern.search(self.text, start, limit)):
            if len(self.text) >= limit or (window := next(self._windows, None)) is None:
                return min(limit, len(self.text))
            self.text += _NOT_TEXT.sub("\ufffd", window).replace("\u2029", "\n\n")
        return found.end()

    def peek(self, pattern: regex.Pattern[str]) -> str:
        end = self.until(pattern, 0, _LONGEST_WORD)
        return self.text[:end]

    def stretch(self, starts_line: bool, marked_up: bool) -> str:
        # The full stop of a list's number ends nothing.
        end = self.until(_MAY_END, self.until(_FIRST_LETTER, 0, _LONGEST) if starts_line else 0, _LONGEST)
        while marked_up and end < _LONGEST and _is_inside_markup(self.text[:end]):
            end, before = self.until(_MAY_END, end + (self.text[end - 1] not in " \t\n"), _LONGEST), end
            if end == before:
                break
        if end == _LONGEST:
            end = self.text.rfind(" ", 0, end) + 1 or end
        stretch, self.text = self.text[:end], self.text[end:]
        return stretch


def _is_inside_markup(text: str) -> bool:
    """A link or a tag may be wrapped once, but not after a full stop."""
    if text.endswith("\n") and (text.count("\n") > 1 or _FINISHED.search(text)):
        return False
    return bool(_UNCLOSED.search(TERMINAL_CODE.sub("", text))) or (text.count("`") % 2 == 1 and text[-1] != "\n")


def _has_ended(pending: str, source: _Arriving, ends_line: bool, settings: TextSettings) -> bool:
    """It reads no more of the next sentence than it must, so that speech can start."""
    if not _MAY_END.search(f"{pending[-12:].rstrip()} "):
        return False
    if pending.endswith(("? ", "! ")):
        return True
    if ends_line:
        return ends_before(pending, "Xx", settings)
    start = source.peek(_NEXT_START)
    if start.endswith("\n") or not start.strip():
        return ends_before(pending, "Xx", settings)
    # Most ends are plain from one letter. After a number, the word may make it a date.
    if not pending[-3:-2].isdigit() and ends_before(pending, f"{start[-1]}x", settings):
        return True
    return ends_before(pending, source.peek(_NEXT_WORD)[len(start) - 1 :], settings)


def _sentences(text: str, settings: TextSettings) -> list[str]:
    return [sentence.strip() for sentence in cut_at_sentence_ends(" ".join(text.split()), settings) if sentence]


def _unfinished(text: str, settings: TextSettings) -> str:
    return f"{text.rstrip()}," if reads_words(settings) and text.rstrip()[-1:].isalnum() else text


def sentences_as_they_come(chunks: Iterable[str], settings: TextSettings) -> Iterator[str | Pause]:
    """Each sentence without its markup, and any pause but the usual one. A single line break is a space."""
    source, page = _Arriving(chunks), Page(settings) if reads_words(settings) else None
    pending, starts_line = "", True
    while stretch := source.stretch(starts_line, page is not None):
        plain: list[str | Pause] = [PARAGRAPH if starts_line and stretch.isspace() else stretch]
        for part in page.read(stretch, starts_line) if page else plain:
            if isinstance(part, str):
                pending += re.sub(r"\s+", " ", part if pending[-1:].strip() else part.lstrip())
            else:
                yield from _sentences(_unfinished(pending, settings) if part.exact else pending, settings)
                yield part
                pending = ""
        starts_line = stretch.endswith("\n")
        if _has_ended(pending, source, starts_line, settings):
            yield from _sentences(pending, settings)
            pending = ""
        elif len(pending) > _LONGEST:
            *finished, last = _sentences(pending, settings)
            yield from finished
            pending = last + " " * pending.endswith(" ")
            if len(pending) > _LONGEST:
                gap = regex.search(r"(?r)[,;:，、] ?(?=\p{L})", pending, pos=_LONGEST // 2) or regex.search(
                    r"(?r)(?<!\d\S* \S*)(?<=\p{L}) (?=\p{L})", pending, pos=_LONGEST // 2
                )
                end = gap.end() if gap else len(pending)
                yield from (_unfinished(pending[:end], settings).strip(), BREATH)
                pending = pending[end:]
    yield from _sentences(pending, settings)
