"""Predicted naturalness, from 1 to 5, by Distill-MOS (Stahl and Gamper, 2025). It needs the `evaluate` extra."""

import io
import sys
from contextlib import redirect_stdout
from types import ModuleType

import soxr
import torch

from stretto.audio.waveform import Samples
from stretto.errors import InputError

_RATE = 16000
_LONGEST_SECONDS = 15  # it scores a window at every second of a longer clip, all at once


class Naturalness:
    def __init__(self) -> None:
        # The package imports torchaudio only to read files, and that fails to load beside another version of torch.
        placeholder = sys.modules.setdefault("torchaudio", empty := ModuleType("torchaudio")) is empty
        try:
            import distillmos
        except ImportError:
            raise InputError(
                "Evaluation needs the distillmos package. Install Stretto with its extra: pip install '.[evaluate]'"
            ) from None
        finally:
            if placeholder:
                del sys.modules["torchaudio"]
        with redirect_stdout(io.StringIO()), torch.random.fork_rng(devices=[]):  # it announces its weights
            self._model = distillmos.ConvTransformerSQAModel().eval()

    @torch.inference_mode()
    def score(self, samples: Samples, sample_rate: int) -> float:
        resampled = soxr.resample(samples[: _LONGEST_SECONDS * sample_rate], sample_rate, _RATE)
        return float(self._model(torch.from_numpy(resampled)[None]))
