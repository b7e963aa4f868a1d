"""What was said between each pause and the next."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby
from statistics import median

from stretto.audio.waveform import Samples
from stretto.data.cache.locations import cache_path, digest, read_index, write_index
from stretto.recognition.differences import Passage
from stretto.recognition.whisper import RATE, Hearing, Piece, Whisper
from stretto.recognition.words import find_words
from stretto.splitting.pauses import LONGEST_SOUND, Sound

_MARGIN_SECONDS = 0.2
# Whisper invents words in a long silence.
_LONGEST_PAUSE_HEARD = 4.0
_NO_SPEECH = 0.6
_WORTH_A_SECOND_HEARING = 0.5
# A sound without words that is this short and this near to some is a part of them, such as a last consonant.
_SCRAP_SECONDS, _SCRAP_GAP = 0.5, 0.3


@dataclass
class Phrase:
    """Sound between two pauses in which it may be cut."""

    start: float
    end: float
    text: str = ""  # as heard; empty for a noise
    chances: list[float] = field(default_factory=list)  # the recogniser's, for each word
    unsure_start: bool = False  # a word may lie on the wrong side of the pause before it


class Listener:
    """Whisper's answers are cached by the sound, so a split that was stopped goes on where it was."""

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def _whisper(self) -> Whisper:
        return Whisper(self.name)

    def language(self, excerpts: Sequence[Samples]) -> str:
        chances = Counter[str]()
        for samples in excerpts:
            path = cache_path("heard", f"{self.name} languages {digest(samples.tobytes())}")
            if not (found := read_index(path)):
                write_index(path, found := self._whisper.languages(samples))
            chances.update(found)
        return chances.most_common(1)[0][0]

    def hear(self, sounds: Sequence[Samples], language: str) -> list[Hearing]:
        paths = [cache_path("heard", f"{self.name} timed {language} {digest(each.tobytes())}") for each in sounds]
        found: dict[int, Hearing] = {}
        for at, path in enumerate(paths):
            match read_index(path):
                case {"pieces": list(pieces), "no_speech": float(no_speech), "finished": bool(finished)}:
                    found[at] = Hearing([Piece(*piece) for piece in pieces], no_speech, finished)
        if missing := [at for at in range(len(sounds)) if at not in found]:
            for at, hearing in zip(missing, self._whisper.hear([sounds[at] for at in missing], language), strict=True):
                write_index(paths[at], hearing._asdict())
                found[at] = hearing
        return [found[at] for at in range(len(sounds))]


class Window:
    """The sounds that are heard at once, with a little of the pauses at both ends."""

    def __init__(self, sounds: Sequence[Sound], first: int, last: int) -> None:
        self.first, self.last, self.sounds = first, last, sounds[first:last]
        before = (sounds[first - 1].end + sounds[first].start) / 2 if first else 0.0
        after = (sounds[last - 1].end + sounds[last].start) / 2 if last < len(sounds) else float("inf")
        self.start = max(sounds[first].start - _MARGIN_SECONDS, before)
        self.end = min(sounds[last - 1].end + _MARGIN_SECONDS, after)


def _best_break(sounds: Sequence[Sound], candidates: range) -> int:
    return max(candidates, key=lambda at: (min(sounds[at].start - sounds[at - 1].end, 0.6), at))


def find_windows(sounds: Sequence[Sound]) -> Iterator[Window]:
    """Each ends in a long pause, which is more likely the end of a sentence."""
    first = 0
    while first < len(sounds):
        last = first + 1
        while last < len(sounds) and sounds[last].start - sounds[last - 1].end < _LONGEST_PAUSE_HEARD:
            if sounds[last].end - sounds[first].start > LONGEST_SOUND:
                late = (
                    at for at in range(first + 1, last) if sounds[at].start - sounds[first].start > LONGEST_SOUND * 0.7
                )
                last = _best_break(sounds, range(next(late, last), last + 1))
                break
            last += 1
        if not all(sound.faint for sound in sounds[first:last]) or sounds[last - 1].end - sounds[first].start > 1:
            yield Window(sounds, first, last)
        first = last


def _nearest(sounds: Sequence[Sound], seconds: float) -> int:
    """A faint sound must be much the nearer, since attention often falls on the breath before a word."""

    def distance(at: int) -> float:
        sound = sounds[at]
        return max(sound.start - seconds, seconds - sound.end, 0) + (_SCRAP_GAP if sound.faint else 0)

    return min(range(len(sounds)), key=distance)


def _by_sound(window: Window, pieces: Sequence[Piece], language: str) -> list[Phrase]:
    """A phrase for each sound."""
    phrases = [Phrase(sound.start, sound.end) for sound in window.sounds]
    text, ends = "".join(piece.text for piece in pieces), list(accumulate(len(piece.text) for piece in pieces))
    reached = 0
    for word in find_words(text, language):
        letters = [at for at in range(word.start, word.end) if text[at].isalnum()] or [word.end - 1]
        own = [pieces[bisect_right(ends, at)] for at in letters]
        homes = [_nearest(window.sounds, window.start + piece.seconds) for piece in (own[0], own[-1])]
        reached = max(reached, _nearest(window.sounds, window.start + median(piece.seconds for piece in own)))
        phrases[reached].text += text[word.start : word.end]
        phrases[reached].chances.append(min(piece.chance for piece in own))
        for phrase in phrases[homes[0] + 1 : homes[1] + 1]:
            phrase.unsure_start = True
    return phrases


def _phrases(
    listener: Listener, window: Window, samples: Samples, hearing: Hearing, language: str, again: bool
) -> list[Phrase]:
    """Whisper passes over a repeat and may stop early, so what it left is heard again."""

    def hear_part(first: int, last: int, again: bool) -> list[Phrase]:
        part = Window(window.sounds, first, last)
        part.start, part.end = max(part.start, window.start), min(part.end, window.end)
        start, end = (round((seconds - window.start) * RATE) for seconds in (part.start, part.end))
        own = samples[start:end]
        return _phrases(listener, part, own, listener.hear([own], language)[0], language, again)

    sounds = window.sounds
    if not hearing.finished and hearing.no_speech < _NO_SPEECH and (count := len(sounds)) > 1:
        middle = _best_break(sounds, range(max(count // 3, 1), count - count // 3))
        return hear_part(0, middle, again) + hear_part(middle, count, again)
    is_speech = hearing.finished and hearing.no_speech < _NO_SPEECH
    phrases = _by_sound(window, hearing.pieces if is_speech else [], language)
    for wordless, run in groupby(range(len(sounds)), [not phrase.text for phrase in phrases].__getitem__):
        loud = [at for at in run if not sounds[at].faint]
        seconds = sum(sounds[at].end - sounds[at].start for at in loud)
        if again and is_speech and wordless and seconds >= _WORTH_A_SECOND_HEARING:
            phrases[loud[0] : loud[-1] + 1] = hear_part(loud[0], loud[-1] + 1, again=False)
    return phrases


def hear_windows(listener: Listener, windows: Sequence[tuple[Window, Samples]], language: str) -> list[list[Phrase]]:
    """For each window, a phrase for each sound."""
    hearings = listener.hear([samples for _, samples in windows], language)
    return [
        _phrases(listener, *each, hearing, language, again=True)
        for each, hearing in zip(windows, hearings, strict=True)
    ]


def without_scraps(phrases: Sequence[Phrase], sounds: Sequence[Sound]) -> list[Phrase]:
    """From a phrase for each sound. A short sound without words joins the words beside it, or counts as pause."""
    kept: list[Phrase] = []
    for at, (phrase, sound) in enumerate(zip(phrases, sounds, strict=True)):
        after = phrases[at + 1] if at + 1 < len(phrases) else None
        if kept and phrase.start == kept[-1].end and phrase.text and kept[-1].text:  # no pause lies between
            last = kept[-1]
            last.end, last.text, last.chances = phrase.end, last.text + phrase.text, last.chances + phrase.chances
        elif phrase.text or (not sound.faint and sound.end - sound.start >= _SCRAP_SECONDS):
            kept.append(phrase)
        elif sound.end - sound.start < _SCRAP_SECONDS:
            gap_before = phrase.start - kept[-1].end if kept and kept[-1].text else float("inf")
            gap_after = after.start - phrase.end if after and after.text else float("inf")
            if gap_before <= min(gap_after, _SCRAP_GAP):
                kept[-1].end = phrase.end
            elif after and gap_after <= _SCRAP_GAP and not sound.faint:
                after.start = phrase.start
            elif not sound.faint:
                kept.append(phrase)
                continue
            if after and not sound.faint and max(gap_before, gap_after) < 2 * _SCRAP_GAP:
                after.unsure_start = True
    return kept


def heard_in(phrases: Sequence[Phrase], language: str) -> Passage:
    text = "".join(phrase.text for phrase in phrases)
    return Passage(text, find_words(text, language))
