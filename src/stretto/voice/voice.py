"""Text in, speech out."""

import base64
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch

from stretto.audio.waveform import Samples
from stretto.audio.writing import stream_wav, write_audio
from stretto.errors import InputError
from stretto.events import Log
from stretto.files import StrPath
from stretto.model import Request
from stretto.settings import Layers
from stretto.text.reading import Sentence, read_sentences
from stretto.text.streaming import sentences_as_they_come
from stretto.text.symbols import SymbolTable
from stretto.voice.loading import Stored, open_voice, require_controls
from stretto.voice.vocoding import load_vocoder, to_samples

log = Log(__name__)

_PAUSE_SECONDS, _PARAGRAPH_SECONDS = 0.3, 0.9
_MAX_PEAK = 0.99


@dataclass(frozen=True, eq=False)
class Speech:
    samples: Samples  # mono float32, within -1 to 1
    sample_rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    def save(self, path: StrPath | BinaryIO) -> None:
        """Write the format that the name says: .wav, .flac, .aiff, .mp3, .ogg or .opus. A file object gets WAV."""
        if isinstance(path, str | os.PathLike):
            write_audio(Path(path), [self.samples], self.sample_rate)
        else:
            stream_wav(path, [self.samples], self.sample_rate, len(self.samples))

    def _repr_html_(self) -> str:
        """A player, in a notebook."""
        self.save(wav := io.BytesIO())
        return f'<audio controls src="data:audio/wav;base64,{base64.b64encode(wav.getvalue()).decode()}"></audio>'


class Voice:
    """Made by `Voice.load`. It speaks on the CPU."""

    def __init__(self, trained: Stored, vocoder: StrPath | None) -> None:
        if trained.model.takes != "text":
            raise InputError(
                f"{trained.path}: holds a vocoder, which reads no text. Give a voice's run, and this as --vocoder."
            )
        self._trained, self._model = trained, trained.model
        self._vocoder = load_vocoder(None if vocoder is None else Path(vocoder), trained)
        self._symbols = SymbolTable(trained.text)

    @classmethod
    def load(
        cls,
        run: StrPath,
        *,
        vocoder: StrPath | None = None,
        checkpoint: str | int = "latest",
        settings: Mapping[str, Any] | None = None,
    ) -> "Voice":
        """`run` is a run's folder or a voice file. `checkpoint` is "latest", "best" or a step.

        A voice that makes mels uses `vocoder`, or else the one in its file, or else Griffin-Lim.
        `settings` holds dotted keys that affect only synthesis, such as `model.speed` or `model.windowing`.
        """
        return cls(open_voice(Path(run), checkpoint, settings), vocoder)

    @property
    def sample_rate(self) -> int:
        return self._trained.audio.sample_rate

    @property
    def speakers(self) -> tuple[str, ...]:
        """The names that `speaker` may have."""
        return self._trained.speakers

    @property
    def default_speaker(self) -> str | None:
        return self._trained.settings.default_speaker() or next(iter(self.speakers), None)

    def speak(
        self,
        text: str,
        *,
        seed: int = 0,
        speed: float | None = None,
        noise: float | None = None,
        pitch: float | None = None,
        speaker: str | None = None,
    ) -> Speech:
        """The same text and seed give the same audio, in any thread. A control that is None keeps the voice's value."""
        request, pieces = self._request(speaker, speed=speed, noise=noise, pitch=pitch), []
        for sentence in read_sentences(text, self._trained.text):
            pieces += [self._silence(_PAUSE_SECONDS), self._say(sentence, seed, request)]
        return self._speech(pieces[1:])

    def stream(
        self,
        text: str | Iterable[str],
        *,
        seed: int = 0,
        speed: float | None = None,
        noise: float | None = None,
        pitch: float | None = None,
        speaker: str | None = None,
    ) -> Iterator[Speech]:
        """Yield each sentence as soon as it is made, with the pause before it. The text may be of any length.

        It may also come in pieces, which are joined as they are. A sentence that cannot be said is left out with a
        warning, unless none can.
        """
        return self._stream(text, seed, self._request(speaker, speed=speed, noise=noise, pitch=pitch))

    def _stream(self, text: str | Iterable[str], seed: int, request: Request) -> Iterator[Speech]:
        settings = self._trained.text
        pause, refusals = None, list[InputError]()
        for written, after_paragraph in sentences_as_they_come([text] if isinstance(text, str) else text, settings):
            if after_paragraph and pause is not None:
                pause = _PARAGRAPH_SECONDS
            try:
                sentences = read_sentences(written, settings)
            except InputError as error:
                sentences = []
                refusals.append(error)
            while refusals and (sentences or pause is not None):
                log.warning("Left out a sentence. %s", refusals.pop(0))
            for sentence in sentences:
                yield self._speech([self._silence(pause or 0), self._say(sentence, seed, request)])
                pause = _PAUSE_SECONDS
        if pause is None:
            raise refusals[0] if refusals else InputError("The text is empty. Give some words to speak.")

    def _request(self, speaker: str | None, **given: float | None) -> Request:
        trained, chosen = self._trained, {name: value for name, value in given.items() if value is not None}
        require_controls(trained.path, trained.family, chosen)
        layers = Layers({"model": type(trained.settings)})
        layers.add({"model": trained.settings.model_dump() | chosen}, "the call")
        checked = layers.build()["model"]
        controls = {name: getattr(checked, name) for name in chosen}
        return Request(trained.step, controls=controls, speakers=trained.speaker_id(speaker))

    def _silence(self, seconds: float) -> Samples:
        return np.zeros(round(seconds * self.sample_rate), np.float32)

    def _speech(self, pieces: Sequence[Samples]) -> Speech:
        samples = np.concatenate(pieces)
        samples /= max(np.abs(samples).max() / _MAX_PEAK, 1.0)
        return Speech(samples, self.sample_rate)

    @torch.inference_mode()
    def _say(self, sentence: Sentence, seed: int, request: Request) -> Samples:
        audio, generator = self._trained.audio, torch.Generator().manual_seed(seed % 2**63)
        tokens = torch.tensor(self._symbols.encode(sentence.symbols))
        spoken = self._model.synthesise(tokens, replace(request, generator=generator))
        if spoken.fault:
            log.warning("%s", spoken.fault)
        samples = to_samples(spoken, audio, self._vocoder, generator=generator).numpy()
        if not np.isfinite(samples).all():
            raise InputError(
                f"{self._trained.path}: its speech is not finite, so the weights of the voice or its vocoder have"
                " diverged. Choose an earlier --checkpoint."
            )
        return samples
