"""What the same keys meant in each release of Mozilla TTS and Coqui TTS."""

import json
import unicodedata

import numpy as np
import pytest

import stretto
from corpora import needs_espeak
from stretto.runs.config_file import read_config

MOZILLA = {"model": "glow_tts", "noam_schedule": True}
BEFORE_0_6 = {"model": "glow_tts", "use_espeak_phonemes": True}
SAVED_IN_2022 = {"model": "glow_tts", "save_n_checkpoints": 5}
RECENT = SAVED_IN_2022 | {"languages": []}


@pytest.fixture
def imported(tmp_path):
    def call(config):
        (tmp_path / "config.json").write_text(json.dumps(config))
        return stretto.import_run(tmp_path / "config.json", tmp_path / "run").run

    return call


def symbols(text, run):
    return " ".join(sentence.symbols for sentence in stretto.pronounce(text, run=run).sentences)


@pytest.mark.parametrize(("release", "mean"), [(MOZILLA, -3.0), (BEFORE_0_6, 0.0), (RECENT, 0.0)])
def test_mozilla_used_statistics_even_with_signal_norm_off(imported, tmp_path, release, mean):
    np.save(tmp_path / "stats.npy", {"mel_mean": np.full(80, -3.0), "mel_std": np.full(80, 2.0)})
    audio = {"signal_norm": False, "stats_path": "stats.npy", "log_func": "np.log", "spec_gain": 1}
    assert read_config(imported(release | {"audio": audio}) / "config.toml")["model"]["feature_mean"][0] == mean


@pytest.mark.parametrize(
    ("release", "window"),
    [(MOZILLA | {"data_path": "x"}, 1102), (MOZILLA, 1100), (BEFORE_0_6, 1100), (SAVED_IN_2022, 1100), (RECENT, 1102)],
)
def test_a_window_in_milliseconds(imported, release, window):
    audio = {"fft_size": 2048, "hop_length": None, "frame_length_ms": 50, "frame_shift_ms": 12.5}
    found = read_config(imported(release | {"audio": audio}) / "config.toml")["audio"]
    assert (found["window_length"], found["hop_length"]) == (window, 275)


@pytest.mark.parametrize(
    ("release", "cleaner", "text", "expected"),
    [
        (MOZILLA, "transliteration", "Grüße, чай", "grusse, chai"),
        (MOZILLA, "english", "Dr. Zoë", "doctor zoe"),
        (RECENT, "transliteration", "Grüße", "gre"),
        (SAVED_IN_2022, "portuguese", "Sol & mar", "sol e mar"),
        (SAVED_IN_2022, "french", "Mme Roy & lui", "madame roy et lui"),
        (RECENT, "french", "Mme Roy & lui", "mme roy  lui"),
        (RECENT | {"datasets": [{"language": "ca"}]}, "multilingual", "L'avi diu-ho", "lavi diuho"),
    ],
)
def test_cleaners(imported, release, cleaner, text, expected):
    assert symbols(text, imported(release | {"text_cleaner": f"{cleaner}_cleaners"})) == expected


@needs_espeak
def test_brackets_and_a_spaced_hyphen_go_to_the_phonemiser(imported):
    run = imported(RECENT | {"text_cleaner": "basic_cleaners", "use_phonemes": True, "phoneme_language": "en-us"})
    assert symbols("Go (now) - or stay; yes.", run) == "ɡˌoʊ nˈaʊ ɔːɹ stˈeɪ; jˈɛs."


@pytest.mark.parametrize("release", [MOZILLA, RECENT])
@pytest.mark.parametrize(
    "alphabet",
    [unicodedata.normalize("NFD", "acçgnor"), list("acçgnor"), [*"acgnor", "c\u0327"], "agnorc\u0327"],
)
def test_an_alphabet_in_nfd_or_as_a_list(imported, release, alphabet):
    run = imported(release | {"characters": {"characters": alphabet, "punctuations": [" ", "."]}})
    assert unicodedata.normalize("NFC", symbols("garçon", run)) == "garçon"
