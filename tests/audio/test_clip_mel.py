"""The quick ways of preparing a clip agree with the plain ones."""

import numpy as np
import pytest
import torch

from speech import noise
from stretto.audio.clip_mel import clip_mel
from stretto.audio.conditioning import without_offset
from stretto.audio.features import log_mel
from stretto.audio.settings import AudioSettings


@pytest.mark.parametrize("settings", [{}, {"preemphasis": 0.97}, {"floor": 0.05, "ceiling": 0.2}])
def test_the_cached_mel_is_the_reference_one(settings):
    samples, settings = 0.1 * noise(9000), AudioSettings(**settings)
    assert clip_mel(samples, settings) == pytest.approx(log_mel(torch.from_numpy(samples), settings).numpy(), abs=1e-5)


@pytest.mark.parametrize("length", [400, 512, 40_001])
def test_the_offset_is_the_mean_under_a_hann_window(length):
    samples = 0.1 * noise(length) + 0.2
    expected = samples - np.average(samples, weights=np.hanning(length))
    assert np.abs(without_offset(samples) - expected).max() < 1e-7
