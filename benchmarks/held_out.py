"""About 75 s of a dataset that no run sees, and the scores of a voice that says them."""

import csv
import json
from functools import cached_property
from itertools import accumulate
from statistics import fmean

import torch

from stretto.audio.settings import AudioSettings
from stretto.audio.waveform import load_recording
from stretto.data.cache.locations import digest
from stretto.data.dataset import Needs, check_dataset
from stretto.errors import InputError
from stretto.evaluation.aesthetics import FRAMES_PER_SECOND, Aesthetics
from stretto.evaluation.distance import frechet_distance, whitening
from stretto.evaluation.likeness import VoiceEncoder, centre
from stretto.evaluation.script import RATE, SECONDS
from stretto.recognition.error_rates import error_rate, words_of
from stretto.recognition.recogniser import Recogniser, recogniser_for
from stretto.setup.configure import Source, resolve
from stretto.text.choosing import settings_for
from stretto.text.languages import base_code


def first(seconds, examples):
    """The first clips that come nearest to this length."""
    totals = list(accumulate(example.seconds for example in examples))
    return examples[: 1 + min(range(len(totals)), key=lambda place: abs(totals[place] - seconds))]


def divide(dataset, language):
    """The held-out clips and the others, in an order that follows from their audio alone."""
    config = resolve([Source("--language", settings_for(language))])
    checked = check_dataset(dataset, config.audio, config.text, config.data, Needs(), config.model.frames_needed)
    if any(example.part for example in checked.examples):
        raise InputError(f"{dataset}: lists parts of recordings. Give a dataset with a file for each clip.")
    ranked = sorted(checked.examples, key=lambda example: example.key)
    held_out = first(SECONDS, ranked)
    # The same sentence, read again, would be no unseen one.
    unseen = {example.spelling for example in held_out}
    if not (others := [example for example in ranked if example.spelling not in unseen]):
        raise InputError(f"{dataset}: has no speech left once {SECONDS} s are held out. Give a larger dataset.")
    return held_out, others


def name_of(value):
    return digest(json.dumps(value, sort_keys=True).encode())[:12]


def fingerprint(examples):
    return name_of([(example.key, example.text) for example in examples])


def write_dataset(folder, examples):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "metadata.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("audio", "text"), *((each.path.resolve(), each.text) for each in examples)])
    return folder


class Judge:
    """It scores readings of `texts`. Speech is a list of each one's samples and rate."""

    def __init__(self, texts, language, recogniser):
        self._texts, self._language = texts, language
        self._aesthetics, self._encoder = Aesthetics(), VoiceEncoder()
        self._recogniser = recogniser and Recogniser(recogniser, language)

    def listen(self, speech):
        """The clips' mean enjoyment, and all their frames."""
        scores, frames = zip(*(self._aesthetics.hear(*each) for each in speech), strict=True)
        return fmean(scores), torch.cat(frames)

    def reference(self, heard, recordings):
        """The tensors that speech is compared with: from what `listen` heard in the recordings, and some at `RATE`."""
        _, frames = heard
        components = whitening(frames)
        speaker = centre(self._encoder.embed(samples, RATE) for samples in recordings[:10])
        return {"components": components, "frames": frames @ components, "speaker": speaker}

    def scores(self, speech, heard, reference):
        enjoyment, frames = heard
        scores = {
            "distance": frechet_distance(frames @ reference["components"], reference["frames"]),
            "distance_seconds": len(reference["frames"]) / FRAMES_PER_SECOND,
            "enjoyment": enjoyment,
            "likeness": fmean(float(self._encoder.embed(*each) @ reference["speaker"]) for each in speech),
        }
        if self._recogniser:
            pairs = zip(self._texts, (self._recogniser.transcribe(*each) for each in speech), strict=True)
            words = [(words_of(text, self._language), words_of(said, self._language)) for text, said in pairs]
            scores["wer"] = error_rate(words, str.split)
        return scores


class Test:
    """The held-out sentences. Their recordings are heard once, and what was heard is kept in `work`.

    With "" for the recogniser, words are not scored.
    """

    def __init__(self, held_out, language, recogniser, work):
        self.clips, self._language = held_out, base_code(language)
        self.recogniser = recogniser_for(self._language) if recogniser is None else recogniser
        self.name = name_of([fingerprint(held_out), self._language, self.recogniser])
        self._path = work / f"recordings-{self.name}.pt"

    @cached_property
    def _judge(self):
        return Judge([example.text for example in self.clips], self._language, self.recogniser)

    def recordings(self, audio):
        return [load_recording(example.path.read_bytes(), audio).samples for example in self.clips]

    @cached_property
    @torch.inference_mode()
    def recorded(self):
        if not self._path.exists():
            recordings = self.recordings(AudioSettings(sample_rate=RATE))
            speech = [(samples, RATE) for samples in recordings]
            reference = self._judge.reference(heard := self._judge.listen(speech), recordings)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            torch.save({"reference": reference, "scores": self._judge.scores(speech, heard, reference)}, self._path)
        return torch.load(self._path)

    def said_by(self, voice):
        return [(each.samples, each.sample_rate) for each in map(voice.speak, (each.text for each in self.clips))]

    @torch.inference_mode()
    def scores(self, speech):
        return self._judge.scores(speech, self._judge.listen(speech), self.recorded["reference"])
