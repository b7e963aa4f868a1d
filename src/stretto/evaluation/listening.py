"""Checking a dataset's transcripts against what a recogniser hears."""

import time
from functools import cache

from stretto.audio.parts import read_source
from stretto.audio.waveform import UnusableAudioError, load_recording
from stretto.data.cache.locations import cache_path, read_index, write_index
from stretto.data.clips import Example, Finding
from stretto.data.dataset import Dataset
from stretto.errors import InputError
from stretto.evaluation.differences import DIFFERENT, Passage, compare
from stretto.evaluation.recogniser import Recogniser
from stretto.evaluation.words import find_words
from stretto.progress import ProgressLine, clock


def misheard(dataset: Dataset, name: str, language: str, progress: bool) -> list[Finding]:
    """The worst come first. What was heard is cached, so a corrected transcript is checked at once."""
    recogniser = cache(lambda: Recogniser(name, language))

    def hear(example: Example) -> str:
        path = cache_path("heard", f"{name} {language} {example.key} {dataset.audio.waveform_key()}")
        if not isinstance(heard := read_index(path).get("text"), str):
            try:
                samples = load_recording(read_source(example.source, dataset.audio), dataset.audio).samples
            except (OSError, UnusableAudioError) as error:
                raise InputError(f"{example.path}: can no longer be read ({error}). Run the command again.") from None
            write_index(path, {"text": (heard := recogniser().transcribe(samples, dataset.audio.sample_rate))})
        return heard.lower() if heard.isupper() else heard

    found, started, count = [], time.monotonic(), len(dataset.examples)
    with ProgressLine(progress) as line:
        for done, example in enumerate(dataset.examples, 1):
            level, reason = compare(*(Passage(t, find_words(t, language)) for t in (example.text, hear(example))))
            if level:
                verdict = "do not match" if level == DIFFERENT else "may not match"
                found.append((-level, done, Finding(example.id, f"its words {verdict} its transcript: {reason}")))
            left = (time.monotonic() - started) * (count / done - 1)
            line.update(done / count, f"listening to clip {done}/{count}  {clock(left)} left")
    return [finding for _, _, finding in sorted(found)]
