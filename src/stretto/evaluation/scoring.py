"""Speaking sentences, and scoring how well they are understood and how they sound."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import nan

import torch

from stretto.audio.features import log_mel
from stretto.audio.waveform import Samples
from stretto.errors import InputError
from stretto.evaluation.script import held_out, recording, recordings, script_of
from stretto.evaluation.sound import SoundScores
from stretto.events import StoppedError, counting, progress
from stretto.files import StrPath
from stretto.model import Request
from stretto.recognition.error_rates import error_rate, words_of
from stretto.recognition.recogniser import Recogniser, language_to_score, recogniser_for
from stretto.runs.held_out import HeldOutClip
from stretto.voice.loading import Stored
from stretto.voice.vocoding import to_samples
from stretto.voice.voice import Voice


@dataclass(frozen=True)
class Heard:
    text: str
    heard: str
    speaker: str = ""


@dataclass(frozen=True)
class Evaluation:
    wer: float  # word and character error rates, as fractions; NaN if it was stopped before the first sentence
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


def _resynthesised(
    trained: Stored, clips: Sequence[HeldOutClip], listener: Recogniser
) -> Iterator[tuple[str, Samples]]:
    """A clip with no transcript is scored against what is heard in its recording."""
    for clip in clips:
        samples = recording(trained, clip)
        with torch.inference_mode():
            made = trained.model.synthesise(log_mel(torch.from_numpy(samples), trained.audio), Request(trained.step))
        rebuilt = to_samples(made, trained.audio, None).numpy()
        yield clip.text or listener.transcribe(samples, trained.audio.sample_rate), rebuilt


def score(
    trained: Stored, vocoder: StrPath | None, sentences: Sequence[str] | None, speaker: str | None, name: str | None
) -> Evaluation:
    """`name` is the recogniser's. A stop gives the scores of the sentences so far."""
    if trained.model.takes == "text":
        voice, clips, script = Voice(trained, vocoder), [], script_of(trained, sentences, speaker)
    elif (vocoder, sentences, speaker) == (None, None, None):
        clips = held_out(trained, "Train with data.validation_fraction above 0")
        script = [(clip.speaker, clip.text) for clip in clips]
    else:
        raise InputError(
            f"{trained.path}: holds a vocoder, which is scored on its held-out clips and reads no text. To score it"
            f" with a voice, use: stretto evaluate VOICE --vocoder {trained.path}"
        )
    language = language_to_score(trained.text, [text for _, text in script])
    listener = Recogniser(recogniser := name or recogniser_for(language), language)
    spoken = ((text, voice.speak(text, speaker=whose or None).samples) for whose, text in script)
    speech = zip(script, _resynthesised(trained, clips, listener) if clips else spoken, strict=True)
    results, sound = list[Heard](), SoundScores(trained.audio.sample_rate)
    with suppress(StoppedError):
        progress("scoring the recordings", 0)
        sound.compare_with(recordings(trained, {whose for whose, _ in script}))
        for (whose, _), (text, samples) in counting("scoring sentence", speech, len(script)):
            results.append(Heard(text, listener.transcribe(samples, trained.audio.sample_rate).lower(), whose))
            sound.add(samples, whose)
    if script and not results:
        return Evaluation(nan, nan, trained.step, recogniser, [], stopped=True)

    def scores(names: Collection[str]) -> Evaluation:
        own = [result for result in results if result.speaker in names]
        pairs = [(words_of(result.text, language), words_of(result.heard, language)) for result in own]
        if not any(expected for expected, _ in pairs):
            raise InputError(f"{trained.path}: there are no words to score. Give sentences, or clips with transcripts.")
        wer, cer = error_rate(pairs, str.split), error_rate(pairs, list)
        return Evaluation(wer, cer, trained.step, recogniser, own, *sound.means(names))

    speakers = dict.fromkeys(result.speaker for result in results)
    each = {whose: scores([whose]) for whose in speakers if whose}
    return replace(scores(speakers), speakers=each, stopped=len(results) < len(script))
