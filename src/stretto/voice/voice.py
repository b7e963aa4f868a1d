"""Text in, speech out."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from stretto.audio.waveform import Samples, write_wav
from stretto.errors import InputError
from stretto.files import StrPath
from stretto.models.base import Request
from stretto.text.reading import read_sentences
from stretto.text.symbols import SymbolTable
from stretto.voice.loading import Trained, load_trained
from stretto.voice.vocoding import load_vocoder, to_samples

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.3
_MAX_PEAK = 0.99


@dataclass(frozen=True, eq=False)
class Speech:
    samples: Samples  # mono float32, within -1 to 1
    sample_rate: int

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    def save(self, path: StrPath) -> None:
        """Write a 16-bit WAV file."""
        write_wav(Path(path), self.samples, self.sample_rate)


class Voice:
    """Made by `Voice.load`. It speaks on the CPU."""

    def __init__(self, trained: Trained, vocoder: StrPath | None) -> None:
        if trained.model.takes != "text":
            raise InputError(
                f"{trained.run.path}: holds a vocoder, which reads no text. Give a voice's run, and this as --vocoder."
            )
        self._trained, self._model = trained, trained.model
        self._vocoder = None if vocoder is None else load_vocoder(Path(vocoder), trained)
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
        """Without a `vocoder` run, audio comes from Griffin-Lim. `checkpoint` is "latest", "best" or a step.

        `settings` holds dotted keys that affect only synthesis, such as `model.speed` or `model.windowing`.
        """
        return cls(load_trained(Path(run), checkpoint, settings or {}), vocoder)

    @property
    def sample_rate(self) -> int:
        return self._trained.audio.sample_rate

    def speak(self, text: str, *, seed: int = 0) -> Speech:
        """Speak text, a sentence at a time. The same text and seed give the same audio."""
        pause = np.zeros(round(_PAUSE_SECONDS * self.sample_rate), np.float32)
        pieces = []
        for sentence in read_sentences(text, self._trained.text):
            with torch.inference_mode(), torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed % 2**63)
                pieces += [pause, self._speak_sentence(sentence.text, self._symbols.encode(sentence.symbols))]
        samples = np.concatenate(pieces[1:])
        samples /= max(np.abs(samples).max() / _MAX_PEAK, 1.0)
        return Speech(samples, self.sample_rate)

    def _speak_sentence(self, sentence: str, tokens: list[int]) -> Samples:
        audio = self._trained.audio
        spoken = self._model.synthesise(torch.tensor(tokens), Request(self._trained.step))
        if spoken.cut_off:
            log.warning(
                "The decoder did not stop on %r, and was cut off at %.1f s. Train for longer, or try"
                " --set model.windowing=true.",
                sentence,
                len(spoken.mels) * audio.hop_length / audio.sample_rate,
            )
        return to_samples(spoken, audio, self._vocoder).numpy()
