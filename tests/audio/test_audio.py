import io

import numpy as np
import pytest
import soundfile
import torch

from corpora import tone
from stretto.audio.features import log_mel, magnitudes, mel_filters
from stretto.audio.griffin_lim import griffin_lim, magnitudes_from_log_mel
from stretto.audio.settings import AudioSettings
from stretto.audio.waveform import UnusableAudioError, load_recording


def encoded(samples, rate=22050, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=format, subtype=subtype)
    return file.getvalue()


@pytest.mark.parametrize(
    ("rate", "channels", "format", "subtype"),
    [
        (16000, 1, "WAV", "PCM_16"),
        (44100, 2, "WAV", "PCM_24"),
        (48000, 2, "WAV", "FLOAT"),
        (22050, 1, "WAV", "PCM_32"),
        (16000, 1, "FLAC", None),
        (44100, 1, "OGG", None),
        (48000, 2, "MP3", None),
    ],
)
def test_pitch_duration_and_level_survive_any_format(rate, channels, format, subtype):
    data = encoded(np.tile(tone(1, 440, rate)[:, None], channels), rate, format, subtype)
    samples = load_recording(data, AudioSettings(loudness=0)).samples
    assert len(samples) == pytest.approx(22050, rel=0.03)
    assert np.abs(np.fft.rfft(samples, 22050)).argmax() == pytest.approx(440, abs=1)
    assert samples.std() == pytest.approx(tone(1).std(), rel=0.05)


def test_trimming_removes_quiet_ends_only():
    data = encoded(np.concatenate([np.zeros(11025), tone(0.5), np.zeros(4410), tone(0.3), np.zeros(22050)]))
    assert len(load_recording(data, AudioSettings(loudness=0)).samples) / 22050 == pytest.approx(1.08, abs=0.03)
    assert len(load_recording(data, AudioSettings(trim_db=0)).samples) / 22050 == 2.5


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"not audio at all" * 9, "not readable"),
        (encoded(tone(1))[:44], "cut short"),
        (encoded(tone(1))[:30000], "cut short"),
        (encoded(tone(1), format="AIFF")[:30000], "cut short"),
        (encoded(tone(9), format="FLAC")[:30000], "cut short|not readable"),
        (encoded(tone(9), format="OGG")[:9000], "cut short"),
        (encoded(tone(9), format="MP3")[:9000], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x1a\x45\xdf\xa3" + bytes(99), "not readable"),
        (encoded(tone(1), 100), "rate of 100 Hz"),
        (encoded(tone(1) * 32768, subtype="FLOAT"), "rescale"),
        (encoded(np.stack([tone(1), -tone(1)], 1)), "channels cancel"),
        (encoded(tone(0.01)), "too short"),
        (encoded(np.zeros(22050)), "silent"),
        (encoded(np.full(22050, np.nan), subtype="FLOAT"), "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_unusable_audio_says_why(data, reason):
    with pytest.raises(UnusableAudioError, match=reason):
        load_recording(data, AudioSettings(loudness=0))


def test_mel_filters_have_unit_area_and_slaneys_spacing():
    filters = mel_filters(AudioSettings(fft_size=16384))
    hz_per_bin = 22050 / 16384
    torch.testing.assert_close(filters.sum(0) * hz_per_bin, torch.ones(80), atol=0.01, rtol=0)
    centres = filters.argmax(0) * hz_per_bin
    assert centres[[0, 19, 79]].tolist() == pytest.approx([37.2, 744.8, 7698.6], abs=1.5)


def test_silence_sits_at_the_floor():
    assert torch.allclose(log_mel(torch.zeros(2560), AudioSettings()), torch.full((11, 80), AudioSettings().log_floor))


@pytest.mark.parametrize("preemphasis", [0.0, 0.98])
def test_griffin_lim_recovers_the_spectrum(preemphasis):
    settings, plain = AudioSettings(preemphasis=preemphasis), AudioSettings()
    original = torch.from_numpy(sum(tone(1, 190 * harmonic) / harmonic for harmonic in range(1, 6)))
    mel = log_mel(original, settings)
    torch.manual_seed(0)
    rebuilt = griffin_lim(magnitudes_from_log_mel(mel, settings), settings)
    assert len(rebuilt) == len(mel) * 256
    expected, actual = (magnitudes(x[:22050], plain) @ mel_filters(plain) for x in (original, rebuilt))
    assert (actual - expected).norm() / expected.norm() < 0.2


def test_griffin_lim_takes_a_single_frame():
    assert griffin_lim(torch.ones(1, 513), AudioSettings()).shape == (256,)
