"""Having voices say the same sentences, and listening to each."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import isnan

import numpy as np
import torch

from stretto.audio.features import log_mel
from stretto.audio.waveform import Samples
from stretto.display import quoted
from stretto.errors import InputError
from stretto.evaluation.scores import LEAST_DISTANCE_SECONDS, Evaluation, Heard, Scored, evaluation_of
from stretto.evaluation.script import RATE, SECONDS, Line, common_language, scripts_for
from stretto.evaluation.sound import Reference, Scorers, Sound
from stretto.events import Log, StoppedError, counting, progress
from stretto.files import StrPath
from stretto.model import Request
from stretto.recognition.error_rates import words_of
from stretto.recognition.recogniser import Recogniser, recogniser_for
from stretto.voice.loading import Stored
from stretto.voice.vocoding import to_samples
from stretto.voice.voice import Voice

log = Log(__name__)

_HEARD_AT_ONCE = 25  # seconds; a recogniser's memory grows with their square
_ENOUGH_SPEECH, _ENOUGH_RECORDINGS = 50, 60  # seconds


def _parts(samples: Samples, rate: int) -> Iterator[Samples]:
    """Each is cut in the quietest 50 ms of its second half."""
    block, blocks = rate // 20, 20 * _HEARD_AT_ONCE
    while len(samples) > block * blocks:
        power = np.square(samples[: block * blocks]).reshape(blocks, block).sum(1)
        cut = (blocks // 2 + int(power[blocks // 2 :].argmin())) * block + block // 2
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


class _Candidate:
    """A voice or a vocoder, and what has been heard of it."""

    def __init__(self, trained: Stored, vocoder: StrPath | None) -> None:
        self.trained, self.rate = trained, trained.audio.sample_rate
        self._voice = Voice(trained, vocoder) if trained.model.takes == "text" else None
        self.references: dict[str, Reference] = {}
        self.lines: list[Scored] = []

    def _say(self, line: Line) -> Samples:
        if self._voice is not None:
            return self._voice.speak(line.text, speaker=line.speaker or None).samples
        trained = self.trained
        with torch.inference_mode():
            mels = log_mel(torch.from_numpy(line.source), trained.audio)
            return to_samples(trained.model.synthesise(mels, Request(trained.step)), trained.audio, None).numpy()

    def score(self, line: Line, recogniser: Recogniser, scorers: Scorers, language: str) -> None:
        def transcribe(samples: Samples, rate: int) -> str:
            return " ".join(recogniser.transcribe(part, rate) for part in _parts(samples, rate))

        started, sound = time.perf_counter(), Sound()
        samples = self._say(line)
        took, seconds = time.perf_counter() - started, len(samples) / self.rate
        text = line.text if line.text or line.recording is None else transcribe(line.recording, RATE)
        heard = Heard(text, transcribe(samples, self.rate).lower(), line.speaker)
        if not line.words_only:
            recorded = None if line.recording is None else scorers.recording(line.recording, RATE)
            sound = scorers.speech(samples, self.rate, self.references[line.speaker], recorded)
        words = words_of(heard.text, language), words_of(heard.heard, language)
        self.lines.append(Scored(heard, words, sound, seconds, seconds / took))

    def evaluation(self, recogniser: str, stopped: bool) -> Evaluation:
        def of(*names: str) -> Evaluation:
            lines = [line for line in self.lines if line.sentence.speaker in names]
            recorded = [sound for name in names for sound in self.references[name].sounds]
            return replace(evaluation_of(lines, recorded, self.trained.step, recogniser), stopped=stopped)

        names = dict.fromkeys(line.sentence.speaker for line in self.lines)
        result = replace(of(*names), speakers={name: of(name) for name in names if name})
        if isnan(result.wer) and not stopped:
            raise InputError(f"{self.trained.path}: no words are heard in its held-out clips. Give them transcripts.")
        return result


def _note_shortfalls(results: Sequence[Evaluation], held_out: bool) -> None:
    if (seconds := max(result.seconds for result in results)) < _ENOUGH_SPEECH:
        log.warning(
            "Only %.0f s of speech were scored, so the scores are rough. About %d s would do.", seconds, SECONDS
        )
    if any(0 < (recorded := result.distance_seconds) < _ENOUGH_RECORDINGS for result in results):
        log.warning(
            "Distance was taken on %.0f s of held-out recordings, not %d s. That makes it higher, so compare it only"
            " with voices scored on the same.",
            recorded,
            SECONDS,
        )
    if any(result.distance is None and result.enjoyment is not None for result in results):
        log.info(
            "Distance is not scored. It needs a run's held-out sentences%s, with at least %d s of their recordings.",
            " in place of yours" * (not held_out) or ", held out by every voice" * (len(results) > 1),
            LEAST_DISTANCE_SECONDS,
        )


def score(
    voices: Sequence[Stored],
    vocoder: StrPath | None,
    sentences: Sequence[str] | None,
    speaker: str | None,
    recogniser: str | None,
) -> list[tuple[Evaluation, list[Scored]]]:
    """The voices take turns, so that a stop or a busy machine treats them alike. A stop gives the scores so far."""
    vocoded = [trained.model.gives == "mels" for trained in voices]
    for trained in voices:
        is_given = sentences is not None or (len(voices) == 1 and (vocoder, speaker) != (None, None))
        if trained.model.takes == "mels" and is_given:
            raise InputError(
                f"{trained.path}: holds a vocoder, which is scored on its held-out clips and reads no text. To score it"
                f" with a voice, use: stretto evaluate VOICE --vocoder {quoted(trained.path)}"
            )
    candidates = [
        _Candidate(trained, vocoder if needs or not any(vocoded) else None)
        for trained, needs in zip(voices, vocoded, strict=True)
    ]
    sentences = [sentences] if isinstance(sentences, str) else sentences
    language = common_language(voices, sentences)
    scripts, name = scripts_for(voices, sentences, speaker, language), recogniser or recogniser_for(language)
    if not all(line.text for line in scripts[0].lines):
        log.info("Clips without a transcript are scored against what the recogniser hears in the recording.")
    with suppress(StoppedError):
        progress("loading the scorers", 0)
        listener, scorers = Recogniser(name, language), Scorers()
        for candidate, script in zip(candidates, scripts, strict=True):
            clips = [clip for clips in script.recordings.values() for clip in clips]
            for clip in counting("scoring recording", clips, len(clips)):
                scorers.recording(clip, RATE)
            for whose, clips in script.recordings.items():
                candidate.references[whose] = scorers.reference(clips, RATE)
        turns = list(zip(*(script.lines for script in scripts), strict=True))
        for turn in counting("scoring sentence", turns, len(turns)):
            for candidate, line in zip(candidates, turn, strict=True):
                candidate.score(line, listener, scorers, language)
    stopped = len(candidates[0].lines) < len(scripts[0].lines)
    results = [candidate.evaluation(name, stopped) for candidate in candidates]
    if not stopped:
        _note_shortfalls(results, sentences is None)
    return [(result, candidate.lines) for result, candidate in zip(results, candidates, strict=True)]
