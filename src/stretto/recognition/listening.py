"""Checking a dataset's transcripts against what a recogniser hears."""

from functools import cache

from stretto.audio.parts import read_source
from stretto.audio.waveform import UnusableAudioError, load_recording
from stretto.data.cache.locations import cache_path, read_index, write_index
from stretto.data.clips import Example, Finding
from stretto.data.dataset import Dataset
from stretto.errors import InputError
from stretto.events import counting
from stretto.recognition.differences import DIFFERENT, Passage, compare
from stretto.recognition.recogniser import Recogniser
from stretto.recognition.words import find_words


def misheard(dataset: Dataset, name: str, language: str) -> list[Finding]:
    """The worst come first. What was heard is cached, so a corrected transcript is checked at once."""
    recogniser = cache(lambda: Recogniser(name, language))

    def hear(example: Example) -> str:
        path = cache_path("heard", f"{name} {language} {example.key} {dataset.audio.waveform_key()}")
        if not isinstance(heard := read_index(path).get("text"), str):
            try:
                samples = load_recording(read_source(example.source), dataset.audio).samples
            except (OSError, UnusableAudioError) as error:
                raise InputError(f"{example.path}: can no longer be read ({error}). Run the command again.") from None
            write_index(path, {"text": (heard := recogniser().transcribe(samples, dataset.audio.sample_rate))})
        return heard.lower() if heard.isupper() else heard

    found = []
    for place, example in enumerate(counting("listening to clip", dataset.examples, len(dataset.examples))):
        level, reason = compare(*(Passage(t, find_words(t, language)) for t in (example.text, hear(example))))
        if level:
            verdict = "do not match" if level == DIFFERENT else "may not match"
            found.append((-level, place, Finding(example.id, f"its words {verdict} its transcript: {reason}")))
    return [finding for _, _, finding in sorted(found)]
