"""The passes over the recordings: one to find the pauses, and one to hear the words."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from stretto.audio.waveform import Samples
from stretto.display import clock
from stretto.events import progress
from stretto.splitting.hearing import Listener, Phrase, Window, find_windows, hear_windows, without_scraps
from stretto.splitting.pauses import FRAMES_PER_SECOND, RATE, Sound, find_sounds, measure
from stretto.splitting.recording import excerpts, mono, open_recording

_WINDOWS_SAMPLED, _WINDOWS_AT_ONCE = 3, 8
_CACHED_SECONDS = 0.1  # a window that took less was heard before, and says nothing of the time that is left


@dataclass(frozen=True)
class Survey:
    path: Path
    seconds: float
    sounds: list[Sound]
    windows: list[Window]
    damaged: list[float]  # seconds
    notes: list[str]


def survey(path: Path) -> Survey:
    with open_recording(path) as media:

        def blocks() -> Iterator[Samples]:
            seconds = 0.0
            for block in mono(media, RATE):
                seconds += len(block) / RATE
                progress(f"finding pauses in {path.name}", seconds / max(media.stated_seconds, seconds))
                yield block

        levels = measure(blocks())
    seconds, sounds, notes = len(levels) / FRAMES_PER_SECOND, find_sounds(levels), []
    if media.tracks > 1:
        notes.append(f"{path} has {media.tracks} sound tracks, and the first is used.")
    if media.damaged:
        notes.append(f"{path} is damaged at {clock(media.damaged[0])}, and what could not be decoded is left out.")
    if media.states_its_length and seconds < media.stated_seconds - 1:
        notes.append(f"{path} is cut short, at {clock(seconds)} of {clock(media.stated_seconds)}.")
    return Survey(path, seconds, sounds, list(find_windows(sounds)), media.damaged, notes)


def _samples(path: Path, windows: Sequence[Window]) -> Iterator[Samples]:
    with open_recording(path) as media:
        yield from excerpts(mono(media, RATE), RATE, [(window.start, window.end) for window in windows])


def sample(surveys: Sequence[Survey]) -> list[tuple[Window, Samples]]:
    """A few windows from the whole length, since a recording may open with music or in another language."""
    windows = [(each, window) for each in surveys for window in each.windows]
    longest = max(window.end - window.start for _, window in windows)
    windows = [pair for pair in windows if 2 * (pair[1].end - pair[1].start) >= longest]
    places = {(2 * at + 1) * len(windows) // (2 * _WINDOWS_SAMPLED) for at in range(_WINDOWS_SAMPLED)}
    found: list[tuple[Window, Samples]] = []
    for each in surveys:
        if chosen := [windows[at][1] for at in sorted(places) if windows[at][0] is each]:
            found += zip(chosen, _samples(each.path, chosen), strict=True)
    return found


def listen(surveys: Sequence[Survey], listener: Listener, language: str) -> Iterator[list[Phrase]]:
    """Each recording's phrases."""
    total, done, times = sum(len(each.windows) for each in surveys), 0, list[float]()
    for each in surveys:
        phrases = [Phrase(sound.start, sound.end) for sound in each.sounds]
        unheard = zip(each.windows, _samples(each.path, each.windows), strict=True)
        while batch := list(islice(unheard, _WINDOWS_AT_ONCE)):
            left = (total - done) * sum(times) / len(times) if times else None
            progress(f"listening to {each.path.name} at {clock(batch[0][0].start)}", done / total, left)
            started = time.monotonic()
            for (window, _), found in zip(batch, hear_windows(listener, batch, language), strict=True):
                phrases[window.first : window.last] = found
            if (took := (time.monotonic() - started) / len(batch)) > _CACHED_SECONDS:
                times.append(took)
            done += len(batch)
        progress(f"listened to {each.path.name}", done / total)
        yield without_scraps(phrases, each.sounds)
