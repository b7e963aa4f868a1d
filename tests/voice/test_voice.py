import subprocess
import sys

import numpy as np
import pytest
import torch

import stretto
from corpora import needs_espeak
from stretto import InputError, Voice

NEVER_STOPS = {"model.stop_threshold": 1}
STOPS_AT_ONCE = {"model.stop_threshold": 1e-9}


def test_speech_is_repeatable_and_leaves_the_callers_generator_alone(run):
    state = torch.get_rng_state()
    voice = Voice.load(run)
    first, again, other = (voice.speak("A red hen.", seed=seed).samples for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert first.dtype == np.float32
    assert 0 < np.abs(first).max() <= 1
    assert torch.get_rng_state().equal(state)


def test_only_a_decoder_that_never_stops_is_cut_off(run, caplog, monkeypatch):
    monkeypatch.setattr("stretto.models.attention.model._CLOSING_TOKENS", 12)  # untrained attention rests anywhere
    assert len(Voice.load(run, settings=STOPS_AT_ONCE).speak("A red hen.").samples) == 12 * 256
    assert "cut off" not in caplog.text
    assert len(Voice.load(run, settings=NEVER_STOPS).speak("A red hen.").samples) == 12 * 20 * 256
    assert "did not stop" in caplog.text


def test_long_text_is_spoken_a_sentence_at_a_time(run):
    voice = Voice.load(run, settings=STOPS_AT_ONCE)
    apart = voice.speak("A red hen.").seconds + voice.speak("It is late.").seconds
    assert voice.speak("A red hen. It is late.").seconds == pytest.approx(apart + 0.3)


def test_unknown_symbols_are_counted_and_unspeakable_text_is_refused(run, caplog):
    Voice.load(run, settings=STOPS_AT_ONCE).speak("A жж hen.")
    assert "Left out" in caplog.text
    assert not any(part in caplog.text for part in ("ж", "hen"))
    voice = Voice.load(run, settings=STOPS_AT_ONCE, quote_text=True)
    voice.speak("A жж hen.")
    assert "'ж' x2" in caplog.text
    for text in ("", " ... ", "жж"):
        with pytest.raises(InputError, match="nothing that this voice can say"):
            voice.speak(text)


def test_choosing_a_checkpoint(run):
    spoken = {
        name: Voice.load(run, checkpoint=name).speak("Hi.").samples.tobytes() for name in ("latest", "best", 2, 4)
    }
    assert spoken["latest"] == spoken["best"] == spoken[4] != spoken[2]
    with pytest.raises(InputError, match="steps: 2, 4"):
        Voice.load(run, checkpoint=3)


def test_an_edited_config_cannot_change_the_features(run):
    config = run / "config.toml"
    config.write_text(config.read_text().replace("hop_length = 256", "hop_length = 200"))
    with pytest.raises(InputError, match=r"audio\.hop_length: trained with 256, now 200"):
        Voice.load(run)


def test_speaking_loads_no_training_code(run):
    script = "import sys, stretto; stretto.Voice.load(sys.argv[1]).speak('Hi.'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script, run], capture_output=True, text=True, check=True).stdout
    assert "stretto.voice" in modules
    assert "stretto.training" not in modules


@needs_espeak
def test_a_phoneme_voice_speaks(corpus, tmp_path, caplog):
    stretto.train(
        corpus, tmp_path / "run", model="tacotron2", size="tiny", steps=1, settings={"text.phonemes": "en-us"}
    )
    assert "ˈ" in (tmp_path / "run/config.toml").read_text()
    assert Voice.load(tmp_path / "run").speak("Ten red men.").seconds > 0
    assert "Left out" not in caplog.text
