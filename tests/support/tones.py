"""A language of tones, one for each word, which a scripted recogniser hears."""

import re

import numpy as np
import soundfile

from media import write_media
from stretto.recognition.whisper import Hearing, Piece

RATE, WORD_SECONDS = 16000, 0.3
STORY = [
    "“Come inside,” said Mrs. O'Neill—twice.",
    "The kettle boiled over, and nobody noticed.",
    "Her brother paints small boats for 12 pounds.",
    "Please bring the ladder before the rain starts!",
    "We walked home along the river, under the willows.",
]


class Booth:
    """Records words as tones, and stands in for Whisper."""

    def __init__(self):
        self.words, self.calls, self.fails_at, self.deaf_to = [], 0, None, None
        self.no_speech, self.chance, self.language = 0.0, 0.9, "en"

    def speech(self, phrase):
        self.words += [word for word in dict.fromkeys(phrase.split()) if word not in self.words]
        time = np.arange(round(WORD_SECONDS * RATE)) / RATE
        tones = (0.3 * np.sin(2 * np.pi * (400 + 20 * self.words.index(word)) * time) for word in phrase.split())
        return np.concatenate([np.pad(each, (0, 800)) for each in tones])

    def record(self, path, *script):
        """Of phrases, pauses in seconds, and other sounds. Half a second follows each phrase."""
        pieces = [np.zeros(RATE // 2)]
        for item in script:
            if isinstance(item, str):
                pieces.append(self.speech(item))
                item = 0.5
            pieces.append(np.zeros(round(item * RATE)) if np.isscalar(item) else item)
        samples = np.concatenate(pieces)
        path.parent.mkdir(exist_ok=True)
        soundfile.write(path, samples, RATE) if path.suffix == ".wav" else write_media(path, samples, RATE)
        return path

    def read(self, samples):
        loud = np.abs(samples[: len(samples) // 160 * 160]).reshape(-1, 160).max(1) > 0.1
        for start, end in np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2) * 160:
            index = round((np.abs(np.fft.rfft(samples[start:end], RATE)).argmax() - 400) / 20)
            if 0 <= index < len(self.words):
                whole = abs((end - start) / RATE - WORD_SECONDS) < 0.04
                yield self.words[index] if whole else "<cut>", (start + end) / 2 / RATE

    def said_in(self, out):
        return [" ".join(w for w, _ in self.read(soundfile.read(path)[0])) for path in sorted(out.glob("wavs/*"))]

    def languages(self, samples):
        return {self.language: 0.9, "fi": 0.1}

    def hear(self, sounds, language):
        return map(self.hear_one, sounds)

    def hear_one(self, samples):
        assert len(samples) <= 30 * RATE
        self.calls += 1
        if self.calls == self.fails_at:
            raise KeyboardInterrupt
        found = list(self.read(samples))
        if self.deaf_to and len(found) > len(self.deaf_to):
            found = [each for each in found if each[0] not in self.deaf_to]
        return Hearing(
            [Piece(f" {w}", float(at), 0.1 if "ugh" in w else self.chance) for w, at in found], self.no_speech, True
        )


def spoken(text):
    return " ".join(re.findall(r"[\w']+", text.lower().replace("12", "twelve")))


def listed(out):
    return [line.split("|") for line in (out / "metadata.csv").read_text(encoding="utf-8").splitlines()]
