"""Speaking sentences, and scoring how well they are understood and how they sound."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from stretto.audio.features import log_mel
from stretto.audio.parts import read_source
from stretto.audio.waveform import Samples, UnusableAudioError, load_recording
from stretto.errors import InputError
from stretto.evaluation.sound import SoundScores
from stretto.events import Listener, Log, counting
from stretto.files import StrPath
from stretto.jobs.running import job
from stretto.model import Request
from stretto.recognition.error_rates import error_rate, words_of
from stretto.recognition.recogniser import Recogniser, language_to_score, recogniser_for
from stretto.runs.held_out import HeldOutClip
from stretto.voice.loading import Stored, held_out_clips, open_voice
from stretto.voice.vocoding import to_samples
from stretto.voice.voice import Voice

log = Log(__name__)


@dataclass(frozen=True)
class Heard:
    text: str
    heard: str
    speaker: str = ""


@dataclass(frozen=True)
class Evaluation:
    wer: float  # word and character error rates, as fractions
    cer: float
    step: int
    recogniser: str
    sentences: list[Heard]
    # Predictions, which are None if their model or the recordings are not at hand.
    naturalness: float | None = None  # from 1 to 5
    recordings_naturalness: float | None = None  # the same for the held-out recordings
    likeness: float | None = None  # to those recordings' speaker, from 0 to 1
    speakers: dict[str, "Evaluation"] = field(default_factory=dict)  # each one's own, if the voice has names
    stopped: bool = False  # then the scores are of the sentences so far


def _held_out(trained: Stored) -> list[HeldOutClip]:
    clips = held_out_clips(trained)
    if not clips:
        remedy = "Train with data.validation_fraction above 0" if trained.model.takes == "mels" else "Give --file"
        raise InputError(f"{trained.path}: holds no clips out, so there is nothing to score. {remedy}.")
    return clips


def _recording(trained: Stored, clip: HeldOutClip) -> Samples:
    if not clip.audio:
        raise InputError(f"{trained.path}: holds no recordings. Score the run that it came from.")
    try:
        return load_recording(read_source(clip.audio), trained.audio).samples
    except (OSError, UnusableAudioError) as error:
        raise InputError(
            f"{clip.audio}: this held-out clip cannot be read ({error}). Restore it, or correct its path in"
            f" {trained.path / 'held_out.json'}."
        ) from None


def _recordings(trained: Stored, speakers: Collection[str]) -> dict[str, list[Samples]]:
    """A voice's words can be scored without them."""
    try:
        found: dict[str, list[Samples]] = {}
        for clip in _held_out(trained):
            if clip.speaker in speakers or not clip.audio:
                found.setdefault(clip.speaker, []).append(_recording(trained, clip))
        return found
    except InputError as error:
        log.warning("Likeness and the recordings' naturalness are not scored. %s", str(error).partition(". Give")[0])
        return {}


def _resynthesised(
    trained: Stored, clips: Sequence[HeldOutClip], recogniser: Recogniser
) -> Iterator[tuple[str, str, Samples]]:
    if not all(clip.text for clip in clips):
        log.info("Clips without a transcript are scored against what the recogniser hears in the recording.")
    for clip in clips:
        samples = _recording(trained, clip)
        with torch.inference_mode():
            made = trained.model.synthesise(log_mel(torch.from_numpy(samples), trained.audio), Request(trained.step))
        rebuilt = to_samples(made, trained.audio, None).numpy()
        yield clip.speaker, clip.text or recogniser.transcribe(samples, trained.audio.sample_rate), rebuilt


def _script(trained: Stored, sentences: Sequence[str] | None, speaker: str | None) -> list[tuple[str, str]]:
    """Who says what. A held-out sentence is its own speaker's, and any other is said by each."""
    chosen = trained.speaker_id(speaker)
    speakers = trained.speakers or [""] if speaker is None or chosen is None else [trained.speakers[int(chosen)]]
    lines = [(clip.speaker, clip.text) for clip in _held_out(trained)] if sentences is None else []
    texts = [text for _, text in lines] if sentences is None else sentences
    own = {name: [text for whose, text in lines if whose == name] for name in speakers}
    return [(name, text) for name in speakers for text in own[name] or texts]


def evaluate(
    run: StrPath,
    *,
    vocoder: StrPath | None = None,
    sentences: Sequence[str] | None = None,
    checkpoint: str | int = "latest",
    settings: Mapping[str, Any] | None = None,
    recogniser: str | None = None,
    speaker: str | None = None,
    progress: bool = True,
    on_event: Listener | None = None,
    stop: threading.Event | None = None,
) -> Evaluation:
    """Score a voice on `sentences`, or on its held-out ones. A vocoder's run is scored on its held-out recordings.

    A voice with several speakers is scored for each, or for `speaker` alone.
    """
    trained = open_voice(Path(run), checkpoint, settings)
    if trained.model.takes == "mels":
        if vocoder is not None or sentences is not None or speaker is not None:
            raise InputError(
                f"{run}: holds a vocoder, which is scored on its held-out clips and reads no text. To score it with a"
                f" voice, use: stretto evaluate VOICE --vocoder {run}"
            )
        clips = _held_out(trained)
        language = language_to_score(trained.text, [clip.text for clip in clips])
        count, listener = len(clips), Recogniser(recogniser := recogniser or recogniser_for(language), language)
        speech, speakers = _resynthesised(trained, clips, listener), dict.fromkeys(clip.speaker for clip in clips)
    else:
        voice = Voice(trained, vocoder)
        script = _script(trained, sentences, speaker)
        language = language_to_score(trained.text, [text for _, text in script])
        count, listener = len(script), Recogniser(recogniser := recogniser or recogniser_for(language), language)
        speech = ((name, text, voice.speak(text, speaker=name or None).samples) for name, text in script)
        speakers = dict.fromkeys(name for name, _ in script)

    results, sound = [], SoundScores(_recordings(trained, speakers), trained.audio.sample_rate)
    with job(progress, on_event, stop):
        for name, text, samples in counting("scoring sentence", speech, count):
            results.append(Heard(text, listener.transcribe(samples, trained.audio.sample_rate).lower(), name))
            sound.add(samples, name)
    speakers = dict.fromkeys(result.speaker for result in results)

    def scores(names: Collection[str]) -> Evaluation:
        own = [result for result in results if result.speaker in names]
        pairs = [(words_of(result.text, language), words_of(result.heard, language)) for result in own]
        if not any(expected for expected, _ in pairs):
            raise InputError(f"{run}: there are no words to score against. Give sentences, or clips with transcripts.")
        wer, cer = error_rate(pairs, str.split), error_rate(pairs, list)
        return Evaluation(wer, cer, trained.step, recogniser, own, *sound.means(names))

    return replace(
        scores(speakers), speakers={name: scores([name]) for name in speakers if name}, stopped=len(results) < count
    )
