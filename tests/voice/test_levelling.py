"""Every voice speaks near -20 LUFS, without clipping."""

import numpy as np
import pytest
import soundfile

from corpora import tone
from stretto import InputError, Voice
from stretto.audio.loudness import loudness
from stretto.voice.levelling import MAX_PEAK, gain_db, levelled
from tools.store_runs import STORED

RUNS = STORED / "config-1-checkpoint-1"
RATE = 22050


def lufs(speech):
    return loudness(speech.samples, speech.sample_rate)


@pytest.mark.parametrize("family", ["source-filter", "glow-tts", "tacotron2"])
def test_a_stored_voice_speaks_at_the_usual_loudness(family):
    voice = Voice.load(RUNS / family)
    for text in ("We work.", "We work at the mill all week, and then we rest at home."):
        assert lufs(voice.speak(text)) == pytest.approx(-20, abs=2)


def test_volume_is_in_decibels_and_never_clips(cli, tmp_path):
    voice = Voice.load(RUNS / "source-filter")
    usual = lufs(voice.speak("We work."))
    assert cli("speak", RUNS / "source-filter", "We work.", "--volume", "-6", "-o", tmp_path / "a.wav").status == 0
    assert loudness(*soundfile.read(tmp_path / "a.wav", dtype="float32")) == pytest.approx(usual - 6, abs=0.3)
    loud = voice.speak("We work.", volume=20)
    assert lufs(loud) > usual + 3
    assert np.abs(loud.samples).max() <= MAX_PEAK + 1e-6
    for volume in (100, float("nan")):
        with pytest.raises(InputError, match="from -60 to 20"):
            voice.stream("We work.", volume=volume)


def test_a_soft_word_stays_soft_and_a_long_sentence_needs_no_other_measure():
    sentence = np.sin(np.arange(3 * RATE, dtype=np.float32) / 10) / 1000
    word = sentence[: round(0.4 * RATE)] * 10 ** (-10 / 20)
    assert loudness(levelled(sentence, RATE, 0, pytest.fail), RATE) == pytest.approx(-20, abs=0.01)
    assert loudness(levelled(word, RATE, 0, lambda: gain_db(sentence, RATE)), RATE) == pytest.approx(-28, abs=0.5)
    assert not levelled(np.zeros(3 * RATE, np.float32), RATE, 0, pytest.fail).any()


def test_a_peak_turns_down_only_its_own_moment():
    samples = tone(3)
    plain = levelled(samples, RATE, 0, pytest.fail)
    samples[RATE] = 30 * np.abs(samples).max()
    limited = levelled(samples, RATE, 0, pytest.fail)
    assert np.abs(limited).max() <= MAX_PEAK + 1e-6
    assert limited[: RATE // 2] == pytest.approx(plain[: RATE // 2], rel=0.2)
