"""What a reader may say or pass over, such as "(sighs)", "ANN:" or a page's number. What was heard decides."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate, groupby, pairwise

import regex
from rapidfuzz import fuzz

from stretto.recognition.differences import Passage
from stretto.recognition.words import UNSPACED, find_words

# Stands for the end of a line that is no end in the text, so that the lines keep their numbers.
SOFT_BREAK = "\v"

_ASIDE = regex.compile(
    r"""
    ^[ \t]*[\[(]?\d+:\d\d[\d:.,]*[\])]?                         # a time
    | ^[ \t]*\d{1,4}[.):]?(?=[ \t]+[\p{Lu}"“‘])                 # a line's or a verse's number
    | (?:^[ \t]*|(?<=[.!?]\ ))\p{Lu}[\w'’.-]*(?:\ [\p{Lu}\d][\w'’.-]*){0,2}(?:\ \([^()\n]*\))?:(?!\d)  # who speaks
    | ^[ \t]*\p{Ll}\w*:(?=\ \p{Lu}) | ^[ \t]*\p{Lu}{2,}(?:\ \p{Lu}{2,})?\.(?=\ \p{Lu})  # the same, in a chat or a play
    | \[[^\[\]]{1,300}\]:? | \([^()]{1,300}\) | \{[^{}]{1,300}\} | （[^（）]{1,300}） | 【[^【】]{1,300}】
    | <sup>[^<>]{1,20}</sup> | </?\p{L}[^<>\n]{0,80}> | (?<![\w*])\*\p{L}[^*\n]{0,40}\*(?![\w*])
    | (?<=\p{L}{2}[.,;:!?"”’»]{0,3})\d{1,3}(?:,\d{1,2})*(?!\w|[.,:]\d)  # a footnote's number
    | (?<=\p{L}{4}[.,;!?"”’»]{1,2}\ )\d{1,2}(?=\ \p{L})         # the same, or a verse's, set apart
    """,
    regex.VERBOSE | regex.MULTILINE,
)
_WORDS_IN_A_HEADER = 8
_CONTEXT_LETTERS, _RUN_LETTERS, _PLACES_TRIED = 20, 6, 4
_ALIKE = 75  # per cent
_BROKEN_WORD = regex.compile(r"\b(\p{L}++)([-‐¬\xad])([ \t]*(?:[\n\v][ \t]*){1,6}| )(\p{Ll}++)(\S*)[ \t]?")


def _candidates(text: str) -> Iterator[tuple[int, int]]:
    lines = list(re.finditer(r"^.*\S.*$", text, re.MULTILINE))
    repeats, shouts = (
        Counter(line[0].strip() for line in lines),
        2 * sum(line[0].isupper() for line in lines) > len(lines),
    )
    whole = []
    for line in lines:  # a running head, a page's number, or a cue's times
        words = line[0].split()
        numbered = any(word.strip("-–—[]().").isdigit() for word in (words[0], words[-1]))
        stands_out = numbered or (line[0].isupper() and not shouts) or repeats[line[0].strip()] > 1
        stands_out |= text.endswith("\n\n", 0, line.start()) and text.startswith("\n\n", line.end())
        if not any(map(str.isalpha, line[0])) or (len(words) <= _WORDS_IN_A_HEADER and stands_out and _is_title(words)):
            whole.append(line.span())
    reached = 0
    for start, end in sorted([*whole, *(match.span() for match in _ASIDE.finditer(text))], key=lambda s: (s[0], -s[1])):
        if start >= reached:
            yield start, (reached := end)


def _is_title(words: list[str]) -> bool:
    """And not a short line of the running text."""
    plain = sum(word[0].islower() and len(word) > 3 for word in words)
    return plain <= 1 and not regex.search(r"[,;:!?”\"]$|\p{Ll}{3}\.$", words[-1]) and len("".join(words)) < 60


class _Heard:
    def __init__(self, letters: str) -> None:
        self.letters, self._index = letters, defaultdict[str, list[int]](list)
        for at in range(len(letters) - _RUN_LETTERS + 1):
            self._index[letters[at : at + _RUN_LETTERS]].append(at)

    def places(self, wanted: str) -> list[tuple[int, int]]:
        """Where about these letters were heard."""
        runs = [(at, self._index.get(wanted[at : at + _RUN_LETTERS], [])) for at in range(len(wanted))]
        found = set()
        for offset, places in sorted((run for run in runs if run[1]), key=lambda run: len(run[1]))[:_PLACES_TRIED]:
            for place in places[-_PLACES_TRIED:]:
                first = max(place - offset - _RUN_LETTERS, 0)
                near = self.letters[first : place - offset + len(wanted) + _RUN_LETTERS]
                if fit := fuzz.partial_ratio_alignment(wanted, near, score_cutoff=_ALIKE):
                    found.add((first + fit.dest_start, first + fit.dest_end))
        return sorted(found)

    def between(self, before: str, after: str, room: int) -> str | None:
        """What was heard between two bits of text, or beside the one that was found. Of several takes, the last."""
        ends, starts = [end for _, end in self.places(before)], [start for start, _ in self.places(after)]
        gaps = [(end, start) for end in ends for start in starts if -_RUN_LETTERS < start - end <= 2 * room + 20]
        if gaps:
            return self.letters[gaps[-1][0] : max(gaps[-1])]
        beside = [self.letters[end : end + room + 2] for end in ends]
        beside += [self.letters[max(start - room - 2, 0) : start] for start in starts]
        return " ".join(beside) if ends or starts else None


def _was_said(letters: str, gap: str, is_number: bool) -> bool:
    if is_number and 2 * len(letters) >= len(gap) >= max(0.5 * len(letters), 2):  # it can be said in many ways
        return fuzz.ratio(letters, gap) >= 50
    return len(gap) >= 0.6 * len(letters) > 0 and fuzz.partial_ratio(letters, gap) >= (
        _ALIKE if len(letters) < 12 else 60
    )


def _without_unsaid(text: str, heard: _Heard, language: str) -> str:
    def letters(part: str) -> str:
        return "".join(word.key for word in find_words(part, language))

    edges = [0, *(edge for span in _candidates(text) for edge in span), len(text)]
    pieces = [text[start:end] for start, end in pairwise(edges)]  # the odd ones are asides
    spelt = list(map(letters, pieces))
    running, reached = "".join(spelt[::2]), list(accumulate(map(len, spelt[::2])))
    for at, group in groupby(range(1, len(pieces), 2), lambda place: reached[place // 2]):
        places = list(group)
        before, after = running[max(at - _CONTEXT_LETTERS, 0) : at], running[at : at + _CONTEXT_LETTERS]
        gap = heard.between(before, after, sum(len(spelt[place]) for place in places))
        for place in places:
            aside = pieces[place]
            if gap is None or _was_said(spelt[place], gap, not any(map(str.isalpha, aside))):
                pieces[place] = re.sub(r"[][{}*]", "", aside)
            else:
                pieces[place] = "\0" + SOFT_BREAK * aside.count("\n")
    # A sentence goes on across a page's end, and its marks stay with its words.
    text = regex.sub(r"(?<!\s)\s*+\n[ \t]*\0[ \t]*\n[\s\0]*+(?=\p{Ll})", _softened, "".join(pieces))
    text = regex.sub(r"(?<=\n)[ \t]*\0[ \t]*\n", SOFT_BREAK, text)
    text = regex.sub(r"(?<=[,;:])[ \t]*\0[,;:]|(?<![ \t])[ \t]*+\0+(?=[.,;:!?])", "", text)
    return regex.sub(rf"(?<=\w)(?<!{UNSPACED})\0+(?=\w)", " ", text).replace("\0", "")


def _softened(match: regex.Match[str]) -> str:
    return match[0].replace("\n", SOFT_BREAK).replace("\0", "")


def _mend_broken_words(text: str, heard: str) -> str:
    """The hyphen at a line's end goes, unless the word has one elsewhere, or was heard as two."""
    written, said = (regex.findall(r"\p{L}+(?:-\p{L}+)*", each.lower()) for each in (text, heard.replace("-", " ")))
    whole, pairs = (
        {*written, *said},
        {*(pair for word in written for pair in pairwise(word.split("-"))), *pairwise(said)},
    )

    def mended(match: regex.Match[str]) -> str:
        first, mark, gap, second, rest = match.groups()
        halves = first.lower(), second.lower()
        if gap == " " and "".join(halves) not in whole:  # as in "pre- and post-war"
            return match[0]
        hyphen = "-" if mark in "-‐" and halves in pairs and "".join(halves) not in whole else ""
        return first + hyphen + second + rest + (SOFT_BREAK * len(re.findall("[\n\v]", gap)) or " ")

    return _BROKEN_WORD.sub(mended, text).replace("\xad", "")


def as_said(text: str, heard: Passage, language: str) -> str:
    """`heard` is all that was heard. The lines keep their numbers."""
    return _mend_broken_words(_without_unsaid(text, _Heard(heard.letters()), language), heard.text)
